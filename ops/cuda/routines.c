/* Copy, gather, scatter and scan, as small kernels of our own. */
#include "cuda/routines.h"

#include "cuda/embedded.h"
#include "cuda/graphs.h"
#include "cuda/kernels/params.h"
#include "cuda/source.h"

enum {
  ENOUGH_THREADS = 1 << 17, /* half of what an H100 runs at once */
  COLUMN_PART = 32,         /* of a scan, for one thread, */
  ROW_PART = 2048,          /* and for one warp */
  CROWDED_FROM = 64,        /* updates for each element of a scatter's base */
  LONG_COPY = 64 << 20,     /* bytes, beside which a launch costs nothing */
};

bool cuda_run(Device *device, FixedKernel kernel, FixedParams params, Error *error) {
  Cuda *cuda = cuda_enter(device);
  CUfunction function = cache_find(&cuda->functions, &kernel, sizeof kernel);
  if (!function) {
    char *source = routine_source(kernel.text, kernel.dtype, kernel.fn);
    CUmodule module = cuda_module(cuda, source, error);
    free(source);
    if (!module || !cuda_succeeded(cuModuleGetFunction(&function, module, kernel.name), error))
      return false;
    cache_add(&cuda->functions, &kernel, sizeof kernel, function, 0);
  }
  unsigned grid = (unsigned)MIN(CEIL_DIV(params.threads, BLOCK), INT32_MAX);
  return cuda_command(cuda, function, grid, &params, sizeof params, error);
}

/* A graph's kernel nodes take any new address, which its copy nodes do not promise. */
bool cuda_copy(Device *device, void *to, const void *from, size_t size, Error *error) {
  Cuda *cuda = cuda_enter(device);
  if (cuda_is_holding(cuda) && size && size < LONG_COPY &&
      (device_address(to) | device_address(from)) % 16 == 0)
    return cuda_run(device, (FixedKernel){text_copy, "copy", RZ_UINT8},
                    (FixedParams){CEIL_DIV((int64_t)size, 16), {to, (void *)from}, {(int64_t)size}},
                    error);
  cuda_flush(cuda);
  cuda->given++;
  return cuda_succeeded(
      cuMemcpyDtoDAsync(device_address(to), device_address(from), size, cuda->stream), error);
}

/* The widest unit in which rows can be moved between the two addresses. */
static rz_dtype unit_for(size_t row, const void *first, const void *second) {
  static const rz_dtype units[] = {RZ_UINT8, RZ_INT16, RZ_INT32, RZ_INT64, RZ_COMPLEX128};
  return units[__builtin_ctzll(row | device_address(first) | device_address(second) | 16)];
}

static FixedParams index_params(const RoutineCall *call, const Word *at, rz_dtype unit) {
  int64_t m = dims_of(call, 1)[0], inner = dims_of(call, 0)[2] *
                                           (int64_t)dtype_size(call->operands[0].dtype) /
                                           (int64_t)dtype_size(unit);
  return (FixedParams){dims_of(call, 0)[0] * m * inner,
                       {at[0].p, at[1].p, at[2].p},
                       {dims_of(call, 0)[1], m, inner}};
}

static size_t row_size(const RoutineCall *call) {
  return (size_t)dims_of(call, 0)[2] * dtype_size(call->operands[0].dtype);
}

bool cuda_gather(Device *device, const RoutineCall *call, const Word *at, Error *error) {
  rz_dtype unit = unit_for(row_size(call), at[0].p, at[2].p);
  return cuda_run(device, (FixedKernel){text_index, "gather", unit}, index_params(call, at, unit),
                  error);
}

bool cuda_scatter(Device *device, const RoutineCall *call, const Word *at, Error *error) {
  Fn fn = (Fn)call->attrs[0];
  rz_dtype unit =
      fn == FN_COPY ? unit_for(row_size(call), at[0].p, at[2].p) : call->operands[0].dtype;
  FixedParams params = index_params(call, at, unit);
  FixedKernel kernel = {text_index, "scatter", unit, fn};
  int64_t base = dims_of(call, 0)[0] * params.n[0] * params.n[2];
  if (fn == FN_ADD && base <= TALLY_SLOTS && params.threads >= base * CROWDED_FROM) {
    kernel = (FixedKernel){text_tally, "tally", unit, fn};
    params.n[3] = params.threads;
    params.n[4] = base;
    params.threads = MIN(CEIL_DIV(params.threads, 2 * TALLY_SLOTS) * BLOCK, ENOUGH_THREADS * 2);
  }
  if (fn != FN_COPY || params.n[1] == 1) return cuda_run(device, kernel, params, error);

  /* Equal indices would tear a row, so each row first elects the last of its updates. */
  size_t size = sizeof(int64_t) * (size_t)params.n[0];
  if (!(params.at[3] = device_allocate(device, size, error))) return false;
  FixedParams each = params;
  each.threads = params.n[1];
  bool ok = cuda_run(device, (FixedKernel){text_index, "nominate", unit}, each, error) &&
            cuda_run(device, (FixedKernel){text_index, "elect", unit}, each, error) &&
            cuda_run(device, kernel, params, error);
  device_deallocate(device, params.at[3], size);
  return ok;
}

/* With too few lines to keep the GPU busy, each is cut into parts whose totals are scanned first.
 */
bool cuda_scan_lines(Device *device, Scan it, Error *error) {
  bool by_warps = it.inner == 1 && it.n > COLUMN_PART;
  FixedKernel kernel = {by_warps ? text_row_scan : text_scan, "scan", it.dtype, it.fn};
  int64_t lines = it.outer * it.inner, threads = lines * (by_warps ? WARP : 1);
  int64_t part = threads >= ENOUGH_THREADS ? it.n : by_warps ? ROW_PART : COLUMN_PART;
  int64_t parts = CEIL_DIV(it.n, part);
  FixedParams params = {threads * parts, {it.from, it.to}, {it.n, it.inner, part, parts}};
  if (parts == 1) return cuda_run(device, kernel, params, error);
  size_t size = (size_t)(lines * parts) * dtype_size(it.dtype);
  if (!(it.from = it.to = params.at[2] = device_allocate(device, size, error))) return false;
  it.n = parts;
  FixedParams totals = params;
  totals.at[1] = nullptr;
  bool ok = cuda_run(device, kernel, totals, error) && cuda_scan_lines(device, it, error) &&
            cuda_run(device, kernel, params, error);
  device_deallocate(device, params.at[2], size);
  return ok;
}

bool cuda_scan(Device *device, const RoutineCall *call, const Word *at, Error *error) {
  const int64_t *dims = dims_of(call, 0);
  Scan scan = {
      call->operands[0].dtype, (Fn)call->attrs[0], dims[0], dims[1], dims[2], at[0].p, at[1].p};
  return cuda_scan_lines(device, scan, error);
}

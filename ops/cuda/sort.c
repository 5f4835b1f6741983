/* ROUTINE_SORT, as the launches of kernels/sort.cuh and kernels/find.cuh. */
#include "cuda/design.h"
#include "cuda/embedded.h"
#include "cuda/routines.h"

static bool find_true(Device *device, const RoutineCall *call, const Word *at, Error *error) {
  int64_t n = dims_of(call, 0)[1], parts = CEIL_DIV(n, FIND_PART);
  size_t size = (size_t)parts * sizeof(int64_t);
  void *counts = device_allocate(device, size, error);
  if (!counts) return false;
  FixedKernel kernel = {text_find, "find", RZ_BOOL};
  FixedParams counting = {parts * WARP, {at[0].p, counts}, {n, dims_of(call, 1)[1]}};
  FixedParams placing = counting;
  placing.at[2] = at[1].p;
  bool ok = cuda_run(device, kernel, counting, error) &&
            cuda_scan_lines(device, (Scan){RZ_INT64, FN_ADD, 1, parts, 1, counts, counts}, error) &&
            cuda_run(device, kernel, placing, error);
  device_deallocate(device, counts, size);
  return ok;
}

bool cuda_sort(Device *device, const RoutineCall *call, const Word *at, Error *error) {
  SortForm form = (SortForm)call->attrs[1];
  if (form == SORT_TRUE_FIRST) return find_true(device, call, at, error);
  int result = form == SORT_WINDOWS ? 2 : 1;
  int64_t rows = dims_of(call, 0)[0], n = dims_of(call, 0)[1], count = dims_of(call, result)[1];
  if (n > UINT32_MAX)
    return error_set(error, RZ_ERR_VALUE, "a GPU sorts an axis of up to %u elements", UINT32_MAX);
  int64_t kept = form == SORT_WINDOWS ? n : call->attrs[0] + count;
  int all_bits = bits_for(CEIL_DIV(n, SORT_EACH), 31), bits = MIN(all_bits, bits_for(BLOCK, 31));
  FixedKernel kernel = {text_sort, "sort_tiles", call->operands[0].dtype};

  /* Up to two sets of keys and positions, which take turns. */
  size_t keys = (size_t)(rows * n) * dtype_size(kernel.dtype);
  size_t set =
      ROUND_UP(keys + (form == SORT_KEYS ? 0 : (size_t)(rows * n) * sizeof(uint32_t)), 256);
  size_t size = (size_t)MIN(all_bits - bits, 2) * set;
  char *scratch = nullptr;
  if (size && !(scratch = device_allocate(device, size, error))) return false;

  FixedParams params = {
      CEIL_DIV(rows, BLOCK >> bits) * CEIL_DIV(n, SORT_TILE) * BLOCK,
      {at[0].p, [4] = form == SORT_WINDOWS ? at[1].p : nullptr},
      {n, bits, call->attrs[0], count, rows, kept, bits_for(CEIL_DIV(kept, SORT_EACH), 31)}};
  bool ok = true;
  for (size_t turn = 0; ok && bits <= all_bits; turn++, bits++) {
    bool is_last = bits == all_bits;
    char *to = is_last ? at[result].p : scratch + turn % 2 * set;
    params.at[2] = is_last && form != SORT_KEYS ? nullptr : to;
    params.at[3] = form == SORT_KEYS ? nullptr : is_last ? to : to + keys;
    ok = cuda_run(device, kernel, params, error);
    int64_t pair = (int64_t)2 * SORT_EACH << bits;
    kernel.name = "merge";
    params.threads = rows * CEIL_DIV(n, pair) * CEIL_DIV(MIN(pair, kept), SORT_TILE) * BLOCK;
    params.at[0] = params.at[2];
    params.at[1] = params.at[3];
    params.n[1] = bits;
  }
  device_deallocate(device, scratch, size);
  return ok;
}

#include "cuda/source.h"

#include <stdio.h>

#include "core/heap.h"

/* The files that the build embeds. */
#include "cuda/embedded.h"

/* One stage, as it is being printed. */
typedef struct Printer {
  FILE *out;
  const Design *design;
  const Stage *stage;
  const Kernel *kernel;
} Printer;

static const char *type_of(rz_dtype dtype) { return dtype_info[dtype].c_name; }

static void print_function(FILE *out, int number) {
  const ScalarInstance *it = &scalar_instances[number];
  fprintf(out, "SCALAR_FN %s fn%d(%s a", type_of(it->result), number, type_of(it->first));
  for (int k = 1; k < it->arity; k++) fprintf(out, ", %s %c", type_of(it->other), 'a' + k);
  fprintf(
      out,
      ") {\n  [[maybe_unused]] typedef %s T;\n  [[maybe_unused]] typedef %s U;\n  return %s;\n}\n",
      type_of(it->other), it->twin, it->formula);
}

static bool calls_function(const KernelInstr *it) {
  return it->op == K_APPLY || it->op == K_REDUCE;
}

static void print_functions(FILE *out, const Kernel *kernel) {
  for (int i = 0; i < kernel->n_instrs; i++) {
    const KernelInstr *it = &kernel->instrs[i];
    bool is_new = calls_function(it);
    for (const KernelInstr *earlier = kernel->instrs; earlier < it; earlier++)
      is_new &= !calls_function(earlier) || earlier->instance != it->instance;
    if (is_new) print_function(out, it->instance);
  }
}

/* The stride along the last axis, if it is 0 or 1; or -1. */
static int known_step(const Printer *p, const KernelInstr *it) {
  int64_t stride = it->stride[p->kernel->shape.rank - 1];
  return stride == 0 || stride == 1 ? (int)stride : -1;
}

/* Where instruction `n` finds position i. */
static void print_address(const Printer *p, int n) {
  const KernelInstr *it = &p->kernel->instrs[n];
  fprintf(p->out, "%s<%s>(p.args[%d], ", is_held(p->design, it) ? "in_shared" : "in_global",
          type_of(it->dtype), it->arg);
  if (has_strides(p->kernel, it))
    fprintf(p->out, "offset<%d>(p, %d, place))", known_step(p, it), count_strided(p->kernel, n));
  else
    fputs(it->uniform ? "0)" : "i)", p->out);
}

/* The arguments of a load or store along `axis`: the address, and the step unless that is 1. */
static void print_run(const Printer *p, int n, int axis) {
  const KernelInstr *it = &p->kernel->instrs[n];
  print_address(p, n);
  if (!has_strides(p->kernel, it) || it->stride[axis] == 1) return;
  if (llabs(it->stride[axis]) <= 1)
    fprintf(p->out, ", %d", (int)it->stride[axis]);
  else
    fprintf(p->out, ", step(p, %d)", count_strided(p->kernel, n));
}

/* The same for neighbouring positions, which a transposed operand has in its tile. */
static void print_lanes(const Printer *p, int n) {
  if (is_tiled(p->stage, &p->kernel->instrs[n]))
    fprintf(p->out, "tile%d + slot, TILE_PITCH", n);
  else
    print_run(p, n, p->kernel->shape.rank - 1);
  if (is_packed(p->stage, &p->kernel->instrs[n])) fputs(", Aligned{}", p->out);
}

static void print_value(FILE *out, const Kernel *kernel, int number) {
  fprintf(out, is_fetched(&kernel->instrs[number]) ? "in.v%d.at[j]" : "v%d", number);
}

static void print_scalar(const Printer *p, int number) {
  FILE *out = p->out;
  const KernelInstr *it = &p->kernel->instrs[number];
  int row = count_strided(p->kernel, number);
  fprintf(out, "%s  const %s v%d = ", it->uniform ? "" : "  ", type_of(it->dtype), number);
  if (it->op == K_SCALAR)
    fprintf(out, it->dtype == RZ_FLOAT64 ? "f64_from_bits((u64)p.args[%d])" : "p.args[%d]",
            it->arg);
  if (it->bound) {
    fprintf(out, "look_up<%s>(p, %d, %d, ", type_of(it->dtype), it->arg, row);
  } else if (it->op == K_LOAD) {
    fputc('*', out);
    print_address(p, number);
  }
  if (it->op == K_INDEX)
    fprintf(out,
            it->uniform                  ? "p.args[%d]"
            : has_strides(p->kernel, it) ? "p.args[%d] + (offset(p, %d, place) + j * step(p, %d))"
                                         : "p.args[%d] + (i + j)",
            it->arg, row, row);
  if (it->op == K_APPLY) fprintf(out, "fn%d(", it->instance);
  if (it->op == K_CHECK) fputs("check(p, ", out);
  for (int k = 0; k < it->n_in; k++) {
    if (k) fputs(", ", out);
    print_value(out, p->kernel, it->in[k]);
  }
  if (it->op == K_CHECK) fprintf(out, ", p.args[%d]", it->arg);
  fputs(it->n_in ? ");\n" : ";\n", out);
}

/* Opens a function of W positions from i on, which if there are tiles start at `slot` in each. */
static void print_head(FILE *out, const char *name, const char *more) {
  fprintf(out,
          "template <int W> SCALAR_FN auto %s(const Params &p, Index i, %sint slot = 0) {\n"
          "  [[maybe_unused]] const Place place = locate(p, i);\n",
          name, more);
}

static void print_fetch(const Printer *p) {
  FILE *out = p->out;
  const KernelInstr *instrs = p->kernel->instrs;
  fputs("template <int W> struct Loaded {\n", out);
  for (int n = 0; n < p->kernel->n_instrs; n++)
    if (is_fetched(&instrs[n])) fprintf(out, "  Lanes<%s, W> v%d;\n", type_of(instrs[n].dtype), n);
  fputs("};\n", out);
  print_head(out, "fetch", "");
  fputs("  return Loaded<W>{\n", out);
  for (int n = 0; n < p->kernel->n_instrs; n++) {
    if (!is_fetched(&instrs[n])) continue;
    fputs("    load<W>(", out);
    print_lanes(p, n);
    fputs("),\n", out);
  }
  fputs("  };\n}\n", out);
}

/* Each lane's arithmetic on what was fetched, then stores. */
static void print_evaluate(const Printer *p) {
  FILE *out = p->out;
  const Kernel *kernel = p->kernel;
  const KernelInstr *instrs = kernel->instrs;
  print_head(out, "evaluate", "const Loaded<W> &in, ");
  for (int n = 0; n < kernel->n_instrs; n++) {
    if (instrs[n].uniform)
      print_scalar(p, n);
    else if (instrs[n].op == K_STORE || instrs[n].op == K_REDUCE)
      fprintf(out, "  Lanes<%s, W> v%d;\n", type_of(instrs[n].dtype), n);
  }
  fputs("  UNROLLED for (int j = 0; j < W; j++) {\n", out);
  for (int n = 0; n < kernel->n_instrs; n++) {
    if (instrs[n].op == K_STORE || instrs[n].op == K_REDUCE) {
      fprintf(out, "    v%d.at[j] = ", n);
      print_value(out, kernel, instrs[n].in[0]);
      fputs(";\n", out);
    } else if (!instrs[n].uniform && !is_fetched(&instrs[n])) {
      print_scalar(p, n);
    }
  }
  fputs("  }\n", out);
  for (int n = 0; n < kernel->n_instrs; n++) {
    if (instrs[n].op != K_STORE) continue;
    fprintf(out, "  store%s(v%d, ", is_held(p->design, &instrs[n]) ? "<SHARED>" : "", n);
    print_lanes(p, n);
    fputs(");\n", out);
  }
  if (reduction_of(kernel)) fprintf(out, "  return v%d;\n", kernel->n_instrs - 1);
  fputs("}\n", out);
}

/* A function that moves W positions of a column, between memory and the tiles of each `op`. */
static void print_turn(const Printer *p, const char *name, KernelOp op) {
  print_head(p->out, name, "");
  for (int n = 0; n < p->kernel->n_instrs; n++) {
    if (p->kernel->instrs[n].op != op || !is_tiled(p->stage, &p->kernel->instrs[n])) continue;
    fprintf(p->out, op == K_LOAD ? "  store(load<W>(" : "  store(load<W>(tile%d + slot, 1), ", n);
    print_run(p, n, p->stage->tiled_axis);
    fprintf(p->out, op == K_LOAD ? "), tile%d + slot, 1);\n" : ");\n", n);
  }
  fputs("}\n", p->out);
}

static void print_reduction(const Printer *p) {
  FILE *out = p->out;
  const KernelInstr *it = reduction_of(p->kernel);
  Fn fn = scalar_instances[it->instance].fn;
  const char *top = it->dtype == RZ_INT32   ? "2147483647"
                    : it->dtype == RZ_INT64 ? "9223372036854775807"
                                            : "f32_from_bits(0x7f800000)";
  fprintf(out,
          "typedef %s Total;\nconstexpr bool IS_WIDE = %d, BY_COLUMNS = %d;\n"
          "SCALAR_FN Total fold(Total a, Total b) { return fn%d(a, b); }\n"
          "SCALAR_FN Total identity() { return ",
          type_of(it->dtype), p->stage->is_wide, p->kernel->inner > 1, it->instance);
  fprintf(out, fn == FN_MAX ? "-%s - 1" : fn == FN_MIN ? "%s" : fn == FN_MUL ? "1" : "0", top);
  fputs("; }\nSCALAR_FN Total *result_at(const Params &p, Index i) { return ", out);
  print_address(p, p->kernel->n_instrs - 1);
  fprintf(out, "; }\n%s", text_reduce);
}

static void print_stage(const Printer *p) {
  FILE *out = p->out;
  const Kernel *kernel = p->kernel;
  fprintf(out, "constexpr bool IS_EVEN = %d;\n", p->stage->is_even);
  fprintf(out, "constexpr int V = %d, DEPTH = %d, RANK = %d, N_ARGS = %d, N_STRIDED = %d;\n%s",
          p->stage->width, p->stage->depth, kernel->shape.rank, kernel->n_args,
          count_strided(kernel, kernel->n_instrs), text_access);
  for (int n = 0; n < kernel->n_instrs; n++)
    if (is_tiled(p->stage, &kernel->instrs[n]))
      fprintf(out, "__shared__ %s tile%d[TILE_SLOTS * V];\n", type_of(kernel->instrs[n].dtype), n);
  print_functions(out, kernel);
  print_fetch(p);
  print_evaluate(p);
  if (reduction_of(kernel))
    print_reduction(p);
  else
    fputs(text_map, out);
  if (p->stage->tiled_axis < 0) return;
  print_turn(p, "fill_tiles", K_LOAD);
  print_turn(p, "drain_tiles", K_STORE);
  fputs(text_tile, out);
}

/* The kernel `name` calls `function` in each stage. Without the second bound, ptxas spills
 * registers to reach the next step of occupancy. */
static void print_entry(FILE *out, const Design *design, const char *name, const char *function) {
  fprintf(out,
          "extern \"C\" __global__ void __launch_bounds__(BLOCK, 2) %s(const __grid_constant__ "
          "Params p) {\n",
          name);
  for (int i = 0; i < design->n_stages; i++)
    fprintf(out, "%s  stage%d::%s(p.of%d);\n", i ? "  __syncthreads();\n" : "", i, function, i);
  fputs("}\n", out);
}

static FILE *start_source(char **source, size_t *size) {
  FILE *out = open_memstream(source, size);
  if (!out) abort();
  fputs("#define SCALAR_FN __device__ __forceinline__\n#define UNROLLED "
        "_Pragma(\"unroll\")\n#define ROLLED _Pragma(\"unroll 1\")\n",
        out);
  fputs(text_scalar_math, out);
  fputs(text_params, out);
  return out;
}

char *routine_source(const char *text, rz_dtype dtype, Fn fn) {
  char *source;
  size_t size;
  FILE *out = start_source(&source, &size);
  fprintf(out, "typedef %s T;\ntypedef %s Word;\n", type_of(dtype),
          dtype_size(dtype) == 4 ? "u32" : "u64");
  if (fn != FN_COPY) {
    print_function(out, scalar_instance_find(fn, dtype, dtype));
    fprintf(out, "#define fold fn%d\n#define FOLDS_BY_ADDING %d\n",
            scalar_instance_find(fn, dtype, dtype), fn == FN_ADD);
  }
  fputs(text_routine, out);
  fputs(text, out);
  fclose(out);
  return source;
}

char *kernel_source(const Design *design) {
  char *source;
  size_t size;
  FILE *out = start_source(&source, &size);
  fprintf(out, "typedef %s Index;\n%s", design->is_narrow ? "i32" : "i64", text_lanes);
  if (design->held_bytes)
    fprintf(out, "constexpr int HELD_BYTES = %zu;\n%s", design->held_bytes, text_held);
  for (int i = 0; i < design->n_stages; i++) {
    fprintf(out, "namespace stage%d {\n", i);
    print_stage(&(Printer){out, design, &design->stages[i], design->stages[i].kernel});
    fputs("}\n", out);
  }
  fputs("struct Params {\n", out);
  for (int i = 0; i < design->n_stages; i++) fprintf(out, "  stage%d::Params of%d;\n", i, i);
  fputs("};\n", out);
  const Stage *first = design->stages;
  print_entry(out, design, "fused",
              design->n_stages > 1     ? "run_rows"
              : first->tiled_axis >= 0 ? "run_tiles"
                                       : "run");
  if (design->n_stages == 1 && reduction_of(first->kernel))
    print_entry(out, design, "merge", "merge");
  fclose(out);
  return source;
}

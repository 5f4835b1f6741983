/* Lays out a fused kernel's parameters, and launches it. */
#include "core/heap.h"
#include "cuda/graphs.h"
#include "cuda/source.h"

/* A word of the parameters that each launch sets: to an argument, or to the Fault's address. */
typedef struct Patch {
  int16_t word, arg;
} Patch;

enum { FAULT_ARG = -1 };

typedef struct Prepared {
  CUfunction fused, merge; /* the second only if the reduction has several parts */
  unsigned grid, merge_grid;
  int n_patches;
  Patch patches[MAX_KERNEL_INSTRS + MAX_CHAIN];
  size_t size;
  Word params[]; /* as kernels/access.cuh has them, for each stage in turn */
} Prepared;

static Divisor divisor_of(int64_t size) {
  unsigned shift = (unsigned)bits_for(size, 31);
  uint64_t excess = (UINT64_C(1) << shift) - (uint64_t)size;
  return (Divisor){size, (unsigned)((excess << 32) / (uint64_t)size + 1), shift};
}

static Word *put(Word *at, const void *bytes, size_t size) {
  return (Word *)memcpy(at, bytes, size) + size / sizeof(Word);
}

static void add_patch(Prepared *prepared, const Word *word, int arg) {
  prepared->patches[prepared->n_patches++] =
      (Patch){(int16_t)(word - prepared->params), (int16_t)arg};
}

/* Writes one stage's parameters from `at` on, and returns their end. */
static Word *lay_out(Prepared *prepared, Word *at, const Design *design, const Stage *stage,
                     int first_arg) {
  const Kernel *kernel = stage->kernel;
  int rank = kernel->shape.rank;
  Word *fault = at + offsetof(Geometry, fault) / sizeof(Word);
  Word *args = put(at, &stage->geometry, sizeof(Geometry));
  at = args + kernel->n_args;
  for (int axis = 0; axis < rank; axis++) {
    Divisor divisor = divisor_of(kernel->shape.dim[axis]);
    at = put(at, &divisor, sizeof divisor);
  }
  bool can_fault = false;
  for (const KernelInstr *it = kernel->instrs; it < kernel->instrs + kernel->n_instrs; it++) {
    can_fault |= it->op == K_CHECK;
    if (has_strides(kernel, it))
      at = put(at, it->bound ? (int64_t[MAX_RANK]){it->bound} : it->stride,
               sizeof(Word) * (size_t)rank);
    if (is_held(design, it))
      put(args + it->arg, &design->held[it->temporary], sizeof(Held));
    else if (it->op != K_APPLY)
      add_patch(prepared, args + it->arg, first_arg + it->arg);
  }
  /* Left out where it can be, so that a change of session updates few of a graph's nodes. */
  if (can_fault) add_patch(prepared, fault, FAULT_ARG);
  return at + rank;
}

void *cuda_prepare(Device *device, const Kernel *kernel, Error *error) {
  Cuda *cuda = cuda_enter(device);
  Design design;
  design_launch(&design, kernel);
  char *source = kernel_source(&design);
  CUmodule module = cuda_module(cuda, source, error);
  free(source);
  if (!module) return nullptr;

  Prepared *prepared = heap_zeroed(sizeof *prepared + design.params_size);
  prepared->size = design.params_size;
  prepared->grid = design.grid;
  Geometry *g = &design.stages->geometry;
  if (reduction_of(kernel) && g->parts > 1) {
    g->partials = (int64_t)cuda->partials;
    prepared->merge_grid = (unsigned)CEIL_DIV(g->outer * g->inner, BLOCK / WARP);
  }
  Word *at = prepared->params;
  for (int i = 0, first_arg = 0; i < design.n_stages;
       first_arg += design.stages[i++].kernel->n_args)
    at = lay_out(prepared, at, &design, &design.stages[i], first_arg);
  if (cuda_succeeded(cuModuleGetFunction(&prepared->fused, module, "fused"), error) &&
      (!prepared->merge_grid ||
       cuda_succeeded(cuModuleGetFunction(&prepared->merge, module, "merge"), error)))
    return prepared;
  free(prepared);
  return nullptr;
}

bool cuda_launch(Device *device, const void *kernel, const Word *args, Fault *fault, Error *error) {
  const Prepared *prepared = kernel;
  Cuda *cuda = cuda_enter(device);
  Word params[MAX_PARAMS_SIZE / sizeof(Word)];
  size_t size = prepared->size;
  memcpy(params, prepared->params, size);
  for (const Patch *it = prepared->patches; it < prepared->patches + prepared->n_patches; it++)
    params[it->word] = it->arg == FAULT_ARG ? (Word){.p = fault} : args[it->arg];
  return cuda_command(cuda, prepared->fused, prepared->grid, params, size, error) &&
         (!prepared->merge ||
          cuda_command(cuda, prepared->merge, prepared->merge_grid, params, size, error));
}

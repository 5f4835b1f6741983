/* How a fused kernel, or a chain of them, is spread over a GPU: the choices that its source and its
 * launch must agree on. */
#pragma once

#include "core/kernel.h"
#include "cuda/kernels/params.h"

enum { MAX_PARAMS_SIZE = 8 << 10 };

typedef struct Stage {
  const Kernel *kernel;
  Geometry geometry;
  int64_t blocks; /* that it would take alone */
  int width;      /* the neighbouring positions that a thread takes at a time */
  int depth;      /* the runs of that width whose loads it starts together */
  int cost;       /* of one position, in additions */
  bool is_wide;   /* it loads them together */
  bool is_even;   /* each run is whole, and starts at a multiple of the width in one row */
  bool is_narrow; /* every index fits in 32 bits */
  int tiled_axis; /* along which a transposed operand is dense, if blocks take tiles; or -1 */
} Stage;

typedef struct Design {
  int n_stages;
  Stage stages[MAX_CHAIN];
  unsigned grid;
  bool is_narrow;
  size_t params_size;
  /* For each KernelInstr.temporary. One with a count of 0 stays in device memory. */
  Held held[MAX_KERNEL_INSTRS + 1];
  size_t held_bytes;
} Design;

void design_launch(Design *design, const Kernel *head);
/* Backend.can_chain */
bool design_can_chain(const Kernel *head, const Kernel *added);

/* Whether a load or store goes through a tile in shared memory. */
bool is_tiled(const Stage *stage, const KernelInstr *instr);

/* Whether each run of a load or store is one vector, or several, at an aligned address. */
bool is_packed(const Stage *stage, const KernelInstr *instr);

static inline bool is_held(const Design *design, const KernelInstr *instr) {
  return design->held[instr->temporary].count;
}

/* Whether the instruction has a row in the parameters' strides. */
static inline bool has_strides(const Kernel *kernel, const KernelInstr *instr) {
  return instr->bound || (kernel_instr_is_strided(instr) && !instr->uniform &&
                          !kernel_instr_is_dense(kernel, instr));
}

/* Whether it is a load whose neighbouring positions a thread takes together. */
static inline bool is_fetched(const KernelInstr *instr) {
  return instr->op == K_LOAD && !instr->uniform && !instr->bound;
}

static inline int count_strided(const Kernel *kernel, int n_instrs) {
  int count = 0;
  for (int i = 0; i < n_instrs; i++) count += has_strides(kernel, &kernel->instrs[i]);
  return count;
}

static inline const KernelInstr *reduction_of(const Kernel *kernel) {
  const KernelInstr *last = &kernel->instrs[kernel->n_instrs - 1];
  return last->op == K_REDUCE ? last : nullptr;
}

/* The least b, up to `most`, with 2^b >= n. */
static inline int bits_for(int64_t n, int most) {
  int bits = 0;
  while (bits < most && INT64_C(1) << bits < n) bits++;
  return bits;
}

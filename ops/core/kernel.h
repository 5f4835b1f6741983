/* The fused kernel, as the planner hands it to a back end. */
#pragma once

#include "core/scalar.h"
#include "core/shape.h"

enum { MAX_KERNEL_INSTRS = 192, MAX_CHAIN = 12, LONGEST_WHOLE_ROW = 1 << 14 };

typedef enum KernelOp {
  K_SCALAR, /* the argument itself, an int64 or a float64 */
  K_INDEX,  /* the argument plus the strided position, an int64 */
  K_LOAD,   /* the element at the strided position from the argument */
  K_APPLY,  /* a scalar function of in[] */
  K_CHECK,  /* in[0], a bool; where it is false, reports the argument and in[1] as a Fault */
  K_STORE,  /* writes in[0] at the strided position from the argument */
  K_REDUCE, /* folds in[0] into the dense [outer, inner] array at the argument; always last */
} KernelOp;

typedef struct KernelInstr {
  KernelOp op;
  rz_dtype dtype;
  int instance; /* K_APPLY and K_REDUCE: in scalar_instances */
  int n_in, in[3];
  int arg;
  bool uniform;             /* the value is the same at every position */
  bool is_aligned;          /* K_LOAD and K_STORE: the argument is a multiple of 16 */
  bool in_place;            /* K_STORE: it overwrites what a K_LOAD reads */
  int64_t stride[MAX_RANK]; /* in elements */
  /* Above 0 for a K_LOAD that looks up: it reads element in[0], an int64, or gives 0 if that is not
   * below `bound`. Likewise for a K_STORE, which writes element in[1], or nothing; only a host back
   * end is given that. */
  int64_t bound;
  /* Above 0 if the memory holds a value that never leaves the chain, and so could be elsewhere.
   * Such values count from 1, in the order of the instructions that first write them, each whole.
   */
  int temporary;
} KernelInstr;

/* A program that runs once at each position of `shape`, which is never empty and has rank 1 or
 * more. In row-major order the positions also form an [outer, reduced, inner] array, whose middle
 * axis K_REDUCE folds. The order of folding must depend on those three numbers alone, so that
 * fusion never changes a result. On a host it does not depend on `outer` either, if `inner` is 1
 * and `reduced` is at most LONGEST_WHOLE_ROW.
 *
 * Stores come last but for K_REDUCE. One that is in place overwrites only its own position. */
typedef struct Kernel {
  Shape shape;
  int64_t outer, reduced, inner;
  int n_instrs, n_args;
  const KernelInstr *instrs;
  double cost; /* in additions */
  /* With a K_STORE that has a bound: the positions form stretches of this length, each of which
   * must run in order. No two of them write one element. */
  int64_t stretch;
  /* A kernel to run after this one, whose arguments follow these. The
   * positions of each kernel in such a chain divide into the first one's `outer` rows, and no row
   * depends on another, so a few rows can go through all of them while they are in the cache. */
  const struct Kernel *next;
} Kernel;

static inline bool kernel_instr_is_strided(const KernelInstr *instr) {
  return instr->op == K_INDEX || instr->op == K_LOAD || instr->op == K_STORE;
}

/* Whether the instruction's strided position is just the row-major position. */
static inline bool kernel_instr_is_dense(const Kernel *kernel, const KernelInstr *instr) {
  int64_t expected = 1;
  for (int i = kernel->shape.rank - 1; i >= 0; expected *= kernel->shape.dim[i--])
    if (kernel->shape.dim[i] > 1 && instr->stride[i] != expected) return false;
  return true;
}

/* Where a failed K_CHECK leaves word, in memory that the host and the device both reach. */
typedef struct Fault {
  int64_t check; /* 0 while there is none */
  int64_t witness;
} Fault;

/* Routines: the primitives that are not fused kernels. Each back end has one function for each. */
#pragma once

#include "core/scalar.h"
#include "core/shape.h"

/* Indices are int64. One that is out of range reads as 0 and writes nothing, so no routine can be
 * led outside its operands. */
typedef enum Routine {
  /* [batch, m, k] times [batch, k, n]. In each matrix one stride is 1 and the other spans it. */
  ROUTINE_MATMUL,
  /* source [outer, n, inner], index [m] -> [outer, m, inner], in any dtype. attrs[1] is
   * the hint that it would be for a scatter. */
  ROUTINE_GATHER,
  /* base [outer, n, inner], index [m], updates [outer, m, inner] -> base, updated. attrs[0] is
   * FN_COPY, where the last of equal indices wins, or in the four working dtypes FN_ADD, FN_MUL,
   * FN_MAX or FN_MIN. attrs[1] is a hint: if above 1, the index is that many stretches of equal
   * length, no two of which name one place. */
  ROUTINE_SCATTER,
  /* From here on, a routine may fail for want of memory. */
  /* [outer, n, inner] -> its running fold along the middle axis, in the four working dtypes.
   * attrs[0] is FN_ADD, FN_MUL, FN_MAX or for floats FN_LOGADDEXP. */
  ROUTINE_SCAN,
  /* Log-probabilities [batch, frames, states] in float32 or float64, bool skips [batch, states] and
   * the frames and states in use [batch, 2] -> for each frame and state, the log-probability of the
   * paths that end there, or with attrs[0] that start there. core/ctc_step.h says what a path is.
   */
  ROUTINE_CTC,
  /* int32 or int64 keys [rows, n] -> [rows, count]: the positions of the keys that a stable sort
   * puts at attrs[0] and after. attrs[1] is the SortForm. */
  ROUTINE_SORT,
  /* The rest take float32, float64 and complex matrices, whose dimensions fit an int. */
  /* Finite A [batch, n, n] -> factors [batch, n, n], int32 pivots [batch, n]: what LAPACK's getrf
   * makes of the same bytes. A singular matrix has a 0 on its factors' diagonal. */
  ROUTINE_LU,
  /* A's factors, pivots in [1, n], B [batch, m, n] -> the X for which X A = B; with attrs[0], X A^T
   * = B.
   */
  ROUTINE_LU_SOLVE,
  /* Finite A [batch, n, n] -> L, int32 info [batch, 1, 1], where L L^H = A. Only the lower
   * triangles count. Info is not 0 for a matrix that is not positive definite. */
  ROUTINE_CHOLESKY,
  /* Finite A [batch, m, n] -> its k = min(m, n) singular values [batch, k], falling; then as the
   * SvdVectors in attrs[0] say, U [batch, m, k or m] and V^H [batch, k or n, n]. */
  ROUTINE_SVD,
  ROUTINE_COUNT
} Routine;

typedef enum SortForm {
  SORT_POSITIONS,
  /* A second input, int64 [rows, 1], has each row's own first rank, which is brought into range. */
  SORT_WINDOWS,
  SORT_KEYS, /* the result is all of the keys, in order */
  /* Bool keys [1, n] -> the positions of the first `count` true ones, and then zeros. */
  SORT_TRUE_FIRST,
  /* Keys [1, n] -> 0 to n - 1, after each place i in turn has swapped with place keys[i]. A key
   * that is not in [0, i] counts as i. Only a host back end is given this. */
  SORT_SWAPS,
} SortForm;

typedef enum SvdVectors { SVD_NONE, SVD_REDUCED, SVD_FULL } SvdVectors;

enum { MAX_ROUTINE_INPUTS = 4, MAX_ROUTINE_RESULTS = 4, ROUTINE_ATTRS = 2 };

typedef struct Operand {
  rz_dtype dtype;
  Layout layout; /* its offset is already in the operand's address */
} Operand;

/* Inputs first, then results. All are dense, but for the inputs of ROUTINE_MATMUL. No input is
 * empty, nor is the first result. A routine writes every element of its results, and takes any
 * scratch memory from device_allocate. */
typedef struct RoutineCall {
  Routine routine;
  int64_t attrs[ROUTINE_ATTRS];
  Operand operands[MAX_ROUTINE_INPUTS + MAX_ROUTINE_RESULTS];
} RoutineCall;

static inline const int64_t *dims_of(const RoutineCall *call, int operand) {
  return call->operands[operand].layout.shape.dim;
}

/* The bytes of an operand for each index along its first axis. */
static inline size_t entry_size(const RoutineCall *call, int operand) {
  const Operand *it = &call->operands[operand];
  size_t size = dtype_size(it->dtype);
  for (int i = 1; i < it->layout.shape.rank; i++) size *= (size_t)it->layout.shape.dim[i];
  return size;
}

static inline void *entry_of(const RoutineCall *call, const Word *at, int operand, int64_t index) {
  return (char *)at[operand].p + (size_t)index * entry_size(call, operand);
}

/* A matrix in BLAS's terms: row-major with rows `leading` apart, or the transpose of that. */
typedef struct BlasMatrix {
  bool valid, transposed;
  int leading;
} BlasMatrix;

/* Reads the last two axes of a layout. */
static inline BlasMatrix blas_matrix(const Layout *layout) {
  for (int transposed = 0; transposed < 2; transposed++) {
    int major = layout->shape.rank - 2 + transposed, minor = layout->shape.rank - 1 - transposed;
    int64_t length = layout->shape.dim[minor];
    int64_t leading = layout->shape.dim[major] == 1 ? length : layout->stride[major];
    if ((length == 1 || layout->stride[minor] == 1) && leading >= length && leading <= INT32_MAX)
      return (BlasMatrix){true, transposed, (int)leading};
  }
  return (BlasMatrix){};
}

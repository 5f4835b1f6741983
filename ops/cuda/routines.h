/* The GPU's routines. core/routine.h says what each does. */
#pragma once

#include "core/heap.h"
#include "cuda/cuda.h"

typedef bool RoutineFunction(Device *device, const RoutineCall *call, const Word *addresses,
                             Error *error);

RoutineFunction cuda_matmul;
RoutineFunction cuda_gather;
RoutineFunction cuda_scatter;
RoutineFunction cuda_scan;
RoutineFunction cuda_ctc;
RoutineFunction cuda_sort;
RoutineFunction cuda_lu;
RoutineFunction cuda_lu_solve;
RoutineFunction cuda_cholesky;
RoutineFunction cuda_svd;

bool cuda_copy(Device *device, void *to, const void *from, size_t size, Error *error);

/* ROUTINE_SCAN on [outer, n, inner] arrays, which may be one. */
typedef struct Scan {
  rz_dtype dtype;
  Fn fn;
  int64_t outer, n, inner;
  void *from, *to;
} Scan;

bool cuda_scan_lines(Device *device, Scan scan, Error *error);

/* A batch of column-major products, C = A B. It is compared as bytes, so it has no padding. */
typedef struct Product {
  const void *a, *b;
  void *c;
  int64_t a_step, b_step; /* from one matrix to the next */
  int batch, m, n, k, a_leading, b_leading, a_transposed, b_transposed;
  int64_t dtype;
} Product;

/* Calls cuBLAS, which must be open. */
bool cuda_multiply(Cuda *cuda, const Product *product, Error *error);

/* Makes cuda->blas, unless it is there. */
bool cuda_open_blas(Cuda *cuda, Error *error);
bool cuda_blas_succeeded(int status, Error *error);
void cuda_close_blas(Cuda *cuda);
void cuda_close_solver(Cuda *cuda);

/* One kernel in an embedded file of kernels/, compiled as routine_source says. */
typedef struct FixedKernel {
  const char *text, *name;
  rz_dtype dtype;
  Fn fn;
} FixedKernel;

/* The Params of kernels/routine.cuh. */
typedef struct FixedParams {
  int64_t threads;
  void *at[8];
  int64_t n[8];
} FixedParams;

bool cuda_run(Device *device, FixedKernel kernel, FixedParams params, Error *error);

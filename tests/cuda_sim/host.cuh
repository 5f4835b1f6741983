// Put before a kernel's source, this lets the host's C++ compiler take it.
extern "C" {
#include "thread.h"
}

#define __device__
#define __global__
#define __forceinline__ static inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static
#define __syncthreads sim_syncthreads
#define threadIdx sim_thread.thread
#define blockIdx sim_thread.block
#define gridDim sim_thread.grid
#define memcpy __builtin_memcpy

#define SIM_MATH(name)                                                         \
  template <class... Rest> static inline float name(float x, Rest... rest) {   \
    return __builtin_##name##f(x, rest...);                                    \
  }                                                                            \
  template <class... Rest> static inline double name(double x, Rest... rest) { \
    return __builtin_##name(x, rest...);                                       \
  }
SIM_MATH(acos)
SIM_MATH(acosh)
SIM_MATH(asin)
SIM_MATH(asinh)
SIM_MATH(atan)
SIM_MATH(atan2)
SIM_MATH(atanh)
SIM_MATH(ceil)
SIM_MATH(copysign)
SIM_MATH(cos)
SIM_MATH(cosh)
SIM_MATH(erf)
SIM_MATH(erfc)
SIM_MATH(exp)
SIM_MATH(exp2)
SIM_MATH(expm1)
SIM_MATH(fabs)
SIM_MATH(floor)
SIM_MATH(fmod)
SIM_MATH(hypot)
SIM_MATH(lgamma)
SIM_MATH(log)
SIM_MATH(log10)
SIM_MATH(log1p)
SIM_MATH(log2)
SIM_MATH(pow)
SIM_MATH(rint)
SIM_MATH(sin)
SIM_MATH(sinh)
SIM_MATH(sqrt)
SIM_MATH(tan)
SIM_MATH(tanh)
SIM_MATH(trunc)

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

static inline unsigned __umulhi(unsigned a, unsigned b) {
  return (unsigned)((unsigned long long)a * b >> 32);
}

template <class T> static inline T __shfl_sync(unsigned mask, T value, unsigned lane) {
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = sim_shuffle(mask, bits, lane);
  memcpy(&value, &bits, sizeof value);
  return value;
}
template <class T> static inline T __shfl_xor_sync(unsigned mask, T value, unsigned distance) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ distance);
}
template <class T> static inline T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
  unsigned lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}

static inline unsigned __ballot_sync(unsigned mask, bool holds) { return sim_ballot(mask, holds); }
#define __popc __builtin_popcount

// Threads run one at a time, so any access is atomic.
template <class T> static inline T atomicCAS(T *at, T expected, T value) {
  T old = *at;
  if (old == expected) *at = value;
  return old;
}
template <class T> static inline void atomicAdd(T *at, T value) { *at += value; }
template <class T> static inline void atomicMax(T *at, T value) { *at = value > *at ? value : *at; }

// What every kernel starts with. Its guards then skip it there, and here it is precompiled.
#define SCALAR_FN __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#include "../../ops/core/scalar_math.h"

// The record that cuModuleGetFunction hands out. The compiler's stand-in adds one for each kernel.
struct SimFunction {
  void (*entry)(const void *params);
  unsigned long params_size;
  bool cooperates;
};
#define SIM_FUNCTION(name, cooperates)                                                          \
  extern "C" SimFunction sim_function_##name;                                                   \
  SimFunction sim_function_##name = {[](const void *params) { name(*(const Params *)params); }, \
                                     sizeof(Params), cooperates};

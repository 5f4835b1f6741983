// Moving W neighbouring elements at a time. The text before this file defines Index.

// Aligned so that it moves in as few instructions as possible, of up to 16 bytes each.
template <class T, int W> struct alignas(sizeof(T) * W < 16 ? sizeof(T) * W : 16) Lanes {
  T at[W];
};

template <int W, class T> SCALAR_FN Lanes<T, W> load(const T *from, Index stride) {
  Lanes<T, W> lanes;
  UNROLLED for (int j = 0; j < W; j++) lanes.at[j] = from[j * stride];
  return lanes;
}

struct Aligned {};

template <int W, class T> SCALAR_FN Lanes<T, W> load(const T *from, Aligned) {
  return *(const Lanes<T, W> *)from;
}

template <int W, class T> SCALAR_FN Lanes<T, W> load(const T *from) {
  return (u64)from % alignof(Lanes<T, W>) ? load<W>(from, 1) : load<W>(from, Aligned{});
}

enum Space { GLOBAL, SHARED };

template <Space = GLOBAL, int W, class T>
SCALAR_FN void store(const Lanes<T, W> &lanes, T *to, Index stride) {
  UNROLLED for (int j = 0; j < W; j++) to[j * stride] = lanes.at[j];
}

// An ordinary store, but one that the compiler cannot split, as it otherwise often does.
template <Space SPACE> SCALAR_FN void store_chunk(uint4 chunk, uint4 *to) {
#ifdef __CUDA_ARCH__
  if constexpr (SPACE == SHARED)
    asm volatile(
        "st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"((u32)__cvta_generic_to_shared(to)),
        "r"(chunk.x), "r"(chunk.y), "r"(chunk.z), "r"(chunk.w)
        : "memory");
  else
    __stwb(to, chunk);
#else
  *to = chunk;
#endif
}

template <Space SPACE = GLOBAL, int W, class T>
SCALAR_FN void store(const Lanes<T, W> &lanes, T *to, Aligned) {
  if constexpr (sizeof lanes < sizeof(uint4)) {
    *(Lanes<T, W> *)to = lanes;
  } else {
    uint4 chunks[sizeof lanes / sizeof(uint4)];
    memcpy(chunks, &lanes, sizeof lanes);
    UNROLLED for (int k = 0; k < (int)(sizeof lanes / sizeof(uint4)); k++)
        store_chunk<SPACE>(chunks[k], (uint4 *)to + k);
  }
}

template <Space SPACE = GLOBAL, int W, class T>
SCALAR_FN void store(const Lanes<T, W> &lanes, T *to) {
  (u64) to % alignof(Lanes<T, W>) ? store(lanes, to, 1) : store<SPACE>(lanes, to, Aligned{});
}

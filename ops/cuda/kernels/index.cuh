// at: the [outer, n, inner] array, the index [m], the [outer, m, inner] array, and for an
// overwriting scatter the winners [n], if there can be a contest. n: n, m, inner.

struct alignas(sizeof(T)) Unit {
  T value;
};

// The place in the first array for element i of the other, or -1.
SCALAR_FN i64 place_of(const Params &p, i64 i) {
  i64 column = split_off(i, p.n[2]), j = split_off(i, p.n[1]), row = ((const i64 *)p.at[1])[j];
  if ((u64)row >= (u64)p.n[0] || (p.at[3] && ((const i64 *)p.at[3])[row] != j)) return -1;
  return (i * p.n[0] + row) * p.n[2] + column;
}

#if FOLDS_BY_ADDING
template <class Number> SCALAR_FN void add_to(Number *at, Number value) {
  if constexpr (Number(0.5) != 0)
    atomicAdd(at, value);
  else
    atomicAdd((Word *)at, (Word)value);
}
#endif

KERNEL __launch_bounds__(BLOCK) scatter(const __grid_constant__ Params p) {
  FOR_EACH_THREAD(i) {
    i64 place = place_of(p, i);
    if (place < 0) continue;
#ifndef fold
    ((Unit *)p.at[0])[place] = ((const Unit *)p.at[2])[i];
#elif FOLDS_BY_ADDING
    add_to((T *)p.at[0] + place, ((const T *)p.at[2])[i]);
#else
    T value = ((const T *)p.at[2])[i];
    Word *at = (Word *)p.at[0] + place;
    for (Word seen = *at, expected = ~seen; seen != expected;) {
      T folded;
      memcpy(&folded, &seen, sizeof folded);
      folded = fold(folded, value);
      Word bits;
      memcpy(&bits, &folded, sizeof bits);
      if (bits == seen) break; // as most do, when many contend for one maximum
      seen = atomicCAS(at, expected = seen, bits);
    }
#endif
  }
}

KERNEL __launch_bounds__(BLOCK) gather(const __grid_constant__ Params p) {
  FOR_EACH_THREAD(i) {
    i64 place = place_of(p, i);
    ((Unit *)p.at[2])[i] = place < 0 ? Unit{} : ((const Unit *)p.at[0])[place];
  }
}

KERNEL __launch_bounds__(BLOCK) nominate(const __grid_constant__ Params p) {
  FOR_EACH_THREAD(j) {
    i64 row = ((const i64 *)p.at[1])[j];
    if ((u64)row < (u64)p.n[0]) ((i64 *)p.at[3])[row] = j;
  }
}

KERNEL __launch_bounds__(BLOCK) elect(const __grid_constant__ Params p) {
  FOR_EACH_THREAD(j) {
    i64 row = ((const i64 *)p.at[1])[j];
    // Without a contest, the nominee has won already.
    if ((u64)row < (u64)p.n[0] && ((const i64 *)p.at[3])[row] < j)
      atomicMax((i64 *)p.at[3] + row, j);
  }
}

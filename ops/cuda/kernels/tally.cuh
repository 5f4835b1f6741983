// A scatter of many updates into few places, where atomics would queue. Each block sums its own in
// shared memory, in as many copies as fit. It follows index.cuh, and
// n goes on with the sizes of the updates and the base.
KERNEL __launch_bounds__(BLOCK) tally(const __grid_constant__ Params p) {
  __shared__ T sums[TALLY_SLOTS];
  const T nothing = -T(0); // which leaves even -0.0 as it is
  const int size = (int)p.n[4], thread = (int)threadIdx.x;
  int copies = BLOCK;
  while (copies * size > TALLY_SLOTS) copies /= 2;
  for (int slot = thread; slot < copies * size; slot += BLOCK) sums[slot] = nothing;
  __syncthreads();
  _Pragma("unroll 4") for (i64 i = (i64)blockIdx.x * BLOCK + thread; i < p.n[3]; i += p.threads) {
    const T value = ((const T *)p.at[2])[i];
    const int place = (int)place_of(p, i);
    if (place >= 0) add_to(&sums[place * copies + (thread & (copies - 1))], value);
  }
  __syncthreads();
  for (int place = thread; place < size; place += BLOCK) {
    T sum = nothing;
    for (int k = 0; k < copies; k++)
      sum = fold(sum, sums[place * copies + ((k + thread) & (copies - 1))]);
    add_to((T *)p.at[0] + place, sum);
  }
}

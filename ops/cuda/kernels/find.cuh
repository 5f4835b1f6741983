// The positions of a mask's true elements, with a warp for each FIND_PART of it. at: the mask, the
// parts' counts, and the positions. With no positions it writes the counts; otherwise it takes them
// scanned. n: the lengths of the mask and of the positions.

KERNEL __launch_bounds__(BLOCK) find(const __grid_constant__ Params p) {
  i64 *counts = (i64 *)p.at[1], *positions = (i64 *)p.at[2];
  const int lane = threadIdx.x % WARP;
  FOR_EACH_THREAD(i) {
    const i64 part = i / WARP, first = part * FIND_PART + lane;
    b8 flags[FIND_PART / WARP];
    UNROLLED for (int k = 0; k < FIND_PART / WARP; k++) flags[k] =
        first + k * WARP < p.n[0] ? ((const b8 *)p.at[0])[first + k * WARP] : 0;
    i64 count = positions && part ? counts[part - 1] : 0;
    UNROLLED for (int k = 0; k < FIND_PART / WARP; k++) {
      const u32 found = __ballot_sync(~0U, flags[k]);
      const i64 rank = count + __popc(found & ((1U << lane) - 1));
      if (flags[k] && positions && rank < p.n[1]) positions[rank] = first + k * WARP;
      count += __popc(found);
    }
    if (positions)
      for (i64 rank = counts[p.threads / WARP - 1] + i; rank < p.n[1]; rank += p.threads)
        positions[rank] = 0;
    else if (lane == 0)
      counts[part] = count;
  }
}

// A stable merge sort, in which each thread finds where its SORT_EACH results start in two runs.
// Of each run, only as much is made as could reach the wanted ranks.
// at: keys and u32 positions [rows, n], with no positions for sort_tiles; then where they go; then
// each row's first rank, if it has its own. A sort of keys alone has no positions, and the last
// launch of any other writes no keys. n: n, the bits by which a run is longer than SORT_EACH, the
// first and count of the ranks wanted, rows, how much of a run counts, and its bits likewise.

constexpr int RESIDENT = sizeof(T) == 4 ? 4 : 3; // blocks, whose registers fit a multiprocessor

// A merge may read this far past its runs.
__shared__ T tile[SORT_TILE + SORT_EACH + 1];
__shared__ unsigned short origins[SORT_TILE + SORT_EACH];

template <class N> SCALAR_FN N least(N a, N b) { return a < b ? a : b; }

SCALAR_FN void put(const Params &p, i64 row, i64 rank, T key, u32 position) {
  if (p.at[2]) {
    ((T *)p.at[2])[row * p.n[0] + rank] = key;
    if (p.at[3]) ((u32 *)p.at[3])[row * p.n[0] + rank] = position;
    return;
  }
  const i64 first = p.at[4] ? least(((const i64 *)p.at[4])[row], p.n[0] - p.n[3]) : p.n[2];
  rank -= first < 0 ? 0 : first;
  if ((u64)rank < (u64)p.n[3]) ((i64 *)p.at[3])[row * p.n[3] + rank] = position;
}

// A thread's keys, and the slots of the tile that they came from.
struct Share {
  T keys[SORT_EACH];
  int from[SORT_EACH];
};

SCALAR_FN Share merged(int a, int a_end, int b, int b_end, int rank) {
  int low = rank - least(rank, b_end - b), high = least(rank, a_end - a);
  while (low < high) {
    const int middle = (low + high) >> 1;
    if (tile[a + middle] <= tile[b + rank - 1 - middle])
      low = middle + 1;
    else
      high = middle;
  }
  a += low;
  b += rank - low;
  Share it;
  T first = tile[a], second = tile[b];
  UNROLLED for (int k = 0; k < SORT_EACH; k++) {
    const bool takes_first = (b >= b_end) | ((a < a_end) & (first <= second));
    it.keys[k] = takes_first ? first : second;
    it.from[k] = takes_first ? a : b;
    const T next = tile[it.from[k] + 1];
    a += takes_first;
    b += !takes_first;
    first = takes_first ? next : first;
    second = takes_first ? second : next;
  }
  return it;
}

// Replaces the tile's contents, once all have read them. A negative slot has nothing to give.
SCALAR_FN void publish(const Params &p, const Share &it, int slot) {
  __syncthreads();
  if (slot >= 0) {
    UNROLLED for (int k = 0; k < SORT_EACH; k++) tile[slot + k] = it.keys[k];
    if (p.at[3])
      UNROLLED for (int k = 0; k < SORT_EACH; k++) origins[slot + k] = (unsigned short)it.from[k];
  }
  __syncthreads();
}

// By exchanges of neighbours, which keep equal keys in order.
SCALAR_FN Share sorted_alone(int slot) {
  Share it;
  UNROLLED for (int k = 0; k < SORT_EACH; k++) it.keys[k] = tile[it.from[k] = slot + k];
  UNROLLED for (int round = 0; round < SORT_EACH; round++)
      UNROLLED for (int k = round % 2; k + 1 < SORT_EACH; k += 2) {
    const T low = it.keys[k], high = it.keys[k + 1];
    const int earlier = it.from[k], later = it.from[k + 1];
    it.keys[k] = high < low ? high : low;
    it.keys[k + 1] = high < low ? low : high;
    it.from[k] = high < low ? later : earlier;
    it.from[k + 1] = high < low ? earlier : later;
  }
  return it;
}

// Makes the first runs. Rows are padded to whole runs with the greatest key, which stays last.
KERNEL __launch_bounds__(BLOCK, RESIDENT) sort_tiles(const __grid_constant__ Params p) {
  constexpr T GREATEST = (T)(~0ULL >> (65 - 8 * sizeof(T)));
  const i64 n = p.n[0];
  const int bits = (int)p.n[1], kept_bits = (int)p.n[6], thread = (int)threadIdx.x;
  i64 top = blockIdx.x;
  const i64 start = split_off(top, (n - 1) / SORT_TILE + 1) * SORT_TILE;
  top *= BLOCK >> bits;
  const int rows = (int)least<i64>(p.n[4] - top, BLOCK);
  const int length = (int)least<i64>(n - start, SORT_TILE);
  const T *keys = (const T *)p.at[0] + top * n + start;
  UNROLLED for (int k = 0; k < SORT_EACH; k++) {
    const int slot = k * BLOCK + thread, row = slot / SORT_EACH >> bits;
    const int column = slot - (row * SORT_EACH << bits);
    tile[slot] = row < rows && column < length ? keys[row * length + column] : GREATEST;
  }
  __syncthreads();
  Share it = sorted_alone(thread * SORT_EACH);
  publish(p, it, thread * SORT_EACH);

  ROLLED for (int level = 0; level < bits; level++) {
    const int sharing = least(level + 1, kept_bits), kept = SORT_EACH << least(level, kept_bits);
    const int a = (thread >> sharing) * SORT_EACH << (level + 1), b = a + (SORT_EACH << level);
    const int rank = (thread & ((1 << sharing) - 1)) * SORT_EACH;
    if (a < SORT_TILE) {
      it = merged(a, a + kept, b, b + kept, rank);
      if (p.at[3]) UNROLLED for (int k = 0; k < SORT_EACH; k++) it.from[k] = origins[it.from[k]];
    }
    publish(p, it, a < SORT_TILE ? a + rank : -1);
  }

  const int kept = (int)least<i64>(length, p.n[5]);
  ROLLED for (int slot = thread; slot < SORT_TILE; slot += BLOCK) {
    const int row = slot / SORT_EACH >> bits, first = row * SORT_EACH << bits;
    if (row < rows && slot - first < kept)
      put(p, top + row, start + slot - first, tile[slot], (u32)(start + origins[slot] - first));
  }
}

// How many of a merge's first `rank` results come from `a`. Each lane of a warp tries one answer.
SCALAR_FN i64 split_at(const T *a, i64 a_length, const T *b, i64 b_length, i64 rank) {
  i64 low = rank - least(rank, b_length), high = least(rank, a_length);
  while (low < high) {
    const i64 step = (high - low + WARP - 1) / WARP, tried = low + threadIdx.x % WARP * step;
    const int below = __popc(__ballot_sync(~0U, tried < high && a[tried] <= b[rank - 1 - tried]));
    high = least(high, low + below * step);
    if (below) low += (below - 1) * step + 1;
  }
  return low;
}

// Merges pairs of runs. Each block makes one tile of the result.
KERNEL __launch_bounds__(BLOCK, RESIDENT) merge(const __grid_constant__ Params p) {
  __shared__ i64 splits[2];
  const i64 n = p.n[0], run = (i64)SORT_EACH << p.n[1], kept = least(run, p.n[5]);
  const int thread = (int)threadIdx.x;
  i64 row = blockIdx.x;
  const i64 begin = split_off(row, (least(2 * run, p.n[5]) - 1) / SORT_TILE + 1) * SORT_TILE;
  const i64 start = split_off(row, (n - 1) / (2 * run) + 1) * 2 * run;
  const i64 a_length = least(n - start, kept);
  const i64 b_length = n - start > run ? least(n - start - run, kept) : 0;
  const i64 end = least(least(begin + SORT_TILE, a_length + b_length), p.n[5]);
  if (begin >= end) return;
  const T *keys = (const T *)p.at[0] + row * n + start;
  if (thread < 2 * WARP) {
    const i64 split = split_at(keys, a_length, keys + run, b_length, thread < WARP ? begin : end);
    if (thread % WARP == 0) splits[thread / WARP] = split;
  }
  __syncthreads();

  // The tile holds what it needs of the first run, and then of the second.
  const int count = (int)(end - begin), border = (int)(splits[1] - splits[0]);
  const i64 of_a = splits[0], of_b = run + begin - of_a - border;
  UNROLLED for (int k = 0; k < SORT_EACH; k++) {
    const int slot = k * BLOCK + thread;
    tile[slot] = slot < count ? keys[(slot < border ? of_a : of_b) + slot] : 0;
  }
  __syncthreads();
  const int rank = thread * SORT_EACH;
  publish(p, merged(0, border, border, count, least(rank, count)), rank);

  const u32 *positions = (const u32 *)p.at[1] + row * n + start;
  u32 found[SORT_EACH];
  UNROLLED for (int k = 0; k < SORT_EACH; k++) {
    const int slot = k * BLOCK + thread, from = origins[slot];
    found[k] = p.at[1] && slot < count ? positions[(from < border ? of_a : of_b) + from] : 0;
  }
  UNROLLED for (int k = 0; k < SORT_EACH; k++) {
    const int slot = k * BLOCK + thread;
    if (slot < count) put(p, row, start + begin + slot, tile[slot], found[k]);
  }
}

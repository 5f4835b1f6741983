// A kernel that ends in a reduction. The generated text before this file defines V, IS_WIDE,
// BY_COLUMNS, Total, identity, fold, result_at and evaluate<W>.
//
// Each thread takes V neighbouring positions at a time: along the reduced axis, or if there is an
// inner one, along that. Whether it loads them together (IS_WIDE) never changes the order of
// folding.

constexpr int TOTALS = BY_COLUMNS ? V : 1;

SCALAR_FN void fold_run(const Params &p, Index i, const Loaded<V> &in, Total (&totals)[TOTALS]) {
  Lanes<Total, V> values = evaluate<V>(p, i, in);
  UNROLLED for (int j = 0; j < V; j++) totals[j % TOTALS] = fold(totals[j % TOTALS], values.at[j]);
}

SCALAR_FN void take(const Params &p, Index i, Index count, Total (&totals)[TOTALS]) {
  if (IS_EVEN || (IS_WIDE && count >= V && in_one_row<V>(p, i)))
    fold_run(p, i, fetch<V>(p, i), totals);
  else
    ROLLED for (int j = 0; j < V && j < count; j++) {
      Total value = evaluate<1>(p, i + j, fetch<1>(p, i + j)).at[0];
      // An `if` here compiles to a variable index, which moves the totals out of registers.
      UNROLLED for (int k = 0; k < TOTALS; k++) {
        Total folded = fold(totals[k], value);
        totals[k] = k == j % TOTALS ? folded : totals[k];
      }
    }
}

// Folds over the threads that differ only in bits [low, high) of their number, leaving the result
// in the first of them.
SCALAR_FN void fold_threads(Total (&totals)[TOTALS], int low, int high) {
  constexpr int APART = BY_COLUMNS ? 1 : WARP; // the threads that still count after the shuffles
  __shared__ Total shared[TOTALS][BLOCK / APART];
  ROLLED for (int distance = 1 << low; distance < 1 << high && distance < WARP; distance *= 2)
      UNROLLED for (int k = 0; k < TOTALS; k++) totals[k] =
          fold(totals[k], __shfl_xor_sync(~0U, totals[k], distance));
  if (1 << high <= WARP) return;
  __syncthreads(); // the previous round's readers are done
  if (threadIdx.x % APART == 0)
    UNROLLED for (int k = 0; k < TOTALS; k++) shared[k][threadIdx.x / APART] = totals[k];
  __syncthreads();
  if (threadIdx.x % (1 << high) >= WARP) return;
  ROLLED for (int distance = WARP; distance < 1 << high; distance += WARP)
      UNROLLED for (int k = 0; k < TOTALS; k++) totals[k] =
          fold(totals[k], shared[k][(threadIdx.x + distance) / APART]);
}

// The whole block folds one band and part of as many of `outers` as it takes at a time.
template <bool HAS_PARTS>
SCALAR_FN void fold_task(const Params &p, Span outers, Index band, Index part) {
  const Geometry &g = p.geometry;
  const int low = BY_COLUMNS ? (int)g.column_bits : 0, high = low + (int)g.row_bits;
  const int thread = (int)threadIdx.x, row = (thread & ((1 << high) - 1)) >> low;
  const Index reduced = (Index)g.reduced, inner = BY_COLUMNS ? (Index)g.inner : 1;
  const Index outer = outers.begin + (thread >> high), along = BY_COLUMNS ? 1 : V;
  const Index column = BY_COLUMNS ? ((band << low) + (thread & ((1 << low) - 1))) * V : 0;
  const Index begin = part * (Index)g.part;
  const Index end = reduced - begin < (Index)g.part ? reduced : begin + (Index)g.part;
  const bool is_active = outer < outers.end && column < inner;

  Total totals[TOTALS];
  UNROLLED for (int k = 0; k < TOTALS; k++) totals[k] = identity();
  const Index round = along << g.row_bits;
  ROLLED for (Index r = begin + row * along; is_active && r < end; r += round) {
    const Index i = (outer * reduced + r) * inner + column;
    const Index count = BY_COLUMNS ? inner - column : end - r;
    if (DEPTH > 1 && count >= V && end - r >= (DEPTH - 1) * round + along &&
        take_batch(p, i, round * inner,
                   [&](Index at, const Loaded<V> &in) { fold_run(p, at, in, totals); }))
      r += (DEPTH - 1) * round;
    else
      take(p, i, count, totals);
  }
  fold_threads(totals, low, high);

  UNROLLED for (int k = 0; k < TOTALS; k++) if (is_active && row == 0 && column + k < inner) {
    const Index at = outer * inner + column + k;
    *(HAS_PARTS && g.parts > 1 ? (Total *)g.partials + at * (Index)g.parts + part
                               : result_at(p, at)) = totals[k];
  }
}

SCALAR_FN void run(const Params &p) {
  const Geometry &g = p.geometry;
  const int high = (int)(g.column_bits + g.row_bits);
  const Index bands = (Index)g.bands, parts = (Index)g.parts;
  const Index tasks = (Index)(((g.outer << high) - 1) / BLOCK + 1) * bands * parts;
  for (Index task = (Index)blockIdx.x; task < tasks; task += (Index)gridDim.x)
    fold_task<true>(p, {task / parts / bands * (BLOCK >> high), (Index)g.outer},
                    task / parts % bands, task % parts);
}

SCALAR_FN void run_rows(const Params &p) {
  ROLLED for (Span rows = own_rows(p); rows.begin < rows.end;
              rows.begin += BLOCK >> p.geometry.row_bits) fold_task<false>(p, rows, 0, 0);
}

// The second pass, where the reduced axis was cut into parts: one warp for each result.
SCALAR_FN void merge(const Params &p) {
  const Geometry &g = p.geometry;
  i64 result = ((i64)blockIdx.x * BLOCK + threadIdx.x) / WARP;
  if (result >= g.outer * g.inner) return;
  Total total = identity();
  _Pragma("unroll 8") for (int part = threadIdx.x % WARP; part < (int)g.parts; part += WARP) total =
      fold(total, ((const Total *)g.partials)[result * g.parts + part]);
  UNROLLED for (int distance = 1; distance < WARP; distance *= 2) total =
      fold(total, __shfl_xor_sync(~0U, total, distance));
  if (threadIdx.x % WARP == 0) *result_at(p, (Index)result) = total;
}

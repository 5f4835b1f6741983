// A kernel with no reduction. The generated text before this file defines V and evaluate<W>.

// Does the V positions from i on, or only `count` if that is fewer.
SCALAR_FN void take(const Params &p, Index i, Index count, int slot = 0) {
  if (V == 1 || IS_EVEN || (count >= V && in_one_row<V>(p, i)))
    evaluate<V>(p, i, fetch<V>(p, i, slot), slot);
  else
    ROLLED for (int j = 0; j < V && j < count; j++, slot += TILE_PITCH)
        evaluate<1>(p, i + j, fetch<1>(p, i + j, slot), slot);
}

// Does what the span has of DEPTH runs from i on, which the block's other threads lie between.
SCALAR_FN void take_round(const Params &p, Index i, Span span) {
  if constexpr (DEPTH > 1)
    if (i >= span.begin && span.end - i >= (DEPTH - 1) * BLOCK * V + V &&
        take_batch(p, i, BLOCK * V, [&](Index at, const Loaded<V> &in) { evaluate<V>(p, at, in); }))
      return;
  ROLLED for (int k = 0; k < DEPTH && i < span.end; k++, i += BLOCK * V) {
    const Index from = !IS_EVEN && i < span.begin ? span.begin : i;
    take(p, from, (i + V < span.end ? i + V : span.end) - from);
  }
}

SCALAR_FN void run(const Params &p) {
  const i64 end = p.geometry.outer;
  ROLLED for (i64 at = ((i64)blockIdx.x * DEPTH * BLOCK + threadIdx.x) * V; at < end;
              at += (i64)gridDim.x * DEPTH * BLOCK * V)
      take_round(p, (Index)at, {(Index)at, (Index)end});
}

// Where the rows start at an odd position, the first thread takes fewer, so the rest are aligned.
SCALAR_FN void run_rows(const Params &p) {
  const Span rows = own_rows(p);
  ROLLED for (Index at = (rows.begin / V + (Index)threadIdx.x) * V; at < rows.end;
              at += DEPTH * BLOCK * V) take_round(p, at, rows);
}

// Keeping several loads in flight, which memory needs to reach its speed. The generated text before
// this file defines V, DEPTH, Loaded<W> and fetch<W>.

// Fetches DEPTH runs of V positions, `apart` from one another, and then gives each to `use`. Does
// nothing unless each lies in one row.
template <class Use> SCALAR_FN bool take_batch(const Params &p, Index i, Index apart, Use use) {
  bool is_whole = true;
  UNROLLED for (int k = 0; k < DEPTH; k++) is_whole &= in_one_row<V>(p, i + k * apart);
  if (!is_whole) return false;
  Loaded<V> loaded[DEPTH];
  UNROLLED for (int k = 0; k < DEPTH; k++) loaded[k] = fetch<V>(p, i + k * apart);
  UNROLLED for (int k = 0; k < DEPTH; k++) use(i + k * apart, loaded[k]);
  return true;
}

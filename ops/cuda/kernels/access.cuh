// Finding a kernel's positions in its operands. The generated text before this file
// defines Index, IS_EVEN, RANK, N_ARGS and N_STRIDED.

struct Params {
  Geometry geometry;
  i64 args[N_ARGS];
  Divisor axes[RANK];
  i64 strides[N_STRIDED + 1][RANK];
};

// A position along each axis.
struct Place {
  Index at[RANK];
};

SCALAR_FN Place locate(const Params &p, Index i) {
  Place place;
  UNROLLED for (int axis = RANK - 1; axis > 0; axis--) {
    const Divisor &by = p.axes[axis];
    Index rest = sizeof(Index) == 4
                     ? (Index)((__umulhi((u32)i, by.multiplier) + (u32)i) >> by.shift)
                     : i / (Index)by.size;
    place.at[axis] = i - rest * (Index)by.size;
    i = rest;
  }
  place.at[0] = i;
  return place;
}

// STEP is the stride along the last axis, or -1 if only the parameters have that.
template <int STEP = -1> SCALAR_FN Index offset(const Params &p, int operand, const Place &place) {
  Index sum = 0;
  UNROLLED for (int axis = 0; axis < RANK; axis++) sum +=
      place.at[axis] * (axis == RANK - 1 && STEP >= 0 ? STEP : (Index)p.strides[operand][axis]);
  return sum;
}

template <class T> SCALAR_FN T *in_global(i64 arg, Index i) { return (T *)arg + i; }

// A look-up has its bound in place of strides.
template <class T> SCALAR_FN T look_up(const Params &p, int arg, int operand, i64 at) {
  return (u64)at < (u64)p.strides[operand][0] ? ((const T *)p.args[arg])[at] : T{};
}

SCALAR_FN Index step(const Params &p, int operand) { return (Index)p.strides[operand][RANK - 1]; }

// Whether positions i to i + W - 1 differ only along the last axis.
template <int W> SCALAR_FN bool in_one_row(const Params &p, Index i) {
  return IS_EVEN || RANK == 1 || locate(p, i).at[RANK - 1] + W <= (Index)p.axes[RANK - 1].size;
}

// In a chain, the stretch of the outer axis that this block's rows make up.
struct Span {
  Index begin, end;
};

SCALAR_FN Span own_rows(const Params &p) {
  const Index span = (Index)p.geometry.span, outer = (Index)p.geometry.outer;
  const Index begin = (Index)blockIdx.x * span;
  return {begin, outer - begin < span ? outer : begin + span};
}

SCALAR_FN b8 check(const Params &p, b8 ok, i64 witness, i64 number) {
  if (!ok) {
    ((volatile i64 *)p.geometry.fault)[1] = witness;
    ((volatile i64 *)p.geometry.fault)[0] = number;
  }
  return ok;
}

#include "core/shape.h"

#include <inttypes.h>
#include <stdckdint.h>

#include "core/error.h"

bool shape_is_valid(const Shape *shape) {
  int64_t product = 1;
  for (int i = 0; i < shape->rank; i++) {
    int64_t dim = shape->dim[i];
    if (dim < 0 || ckd_mul(&product, product, dim ? dim : 1)) return false;
  }
  return product <= MAX_ELEMENTS;
}

bool shape_equal(const Shape *a, const Shape *b) {
  if (a->rank != b->rank) return false;
  for (int i = 0; i < a->rank; i++)
    if (a->dim[i] != b->dim[i]) return false;
  return true;
}

bool shape_broadcast(const Shape *a, const Shape *b, Shape *out) {
  Shape result = a->rank > b->rank ? *a : *b;
  const Shape *other = a->rank > b->rank ? b : a;
  for (int i = 0; i < other->rank; i++) {
    int64_t *dim = &result.dim[result.rank - other->rank + i];
    if (*dim == 1)
      *dim = other->dim[i];
    else if (other->dim[i] != 1 && other->dim[i] != *dim)
      return false;
  }
  *out = result;
  return true;
}

Shape shape_reduced(const Shape *shape, Axes axes, bool keep) {
  Shape out = {};
  for (int i = 0; i < shape->rank; i++)
    if (!(axes >> i & 1))
      out.dim[out.rank++] = shape->dim[i];
    else if (keep)
      out.dim[out.rank++] = 1;
  return out;
}

ShapeText shape_text(const Shape *shape) {
  ShapeText out = {"["};
  for (int i = 0; i < shape->rank; i++)
    text_append(out.text, sizeof out.text, "%s%" PRId64, i ? ", " : "", shape->dim[i]);
  text_append(out.text, sizeof out.text, "]");
  return out;
}

Layout layout_dense(const Shape *shape) {
  Layout layout = {.shape = *shape};
  int64_t stride = 1;
  for (int i = shape->rank - 1; i >= 0; i--) {
    layout.stride[i] = stride;
    stride *= shape->dim[i];
  }
  return layout;
}

bool layout_is_whole(const Layout *layout, int64_t numel) {
  bool is_dense = layout->offset == 0;
  int64_t count = 1;
  for (int i = layout->shape.rank - 1; i >= 0; count *= layout->shape.dim[i--])
    is_dense &= layout->shape.dim[i] == 1 || layout->stride[i] == count;
  return count == numel && (numel == 0 || is_dense);
}

bool layout_equal(const Layout *a, const Layout *b) {
  if (a->offset != b->offset || !shape_equal(&a->shape, &b->shape)) return false;
  for (int i = 0; i < a->shape.rank; i++)
    if (a->shape.dim[i] > 1 && a->stride[i] != b->stride[i]) return false;
  return true;
}

Axes layout_repeats(const Layout *layout) {
  Axes axes = 0;
  if (shape_numel(&layout->shape) == 0) return 0;
  for (int i = 0; i < layout->shape.rank; i++)
    if (layout->shape.dim[i] > 1 && layout->stride[i] == 0) axes |= 1U << i;
  return axes;
}

/* The same elements in the same order, with as few axes as possible. */
static Layout collapsed(const Layout *layout) {
  Layout out = {.offset = layout->offset};
  int rank = 0;
  for (int i = 0; i < layout->shape.rank; i++) {
    int64_t dim = layout->shape.dim[i], stride = layout->stride[i];
    if (dim == 1) continue;
    if (rank && out.stride[rank - 1] == stride * dim)
      out.shape.dim[rank - 1] *= dim;
    else
      out.shape.dim[rank++] = dim;
    out.stride[rank - 1] = stride;
  }
  out.shape.rank = rank;
  return out;
}

static void unravel(const Shape *shape, int64_t flat, int64_t *index) {
  for (int i = shape->rank - 1; i >= 0; i--) {
    index[i] = flat % shape->dim[i];
    flat /= shape->dim[i];
  }
}

/* A step along an outer axis moves the inner index by a fixed vector for as long as no inner axis
 * wraps around. So the composition is strided if the farthest corners stay inside. */
bool layout_compose(const Layout *outer, const Layout *inner, Layout *out) {
  Layout result = {.shape = outer->shape};
  if (shape_numel(&outer->shape) == 0) {
    *out = result;
    return true;
  }
  Layout base = collapsed(inner);
  int64_t start[MAX_RANK], next[MAX_RANK], low[MAX_RANK], high[MAX_RANK];
  unravel(&base.shape, outer->offset, start);
  result.offset = base.offset;
  for (int k = 0; k < base.shape.rank; k++) {
    low[k] = high[k] = start[k];
    result.offset += start[k] * base.stride[k];
  }
  for (int i = 0; i < outer->shape.rank; i++) {
    if (outer->shape.dim[i] == 1) continue;
    unravel(&base.shape, outer->offset + outer->stride[i], next);
    for (int k = 0; k < base.shape.rank; k++) {
      int64_t step = next[k] - start[k], reach, *corner = step < 0 ? &low[k] : &high[k];
      if (ckd_mul(&reach, step, outer->shape.dim[i] - 1) || ckd_add(corner, *corner, reach) ||
          *corner < 0 || *corner >= base.shape.dim[k])
        return false;
      result.stride[i] += step * base.stride[k];
    }
  }
  *out = result;
  return true;
}

Layout layout_inverse(const Layout *layout) {
  Layout dense = layout_dense(&layout->shape), inverse = dense;
  const int64_t *stride = layout->stride;
  for (int i = 0; i < dense.shape.rank; i++) {
    int place = 0;
    for (int k = 0; k < dense.shape.rank; k++)
      place += stride[k] > stride[i] || (stride[k] == stride[i] && k < i);
    inverse.shape.dim[place] = dense.shape.dim[i];
    inverse.stride[place] = dense.stride[i];
  }
  return inverse;
}

/* Shapes and strided layouts. Rank 0 is a 0-D tensor with one element; any dimension may be 0. */
#pragma once

#include <stdint.h>

enum { MAX_RANK = 12 };
/* Bounds the product of a shape's non-zero dimensions, so that byte counts cannot overflow. */
#define MAX_ELEMENTS (INT64_C(1) << 56)

typedef struct Shape {
  int rank;
  int64_t dim[MAX_RANK];
} Shape;

/* A set of axes, one bit each. */
typedef uint32_t Axes;

/* Element [i, j, ...] of `shape` is element `offset + i * stride[0] + ...` of a flat sequence. */
typedef struct Layout {
  Shape shape;
  int64_t stride[MAX_RANK];
  int64_t offset;
} Layout;

static inline int64_t shape_numel(const Shape *shape) {
  int64_t numel = 1;
  for (int i = 0; i < shape->rank; i++) numel *= shape->dim[i];
  return numel;
}

/* No dimension is negative, and the size is within MAX_ELEMENTS. */
bool shape_is_valid(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);
bool shape_broadcast(const Shape *a, const Shape *b, Shape *out);
/* `axes` set to 1, or dropped. */
Shape shape_reduced(const Shape *shape, Axes axes, bool keep);

typedef struct ShapeText {
  char text[MAX_RANK * 22 + 4];
} ShapeText;
ShapeText shape_text(const Shape *shape);

/* Row-major order from offset 0. */
Layout layout_dense(const Shape *shape);
/* Whether it lists a sequence of `numel` elements whole and in order. */
bool layout_is_whole(const Layout *layout, int64_t numel);
bool layout_equal(const Layout *a, const Layout *b);
/* The axes along which one element repeats. */
Axes layout_repeats(const Layout *layout);
/* For a layout that only reorders the axes of a dense array, the one that puts them back. */
Layout layout_inverse(const Layout *layout);
/* Given `outer` over the elements of `inner` in row-major order, finds the one layout that does
 * both. Fails where none exists, as for flattening a transposed matrix. */
bool layout_compose(const Layout *outer, const Layout *inner, Layout *out);

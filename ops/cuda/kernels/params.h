/* The start of every kernel's parameters, as both the host and the kernel see it. After it come
 * the kernel's arguments, then a Divisor for each axis, then each strided operand's strides. Sizes
 * and scalars are all parameters, so that one binary serves every shape of a pattern. */
#ifndef RZ_KERNEL_PARAMS_H
#define RZ_KERNEL_PARAMS_H

enum {
  BLOCK = 256,
  WARP = 32,
  SORT_EACH = 17, /* keys for a thread; odd, so that a warp's spread over the banks */
  SORT_TILE = SORT_EACH * BLOCK,
  FIND_PART = 16 * WARP,
  TALLY_SLOTS = 4096,
  PARTIALS_BYTES = 4 << 20,
  TILE_ROWS = 32,
  TILE_THREADS = BLOCK / TILE_ROWS, /* along each row */
  /* From one column to the next in shared memory. It is odd, so that a row spreads over the banks.
   */
  TILE_PITCH = TILE_ROWS + 1,
  TILE_SLOTS = TILE_THREADS * TILE_PITCH, /* for each position that a thread takes at a time */
};

typedef struct Geometry {
  long long outer, reduced, inner;
  long long fault, partials; /* addresses */
  /* A reduction's block has 2^column_bits threads side by side along the inner axis, 2^row_bits of
   * those along the reduced axis, and the rest along the outer one. It covers one of `bands` of
   * the inner axis, and one of `parts` of the reduced axis, each `part` long. A tiled
   * map has `reduced` rows of `inner` positions, cut into `parts` and `bands`. */
  long long column_bits, row_bits, bands, parts, part;
  long long span; /* in a chain, how far along the outer axis one block's rows reach */
} Geometry;

/* The argument for a chain's temporary that is in shared memory: the byte at which it starts, and
 * how many of its elements each block has. */
typedef struct Held {
  int offset, count;
} Held;

/* For 0 <= n < 2^31, n / size is (the high word of n * multiplier, plus n) >> shift. */
typedef struct Divisor {
  long long size;
  unsigned multiplier, shift;
} Divisor;

#endif

#include "cuda/design.h"

#include <assert.h>

#include "core/heap.h"

enum {
  WIDE_FROM = 256,        /* positions */
  WIDE_BYTES = 64,        /* that one position may load and store; more would spill registers */
  WIDE_COST = 160,        /* of one position; more would only lengthen the compilation */
  CHAINED_PAIR_COST = 16, /* the same for 8-byte elements in a chain, where more would spill */
  BATCHED_COST = 40,      /* of one position, beyond which arithmetic hides the wait for memory */
  MAX_DEPTH = 4,
  BATCH_BYTES = 64, /* that a thread may be loading; a lone map has more threads, and takes half */
  INDEX_MARGIN = 1 << 22, /* that a thread's position, or a block's task, may run past the end */
  MAX_GRID = INDEX_MARGIN / 2,
  /* Fixed, not read from the GPU, so that a sum is the same on every model. */
  ENOUGH_BLOCKS = 2048,
  REDUCTION_WIDTH = 4,
  ROWS_EACH = 4,        /* the least that is worth a thread of a reduction, */
  ROUNDS_EACH = 8,      /* and the least that is worth a block of its own */
  TILED_FROM = 1 << 12, /* positions */
  CHAINED_FROM = 256,   /* positions; less is not worth a binary of its own */
  /* Tiles or temporaries get this much of the 48 KiB of static shared memory. Temporaries take it
   * in steps, so that few binaries serve all lengths of row. */
  SHARED_BYTES = 40 << 10,
  SHARED_STEP = SHARED_BYTES / 4,
};

static bool is_dense_across(const Kernel *kernel, const KernelInstr *it, int axis) {
  return (it->op == K_LOAD || it->op == K_STORE) && llabs(it->stride[axis]) == 1 &&
         llabs(it->stride[kernel->shape.rank - 1]) > 1;
}

/* An axis along which a transposed operand is dense, with enough on both sides for a tile; or -1.
 */
static int axis_to_tile(const Kernel *kernel) {
  const Shape *shape = &kernel->shape;
  for (const KernelInstr *it = kernel->instrs; it < kernel->instrs + kernel->n_instrs; it++) {
    int64_t columns = shape->dim[shape->rank - 1];
    for (int axis = shape->rank - 2; axis >= 0; columns *= shape->dim[axis--])
      if (is_dense_across(kernel, it, axis) && MIN(shape->dim[axis], columns) >= TILE_ROWS / 2)
        return axis;
  }
  return -1;
}

bool is_tiled(const Stage *stage, const KernelInstr *instr) {
  if (stage->tiled_axis < 0 || !is_dense_across(stage->kernel, instr, stage->tiled_axis))
    return false;
  size_t bytes = 0;
  for (const KernelInstr *it = stage->kernel->instrs; it <= instr; it++)
    if (is_dense_across(stage->kernel, it, stage->tiled_axis)) bytes += dtype_size(it->dtype);
  return bytes * TILE_SLOTS * (size_t)stage->width <= SHARED_BYTES;
}

bool is_packed(const Stage *stage, const KernelInstr *instr) {
  int last = stage->kernel->shape.rank - 1;
  bool is_packed = stage->is_even && instr->is_aligned && instr->stride[last] == 1;
  for (int axis = 0; axis < last; axis++) is_packed &= instr->stride[axis] % stage->width == 0;
  return is_packed;
}

static bool is_even(const Design *design, const Stage *stage) {
  const Kernel *kernel = stage->kernel;
  int64_t stretch = reduction_of(kernel)   ? (kernel->inner > 1 ? kernel->inner : kernel->reduced)
                    : design->n_stages > 1 ? stage->geometry.span
                                           : 0;
  return stage->is_wide &&
         (kernel->shape.dim[kernel->shape.rank - 1] | stretch) % stage->width == 0;
}

static void choose_width(Stage *stage) {
  const Kernel *kernel = stage->kernel;
  int64_t numel = shape_numel(&kernel->shape), reach = numel;
  size_t bytes = 0, widest = 0;
  for (const KernelInstr *it = kernel->instrs; it < kernel->instrs + kernel->n_instrs; it++) {
    if (it->op == K_APPLY && !it->uniform) stage->cost += scalar_instances[it->instance].cost;
    if (!kernel_instr_is_strided(it) || it->uniform) continue;
    int64_t span = 0;
    bool is_broadcast = false;
    for (int axis = 0; axis < kernel->shape.rank; axis++) {
      span += llabs(it->stride[axis]) * (kernel->shape.dim[axis] - 1);
      is_broadcast |= !it->stride[axis];
    }
    reach = MAX(reach, span);
    if (it->op == K_INDEX) continue;
    bytes += dtype_size(it->dtype);
    /* A broadcast operand comes from the cache, so the others decide the width. */
    if (!is_broadcast) widest = MAX(widest, dtype_size(it->dtype));
  }
  stage->is_narrow = reach < INT32_MAX - INDEX_MARGIN;
  stage->is_wide = numel >= WIDE_FROM && bytes <= WIDE_BYTES && stage->cost <= WIDE_COST;
  stage->width = reduction_of(kernel)                     ? REDUCTION_WIDTH
                 : !stage->is_wide                        ? 1
                 : widest <= 2 && bytes <= WIDE_BYTES / 4 ? 8
                 : widest <= 4                            ? 4
                                                          : 2;
}

/* Returns the number of blocks. */
static int64_t shape_reduction(Geometry *g) {
  int block_bits = bits_for(BLOCK, 31), along = g->inner > 1 ? 1 : REDUCTION_WIDTH;
  int64_t column_groups = CEIL_DIV(g->inner, REDUCTION_WIDTH);
  g->column_bits = bits_for(column_groups, bits_for(WARP, 31));
  g->bands = CEIL_DIV(column_groups, 1 << g->column_bits);
  /* With few results, every thread is better spent on the reduced axis. */
  int rows_each = g->outer * g->bands < ENOUGH_BLOCKS ? 1 : ROWS_EACH;
  g->row_bits = bits_for(CEIL_DIV(g->reduced, along * rows_each), block_bits - (int)g->column_bits);
  g->span = MIN(BLOCK >> (g->column_bits + g->row_bits), g->outer);
  int64_t blocks = CEIL_DIV(g->outer, g->span) * g->bands;
  int64_t round = (int64_t)along << g->row_bits, wanted = MAX(ENOUGH_BLOCKS / blocks, 1);
  g->part = round * MAX(CEIL_DIV(CEIL_DIV(g->reduced, wanted), round), ROUNDS_EACH);
  g->parts = CEIL_DIV(g->reduced, g->part);
  assert(g->parts == 1 || g->parts * g->outer * g->inner * (int64_t)sizeof(Word) <= PARTIALS_BYTES);
  return blocks * g->parts;
}

/* Returns the number of blocks. */
static int64_t shape_tiles(Geometry *g, const Shape *shape, int tiled_axis, int width) {
  g->reduced = shape->dim[tiled_axis];
  for (int axis = tiled_axis + 1; axis < shape->rank; axis++) g->inner *= shape->dim[axis];
  g->outer /= g->reduced * g->inner;
  g->parts = CEIL_DIV(g->reduced, TILE_ROWS);
  g->bands = CEIL_DIV(g->inner, (int64_t)TILE_THREADS * width);
  return g->outer * g->parts * g->bands;
}

static Stage stage_of(const Kernel *kernel) {
  Stage it = {kernel, {kernel->outer, kernel->reduced, kernel->inner}, .tiled_axis = -1};
  choose_width(&it);
  if (reduction_of(kernel))
    it.blocks = shape_reduction(&it.geometry);
  else if (it.is_wide && kernel->outer >= TILED_FROM && (it.tiled_axis = axis_to_tile(kernel)) >= 0)
    it.blocks = shape_tiles(&it.geometry, &kernel->shape, it.tiled_axis, it.width);
  else
    it.blocks = CEIL_DIV(kernel->outer, (int64_t)BLOCK * it.width);
  return it;
}

/* Of the Params in kernels/access.cuh, one for each kernel of a chain. */
static size_t params_size(const Kernel *kernel) {
  size_t size = 0;
  for (; kernel; kernel = kernel->next) {
    int rank = kernel->shape.rank, n_rows = count_strided(kernel, kernel->n_instrs) + 1;
    size += sizeof(Geometry) + sizeof(Word) * (size_t)(kernel->n_args + n_rows * rank) +
            sizeof(Divisor) * (size_t)rank;
  }
  return size;
}

/* Whether one block can do any of the stage's rows, and fold each in the same order as ever. */
static bool takes_whole_rows(const Stage *stage) {
  return stage->tiled_axis < 0 && stage->geometry.inner == 1 && stage->geometry.parts <= 1;
}

/* A chain has only the blocks of its first kernel, so it takes no kernel that needs many more. */
bool design_can_chain(const Kernel *head, const Kernel *added) {
  Stage first = stage_of(head), next = stage_of(added);
  int64_t each_block = shape_numel(&added->shape) / head->outer * first.geometry.span;
  return shape_numel(&head->shape) >= CHAINED_FROM && takes_whole_rows(&first) &&
         takes_whole_rows(&next) && first.blocks <= INT32_MAX &&
         (first.blocks > ENOUGH_BLOCKS / 2 ||
          each_block <= (int64_t)BLOCK * REDUCTION_WIDTH * ROUNDS_EACH) &&
         params_size(head) + params_size(added) <= MAX_PARAMS_SIZE;
}

/* Gives shared memory to each temporary that the stage is the first to write, if there is room. */
static void hold_temporaries(Design *design, const Stage *stage, int *n_seen) {
  const Kernel *kernel = stage->kernel;
  for (const KernelInstr *it = kernel->instrs; it < kernel->instrs + kernel->n_instrs; it++) {
    if (it->temporary <= *n_seen) continue;
    *n_seen = it->temporary;
    int64_t count = stage->geometry.span * (it->op == K_REDUCE ? 1 : kernel->reduced);
    size_t bytes = ROUND_UP((size_t)count * dtype_size(it->dtype), 16);
    if (design->held_bytes + bytes > SHARED_BYTES) continue;
    design->held[it->temporary] = (Held){(int)design->held_bytes, (int)count};
    design->held_bytes += bytes;
  }
}

/* A block takes the rows that it would take of the first kernel alone. */
static void design_chain(Design *design) {
  int64_t rows = design->stages->geometry.outer, each_block = design->stages->geometry.span;
  int n_seen = 0;
  for (Stage *it = design->stages; it < design->stages + design->n_stages; it++) {
    it->geometry.span = it->geometry.outer / rows * each_block;
    bool would_spill = it->width == 2 && it->cost > CHAINED_PAIR_COST;
    if (!reduction_of(it->kernel) && (it->geometry.span <= BLOCK || would_spill)) it->width = 1;
    hold_temporaries(design, it, &n_seen);
  }
  design->held_bytes = ROUND_UP(design->held_bytes, SHARED_STEP);
  design->grid = (unsigned)design->stages->blocks;
}

static int depth_of(const Design *design, const Stage *stage) {
  const Kernel *kernel = stage->kernel;
  const Geometry *g = &stage->geometry;
  size_t bytes = 0;
  for (const KernelInstr *it = kernel->instrs; it < kernel->instrs + kernel->n_instrs; it++)
    if (is_fetched(it) && !is_held(design, it) && it->stride[kernel->shape.rank - 1])
      bytes += dtype_size(it->dtype) * (size_t)stage->width;
  if (!bytes || !stage->is_wide || stage->tiled_axis >= 0 || stage->cost > BATCHED_COST) return 1;
  bool is_alone = !reduction_of(kernel) && design->n_stages == 1;
  int64_t rounds = is_alone ? stage->blocks / ENOUGH_BLOCKS
                   : reduction_of(kernel)
                       ? MIN(g->part, g->reduced) / (g->inner > 1 ? 1 : stage->width) >> g->row_bits
                       : g->span / BLOCK / stage->width;
  size_t most = is_alone ? BATCH_BYTES / 2 : BATCH_BYTES;
  int depth = 1;
  while (depth < MAX_DEPTH && 2 * depth <= rounds && 2 * (size_t)depth * bytes <= most) depth *= 2;
  return depth;
}

void design_launch(Design *design, const Kernel *head) {
  *design = (Design){.is_narrow = true, .params_size = params_size(head)};
  assert(design->params_size <= MAX_PARAMS_SIZE);
  for (const Kernel *it = head; it; it = it->next) {
    Stage *stage = &design->stages[design->n_stages++];
    *stage = stage_of(it);
    design->is_narrow &= stage->is_narrow;
  }
  if (head->next) design_chain(design);
  for (Stage *it = design->stages; it < design->stages + design->n_stages; it++) {
    it->depth = depth_of(design, it);
    it->is_even = is_even(design, it);
  }
  const Stage *first = design->stages;
  if (!head->next)
    design->grid =
        (unsigned)MIN(CEIL_DIV(first->blocks, reduction_of(head) ? 1 : first->depth), MAX_GRID);
}

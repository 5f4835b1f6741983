/* A recipe is an op expanded into primitives for one set of shapes, dtypes and attributes. It is
 * immutable and memoised, and everything after the first call works on recipes, not primitives. */
#pragma once

#include "core/heap.h"
#include "ir/ir.h"

enum { MAX_DEFERRED_INPUTS = 4 };

typedef struct Recipe {
  int refs;
  const char *op; /* for messages */
  int n_inputs;   /* the first instructions */
  int n_scalars;
  int n_results;
  /* The results, then the costly intermediates, which a backward pass may ask to keep. In a
   * gradient recipe, an output is NULL where there is no gradient. */
  int n_outputs;
  Val *outputs;
  int n_instrs;
  Instr *instrs;
  bool *reads; /* for each input, whether any output depends on it */
  int draws;   /* random draws; if any, the last two scalars are the seed and the draw number */
  bool can_fault;
  /* Its one result is computed only when first used. It reads at most one input, and no scalar. */
  bool is_deferred;
  /* Its one result is a new value, each element of which depends only on those at the same
   * position, and on inputs of one element. */
  bool is_elementwise;
  bool broadcasts; /* the same, but that other inputs are smaller, and repeat */
  bool rearranges; /* it reads a view of a large value, with as many elements and no scalar */
  bool asks;       /* its result is sizes for a second call; see v_ask */
  size_t largest;  /* the bytes of its largest value */
  /* In a gradient recipe: the forward one, held so that a cache key can name it by address, and
   * which of its outputs depend on a wanted input. */
  struct Recipe *parent;
  bool *varies;
  Arena arena;
} Recipe;

static inline Recipe *recipe_retain(Recipe *recipe) {
  if (recipe) recipe->refs++;
  return recipe;
}

/* The input that has the same bytes as `x`, in the same order, or NULL. */
Val recipe_same_input(Val x);

void recipe_free(Recipe *recipe);

static inline void recipe_release(Recipe *recipe) {
  if (recipe && --recipe->refs == 0) recipe_free(recipe);
}

/* The recipe for the gradients of the inputs marked in `wanted`, given those of the outputs marked
 * in `given`. Its inputs are the inputs of `forward`, its outputs, then their gradients; its
 * scalars are the same, and it has one result for each input. */
Recipe *recipe_gradient(Recipe *forward, const bool *wanted, const bool *given, Error *error);

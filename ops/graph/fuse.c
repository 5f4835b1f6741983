/* Walking backwards, each elementwise item tries to join the earliest group that reads it. If a
 * later group or the session needs it too, that group stores it on the way. Failing that, it may
 * join the next group, as the gradients of one op do. Since an item never moves past its first
 * reader, the order of groups stays valid, and the pass is linear. */
#include "graph/planner.h"

enum { MAX_KERNEL_OPERANDS = 32 };

static void note_reader(const Access *access, Item *group, bool can_fuse) {
  Item *item = access->item, *earliest = item->reader.group;
  item->last_use = MAX(item->last_use, group->position);
  if (earliest == group) {
    if (!can_fuse || !item->reader.access || !access_equal(access, item->reader.access))
      item->reader.access = nullptr;
    return;
  }
  item->reader.later |= earliest != nullptr;
  if (earliest && earliest->position < group->position) return;
  item->reader.group = group;
  item->reader.access = can_fuse ? access : nullptr;
}

/* An upper bound on the instructions that the item brings to a kernel, with its loads and store. */
static int instrs_of(const Item *item) {
  int count = 1 + item->stored;
  for (int i = 0; i < item->n_in; i++) count += MAX(item->in[i].item->weight, 1);
  return count;
}

static int operands_of(const Item *item) {
  int count = item->stored;
  for (int i = 0; i < item->n_in; i++)
    count += item->in[i].item->prim == P_IOTA || !item->in[i].item->weight;
  return count;
}

/* An update works in place, so its kernel can neither fail nor read what it changes. One that puts
 * may fail, since emission gives it a copy of anything that a failure must leave. */
static bool suits_update(const Item *item, const Item *update) {
  for (int i = 0; i < item->n_in; i++)
    if (item->in[i].item == update->in[0].item) return false;
  return !item->stored && (item->prim != P_CHECK || update->stretch);
}

/* Whether operand `k` is read once at each position, and so could be computed there. */
static bool is_streamed(const Item *item, int k) {
  if (item->prim == P_UPDATE) return k > 0;
  return item->looks_up ? k == 0 : is_elementwise(item) || item->prim == P_REDUCE;
}

/* On success the item's operands are read as its reader reads the item. */
static bool try_join(const Planner *p, Item *item, Item *group, const Access *access) {
  if (!is_elementwise(item) || !access || access->slot != NO_SLOT) return false;
  if (group->prim == P_UPDATE && !suits_update(item, group)) return false;
  if (group->prim == P_REDUCE && is_turned(p, item, &access->layout)) return false;
  bool replaces_load = group == item->reader.group;
  int n_instrs = group->n_instrs + instrs_of(item) - replaces_load;
  int n_operands = group->n_operands + operands_of(item) - replaces_load;
  if (n_instrs > MAX_KERNEL_INSTRS || n_operands > MAX_KERNEL_OPERANDS) return false;
  bool recomputes = layout_repeats(&access->layout) && shape_numel(&item->shape) > 1;
  if (item->stored ? !access_is_whole(access) : recomputes) return false;

  Layout layouts[3];
  int streamed = item->n_in - item->looks_up;
  for (int i = 0; i < streamed; i++)
    if (!layout_compose(&access->layout, &item->in[i].layout, &layouts[i]) ||
        (group->prim == P_REDUCE && is_turned(p, item->in[i].item, &layouts[i])))
      return false;
  for (int i = 0; i < streamed; i++) item->in[i].layout = layouts[i];
  group->n_instrs = n_instrs;
  group->n_operands = n_operands;
  item->group = group;
  return true;
}

/* The results of one op mostly read the same inputs, which one kernel then loads once. */
static bool try_join_sibling(const Planner *p, Item *item, Item *next) {
  return next && next != item->reader.group && next->op == item->op && is_elementwise(next) &&
         shape_equal(&next->shape, &item->shape) &&
         try_join(p, item, next, &(Access){item, NO_SLOT, layout_dense(&item->shape)});
}

void planner_fuse(Planner *p) {
  Item *next = nullptr; /* the earliest group so far */
  for (size_t i = p->items.n; i-- > 0;) {
    Item *item = p->items.at[i];
    if (item->weight || (!item->reader.group && item->kept == NO_CELL)) continue;
    item->stored = item->reader.later || item->kept != NO_CELL;
    bool has_joined = try_join(p, item, item->reader.group, item->reader.access);
    item->stored |= !has_joined;
    if (!has_joined && !try_join_sibling(p, item, next)) {
      next = item->group = item;
      item->n_instrs = instrs_of(item);
      item->n_operands = operands_of(item);
    }
    item->next_member = item->group->first_member;
    item->group->first_member = item;
    for (int k = 0; k < item->n_in; k++)
      note_reader(&item->in[k], item->group, is_streamed(item, k));
  }
}

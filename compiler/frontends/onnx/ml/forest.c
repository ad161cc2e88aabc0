// The core operator has one test, "at most". The others become it by swapping the branches or by
// stepping the threshold down to the next number. A set becomes a binary search among its members.
#include "compiler/frontends/onnx/ml/forest.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "compiler/loops/arithmetic.h"
#include "compiler/ops/forest.h"

typedef struct {
  int32_t fields[TD_NODE_FIELDS];
} node;

typedef struct {
  td_graph *graph;
  td_dtype type;
  TD_LIST(node) nodes; // the forest's own in their places, and then those of the searches
  TD_LIST(double) thresholds;
} tables;

static double just_below(const tables *self, double value) {
  if (value == -INFINITY) return NAN; // nothing is at most that
  return self->type.bits == 64 ? nextafter(value, -INFINITY) : nextafterf((float)value, -INFINITY);
}

static int64_t new_node(tables *self) {
  TD_PUSH(self->graph->arena, &self->nodes, (node){0});
  TD_PUSH(self->graph->arena, &self->thresholds, 0);
  return (int64_t)self->nodes.count - 1;
}

static int64_t set_node(tables *self, int64_t place, const td_tree_node *source, double threshold,
                        int64_t at_most, int64_t above) {
  bool nan_passes = source->missing_passes || source->test == TD_TEST_UNEQUAL;
  int64_t if_nan = nan_passes ? source->if_true : source->if_false;
  self->nodes.items[place] =
      (node){{(int32_t)source->feature, (int32_t)at_most, (int32_t)above, (int32_t)if_nan}};
  self->thresholds.items[place] = threshold;
  return place;
}

// Searches the sorted members [first, end), of which there is at least one.
static int64_t set_search(tables *self, int64_t place, const td_tree_node *source, size_t first,
                          size_t end) {
  bool is_negated = source->test == TD_TEST_UNEQUAL;
  int64_t found = is_negated ? source->if_false : source->if_true,
          absent = is_negated ? source->if_true : source->if_false;
  size_t middle = (first + end - 1) / 2;
  double member = source->values[middle];
  if (end - first == 1)
    return set_node(self, place, source, member,
                    set_node(self, new_node(self), source, just_below(self, member), absent, found),
                    absent);
  int64_t lower = set_search(self, new_node(self), source, first, middle + 1);
  return set_node(self, place, source, member, lower,
                  set_search(self, new_node(self), source, middle + 1, end));
}

static int compare_reals(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static int64_t translate(tables *self, int64_t place, const td_tree_node *source) {
  if (source->test == TD_TEST_LEAF)
    return set_node(self, place, &(td_tree_node){.if_false = place}, 0, place, place);
  int64_t yes = source->if_true, no = source->if_false;
  double value = source->value_count ? source->values[0] : NAN;
  if (isnan(value)) {
    int64_t always = source->test == TD_TEST_UNEQUAL ? yes : no;
    return set_node(self, place, source, 0, always, always);
  }
  switch (source->test) {
  case TD_TEST_AT_MOST: return set_node(self, place, source, value, yes, no);
  case TD_TEST_BELOW: return set_node(self, place, source, just_below(self, value), yes, no);
  case TD_TEST_AT_LEAST: return set_node(self, place, source, just_below(self, value), no, yes);
  case TD_TEST_ABOVE: return set_node(self, place, source, value, no, yes);
  default:
    qsort(source->values, source->value_count, sizeof(double), compare_reals);
    return set_search(self, place, source, 0, source->value_count);
  }
}

// The most steps from each node to a leaf. Nodes are measured after all that they lead to.
static int32_t *measure_depths(const tables *self, const td_forest *forest) {
  td_arena *arena = self->graph->arena;
  size_t count = self->nodes.count, ordered = 0;
  int32_t *parents = TD_NEW_ARRAY(arena, int32_t, count),
          *order = TD_NEW_ARRAY(arena, int32_t, count),
          *depths = TD_NEW_ARRAY(arena, int32_t, count);
  bool *is_leaf = TD_NEW_ARRAY(arena, bool, count);
  for (size_t i = 0; i < count; i++) {
    is_leaf[i] = i < forest->node_count && forest->nodes[i].test == TD_TEST_LEAF;
    for (int side = TD_NODE_AT_MOST; side < TD_NODE_FIELDS && !is_leaf[i]; side++)
      parents[self->nodes.items[i].fields[side]]++;
  }
  for (size_t i = 0; i < count; i++)
    if (!parents[i]) order[ordered++] = (int32_t)i;
  for (size_t i = 0; i < ordered; i++)
    for (int side = TD_NODE_AT_MOST; side < TD_NODE_FIELDS && !is_leaf[order[i]]; side++) {
      int32_t child = self->nodes.items[order[i]].fields[side];
      if (!--parents[child]) order[ordered++] = child;
    }
  if (ordered < count) td_graph_fail(self->graph, TD_INVALID, "a tree's branches go in a circle");
  for (size_t i = ordered; i-- > 0;)
    for (int side = TD_NODE_AT_MOST; side < TD_NODE_FIELDS && !is_leaf[order[i]]; side++) {
      int32_t below = depths[self->nodes.items[order[i]].fields[side]];
      if (depths[order[i]] <= below) depths[order[i]] = below + 1;
    }
  return depths;
}

static td_value int_table(td_graph *graph, void *entries, td_shape shape) {
  return td_literal(graph, &(td_tensor){NULL, TD_I32, shape, entries});
}

static td_value real_table(const tables *self, const double *entries, size_t count) {
  td_tensor table = {NULL, self->type, TD_SHAPE((int64_t)count),
                     TD_NEW_ARRAY(self->graph->arena, double, count)};
  for (size_t i = 0; i < count; i++)
    td_store_scalar(table.type, table.data, (int64_t)i,
                    td_convert_scalar(TD_F64, table.type, (td_scalar){.real = entries[i]}));
  return td_literal(self->graph, &table);
}

static td_value tree_table(const tables *self, const td_forest *forest) {
  const int32_t *depths = measure_depths(self, forest);
  int32_t *trees = TD_NEW_ARRAY(self->graph->arena, int32_t, 2 * forest->roots.count);
  for (size_t i = 0; i < forest->roots.count; i++) {
    trees[2 * i] = (int32_t)forest->roots.items[i];
    trees[2 * i + 1] = depths[forest->roots.items[i]];
  }
  return int_table(self->graph, trees, TD_SHAPE((int64_t)forest->roots.count, 2));
}

// Most of a classifier's votes are zeros.
static bool matters(const td_forest *forest, const td_tree_vote *vote) {
  return vote->weight != 0 || forest->rule >= TD_VOTE_MIN;
}

// Sorts the votes by their leaves, by counting them.
static void set_vote_tables(const tables *self, const td_forest *forest, td_value *inputs) {
  td_graph *graph = self->graph;
  size_t nodes = self->nodes.count;
  int32_t *starts = TD_NEW_ARRAY(graph->arena, int32_t, nodes + 1);
  for (size_t i = 0; i < forest->vote_count; i++)
    starts[forest->votes[i].leaf] += matters(forest, &forest->votes[i]);
  for (size_t i = 0; i < nodes; i++) starts[i + 1] += starts[i];
  size_t count = (size_t)starts[nodes] + 1; // a table cannot be empty
  int32_t *targets = TD_NEW_ARRAY(graph->arena, int32_t, count);
  double *weights = TD_NEW_ARRAY(graph->arena, double, count);
  for (size_t i = forest->vote_count; i-- > 0;) {
    const td_tree_vote *vote = &forest->votes[i];
    if (!matters(forest, vote)) continue;
    int32_t place = --starts[vote->leaf];
    targets[place] = (int32_t)vote->target;
    weights[place] = vote->weight;
  }
  inputs[TD_FOREST_BALLOTS] = int_table(graph, starts, TD_SHAPE((int64_t)nodes + 1));
  inputs[TD_FOREST_TARGETS] = int_table(graph, targets, TD_SHAPE((int64_t)count));
  inputs[TD_FOREST_WEIGHTS] = real_table(self, weights, count);
}

static bool check_forest(td_graph *graph, const td_forest *forest, td_size features) {
  for (size_t i = 0; i < forest->node_count && !graph->error; i++) {
    const td_tree_node *source = &forest->nodes[i];
    if (source->test != TD_TEST_LEAF &&
        (source->feature < 0 || !td_require_at_most(td_size_add(source->feature, 1), features)))
      td_graph_fail(graph, TD_INVALID, "a tree reads feature %" PRId64 ", but the input has %s",
                    source->feature, td_size_format(features).text);
  }
  for (size_t i = 0; i < forest->vote_count && !graph->error; i++)
    if (forest->votes[i].target < 0 || forest->votes[i].target >= forest->targets)
      td_graph_fail(graph, TD_INVALID,
                    "a leaf votes for target %" PRId64 ", but there are %" PRId64,
                    forest->votes[i].target, forest->targets);
  return !graph->error;
}

td_value td_apply_forest(td_graph *graph, const td_forest *forest, td_value x) {
  static const char *const combiners[] = {"add", "add", "min", "max"};
  if (!check_forest(graph, forest, x->shape.dims[1])) return x;
  tables self = {graph, x->type};
  for (size_t i = 0; i < forest->node_count; i++) new_node(&self);
  for (size_t i = 0; i < forest->node_count; i++) translate(&self, (int64_t)i, &forest->nodes[i]);
  td_value inputs[TD_FOREST_INPUTS] = {x, tree_table(&self, forest)};
  inputs[TD_FOREST_NODES] =
      int_table(graph, self.nodes.items, TD_SHAPE((int64_t)self.nodes.count, TD_NODE_FIELDS));
  inputs[TD_FOREST_THRESHOLDS] = real_table(&self, self.thresholds.items, self.nodes.count);
  set_vote_tables(&self, forest, inputs);
  td_value scores = td_apply(
      graph, "ml.forest", (td_values){inputs, TD_FOREST_INPUTS},
      TD_ATTRS(TD_INT("targets", forest->targets), TD_TEXT("combine", combiners[forest->rule])));
  if (forest->rule == TD_VOTE_SUM) return scores;
  if (forest->rule == TD_VOTE_AVERAGE)
    return td_number_op(graph, "divide", scores, (double)forest->roots.count);
  td_value has_no_vote =
      td_number_op(graph, "equal", scores, forest->rule == TD_VOTE_MIN ? INFINITY : -INFINITY);
  return td_where(graph, has_no_vote, td_scalar_like(graph, scores, 0), scores);
}

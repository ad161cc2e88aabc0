// Tree ensembles. Each operator lists its nodes and its votes in columns, one attribute for each.
#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "compiler/frontends/onnx/ml/forest.h"
#include "compiler/frontends/onnx/ml/ml.h"

static size_t length_of(const td_onnx_call *call, const char *name) {
  td_value column = td_ml_vector(call, name);
  if (!column) td_graph_fail(call->graph, TD_INVALID, "%s is missing", name);
  return (size_t)td_ml_length(column);
}

// The older operators may hold reals in a tensor, under a longer name.
static const char *name_of_reals(const td_onnx_call *call, const char *name) {
  const char *longer = td_arena_printf(call->graph->arena, "%s_as_tensor", name);
  bool is_listed = td_ml_vector(call, name);
  return !is_listed && td_ml_vector(call, longer) ? longer : name;
}

// After a failure, these two are all zeros.
static double *real_column(const td_onnx_call *call, const char *name, size_t count) {
  td_value column = td_ml_exactly(call, name, (int64_t)count);
  double *reals = TD_NEW_ARRAY(call->graph->arena, double, count);
  for (size_t i = 0; i < count && !call->graph->error; i++)
    reals[i] =
        td_scalar_to_real(column->type, td_load_scalar(column->type, column->data, (int64_t)i));
  return reals;
}

static const int64_t *int_column(const td_onnx_call *call, const char *name, size_t count) {
  td_ints column;
  if (td_onnx_list(call, name, SIZE_MAX, &column) && column.count == count) return column.items;
  td_graph_fail(call->graph, TD_INVALID, "%s must have %zu items", name, count);
  return TD_NEW_ARRAY(call->graph->arena, int64_t, count);
}

// The columns that all the operators have, for the first `count` nodes. `more` nodes follow them.
static td_forest read_splits(const td_onnx_call *call, const char *thresholds, size_t count,
                             size_t more) {
  const char *missing = "nodes_missing_value_tracks_true";
  const int64_t *features = int_column(call, "nodes_featureids", count),
                *passes = td_ml_vector(call, missing) ? int_column(call, missing, count) : NULL;
  double *values = real_column(call, thresholds, count);
  TD_ONNX_IGNORE(call, "nodes_hitrates", "nodes_hitrates_as_tensor"); // hints for speed
  td_forest forest = {TD_NEW_ARRAY(call->graph->arena, td_tree_node, count + more),
                      .node_count = count + more};
  for (size_t i = 0; i < count + more; i++)
    forest.nodes[i] = i < count ? (td_tree_node){.missing_passes = passes && passes[i],
                                                 .feature = features[i],
                                                 .values = &values[i],
                                                 .value_count = 1}
                                : (td_tree_node){TD_TEST_LEAF};
  return forest;
}

// Features are compared in float64 if they or the thresholds have that type.
static td_value features_for(const td_onnx_call *call, const char *thresholds) {
  td_value values = td_ml_vector(call, thresholds);
  bool is_wide = td_dtype_equal(call->inputs.items[0]->type, TD_F64) ||
                 (values && td_dtype_equal(values->type, TD_F64));
  return td_ml_rows(call, is_wide ? TD_F64 : TD_F32);
}

// TreeEnsemble names a branch's end by its position among the splits or among the leaves.

static int64_t checked_position(td_graph *graph, int64_t position, size_t count) {
  if (position >= 0 && (size_t)position < count) return position;
  td_graph_fail(graph, TD_INVALID, "a tree has no node or leaf %" PRId64, position);
  return 0;
}

static void read_branches(const td_onnx_call *call, td_forest *forest, size_t splits, bool side) {
  const int64_t *ends = int_column(call, side ? "nodes_truenodeids" : "nodes_falsenodeids", splits),
                *is_leaf = int_column(call, side ? "nodes_trueleafs" : "nodes_falseleafs", splits);
  for (size_t i = 0; i < splits; i++) {
    td_tree_node *node = &forest->nodes[i];
    *(side ? &node->if_true : &node->if_false) =
        is_leaf[i] ? (int64_t)splits + checked_position(call->graph, ends[i], forest->vote_count)
                   : checked_position(call->graph, ends[i], splits);
  }
}

// The sets follow each other in one list, and a NaN ends each.
static void read_tests(const td_onnx_call *call, td_forest *forest, size_t splits) {
  const char *sets = "membership_values";
  size_t left = td_ml_vector(call, sets) ? length_of(call, sets) : 0;
  double *members = left ? real_column(call, sets, left) : NULL;
  const double *modes = real_column(call, "nodes_modes", splits);
  for (size_t i = 0; i < splits && !call->graph->error; i++) {
    td_tree_node *node = &forest->nodes[i];
    if (modes[i] >= 0 && modes[i] <= TD_TEST_MEMBER) node->test = (td_tree_test)modes[i];
    else td_graph_fail(call->graph, TD_UNSUPPORTED, "a node's mode cannot be %g", modes[i]);
    if (node->test != TD_TEST_MEMBER) continue;
    if (!left) td_graph_fail(call->graph, TD_INVALID, "%s has too few sets", sets);
    node->values = members;
    for (node->value_count = 0; left && (left--, !isnan(*members++));) node->value_count++;
  }
}

static int64_t code_up_to(const td_onnx_call *call, const char *name, int64_t usual, int64_t last) {
  int64_t code = td_onnx_int(call, name, usual);
  if (code >= 0 && code <= last) return code;
  td_graph_fail(call->graph, TD_UNSUPPORTED, "%s cannot be %" PRId64, name, code);
  return usual;
}

static td_value tree_ensemble(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  size_t splits = length_of(call, "nodes_featureids"), leaves = length_of(call, "leaf_targetids"),
         trees = length_of(call, "tree_roots");
  td_forest forest = read_splits(call, "nodes_splits", splits, leaves);
  forest.targets = td_onnx_size(call, "n_targets", 0);
  forest.rule = (td_vote_rule)code_up_to(call, "aggregate_function", TD_VOTE_SUM, TD_VOTE_MAX);
  forest.votes = TD_NEW_ARRAY(graph->arena, td_tree_vote, leaves);
  forest.vote_count = leaves;
  const int64_t *targets = int_column(call, "leaf_targetids", leaves),
                *roots = int_column(call, "tree_roots", trees);
  const double *weights = real_column(call, "leaf_weights", leaves);
  for (size_t i = 0; i < leaves; i++)
    forest.votes[i] = (td_tree_vote){(int64_t)(splits + i), targets[i], weights[i]};
  for (size_t i = 0; i < trees; i++)
    TD_PUSH(graph->arena, &forest.roots, checked_position(graph, roots[i], splits));
  read_branches(call, &forest, splits, true);
  read_branches(call, &forest, splits, false);
  read_tests(call, &forest, splits);
  td_value scores = td_apply_forest(graph, &forest, features_for(call, "nodes_splits"));
  int64_t transform = code_up_to(call, "post_transform", TD_ML_NONE, TD_ML_PROBIT);
  return td_cast_to(graph, td_ml_transformed(graph, scores, (td_ml_transform)transform),
                    call->inputs.items[0]->type);
}

// The older operators name a node by its tree's number and its own, which may be any.

typedef struct {
  int64_t tree, node, position;
} address;

static uint64_t hash_of(const address *key) {
  return td_hash_mix(td_hash_mix(0, (uint64_t)key->tree), (uint64_t)key->node);
}

static bool is_same_address(const void *a, const void *b) {
  const address *first = a, *second = b;
  return first->tree == second->tree && first->node == second->node;
}

// False if it was there already.
static bool enter(td_arena *arena, td_map *map, const address *key) {
  if (td_map_get_hashed(map, hash_of(key), key, is_same_address)) return false;
  key = td_arena_copy(arena, key, sizeof *key);
  td_map_put_hashed(arena, map, hash_of(key), key, is_same_address, key);
  return true;
}

static int64_t position_of(td_graph *graph, const td_map *nodes, int64_t tree, int64_t node) {
  const address key = {tree, node};
  const address *found = td_map_get_hashed(nodes, hash_of(&key), &key, is_same_address);
  if (!found) td_graph_fail(graph, TD_INVALID, "tree %" PRId64 " has no node %" PRId64, tree, node);
  return found ? found->position : 0;
}

static td_tree_test test_named(td_graph *graph, const char *mode) {
  static const char *const modes[] = {
      "BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",           "BRANCH_GT",
      "BRANCH_EQ",  "BRANCH_NEQ", [TD_TEST_LEAF] = "LEAF"};
  for (size_t i = 0; i < TD_COUNT(modes); i++)
    if (modes[i] && td_streq(modes[i], mode)) return (td_tree_test)i;
  td_graph_fail(graph, TD_UNSUPPORTED, "a node's mode cannot be \"%s\"", mode);
  return TD_TEST_LEAF;
}

// A tree's root is the first of its nodes. Returns the nodes by their addresses.
static td_map link_nodes(const td_onnx_call *call, td_forest *forest, td_arena *scratch) {
  td_graph *graph = call->graph;
  size_t count = forest->node_count;
  const int64_t *trees = int_column(call, "nodes_treeids", count),
                *ids = int_column(call, "nodes_nodeids", count),
                *if_true = int_column(call, "nodes_truenodeids", count),
                *if_false = int_column(call, "nodes_falsenodeids", count);
  const td_onnx_attr *modes = td_onnx_find_attr(call, "nodes_modes");
  td_map nodes = {0}, seen_trees = {0};
  if (!modes || modes->texts.count != count)
    return td_graph_fail(graph, TD_INVALID, "nodes_modes must have %zu items", count), nodes;
  for (size_t i = 0; i < count && !graph->error; i++) {
    if (enter(scratch, &seen_trees, &(address){trees[i]}))
      TD_PUSH(graph->arena, &forest->roots, (int64_t)i);
    if (!enter(scratch, &nodes, &(address){trees[i], ids[i], (int64_t)i}))
      td_graph_fail(graph, TD_INVALID, "tree %" PRId64 " has two nodes %" PRId64, trees[i], ids[i]);
  }
  for (size_t i = 0; i < count && !graph->error; i++) {
    td_tree_node *node = &forest->nodes[i];
    if ((node->test = test_named(graph, modes->texts.items[i])) == TD_TEST_LEAF) continue;
    node->if_true = position_of(graph, &nodes, trees[i], if_true[i]);
    node->if_false = position_of(graph, &nodes, trees[i], if_false[i]);
  }
  return nodes;
}

// The names of the votes' columns start with `core`.
static const char *vote_column(const td_onnx_call *call, const char *name) {
  return td_arena_printf(call->graph->arena, "%s_%s", call->core, name);
}

static td_forest read_numbered_forest(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_forest forest = read_splits(call, name_of_reals(call, "nodes_values"),
                                 length_of(call, "nodes_featureids"), 0);
  td_arena scratch = {0};
  td_map nodes = link_nodes(call, &forest, &scratch);
  size_t count = forest.vote_count = length_of(call, vote_column(call, "ids"));
  const int64_t *trees = int_column(call, vote_column(call, "treeids"), count),
                *ids = int_column(call, vote_column(call, "nodeids"), count),
                *targets = int_column(call, vote_column(call, "ids"), count);
  const double *weights =
      real_column(call, name_of_reals(call, vote_column(call, "weights")), count);
  forest.votes = TD_NEW_ARRAY(graph->arena, td_tree_vote, count);
  for (size_t i = 0; i < count && !graph->error; i++)
    forest.votes[i] =
        (td_tree_vote){position_of(graph, &nodes, trees[i], ids[i]), targets[i], weights[i]};
  td_arena_release(&scratch);
  return forest;
}

static td_value scores_with_base(const td_onnx_call *call, const td_forest *forest) {
  td_graph *graph = call->graph;
  td_value x = features_for(call, name_of_reals(call, "nodes_values"));
  td_value scores = td_apply_forest(graph, forest, x);
  const char *base = name_of_reals(call, "base_values");
  if (!td_ml_vector(call, base)) return scores;
  return td_plus(graph, scores,
                 td_cast_to(graph, td_ml_exactly(call, base, forest->targets), x->type));
}

// With one target, ONNX Runtime reads one vote of each leaf. skl2onnx relies on that: its
// `decision_leaf` repeats a leaf's number once for each class.
static void keep_first_votes(td_arena *arena, td_forest *forest) {
  bool *has_voted = TD_NEW_ARRAY(arena, bool, forest->node_count + 1);
  size_t kept = 0;
  for (size_t i = 0; i < forest->vote_count; i++) {
    td_tree_vote vote = forest->votes[i];
    if (!has_voted[vote.leaf]) forest->votes[kept++] = vote;
    has_voted[vote.leaf] = true;
  }
  forest->vote_count = kept;
}

static td_value tree_regressor(const td_onnx_call *call) {
  static const td_vote_rule rules[] = {TD_VOTE_SUM, TD_VOTE_AVERAGE, TD_VOTE_MIN, TD_VOTE_MAX};
  td_graph *graph = call->graph;
  td_forest forest = read_numbered_forest(call);
  forest.targets = td_onnx_size(call, "n_targets", 0);
  forest.rule = rules[TD_ONNX_CHOICE(call, "aggregate_function", "SUM", "AVERAGE", "MIN", "MAX")];
  if (forest.targets == 1) keep_first_votes(graph->arena, &forest);
  td_value scores = scores_with_base(call, &forest);
  return td_cast_to(graph, td_ml_transformed(graph, scores, td_ml_post_transform(call)), TD_F32);
}

// With two classes, exporters give one score, which is the second's though it is listed as the
// first's. It is a probability if no weight is negative and no transform is to make it one.
static td_value tree_classifier(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value labels = td_ml_labels(call, "classlabels_int64s");
  td_ml_transform transform = td_ml_post_transform(call);
  td_forest forest = read_numbered_forest(call);
  bool has_one_score = td_ml_length(labels) == 2, is_probability = transform == TD_ML_NONE;
  for (size_t i = 0; i < forest.vote_count; i++) {
    has_one_score &= forest.votes[i].target == forest.votes[0].target;
    is_probability &= forest.votes[i].weight >= 0;
  }
  forest.targets = has_one_score ? 1 : td_ml_length(labels);
  forest.rule = TD_VOTE_SUM;
  td_value scores = scores_with_base(call, &forest);
  if (has_one_score) {
    TD_ONNX_CHOICE(call, "post_transform", "NONE", "LOGISTIC"); // runtimes disagree on the others
    scores = td_ml_with_complement(graph, scores, is_probability);
  }
  call->outputs[1] = td_cast_to(graph, td_ml_transformed(graph, scores, transform), TD_F32);
  return td_ml_best_label(graph, labels, scores);
}

const td_onnx_op td_onnx_tree_ops[] = {
    {"ai.onnx.ml.TreeEnsemble", 1, 1, tree_ensemble},
    {"ai.onnx.ml.TreeEnsembleRegressor", 1, 1, tree_regressor, "target"},
    {"ai.onnx.ml.TreeEnsembleClassifier", 1, 1, tree_classifier, "class"},
    {0},
};

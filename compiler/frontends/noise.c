#include "compiler/frontends/noise.h"

#include <math.h>

#include "base/log.h"
#include "compiler/graph/rewrite.h"
#include "compiler/graph/size_values.h"
#include "compiler/graph/steps.h"

static td_value word(td_graph *graph, uint64_t bits) {
  return td_literal(
      graph, &(td_tensor){NULL, TD_U64, .data = td_arena_copy(graph->arena, &bits, sizeof bits)});
}

static td_value fold_down(td_graph *graph, td_value x, int shift) {
  return td_binary_op(graph, "bitwise_xor", x, td_number_op(graph, "right_shift", x, shift));
}

// SplitMix64 (Steele, Lea and Flood): for each element of `shape`, the output that is as many steps
// after the state `key` as the element is after the first.
static td_value hashed(td_graph *graph, td_value key, const td_dims *shape) {
  td_value step = word(graph, 0x9e3779b97f4a7c15u);
  for (int i = shape->rank; i-- > 0;) {
    td_value positions = td_cast_to(graph, td_iota(graph, shape->dims[i]), TD_U64);
    key =
        td_plus(graph, key, td_along_axis(graph, td_times(graph, positions, step), i, shape->rank));
    step = td_times(graph, step, td_size_like(graph, step, shape->dims[i]));
  }
  key = td_times(graph, fold_down(graph, key, 30), word(graph, 0xbf58476d1ce4e5b9u));
  key = td_times(graph, fold_down(graph, key, 27), word(graph, 0x94d049bb133111ebu));
  return fold_down(graph, key, 31);
}

td_value td_uniform_noise(td_graph *graph, uint64_t key, const td_dims *shape) {
  td_value state =
      td_plus(graph, td_cast_to(graph, td_fresh_seed(graph), TD_U64), word(graph, key));
  td_value bits = td_number_op(graph, "right_shift", hashed(graph, state, shape), 64 - 23);
  td_value steps = td_cast_to(graph, td_cast_to(graph, bits, TD_I32), TD_F32);
  return td_scaled(graph, td_number_op(graph, "add", steps, 0.5), 0x1p-23);
}

// By the method of Box and Muller.
td_value td_normal_noise(td_graph *graph, uint64_t key, const td_dims *shape) {
  td_value squares =
      td_scaled(graph, td_unary_op(graph, "log", td_uniform_noise(graph, key, shape)), -2);
  td_value angles = td_scaled(graph, td_uniform_noise(graph, td_hash_mix(key, 1), shape), 2 * M_PI);
  return td_times(graph, td_unary_op(graph, "sqrt", squares), td_unary_op(graph, "cos", angles));
}

// With Gumbel noise on log-probabilities, each class is the largest as often as it is probable.
td_value td_draw_classes(td_graph *graph, uint64_t key, td_value logits, td_size count) {
  td_dims shape = TD_DIMS(logits->shape.dims[0], count, logits->shape.dims[1]);
  td_value waits = td_unary_op(graph, "negative",
                               td_unary_op(graph, "log", td_uniform_noise(graph, key, &shape)));
  td_value scores = td_minus(graph, td_merge_axes(graph, td_cast_to(graph, logits, TD_F32), 1, 1),
                             td_unary_op(graph, "log", waits));
  return td_drop_axis(graph, td_reduce_range(graph, "argmax", scores, 2, 3), 2);
}

static td_value bits_of(td_graph *graph, td_value x) {
  if (td_is_float(x->type))
    x = td_apply(graph, "reinterpret", TD_VALUES(td_cast_to(graph, x, TD_F32)),
                 TD_ATTRS(TD_TEXT("dtype", "uint32")));
  return td_cast_to(graph, x, TD_U64);
}

static td_value hash_of_inputs(td_graph *graph) {
  td_value sum = word(graph, 0);
  for (size_t i = 0; i < graph->inputs.count; i++) {
    td_value x = graph->inputs.items[i],
             key = td_plus(graph, bits_of(graph, x), word(graph, td_hash_mix(1, i)));
    sum = td_plus(graph, sum, td_unary_op(graph, "sum", hashed(graph, key, &x->shape)));
  }
  return td_cast_to(graph, sum, TD_I64);
}

static td_value replace_seed(td_rewriter *rewriter, td_value node) {
  td_value *hash = rewriter->context;
  if (node->op != &td_seed_op) return node;
  if (*hash) return *hash;
  td_log(TD_LOG_WARNING,
         "node \"%s\" will draw its random numbers from the request, so equal requests get "
         "equal answers",
         node->name ? node->name : "");
  return *hash = hash_of_inputs(rewriter->graph);
}

void td_seed_from_inputs(td_graph *graph) {
  td_rewrite_graph_with(graph, replace_seed, &(td_value){NULL});
}

// Puts together the attention that an exporter spelled out, so that the scores never exist whole.
// It walks back from the product with the values, to the softmax, and on to the first product.
//   before: nn.batch_matmul(nn.softmax(nn.batch_matmul(q, k) / 8 + mask), v)
//   after:  nn.attention(q, k, v, mask, scale=0.125, transpose_keys=1)
#include <math.h>

#include "base/checked.h"
#include "compiler/graph/partition.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/pattern.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/attention.h"
#include "compiler/ops/reduction.h"

// Bounds the depth of each search.
enum { MAX_STEPS = 24, MAX_MASKS = TD_MAX_ATTENTION_INPUTS - TD_FIRST_MASK };

typedef struct {
  td_value value;
  td_dims over;     // the shape that the scores have where it is applied
  double factor;    // that is applied to the scores after it
  bool is_inverted; // true, not false, replaces the score
} mask;

// What the walk has found so far. The values are those of the graph before the pass.
typedef struct {
  td_value first_product, softmax;
  bool zeroes_undefined_rows;
  mask masks[MAX_MASKS]; // the last first
  size_t mask_count;
  double scale, softcap;
  double fill; // NaN until a mask sets it
} findings;

typedef struct {
  td_rewriter *rewriter;
  td_value last_product;
} search;

static size_t count_users(const search *self, td_value value) {
  return ((const td_values *)td_map_get(self->rewriter->context, value))->count;
}

static int64_t int_attr(const search *self, td_value node, const char *name, int64_t otherwise) {
  td_op_call call = td_call_of(&self->rewriter->ir, node);
  return td_attr_int(&call, name, otherwise);
}

static bool is_plain_product(const search *self, td_value node) {
  return td_is_op(node, "nn.batch_matmul") && !node->is_constant && td_is_float(node->type) &&
         !int_attr(self, node, "transpose_a", 0) &&
         td_dtype_equal(node->inputs.items[0]->type, node->type) &&
         td_dtype_equal(node->inputs.items[1]->type, node->type);
}

// Whether the value is the scores in some form: all of their rows, in a type that attention's sums
// stand for, and made by an operator that `users` others read.
static bool can_be_scores(const search *self, td_value value, size_t users) {
  td_value weights = self->last_product->inputs.items[0];
  int rank = value->shape.rank;
  return value->op && !value->is_constant && count_users(self, value) == users && rank >= 2 &&
         rank < TD_MAX_RANK && td_size_is(value->shape.dims[rank - 2], weights->shape.dims[1]) &&
         td_size_is(value->shape.dims[rank - 1], weights->shape.dims[2]) &&
         td_size_is(td_dims_elements(&value->shape), td_dims_elements(&weights->shape)) &&
         (td_dtype_equal(value->type, weights->type) ||
          td_dtype_equal(value->type, td_accumulator_type(weights->type)));
}

static bool only_converts(td_value node) {
  return td_is_op(node, "reshape") || td_is_op(node, "cast");
}

static bool is_number(td_value value) {
  return value->is_constant && td_dims_are_single(&value->shape);
}

// Takes the factor of a multiplication or division by a number into `scale`.
static bool take_factor(const search *self, td_value node, double *scale) {
  bool divides = td_is_op(node, "divide");
  if ((!divides && !td_is_op(node, "multiply")) || !is_number(node->inputs.items[1])) return false;
  double number = td_constant_real(self->rewriter->graph, node->inputs.items[1]);
  double product = divides ? *scale / number : *scale * number;
  if (!isnormal((float)product)) return false;
  *scale = product;
  return true;
}

static bool find_first_product(const search *self, td_value scores, int steps, findings *found);

// Goes on with input `scores` of the node, which applies input `applied` to it as a mask.
static bool find_behind_mask(const search *self, td_value node, size_t scores, size_t applied,
                             int steps, findings *found) {
  findings tried = *found;
  if (tried.softcap || tried.mask_count == MAX_MASKS) return false;
  bool replaces = td_is_op(node, "where");
  if (replaces) {
    td_value other = node->inputs.items[scores == 1 ? 2 : 1];
    if (!is_number(other)) return false;
    tried.fill = td_constant_real(self->rewriter->graph, other) * tried.scale;
    if (isnan(tried.fill) || (!isnan(found->fill) && found->fill != tried.fill)) return false;
  }
  td_value value = node->inputs.items[applied];
  if (replaces != td_is_bool(value->type)) return false;
  tried.masks[tried.mask_count++] = (mask){value, node->shape, tried.scale, scores == 2};
  if (!find_first_product(self, node->inputs.items[scores], steps, &tried)) return false;
  *found = tried;
  return true;
}

static bool find_first_product(const search *self, td_value scores, int steps, findings *found) {
  if (++steps > MAX_STEPS || !can_be_scores(self, scores, 1)) return false;
  if (is_plain_product(self, scores)) {
    found->first_product = scores;
    return true;
  }
  if (td_is_op(scores, "add"))
    return find_behind_mask(self, scores, 0, 1, steps, found) ||
           find_behind_mask(self, scores, 1, 0, steps, found);
  if (td_is_op(scores, "where"))
    return find_behind_mask(self, scores, 1, 0, steps, found) ||
           find_behind_mask(self, scores, 2, 0, steps, found);
  if (td_is_op(scores, "tanh") && !found->softcap) found->softcap = found->scale;
  else if (!only_converts(scores) && !take_factor(self, scores, &found->scale)) return false;
  return find_first_product(self, scores->inputs.items[0], steps, found);
}

static bool find_softmax(const search *self, findings *found) {
  td_value weights = self->last_product->inputs.items[0];
  for (size_t users = 1; can_be_scores(self, weights, users);) {
    td_match match;
    if (td_is_op(weights, "nn.softmax")) {
      found->softmax = weights;
      int rank = weights->shape.rank;
      return td_floor_mod(int_attr(self, weights, "axis", -1), rank) == rank - 1;
    }
    if (only_converts(weights)) {
      weights = weights->inputs.items[0];
      users = 1;
    } else if (td_matches(weights, "where($test=isnan($weights), #zero, $weights)", &match) &&
               td_is_number(self->rewriter->graph, td_matched(&match, "zero"), 0) &&
               count_users(self, td_matched(&match, "test")) == 1) {
      // How PyTorch exports its guard against rows that are all masked.
      found->zeroes_undefined_rows = true;
      weights = td_matched(&match, "weights");
      users = 2;
    } else {
      break;
    }
  }
  return false;
}

static bool fits_all_masks(const findings *found, const td_dims *scores) {
  td_dims unused;
  for (const mask *m = found->masks; m < found->masks + found->mask_count; m++)
    if (!td_broadcast_after_reshape(&m->value->shape, &m->over, scores, &unused)) return false;
  return true;
}

// A shape of the scores over which every mask broadcasts, or NULL. The products have only one batch
// axis, but a mask may tell sentences from heads.
static const td_dims *choose_shape(const findings *found) {
  if (fits_all_masks(found, &found->first_product->shape)) return &found->first_product->shape;
  for (size_t i = 0; i < found->mask_count; i++)
    if (fits_all_masks(found, &found->masks[i].over)) return &found->masks[i].over;
  return NULL;
}

// Some exporters scale the queries and the keys, and not their products. Without that, the kernel
// can read them in place.
static td_value without_factor(const search *self, td_value operand, int steps, double *scale) {
  td_value same = td_rewritten(self->rewriter, operand);
  if (!operand->inputs.count || operand->is_constant || count_users(self, operand) > 1 ||
      steps > MAX_STEPS)
    return same;
  td_graph *graph = self->rewriter->graph;
  td_value source = operand->inputs.items[0];
  if (take_factor(self, operand, scale))
    return td_reshape(graph, td_rewritten(self->rewriter, source), operand->shape);
  if (!td_is_op(operand, "reshape") && !td_is_op(operand, "transpose")) return same;
  td_value unscaled = without_factor(self, source, steps + 1, scale);
  return unscaled == td_rewritten(self->rewriter, source)
             ? same
             : td_with_inputs(graph, operand, TD_VALUES(unscaled));
}

// A batch of matrices, with the batch axes of the scores unless it is one for all.
static td_value with_batch_of(td_graph *graph, td_value x, td_dims scores) {
  for (int i = 0; td_size_is(x->shape.dims[0], 1) && i < scores.rank - 2; i++)
    scores.dims[i] = TD_SIZE(1);
  scores.dims[scores.rank - 2] = x->shape.dims[1];
  scores.dims[scores.rank - 1] = x->shape.dims[2];
  return td_reshape(graph, x, scores);
}

static td_value as_input(const search *self, const mask *applied, const td_dims *scores) {
  td_graph *graph = self->rewriter->graph;
  td_dims shape;
  td_broadcast_after_reshape(&applied->value->shape, &applied->over, scores, &shape);
  td_value x = td_rewritten(self->rewriter, applied->value);
  if (applied->is_inverted) x = td_unary_op(graph, "logical_not", x);
  if (td_is_float(x->type) && applied->factor != 1)
    x = td_scaled(graph, td_cast_to(graph, x, td_accumulator_type(x->type)), applied->factor);
  return td_reshape(graph, x, shape);
}

static void inherit(td_arena *arena, td_attrs *attrs, td_value node, const char *name) {
  const td_attr *attr = td_find_attr(&node->attrs, name);
  if (attr) *attrs = td_attrs_with(arena, attrs, TD_ATTRS(*attr));
}

static td_attrs attributes(const search *self, const findings *found) {
  td_arena *arena = self->rewriter->graph->arena;
  td_attrs attrs = {0},
           own = TD_ATTRS(
               TD_REAL("scale", found->scale),
               TD_INT("transpose_keys", !int_attr(self, found->first_product, "transpose_b", 0)));
  attrs = td_attrs_with(arena, &attrs, own);
  if (found->softcap)
    attrs = td_attrs_with(arena, &attrs, TD_ATTRS(TD_REAL("softcap", found->softcap)));
  if (!isnan(found->fill))
    attrs = td_attrs_with(arena, &attrs, TD_ATTRS(TD_REAL("fill", found->fill)));
  inherit(arena, &attrs, found->softmax, "zero_rows");
  if (found->zeroes_undefined_rows)
    attrs = td_attrs_with(arena, &attrs, TD_ATTRS(TD_TEXT("zero_rows", "undefined")));
  inherit(arena, &attrs, found->softmax, "fast_math");
  inherit(arena, &attrs, self->last_product, TD_REASON_ATTR);
  return attrs;
}

static td_value put_together(const search *self, findings *found, const td_dims *scores) {
  td_graph *graph = self->rewriter->graph;
  td_value first = found->first_product, last = self->last_product;
  td_value queries = without_factor(self, first->inputs.items[0], 0, &found->scale),
           keys = without_factor(self, first->inputs.items[1], 0, &found->scale),
           values = td_rewritten(self->rewriter, last->inputs.items[1]);
  td_dims all_queries = queries->shape;
  all_queries.dims[0] = first->shape.dims[0];
  if (!td_dims_equal(&all_queries, &queries->shape))
    queries = td_broadcast_to(graph, queries, all_queries);
  if (int_attr(self, last, "transpose_b", 0)) values = td_move_axis(graph, values, 1, 2);

  td_value inputs[TD_MAX_ATTENTION_INPUTS] = {queries, keys, values};
  size_t count = 0;
  for (; count < TD_FIRST_MASK; count++)
    inputs[count] = with_batch_of(graph, inputs[count], *scores);
  for (size_t i = found->mask_count; i-- > 0;)
    inputs[count++] = as_input(self, &found->masks[i], scores);
  td_value result =
      td_apply(graph, "nn.attention", (td_values){inputs, count}, attributes(self, found));
  return td_reshape(graph, td_cast_to(graph, result, last->type), last->shape);
}

static td_value recognize(td_rewriter *rewriter, td_value node) {
  if (td_is_op(node, "reshape") && node != rewriter->original &&
      td_is_op(node->inputs.items[0], "reshape"))
    return td_reshape(rewriter->graph, node->inputs.items[0], node->shape);
  search self = {rewriter, rewriter->original};
  findings found = {.scale = 1, .fill = NAN};
  if (!is_plain_product(&self, node) ||
      !td_size_is(node->inputs.items[0]->shape.dims[0], node->shape.dims[0]) ||
      !find_softmax(&self, &found) ||
      !find_first_product(&self, found.softmax->inputs.items[0], 0, &found))
    return node;
  const td_dims *scores = choose_shape(&found);
  return scores ? put_together(&self, &found, scores) : node;
}

void td_recognize_attention(td_graph *graph) {
  td_values order = td_graph_order(graph);
  td_map users = td_graph_users(graph, &order);
  td_rewrite_graph_with(graph, recognize, &users);
}

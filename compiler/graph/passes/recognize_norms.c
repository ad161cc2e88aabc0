// Puts back together the norms that exporters spell out, so that each is one kernel.
//   before: d / sqrt(mean(d * d) + epsilon) * gamma + beta, where d = x - mean(x)
//   after:  nn.layer_norm(x, gamma, beta)
//   before: x / sqrt(mean(x * x) + epsilon) * gamma
//   after:  nn.rms_norm(x, gamma)
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/pattern.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/reduction.h"

#define CENTRED "$d=subtract($x, $mean=mean($x))"
#define VARIANCE "add($variance=mean(multiply($d, $d)), #epsilon)"

// The one axis that a mean removes while keeping its place, or -1.
static int averaged_axis(td_rewriter *rewriter, td_value mean) {
  td_op_call call = td_call_of(&rewriter->ir, mean);
  bool chosen[TD_MAX_RANK] = {0};
  int axis = -1, count = 0;
  if (!td_reduced_axes(&call, chosen) || !td_attr_int(&call, "keepdims", 0)) return -1;
  for (int i = 0; i < mean->shape.rank; i++) {
    if (chosen[i]) axis = i;
    count += chosen[i];
  }
  return count == 1 ? axis : -1;
}

static td_value normalize(td_rewriter *rewriter, td_value node, const td_match *match) {
  td_graph *graph = rewriter->graph;
  td_value x = td_matched(match, "x"), epsilon = td_matched(match, "epsilon");
  int axis = averaged_axis(rewriter, td_matched(match, "mean"));
  if (axis < 0 || axis != averaged_axis(rewriter, td_matched(match, "variance")) ||
      !td_dims_are_single(&epsilon->shape) || !td_dims_equal(&x->shape, &node->shape))
    return node;
  td_dims channels = TD_DIMS(x->shape.dims[axis]);
  return td_apply(
      graph, "nn.layer_norm",
      TD_VALUES(x, td_broadcast_to(graph, td_scalar_like(graph, x, 1), channels),
                td_broadcast_to(graph, td_scalar_like(graph, x, 0), channels)),
      TD_ATTRS(TD_INT("axis", axis), TD_REAL("epsilon", td_constant_real(graph, epsilon))));
}

static td_value absorb_constant(td_rewriter *rewriter, td_value node, const td_match *match) {
  td_graph *graph = rewriter->graph;
  td_value norm = td_matched(match, "norm"), constant = td_matched(match, "constant");
  td_op_call call = td_call_of(&rewriter->ir, norm);
  int axis;
  td_resolve_axis(&call, td_attr_int(&call, "axis", -1), norm->shape.rank, &axis);
  if (td_is_shared(rewriter, norm) || !td_dims_equal(&norm->shape, &node->shape) ||
      !td_varies_only_along(constant, axis, norm->shape.rank) || !td_attr_int(&call, "scale", 1) ||
      !td_attr_int(&call, "center", 1))
    return node;
  td_value gamma = td_matched(match, "gamma"), beta = td_matched(match, "beta");
  if (!td_dtype_equal(gamma->type, node->type) || !td_dtype_equal(beta->type, node->type))
    return node;
  constant = td_along_axis(graph, constant, 0, 1);
  if (td_is_op(node, "multiply")) gamma = td_binary_op(graph, "multiply", gamma, constant);
  beta = td_binary_op(graph, node->op->name, beta, constant);
  return td_reapply(graph, norm, TD_VALUES(td_matched(match, "x"), gamma, beta), TD_NO_ATTRS);
}

static td_value recognize(td_rewriter *rewriter, td_value node) {
  td_match match;
  if (td_matches(node, "divide(" CENTRED ", sqrt(" VARIANCE "))", &match) ||
      td_matches(node, "multiply(" CENTRED ", rsqrt(" VARIANCE "))", &match))
    return normalize(rewriter, node, &match);
  if (td_matches(node, "multiply($norm=nn.layer_norm($x, #gamma, #beta), #constant)", &match) ||
      td_matches(node, "add($norm=nn.layer_norm($x, #gamma, #beta), #constant)", &match))
    return absorb_constant(rewriter, node, &match);
  return node;
}

void td_recognize_layer_norm(td_graph *graph) { td_rewrite_graph(graph, recognize); }

#define POWER "add($mean=mean(multiply($x, $x)), #epsilon)"

static bool matches_rms_norm(td_value node, td_match *match) {
  return td_matches(node, "multiply(multiply($x, rsqrt(" POWER ")), #gamma)", match) ||
         td_matches(node, "multiply(multiply($x, divide(#one, sqrt(" POWER "))), #gamma)", match) ||
         td_matches(node, "multiply(divide($x, sqrt(" POWER ")), #gamma)", match);
}

static td_value recognize_rms(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  td_match match;
  if (!matches_rms_norm(node, &match)) return node;
  td_value x = td_matched(&match, "x"), gamma = td_matched(&match, "gamma"),
           epsilon = td_matched(&match, "epsilon"), one = td_matched(&match, "one");
  int last = x->shape.rank - 1;
  if (last < 0 || !td_is_float(x->type) ||
      averaged_axis(rewriter, td_matched(&match, "mean")) != last ||
      (one && !td_is_number(graph, one, 1)) || !td_dims_are_single(&epsilon->shape) ||
      !td_dims_equal(&x->shape, &node->shape) || !td_varies_only_along(gamma, last, last + 1) ||
      !td_size_is(td_dims_elements(&gamma->shape), x->shape.dims[last]))
    return node;
  return td_apply(graph, "nn.rms_norm", TD_VALUES(x, td_flatten(graph, gamma)),
                  TD_ATTRS(TD_REAL("epsilon", td_constant_real(graph, epsilon))));
}

void td_recognize_rms_norm(td_graph *graph) { td_rewrite_graph(graph, recognize_rms); }

// An average and a pointwise convolution are both linear, and the convolution has less to do after
// the average.
//   before: nn.avg_pool2d(nn.conv2d(x, w: 1 by 1) + b, strides=2)
//   after:  nn.conv2d(nn.avg_pool2d(x, strides=2), w) + b
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/pooling.h"
#include "compiler/ops/product.h"

// Padding that counted would get the bias too, as would a last window that lies past the input.
static bool shrinks_without_padding(td_rewriter *rewriter, td_value node, td_window *window) {
  td_op_call call = td_call_of(&rewriter->ir, node);
  if (!td_is_op(node, "nn.avg_pool2d") || !td_read_pool_window(&call, window)) return false;
  bool rounds_up = td_attr_int(&call, "ceil_mode", 0);
  for (const td_window_axis *axis = window->axes; axis < window->axes + window->rank; axis++)
    if (axis->stride < 2 || !td_size_is(td_size_add(axis->before, axis->after), 0) ||
        (rounds_up && !td_size_at_most(TD_SIZE(axis->stride), td_window_reach(axis))))
      return false;
  return true;
}

static td_value pool_first(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  td_window window;
  if (!shrinks_without_padding(rewriter, node, &window)) return node;
  td_value x = node->inputs.items[0], bias = NULL;
  if (td_is_shared(rewriter, x)) return node;
  if (td_is_op(x, "add") &&
      td_varies_only_along(x->inputs.items[1], window.layout.channel, x->shape.rank) &&
      td_dims_equal(&x->shape, &x->inputs.items[0]->shape)) {
    bias = x->inputs.items[1];
    x = x->inputs.items[0];
  }
  if (!td_is_op(x, "nn.conv2d") || td_is_shared(rewriter, x)) return node;
  td_op_call call = td_call_of(&rewriter->ir, x);
  td_conv conv;
  if (!td_read_conv(&call, &conv) || !td_window_is_pointwise(&conv.window) ||
      conv.window.layout.channel != window.layout.channel ||
      !td_dtype_equal(x->inputs.items[0]->type, x->type))
    return node;
  td_value pooled = td_reapply_to(graph, node, x->inputs.items[0], TD_NO_ATTRS);
  x = td_reapply_to(graph, x, pooled, TD_NO_ATTRS);
  return bias ? td_binary_op(graph, "add", x, bias) : x;
}

void td_pool_first(td_graph *graph) { td_rewrite_graph(graph, pool_first); }

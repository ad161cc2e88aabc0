// Leaves one way of saying each thing, so that later passes have one pattern to match.
//   before: nn.bias_add(squeeze(x), b);  2 * y;  power(z, 2);  nn.conv2d(nn.pad(u), w)
//   after:  reshape(x) + reshape(b);     y * 2;  z * z;        nn.conv2d(u, w, padding=...)
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/product.h"

static bool keeps_element_order(td_value transpose) {
  int64_t order[TD_MAX_RANK], previous = -1;
  td_transpose_order(transpose, order);
  for (int i = 0; i < transpose->shape.rank; i++) {
    if (td_size_is(transpose->shape.dims[i], 1)) continue;
    if (order[i] < previous) return false;
    previous = order[i];
  }
  return true;
}

static bool is_reshape(td_value node) {
  return td_is_op(node, "reshape") || td_is_op(node, "squeeze") || td_is_op(node, "expand_dims") ||
         td_is_op(node, "nn.batch_flatten") ||
         (td_is_op(node, "transpose") && keeps_element_order(node));
}

static td_value bias_as_add(td_rewriter *rewriter, td_value node) {
  td_op_call call = td_call_of(&rewriter->ir, node);
  int axis;
  td_resolve_axis(&call, td_attr_int(&call, "axis", 1), node->shape.rank, &axis);
  return td_binary_op(
      rewriter->graph, "add", node->inputs.items[0],
      td_along_axis(rewriter->graph, node->inputs.items[1], axis, node->shape.rank));
}

static td_value power_as_product(td_graph *graph, td_value node) {
  td_value x = node->inputs.items[0], product = x;
  int exponent = 3;
  while (exponent && !td_is_number(graph, node->inputs.items[1], exponent)) exponent--;
  if (!exponent) return node;
  while (--exponent) product = td_binary_op(graph, "multiply", product, x);
  return td_reshape(graph, product, node->shape);
}

static bool is_zero_padding(td_rewriter *rewriter, td_value node) {
  if (!td_is_op(node, "nn.pad")) return false;
  td_op_call call = td_call_of(&rewriter->ir, node);
  return td_streq(td_attr_text(&call, "pad_mode", "constant"), "constant") &&
         (call.count == 2 ? td_is_number(rewriter->graph, node->inputs.items[1], 0)
                          : td_attr_real(&call, "pad_value", 0) == 0);
}

static td_size width_of(const td_attr *widths, int axis, int side) {
  return td_attr_item(widths, 2 * (size_t)axis + (size_t)side);
}

static td_value absorb_padding(td_rewriter *rewriter, td_value node) {
  td_value pad = node->inputs.items[0];
  td_op_call call = td_call_of(&rewriter->ir, node);
  td_conv conv;
  if (!is_zero_padding(rewriter, pad) || !td_read_conv(&call, &conv)) return node;
  const td_attr *widths = td_find_attr(&pad->attrs, "pad_width");
  const td_layout *layout = &conv.window.layout;
  int rank = conv.window.rank;
  td_size padding[2 * TD_MAX_WINDOW_RANK];
  for (int side = 0; side < 2; side++) {
    if (!td_size_is(width_of(widths, layout->outer, side), 0) ||
        !td_size_is(width_of(widths, layout->channel, side), 0))
      return node;
    for (int i = 0; i < rank; i++) {
      td_size width = width_of(widths, layout->spatial[i], side);
      td_size sum =
          td_size_add(width, side ? conv.window.axes[i].after : conv.window.axes[i].before);
      if (!td_size_at_most(0, width) || td_size_below(INT32_MAX, sum)) return node;
      padding[side * rank + i] = sum;
    }
  }
  return td_reapply(rewriter->graph, node, TD_VALUES(pad->inputs.items[0], node->inputs.items[1]),
                    TD_ATTRS(TD_SIZES("padding", 2 * rank, padding)));
}

static bool changes_nothing(td_graph *graph, td_value node) {
  if (!td_dims_equal(&node->shape, &node->inputs.items[0]->shape)) return false;
  if (td_is_op(node, "multiply") || td_is_op(node, "divide"))
    return td_is_number(graph, node->inputs.items[1], 1);
  // In floating point, adding zero turns -0.0 into 0.0.
  if (td_is_op(node, "add") && !td_is_float(node->type))
    return td_is_number(graph, node->inputs.items[1], 0);
  return td_is_op(node, "broadcast_to") || td_is_op(node, "tile") ||
         (td_is_op(node, "concatenate") && node->inputs.count == 1);
}

static td_value canonicalize(td_rewriter *rewriter, td_value node) {
  const td_value *in = node->inputs.items;
  if (is_reshape(node)) return td_reshape(rewriter->graph, in[0], node->shape);
  if (td_is_op(node, "nn.bias_add")) return bias_as_add(rewriter, node);
  if (td_is_op(node, "power")) return power_as_product(rewriter->graph, node);
  if (td_conv_rank(node->op)) return absorb_padding(rewriter, node);
  if ((td_is_op(node, "add") || td_is_op(node, "multiply")) && in[0]->is_constant)
    node = td_binary_op(rewriter->graph, node->op->name, in[1], in[0]);
  return node->inputs.count && changes_nothing(rewriter->graph, node) ? node->inputs.items[0]
                                                                      : node;
}

void td_canonicalize(td_graph *graph) { td_rewrite_graph(graph, canonicalize); }

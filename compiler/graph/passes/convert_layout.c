// Puts channels last, where they can fill a vector. Each convolution and pool is wrapped in a pair
// of transposes, and the second is pushed on through the graph until it meets the next one's first.
//   before: max_pool(relu(conv(x)))
//   after:  to_nchw(max_pool(relu(conv(to_nhwc(x)))))
#include "base/checked.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/pooling.h"
#include "compiler/ops/product.h"
#include "compiler/ops/quantized.h"
#include "compiler/ops/reduction.h"

typedef struct {
  int64_t axes[TD_MAX_RANK];
} permutation;

static permutation inverse(const permutation *order, int rank) {
  permutation result = {0};
  for (int i = 0; i < rank; i++) result.axes[order->axes[i]] = i;
  return result;
}

static td_value put_channels_last(td_rewriter *rewriter, td_value node, const char *attr,
                                  int rank) {
  td_graph *graph = rewriter->graph;
  td_op_call call = td_call_of(&rewriter->ir, node);
  td_layout layout;
  if (!td_read_layout(&call, attr, "NC", rank, &layout) || td_is_channels_last(&layout, rank))
    return node;
  permutation order = {{layout.outer}};
  for (int i = 0; i < rank; i++) order.axes[i + 1] = layout.spatial[i];
  order.axes[rank + 1] = layout.channel;

  const char *name = td_channels_last_layout(rank);
  td_value converted =
      td_reapply_to(graph, node, td_transpose(graph, node->inputs.items[0], order.axes),
                    TD_ATTRS(TD_TEXT(attr, name), TD_TEXT("out_layout", name)));
  return td_transpose(graph, converted, inverse(&order, rank + 2).axes);
}

static bool is_transposed_by(td_value x, const permutation *order, int rank) {
  permutation own;
  if (!td_is_op(x, "transpose") || x->shape.rank != rank) return false;
  td_transpose_order(x, own.axes);
  for (int i = 0; i < rank; i++)
    if (own.axes[i] != order->axes[i]) return false;
  return true;
}

typedef struct {
  td_map before_window; // nodes from which a transpose can reach a convolution or a pool
  td_map before_transpose;
} prospects;

static bool is_before_window(const td_rewriter *rewriter) {
  return td_map_get(&((const prospects *)rewriter->context)->before_window, rewriter->original);
}

static int64_t likely_elements(td_value x) { return td_size_hint(td_dims_elements(&x->shape)); }

// Finds a transpose among the inputs that can be undone on all of them without making more work.
// An equally large input then needs a transpose of its own, which only pays if the other cancels.
static bool find_common_order(const td_rewriter *rewriter, td_value node, permutation *order) {
  int rank = node->shape.rank;
  td_value largest = NULL;
  for (size_t i = 0; i < node->inputs.count; i++) {
    td_value x = node->inputs.items[i];
    if (!x->is_constant && td_is_op(x, "transpose") && x->shape.rank == rank &&
        (!largest || likely_elements(x) > likely_elements(largest)))
      largest = x;
  }
  if (!largest) return false;
  td_transpose_order(largest, order->axes);
  for (size_t i = 0; i < node->inputs.count; i++) {
    td_value x = node->inputs.items[i];
    if (!x->is_constant && !is_transposed_by(x, order, rank) &&
        likely_elements(x) - likely_elements(largest) >= is_before_window(rewriter))
      return false;
  }
  return true;
}

static td_value with_rank(td_graph *graph, td_value x, int rank) {
  td_dims shape = {rank};
  for (int i = 0, added = rank - x->shape.rank; i < rank; i++)
    shape.dims[i] = i < added ? TD_SIZE(1) : x->shape.dims[i - added];
  return x->shape.rank == rank ? x : td_reshape(graph, x, shape);
}

static td_value sink_below(td_rewriter *rewriter, td_value node, bool has_axis,
                           int64_t usual_axis) {
  td_graph *graph = rewriter->graph;
  int rank = node->shape.rank, axis = 0;
  permutation order;
  if (!find_common_order(rewriter, node, &order)) return node;
  td_values inputs = {0};
  for (size_t i = 0; i < node->inputs.count; i++) {
    td_value x = node->inputs.items[i];
    TD_PUSH(graph->arena, &inputs,
            x->shape.rank
                ? td_transpose(graph, with_rank(graph, x, rank), inverse(&order, rank).axes)
                : x);
  }
  td_op_call call = td_call_of(&rewriter->ir, node);
  if (has_axis) td_resolve_axis(&call, td_attr_int(&call, "axis", usual_axis), rank, &axis);
  return td_transpose(
      graph,
      td_reapply(graph, node, inputs,
                 has_axis ? TD_ATTRS(TD_INT("axis", order.axes[axis])) : TD_NO_ATTRS),
      order.axes);
}

static td_value sink_below_reduction(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  td_value x = node->inputs.items[0];
  td_op_call call = td_call_of(&rewriter->ir, node);
  bool chosen[TD_MAX_RANK] = {0};
  if (!td_is_op(x, "transpose") || !td_reduced_axes(&call, chosen)) return node;
  permutation order;
  td_transpose_order(x, order.axes);
  int64_t axes[TD_MAX_RANK];
  int count = 0;
  for (int i = 0; i < x->shape.rank; i++)
    if (chosen[i]) axes[count++] = order.axes[i];
  td_value reduced = td_reapply(
      graph, node, x->inputs,
      TD_ATTRS(TD_INTS("axis", count, axes), TD_INT("exclude", 0), TD_INT("keepdims", 1)));
  return td_reshape(graph, td_transpose(graph, reduced, order.axes), node->shape);
}

// The attributes that make a node do the same to its first input before `order` is applied to it.
// False if the node is not one whose other inputs can stay as they are.
static bool attrs_before(td_rewriter *rewriter, td_value node, const permutation *order,
                         td_attrs *out) {
  td_op_call call = td_call_of(&rewriter->ir, node);
  int rank = node->shape.rank;
  int64_t items[TD_MAX_RANK];
  td_size moved_widths[2 * TD_MAX_RANK];
  td_attr change = TD_INTS("axis", 1, items);
  const td_attr *axes = td_find_attr(&node->attrs, "axes");
  if (td_is_op(node, "nn.pad")) {
    change = TD_SIZES("pad_width", 2 * rank, moved_widths);
    const td_attr *widths = td_find_attr(&node->attrs, "pad_width");
    for (int i = 0; i < 2 * rank; i++)
      moved_widths[2 * order->axes[i / 2] + i % 2] = td_attr_item(widths, (size_t)i);
  } else if (td_is_op(node, "strided_slice") || td_is_op(node, "image.resize")) {
    change = TD_INTS("axes", (axes ? axes : td_find_attr(&node->attrs, "begin"))->count, items);
    for (size_t i = 0; i < change.count; i++)
      items[i] = order->axes[td_floor_mod(axes ? axes->ints[i] : (int64_t)i, rank)];
  } else if (td_is_op(node, "image.resize2d")) {
    const char *layout = td_attr_text(&call, "layout", "NCHW");
    char *moved = td_arena_strdup(&rewriter->ir.arena, layout);
    for (int i = 0; i < rank; i++) moved[order->axes[i]] = layout[i];
    change = TD_TEXT("layout", moved);
  } else if (td_is_op(node, "nn.prelu")) {
    items[0] = order->axes[td_floor_mod(td_attr_int(&call, "axis", 1), rank)];
  } else if (td_normalizes_along_axis(node)) {
    items[0] = order->axes[td_floor_mod(td_attr_int(&call, "axis", -1), rank)];
    if (items[0] != rank - 1) return false;
  } else {
    return false;
  }
  *out = td_attrs_with(&rewriter->ir.arena, &TD_NO_ATTRS, TD_ATTRS(change));
  return true;
}

static td_value sink_below_first_input(td_rewriter *rewriter, td_value node) {
  td_value x = node->inputs.items[0];
  permutation order;
  td_attrs changes;
  if (!td_is_op(x, "transpose") || x->shape.rank != node->shape.rank) return node;
  td_transpose_order(x, order.axes);
  if (!attrs_before(rewriter, node, &order, &changes)) return node;
  td_value moved = td_reapply_to(rewriter->graph, node, x->inputs.items[0], changes);
  return td_transpose(rewriter->graph, moved, order.axes);
}

// Axes of a reshape's input and of its result that hold the same elements.
typedef struct {
  td_run_of_axes axes;
  int64_t place; // the first that any of them has before the transpose
} run;

// Two axes of extent 1 make one run, so that the second can take the place of the first.
static bool next_run(const td_dims *from, const td_dims *to, td_run_of_axes *axes) {
  int i = axes->from_end, j = axes->to_end;
  if (i == from->rank || j == to->rank || !td_size_is(from->dims[i], 1) ||
      !td_size_is(to->dims[j], 1))
    return td_next_run_of_axes(from, to, axes);
  *axes = (td_run_of_axes){i, i + 1, j, j + 1};
  return true;
}

static int find_runs(const td_dims *from, const td_dims *to, const permutation *order, run *runs) {
  int count = 0;
  for (run next = {.place = -1}; next_run(from, to, &next.axes); runs[count++] = next)
    for (int axis = next.axes.from_first; axis < next.axes.from_end; axis++)
      if (axis == next.axes.from_first || order->axes[axis] < next.place)
        next.place = order->axes[axis];
  return count;
}

// Only the order of whole runs can pass a reshape. Whatever a transpose does within one, as in a
// channel shuffle, stays behind.
static td_value sink_below_reshape(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  td_value x = node->inputs.items[0];
  permutation order, within = {0}, after = {0};
  if (!td_is_op(x, "transpose")) return node;
  td_transpose_order(x, order.axes);
  run runs[2 * TD_MAX_RANK];
  int count = find_runs(&x->shape, &node->shape, &order, runs), from = 0;
  td_dims shape = {0};
  for (int place = -1; place < x->shape.rank; place++)
    for (const run *next = runs; next < runs + count; next++) {
      if (next->place != place) continue;
      for (int i = next->axes.from_first; i < next->axes.from_end; i++)
        within.axes[from++] = order.axes[i];
      for (int j = next->axes.to_first; j < next->axes.to_end; j++) {
        after.axes[j] = shape.rank;
        shape.dims[shape.rank++] = node->shape.dims[j];
      }
    }
  td_value rest = td_transpose(graph, x->inputs.items[0], within.axes);
  const prospects *ahead = rewriter->context;
  bool cancels =
      !td_is_op(rest, "transpose") && td_map_get(&ahead->before_transpose, rewriter->original);
  if (!cancels && !is_before_window(rewriter)) return node;
  return td_transpose(graph, td_reshape(graph, rest, shape), after.axes);
}

static int conv_rank(const td_op *op) {
  return td_conv_rank(op) ? td_conv_rank(op) : td_quantized_conv_rank(op);
}

static td_value convert(td_rewriter *rewriter, td_value node) {
  if (conv_rank(node->op))
    return put_channels_last(rewriter, node, "data_layout", conv_rank(node->op));
  if (td_pool_rank(node->op))
    return put_channels_last(rewriter, node, "layout", td_pool_rank(node->op));
  if (node->op->fusion == TD_ELEMENTWISE) return sink_below(rewriter, node, false, 0);
  // A decoder's cache comes as an input, and would be transposed whole for the sake of a few rows.
  if (td_is_op(node, "concatenate"))
    return td_is_input(node->inputs.items[0]) && !is_before_window(rewriter)
               ? node
               : sink_below(rewriter, node, true, 0);
  if (td_is_op(node, "nn.lrn")) return sink_below(rewriter, node, true, 1);
  if (td_is_op(node, "mean") || td_is_op(node, "sum") || td_is_op(node, "max") ||
      td_is_op(node, "min"))
    return sink_below_reduction(rewriter, node);
  if (td_is_op(node, "reshape")) return sink_below_reshape(rewriter, node);
  // Past the last window, nothing would cancel the transpose, and the rest can make it larger.
  bool is_worth_it = td_normalizes_along_axis(node) || td_is_op(node, "strided_slice") ||
                     is_before_window(rewriter);
  if (!td_is_op(node, "transpose"))
    return is_worth_it && node->inputs.count ? sink_below_first_input(rewriter, node) : node;
  permutation order;
  td_transpose_order(node, order.axes);
  return td_transpose(rewriter->graph, node->inputs.items[0], order.axes);
}

void td_convert_layout(td_graph *graph) {
  td_values order = td_graph_order(graph);
  prospects ahead = {0};
  for (size_t i = order.count; i-- > 0;) {
    td_value node = order.items[i];
    if (!node->op) continue;
    bool leads_to_window =
        conv_rank(node->op) || td_pool_rank(node->op) ||
        (node->op->fusion != TD_ANCHOR && td_map_get(&ahead.before_window, node));
    for (size_t j = 0; leads_to_window && j < node->inputs.count; j++)
      td_map_put(graph->arena, &ahead.before_window, node->inputs.items[j], node);
    if (td_is_op(node, "transpose"))
      td_map_put(graph->arena, &ahead.before_transpose, node->inputs.items[0], node);
  }
  td_rewrite_graph_with(graph, convert, &ahead);
}

// Once a float32 total is millions of times its terms, adding one changes next to nothing. So a
// long sum is taken in blocks, whose totals are summed in the same way. That needs no wider type,
// which many GPUs lack, and gives every thread a share of the work.
//   before: mean(x: [2160, 3840])
//   after:  sum(sum(sum(x as [32400, 256]) as [135, 240])) / 8294400
#include "base/checked.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"
#include "compiler/graph/size_values.h"
#include "compiler/ops/pooling.h"
#include "compiler/ops/product.h"
#include "compiler/ops/reduction.h"

enum {
  // The schedules for rows already keep a total in each lane or thread.
  MAX_WHOLE_ROW = 1 << 16,
  // Splitting a product costs a pass over its operands. The layers of usual networks are shallower.
  MAX_WHOLE_DEPTH = 1 << 15,
  MAX_BLOCK = 256,
  DEPTH_BLOCK = 1024,
};

static td_size count_terms(const td_dims *shape, const bool *chosen) {
  td_size terms = TD_SIZE(1);
  for (int i = 0; i < shape->rank; i++)
    if (chosen[i]) terms = td_size_mul(terms, shape->dims[i]);
  return terms;
}

// One that divides the length spares padding.
static int64_t choose_block(int64_t length, int64_t most) {
  if (length <= most) return length;
  for (int64_t block = most; block >= most / 8; block--)
    if (length % block == 0) return block;
  return most;
}

// Of a free length, a short one is one block, and a long one few enough to sum in one go.
static td_size count_blocks(td_size length, int64_t most) {
  if (td_size_is_fixed(length))
    return td_size_ceil_div(length, choose_block(td_size_value(length), most));
  return td_size_min(td_size_ceil_div(length, most), TD_MAX_WHOLE_TERMS);
}

// The axes [first, end) as blocks, filled up with zeros: [before, blocks, block, after].
static td_value in_blocks(td_graph *graph, td_value x, int first, int end, int64_t most) {
  td_size before = td_dims_product(&x->shape, 0, first),
          length = td_dims_product(&x->shape, first, end),
          after = td_dims_product(&x->shape, end, x->shape.rank);
  td_size blocks = count_blocks(length, most),
          block = td_size_is_fixed(length) ? TD_SIZE(choose_block(td_size_value(length), most))
                                           : td_size_ceil_div(length, blocks),
          padding = td_size_sub(td_size_mul(blocks, block), length);
  if (!td_size_is(padding, 0))
    x = td_pad_axis(graph, td_reshape(graph, x, TD_DIMS(before, length, after)), 1, TD_SIZE(0),
                    padding, 0);
  return td_reshape(graph, x, TD_DIMS(before, blocks, block, after));
}

// Sums blocks of the last run of chosen axes. The first of those axes then counts the blocks.
static td_value sum_blocks(td_graph *graph, td_value x, const bool *chosen) {
  td_dims shape = x->shape;
  int end = shape.rank;
  while (!chosen[end - 1] || td_size_is(shape.dims[end - 1], 1)) end--;
  int first = end - 1;
  while (first && chosen[first - 1]) first--;
  td_size length = td_dims_product(&shape, first, end);
  if (!td_size_is_fixed(length) && td_size_at_most(length, TD_MAX_WHOLE_TERMS))
    return td_reduce_range(graph, "sum", x, first, end);
  x = in_blocks(graph, x, first, end, MAX_BLOCK);
  if (td_size_is(x->shape.dims[3], 1)) x = td_drop_axis(graph, x, 3);
  x = td_reduce_range(graph, "sum", x, 2, 3);
  for (int i = first; i < end; i++) shape.dims[i] = i == first ? x->shape.dims[1] : TD_SIZE(1);
  return td_reshape(graph, x, shape);
}

// The chosen axes stay, with extent 1.
static td_value sum_in_blocks(td_graph *graph, td_value x, const bool *chosen) {
  // Blocks are best cut in the order that the terms have in memory.
  if (td_is_op(x, "transpose")) {
    int64_t order[TD_MAX_RANK];
    bool in_source[TD_MAX_RANK] = {0};
    td_transpose_order(x, order);
    for (int i = 0; i < x->shape.rank; i++) in_source[order[i]] = chosen[i];
    return td_transpose(graph, sum_in_blocks(graph, x->inputs.items[0], in_source), order);
  }
  while (!graph->error && !td_size_is(count_terms(&x->shape, chosen), 1))
    x = sum_blocks(graph, x, chosen);
  return x;
}

static td_value mean_in_blocks(td_graph *graph, td_value x, const bool *chosen) {
  return td_over(graph, sum_in_blocks(graph, x, chosen),
                 td_size_like(graph, x, count_terms(&x->shape, chosen)));
}

// Each use has a subtraction of its own, which can then be part of that use's kernel.
static td_value layer_norm(td_graph *graph, const td_op_call *call, const td_value *in,
                           const bool *chosen, int axis) {
  td_value x = in[0], mean = mean_in_blocks(graph, x, chosen), offset = td_minus(graph, x, mean);
  td_value variance = mean_in_blocks(graph, td_times(graph, offset, offset), chosen);
  variance = td_number_op(graph, "add", variance, td_attr_real(call, "epsilon", 1e-5));
  td_value y = td_over(graph, td_minus(graph, x, mean), td_unary_op(graph, "sqrt", variance));
  int rank = x->shape.rank;
  if (td_attr_int(call, "scale", 1))
    y = td_times(graph, y, td_along_axis(graph, td_cast_to(graph, in[1], x->type), axis, rank));
  if (td_attr_int(call, "center", 1))
    y = td_plus(graph, y, td_along_axis(graph, td_cast_to(graph, in[2], x->type), axis, rank));
  return y;
}

static td_value softmax(td_graph *graph, td_value node, const bool *chosen, int axis) {
  td_value x = node->inputs.items[0], largest = td_reduce_range(graph, "max", x, axis, axis + 1);
  td_value exponentials = td_unary_op(graph, "exp", td_minus(graph, x, largest)),
           total = sum_in_blocks(graph, exponentials, chosen);
  if (td_is_op(node, "nn.softmax")) return td_over(graph, exponentials, total);
  return td_minus(graph, td_minus(graph, x, largest), td_unary_op(graph, "log", total));
}

static bool may_be_long(const td_dims *shape, const bool *chosen, bool keeps_axes) {
  td_size terms = count_terms(shape, chosen);
  int last = shape->rank - 1;
  bool is_row = keeps_axes && last > 0 && chosen[last] && td_size_is(terms, shape->dims[last]);
  return !td_size_at_most(terms, is_row ? MAX_WHOLE_ROW : TD_MAX_WHOLE_TERMS);
}

static td_value split_normalization(td_graph *graph, td_value node, const td_op_call *call) {
  bool chosen[TD_MAX_RANK] = {0};
  int axis;
  td_resolve_axis(call, td_attr_int(call, "axis", -1), node->shape.rank, &axis);
  chosen[axis] = true;
  // The steps below would not know that attribute.
  if (!may_be_long(&node->shape, chosen, true) || td_find_attr(&node->attrs, "zero_rows"))
    return node;
  return td_is_op(node, "nn.layer_norm") ? layer_norm(graph, call, node->inputs.items, chosen, axis)
                                         : softmax(graph, node, chosen, axis);
}

// An operand as [batch, blocks, rows or columns, block].
static td_value depth_in_blocks(td_graph *graph, td_value x, bool has_batch, bool is_depth_last,
                                int64_t most) {
  int axis = x->shape.rank - (is_depth_last ? 1 : 2);
  td_size rows = td_dims_product(&x->shape, has_batch, axis),
          batches = td_dims_product(&x->shape, 0, has_batch);
  x = in_blocks(graph, x, axis, axis + 1, most);
  if (!is_depth_last) return td_move_axis(graph, x, 2, 3);
  const td_size *dims = x->shape.dims;
  x = td_reshape(graph, x, TD_DIMS(batches, rows, dims[1], dims[2]));
  return td_move_axis(graph, x, 1, 2);
}

// Each block of the depth is one more batch.
static td_value split_product(td_graph *graph, td_value node, const td_op_call *call) {
  td_matmul product;
  if (!td_read_matmul(call, &product) || td_size_at_most(product.depth, MAX_WHOLE_DEPTH) ||
      td_dims_are_empty(&node->shape))
    return node;
  // With longer blocks for larger results, the blocks' totals take no more room than the operands.
  int64_t most =
      td_max64(DEPTH_BLOCK, td_min64(td_size_hint(product.rows), td_size_hint(product.columns)));
  bool is_depth_last[] = {!product.left_transposed, product.right_transposed};
  td_value operands[2];
  for (int i = 0; i < 2; i++) {
    td_value x = td_cast_to(graph, node->inputs.items[i], TD_F32);
    operands[i] = depth_in_blocks(graph, x, !product.is_dense, is_depth_last[i], most);
  }
  td_value totals = td_matrix_product(graph, operands[0], td_move_axis(graph, operands[1], 2, 3));
  return td_reshape(graph, sum_in_blocks(graph, totals, (bool[TD_MAX_RANK]){[1] = true}),
                    node->shape);
}

// Marks the spatial axes, if the call is an average pool whose one window is its whole input.
static bool averages_everything(const td_op_call *call, bool *chosen) {
  td_window window;
  if (!td_is_average_pool(call->op) || !td_read_pool_window(call, &window)) return false;
  for (int i = 0; i < window.rank; i++) {
    const td_window_axis *axis = &window.axes[i];
    if (!td_size_is(td_window_extent(axis), axis->input) || axis->dilation > 1 ||
        !td_size_is(axis->before, 0) || !td_size_is(axis->after, 0))
      return false;
    chosen[window.layout.spatial[i]] = true;
  }
  return true;
}

static td_value split(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  bool is_sum = td_is_op(node, "sum"), reduces = is_sum || td_is_op(node, "mean");
  if (!td_dtype_equal(node->type, TD_F32) || td_map_get(rewriter->context, rewriter->original) ||
      !(reduces || td_pool_rank(node->op) || td_is_matmul(node->op) ||
        td_normalizes_along_axis(node)))
    return node;
  td_op_call call = td_call_of(&rewriter->ir, node);
  if (td_is_matmul(node->op)) return split_product(graph, node, &call);
  if (td_normalizes_along_axis(node)) return split_normalization(graph, node, &call);
  td_value x = node->inputs.items[0];
  bool chosen[TD_MAX_RANK] = {0};
  if (!(reduces ? td_reduced_axes : averages_everything)(&call, chosen) ||
      !may_be_long(&x->shape, chosen, reduces && node->shape.rank == x->shape.rank))
    return node;
  return td_reshape(graph, (is_sum ? sum_in_blocks : mean_in_blocks)(graph, x, chosen),
                    node->shape);
}

// Attention's softmax and last product stay recognisable, or its scores would have to exist whole.
static void spare_attention(td_arena *arena, td_map *spared, td_value node) {
  if (!td_is_op(node, "nn.batch_matmul")) return;
  td_value weights = node->inputs.items[0];
  while (td_is_op(weights, "reshape") || td_is_op(weights, "cast") || td_is_op(weights, "where"))
    weights = weights->inputs.items[weights->inputs.count - 1];
  if (!td_is_op(weights, "nn.softmax")) return;
  td_map_put(arena, spared, weights, weights);
  td_map_put(arena, spared, node, node);
}

// Such rows are mostly short, and the CPU's schedule takes the others in blocks within one kernel.
static void spare_free_rows(td_arena *arena, td_map *spared, td_value node) {
  int last = node->shape.rank - 1;
  if (!td_normalizes_along_axis(node) || last < 1 || node->shape.rank + 2 > TD_MAX_RANK ||
      td_size_is_fixed(node->shape.dims[last]))
    return;
  const td_attr *axis = td_find_attr(&node->attrs, "axis");
  if (!axis || axis->ints[0] == -1 || axis->ints[0] == last) td_map_put(arena, spared, node, node);
}

void td_split_long_sums(td_graph *graph, td_pass_context *context) {
  td_values order = td_graph_order(graph);
  td_map spared = {0};
  for (size_t i = 0; i < order.count; i++) {
    spare_attention(graph->arena, &spared, order.items[i]);
    if (!context->options->back_end) spare_free_rows(graph->arena, &spared, order.items[i]);
  }
  td_rewrite_graph_with(graph, split, &spared);
}

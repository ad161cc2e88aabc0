// With `precision: half` on a CPU, convolutions and dense layers take 16-bit operands. Their
// results stay float32, and are rounded where they are stored for the next layer.
//   before: nn.dense(nn.relu(nn.dense(x, v)), w)
//   after:  nn.dense(narrow(nn.relu(nn.dense(narrow(x), narrow(v)))), narrow(w))
#include "compiler/graph/passes/narrow.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/product.h"
#include "devices/targets/dots.h"

// With fewer products in a sum, a layer waits for its stores, and would lose accuracy for nothing.
enum { LEAST_DEPTH = 16 };

typedef struct {
  td_dtype type;
  td_map users;
  td_map is_stored_narrow; // by value before the pass
  td_map narrowed;         // by value after it
} narrower;

static bool pays(td_value node) {
  if (!node->op || !td_dtype_equal(node->type, TD_F32) ||
      !(td_conv_rank(node->op) || td_is_op(node, "nn.dense")))
    return false;
  td_value x = node->inputs.items[0], weights = node->inputs.items[1];
  if (!td_dtype_equal(x->type, TD_F32) || !td_dtype_equal(weights->type, TD_F32) ||
      !weights->is_constant || td_dims_are_empty(&weights->shape))
    return false;
  td_ir ir = {0};
  td_op_call call = td_call_of(&ir, node);
  td_conv conv;
  int64_t depth = td_size_value(weights->shape.dims[weights->shape.rank - 1]);
  if (td_conv_rank(node->op))
    depth = td_read_conv(&call, &conv) && conv.group_inputs > 1
                ? conv.group_inputs * td_window_taps(&conv.window)
                : 0;
  td_ir_release(&ir);
  return depth >= LEAST_DEPTH;
}

static bool only_moves(td_value node) {
  return td_is_op(node, "reshape") || td_is_op(node, "transpose") || td_is_op(node, "concatenate");
}

static bool passes_narrow(const narrower *self, td_value node) {
  return only_moves(node) && td_map_get(&self->is_stored_narrow, node);
}

// What a layer reads is stored only once, in 16 bits, if its other readers are residual sums and
// pools. Anything else may need every bit, as an output does.
static bool may_store_narrow(const narrower *self, td_value value) {
  const td_values *users = td_map_get(&self->users, value);
  bool is_wanted = false;
  for (size_t i = 0; users && i < users->count; i++) {
    td_value user = users->items[i];
    if (!user) return false;
    if (pays(user) || passes_narrow(self, user)) is_wanted = true;
    else if (!td_is_op(user, "add") && !td_is_op(user, "nn.max_pool2d")) return false;
  }
  return is_wanted && td_dtype_equal(value->type, TD_F32) && !value->is_constant;
}

static td_value narrow(td_rewriter *rewriter, td_value x) {
  narrower *self = rewriter->context;
  td_value result = td_map_get(&self->narrowed, x);
  if (!result) result = td_narrow(rewriter->graph, x, self->type);
  td_map_put(rewriter->graph->arena, &self->narrowed, x, result);
  return result;
}

static td_value narrow_operands(td_rewriter *rewriter, td_value node) {
  narrower *self = rewriter->context;
  td_graph *graph = rewriter->graph;
  td_value original = rewriter->original;
  bool is_product = pays(original), moves = passes_narrow(self, original);
  td_values inputs = {0};
  for (size_t i = 0; i < node->inputs.count; i++) {
    td_value x = node->inputs.items[i], before = original->inputs.items[i];
    if (is_product || moves) x = narrow(rewriter, x);
    else if (before->op && td_map_get(&self->is_stored_narrow, before))
      x = td_cast_to(graph, narrow(rewriter, x), TD_F32);
    TD_PUSH(graph->arena, &inputs, x);
  }
  if (is_product) return td_reapply(graph, node, inputs, TD_ATTRS(TD_TEXT("out_dtype", "float32")));
  if (!moves) return td_with_inputs(graph, node, inputs);
  // All its readers take the narrow twin, which leaves the node itself unused.
  td_map_put(graph->arena, &self->narrowed, node, td_reapply(graph, node, inputs, TD_NO_ATTRS));
  return node;
}

void td_narrow_products(td_graph *graph, td_pass_context *context) {
  const td_target *target = context->options->target;
  td_dtype type = target ? td_operand_type(target) : TD_F32;
  if (type.bits != 16) return;
  td_values order = td_graph_order(graph);
  narrower self = {type, td_graph_users(graph, &order)};
  for (size_t i = order.count; i-- > 0;)
    if (may_store_narrow(&self, order.items[i]))
      td_map_put(graph->arena, &self.is_stored_narrow, order.items[i], order.items[i]);
  td_rewrite_graph_with(graph, narrow_operands, &self);
}

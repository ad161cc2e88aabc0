// Keeps a float16 model's intermediate values in float32, as ONNX Runtime does on a CPU: a square
// or a sum may leave float16's range though the result is within it. A value is rounded only where
// it is an output, where the model casts, or where it joins data that is stored as float16.
//   before: sqrt(mean(x * x)), all float16
//   after:  float16(sqrt(mean(y * y))), where y = float32(x)
#include "base/memory.h"
#include "compiler/graph/function.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/steps.h"

static bool is_half(td_value value) { return td_dtype_equal(value->type, TD_F16); }

static bool is_in(const td_op *family, td_value node) {
  while (family->name && family != node->op) family++;
  return family->name;
}

static bool only_moves(td_value node) {
  return is_in(td_movement_ops, node) || is_in(td_slicing_ops, node) ||
         is_in(td_indexing_ops, node) || td_is_op(node, "broadcast_to");
}

// The value before a cast that this pass has made, or NULL.
static td_value unrounded(const td_rewriter *rewriter, td_value x) {
  return td_map_get(rewriter->context, x);
}

// What is stored as float16, such as a table or a cache, is moved as that.
static bool should_widen(const td_rewriter *rewriter, td_value node) {
  bool reads_half = false, reads_unrounded = false, reads_stored = false;
  for (size_t i = 0; i < node->inputs.count; i++) {
    td_value x = node->inputs.items[i];
    reads_half |= is_half(x);
    if (unrounded(rewriter, x)) reads_unrounded = true;
    else reads_stored |= is_half(x) && !x->is_constant;
  }
  if (only_moves(node)) return reads_unrounded && !reads_stored;
  if (td_is_op(node, "cast")) return reads_unrounded && !is_half(node);
  return reads_half && !td_is_op(node, "reinterpret") && !is_in(td_quantized_ops, node) &&
         !td_function_of(node) && !td_is_step(node);
}

static td_value wide_input(const td_rewriter *rewriter, td_value node, size_t index) {
  td_value x = node->inputs.items[index];
  if (unrounded(rewriter, x)) return unrounded(rewriter, x);
  // Attention converts all but its queries as it reads them.
  bool stays = !is_half(x) || (index && td_is_op(node, "nn.attention"));
  return stays ? x : td_cast_to(rewriter->graph, x, TD_F32);
}

static td_value in_float32(const td_rewriter *rewriter, td_value node) {
  static const char *const type_attrs[] = {"dtype", "out_dtype"};
  td_graph *graph = rewriter->graph;
  td_values inputs = {0};
  for (size_t i = 0; i < node->inputs.count; i++)
    TD_PUSH(graph->arena, &inputs, wide_input(rewriter, node, i));
  td_attrs changes = {0};
  for (size_t i = 0; i < TD_COUNT(type_attrs); i++)
    if (is_half(node) && td_find_attr(&node->attrs, type_attrs[i]))
      TD_PUSH(graph->arena, &changes, TD_TEXT(type_attrs[i], "float32"));
  return td_reapply(graph, node, inputs, changes);
}

// Readers that are widened too take `wide` instead.
static td_value rounded(td_rewriter *rewriter, td_value wide, td_dtype type) {
  td_value narrow = td_cast_to(rewriter->graph, wide, type);
  if (narrow != wide && td_dtype_equal(wide->type, TD_F32))
    td_map_put(rewriter->graph->arena, rewriter->context, narrow, wide);
  return narrow;
}

static td_value widen(td_rewriter *rewriter, td_value node) {
  if (td_is_op(node, "cast") && td_find_attr(&node->attrs, TD_OPTIONAL_ROUNDING))
    return rounded(rewriter, node->inputs.items[0], node->type);
  return should_widen(rewriter, node) ? rounded(rewriter, in_float32(rewriter, node), node->type)
                                      : node;
}

void td_widen_float16(td_graph *graph) { td_rewrite_graph_with(graph, widen, &(td_map){0}); }

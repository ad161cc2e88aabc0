// A decoder's step waits for its weights to come from memory. Most were trained in 16 bits and only
// exported in 32, so they can be stored in half the room with no change to any result.
//   before: nn.dense(x, w);          take(table, i)
//   after:  nn.dense(x, narrow(w));  float32(take(narrow(table), i))
#include <string.h>

#include "compiler/graph/passes/narrow.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"
#include "devices/targets/dots.h"

// Whether a float32, given by its bits, is also a float16. Infinities and NaNs are not counted.
static bool fits_float16(uint32_t bits) {
  enum { BIAS = 127, FRACTION_BITS = 23, DROPPED_BITS = 13, LEAST_NORMAL = -14, GREATEST = 15 };
  int exponent = (int)(bits << 1 >> 24) - BIAS,
      dropped = DROPPED_BITS + (exponent < LEAST_NORMAL ? LEAST_NORMAL - exponent : 0);
  return !(bits << 1) ||
         (exponent <= GREATEST && dropped <= FRACTION_BITS && !(bits << (32 - dropped)));
}

static bool fits_bfloat16(uint32_t bits) { return !(uint16_t)bits; }

static inline bool all_fit(td_value literal, bool (*fits)(uint32_t)) {
  const char *end = (const char *)literal->data +
                    td_size_value(td_dims_elements(&literal->shape)) * (int64_t)sizeof(float);
  for (const char *at = literal->data; at < end; at += sizeof(float)) {
    uint32_t bits;
    memcpy(&bits, at, sizeof bits);
    if (!fits(bits)) return false;
  }
  return true;
}

// The same values in 16 bits, or NULL.
static td_value compacted(td_graph *graph, const td_target *target, td_value weights) {
  if (!weights->is_constant || !td_dtype_equal(weights->type, TD_F32)) return NULL;
  td_value source = weights;
  while (td_is_op(source, "transpose") || td_is_op(source, "reshape") ||
         (td_is_op(source, "cast") && td_dtype_equal(source->type, TD_F32)))
    source = source->inputs.items[0];
  bool is_half = td_dtype_equal(source->type, TD_F16);
  if (!source->op && td_dtype_equal(source->type, TD_F32)) {
    if (all_fit(source, fits_bfloat16)) return td_narrow(graph, weights, TD_BF16);
    is_half = all_fit(source, fits_float16);
  }
  return is_half && td_widens_float16(target) ? td_narrow(graph, weights, TD_F16) : NULL;
}

// The place of the operand that the node converts as it reads it, or -1.
static int find_weights(td_value node) {
  if (!td_dtype_equal(node->type, TD_F32)) return -1;
  if (td_is_op(node, "take")) return 0;
  if (!node->inputs.count || !td_dtype_equal(node->inputs.items[0]->type, TD_F32)) return -1;
  return td_is_op(node, "nn.dense") ? 1 : td_is_op(node, "nn.blockwise_dense") ? 2 : -1;
}

static td_value compact(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  int place = find_weights(node);
  td_value narrow =
      place < 0 ? NULL : compacted(graph, rewriter->context, node->inputs.items[place]);
  if (!narrow) return node;
  td_values inputs = {0};
  for (int i = 0; i < (int)node->inputs.count; i++)
    TD_PUSH(graph->arena, &inputs, i == place ? narrow : node->inputs.items[i]);
  td_attrs wide = TD_ATTRS(TD_TEXT("out_dtype", "float32"));
  return td_cast_to(
      graph, td_reapply(graph, node, inputs, td_is_op(node, "nn.dense") ? wide : TD_NO_ATTRS),
      TD_F32);
}

void td_compact_weights(td_graph *graph, td_pass_context *context) {
  const td_pass_options *options = context->options;
  if (graph->is_decoder && options->target && !options->back_end)
    td_rewrite_graph_with(graph, compact, (void *)options->target);
}

// The attention that ONNX Runtime's optimiser and quantiser write. Their padding masks are not
// absolute: they add mask_filter_value, so a row of padding still attends to something.
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "compiler/frontends/onnx/microsoft/standard.h"
#include "compiler/frontends/positions.h"
#include "compiler/graph/attention.h"

enum { QUERIES, KEYS, VALUES, OPERANDS };

typedef struct {
  td_value heads[OPERANDS]; // [batch, heads, steps, size]; the keys and values include the past
  td_size past_length;
  td_value padding, bias; // may be NULL
} layer;

// A vector gives each sequence's end, and if it is twice as long as the batch, then its start.
static td_value within_bounds(td_graph *graph, td_value bounds, td_size batch, td_size key_count) {
  td_size count = bounds->shape.dims[0];
  bool has_starts = !td_size_is(count, batch) && td_size_is(count, td_size_mul(batch, 2));
  // The longest form goes on with offsets that only repeat the lengths.
  if (!has_starts && !td_size_is(count, td_size_add(td_size_mul(batch, 3), 2)) &&
      !td_assume_equal(count, batch))
    return td_graph_fail(graph, TD_INVALID, "a mask of %s fits no batch of %s",
                         td_size_format(count).text, td_size_format(batch).text);
  td_value keys = td_cast_to(graph, td_iota(graph, key_count), bounds->type);
  td_value ends = td_along_axis(graph, td_slice(graph, bounds, 0, TD_SIZE(0), batch), 0, 4),
           is_real = td_binary_op(graph, "less", keys, ends);
  if (!has_starts) return is_real;
  td_value starts = td_along_axis(graph, td_slice(graph, bounds, 0, batch, count), 0, 4);
  return td_binary_op(graph, "logical_and", is_real,
                      td_binary_op(graph, "greater_equal", keys, starts));
}

static td_value padding_as_bias(const td_onnx_call *call, const layer *self, double filter) {
  td_graph *graph = call->graph;
  td_value mask = self->padding, is_real;
  int rank = mask->shape.rank;
  if (rank < 1 || rank > 3)
    return td_graph_fail(graph, TD_UNSUPPORTED, "a mask of %d dimensions is not supported", rank);
  if (rank == 1) {
    is_real = within_bounds(graph, mask, self->heads[QUERIES]->shape.dims[0],
                            self->heads[KEYS]->shape.dims[2]);
  } else {
    is_real = td_number_op(graph, "greater", mask, 0);
    for (; rank < 4; rank++) is_real = td_merge_axes(graph, is_real, 1, 1);
  }
  return td_where(graph, is_real, td_full(graph, TD_F32, (td_dims){0}, 0),
                  td_full(graph, TD_F32, (td_dims){0}, filter));
}

// Sets `scores`, unless it is NULL, to what the softmax takes.
static td_value attend(const td_onnx_call *call, const layer *self, td_value *scores) {
  td_graph *graph = call->graph;
  td_value queries = self->heads[QUERIES];
  td_values inputs = {0};
  for (int i = 0; i < OPERANDS; i++) TD_PUSH(graph->arena, &inputs, self->heads[i]);
  double filter = td_onnx_real(call, "mask_filter_value", -10000),
         scale = td_onnx_real(call, "scale", 0);
  if (self->bias) TD_PUSH(graph->arena, &inputs, self->bias);
  if (self->padding) TD_PUSH(graph->arena, &inputs, padding_as_bias(call, self, filter));
  td_size rows = queries->shape.dims[2];
  bool is_causal = td_onnx_int(call, "unidirectional", 0) && !td_size_at_most(rows, 1);
  // ONNX Runtime then aligns the mask with neither end of the keys.
  if (is_causal &&
      !td_assume_equal(self->heads[KEYS]->shape.dims[2], td_size_add(self->past_length, rows)))
    return td_graph_fail(
        graph, TD_UNSUPPORTED,
        "unidirectional is not supported with more or fewer new keys than queries");
  if (is_causal)
    TD_PUSH(graph->arena, &inputs,
            td_size_op(graph, "add", td_along_axis(graph, td_iota(graph, rows), 0, 2),
                       self->past_length));
  if (scale == 0)
    scale = 1 / sqrt((double)td_fixed(graph, "the size of a head", queries->shape.dims[3]));
  td_attrs attrs =
      TD_ATTRS(TD_REAL("scale", scale), TD_INT("right_window", 0), TD_REAL("fill", -FLT_MAX));
  if (!scores) return td_join_heads(graph, td_apply(graph, "nn.attention", inputs, attrs));
  td_attention_steps steps = td_spell_out_attention(graph, inputs, attrs);
  *scores = td_cast_to(graph, steps.masked, queries->type);
  return td_join_heads(graph, steps.result);
}

static void prepend_past(td_graph *graph, layer *self, td_value keys, td_value values) {
  self->past_length = keys->shape.dims[2];
  self->heads[KEYS] = td_concatenate(graph, TD_VALUES(keys, self->heads[KEYS]), 2);
  self->heads[VALUES] = td_concatenate(graph, TD_VALUES(values, self->heads[VALUES]), 2);
}

// Attention and QAttention project one input, with three matrices side by side.
enum { INPUT, WEIGHTS, BIAS };
typedef td_value (*projection)(const td_onnx_call *call, td_size first, td_size end);

static td_value project_reals(const td_onnx_call *call, td_size first, td_size end) {
  const td_value *in = call->inputs.items;
  return td_matrix_product(call->graph, in[INPUT],
                           td_slice(call->graph, in[WEIGHTS], 1, first, end));
}

static bool read_widths(const td_onnx_call *call, int64_t *widths) {
  int64_t all = td_fixed(call->graph, "the width of the weights",
                         call->inputs.items[WEIGHTS]->shape.dims[1]),
          left = all;
  td_ints stated = {0};
  td_onnx_list(call, "qkv_hidden_sizes", SIZE_MAX, &stated);
  bool fit = !stated.count || stated.count == OPERANDS;
  for (int i = 0; i < OPERANDS && fit; i++) {
    widths[i] = stated.count ? stated.items[i] : all / OPERANDS;
    fit = widths[i] > 0 && widths[i] <= left;
    if (fit) left -= widths[i];
  }
  if (!fit || left)
    td_graph_fail(call->graph, TD_INVALID,
                  "%" PRId64 " columns of weights do not divide into queries, keys and values",
                  all);
  return !call->graph->error;
}

static td_value project_and_attend(const td_onnx_call *call, projection project, layer self,
                                   size_t past_index) {
  td_graph *graph = call->graph;
  td_onnx_refuse_if_set(call, "do_rotary");
  td_onnx_refuse_if_set(call, "past_present_share_buffer");
  TD_ONNX_IGNORE(call, "rotary_embedding_dim");
  int64_t widths[OPERANDS], heads = td_onnx_size(call, "num_heads", 0);
  td_value bias = td_onnx_input(call, BIAS), past = td_onnx_input(call, past_index);
  if (!td_onnx_has_rank(call, INPUT, 3, 3) || !td_onnx_has_rank(call, WEIGHTS, 2, 2) ||
      !read_widths(call, widths))
    return call->inputs.items[INPUT];
  td_size first = {0};
  for (int i = 0; i < OPERANDS; i++) {
    td_size end = td_size_add(first, widths[i]);
    td_value x = project(call, first, end);
    if (bias) x = td_plus(graph, x, td_slice(graph, bias, 0, first, end));
    self.heads[i] = td_split_heads(graph, x, heads);
    first = end;
  }
  if (past && td_onnx_has_rank(call, past_index, 5, 5))
    prepend_past(graph, &self, td_item_along(graph, past, 0, TD_SIZE(0)),
                 td_item_along(graph, past, 0, TD_SIZE(1)));
  if (td_onnx_wants(call, 1))
    call->outputs[1] = td_stack(graph, TD_VALUES(self.heads[KEYS], self.heads[VALUES]), 0);
  return attend(call, &self, NULL);
}

static td_value attention(const td_onnx_call *call) {
  enum { PADDING = 3, PAST, SCORE_BIAS };
  layer masks = {.padding = td_onnx_input(call, PADDING), .bias = td_onnx_input(call, SCORE_BIAS)};
  return project_and_attend(call, project_reals, masks, PAST);
}

// The further inputs of QAttention.
enum { INPUT_SCALE = 3, WEIGHT_SCALE, Q_PADDING, INPUT_ZERO, WEIGHT_ZERO, Q_PAST };

// A parameter of the weights is one for all, or one for each column.
static td_value for_columns(const td_onnx_call *call, size_t index, td_size first, td_size end) {
  td_value x = td_onnx_input(call, index);
  return x && td_fixed(call->graph, "the length of a parameter", td_dims_elements(&x->shape)) > 1
             ? td_slice(call->graph, x, 0, first, end)
             : x;
}

static td_value project_integers(const td_onnx_call *call, td_size first, td_size end) {
  const td_value *in = call->inputs.items;
  td_value weights = td_slice(call->graph, in[WEIGHTS], 1, first, end);
  return *td_onnx_standard(
      call, "com.microsoft.MatMulIntegerToFloat",
      TD_VALUES(in[INPUT], weights, in[INPUT_SCALE], for_columns(call, WEIGHT_SCALE, first, end),
                td_onnx_input(call, INPUT_ZERO), for_columns(call, WEIGHT_ZERO, first, end)),
      TD_ONNX_NO_ATTRS);
}

static td_value quantized_attention(const td_onnx_call *call) {
  return project_and_attend(call, project_integers,
                            (layer){.padding = td_onnx_input(call, Q_PADDING)}, Q_PAST);
}

// MultiHeadAttention's operand, as [batch, steps, features] unless it is in heads already. One that
// is omitted is packed with the one before it, as [batch, steps, heads, operands, size].
static td_value unpacked(const td_onnx_call *call, int operand) {
  int source = operand;
  while (!td_onnx_input(call, (size_t)source)) source--;
  td_value x = td_onnx_input(call, (size_t)source);
  bool is_packed = source < VALUES && !td_onnx_input(call, (size_t)source + 1);
  int least = is_packed ? 5 : 3, most = is_packed ? 5 : operand == QUERIES ? 3 : 4;
  if (!td_onnx_has_rank(call, (size_t)source, least, most) || !is_packed) return x;
  if (!td_require_equal(x->shape.dims[3], OPERANDS - source))
    return td_graph_fail(call->graph, TD_INVALID, "input %d must pack %d operands", source,
                         OPERANDS - source);
  return td_merge_axes(call->graph, td_item_along(call->graph, x, 3, TD_SIZE(operand - source)), 2,
                       4);
}

static td_value multi_head_attention(const td_onnx_call *call) {
  enum { INPUT_BIAS = 3, PADDING, SCORE_BIAS, PAST_KEYS, PAST_VALUES };
  td_graph *graph = call->graph;
  layer self = {.padding = td_onnx_input(call, PADDING), .bias = td_onnx_input(call, SCORE_BIAS)};
  td_value bias = td_onnx_input(call, INPUT_BIAS);
  int64_t heads = td_onnx_size(call, "num_heads", 0);
  td_size first = {0};
  for (int i = 0; i < OPERANDS; i++) {
    td_value x = self.heads[i] = unpacked(call, i);
    // Keys and values that come in heads are a cache, which has had its bias.
    if (x->shape.rank == 4) continue;
    td_size end = td_size_add(first, x->shape.dims[2]);
    if (bias) x = td_plus(graph, x, td_slice(graph, bias, 0, first, end));
    self.heads[i] = td_split_heads(graph, x, heads);
    first = end;
  }
  if (td_onnx_input(call, PAST_KEYS))
    prepend_past(graph, &self, td_onnx_input(call, PAST_KEYS), td_onnx_required(call, PAST_VALUES));
  call->outputs[1] = self.heads[KEYS];
  call->outputs[2] = self.heads[VALUES];
  return attend(call, &self, td_onnx_wants(call, 3) ? &call->outputs[3] : NULL);
}

const td_onnx_op td_onnx_fused_attention_ops[] = {
    {"com.microsoft.Attention", 1, 2, attention},
    {"com.microsoft.QAttention", 1, 5, quantized_attention},
    {"com.microsoft.MultiHeadAttention", 1, 1, multi_head_attention},
    {0},
};

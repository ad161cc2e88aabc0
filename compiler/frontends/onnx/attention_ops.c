// Attention, and the operators that come with it in language models.
#include <inttypes.h>
#include <math.h>

#include "compiler/frontends/onnx/rotary.h"
#include "compiler/frontends/onnx/trace.h"
#include "compiler/graph/attention.h"
#include "compiler/ops/attention.h"

// The inputs of Attention after Q, K and V.
enum { ATTENTION_MASK = 3, PAST_KEYS, PAST_VALUES, REAL_LENGTHS };
enum { ONNX_DOUBLE = 11 };

static td_value with_heads(const td_onnx_call *call, size_t index, const char *heads) {
  td_value x = call->inputs.items[index];
  if (!td_onnx_has_rank(call, index, 3, 4)) return x;
  if (x->shape.rank == 3) return td_split_heads(call->graph, x, td_onnx_size(call, heads, 0));
  int64_t stated = td_onnx_int(call, heads, 0);
  if (stated && !td_require_equal(stated, x->shape.dims[1]))
    return td_graph_fail(call->graph, TD_INVALID, "%s is %" PRId64 ", but the input has %s", heads,
                         stated, td_size_format(x->shape.dims[1]).text);
  return x;
}

static td_value after_past(const td_onnx_call *call, size_t index, td_value x) {
  td_value past = td_onnx_input(call, index);
  return past ? td_concatenate(call->graph, TD_VALUES(past, x), 2) : x;
}

// Keys beyond the end of a short mask take no part.
static td_value full_length_mask(const td_onnx_call *call, td_value queries, td_size key_count) {
  td_value mask = td_onnx_input(call, ATTENTION_MASK);
  if (!td_onnx_has_rank(call, ATTENTION_MASK, 1, 4)) return mask;
  int last = mask->shape.rank - 1;
  bool is_bool = td_is_bool(mask->type);
  if (!is_bool && !td_is_float(mask->type)) mask = td_cast_to(call->graph, mask, queries->type);
  td_size given = mask->shape.dims[last];
  if (td_size_at_most(key_count, given)) return mask;
  td_require_at_most(given, td_size_max(key_count, 1));
  return td_pad_axis(call->graph, mask, last, TD_SIZE(0), td_size_sub(key_count, given),
                     is_bool ? 0 : -INFINITY);
}

// Where each query stands among the keys: after the past, or at the end of a static cache's
// real part.
static td_value query_positions(const td_onnx_call *call, td_size rows, td_value lengths) {
  td_graph *graph = call->graph;
  td_value past = td_onnx_input(call, PAST_KEYS);
  td_value steps = td_along_axis(graph, td_iota(graph, rows), 0, 2);
  if (lengths) return td_plus(graph, td_size_op(graph, "subtract", steps, rows), lengths);
  return td_size_op(graph, "add", steps, past ? past->shape.dims[2] : TD_SIZE(0));
}

static int64_t window_size(const td_onnx_call *call, const char *name) {
  int64_t size = td_onnx_int(call, name, -1);
  if (size < -1) td_graph_fail(call->graph, TD_INVALID, "%s must be -1 or more", name);
  return size;
}

// Returns the attributes that go with the masks.
static td_attrs add_masks(const td_onnx_call *call, td_values *inputs) {
  td_graph *graph = call->graph;
  td_value queries = inputs->items[0], lengths = td_onnx_input(call, REAL_LENGTHS);
  td_size key_count = inputs->items[1]->shape.dims[2];
  if (td_onnx_input(call, ATTENTION_MASK))
    TD_PUSH(graph->arena, inputs, full_length_mask(call, queries, key_count));
  if (lengths && td_onnx_has_rank(call, REAL_LENGTHS, 1, 1)) {
    lengths = td_along_axis(graph, lengths, 0, 4);
    TD_PUSH(graph->arena, inputs, td_binary_op(graph, "less", td_iota(graph, key_count), lengths));
  }
  int64_t left = window_size(call, "left_window_size"),
          right = window_size(call, "right_window_size");
  if (td_onnx_int(call, "is_causal", 0)) right = 0;
  if (left >= 0 || right >= 0)
    TD_PUSH(graph->arena, inputs, query_positions(call, queries->shape.dims[2], lengths));
  if (inputs->count == TD_FIRST_MASK) return TD_NO_ATTRS;
  return td_attrs_with(graph->arena, &TD_NO_ATTRS,
                       TD_ATTRS(TD_INT("left_window", left), TD_INT("right_window", right),
                                TD_TEXT("zero_rows", "masked")));
}

static void check_attention(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  const td_value *in = call->inputs.items;
  bool has_past = td_onnx_input(call, PAST_KEYS);
  if (in[1]->shape.rank != in[0]->shape.rank || in[2]->shape.rank != in[0]->shape.rank)
    td_graph_fail(graph, TD_INVALID, "Q, K and V must have one rank");
  if (has_past != (td_onnx_input(call, PAST_VALUES) != NULL))
    td_graph_fail(graph, TD_INVALID, "past_key and past_value must be given together");
  if (has_past && td_onnx_input(call, REAL_LENGTHS))
    td_graph_fail(graph, TD_INVALID, "nonpad_kv_seqlen cannot be given with past_key");
}

// The fourth output is a step that nn.attention never holds whole.
static td_value with_shown_step(const td_onnx_call *call, td_values inputs, td_attrs attrs) {
  td_graph *graph = call->graph;
  int64_t shown = td_onnx_int(call, "qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3)
    return td_graph_fail(graph, TD_INVALID, "qk_matmul_output_mode must be 0 to 3");
  if (!td_onnx_wants(call, 3)) return td_apply(graph, "nn.attention", inputs, attrs);
  td_attention_steps steps = td_spell_out_attention(graph, inputs, attrs);
  td_value by_mode[] = {steps.scaled, steps.capped, steps.masked, steps.weights};
  call->outputs[3] = td_cast_to(graph, by_mode[shown], call->inputs.items[0]->type);
  return steps.result;
}

static double scale_of(const td_onnx_call *call, td_value queries, td_value keys) {
  if (td_onnx_find_attr(call, "scale")) return td_onnx_real(call, "scale", 1);
  td_require_equal(queries->shape.dims[3], keys->shape.dims[3]);
  return 1 / sqrt((double)td_fixed(call->graph, "the size of a head", queries->shape.dims[3]));
}

static td_value attention(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  check_attention(call);
  td_value queries = with_heads(call, 0, "q_num_heads");
  call->outputs[1] = after_past(call, PAST_KEYS, with_heads(call, 1, "kv_num_heads"));
  call->outputs[2] = after_past(call, PAST_VALUES, with_heads(call, 2, "kv_num_heads"));
  td_dtype type = queries->type;
  // The sums are float32 at least, so only double asks for more.
  if (td_onnx_int(call, "softmax_precision", 0) == ONNX_DOUBLE)
    queries = td_cast_to(graph, queries, TD_F64);
  td_values inputs = {0};
  TD_PUSH(graph->arena, &inputs, queries);
  TD_PUSH(graph->arena, &inputs, call->outputs[1]);
  TD_PUSH(graph->arena, &inputs, call->outputs[2]);

  td_attrs attrs = add_masks(call, &inputs);
  double scale = scale_of(call, queries, call->outputs[1]),
         cap = fmax(td_onnx_real(call, "softcap", 0), 0);
  attrs = td_attrs_with(graph->arena, &attrs,
                        TD_ATTRS(TD_REAL("scale", scale), TD_REAL("softcap", cap)));
  td_value y = td_cast_to(graph, with_shown_step(call, inputs, attrs), type);
  return call->inputs.items[0]->shape.rank == 3 ? td_join_heads(graph, y) : y;
}

// The subgraph in that attribute, if there is one, applied to `x`.
static td_value modified(const td_onnx_call *call, const char *name, td_value x) {
  if (!td_onnx_find_attr(call, name)) return x;
  td_values results = td_onnx_trace_subgraph(call, name, TD_VALUES(x));
  if (results.count == 1 && td_dtype_equal(results.items[0]->type, x->type) &&
      td_require_equal_dims(&results.items[0]->shape, &x->shape))
    return results.items[0];
  return td_graph_fail(call->graph, TD_INVALID, "%s must give one tensor like its input", name);
}

// The subgraphs may hold anything, so it is left to recognize-attention to find a mask in them.
static td_value flex_attention(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  const td_value *in = call->inputs.items;
  for (size_t i = 0; i < TD_FIRST_MASK; i++)
    if (!td_onnx_has_rank(call, i, 4, 4)) return in[0];
  double scale = scale_of(call, in[0], in[1]);
  td_value scores = td_spell_out_attention(graph, (td_values){call->inputs.items, TD_FIRST_MASK},
                                           TD_ATTRS(TD_REAL("scale", scale)))
                        .scaled;
  scores = td_cast_to(graph, scores, td_onnx_type(call, "softmax_precision", scores->type));
  td_value weights = td_unary_op(graph, "nn.softmax", modified(call, "score_mod", scores));
  weights = modified(call, "prob_mod", weights);
  return td_cast_to(graph,
                    td_shared_product(graph, weights, td_cast_to(graph, in[2], weights->type)),
                    in[0]->type);
}

static td_onnx_rotation rotation_of(const td_onnx_call *call) {
  enum { COSINES = 1, SINES, POSITIONS };
  const td_value *in = call->inputs.items;
  td_value positions = td_onnx_input(call, POSITIONS);
  bool is_interleaved = td_onnx_int(call, "interleaved", 0);
  if (!positions) {
    for (size_t i = COSINES; i <= SINES; i++) td_onnx_has_rank(call, i, 3, 3);
    return (td_onnx_rotation){in[COSINES], in[SINES], is_interleaved};
  }
  // The specification indexes the tables as NumPy does. ONNX Runtime refuses a negative position.
  if (td_onnx_has_rank(call, POSITIONS, 2, 2) && td_onnx_has_rank(call, COSINES, 2, 2))
    td_onnx_check_positions(call, COSINES, positions, true);
  return td_onnx_rotation_at(call, COSINES, positions, is_interleaved);
}

static td_value rotary_embedding(const td_onnx_call *call) {
  td_value x = with_heads(call, 0, "num_heads");
  td_size count = TD_SIZE(td_onnx_int(call, "rotary_embedding_dim", 0));
  if (td_size_is(count, 0)) count = x->shape.dims[3];
  td_value y = td_onnx_rotate(call->graph, x, count, rotation_of(call));
  return call->inputs.items[0]->shape.rank == 3 ? td_join_heads(call->graph, y) : y;
}

const td_onnx_op td_onnx_attention_ops[] = {
    {"Attention", 23, 3, attention},
    {"ai.onnx.preview.FlexAttention", 1, 3, flex_attention},
    {"RotaryEmbedding", 23, 3, rotary_embedding},
    {0},
};

// GroupQueryAttention and RotaryEmbedding, of which ONNX Runtime's model builder makes decoders.
//
// Each sequence of a batch has its own length, and its new keys go straight after its old ones.
// What follows from the lengths is built alike in every layer, and so is computed once in a run.
#include <inttypes.h>
#include <math.h>

#include "compiler/frontends/onnx/microsoft/standard.h"
#include "compiler/frontends/onnx/rotary.h"
#include "compiler/frontends/onnx/trace.h"
#include "compiler/frontends/positions.h"
#include "compiler/graph/attention.h"

enum {
  QUERIES,
  KEYS,
  VALUES,
  PAST_KEYS,
  PAST_VALUES,
  LAST_POSITIONS, // seqlens_k
  TOTAL_LENGTH,
  COSINES,
  SINES,
  POSITION_IDS,
  SCORE_BIAS,
  SINKS,
  QUERY_NORM = 14,
  KEY_NORM,
  REAL_STEPS, // query_seqlens
};

typedef struct {
  td_value heads[VALUES + 1]; // [batch, heads, steps, size]
  td_size steps, past_length, total_length;
  // [batch, 1]: where each sequence's new steps begin, how many are real, and the last of those.
  td_value starts, real_steps, lasts;
  td_value positions; // [batch, steps]
} layer;

static bool read_heads(const td_onnx_call *call, layer *self) {
  td_graph *graph = call->graph;
  int64_t heads = td_onnx_size(call, "num_heads", 0),
          groups = td_onnx_size(call, "kv_num_heads", 0), counts[] = {heads, groups, groups};
  if (heads % groups)
    td_graph_fail(graph, TD_INVALID, "%" PRId64 " heads do not make %" PRId64 " groups", heads,
                  groups);
  for (size_t i = QUERIES; i <= VALUES; i++) td_onnx_has_rank(call, i, 3, 3);
  if (graph->error) return false;
  bool is_packed = !td_onnx_input(call, KEYS) && !td_onnx_input(call, VALUES);
  td_value packed =
      is_packed ? td_split_heads(graph, call->inputs.items[QUERIES], heads + 2 * groups) : NULL;
  for (int64_t i = QUERIES, first = 0; i <= VALUES; first += counts[i++])
    self->heads[i] = packed ? td_slice(graph, packed, 1, TD_SIZE(first), TD_SIZE(first + counts[i]))
                            : td_split_heads(graph, td_onnx_required(call, (size_t)i), counts[i]);
  self->steps = self->heads[QUERIES]->shape.dims[2];
  return !graph->error;
}

// [batch, 1], as int64.
static td_value for_each_sequence(const td_onnx_call *call, size_t index, td_size batch) {
  td_value x = td_onnx_required(call, index);
  if (!td_require_equal(td_dims_elements(&x->shape), batch))
    return td_graph_fail(call->graph, TD_INVALID, "input %zu is %s, but the batch has %s sequences",
                         index, td_dims_format(&x->shape).text, td_size_format(batch).text);
  return td_reshape(call->graph, td_cast_to(call->graph, x, TD_I64), TD_DIMS(batch, 1));
}

static bool read_lengths(const td_onnx_call *call, layer *self) {
  td_graph *graph = call->graph;
  td_value past = td_onnx_input(call, PAST_KEYS);
  if (!past != !td_onnx_input(call, PAST_VALUES))
    td_graph_fail(graph, TD_INVALID, "past_key and past_value must be given together");
  td_onnx_required(call, TOTAL_LENGTH);
  if (!td_onnx_has_rank(call, PAST_KEYS, 4, 4) || !td_onnx_has_rank(call, PAST_VALUES, 4, 4))
    return false;
  self->past_length = past ? past->shape.dims[2] : TD_SIZE(0);
  self->total_length = td_onnx_size_input(call, TOTAL_LENGTH, TD_SIZE(0));
  td_size batch = self->heads[QUERIES]->shape.dims[0];
  self->lasts = for_each_sequence(call, LAST_POSITIONS, batch);
  td_value ends = td_number_op(graph, "add", self->lasts, 1);
  // A prompt that is shorter than the steps is padded at its end.
  self->real_steps = td_onnx_input(call, REAL_STEPS)
                         ? for_each_sequence(call, REAL_STEPS, batch)
                         : td_size_op(graph, "minimum", ends, self->steps);
  self->starts = td_minus(graph, ends, self->real_steps);
  self->positions = td_plus(graph, self->starts, td_iota(graph, self->steps));
  return !graph->error;
}

static void check_lengths(const td_onnx_call *call, const layer *self) {
  td_graph *graph = call->graph;
  td_value fit =
      td_binary_op(graph, "logical_and",
                   td_between(graph, self->lasts, TD_SIZE(0), td_size_sub(self->total_length, 1)),
                   td_between(graph, self->starts, TD_SIZE(0), self->past_length));
  fit = td_binary_op(graph, "logical_and", fit,
                     td_between(graph, self->real_steps, TD_SIZE(0), self->steps));
  td_onnx_require(call, fit,
                  "a sequence's length, as seqlens_k or the attention mask gives it, is 0, or more "
                  "than the total length, or more than the past and the new steps together");
}

static void normalize_heads(const td_onnx_call *call, layer *self) {
  static const char *const epsilons[] = {"q_norm_epsilon", "k_norm_epsilon"};
  double common = td_onnx_real(call, "qk_norm_epsilon", 1e-6);
  for (size_t i = QUERIES; i <= KEYS; i++) {
    double epsilon = td_onnx_real(call, epsilons[i], common);
    if (td_onnx_input(call, QUERY_NORM) || td_onnx_input(call, KEY_NORM))
      self->heads[i] =
          *td_onnx_standard(call, "RMSNormalization",
                            TD_VALUES(self->heads[i], td_onnx_required(call, QUERY_NORM + i)),
                            TD_ONNX_ATTR("epsilon", .real = epsilon));
  }
}

// Steps of padding stay at the last real one.
static td_value real_positions(td_graph *graph, const layer *self) {
  return td_binary_op(graph, "minimum", self->positions, self->lasts);
}

// [1, steps]: counted on from the first element of `ids`.
static td_value counted_from(td_graph *graph, td_value ids, td_size steps) {
  td_value first = td_slice(graph, td_flatten(graph, ids), 0, TD_SIZE(0), TD_SIZE(1));
  return td_along_axis(graph, td_plus(graph, first, td_iota(graph, steps)), 1, 2);
}

// In a first prompt only the first of the position ids counts.
static td_value stated_positions(const td_onnx_call *call, const layer *self, td_value ids) {
  td_graph *graph = call->graph;
  if (!td_onnx_has_rank(call, POSITION_IDS, 2, 2) || td_onnx_input(call, REAL_STEPS)) return ids;
  td_value is_first =
      td_size_op(graph, "equal", td_size_scalar(graph, self->total_length), self->steps);
  return td_where(graph, is_first, counted_from(graph, ids, self->steps), ids);
}

static void rotate_heads(const td_onnx_call *call, layer *self) {
  td_graph *graph = call->graph;
  bool is_interleaved = td_onnx_int(call, "rotary_interleaved", 0) == 1;
  td_value ids = td_onnx_input(call, POSITION_IDS);
  for (size_t i = COSINES; i <= SINES; i++) td_onnx_input(call, i);
  if (td_onnx_int(call, "do_rotary", 0) != 1) return;
  td_value positions = ids ? stated_positions(call, self, ids) : self->positions;
  td_onnx_rotation rotation = td_onnx_rotation_at(call, COSINES, positions, is_interleaved);
  td_onnx_check_positions(call, COSINES, ids ? positions : self->lasts, false);
  td_size count = td_size_mul(rotation.cosines->shape.dims[2], 2);
  for (int i = QUERIES; i <= KEYS; i++)
    if (!td_size_is(self->heads[i]->shape.dims[2], 0))
      self->heads[i] = td_onnx_rotate(graph, self->heads[i], count, rotation);
}

// Whether every sequence's new steps follow all of the past, so that the present is a plain
// concatenation. A cache of free length is assumed to grow so. A request with padding in its past,
// or room to spare, then gets a program for its shapes, in which the length is fixed.
static bool appends(td_graph *graph, const layer *self) {
  td_size joined = td_size_add(self->past_length, self->steps);
  if (td_size_is_fixed(self->past_length))
    return td_size_is(self->past_length, 0) && td_size_is(self->total_length, joined);
  td_value is_short = td_size_op(graph, "less", self->starts, self->past_length);
  td_value padded = td_cast_to(graph, td_unary_op(graph, "any", is_short), TD_I64);
  return td_assume_equal(self->total_length, joined) &&
         td_assume_equal(td_size_in_value(graph, padded), 0);
}

// Each sequence's own past, then its new steps, then zeros.
static td_value placed(td_graph *graph, const layer *self, td_value joined) {
  td_dims shape = joined->shape;
  shape.dims[2] = td_size_max(self->past_length, self->total_length);
  td_value rows = td_along_axis(graph, td_iota(graph, shape.dims[2]), 2, 4),
           steps =
               td_minus(graph, rows, td_along_axis(graph, td_flatten(graph, self->starts), 0, 4));
  td_value sources = td_where(graph, td_number_op(graph, "less", steps, 0), rows,
                              td_size_op(graph, "add", steps, self->past_length));
  return td_where(graph, td_size_op(graph, "less", steps, self->steps),
                  td_gather_along(graph, joined, td_broadcast_to(graph, sources, shape), 2),
                  td_scalar_like(graph, joined, 0));
}

static td_value present(const td_onnx_call *call, const layer *self, int operand) {
  td_graph *graph = call->graph;
  td_value past = td_onnx_input(call, (size_t)(PAST_KEYS + operand - KEYS)),
           x = self->heads[operand];
  if (graph->error) return x;
  // A layer without keys of its own reads another's cache.
  if (past && td_size_is(x->shape.dims[2], 0) &&
      td_require_at_most(self->total_length, self->past_length))
    return past;
  if (!td_require_equal(x->shape.dims[2], self->steps))
    return td_graph_fail(graph, TD_INVALID, "there are %s queries, but input %d has %s steps",
                         td_size_format(self->steps).text, operand,
                         td_size_format(x->shape.dims[2]).text);
  if (past) x = td_concatenate(graph, TD_VALUES(past, x), 2);
  return appends(graph, self) ? x : placed(graph, self, x);
}

// With sliding_window_cache the past is a buffer that holds the newest positions. One that has the
// whole past and no room is left to grow instead, since attention reads only the window anyway.
static bool slides(const td_onnx_call *call, const layer *self) {
  int64_t window = td_onnx_int(call, "local_window_size", -1);
  if (td_onnx_int(call, "sliding_window_cache", 0) != 1) return false;
  if (window < 1 || td_onnx_input(call, SCORE_BIAS) ||
      td_size_is(self->heads[KEYS]->shape.dims[2], 0))
    td_graph_fail(call->graph, TD_UNSUPPORTED,
                  "sliding_window_cache is not supported with attention_bias, or without a window "
                  "or new keys");
  return !call->graph->error && td_size_is_fixed(self->past_length) &&
         td_size_at_most(window, self->past_length) &&
         !td_size_is(self->total_length, td_size_add(self->past_length, self->steps));
}

// How many positions have left such a buffer. When it is full, all go that no window will need.
static td_value evicted(const td_onnx_call *call, const layer *self, td_value length) {
  td_graph *graph = call->graph;
  td_size at_once = td_size_sub(self->past_length, td_onnx_int(call, "local_window_size", 1) - 1);
  td_value spare = td_number_op(
      graph, "minimum", td_minus(graph, td_size_scalar(graph, self->past_length), length), 0);
  return td_size_op(graph, "multiply", td_size_op(graph, "floor_divide", spare, at_once),
                    td_size_sub(0, at_once));
}

// Counts positions from the start of the buffer, and makes room after it for the new steps. Returns
// how many rows must then leave each sequence's buffer.
static td_value enter_buffer(const td_onnx_call *call, layer *self) {
  td_graph *graph = call->graph;
  td_value before = evicted(call, self, self->starts),
           after = evicted(call, self, td_number_op(graph, "add", self->lasts, 1));
  self->starts = td_minus(graph, self->starts, before);
  self->lasts = td_minus(graph, self->lasts, before);
  self->positions = td_minus(graph, self->positions, before);
  self->total_length = td_size_add(self->past_length, self->steps);
  return td_minus(graph, after, before);
}

static td_value without_oldest(td_graph *graph, const layer *self, td_value x, td_value counts) {
  td_dims shape = x->shape;
  shape.dims[2] = self->past_length;
  td_value sources = td_plus(graph, td_along_axis(graph, td_iota(graph, shape.dims[2]), 2, 4),
                             td_along_axis(graph, td_flatten(graph, counts), 0, 4));
  return td_gather_along(graph, x, td_broadcast_to(graph, sources, shape), 2);
}

// A sink is one more score in each row, whose weight is dropped.
static td_value attend_with_sinks(td_graph *graph, td_values inputs, td_attrs attrs,
                                  td_value sinks) {
  td_value scores = td_spell_out_attention(graph, inputs, attrs).masked;
  td_dims column = scores->shape;
  column.dims[3] = TD_SIZE(1);
  sinks =
      sinks ? td_broadcast_to(
                  graph, td_along_axis(graph, td_cast_to(graph, sinks, scores->type), 1, 4), column)
            : td_full(graph, scores->type, column, 0);
  td_value weights =
      td_unary_op(graph, "nn.softmax", td_concatenate(graph, TD_VALUES(scores, sinks), 3));
  td_value y =
      td_shared_product(graph, td_slice(graph, weights, 3, TD_SIZE(0), scores->shape.dims[3]),
                        td_cast_to(graph, inputs.items[VALUES], scores->type));
  return td_cast_to(graph, y, inputs.items[QUERIES]->type);
}

// The bias covers the total length, which a cache with room to spare exceeds.
static td_value score_bias(const td_onnx_call *call, const layer *self, td_size key_count) {
  td_value bias = td_onnx_input(call, SCORE_BIAS);
  if (!td_onnx_has_rank(call, SCORE_BIAS, 4, 4)) return bias;
  if (!td_require_equal(bias->shape.dims[3], self->total_length))
    return td_graph_fail(
        call->graph, TD_INVALID, "attention_bias is %s, but the total length is %s",
        td_dims_format(&bias->shape).text, td_size_format(self->total_length).text);
  td_size spare = td_size_sub(key_count, self->total_length);
  return td_size_is(spare, 0) ? bias : td_pad_axis(call->graph, bias, 3, TD_SIZE(0), spare, 0);
}

static td_value attend(const td_onnx_call *call, const layer *self, td_value keys,
                       td_value values) {
  td_graph *graph = call->graph;
  td_value queries = self->heads[QUERIES], sinks = td_onnx_input(call, SINKS);
  bool is_causal = td_onnx_int(call, "causal", 1),
       is_smooth = td_onnx_int(call, "smooth_softmax", 0) == 1;
  int64_t window = td_onnx_int(call, "local_window_size", -1);
  if (window == 0 || window < -1 || (window > 0 && !is_causal))
    td_graph_fail(graph, TD_INVALID, "local_window_size cannot be %" PRId64 "%s", window,
                  is_causal ? "" : " unless it is causal");
  if (!td_onnx_has_rank(call, SINKS, 1, 1)) return queries;
  td_values inputs = {0};
  TD_PUSH(graph->arena, &inputs, queries);
  TD_PUSH(graph->arena, &inputs, keys);
  TD_PUSH(graph->arena, &inputs, values);
  if (td_onnx_input(call, SCORE_BIAS))
    TD_PUSH(graph->arena, &inputs, score_bias(call, self, keys->shape.dims[2]));
  td_value newest = is_causal ? real_positions(graph, self) : self->lasts;
  TD_PUSH(graph->arena, &inputs,
          td_reshape(graph, newest, TD_DIMS(newest->shape.dims[0], 1, newest->shape.dims[1], 1)));
  double scale = td_onnx_real(call, "scale", 0);
  if (scale == 0)
    scale = 1 / sqrt((double)td_fixed(graph, "the size of a head", queries->shape.dims[3]));
  // The window counts the query's own step.
  td_attrs attrs = TD_ATTRS(
      TD_REAL("scale", scale), TD_REAL("softcap", fmax(td_onnx_real(call, "softcap", 0), 0)),
      TD_INT("left_window", window > 0 ? window - 1 : -1), TD_INT("right_window", 0));
  return sinks || is_smooth ? attend_with_sinks(graph, inputs, attrs, sinks)
                            : td_apply(graph, "nn.attention", inputs, attrs);
}

static td_value group_query_attention(const td_onnx_call *call) {
  td_onnx_refuse_if_set(call, "qk_output");
  TD_ONNX_CHOICE(call, "k_quant_type", "NONE");
  TD_ONNX_CHOICE(call, "v_quant_type", "NONE");
  td_onnx_refuse_if_set(call, "kv_cache_bit_width");
  layer self;
  if (!read_heads(call, &self) || !read_lengths(call, &self)) return call->inputs.items[QUERIES];
  normalize_heads(call, &self);
  rotate_heads(call, &self);
  td_value leaving = slides(call, &self) ? enter_buffer(call, &self) : NULL;
  check_lengths(call, &self);
  td_value keys = call->outputs[KEYS] = present(call, &self, KEYS),
           values = call->outputs[VALUES] = present(call, &self, VALUES);
  for (int i = KEYS; i <= VALUES && leaving; i++)
    call->outputs[i] = without_oldest(call->graph, &self, call->outputs[i], leaving);
  return td_join_heads(call->graph, attend(call, &self, keys, values));
}

static td_value rotary_embedding(const td_onnx_call *call) {
  enum { X, IDS, TABLES };
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[X], ids = call->inputs.items[IDS];
  td_onnx_refuse_if_set(call, "is_packed_batching");
  TD_ONNX_IGNORE(call, "scale"); // ONNX Runtime never applies it
  if (!td_onnx_has_rank(call, X, 3, 4) || !td_onnx_has_rank(call, IDS, 0, 2) ||
      !td_onnx_has_rank(call, TABLES, 2, 2))
    return x;
  bool is_split = x->shape.rank == 4;
  int64_t heads = td_onnx_int(call, "num_heads", 0) ? td_onnx_size(call, "num_heads", 0) : 0;
  td_size count = TD_SIZE(td_onnx_int(call, "rotary_embedding_dim", 0));
  // Unless it is stated how much is rotated, that is a whole head.
  if (td_size_is(count, 0) && !is_split) {
    td_size size = td_size_mul(call->inputs.items[TABLES]->shape.dims[1], 2);
    heads = td_fixed(graph, "the number of heads", td_size_div(x->shape.dims[2], size));
  }
  if (!is_split && heads < 1)
    return td_graph_fail(graph, TD_INVALID, "num_heads is missing, or the tables are too wide");
  if (!is_split) x = td_split_heads(graph, x, heads);
  if (td_size_is(count, 0)) count = x->shape.dims[3];
  if (ids->shape.rank < 2 && !td_require_equal(td_dims_elements(&ids->shape), 1))
    return td_graph_fail(graph, TD_INVALID, "position_ids must be one number, or a matrix");
  if (ids->shape.rank < 2) ids = counted_from(graph, ids, x->shape.dims[2]);
  td_onnx_check_positions(call, TABLES, ids, false);
  bool is_interleaved = td_onnx_int(call, "interleaved", 0) == 1;
  x = td_onnx_rotate(graph, x, count, td_onnx_rotation_at(call, TABLES, ids, is_interleaved));
  return is_split ? x : td_join_heads(graph, x);
}

const td_onnx_op td_onnx_decoder_ops[] = {
    {"com.microsoft.GroupQueryAttention", 1, 1, group_query_attention},
    {"com.microsoft.RotaryEmbedding", 1, 4, rotary_embedding},
    {0},
};

// The normalisations of a transformer, with the sums that ONNX Runtime's optimiser joins to them.
#include "compiler/frontends/onnx/microsoft/standard.h"
#include "compiler/frontends/onnx/trace.h"
#include "compiler/frontends/positions.h"

static double epsilon_of(const td_onnx_call *call) { return td_onnx_real(call, "epsilon", 1e-12); }

// By the standard operator `op`, along the last axis. The bias may be NULL.
static td_value normalize(const td_onnx_call *call, const char *op, td_value x, td_value scale,
                          td_value bias) {
  return *td_onnx_standard(call, op, TD_VALUES(x, scale, bias),
                           TD_ONNX_ATTR("epsilon", .real = epsilon_of(call)));
}

// `core` is the standard operator. That which takes no mean has no bias of its own either.
static td_value skip_norm(const td_onnx_call *call) {
  enum { X, SKIP, SCALE };
  enum { MEAN = 1, INVERSE_DEVIATION, SUM };
  td_graph *graph = call->graph;
  const td_value *in = call->inputs.items;
  bool centres = td_streq(call->core, "LayerNormalization");
  td_value shift = centres ? td_onnx_input(call, SCALE + 1) : NULL;
  // The bias goes first, and so joins the product that it was taken from.
  td_value sum = call->outputs[SUM] =
      td_plus(graph, td_onnx_plus_input(call, in[X], SCALE + 1 + centres), in[SKIP]);
  int rank = sum->shape.rank;
  if ((td_onnx_wants(call, MEAN) || td_onnx_wants(call, INVERSE_DEVIATION)) &&
      td_onnx_has_rank(call, X, 1, TD_MAX_RANK)) {
    td_value x = td_cast_to(graph, sum, TD_F32),
             mean = td_reduce_range(graph, "mean", x, rank - 1, rank);
    call->outputs[MEAN] = centres ? mean : td_full(graph, TD_F32, mean->shape, 0);
    x = td_minus(graph, x, call->outputs[MEAN]);
    td_value variance = td_reduce_range(graph, "mean", td_times(graph, x, x), rank - 1, rank);
    call->outputs[INVERSE_DEVIATION] =
        td_unary_op(graph, "rsqrt", td_number_op(graph, "add", variance, epsilon_of(call)));
  }
  return normalize(call, call->core, sum, in[SCALE], shift);
}

static td_value simplified_norm(const td_onnx_call *call) {
  return td_onnx_import_as(call, "RMSNormalization", TD_ONNX_LAST_OPSET, call->inputs);
}

enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
// The quantised form has no position ids. From there on it has a scale for each of the five
// weights, and then a zero point for each.
enum { SCALES = POSITION_IDS, WEIGHTS = MASK - WORDS };

static bool is_quantized(const td_onnx_call *call) { return call->core != NULL; }

// `values` are the weights in input `index`, or some of them.
static td_value as_reals(const td_onnx_call *call, td_value values, size_t index) {
  if (!is_quantized(call)) return values;
  td_value scale = td_onnx_required(call, SCALES + index - WORDS);
  return td_apply(
      call->graph, "qnn.dequantize",
      TD_VALUES(values, scale, td_onnx_required(call, SCALES + WEIGHTS + index - WORDS)),
      TD_NO_ATTRS);
}

static td_value look_up(const td_onnx_call *call, size_t index, td_value ids) {
  td_graph *graph = call->graph;
  td_value table = td_onnx_required(call, index);
  if (!td_onnx_has_rank(call, index, 2, 2)) return table;
  td_size rows = table->shape.dims[0];
  td_onnx_require(call, td_between(graph, ids, TD_SIZE(0), td_size_sub(rows, 1)),
                  "an index is outside [0, %s)", td_size_format(rows).text);
  return as_reals(call, td_take_from(graph, table, ids, 0), index);
}

// How many tokens of each sequence are not masked.
static td_value unmasked_counts(const td_onnx_call *call, td_size batch) {
  td_graph *graph = call->graph;
  td_value mask = td_onnx_input(call, MASK);
  TD_ONNX_IGNORE(call, "mask_index_type"); // whether the counts are wanted, which the node shows
  if (!mask) return td_full(graph, TD_I32, TD_DIMS(batch), 0);
  td_value is_kept = td_cast_to(graph, td_number_op(graph, "equal", mask, 1), TD_I32);
  return td_apply(graph, "sum", TD_VALUES(is_kept), TD_ATTRS(TD_INT("axis", 1)));
}

static td_value embed_norm(const td_onnx_call *call) {
  enum { COUNTS = 1, SUM };
  td_graph *graph = call->graph;
  td_value ids = call->inputs.items[WORD_IDS], segments = td_onnx_input(call, SEGMENT_IDS),
           positions = is_quantized(call) ? NULL : td_onnx_input(call, POSITION_IDS);
  if (!td_onnx_has_rank(call, WORD_IDS, 2, 2)) return ids;
  td_value sum = look_up(call, WORDS, ids);
  sum =
      td_plus(graph, sum,
              look_up(call, POSITIONS, positions ? positions : td_iota(graph, ids->shape.dims[1])));
  if (segments) sum = td_plus(graph, sum, look_up(call, SEGMENTS, segments));
  call->outputs[COUNTS] = unmasked_counts(call, ids->shape.dims[0]);
  call->outputs[SUM] = sum;
  td_value scale = as_reals(call, td_onnx_required(call, GAMMA), GAMMA);
  return normalize(call, "LayerNormalization", sum, scale,
                   as_reals(call, td_onnx_required(call, BETA), BETA));
}

const td_onnx_op td_onnx_fused_norm_ops[] = {
    {"com.microsoft.SkipLayerNormalization", 1, 3, skip_norm, "LayerNormalization"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, 3, skip_norm, "RMSNormalization"},
    {"SimplifiedLayerNormalization", 1, 2, simplified_norm}, // ONNX Runtime's, despite its domain
    {"com.microsoft.EmbedLayerNormalization", 1, 1, embed_norm},
    {"com.microsoft.QEmbedLayerNormalization", 1, 1, embed_norm, "quantized"},
    {0},
};

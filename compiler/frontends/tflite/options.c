#include "compiler/frontends/tflite/options.h"

#include "base/memory.h"
#include "base/text.h"
#include "compiler/frontends/tflite/flexbuffer.h"

// The fields of an Operator. Options are a union, whose type stands in the field before it.
enum { OPTIONS = 4, CUSTOM_OPTIONS, CUSTOM_FORMAT, DISTANT_CUSTOM_OPTIONS = 9 };
enum { MORE_OPTIONS = 12, OPERATOR_FIELDS = 14 };

// Where the options are: a member of BuiltinOptions, or one of these.
enum { IN_MORE_OPTIONS = 256, FLEXBUFFER = 512, STRUCT };

typedef enum {
  // No result depends on it: it repeats what the operands show, or promises something about them,
  // or chooses how LiteRT rounds where we compute in float32.
  HINT,
  BYTE,
  INT,
  LONG,
  FLOAT,
  STRING,
  BYTES,
  INTS,
  LONGS,
  FLOATS
} field_kind;

typedef struct {
  const char *name;
  field_kind kind;
} field;

#define FIELDS(...) (const field[]){__VA_ARGS__}, sizeof((field[]){__VA_ARGS__}) / sizeof(field)
// clang-format off
#define ACTIVATION {"fused_activation_function", BYTE}
#define ASYMMETRIC {"asymmetric_quantize_inputs", HINT}
#define BIAS_TYPE {"quantized_bias_type", HINT}
#define STRIDES {"padding", BYTE}, {"stride_w", INT}, {"stride_h", INT}
#define DILATIONS {"dilation_w_factor", INT}, {"dilation_h_factor", INT}
#define POOL STRIDES, {"filter_width", INT}, {"filter_height", INT}, ACTIVATION
#define CLIPS ACTIVATION, {"cell_clip", FLOAT}, {"proj_clip", FLOAT}
#define TIME_MAJOR {"time_major", BYTE}
#define SAMPLING {"align_corners", BYTE}, {"half_pixel_centers", BYTE}
#define CONV_3D FIELDS({"padding", BYTE}, {"stride_d", INT}, {"stride_w", INT}, {"stride_h", INT}, \
                       ACTIVATION, {"dilation_d_factor", INT}, DILATIONS)
#define RANDOM 114, FIELDS({"seed", LONG}, {"seed2", LONG})
#define REDUCER 27, FIELDS({"keep_dims", BYTE})
#define MEDIAPIPE_POOL FIELDS(POOL, {"computed", HINT}, {"computed", HINT}, {"computed", HINT}, \
                              {"computed", HINT})

// An operator without a row has no options.
static const struct layout {
  const char *op;
  int place;
  const field *fields;
  size_t count;
} layouts[] = {
    {"ADD", 11, FIELDS(ACTIVATION, {"pot_scale_int16", HINT})},
    {"ARG_MAX", 40, FIELDS({"output_type", HINT})},
    {"ARG_MIN", 57, FIELDS({"output_type", HINT})},
    {"AVERAGE_POOL_2D", 5, FIELDS(POOL)},
    {"BATCH_MATMUL", 101, FIELDS({"adj_x", BYTE}, {"adj_y", BYTE}, ASYMMETRIC)},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", 69,
     FIELDS(CLIPS, {"merge_outputs", BYTE}, TIME_MAJOR, ASYMMETRIC)},
    {"BIDIRECTIONAL_SEQUENCE_RNN", 70,
     FIELDS(TIME_MAJOR, ACTIVATION, {"merge_outputs", BYTE}, ASYMMETRIC)},
    {"BUCKETIZE", 115, FIELDS({"boundaries", FLOATS})},
    {"CALL_ONCE", 103, FIELDS({"init_subgraph_index", INT})},
    {"CAST", 37, FIELDS({"in_data_type", HINT}, {"out_data_type", HINT})},
    {"CONCATENATION", 10, FIELDS({"axis", INT}, ACTIVATION)},
    {"CONV_2D", 1, FIELDS(STRIDES, ACTIVATION, DILATIONS, BIAS_TYPE)},
    {"CONV_3D", 106, CONV_3D},
    {"CONV_3D_TRANSPOSE", 106, CONV_3D},
    {"CUMSUM", 102, FIELDS({"exclusive", BYTE}, {"reverse", BYTE})},
    {"DEPTHWISE_CONV_2D", 2, FIELDS(STRIDES, {"depth_multiplier", HINT}, ACTIVATION, DILATIONS)},
    {"DEPTH_TO_SPACE", 94, FIELDS({"block_size", INT})},
    {"DIV", 29, FIELDS(ACTIVATION)},
    {"FAKE_QUANT", 58,
     FIELDS({"min", FLOAT}, {"max", FLOAT}, {"num_bits", INT}, {"narrow_range", BYTE})},
    {"FULLY_CONNECTED", 8, FIELDS(ACTIVATION, {"weights_format", BYTE}, {"keep_num_dims", BYTE},
                                  ASYMMETRIC, BIAS_TYPE, {"quant_spec", BYTES})},
    {"GATHER", 23, FIELDS({"axis", INT}, {"batch_dims", INT})},
    {"GELU", 116, FIELDS({"approximate", BYTE})},
    {"IF", 92, FIELDS({"then_subgraph_index", INT}, {"else_subgraph_index", INT})},
    {"L2_NORMALIZATION", 12, FIELDS(ACTIVATION)},
    {"L2_POOL_2D", 5, FIELDS(POOL)},
    {"LEAKY_RELU", 75, FIELDS({"alpha", FLOAT})},
    {"LOCAL_RESPONSE_NORMALIZATION", 13,
     FIELDS({"radius", INT}, {"bias", FLOAT}, {"alpha", FLOAT}, {"beta", FLOAT})},
    {"LSTM", 14, FIELDS(CLIPS, {"kernel_type", BYTE}, ASYMMETRIC)},
    {"MAX_POOL_2D", 5, FIELDS(POOL)},
    {"MEAN", REDUCER},
    {"MIRROR_PAD", 77, FIELDS({"mode", BYTE})},
    {"MUL", 21, FIELDS(ACTIVATION)},
    {"MULTINOMIAL", RANDOM},
    {"ONE_HOT", 61, FIELDS({"axis", INT})},
    {"PACK", 59, FIELDS({"values_count", HINT}, {"axis", INT})},
    {"RANDOM_STANDARD_NORMAL", RANDOM},
    {"RANDOM_UNIFORM", RANDOM},
    {"REDUCE_ALL", REDUCER},
    {"REDUCE_ANY", REDUCER},
    {"REDUCE_MAX", REDUCER},
    {"REDUCE_MIN", REDUCER},
    {"REDUCE_PROD", REDUCER},
    {"RESHAPE", 17, FIELDS({"new_shape", INTS})},
    {"RESIZE_BILINEAR", 15, FIELDS({"new_height", HINT}, {"new_width", HINT}, SAMPLING)},
    {"RESIZE_NEAREST_NEIGHBOR", 74, FIELDS(SAMPLING)},
    {"REVERSE_SEQUENCE", 87, FIELDS({"seq_dim", INT}, {"batch_dim", INT})},
    {"RNN", 7, FIELDS(ACTIVATION, ASYMMETRIC)},
    {"SHAPE", 55, FIELDS({"out_type", HINT})},
    {"SOFTMAX", 9, FIELDS({"beta", FLOAT})},
    {"SPACE_TO_DEPTH", 19, FIELDS({"block_size", INT})},
    {"SPARSE_TO_DENSE", 50, FIELDS({"validate_indices", HINT})},
    {"SPLIT", 35, FIELDS({"num_splits", HINT})},
    {"SPLIT_V", 79, FIELDS({"num_splits", HINT})},
    {"SQUEEZE", 30, FIELDS({"squeeze_dims", INTS})},
    // A composite means what its decomposition does. The rest is for finding a faster kernel.
    {"STABLEHLO_COMPOSITE", IN_MORE_OPTIONS + 21,
     FIELDS({"name", HINT}, {"decomposition_subgraph_index", INT}, {"composite_attributes", HINT},
            {"composite_attributes_format", HINT}, {"version", HINT})},
    {"STABLEHLO_GATHER", IN_MORE_OPTIONS + 16,
     FIELDS({"offset_dims", LONGS}, {"collapsed_slice_dims", LONGS}, {"start_index_map", LONGS},
            {"index_vector_dim", LONG}, {"slice_sizes", LONGS}, {"indices_are_sorted", HINT})},
    {"STABLEHLO_PAD", IN_MORE_OPTIONS + 10,
     FIELDS({"edge_padding_low", LONGS}, {"edge_padding_high", LONGS}, {"interior_padding", LONGS})},
    {"STABLEHLO_REDUCE_WINDOW", IN_MORE_OPTIONS + 13,
     FIELDS({"window_dimensions", LONGS}, {"window_strides", LONGS}, {"base_dilations", LONGS},
            {"window_dilations", LONGS}, {"padding", LONGS}, {"body_subgraph_index", INT})},
    {"STABLEHLO_SCATTER", IN_MORE_OPTIONS + 7,
     FIELDS({"indices_are_sorted", HINT}, {"update_window_dims", LONGS},
            {"inserted_window_dims", LONGS}, {"scatter_dims_to_operand_dims", LONGS},
            {"index_vector_dim", LONG}, {"unique_indices", HINT},
            {"update_computation_subgraph_index", INT})},
    {"STRIDED_SLICE", 32, FIELDS({"begin_mask", INT}, {"end_mask", INT}, {"ellipsis_mask", INT},
                                 {"new_axis_mask", INT}, {"shrink_axis_mask", INT}, {"offset", BYTE})},
    {"SUB", 28, FIELDS(ACTIVATION, {"pot_scale_int16", HINT})},
    {"SUM", REDUCER},
    {"SVDF", 6, FIELDS({"rank", INT}, ACTIVATION, ASYMMETRIC)},
    {"TRANSPOSE_CONV", 49, FIELDS(STRIDES, ACTIVATION, BIAS_TYPE)},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", 71,
     FIELDS(CLIPS, TIME_MAJOR, ASYMMETRIC, {"diagonal_recurrent_tensors", BYTE})},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", 31, FIELDS(TIME_MAJOR, ACTIVATION, ASYMMETRIC)},
    {"UNIQUE", 80, FIELDS({"idx_out_type", HINT})},
    {"UNPACK", 64, FIELDS({"num", HINT}, {"axis", INT})},
    {"VAR_HANDLE", 111, FIELDS({"container", STRING}, {"shared_name", STRING})},
    {"WHILE", 93, FIELDS({"cond_subgraph_index", INT}, {"body_subgraph_index", INT})},
    {"custom AudioSpectrogram", FLEXBUFFER},
    {"custom Convolution2DTransposeBias", STRUCT, FIELDS(STRIDES)},
    {"custom MaxPoolingWithArgmax2D", STRUCT, MEDIAPIPE_POOL},
    {"custom MaxUnpooling2D", STRUCT, MEDIAPIPE_POOL},
    {"custom Mfcc", FLEXBUFFER},
    {"custom TFLite_Detection_PostProcess", FLEXBUFFER},
};
// clang-format on

typedef struct {
  td_arena *arena;
  struct layout layout;
  td_tflite_node *node;
} decoder;

static struct layout layout_of(const char *op) {
  for (size_t i = 0; i < TD_COUNT(layouts); i++)
    if (td_streq(layouts[i].op, op)) return layouts[i];
  return (struct layout){op};
}

static void note_unknown(const decoder *self, size_t position) {
  self->node->obstacle = td_arena_printf(self->arena, "option number %zu", position);
}

static td_attr one_integer(td_arena *arena, const char *name, int64_t value) {
  return TD_INTS(name, 1, td_arena_copy(arena, &value, sizeof value));
}

static td_attr read_list(td_arena *arena, const char *name, td_flat_table table, int position,
                         td_dtype type) {
  td_flat_vector items = td_flat_numbers(table, position, type);
  int64_t *ints = td_is_float(type) ? NULL : TD_NEW_ARRAY(arena, int64_t, items.count);
  double *reals = ints ? NULL : TD_NEW_ARRAY(arena, double, items.count);
  for (size_t i = 0; i < items.count; i++)
    if (ints) ints[i] = td_flat_number_at(items, type, i).integer;
    else reals[i] = td_flat_number_at(items, type, i).real;
  return (td_attr){name, items.count, ints, reals};
}

static td_attr read_field(td_arena *arena, field what, td_flat_table table, int position) {
  switch (what.kind) {
  case BYTE: return one_integer(arena, what.name, td_flat_int(table, position, TD_U8, 0));
  case INT: return one_integer(arena, what.name, td_flat_int(table, position, TD_I32, 0));
  case LONG: return one_integer(arena, what.name, td_flat_int(table, position, TD_I64, 0));
  case STRING: return TD_TEXT(what.name, td_flat_string(arena, table, position));
  case BYTES: return read_list(arena, what.name, table, position, TD_U8);
  case INTS: return read_list(arena, what.name, table, position, TD_I32);
  case LONGS: return read_list(arena, what.name, table, position, TD_I64);
  case FLOATS: return read_list(arena, what.name, table, position, TD_F32);
  default: {
    double value = td_flat_real(table, position);
    return (td_attr){what.name, 1, .reals = td_arena_copy(arena, &value, sizeof value)};
  }
  }
}

static void read_table(const decoder *self, td_flat_table node, int union_field, int first_place) {
  td_flat_table table = td_flat_child(node, union_field);
  bool is_expected =
      self->layout.place == first_place + td_flat_int(node, union_field - 1, TD_U8, 0);
  for (int i = td_flat_next_field(table, 0); i >= 0; i = td_flat_next_field(table, i + 1))
    if (!is_expected) self->node->obstacle = "the options of another operator";
    else if ((size_t)i >= self->layout.count) note_unknown(self, (size_t)i);
    else if (self->layout.fields[i].kind != HINT)
      TD_PUSH(self->arena, &self->node->options,
              read_field(self->arena, self->layout.fields[i], table, i));
}

// MediaPipe stores one of LiteRT's C structs. All their members have 32 bits, a zero stands for
// none, and the first is a padding, numbered from 1.
static void read_struct(const decoder *self, td_bytes bytes) {
  if (bytes.size < sizeof(int32_t) || !bytes.data[0])
    self->node->obstacle = "options with no padding";
  for (size_t i = 0; i < bytes.size / sizeof(int32_t) && !self->node->obstacle; i++) {
    int64_t value = td_load_scalar(TD_I32, bytes.data, (int64_t)i).integer;
    if (!value) continue;
    if (i >= self->layout.count) note_unknown(self, i);
    else if (self->layout.fields[i].kind != HINT)
      TD_PUSH(self->arena, &self->node->options,
              one_integer(self->arena, self->layout.fields[i].name, value - (i == 0)));
  }
}

// Names with an underscore in front are TensorFlow's notes to itself.
static void read_flexbuffer(const decoder *self, td_bytes bytes) {
  td_attrs all = {0};
  if (!td_flex_read_map(self->arena, bytes, &all))
    self->node->obstacle = "options that are no small FlexBuffer map";
  for (size_t i = 0; i < all.count; i++)
    if (all.items[i].name[0] != '_') TD_PUSH(self->arena, &self->node->options, all.items[i]);
}

static void read_custom_options(const decoder *self, td_flat_table node) {
  td_flat_vector vector = td_flat_numbers(node, CUSTOM_OPTIONS, TD_U8);
  td_bytes bytes = td_flat_range(node.reader, vector.at, vector.count);
  if (td_flat_int(node, DISTANT_CUSTOM_OPTIONS, TD_U64, 0) > 1 ||
      td_flat_int(node, CUSTOM_FORMAT, TD_U8, 0))
    self->node->obstacle = "custom options in another place or format";
  else if (self->layout.place == STRUCT) read_struct(self, bytes);
  else if (self->layout.place == FLEXBUFFER) read_flexbuffer(self, bytes);
  else if (bytes.size) self->node->obstacle = "custom options";
}

void td_tflite_read_options(td_arena *arena, td_flat_table table, td_tflite_node *node) {
  decoder self = {arena, layout_of(node->op), node};
  read_table(&self, table, OPTIONS, 0);
  read_table(&self, table, MORE_OPTIONS, IN_MORE_OPTIONS);
  read_custom_options(&self, table);
  int later = td_flat_next_field(table, OPERATOR_FIELDS);
  if (later >= 0) node->obstacle = td_arena_printf(arena, "field number %d of Operator", later);
}

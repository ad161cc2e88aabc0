// What the importer of one ONNX operator works with. docs/operators.md shows how to add one.
//
// The functions here record what they read. A node is refused if its importer leaves an attribute
// or an optional input unread, or an output unset: so read on every path, or use TD_ONNX_IGNORE.
#pragma once

#include "compiler/frontends/onnx/model.h"
#include "compiler/graph/size_values.h"

enum { TD_ONNX_LAST_OPSET = 29 };

typedef struct {
  td_graph *graph;
  const td_onnx_node *node;
  int64_t opset;
  const char *core;  // the table's word for rows that share an importer
  td_values inputs;  // an omitted one is NULL
  td_value *outputs; // for all but the first, which is returned
  const struct td_onnx_frame *frame;
  uint64_t *read_inputs; // of td_onnx_input_bit
} td_onnx_call;

// As min_inputs: any number but none, with none omitted.
#define TD_ONNX_ALL_INPUTS SIZE_MAX

// What an operator does with integers of 2 or 4 bits, which the graph holds in 8.
typedef enum {
  TD_ONNX_REFUSES,
  TD_ONNX_MOVES, // its result is as narrow as its first input
  TD_ONNX_READS, // its importer tells, by td_onnx_note, if its result is narrow
} td_onnx_narrow_use;

typedef struct {
  const char *name; // outside the default domain, "domain.Name", whose first opset is 1
  int first_opset;  // the newest row that is not above the model's opset is used
  size_t min_inputs;
  td_value (*import)(const td_onnx_call *);
  const char *core;
  // These have a bit for each input...
  unsigned deciding;   // whose values decide the graph's structure, and not only sizes
  unsigned shape_only; // whose values do not matter
  unsigned sequences;  // that may be a sequence
  unsigned sizing;     // whose values decide only sizes, and so can be left to the run
  td_onnx_narrow_use narrow;
} td_onnx_op;

// Each table ends with an empty row.
extern const td_onnx_op td_onnx_activation_ops[], td_onnx_attention_ops[], td_onnx_control_ops[],
    td_onnx_convolution_ops[], td_onnx_creation_ops[], td_onnx_image_ops[], td_onnx_indexing_ops[],
    td_onnx_legacy_ops[], td_onnx_math_ops[], td_onnx_movement_ops[], td_onnx_normalization_ops[],
    td_onnx_product_ops[], td_onnx_packing_ops[], td_onnx_pooling_ops[], td_onnx_quantized_ops[],
    td_onnx_random_ops[], td_onnx_recurrent_ops[], td_onnx_reduction_ops[], td_onnx_selection_ops[],
    td_onnx_sequence_ops[], td_onnx_shape_ops[], td_onnx_signal_ops[], td_onnx_state_ops[];
// Those in microsoft/ and ml/.
extern const td_onnx_op td_onnx_dynamic_ops[], td_onnx_early_ops[], td_onnx_fused_ops[],
    td_onnx_fused_attention_ops[], td_onnx_fused_norm_ops[], td_onnx_qlinear_ops[],
    td_onnx_block_ops[], td_onnx_decoder_ops[], td_onnx_feature_ops[], td_onnx_linear_ops[],
    td_onnx_tree_ops[];
// All of them, ended by NULL.
extern const td_onnx_op *const td_onnx_tables[];
const td_onnx_op *td_find_onnx_op(const char *name, int64_t opset);
// Hands the node, with its attributes but other inputs, to the importer of a default-domain
// operator.
td_value td_onnx_import_as(const td_onnx_call *call, const char *name, int64_t opset,
                           td_values inputs);

// The inputs of a long list share the last bit.
static inline uint64_t td_onnx_input_bit(size_t index) {
  return (uint64_t)1 << (index < 63 ? index : 63);
}
// NULL if it is omitted.
td_value td_onnx_input(const td_onnx_call *call, size_t index);
// An input that must be there, though one before it may be omitted.
td_value td_onnx_required(const td_onnx_call *call, size_t index);
// Whether the node names this output.
bool td_onnx_wants(const td_onnx_call *call, size_t index);
// False after a failure, here or earlier.
bool td_onnx_has_rank(const td_onnx_call *call, size_t index, int least, int most);
// A constant input with one element.
int64_t td_onnx_int_input(const td_onnx_call *call, size_t index, int64_t otherwise);
// The same for one that may be left to the run.
td_size td_onnx_size_input(const td_onnx_call *call, size_t index, td_size otherwise);

const td_onnx_attr *td_onnx_find_attr(const td_onnx_call *call, const char *name);
// For attributes, ended by NULL, that cannot change the result.
void td_onnx_ignore(const td_onnx_call *call, const char *const *names);
#define TD_ONNX_IGNORE(call, ...) td_onnx_ignore(call, (const char *[]){__VA_ARGS__, NULL})
int64_t td_onnx_int(const td_onnx_call *call, const char *name, int64_t otherwise);
// For an attribute that is supported only as 0.
void td_onnx_refuse_if_set(const td_onnx_call *call, const char *name);
// A size or a count, which must be in [1, 2^31). After a failure it gives 1.
int64_t td_onnx_size(const td_onnx_call *call, const char *name, int64_t otherwise);
double td_onnx_real(const td_onnx_call *call, const char *name, double otherwise);
// A list of floats, as a vector. NULL if it is absent.
td_value td_onnx_reals(const td_onnx_call *call, const char *name);
const char *td_onnx_text(const td_onnx_call *call, const char *name, const char *otherwise);
// Which of the words, ended by NULL, an attribute is, in any case. The first is the default.
int td_onnx_choice(const td_onnx_call *call, const char *name, const char *const *words);
#define TD_ONNX_CHOICE(call, name, ...)                                                            \
  td_onnx_choice(call, name, (const char *[]){__VA_ARGS__, NULL})
td_dtype td_onnx_type(const td_onnx_call *call, const char *name, td_dtype otherwise);
// A list that is an attribute in older opsets and input `index` in newer ones. False if it is
// neither.
bool td_onnx_list(const td_onnx_call *call, const char *name, size_t index, td_ints *out);
bool td_onnx_sizes(const td_onnx_call *call, const char *name, size_t index, td_sizes *out);
// Such a list of axes, resolved and distinct. If there is none, it is all of them.
td_ints td_onnx_axes(const td_onnx_call *call, const char *name, size_t index, int rank);
// Resolves a negative axis. After a failure it gives 0.
int td_onnx_axis(const td_onnx_call *call, int64_t axis, int rank);
// The shape that an input, or a required attribute, gives.
td_dims td_onnx_shape_input(const td_onnx_call *call, size_t index);
td_dims td_onnx_shape_attr(const td_onnx_call *call, const char *name);

// A sparse tensor is filled in.
td_value td_onnx_literal(td_graph *graph, const td_onnx_tensor *tensor);
// Broadcasts `x` with the shape that `dims` holds.
td_value td_onnx_expand(td_graph *graph, td_value x, td_value dims);
// Rounds towards zero, as C does.
td_size td_onnx_quotient(td_size dividend, int64_t divisor);
// float16 as float32, for operators of several steps, and any other type as it is.
td_value td_onnx_widened(td_graph *graph, td_value x);
// Applies `core` ("nn.conv" becomes "nn.conv2d") with the node's strides, pads, dilations and
// group.
td_value td_onnx_convolve(const td_onnx_call *call, const char *core, td_value weights,
                          td_values inputs, td_attrs more);
// Imports a recurrent layer, whose core operator gets `more` attributes. Unless it is NULL,
// `project` multiplies the input, [steps, batch, features], by one direction's weights.
typedef td_value (*td_onnx_projection)(const td_onnx_call *call, td_value x, int64_t direction);
td_value td_onnx_recur(const td_onnx_call *call, td_onnx_projection project, td_attrs more);

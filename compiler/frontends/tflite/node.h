// What the importer of one TFLite operator works with. An option or an optional input that the node
// has and its importer did not ask for is refused, and so is an output that it did not set.
#pragma once

#include "compiler/frontends/tflite/tracer.h"

typedef struct td_tflite_op td_tflite_op;

typedef struct {
  td_graph *graph;
  const td_tflite_node *node;
  const td_tflite_op *op;
  td_tflite_tracer *tracer;
  td_values inputs;  // an omitted one is NULL
  td_value *outputs; // for all but the first, which is returned
  bool *inputs_read, *options_read;
} td_tflite_call;

typedef td_value (*td_tflite_importer)(const td_tflite_call *);

struct td_tflite_op {
  const char *name;
  size_t min_inputs;
  td_tflite_importer import;
  // Takes its place if an operand or the result is quantised. Without one, `import` gets the
  // integers, which suits an operator that only moves or compares them.
  td_tflite_importer import_quantized;
  const char *core; // the table's word for rows that share an importer
};

// Each table ends with an empty row. The last is for nodes that have a complex tensor.
extern const td_tflite_op td_tflite_activation_ops[], td_tflite_audio_ops[],
    td_tflite_creation_ops[], td_tflite_detection_ops[], td_tflite_indexing_ops[],
    td_tflite_layer_ops[], td_tflite_math_ops[], td_tflite_pooling_ops[], td_tflite_product_ops[],
    td_tflite_recurrent_ops[], td_tflite_reduction_ops[], td_tflite_slice_ops[],
    td_tflite_stablehlo_ops[], td_tflite_tensor_ops[], td_tflite_control_ops[],
    td_tflite_complex_ops[];
const td_tflite_op *td_find_tflite_op(const char *name, bool is_complex);

// The importer of a row whose `core` takes the required inputs and no attributes.
td_value td_tflite_direct(const td_tflite_call *call);
// Fails on the first option or input that nothing has asked for.
void td_tflite_refuse_unread(const td_tflite_call *call);

// Both are NULL for an input that is omitted.
td_value td_tflite_input(const td_tflite_call *call, size_t index);
const td_tflite_tensor *td_tflite_operand(const td_tflite_call *call, size_t index);
static inline const td_tflite_tensor *td_tflite_result(const td_tflite_call *call) {
  return call->node->outputs.items[0];
}

// Options, by their names in options.c. Integers are within 32 bits.
const td_attr *td_tflite_option(const td_tflite_call *call, const char *name);
int64_t td_tflite_int(const td_tflite_call *call, const char *name, int64_t otherwise);
td_ints td_tflite_ints(const td_tflite_call *call, const char *name);
// A custom operator's numbers are all real. NAN as `otherwise` makes one required.
double td_tflite_real(const td_tflite_call *call, const char *name, double otherwise);
// Such a number that is positive, and small. After a failure it gives 1.
int64_t td_tflite_count(const td_tflite_call *call, const char *name, double otherwise);
// The subgraph that an option numbers. After a failure it is NULL.
const td_tflite_graph *td_tflite_subgraph(const td_tflite_call *call, const char *name);

// A constant input that has exactly `count` integers. After a failure they are zeros.
const int64_t *td_tflite_constants(const td_tflite_call *call, size_t index, size_t count);
// The same for an input that may be left to the run.
const td_size *td_tflite_sizes(const td_tflite_call *call, size_t index, size_t count);
td_dims td_tflite_shape_in(const td_tflite_call *call, size_t index);
// A list with at most an item for each axis that a tensor can have.
td_shape td_tflite_short_list(const td_tflite_call *call, td_ints items);
// Resolves a negative axis. After a failure it gives 0.
int td_tflite_axis(const td_tflite_call *call, int64_t axis, int rank);
bool td_tflite_check_rank(const td_tflite_call *call, size_t index, int rank);
// The model is refused, or else a request fails, unless `holds` is true everywhere.
void td_tflite_require(const td_tflite_call *call, td_value holds, const char *message);

// The nearest integers in [0, most].
td_value td_tflite_held_within(td_graph *graph, td_value x, td_size most);
// The same bits, as another type of the same width.
td_value td_tflite_with_bits_of(td_graph *graph, td_value x, td_dtype type);

enum { TD_TFLITE_LINEAR, TD_TFLITE_RELU, TD_TFLITE_RELU_N1_TO_1, TD_TFLITE_RELU6, TD_TFLITE_TANH };
// Applies the operator's fused activation to its result.
td_value td_tflite_activate(const td_tflite_call *call, td_value result);
// Limits the result to an interval of real numbers, whether it is quantised or not.
td_value td_tflite_clamp(const td_tflite_call *call, td_value result, float low, float high);

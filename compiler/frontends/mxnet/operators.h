// MXNet's operators. Relay's descend from them, so they are defined in the same way, and read their
// attributes with the same functions.
#pragma once

#include "compiler/frontends/relay/call.h"

// The type of a result, from the attributes and the types of the first two operands.
typedef td_dtype td_mxnet_type_rule(const td_attrs *, const td_dtype *operands, size_t output);

typedef struct {
  td_relay_op definition;
  const char *attrs;        // all that it may have: see td_mxnet_check_attr
  td_mxnet_type_rule *type; // if absent, that of the first operand
  bool has_weights;         // each variable after its first operand must be in the params file
  bool has_label;           // a second operand, which only training reads
  bool needs_axis;          // it has a default, so it may be left out, but not be None
  bool numbers_outputs;     // they are called NAME_output0 and so on
} td_mxnet_op;

// Each table ends with an empty row.
extern const td_mxnet_op td_mxnet_layer_ops[], td_mxnet_normalization_ops[], td_mxnet_math_ops[],
    td_mxnet_reduction_ops[], td_mxnet_movement_ops[], td_mxnet_indexing_ops[],
    td_mxnet_image_ops[], td_mxnet_detection_ops[], td_mxnet_multibox_ops[];

// By any of its names. NULL if it is not supported.
const td_mxnet_op *td_mxnet_find_op(const char *name);
td_dtype td_mxnet_result_type(const td_mxnet_op *op, const td_attrs *attrs,
                              const td_dtype *operands, size_t output);
// Results that exist only in training are left out.
td_values td_mxnet_apply(td_graph *graph, const td_mxnet_op *op, td_values operands,
                         td_attrs attrs);

// For the definitions.
#define TD_MXNET_DTYPE "dtype=float16|float32|float64|int8|int32|int64|uint8|bool"
// The attribute dtype, which defaults to float32 in the first, and to the operand's in the second.
td_mxnet_type_rule td_mxnet_stated_type, td_mxnet_stated_or_same_type;
td_mxnet_type_rule td_mxnet_type_of_second;

td_value td_mxnet_identity(const td_relay_call *call);
// These two fail the graph unless it is so.
bool td_mxnet_has_operands(const td_relay_call *call, size_t count);
bool td_mxnet_has_rank(const td_relay_call *call, td_value x, int least, int most);
// Fails the graph if it is absent.
int64_t td_mxnet_required_int(const td_relay_call *call, const char *name);
// Whether an attribute is this word.
bool td_mxnet_is(const td_relay_call *call, const char *name, const char *word);
// An operand in the type of the first, since weights may be stored in less precision. Fails the
// graph where that would cut off a weight's fractions.
td_value td_mxnet_weight(const td_relay_call *call, size_t index);
// The `count` positions from `begin` along an axis, all of which must exist.
td_value td_mxnet_part(const td_relay_call *call, td_value x, int axis, td_size begin,
                       td_size count);
// One of Relay's operators that has a single result.
td_value td_mxnet_by_relay(td_graph *graph, const char *op, td_values operands, td_attrs attrs);

// For the definitions of Relay's operators. A mistake fails the graph, and yields a harmless value.
#pragma once

#include "compiler/graph/size_values.h"

typedef struct {
  td_graph *graph;
  const struct td_relay_op *op;
  td_values operands;
  td_value x; // the first operand
  td_attrs attrs;
  td_values *results; // for an operator with several
} td_relay_call;

typedef struct td_relay_op {
  const char *name;
  size_t operands;
  // Returns the last result. If absent, the operator is `core` under another name.
  td_value (*build)(const td_relay_call *);
  const char *core;
  double number; // tells apart the rows that share a function
  bool takes_more_operands;
} td_relay_op;

// Each table ends with an empty row.
extern const td_relay_op td_relay_tensor_ops[], td_relay_layer_ops[];

td_value td_relay_fail(const td_relay_call *call, const char *format, ...) TD_PRINTF(2, 3);
int64_t td_relay_int(const td_relay_call *call, const char *name, int64_t otherwise);
double td_relay_real(const td_relay_call *call, const char *name, double otherwise);
const char *td_relay_text(const td_relay_call *call, const char *name, const char *otherwise);
// Whether it is `second`. If it is absent it is `first`, and it can be nothing else.
bool td_relay_is_second(const td_relay_call *call, const char *name, const char *first,
                        const char *second);
td_dtype td_relay_dtype(const td_relay_call *call, td_dtype otherwise);
// Empty if it is absent.
td_attr td_relay_ints(const td_relay_call *call, const char *name);
// The same, as at most TD_MAX_RANK items.
td_shape td_relay_shape(const td_relay_call *call, const char *name);
// An axis of the first operand, counted from the front.
int td_relay_axis(const td_relay_call *call, int64_t axis);

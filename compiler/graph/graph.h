// The graph IR: immutable nodes with one result each, whose rank is known and whose
// dimensions are sizes. Building a node infers its shape and folds small constants at once. The
// first mistake is kept in the graph; from then on every builder returns a stand-in, so callers
// check once, with td_graph_take_error.
#pragma once

#include "compiler/ops/op.h"

typedef const struct td_graph_node *td_value;
typedef TD_LIST(td_value) td_values;

struct td_graph_node {
  const td_op *op;  // NULL for an input or a literal
  const char *name; // of an input or a literal, or of the model's node that it came from
  td_values inputs;
  td_attrs attrs;
  td_dtype type;
  td_dims shape;
  const void *data; // of a literal; not necessarily aligned
  // A literal, or an operator over constants that is too large to fold at once. Such a chain is
  // computed in one go when its result is needed, which spares a copy of the weights per step.
  bool is_constant;
  int chain_length; // of such a constant: its operators, each counted once for each way to it
  const struct td_element *elements; // of a small integer tensor, or NULL: see size_values.h
  size_t scope;                      // that of the symbols when it was made
};

// All but results are scalars that the run acts on and does not return. Bindings come first, in
// the order of their epochs, so td_graph_order has each before any node that needs its symbol.
typedef enum {
  TD_RESULT,
  TD_BINDING,     // an int64, which becomes the value of `symbol`
  TD_REQUIREMENT, // a bool: if it is false the run fails, with the name as its message
} td_output_role;

typedef struct {
  const char *name;
  td_value value;
  td_output_role role;
  td_size symbol; // as it was made: settling may have replaced it
} td_graph_output;

// Computes a constant faster than the evaluator can.
typedef struct {
  td_status (*compute)(void *context, td_te *te, void *out);
  void *context;
} td_folder;

typedef struct {
  td_arena *arena;
  td_folder folder; // optional
  td_values inputs;
  TD_LIST(td_graph_output) outputs;
  const char *origin; // names the nodes that are built from now on
  td_status error;
  td_symbols *symbols;   // NULL until td_symbols_in is called
  bool has_no_steps;     // it is for a format that has no branches or loops
  bool needs_bounds;     // its memory is laid out for the largest that each size can be
  bool is_decoder;       // it is served with state: auto
  const int *moved_axes; // NULL, or for each input that of its port, which the plan records
} td_graph;

#define TD_VALUES(...)                                                                             \
  ((td_values){(td_value[]){__VA_ARGS__}, sizeof((td_value[]){__VA_ARGS__}) / sizeof(td_value)})

// Passes, and new inputs or outputs, change only the copy. It shares the nodes and the arena.
td_graph td_graph_copy(const td_graph *graph);
// The graph must not move afterwards.
td_symbols *td_symbols_in(td_graph *graph);
td_value td_input(td_graph *graph, const char *name, td_dtype type, td_dims shape);
// The tensor's data is not copied.
td_value td_literal(td_graph *graph, const td_tensor *tensor);
// Of a value whose shape is fixed, as that of a constant is. Only a literal's has data.
td_tensor td_tensor_of(td_value value);
// A very wide concatenate or stack becomes a tree of narrower ones.
td_value td_apply(td_graph *graph, const char *op, td_values inputs, td_attrs attrs);
// For an operator that is in no table, such as one that a back end makes.
td_value td_apply_op(td_graph *graph, const td_op *op, td_values inputs, td_attrs attrs);
void td_add_output(td_graph *graph, const char *name, td_value value);
// A run fails with the message unless `holds`, a bool scalar, is true.
void td_add_requirement(td_graph *graph, const char *message, td_value holds);

// Returns the stand-in.
td_value td_graph_fail(td_graph *graph, td_code code, const char *format, ...) TD_PRINTF(3, 4);
// For what cannot be left to the run. Unless it is fixed the graph fails, and it gives 1. A
// model with free dimensions is then compiled for each shape that it meets.
int64_t td_fixed(td_graph *graph, const char *what, td_size size);
// Keeps `status` if it is the first failure, and returns whether it was a success.
bool td_graph_check(td_graph *graph, td_status status);
td_status td_graph_take_error(td_graph *graph);

bool td_is_op(td_value value, const char *op);
// Whether its shape, its inputs' shapes and its attributes leave nothing to the run.
bool td_has_fixed_sizes(td_value node);
static inline bool td_is_input(td_value value) { return !value->op && !value->is_constant; }
// What the outputs need, each node after its inputs.
td_values td_graph_order(const td_graph *graph);
// The same, without the inputs of the nodes that were made before `scope`.
td_values td_graph_order_within(const td_graph *graph, size_t scope);
// For each node, as a td_values *, the nodes that read it. Being an output counts as a NULL user.
td_map td_graph_users(const td_graph *graph, const td_values *order);
// A node's operator on placeholders, through which its attributes can be read.
td_op_call td_call_of(td_ir *ir, td_value node);

// The graph walk, so that passes need none of their own.
#pragma once

#include "compiler/graph/build.h"

typedef struct {
  td_graph *graph;
  td_ir ir;          // scratch, for reading attributes through td_call_of
  td_value original; // the node at hand, as it was before the pass
  td_map shared, replacements;
  void *context; // the rule's own
} td_rewriter;

// Gets each operator node that is not constant, after its inputs were rewritten, and returns a
// value of the same type and shape.
typedef td_value (*td_graph_rule)(td_rewriter *, td_value node);
void td_rewrite_graph(td_graph *graph, td_graph_rule rule);
void td_rewrite_graph_with(td_graph *graph, td_graph_rule rule, void *context);

// What became of a node that comes before the one at hand.
td_value td_rewritten(const td_rewriter *rewriter, td_value original);
// Whether something besides the node at hand reads this value.
bool td_is_shared(const td_rewriter *rewriter, td_value value);
// The same operator on other inputs, with some attributes changed.
td_value td_reapply(td_graph *graph, td_value node, td_values inputs, td_attrs changes);
// The same, on another first input.
td_value td_reapply_to(td_graph *graph, td_value node, td_value first, td_attrs changes);
// The same node on inputs of the same types and shapes, which spares inferring its own.
td_value td_with_inputs(td_graph *graph, td_value node, td_values inputs);
// The same node with attributes that do not change what it computes.
td_value td_annotate(td_graph *graph, td_value node, td_attrs notes);
// Softmax and layer norm.
bool td_normalizes_along_axis(td_value node);
bool td_same_attrs(const td_attrs *a, const td_attrs *b);
// Whether both are plainly computed alike, from the same inputs and equal literals.
bool td_same_value(td_value a, td_value b);
// Whether this is a constant with one element, which equals `number`.
bool td_is_number(td_graph *graph, td_value value, double number);
// Whether the value's extent is 1 along every axis but one, counted in a tensor of `rank` axes.
bool td_varies_only_along(td_value value, int axis, int rank);
// The shape in which `operand`, now broadcast over `from`, would broadcast over `to`, a reshape of
// that. False if there is none.
bool td_broadcast_after_reshape(const td_dims *operand, const td_dims *from, const td_dims *to,
                                td_dims *out);

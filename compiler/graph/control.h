// Builds branches and loops that the run decides. A body is traced on the outer graph, within a
// scope, and is then cut out of it. An extent that differs between branches, or from one round of a
// loop to the next, becomes a symbol that is bound to the real shape.
#pragma once

#include "compiler/graph/steps.h"

// `trace` builds a body's results from its parameters, and may be called several times. It leaves
// a failure in the graph.
typedef struct {
  td_values (*trace)(void *context, td_values parameters);
  void *context;
} td_tracer;

typedef struct {
  size_t epoch, outer_scope, first_output;
} td_scope;

// Between these two the graph gains nothing, not even guards, unless it is made into a body.
td_scope td_open_scope(td_graph *graph);
void td_discard_scope(td_graph *graph, td_scope scope);

td_body td_trace_body(td_graph *graph, td_tracer tracer);
td_values td_results_of_body(const td_body *body);
// The two bodies' results must agree in number, type and rank.
td_values td_branch(td_graph *graph, td_value condition, const td_body *then,
                    const td_body *otherwise);

// A loop that is traced, and not yet part of the graph.
typedef struct {
  td_body body;
  td_values initial;
  struct td_carried *carried;
  bool changes_shapes; // of a value that its tracer carries
} td_loop;

// The first value is the condition, a bool. The tracer gives the next of each value, and after them
// any rows. Those are stacked along a new first axis, and follow the loop's other results. The
// condition must end it within `most_rounds`, which the tracer may lower.
td_loop td_trace_loop(td_graph *graph, td_values initial, td_tracer tracer,
                      const td_size *most_rounds);
td_values td_add_loop(td_graph *graph, const td_loop *loop);

// Runs a TFLite subgraph's operators on the graph builder.
#pragma once

#include "compiler/frontends/frontend.h"
#include "compiler/frontends/tflite/model.h"

typedef struct {
  td_import *import; // takes the problems of single nodes
  const td_tflite_model *model;
  td_graph *graph;
  td_map values;    // of the tensors that this run of a subgraph was given or has computed
  td_map constants; // of those that the file holds, which all runs share
  td_map lost;    // the results of nodes that failed, whose readers need no complaint of their own
  td_map handles; // from a handle's tensor to its variable's name
  td_map variables;  // from a variable's name to its value at this point
  td_status *caught; // within a subgraph: where its first failure goes
  int depth;         // of the subgraph that is being inlined
  size_t inlined_nodes;
  uint64_t random_streams;
} td_tflite_tracer;

void td_tflite_trace_nodes(td_tflite_tracer *tracer, const td_tflite_graph *graph);
// Traces a subgraph on `inputs`. False, after a failure, if it did not give all `count` outputs.
// Those may take the inputs' places. The first failure in it becomes the caller's.
bool td_tflite_inline(td_tflite_tracer *tracer, const td_tflite_graph *graph, td_values inputs,
                      size_t count, td_value *outputs);
void td_tflite_add_requirement(td_tflite_tracer *tracer, const td_tflite_node *node, td_value holds,
                               const char *message);
// NULL if nothing has defined it.
td_value td_tflite_value_of(td_tflite_tracer *tracer, const td_tflite_tensor *tensor);
// The same, with a failure if nothing has. False if it is lost.
bool td_tflite_read_input(td_tflite_tracer *self, const td_tflite_tensor *tensor, td_value *out);
// How many rounds of a loop can be inlined with no danger to the limit.
int64_t td_tflite_spare_rounds(const td_tflite_tracer *tracer, const td_tflite_graph *body,
                               const td_tflite_graph *condition);

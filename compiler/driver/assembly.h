// A bundle in the making, and how one node is added to its plan. assemble.c puts them in order.
#pragma once

#include "compiler/driver/code_queue.h"
#include "compiler/driver/plan_sizes.h"
#include "compiler/driver/weights.h"
#include "compiler/graph/passes/pipeline.h"

typedef struct {
  td_graph *graph;
  td_kernel_cache *kernels;
  const td_pass_options *options;
  td_plan plan;
  td_plan_sizes sizes;
  td_bundle bundle;
  td_map entries;        // of graph values: the entry's id plus 1
  td_map device_kernels; // a set of names
  td_kernel_summaries cpu_kernels;
  td_weight_table weights;
  td_code_queue *queue;
} td_assembly;

// A node that has no output.
void td_assemble_step(td_assembly *assembly, td_plan_node node);
// A node that has one. Returns its entry.
size_t td_assemble_node(td_assembly *assembly, td_plan_node node, td_plan_entry entry);
// A kernel with its code and weights, or a copy, view or other step that gives a tensor.
td_status td_assemble_group(td_assembly *assembly, const td_group *group);
// Adds the value to the node's inputs. A constant becomes a weight.
td_status td_assemble_input(td_assembly *assembly, td_value value, td_plan_node *node);

void td_set_entry(td_assembly *assembly, td_value value, size_t entry);
size_t td_entry_of(const td_assembly *assembly, td_value value);

#include "compiler/driver/assembly.h"

#include <stdlib.h>

#include "base/memory.h"
#include "compiler/driver/flops.h"
#include "compiler/driver/grouping.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/partition.h"
#include "compiler/graph/steps.h"
#include "compiler/schedules/kernel.h"
#include "devices/device.h"

static bool is_new_device_kernel(td_assembly *self, const char *name) {
  if (td_map_get_name(&self->device_kernels, name)) return false;
  td_map_put_name(self->graph->arena, &self->device_kernels, name, name);
  return true;
}

void td_assemble_step(td_assembly *self, td_plan_node node) {
  node.first_output = self->plan.entries.count;
  TD_PUSH(self->graph->arena, &self->plan.nodes, node);
}

size_t td_assemble_node(td_assembly *self, td_plan_node node, td_plan_entry entry) {
  node.output_count = 1;
  td_assemble_step(self, node);
  entry.storage = self->plan.entries.count;
  TD_PUSH(self->graph->arena, &self->plan.entries, entry);
  return entry.storage;
}

void td_set_entry(td_assembly *self, td_value value, size_t entry) {
  td_map_put(self->graph->arena, &self->entries, value, (void *)(entry + 1));
}

size_t td_entry_of(const td_assembly *self, td_value value) {
  return (size_t)td_map_get(&self->entries, value) - 1;
}

static size_t add_weight(td_assembly *self, const td_tensor *tensor, const char *device) {
  return td_assemble_node(self,
                          (td_plan_node){td_add_weight(&self->weights, tensor), .device = device},
                          (td_plan_entry){tensor->type, tensor->shape});
}

td_status td_assemble_input(td_assembly *self, td_value value, td_plan_node *node) {
  td_value folded = value->is_constant ? td_fold(self->graph, value) : value;
  TD_TRY(td_graph_take_error(self->graph));
  td_tensor literal = folded->data ? td_tensor_of(folded) : (td_tensor){0};
  size_t entry = folded->data ? add_weight(self, &literal, NULL) : td_entry_of(self, value);
  TD_PUSH(self->graph->arena, &node->inputs, entry);
  return TD_OK;
}

static td_status add_operand(td_assembly *self, td_kernel_input input, td_plan_node *node) {
  td_plan_node weight = {0};
  if (input.constant) TD_TRY(td_add_computed_weight(&self->weights, input.constant, &weight.name));
  TD_PUSH(self->graph->arena, &node->inputs,
          input.constant ? td_assemble_node(self, weight,
                                            td_export_entry(&self->sizes, td_type(input.constant),
                                                            td_extents(input.constant)))
                         : td_entry_of(self, input.value));
  return TD_OK;
}

static void describe_kernel(td_assembly *self, const td_kernel_summary *kernel,
                            td_plan_node *node) {
  node->function = kernel->name;
  for (size_t i = 0; i < kernel->sizes.count; i++)
    TD_PUSH(self->graph->arena, &node->sizes, td_formula_of(&self->sizes, kernel->sizes.items[i]));
  td_export_size(&self->sizes, kernel->scratch_bytes, &node->scratch_bytes, &node->scratch_formula);
  td_export_size(&self->sizes, kernel->thread_scratch_bytes, &node->thread_scratch_bytes,
                 &node->thread_scratch_formula);
}

static td_status add_cpu_kernel(td_assembly *self, const td_group *group, td_plan_node *node) {
  // An IR of its own, so that a kernel's text does not depend on the kernels before it.
  td_ir *ir = td_alloc(sizeof *ir);
  td_prepared_kernel kernel;
  td_status status = td_prepare_kernel(self->kernels, &self->cpu_kernels, ir, group,
                                       td_uses_algorithms(self->options), &kernel);
  for (size_t i = 0; i < kernel.lowered.inputs.count && !status; i++)
    status = add_operand(self, kernel.lowered.inputs.items[i], node);
  if (!status) describe_kernel(self, kernel.summary, node);
  if (!status && kernel.is_new) {
    td_code_queue_add(self->queue, ir, &kernel.lowered.function, node->name);
    return TD_OK;
  }
  td_ir_release(ir);
  free(ir);
  return status;
}

static td_status add_device_kernel(td_assembly *self, const td_group *group, td_plan_node *node) {
  td_arena *arena = self->graph->arena;
  td_device_code compiled;
  TD_TRY(td_prepare_device_kernel(self->kernels, self->graph, group, &compiled, &node->function));
  if (is_new_device_kernel(self, node->function))
    td_bundle_add(arena, &self->bundle, TD_SECTION_DEVICE_CODE, node->function, compiled.code);
  for (size_t i = 0; i < compiled.arguments.count; i++) {
    const td_device_argument *argument = &compiled.arguments.items[i];
    TD_PUSH(arena, &node->inputs,
            argument->value ? td_entry_of(self, argument->value)
                            : add_weight(self, &argument->constant, node->device));
  }
  for (size_t i = 0; i < compiled.sizes.count; i++)
    TD_PUSH(arena, &node->sizes, td_formula_of(&self->sizes, compiled.sizes.items[i]));
  if (!td_size_is(compiled.scratch_bytes, 0))
    node->scratch_formula = td_formula_of(&self->sizes, compiled.scratch_bytes);
  return TD_OK;
}

// NULL for a group that needs a kernel.
static const char *built_in_function(const td_group *group) {
  if (td_assignment_of(group).is_copy) return TD_COPY;
  if (td_group_result(group)->op == &td_seed_op) return TD_SEED;
  if (td_group_result(group)->op == &td_append_op) return TD_APPEND;
  return td_is_view(group) ? TD_NOP : NULL;
}

// 0 unless the group ends in a reduction of a tensor whose size the data decides.
static size_t terms_formula(td_assembly *self, const td_group *group) {
  td_value result = td_group_result(group);
  if (result->op->fusion != TD_REDUCTION) return 0;
  td_value terms = result->inputs.items[0];
  td_size bytes =
      td_size_mul(td_dims_elements(&terms->shape), (int64_t)td_dtype_bytes(terms->type));
  return td_size_depends_on_data(bytes) ? td_formula_of(&self->sizes, bytes) : 0;
}

td_status td_assemble_group(td_assembly *self, const td_group *group) {
  td_value result = td_group_result(group);
  td_assignment where = td_assignment_of(group);
  td_plan_node node = {td_group_label(self->graph->arena, where.group), built_in_function(group),
                       .device = td_streq(where.device, TD_CPU) ? NULL : where.device,
                       .reason = where.reason};
  td_size flops = td_count_flops(where.group);
  if (td_size_is_fixed(flops)) node.flops = td_size_value(flops);
  else node.flops_formula = td_formula_of(&self->sizes, flops);
  node.terms_formula = terms_formula(self, where.group);
  for (size_t i = 0; node.function && i < result->inputs.count; i++)
    TD_TRY(td_assemble_input(self, result->inputs.items[i], &node));
  if (!node.function)
    TD_TRY(td_context((where.is_offloaded ? add_device_kernel : add_cpu_kernel)(self, group, &node),
                      "compiling \"%s\"", node.name));
  td_set_entry(
      self, result,
      td_assemble_node(self, node, td_export_entry(&self->sizes, result->type, result->shape)));
  return TD_OK;
}

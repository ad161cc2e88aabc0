#include "compiler/driver/assemble.h"

#include <stdlib.h>

#include "base/memory.h"
#include "compiler/codegen/memory_plan.h"
#include "compiler/driver/code_queue.h"
#include "compiler/driver/flops.h"
#include "compiler/driver/grouping.h"
#include "compiler/driver/plan_sizes.h"
#include "compiler/driver/weights.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/control.h"
#include "compiler/graph/partition.h"
#include "compiler/loops/passes/passes.h"
#include "compiler/loops/size_vars.h"
#include "compiler/schedules/kernel.h"
#include "devices/device.h"

typedef struct {
  td_graph *graph;
  td_kernel_cache *kernels;
  const td_pass_options *options;
  td_plan plan;
  td_plan_sizes sizes;
  td_bundle bundle;
  td_map entries;      // of graph values: the entry's id plus 1
  td_map seen_kernels; // a set of names
  td_weight_table weights;
  td_code_queue *queue;
} assembler;

static bool is_new_kernel(assembler *self, const char *name) {
  if (td_map_get_name(&self->seen_kernels, name)) return false;
  td_map_put_name(self->graph->arena, &self->seen_kernels, name, name);
  return true;
}

// One that has no output.
static void add_step(assembler *self, td_plan_node node) {
  node.first_output = self->plan.entries.count;
  TD_PUSH(self->graph->arena, &self->plan.nodes, node);
}

static size_t add_node(assembler *self, td_plan_node node, td_plan_entry entry) {
  node.output_count = 1;
  add_step(self, node);
  entry.storage = self->plan.entries.count;
  TD_PUSH(self->graph->arena, &self->plan.entries, entry);
  return entry.storage;
}

static void set_entry(assembler *self, td_value value, size_t entry) {
  td_map_put(self->graph->arena, &self->entries, value, (void *)(entry + 1));
}

static size_t entry_of(const assembler *self, td_value value) {
  return (size_t)td_map_get(&self->entries, value) - 1;
}

static bool exists(const assembler *self, td_value value) {
  return value->is_constant || td_map_get(&self->entries, value);
}

static size_t add_weight(assembler *self, const td_tensor *tensor, const char *device) {
  return add_node(self, (td_plan_node){td_add_weight(&self->weights, tensor), .device = device},
                  (td_plan_entry){tensor->type, tensor->shape});
}

// A constant becomes a weight.
static td_status add_input_to(assembler *self, td_value value, td_plan_node *node) {
  td_value folded = value->is_constant ? td_fold(self->graph, value) : value;
  TD_TRY(td_graph_take_error(self->graph));
  td_tensor literal = folded->data ? td_tensor_of(folded) : (td_tensor){0};
  size_t entry = folded->data ? add_weight(self, &literal, NULL) : entry_of(self, value);
  TD_PUSH(self->graph->arena, &node->inputs, entry);
  return TD_OK;
}

static td_status add_operand(assembler *self, td_kernel_input input, td_plan_node *node) {
  td_plan_node weight = {0};
  if (input.constant) TD_TRY(td_add_computed_weight(&self->weights, input.constant, &weight.name));
  TD_PUSH(self->graph->arena, &node->inputs,
          input.constant ? add_node(self, weight,
                                    td_export_entry(&self->sizes, td_type(input.constant),
                                                    td_extents(input.constant)))
                         : entry_of(self, input.value));
  return TD_OK;
}

static void add_sizes(assembler *self, const td_function *function, td_plan_node *node) {
  for (size_t i = 0; i < function->sizes.count; i++)
    TD_PUSH(self->graph->arena, &node->sizes,
            td_formula_of(&self->sizes, td_size_in(function->sizes.items[i])));
  td_export_size(&self->sizes, td_scratch_bytes(function, TD_IN_SCRATCH), &node->scratch_bytes,
                 &node->scratch_formula);
  td_export_size(&self->sizes, td_scratch_bytes(function, TD_IN_THREAD_SCRATCH),
                 &node->thread_scratch_bytes, &node->thread_scratch_formula);
}

static td_status add_cpu_kernel(assembler *self, const td_group *group, td_plan_node *node) {
  // An IR of its own, so that a kernel's text does not depend on the kernels before it.
  td_ir *ir = td_alloc(sizeof *ir);
  td_lowered_kernel kernel = {0};
  td_status status =
      td_prepare_kernel(self->kernels, ir, group, td_uses_algorithms(self->options), &kernel);
  for (size_t i = 0; i < kernel.inputs.count && !status; i++)
    status = add_operand(self, kernel.inputs.items[i], node);
  node->function = kernel.function.name;
  if (!status) add_sizes(self, &kernel.function, node);
  if (!status && is_new_kernel(self, node->function)) {
    td_code_queue_add(self->queue, ir, &kernel.function, node->name);
    return TD_OK;
  }
  td_ir_release(ir);
  free(ir);
  return status;
}

static td_status add_device_kernel(assembler *self, const td_group *group, td_plan_node *node) {
  td_arena *arena = self->graph->arena;
  td_device_code compiled;
  TD_TRY(td_prepare_device_kernel(self->kernels, self->graph, group, &compiled, &node->function));
  if (is_new_kernel(self, node->function))
    td_bundle_add(arena, &self->bundle, TD_SECTION_DEVICE_CODE, node->function, compiled.code);
  for (size_t i = 0; i < compiled.arguments.count; i++) {
    const td_device_argument *argument = &compiled.arguments.items[i];
    TD_PUSH(arena, &node->inputs,
            argument->value ? entry_of(self, argument->value)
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

static td_status add_group(assembler *self, const td_group *group) {
  td_value result = td_group_result(group);
  td_assignment where = td_assignment_of(group);
  td_plan_node node = {td_group_label(self->graph->arena, where.group), built_in_function(group),
                       .device = td_streq(where.device, TD_CPU) ? NULL : where.device,
                       .reason = where.reason};
  td_size flops = td_count_flops(where.group);
  if (td_size_is_fixed(flops)) node.flops = td_size_value(flops);
  else node.flops_formula = td_formula_of(&self->sizes, flops);
  for (size_t i = 0; node.function && i < result->inputs.count; i++)
    TD_TRY(add_input_to(self, result->inputs.items[i], &node));
  if (!node.function)
    TD_TRY(td_context((where.is_offloaded ? add_device_kernel : add_cpu_kernel)(self, group, &node),
                      "compiling \"%s\"", node.name));
  set_entry(self, result,
            add_node(self, node, td_export_entry(&self->sizes, result->type, result->shape)));
  return TD_OK;
}

static const char *name_of(td_value node) {
  return node->name && *node->name ? node->name : node->op ? node->op->name : "constant";
}

static td_status add_binding(assembler *self, const td_graph_output *binding) {
  td_plan_node node = {name_of(binding->value), TD_BIND};
  node.binds_extent = binding->value->op == &td_extent_op;
  if (node.binds_extent) node.axis = (size_t)td_find_attr(&binding->value->attrs, "axis")->ints[0];
  TD_TRY(add_input_to(self, node.binds_extent ? binding->value->inputs.items[0] : binding->value,
                      &node));
  add_step(self, node);
  td_export_symbol(&self->sizes, binding->symbol, node.name);
  return TD_OK;
}

static td_status add_requirement(assembler *self, const td_graph_output *requirement) {
  td_plan_node node = {requirement->name, TD_REQUIRE};
  TD_TRY(add_input_to(self, requirement->value, &node));
  add_step(self, node);
  return TD_OK;
}

// Adds the steps for the outputs of one role, in order, as far as their values exist.
static td_status act_on_outputs(assembler *self, const td_graph *graph, td_output_role role,
                                size_t *next) {
  for (; *next < graph->outputs.count; ++*next) {
    const td_graph_output *output = &graph->outputs.items[*next];
    if (output->role != role) continue;
    if (!exists(self, output->value)) break;
    TD_TRY((role == TD_BINDING ? add_binding : add_requirement)(self, output));
  }
  return TD_OK;
}

static td_status add_steps(assembler *self, const td_graph *graph, const td_pass_options *options);

// The results of a branch or a loop are variables, from the entry of its node on.
static td_status add_assignment(assembler *self, td_value node, const td_value *values) {
  td_plan_node assignment = {name_of(node), TD_ASSIGN};
  size_t count = td_control_of(node)->forms.count;
  for (size_t i = 0; i < count; i++) TD_TRY(add_input_to(self, values[i], &assignment));
  for (size_t i = 0; i < count; i++)
    TD_PUSH(self->graph->arena, &assignment.inputs, entry_of(self, node) + i);
  add_step(self, assignment);
  return TD_OK;
}

// `given` has an entry for each of the body's inputs.
static td_status add_body(assembler *self, td_value node, const td_body *body, const size_t *given,
                          const td_pass_options *options) {
  for (size_t i = 0; i < body->graph.inputs.count; i++)
    set_entry(self, body->graph.inputs.items[i], given[i]);
  if (td_epoch_has_guards(&self->sizes, body->epoch)) {
    add_step(self, (td_plan_node){name_of(node), TD_BIND});
    td_export_epoch(&self->sizes, body->epoch);
  }
  TD_TRY(add_steps(self, &body->graph, options));
  return add_assignment(self, node, td_results_of_body(body).items);
}

// Unless `condition`, an entry, is true or NULL. Returns its node, whose target is yet to be set.
static size_t add_jump(assembler *self, td_value node, const size_t *condition) {
  td_plan_node jump = {name_of(node), TD_JUMP};
  if (condition) TD_PUSH(self->graph->arena, &jump.inputs, *condition);
  add_step(self, jump);
  return self->plan.nodes.count - 1;
}

static void land_here(assembler *self, size_t jump) {
  self->plan.nodes.items[jump].target = self->plan.nodes.count;
}

static td_status add_branch(assembler *self, td_value node, size_t *inputs,
                            const td_pass_options *options) {
  const td_body *bodies = td_control_of(node)->bodies.items;
  size_t to_second = add_jump(self, node, inputs++);
  TD_TRY(add_body(self, node, &bodies[0], inputs, options));
  size_t to_end = add_jump(self, node, NULL);
  land_here(self, to_second);
  TD_TRY(add_body(self, node, &bodies[1], inputs + bodies[0].captured.count, options));
  land_here(self, to_end);
  return TD_OK;
}

static td_status add_loop(assembler *self, td_value node, size_t *inputs,
                          const td_pass_options *options) {
  const td_control *control = td_control_of(node);
  TD_TRY(add_assignment(self, node, node->inputs.items));
  for (size_t i = 0; i < control->forms.count; i++) inputs[i] = entry_of(self, node) + i;
  size_t to_end = add_jump(self, node, inputs);
  TD_TRY(add_body(self, node, control->bodies.items, inputs, options));
  add_step(self, (td_plan_node){name_of(node), TD_JUMP, .target = to_end});
  land_here(self, to_end);
  return TD_OK;
}

static td_status add_control(assembler *self, td_value node, const td_pass_options *options) {
  const td_control *control = td_control_of(node);
  td_plan_node all = {0};
  for (size_t i = 0; i < node->inputs.count; i++)
    if (control->is_loop && i < control->forms.count) TD_PUSH(self->graph->arena, &all.inputs, 0);
    else TD_TRY(add_input_to(self, node->inputs.items[i], &all));
  set_entry(self, node, self->plan.entries.count);
  for (size_t i = 0; i < control->forms.count; i++)
    add_node(self, (td_plan_node){name_of(node), TD_VARIABLE},
             td_open_entry(control->forms.items[i]->type, control->forms.items[i]->shape));
  return (control->is_loop ? add_loop : add_branch)(self, node, all.inputs.items, options);
}

// `inner` are the options for bodies.
static td_status add_group_or_control(assembler *self, const td_group *group,
                                      const td_pass_options *inner) {
  td_value node = td_group_result(group);
  if (td_control_of(node)) return add_control(self, node, inner);
  if (node->op != &td_result_op && node->op != &td_extent_op) return add_group(self, group);
  const td_attr *index = td_find_attr(&node->attrs, "index");
  set_entry(self, node,
            entry_of(self, node->inputs.items[0]) + (index ? (size_t)index->ints[0] : 0));
  return TD_OK;
}

static td_status add_steps(assembler *self, const td_graph *graph, const td_pass_options *options) {
  td_groups groups = td_group_kernels(graph, options);
  td_pass_options inner = td_options_for_bodies(graph, options);
  for (size_t i = 0, requirement = 0, binding = 0; i <= groups.count; i++) {
    // Without formulas, requirements are heads, as version 1 has them.
    if (td_plan_has_formulas(&self->plan))
      TD_TRY(act_on_outputs(self, graph, TD_REQUIREMENT, &requirement));
    TD_TRY(act_on_outputs(self, graph, TD_BINDING, &binding));
    if (i < groups.count) TD_TRY(add_group_or_control(self, groups.items[i], &inner));
  }
  return TD_OK;
}

static td_status add_head(assembler *self, const td_graph_output *output, td_head_role role) {
  td_value value = output->value;
  td_plan_node view = {output->name, TD_NOP};
  TD_TRY(add_input_to(self, value, &view));
  size_t entry = view.inputs.items[0];
  // A view says what the shape is, where the entry only takes one.
  const td_plan_entry *stated = &self->plan.entries.items[entry];
  if (!stated->extents && !td_shape_is_static(&stated->shape))
    entry = add_node(self, view, td_export_entry(&self->sizes, value->type, value->shape));
  TD_PUSH(self->graph->arena, &self->plan.outputs, (td_plan_output){output->name, entry, role});
  return TD_OK;
}

static td_status add_heads(assembler *self, td_output_role role, td_head_role head_role) {
  for (size_t i = 0; i < self->graph->outputs.count; i++)
    if (self->graph->outputs.items[i].role == role)
      TD_TRY(add_head(self, &self->graph->outputs.items[i], head_role));
  return TD_OK;
}

static td_status add_graph(assembler *self) {
  const td_graph *graph = self->graph;
  bool has_formulas = graph->symbols && graph->symbols->last_epoch;
  for (size_t i = 0; i < graph->inputs.count; i++) {
    td_value input = graph->inputs.items[i];
    td_plan_entry entry = td_open_entry(input->type, input->shape);
    set_entry(self, input, add_node(self, (td_plan_node){input->name}, entry));
    has_formulas |= !td_shape_is_static(&entry.shape);
  }
  if (has_formulas) td_formula_of(&self->sizes, TD_SIZE(0));
  td_export_epoch(&self->sizes, 0);
  TD_TRY(add_steps(self, graph, self->options));
  TD_TRY(add_heads(self, TD_RESULT, TD_HEAD_RESULT));
  if (!has_formulas) TD_TRY(add_heads(self, TD_REQUIREMENT, TD_HEAD_REQUIREMENT));
  if (!self->sizes.unbound) return TD_OK;
  return td_fail(TD_UNSUPPORTED, "the size %s is needed before it is known", self->sizes.unbound);
}

td_status td_assemble_without(td_graph *graph, const td_pass_options *options,
                              td_kernel_cache *kernels, const td_words *held, td_bundle *out) {
  assembler self = {graph, kernels, options, .bundle.target = kernels->target->text};
  self.weights = (td_weight_table){graph, kernels, &self.bundle, held};
  self.sizes = (td_plan_sizes){graph->arena, &self.plan, graph->symbols};
  self.queue = td_code_queue_create(kernels);
  td_status status = add_graph(&self), generated = td_code_queue_finish(self.queue, &self.bundle);
  if (status) td_status_free(generated);
  TD_TRY(status ? status : generated);
  if (!td_plan_has_formulas(&self.plan)) td_plan_memory(&self.plan);

  td_text json = {0};
  td_plan_print(&self.plan, &json);
  td_bundle_add(graph->arena, &self.bundle, TD_SECTION_GRAPH, "main",
                td_bytes_of(td_arena_adopt(graph->arena, json.data)));
  *out = self.bundle;
  return TD_OK;
}

#include "compiler/driver/assemble.h"

#include "compiler/codegen/memory_plan.h"
#include "compiler/driver/assembly.h"
#include "compiler/driver/grouping.h"
#include "compiler/graph/control.h"

static bool exists(const td_assembly *self, td_value value) {
  return value->is_constant || td_map_get(&self->entries, value);
}

static const char *name_of(td_value node) {
  return node->name && *node->name ? node->name : node->op ? node->op->name : "constant";
}

static td_status add_binding(td_assembly *self, const td_graph_output *binding) {
  td_plan_node node = {name_of(binding->value), TD_BIND};
  node.binds_extent = binding->value->op == &td_extent_op;
  if (node.binds_extent) node.axis = (size_t)td_find_attr(&binding->value->attrs, "axis")->ints[0];
  TD_TRY(td_assemble_input(
      self, node.binds_extent ? binding->value->inputs.items[0] : binding->value, &node));
  td_assemble_step(self, node);
  td_export_symbol(&self->sizes, binding->symbol, node.name);
  return TD_OK;
}

static td_status add_requirement(td_assembly *self, const td_graph_output *requirement) {
  td_plan_node node = {requirement->name, TD_REQUIRE};
  TD_TRY(td_assemble_input(self, requirement->value, &node));
  td_assemble_step(self, node);
  return TD_OK;
}

// Adds the steps for the outputs of one role, in order, as far as their values exist.
static td_status act_on_outputs(td_assembly *self, const td_graph *graph, td_output_role role,
                                size_t *next) {
  for (; *next < graph->outputs.count; ++*next) {
    const td_graph_output *output = &graph->outputs.items[*next];
    if (output->role != role) continue;
    if (!exists(self, output->value)) break;
    TD_TRY((role == TD_BINDING ? add_binding : add_requirement)(self, output));
  }
  return TD_OK;
}

static td_status add_steps(td_assembly *self, const td_graph *graph,
                           const td_pass_options *options);

// The results of a branch or a loop are variables, from the entry of its node on.
static td_status add_assignment(td_assembly *self, td_value node, const td_value *values) {
  td_plan_node assignment = {name_of(node), TD_ASSIGN};
  size_t count = td_control_of(node)->forms.count;
  for (size_t i = 0; i < count; i++) TD_TRY(td_assemble_input(self, values[i], &assignment));
  for (size_t i = 0; i < count; i++)
    TD_PUSH(self->graph->arena, &assignment.inputs, td_entry_of(self, node) + i);
  td_assemble_step(self, assignment);
  return TD_OK;
}

// `given` has an entry for each of the body's inputs.
static td_status add_body(td_assembly *self, td_value node, const td_body *body,
                          const size_t *given, const td_pass_options *options) {
  for (size_t i = 0; i < body->graph.inputs.count; i++)
    td_set_entry(self, body->graph.inputs.items[i], given[i]);
  if (td_epoch_has_guards(&self->sizes, body->epoch)) {
    td_assemble_step(self, (td_plan_node){name_of(node), TD_BIND});
    td_export_epoch(&self->sizes, body->epoch);
  }
  TD_TRY(add_steps(self, &body->graph, options));
  return add_assignment(self, node, td_results_of_body(body).items);
}

// Unless `condition`, an entry, is true or NULL. Returns its node, whose target is yet to be set.
static size_t add_jump(td_assembly *self, td_value node, const size_t *condition) {
  td_plan_node jump = {name_of(node), TD_JUMP};
  if (condition) TD_PUSH(self->graph->arena, &jump.inputs, *condition);
  td_assemble_step(self, jump);
  return self->plan.nodes.count - 1;
}

static void land_here(td_assembly *self, size_t jump) {
  self->plan.nodes.items[jump].target = self->plan.nodes.count;
}

static td_status add_branch(td_assembly *self, td_value node, size_t *inputs,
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

static td_status add_loop(td_assembly *self, td_value node, size_t *inputs,
                          const td_pass_options *options) {
  const td_control *control = td_control_of(node);
  TD_TRY(add_assignment(self, node, node->inputs.items));
  for (size_t i = 0; i < control->forms.count; i++) inputs[i] = td_entry_of(self, node) + i;
  size_t to_end = add_jump(self, node, inputs);
  TD_TRY(add_body(self, node, control->bodies.items, inputs, options));
  td_assemble_step(self, (td_plan_node){name_of(node), TD_JUMP, .target = to_end});
  land_here(self, to_end);
  return TD_OK;
}

static td_status add_control(td_assembly *self, td_value node, const td_pass_options *options) {
  const td_control *control = td_control_of(node);
  td_plan_node all = {0};
  for (size_t i = 0; i < node->inputs.count; i++)
    if (control->is_loop && i < control->forms.count) TD_PUSH(self->graph->arena, &all.inputs, 0);
    else TD_TRY(td_assemble_input(self, node->inputs.items[i], &all));
  td_set_entry(self, node, self->plan.entries.count);
  for (size_t i = 0; i < control->forms.count; i++)
    td_assemble_node(self, (td_plan_node){name_of(node), TD_VARIABLE},
                     td_open_entry(control->forms.items[i]->type, control->forms.items[i]->shape));
  return (control->is_loop ? add_loop : add_branch)(self, node, all.inputs.items, options);
}

// `inner` are the options for bodies.
static td_status add_group_or_control(td_assembly *self, const td_group *group,
                                      const td_pass_options *inner) {
  td_value node = td_group_result(group);
  if (td_control_of(node)) return add_control(self, node, inner);
  if (node->op != &td_result_op && node->op != &td_extent_op) return td_assemble_group(self, group);
  const td_attr *index = td_find_attr(&node->attrs, "index");
  td_set_entry(self, node,
               td_entry_of(self, node->inputs.items[0]) + (index ? (size_t)index->ints[0] : 0));
  return TD_OK;
}

static td_status add_steps(td_assembly *self, const td_graph *graph,
                           const td_pass_options *options) {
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

static td_status add_head(td_assembly *self, const td_graph_output *output, td_head_role role) {
  td_value value = output->value;
  td_plan_node view = {output->name, TD_NOP};
  TD_TRY(td_assemble_input(self, value, &view));
  size_t entry = view.inputs.items[0];
  // A view says what the shape is, where the entry only takes one.
  const td_plan_entry *stated = &self->plan.entries.items[entry];
  if (!stated->extents && !td_shape_is_static(&stated->shape))
    entry = td_assemble_node(self, view, td_export_entry(&self->sizes, value->type, value->shape));
  TD_PUSH(self->graph->arena, &self->plan.outputs, (td_plan_output){output->name, entry, role});
  return TD_OK;
}

static td_status add_heads(td_assembly *self, td_output_role role, td_head_role head_role) {
  for (size_t i = 0; i < self->graph->outputs.count; i++)
    if (self->graph->outputs.items[i].role == role)
      TD_TRY(add_head(self, &self->graph->outputs.items[i], head_role));
  return TD_OK;
}

// Having symbols is not enough: they may be those of a loop that was tried, and then unrolled.
static bool has_steps_with_sizes(const td_graph *graph) {
  for (size_t i = 0; i < graph->outputs.count; i++)
    if (graph->outputs.items[i].role == TD_BINDING) return true;
  td_values order = td_graph_order(graph);
  for (size_t i = 0; i < order.count; i++)
    if (td_is_step(order.items[i]) && order.items[i]->op != &td_seed_op) return true;
  return false;
}

static td_status add_graph(td_assembly *self) {
  const td_graph *graph = self->graph;
  bool has_formulas = has_steps_with_sizes(graph);
  for (size_t i = 0; i < graph->inputs.count; i++) {
    td_value input = graph->inputs.items[i];
    td_plan_entry entry = td_open_entry(input->type, input->shape);
    td_plan_node node = {input->name};
    if (graph->moved_axes) node.moved_axis = (size_t)graph->moved_axes[i];
    td_set_entry(self, input, td_assemble_node(self, node, entry));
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
  td_assembly self = {graph, kernels, options, .bundle.target = kernels->target->text};
  self.weights = (td_weight_table){graph, kernels, &self.bundle, held};
  self.sizes = (td_plan_sizes){graph->arena, &self.plan, graph->symbols};
  self.queue = td_code_queue_create(kernels);
  td_status status = add_graph(&self), generated = td_code_queue_finish(self.queue, &self.bundle);
  if (status) td_status_free(generated);
  TD_TRY(status ? status : generated);
  if (!td_plan_has_formulas(&self.plan)) td_plan_memory(&self.plan);

  td_text json = {0};
  td_plan_print(&self.plan, &json);
  td_bundle_add(graph->arena, &self.bundle, TD_SECTION_GRAPH, TD_GRAPH_SECTION,
                td_bytes_of(td_arena_adopt(graph->arena, json.data)));
  *out = self.bundle;
  return TD_OK;
}

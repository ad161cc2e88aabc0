#include "compiler/schedules/kernel.h"

#include <assert.h>

#include "compiler/graph/constants.h"
#include "compiler/graph/passes/fast_math.h"
#include "compiler/loops/rewrite.h"
#include "compiler/schedules/gpu/gpu.h"
#include "compiler/schedules/in_place.h"
#include "compiler/te/lower.h"

enum { MAX_TABLE_RANK = 2, MAX_INLINED_WEIGHT = 6 };

typedef struct {
  td_ir *ir;
  const td_target *target;
  bool use_algorithms;
  td_knobs *knobs;

  td_map tensors; // of graph values
  td_map values;  // of placeholders
  size_t placeholder_count;
  int site_count;
  const char *algorithms; // their names, for listings
} builder;

static td_status express_input(builder *self, td_value value, td_te **out) {
  if (value->is_constant) return td_express_constant(self->ir, value, &self->tensors, out);
  if ((*out = td_map_get(&self->tensors, value))) return TD_OK;
  *out = td_placeholder_over(self->ir,
                             td_arena_printf(&self->ir->arena, "x%zu", self->placeholder_count++),
                             value->type, value->shape);
  td_map_put(&self->ir->arena, &self->tensors, value, *out);
  td_map_put(&self->ir->arena, &self->values, *out, value);
  return TD_OK;
}

// Leaves `site->algorithm` NULL if none suits.
static td_status express_node(builder *self, td_value node, td_kernel_site *site, td_te **out) {
  td_op_call *call = TD_NEW(&self->ir->arena, td_op_call);
  *call = td_call_of(self->ir, node);
  for (size_t i = 0; i < call->count; i++)
    TD_TRY(express_input(self, node->inputs.items[i], &call->inputs[i]));
  if (site) site->call = call;
  if (!site || !(*out = td_define_with_algorithm(site))) return td_define_op(call, out);
  self->algorithms =
      td_arena_printf(&self->ir->arena, "%s%s%s%s", self->algorithms ? self->algorithms : "",
                      self->algorithms ? ", " : "",
                      td_type(call->inputs[0]).bits == 8 ? "int8 " : "", site->algorithm->name);
  return td_ir_take_error(self->ir);
}

static td_status express_group(builder *self, const td_group *group, bool is_piecewise,
                               td_kernel_site **out) {
  td_kernel_site *site = *out = TD_NEW(&self->ir->arena, td_kernel_site);
  *site = (td_kernel_site){.target = self->target,
                           .knobs = self->knobs,
                           .position = self->site_count++,
                           .is_piecewise = is_piecewise,
                           .shares_weights = group->shares_weights};
  if (group->producer) TD_TRY(express_group(self, group->producer, true, &site->producer));
  assert(!site->producer || site->producer->algorithm);
  td_value leader = self->use_algorithms ? td_group_leader(group) : NULL;
  for (size_t i = 0; i < group->nodes.count; i++) {
    td_value node = group->nodes.items[i];
    td_te *te = td_map_get(&self->tensors, node);
    if (!te) TD_TRY(express_node(self, node, node == leader ? site : NULL, &te));
    td_map_put(&self->ir->arena, &self->tensors, node, te);
  }
  return TD_OK;
}

// Gives a reduction an elementwise consumer, so that its sums can stay in registers.
static td_te *as_output(td_te *result, const td_target *target) {
  bool needs_loop = !td_rank(result) && td_is_gpu_alone(target); // to bind to the grid
  td_te *out = td_compute_over(result->ir, "out", needs_loop ? TD_DIMS(1) : td_extents(result));
  return td_define(out, td_at(result, out->axes));
}

// The first tensors on the way up from `te` that the kernel does not compute itself.
static void find_inputs(td_te *te, bool stop_at_constants, td_map *seen, td_tes *inputs) {
  for (size_t i = 0; i < te->reads.count; i++) {
    td_te *read = te->reads.items[i];
    if (td_map_get(seen, read)) continue;
    td_map_put(&te->ir->arena, seen, read, read);
    if (!read->body || (stop_at_constants && read->is_constant))
      TD_PUSH(&te->ir->arena, inputs, read);
    else find_inputs(read, stop_at_constants, seen, inputs);
  }
}

// Such as the positions that a resize reads. It would be a constant if all sizes were fixed.
static bool is_table(const td_te *te) {
  bool is = te->body && td_rank(te) <= MAX_TABLE_RANK;
  for (size_t i = 0; is && i < te->reads.count; i++)
    is = te->reads.items[i]->is_constant || is_table(te->reads.items[i]);
  return is;
}

static bool varies_with_sizes(const td_te *te) {
  bool varies = !td_size_is_fixed(td_element_count(te)) || (te->body && td_has_size_var(te->body));
  for (size_t i = 0; !varies && i < te->reads.count; i++)
    varies = varies_with_sizes(te->reads.items[i]);
  return varies;
}

static void schedule_plain_on_cpu(const td_target *target, td_schedule *schedule) {
  for (size_t i = 0; i < schedule->stages.count; i++) {
    td_stage *stage = schedule->stages.items[i];
    const td_te *te = stage->te;
    if (td_rank(te) < td_rank(schedule->outputs.items[0]) &&
        te->body->weight > MAX_INLINED_WEIGHT && is_table(te) && varies_with_sizes(te))
      td_compute_root(stage);
    if (stage->location != TD_AT_ROOT) continue;
    td_schedule_generic(target, stage);
    td_auto_tensorize(stage, NULL);
  }
}

static td_status schedule_and_lower(const td_kernel_site *site, td_tes inputs, td_te *output,
                                    td_function *out) {
  td_schedule *schedule = td_create_schedule(output->ir, inputs, (td_tes){&output, 1});
  td_inline_all(schedule);
  td_stage *last = td_stage_of(schedule, output);
  if (site->algorithm) site->algorithm->schedule(site, schedule, last);
  else if (td_is_gpu_alone(site->target)) td_schedule_plain_on_gpu(site, schedule, last);
  else schedule_plain_on_cpu(site->target, schedule);
  return td_lower(schedule, "kernel", out);
}

static void add_input(builder *self, td_te *input, td_lowered_kernel *kernel) {
  td_arena *arena = &self->ir->arena;
  for (size_t i = 0; i < kernel->function.args.count; i++)
    if (kernel->function.args.items[i] == &input->buffer) return;
  if (input->is_constant) input->buffer.name = td_arena_printf(arena, "w%zu", kernel->inputs.count);
  TD_PUSH(arena, &kernel->inputs,
          (td_kernel_input){td_map_get(&self->values, input), input->is_constant ? input : NULL});
  TD_PUSH(arena, &kernel->function.args, &input->buffer);
}

// Loops that compute `value`, which is the result of `part`, or is only copied if that is NULL.
static td_status lower_part(builder *self, const td_group *part, td_value value,
                            td_lowered_kernel *kernel, td_te **output, td_stmt *loops) {
  td_kernel_site *site = &(td_kernel_site){.target = self->target};
  if (part) TD_TRY(express_group(self, part, false, &site));
  TD_TRY(express_input(self, value, output));
  *output = as_output(*output, self->target);
  td_tes inputs = {0};
  find_inputs(*output, true, &(td_map){0}, &inputs);
  for (size_t i = 0; i < inputs.count; i++) add_input(self, inputs.items[i], kernel);
  td_function function;
  TD_TRY(schedule_and_lower(site, inputs, *output, &function));
  *loops = function.body;
  return TD_OK;
}

static td_status lower_in_place(builder *self, const td_group *group, td_lowered_kernel *kernel,
                                td_te **result) {
  td_value value = td_group_result(group);
  *result = td_placeholder_over(self->ir, "out", value->type, value->shape);
  td_routes routes = td_find_routes(&self->ir->arena, group);
  kernel->function.body = td_nothing();
  for (size_t i = 0; i < routes.count; i++) {
    const td_route *route = &routes.items[i];
    td_te *output;
    td_stmt loops;
    TD_TRY(lower_part(self, route->part, route->value, kernel, &output, &loops));
    kernel->function.body = td_then(self->ir, kernel->function.body,
                                    td_store_in_place(self->ir, loops, output, route, *result));
  }
  return TD_OK;
}

td_status td_lower_group(td_ir *ir, const td_group *group, const td_target *target,
                         bool use_algorithms, td_knobs *knobs, td_lowered_kernel *out) {
  builder self = {ir, target, use_algorithms, knobs};
  *out = (td_lowered_kernel){{"kernel"}};
  td_te *result;
  TD_TRY(group->parts.count
             ? lower_in_place(&self, group, out, &result)
             : lower_part(&self, group, td_group_result(group), out, &result, &out->function.body));
  TD_PUSH(&ir->arena, &out->function.args, &result->buffer);
  out->algorithm = self.algorithms ? self.algorithms : "generic";
  // A GPU's drivers have faster maths than the polynomials.
  if (!td_is_gpu_alone(target))
    out->function.body = td_apply_fast_math(ir, &group->nodes, out->function.body);
  out->function.sizes = td_size_vars_of(ir, out->function.body);
  return td_ir_take_error(ir);
}

td_status td_lower_tensor(td_te *result, const td_target *target, td_tes *inputs,
                          td_function *out) {
  *inputs = (td_tes){0};
  find_inputs(result, false, &(td_map){0}, inputs);
  return schedule_and_lower(&(td_kernel_site){.target = target}, *inputs, result, out);
}

#include "graph-runtime/steps.h"

#include "base/memory.h"

static const td_tensor *argument(const td_step *step, size_t index) {
  return &step->tensors[index];
}

static bool is_scalar(const td_tensor *tensor, td_dtype type) {
  return td_dtype_equal(tensor->type, type) && td_shape_is_static(&tensor->shape) &&
         td_shape_elements(&tensor->shape) == 1;
}

static bool has_counts(const td_step *step, size_t inputs, size_t outputs) {
  return step->node->inputs.count == inputs && step->node->output_count == outputs;
}

static bool is_valid_append(const td_step *step) { return has_counts(step, 2, 1); }
static bool is_valid_view(const td_step *step) { return has_counts(step, 1, 1); }

static bool is_valid_seed(const td_step *step) {
  return has_counts(step, 0, 1) && is_scalar(argument(step, 0), TD_I64);
}

static bool is_valid_requirement(const td_step *step) {
  return has_counts(step, 1, 0) && is_scalar(argument(step, 0), TD_BOOL);
}

static bool is_valid_bind(const td_step *step) {
  if (!has_counts(step, 1, 0)) return has_counts(step, 0, 0);
  return step->node->binds_extent ? step->node->axis < (size_t)argument(step, 0)->shape.rank
                                  : is_scalar(argument(step, 0), TD_I64);
}

static bool is_valid_assignment(const td_step *step) {
  size_t count = step->entries.count / 2;
  bool is_valid = has_counts(step, 2 * count, 0);
  for (size_t i = 0; is_valid && i < count; i++)
    is_valid = td_dtype_equal(argument(step, i)->type, argument(step, count + i)->type);
  return is_valid;
}

static bool is_valid_jump(const td_step *step) {
  return has_counts(step, 0, 0) || is_valid_requirement(step);
}

static const struct {
  const char *function;
  td_step_kind kind;
  bool (*is_valid)(const td_step *);
} built_in[] = {
    {TD_APPEND, TD_STEP_APPEND, is_valid_append},
    {TD_SEED, TD_STEP_SEED, is_valid_seed},
    {TD_NOP, TD_STEP_VIEW, is_valid_view},
    {TD_REQUIRE, TD_STEP_REQUIRE, is_valid_requirement},
    {TD_BIND, TD_STEP_BIND, is_valid_bind},
    {TD_ASSIGN, TD_STEP_ASSIGN, is_valid_assignment},
    {TD_JUMP, TD_STEP_JUMP, is_valid_jump},
};

static td_status check_targets(const td_plan *plan, const td_step *step) {
  if (step->kind == TD_STEP_JUMP && step->node->target > plan->nodes.count)
    return td_fail(TD_MALFORMED, "it jumps out of the plan");
  for (size_t i = step->entries.count / 2; step->kind == TD_STEP_ASSIGN && i < step->entries.count;
       i++)
    if (!td_node_is(td_producer_of(plan, step->entries.items[i]), TD_VARIABLE))
      return td_fail(TD_MALFORMED, "it assigns to what is not a variable");
  return TD_OK;
}

td_status td_read_built_in_step(const td_plan *plan, td_step *step) {
  for (size_t i = 0; i < TD_COUNT(built_in); i++) {
    if (!td_node_is(step->node, built_in[i].function)) continue;
    step->kind = built_in[i].kind;
    if (step->kind != TD_STEP_SEED && !td_plan_has_formulas(plan))
      return td_fail(TD_MALFORMED, "%s needs a plan with formulas", step->node->function);
    if (!built_in[i].is_valid(step))
      return td_fail(TD_MALFORMED, "its inputs or outputs do not suit %s", step->node->function);
    return check_targets(plan, step);
  }
  return TD_OK;
}

static void resolve_targets(td_arena *scratch, const td_plan *plan, td_steps *steps) {
  size_t *first_from = TD_NEW_ARRAY(scratch, size_t, plan->nodes.count + 1), epoch = 0;
  for (size_t node = 0, step = 0; node <= plan->nodes.count; node++) {
    first_from[node] = step;
    step += step < steps->count && steps->items[step].node == &plan->nodes.items[node];
  }
  for (size_t i = 0; i < steps->count; i++) {
    td_step *step = &steps->items[i];
    if (step->kind == TD_STEP_JUMP) step->target = first_from[step->node->target];
    if (step->kind == TD_STEP_BIND) step->epoch = ++epoch;
  }
}

// What a loop reads from outside must last until the jump that leads back.
static void prolong_through_loop(const td_plan *plan, const td_steps *steps, size_t jump,
                                 size_t *last_use) {
  const td_step *back = &steps->items[jump];
  size_t outside = plan->nodes.items[back->node->target].first_output;
  for (size_t i = back->target; i < jump; i++)
    for (size_t j = 0; j < steps->items[i].entries.count; j++) {
      size_t entry = steps->items[i].entries.items[j];
      if (entry < outside && last_use[entry] < jump) last_use[entry] = jump;
    }
}

void td_connect_steps(td_arena *arena, const td_plan *plan, td_steps *steps) {
  td_arena scratch = {0};
  resolve_targets(&scratch, plan, steps);
  size_t *last_use = TD_NEW_ARRAY(&scratch, size_t, plan->entries.count);
  for (size_t i = 0; i < steps->count; i++)
    for (size_t j = 0; j < steps->items[i].entries.count; j++)
      last_use[steps->items[i].entries.items[j]] = i;
  for (size_t i = 0; i < steps->count; i++)
    if (steps->items[i].kind == TD_STEP_JUMP && steps->items[i].target <= i)
      prolong_through_loop(plan, steps, i, last_use);
  for (size_t i = 0; i < plan->outputs.count; i++)
    last_use[plan->outputs.items[i].entry] = steps->count;
  for (size_t i = 0; i < plan->nodes.count; i++) {
    const td_plan_node *node = &plan->nodes.items[i];
    for (size_t entry = node->first_output; entry < node->first_output + node->output_count;
         entry++)
      if (node->function && last_use[entry] < steps->count)
        TD_PUSH(arena, &steps->items[last_use[entry]].dying, entry);
  }
  td_arena_release(&scratch);
}

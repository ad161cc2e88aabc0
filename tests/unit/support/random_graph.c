#include "tests/unit/support/random_graph.h"

#include <assert.h>
#include <math.h>

#include "tests/unit/support/sizes.h"

enum { MAX_STEPS = 7, MAX_ELEMENTS = 1200, MAX_CHANNELS = 20, MAX_INPUTS = 2 };
enum { USUAL_COMPUTED_SIZE = 4, MAX_BOUND_EXTENT = 70 };

static td_value any_value(td_generator *self) {
  return self->values.items[td_test_random(&self->state, (int64_t)self->values.count)];
}

static td_value last_value(const td_generator *self) {
  assert(self->values.items);
  return self->values.items[self->values.count - 1];
}

static bool is_finite(const td_generator *self, td_value x) {
  td_tensor values = td_evaluate_value(self->graph, x, self->inputs);
  for (int64_t i = 0; i < td_shape_elements(&values.shape); i++)
    if (!isfinite(((const float *)values.data)[i])) return false;
  return true;
}

// Hints choose tiles and threads, so they are seldom near the sizes that come.
static td_dims free_dims(const td_general_case *plan, td_graph *graph, const char *name) {
  static const int64_t hints[] = {1, 7, 64, 224};
  uint64_t state = plan->seed;
  td_dims dims = td_dims_of(plan->usual);
  for (int i = 0; i < dims.rank; i++)
    if (plan->is_free[i])
      dims.dims[i] = td_input_symbol(td_symbols_in(graph), name, graph->inputs.count, i,
                                     hints[td_test_random(&state, TD_COUNT(hints))]);
  return dims;
}

static bool has_free_axis(const td_general_case *plan) {
  return memchr(plan->is_free, true, sizeof plan->is_free);
}

// Without `inputs` it makes the plan's decisions, and with them it follows those.
static td_graph_case build(td_general_case *plan, const td_tensor *inputs) {
  td_arena *arena = td_test_arena();
  td_generator self = {td_arena_copy(arena, &(td_graph){arena}, sizeof(td_graph)),
                       .is_general = has_free_axis(plan), .inputs = inputs,
                       .decisions = inputs ? plan->decisions : (td_ints){0}};
  td_graph_case built = {self.graph, inputs};
  for (int i = 0; i < plan->input_count; i++) {
    const char *name = i ? "b" : "a";
    td_dims dims = inputs ? td_dims_of(inputs[i].shape) : free_dims(plan, self.graph, name);
    TD_PUSH(arena, &self.values, td_input(self.graph, name, TD_F32, dims));
  }
  for (size_t i = 0; i < plan->steps.count && !self.graph->error; i++) {
    self.state = plan->steps.items[i];
    td_value x = td_test_random(&self.state, 6) ? last_value(&self) : any_value(&self),
             y = td_random_motif(&self, x);
    TD_PUSH(arena, &self.values, y);
    if (inputs && !self.graph->error && td_dims_are_empty(&x->shape))
      built.is_undefined |= !is_finite(&self, y);
  }
  self.state = plan->seed;
  td_add_output(self.graph, "last", last_value(&self));
  if (!td_test_random(&self.state, 3)) td_add_output(self.graph, "other", any_value(&self));
  plan->decisions = self.decisions;
  return built;
}

static int64_t usual_value(const td_symbol *symbol, const void *plan) {
  return symbol->epoch ? USUAL_COMPUTED_SIZE
                       : ((const td_general_case *)plan)->usual.dims[symbol->axis];
}

static bool suits_usual_shape(const td_general_case *plan, td_graph *graph) {
  td_status misfit = td_graph_take_error(graph);
  td_status_free(misfit);
  td_value x = graph->outputs.items[0].value;
  for (size_t i = 1; graph->outputs.items[i - 1].role != TD_RESULT; i++)
    x = graph->outputs.items[i].value;
  td_symbol_values values = {usual_value, plan};
  if (misfit || x->is_constant || !x->shape.rank || td_dims_are_empty(&x->shape) ||
      td_size_under(td_dims_elements(&x->shape), values) > MAX_ELEMENTS)
    return false;
  for (size_t i = 0; graph->symbols && i < graph->symbols->guards.count; i++) {
    const td_size_guard *guard = &graph->symbols->guards.items[i];
    if (!guard->epoch && !td_guard_holds_under(guard, values)) return false;
  }
  return true;
}

static td_shape random_shape(uint64_t *state) {
  td_shape shape = {td_test_random(state, 2) ? 4 : 1 + (int)td_test_random(state, 5)};
  do
    for (int i = 0; i < shape.rank; i++)
      shape.dims[i] = 1 + td_test_random(state, i == 0 && shape.rank > 2 ? 2
                                                : i == 1                 ? MAX_CHANNELS
                                                                         : 9);
  while (td_shape_elements(&shape) > MAX_ELEMENTS / 2);
  return shape;
}

// A step that does not fit is left out. It may have left guards, so the graph is then built anew.
static td_general_case random_plan(uint64_t seed, bool is_general) {
  uint64_t state = td_hash_mix(1, seed);
  td_general_case plan = {seed, .usual = random_shape(&state)};
  plan.input_count = td_test_random(&state, 4) ? 1 : MAX_INPUTS;
  int channels = plan.usual.rank == 3 && td_test_random(&state, 2) ? 2 : 1;
  while (is_general && !has_free_axis(&plan))
    for (int i = 0; i < plan.usual.rank; i++)
      plan.is_free[i] = td_test_random(&state, 10) < (i == channels ? 1 : 6);
  size_t wanted = 2 + (size_t)td_test_random(&state, MAX_STEPS - 1);
  for (size_t tries = 2 * wanted; tries && plan.steps.count < wanted; tries--) {
    TD_PUSH(td_test_arena(), &plan.steps, (uint64_t)td_test_random(&state, INT64_MAX));
    if (!suits_usual_shape(&plan, build(&plan, NULL).graph)) plan.steps.count--;
  }
  plan.graph = build(&plan, NULL).graph;
  return plan;
}

td_general_case td_random_general_graph(uint64_t seed) { return random_plan(seed, true); }

static int any_free_axis(const td_general_case *general, uint64_t *state) {
  int axis;
  do axis = (int)td_test_random(state, general->usual.rank);
  while (!general->is_free[axis]);
  return axis;
}

static td_shape bound_shape(const td_general_case *general, int binding, uint64_t *state) {
  td_shape shape = general->usual;
  if (!binding) return shape;
  for (int i = 0; i < shape.rank; i++)
    if (general->is_free[i])
      shape.dims[i] = binding == 1 ? 1 : 1 + td_test_random(state, shape.dims[i] + 1);
  if (binding == 1) return shape;
  int64_t *odd_one = &shape.dims[any_free_axis(general, state)];
  *odd_one = 1;
  int64_t most = td_min64(2 * MAX_ELEMENTS / td_shape_elements(&shape), MAX_BOUND_EXTENT);
  *odd_one = binding == 2 ? 0 : 1 + td_test_random(state, most + 1);
  return shape;
}

td_graph_case td_bind_random_graph(const td_general_case *general, int binding) {
  uint64_t state = td_hash_mix(general->seed, (uint64_t)binding);
  td_shape shape = bound_shape(general, binding, &state);
  td_tensor *inputs = TD_NEW_ARRAY(td_test_arena(), td_tensor, MAX_INPUTS);
  for (int i = 0; i < general->input_count; i++) {
    if (i && binding > 2 && !td_test_random(&state, 3))
      shape.dims[any_free_axis(general, &state)] = td_test_random(&state, 4);
    inputs[i] = td_random_reals(&state, shape, -1, 1);
  }
  td_general_case plan = *general;
  return build(&plan, inputs);
}

td_graph_case td_random_graph(uint64_t seed) {
  td_general_case plan = random_plan(seed, false);
  return td_bind_random_graph(&plan, 0);
}

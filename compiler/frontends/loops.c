#include "compiler/frontends/loops.h"

#include "compiler/frontends/row_writes.h"
#include "compiler/frontends/sequences.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/size_values.h"

enum { FEW_ROUNDS = 64, FEW_NODES = 4096, MOST_FOLDED_NODES = 1 << 16 };
// What the graph's loop carries before the model's values.
enum { CONDITION, ROUND, FIRST_CARRIED };

typedef struct {
  td_graph *graph;
  const td_model_loop *loop;
  td_value *forms; // of the sequences that are packed. The others are taken not to change.
  td_row_writes writes;
  td_size most_rows; // C needs a bound on them
  bool has_wider_forms, always_goes_on;
} importer;

static td_value both(td_graph *graph, td_value a, td_value b) {
  if (td_is_known_condition(graph, a, true) || td_is_known_condition(graph, b, false)) return b;
  return b->is_constant || a->is_constant ? a : td_binary_op(graph, "logical_and", a, b);
}

static td_value within_limit(const importer *self, td_value condition, td_size round) {
  td_graph *graph = self->graph;
  condition = td_as_condition(graph, condition);
  td_size most = self->loop->most_rounds;
  if (td_size_below(TD_MAX_SIZE, most)) return condition;
  return both(graph, condition, td_size_op(graph, "less", td_size_scalar(graph, round), most));
}

// False after a failure.
static bool trace_round(const importer *self, td_value active, td_value number, td_values carried,
                        td_values *out) {
  td_graph *graph = self->graph;
  td_values inputs = {0};
  TD_PUSH(graph->arena, &inputs, number);
  for (size_t i = 0; i < carried.count; i++) TD_PUSH(graph->arena, &inputs, carried.items[i]);
  if (!graph->error) *out = td_trace_masked(graph, active, self->loop->body, inputs);
  for (size_t i = 1; !graph->error && i < out->count; i++)
    if (td_is_sequence(out->items[i]) !=
        (i <= carried.count && td_is_sequence(carried.items[i - 1])))
      td_graph_fail(graph, TD_INVALID, "its body's output %zu should %sbe a sequence", i,
                    td_is_sequence(out->items[i]) ? "not " : "");
  return !graph->error;
}

// Or else each round would work a counter out from the start.
static td_value folded_if_single(td_graph *graph, td_value x) {
  return x->is_constant && td_dims_are_single(&x->shape) ? td_fold(graph, x) : x;
}

// False unless the loop is known to end within `limit` rounds. If it `masks`, rounds that the data
// may leave out are computed too, and their results passed over.
static bool unroll(const importer *self, int64_t limit, bool masks, td_values *out) {
  td_graph *graph = self->graph;
  const td_model_loop *loop = self->loop;
  size_t count = loop->initial.count;
  td_values *rows = TD_NEW_ARRAY(graph->arena, td_values, loop->row_count), results;
  *out = (td_values){0};
  for (size_t i = 0; i < count; i++) TD_PUSH(graph->arena, out, loop->initial.items[i]);
  td_value goes_on = within_limit(self, loop->condition, TD_SIZE(0)),
           rounds = td_size_scalar(graph, TD_SIZE(0));
  for (int64_t round = 0; !td_is_known_condition(graph, goes_on, false); round++) {
    if (!(goes_on->is_constant || masks) || round == limit ||
        !trace_round(self, goes_on, td_size_scalar(graph, TD_SIZE(round)), *out, &results))
      return false;
    for (size_t i = 0; i < count; i++)
      out->items[i] =
          folded_if_single(graph, td_choose(graph, goes_on, results.items[1 + i], out->items[i]));
    for (size_t i = 0; i < loop->row_count; i++)
      TD_PUSH(graph->arena, &rows[i], results.items[1 + count + i]);
    rounds = td_plus(graph, rounds, td_cast_to(graph, goes_on, TD_I64));
    goes_on = both(graph, goes_on, within_limit(self, results.items[0], TD_SIZE(round + 1)));
  }
  for (size_t i = 0; i < loop->row_count; i++)
    TD_PUSH(graph->arena, out,
            rows[i].count ? td_with_length(graph, td_stack(graph, rows[i], 0), 0, rounds) : NULL);
  return !graph->error;
}

// `failure` is why the loop cannot be left to the run, if that was tried.
static td_values unroll_or_fail(const importer *self, td_status failure) {
  td_size most = self->loop->most_rounds;
  bool masks = td_size_is_fixed(most) && td_size_at_most(most, TD_MAX_UNROLLED_ROUNDS);
  td_values results;
  if (!failure)
    failure =
        td_fail(TD_UNSUPPORTED, "it must be unrolled, and is not known to end within %d rounds",
                TD_MAX_UNROLLED_ROUNDS);
  if (unroll(self, TD_MAX_UNROLLED_ROUNDS, masks, &results)) td_status_free(failure);
  else td_graph_check(self->graph, failure);
  return results;
}

static bool can_unroll(const importer *self, int64_t limit) {
  td_scope scope = td_open_scope(self->graph);
  bool ends = unroll(self, limit, false, &(td_values){0});
  td_discard_scope(self->graph, scope);
  td_status_free(td_graph_take_error(self->graph));
  return ends;
}

static bool is_carried(const importer *self, size_t index) {
  if (td_is_sequence(self->loop->initial.items[index])) return self->forms[index];
  return !self->loop->is_kept || !self->loop->is_kept[index];
}

static td_values pack(const importer *self, td_value condition, td_value round,
                      const td_value *values) {
  td_values tensors = {0};
  TD_PUSH(self->graph->arena, &tensors, condition);
  TD_PUSH(self->graph->arena, &tensors, round);
  for (size_t i = 0; i < self->loop->initial.count; i++)
    if (self->forms[i]) td_pack_sequence(self->graph, values[i], self->forms[i], &tensors);
    else if (is_carried(self, i)) TD_PUSH(self->graph->arena, &tensors, values[i]);
  return tensors;
}

static td_values unpack(const importer *self, const td_value *tensors) {
  td_values values = {0};
  tensors += FIRST_CARRIED;
  for (size_t i = 0; i < self->loop->initial.count; i++) {
    TD_PUSH(self->graph->arena, &values,
            self->forms[i]        ? td_unpack_sequence(self->graph, self->forms[i], tensors)
            : is_carried(self, i) ? *tensors
                                  : self->loop->initial.items[i]);
    tensors += self->forms[i] ? 2 : is_carried(self, i);
  }
  return values;
}

// A sequence that needs a wider form ends this attempt, since other tensors must then be carried.
static void widen_forms(importer *self, td_values before, const td_value *after) {
  td_graph *graph = self->graph;
  size_t epoch = graph->symbols->scope;
  for (size_t i = 0; i < before.count && !graph->error; i++) {
    if (!td_is_sequence(after[i]) || after[i] == before.items[i]) continue;
    td_value form = td_widen_form(graph, self->forms[i], before.items[i], epoch);
    form = td_widen_form(graph, form, after[i], epoch);
    self->has_wider_forms |= form != self->forms[i];
    self->forms[i] = form;
  }
  if (graph->error) self->has_wider_forms = false;
  if (self->has_wider_forms) td_graph_fail(graph, TD_UNSUPPORTED, "a sequence changes its form");
}

static td_values trace_any_round(void *context, td_values parameters) {
  importer *self = context;
  td_graph *graph = self->graph;
  td_size next = td_size_add(td_size_in_value(graph, parameters.items[ROUND]), 1);
  td_require_at_most(next, td_size_min(self->loop->most_rounds, TD_MAX_SIZE + 1));
  td_values carried = unpack(self, parameters.items), results;
  td_value always = td_full(graph, TD_BOOL, (td_dims){0}, 1);
  if (!trace_round(self, always, parameters.items[ROUND], carried, &results)) return (td_values){0};
  widen_forms(self, carried, results.items + 1);
  if (graph->error) return (td_values){0};
  self->always_goes_on =
      td_is_known_condition(graph, td_as_condition(graph, results.items[0]), true);
  self->writes = td_find_row_writes(graph, self->loop->initial, carried, results);
  td_value *after = td_arena_copy(graph->arena, results.items + 1, carried.count * sizeof *after);
  self->most_rows = self->loop->most_rounds;
  for (size_t i = 0; i < self->writes.count; i++) {
    size_t index = self->writes.items[i].index;
    after[index] = carried.items[index];
    self->most_rows = td_size_min(self->most_rows, after[index]->shape.dims[0]);
  }
  td_values tensors =
      pack(self, within_limit(self, results.items[0], next), td_size_scalar(graph, next), after);
  for (size_t i = 0; i < self->writes.count; i++)
    TD_PUSH(graph->arena, &tensors, self->writes.items[i].row);
  for (size_t i = 1 + carried.count; i < results.count; i++)
    TD_PUSH(graph->arena, &tensors, results.items[i]);
  return tensors;
}

static td_loop trace_for_the_run(importer *self, td_value condition) {
  td_graph *graph = self->graph;
  td_loop traced;
  do {
    if (self->has_wider_forms) td_status_free(td_graph_take_error(graph));
    self->has_wider_forms = false;
    td_values initial =
        pack(self, condition, td_size_scalar(graph, TD_SIZE(0)), self->loop->initial.items);
    traced = td_trace_loop(graph, initial, (td_tracer){trace_any_round, self}, &self->most_rows);
  } while (self->has_wider_forms);
  return traced;
}

static td_values leave_to_the_run(const importer *self, const td_loop *traced) {
  td_graph *graph = self->graph;
  td_values tensors = td_add_loop(graph, traced), results = unpack(self, tensors.items);
  td_size most = td_size_max(self->loop->most_rounds, 0);
  bool is_exact = self->always_goes_on &&
                  td_is_known_condition(graph, td_as_condition(graph, self->loop->condition), true);
  size_t first_row = tensors.count - self->loop->row_count;
  for (size_t i = 0; i < self->writes.count && !graph->error; i++) {
    td_value *written = &results.items[self->writes.items[i].index];
    *written =
        td_with_first_rows(graph, *written, tensors.items[first_row - self->writes.count + i]);
  }
  for (size_t i = first_row; i < tensors.count && !graph->error; i++) {
    td_size rows = tensors.items[i]->shape.dims[0];
    if (is_exact) td_require_equal(rows, most);
    else td_require_at_most(rows, most);
    TD_PUSH(graph->arena, &results, tensors.items[i]);
  }
  return results;
}

// How many rounds it would pay to unroll.
static int64_t worthwhile_rounds(const importer *self, const td_loop *traced) {
  td_values body = td_graph_order(&traced->body.graph);
  bool is_constant = !traced->body.captured.count, is_fixed = true;
  for (size_t i = 0; i < traced->initial.count; i++)
    is_constant &= traced->initial.items[i]->is_constant;
  for (size_t i = 0; i < body.count; i++) is_constant &= body.items[i]->op != &td_seed_op;
  for (size_t i = 0; i < self->loop->initial.count; i++)
    is_fixed &= td_dims_are_fixed(&self->loop->initial.items[i]->shape);
  int64_t nodes = td_max64((int64_t)body.count, 1);
  if (is_constant) return td_min64(TD_MAX_UNROLLED_ROUNDS, MOST_FOLDED_NODES / nodes);
  int64_t spare = is_fixed ? td_min64(self->loop->spare_rounds, TD_MAX_UNROLLED_ROUNDS) : 0;
  if (!traced->changes_shapes) return spare;
  if (self->graph->needs_bounds) return TD_MAX_UNROLLED_ROUNDS;
  return td_max64(spare, td_min64(FEW_ROUNDS, FEW_NODES / nodes));
}

td_values td_import_loop(td_graph *graph, const td_model_loop *loop) {
  importer self = {graph, loop, TD_NEW_ARRAY(graph->arena, td_value, loop->initial.count)};
  td_values results = {0};
  td_value condition = within_limit(&self, loop->condition, TD_SIZE(0));
  if (graph->error || unroll(&self, 0, false, &results)) return results;
  if (graph->has_no_steps) return unroll_or_fail(&self, TD_OK);
  td_loop traced = trace_for_the_run(&self, condition);
  td_status failure = td_graph_take_error(graph);
  if (!failure && !can_unroll(&self, worthwhile_rounds(&self, &traced)))
    return leave_to_the_run(&self, &traced);
  return unroll_or_fail(&self, failure);
}

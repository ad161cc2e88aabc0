#include "compiler/frontends/branches.h"

#include "compiler/frontends/sequences.h"
#include "compiler/graph/size_values.h"

typedef struct {
  td_graph *graph;
  td_tracer tracer;
  td_value *forms; // NULL, or for each result that is a sequence, how to pack it
  td_values results;
  td_body body;
  td_status failure;
} side;

td_value td_as_condition(td_graph *graph, td_value x) {
  if (td_is_sequence(x) || !td_require_equal(td_dims_elements(&x->shape), 1))
    return td_graph_fail(graph, TD_INVALID, "a condition must be one value");
  x = td_reshape(graph, td_cast_to(graph, x, TD_BOOL), (td_dims){0});
  return x->is_constant ? td_scalar_like(graph, x, td_constant_real(graph, x)) : x;
}

bool td_is_known_condition(td_graph *graph, td_value condition, bool value) {
  return condition->is_constant && (td_constant_real(graph, condition) != 0) == value;
}

static td_value negated(td_graph *graph, td_value condition) {
  return td_unary_op(graph, "logical_not", condition);
}

td_values td_trace_masked(td_graph *graph, td_value active, td_tracer tracer,
                          td_values parameters) {
  size_t first = graph->outputs.count;
  td_values results = tracer.trace(tracer.context, parameters);
  for (size_t i = first; i < graph->outputs.count && !active->is_constant; i++) {
    td_graph_output *output = &graph->outputs.items[i];
    if (output->role == TD_REQUIREMENT)
      output->value = td_binary_op(graph, "logical_or", output->value, negated(graph, active));
  }
  return results;
}

td_value td_choose(td_graph *graph, td_value condition, td_value then, td_value otherwise) {
  if (then == otherwise || td_is_known_condition(graph, condition, true)) return then;
  if (td_is_sequence(then) || td_is_sequence(otherwise))
    return td_graph_fail(graph, TD_UNSUPPORTED,
                         "its condition depends on the data, and a result is a sequence");
  if (!td_dims_equal(&then->shape, &otherwise->shape))
    return td_graph_fail(graph, TD_UNSUPPORTED,
                         "its condition depends on the data, and a result is either %s or %s",
                         td_dims_format(&then->shape).text, td_dims_format(&otherwise->shape).text);
  return td_where(graph, condition, then, otherwise);
}

static bool have_equal_counts(td_graph *graph, td_values a, td_values b) {
  if (a.count != b.count) td_graph_fail(graph, TD_INVALID, "its branches differ in their outputs");
  return !graph->error;
}

static td_values compute_both(td_graph *graph, td_value condition, td_tracer then,
                              td_tracer otherwise) {
  td_values results = {0}, a = td_trace_masked(graph, condition, then, results);
  if (graph->error) return results;
  td_values b = td_trace_masked(graph, negated(graph, condition), otherwise, results);
  for (size_t i = 0; have_equal_counts(graph, a, b) && i < a.count; i++)
    TD_PUSH(graph->arena, &results, td_choose(graph, condition, a.items[i], b.items[i]));
  return results;
}

static td_values trace_side(void *context, td_values none) {
  side *self = context;
  td_values tensors = {0};
  self->results = self->tracer.trace(self->tracer.context, none);
  for (size_t i = 0; i < self->results.count && !self->graph->error; i++) {
    td_value result = self->results.items[i];
    if (!td_is_sequence(result)) TD_PUSH(self->graph->arena, &tensors, result);
    else if (self->forms && self->forms[i])
      td_pack_sequence(self->graph, result, self->forms[i], &tensors);
  }
  return tensors;
}

static void trace_both(td_graph *graph, side *sides) {
  for (side *each = sides; each < sides + 2; each++) {
    each->body = td_trace_body(graph, (td_tracer){trace_side, each});
    each->failure = td_graph_take_error(graph);
  }
}

static td_values trace_in_place(const side *self) {
  return self->tracer.trace(self->tracer.context, (td_values){0});
}

// A branch that is wrong for these shapes need not ever be taken, and fails only the runs that do.
static td_values avoid_failed_side(td_graph *graph, td_value condition, side *sides) {
  side *failed = sides[0].failure ? &sides[0] : &sides[1], *other = &sides[failed == sides];
  if (other->failure || td_status_code(failed->failure) != TD_INVALID) {
    td_graph_check(graph, failed->failure);
    td_graph_check(graph, other->failure);
    return (td_values){0};
  }
  td_add_requirement(graph, td_status_message(failed->failure),
                     failed == sides ? negated(graph, condition) : condition);
  td_status_free(failed->failure);
  return trace_in_place(other);
}

static bool differ_in_rank(const side *sides) {
  for (size_t i = 0; i < sides[0].results.count; i++) {
    td_value a = sides[0].results.items[i], b = sides[1].results.items[i];
    if (!td_is_sequence(a) && a->shape.rank != b->shape.rank) return true;
  }
  return false;
}

// NULL if no result is a sequence.
static td_value *find_forms(td_graph *graph, const side *sides) {
  td_value *forms = NULL;
  for (size_t i = 0; i < sides[0].results.count && !graph->error; i++) {
    td_value a = sides[0].results.items[i], b = sides[1].results.items[i];
    if (td_is_sequence(a) != td_is_sequence(b))
      td_graph_fail(graph, TD_INVALID, "output %zu is a sequence in only one branch", i);
    if (!td_is_sequence(a) || graph->error) continue;
    if (!forms) forms = TD_NEW_ARRAY(graph->arena, td_value, sides[0].results.count);
    size_t epoch = sides[0].body.epoch;
    forms[i] = td_widen_form(graph, td_widen_form(graph, NULL, a, epoch), b, epoch);
  }
  return forms;
}

static td_values unpack(td_graph *graph, const side *model, td_values tensors) {
  td_values results = {0};
  for (size_t i = 0; i < model->results.count && !graph->error; i++) {
    td_value result = model->results.items[i]; // a sequence with no form is empty in both branches
    if (!td_is_sequence(result)) {
      result = *tensors.items++;
    } else if (model->forms[i]) {
      result = td_unpack_sequence(graph, model->forms[i], tensors.items);
      tensors.items += 2;
    }
    TD_PUSH(graph->arena, &results, result);
  }
  return results;
}

td_values td_import_branch(td_graph *graph, td_value condition, td_tracer then, td_tracer otherwise,
                           bool expects_true) {
  side sides[] = {{graph, then}, {graph, otherwise}};
  condition = td_as_condition(graph, condition);
  if (graph->error) return (td_values){0};
  if (condition->is_constant)
    return trace_in_place(&sides[td_is_known_condition(graph, condition, false)]);
  if (graph->has_no_steps) return compute_both(graph, condition, then, otherwise);
  trace_both(graph, sides);
  if (sides[0].failure || sides[1].failure) return avoid_failed_side(graph, condition, sides);
  if (!have_equal_counts(graph, sides[0].results, sides[1].results)) return (td_values){0};
  if (differ_in_rank(sides) && td_has_known_elements(condition)) {
    td_size truth = td_size_in_value(graph, condition);
    bool is_true = expects_true || td_size_hint(td_size_add(truth, 1)) > 1;
    if (!td_size_depends_on_data(truth) && td_assume_equal(truth, is_true))
      return trace_in_place(&sides[!is_true]);
  }
  sides[0].forms = sides[1].forms = find_forms(graph, sides);
  if (sides[0].forms && !graph->error) trace_both(graph, sides);
  td_graph_check(graph, sides[0].failure);
  td_graph_check(graph, sides[1].failure);
  if (graph->error) return (td_values){0};
  return unpack(graph, sides, td_branch(graph, condition, &sides[0].body, &sides[1].body));
}

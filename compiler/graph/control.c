#include "compiler/graph/control.h"

#include <assert.h>

#include "compiler/graph/elements.h"
#include "compiler/graph/rewrite.h"
#include "compiler/graph/size_values.h"

enum { LIKELY_ROUNDS = 16, MAX_COUNTER_STEP = 1024 };

// What is known of a value in every round. Tracing begins with all that is true of the first
// round, and begins again whenever the body's results show some of it to be false of the next.
typedef struct td_carried {
  bool varies[TD_MAX_RANK];
  td_size hints[TD_MAX_RANK];
  // An integer that goes up by a constant. It is a size within the body, so that the slices which
  // it marks off are seen to fit together.
  bool counts;
} carried;

td_scope td_open_scope(td_graph *graph) {
  td_symbols *symbols = td_symbols_in(graph);
  size_t outer = td_enter_scope(symbols);
  return (td_scope){symbols->scope, outer, graph->outputs.count};
}

void td_discard_scope(td_graph *graph, td_scope scope) {
  graph->outputs.count = scope.first_output;
  td_leave_scope(graph->symbols, scope.outer_scope);
}

static td_value placeholder(td_graph *graph, size_t number, td_dtype type, td_dims shape) {
  struct td_graph_node node = {.name = td_arena_printf(graph->arena, "%zu", number),
                               .type = type,
                               .shape = shape,
                               .scope = graph->symbols->scope};
  return td_arena_copy(graph->arena, &node, sizeof node);
}

// What the body reads from before its scope becomes an input of its own.
static void cut_out(td_graph *graph, td_body *body) {
  td_values order = td_graph_order_within(&body->graph, body->epoch);
  td_map copies = {0};
  for (size_t i = 0; i < order.count; i++) {
    td_value node = order.items[i], copy = node;
    if (!node->is_constant && node->scope < body->epoch) {
      copy = placeholder(graph, body->graph.inputs.count, node->type, node->shape);
      TD_PUSH(graph->arena, &body->graph.inputs, copy);
      TD_PUSH(graph->arena, &body->captured, node);
    } else if (!node->is_constant) {
      td_values inputs = {0};
      for (size_t j = 0; j < node->inputs.count; j++)
        TD_PUSH(graph->arena, &inputs, td_map_get(&copies, node->inputs.items[j]));
      copy = td_with_inputs(graph, node, inputs);
    }
    td_map_put(graph->arena, &copies, node, copy);
  }
  for (size_t i = 0; i < body->graph.outputs.count; i++)
    body->graph.outputs.items[i].value = td_map_get(&copies, body->graph.outputs.items[i].value);
}

static td_body close_scope(td_graph *graph, td_scope scope, td_values parameters,
                           td_values results) {
  td_body body = {{graph->arena, graph->folder, parameters, .symbols = graph->symbols},
                  .epoch = scope.epoch};
  for (size_t i = scope.first_output; i < graph->outputs.count; i++)
    TD_PUSH(graph->arena, &body.graph.outputs, graph->outputs.items[i]);
  for (size_t i = 0; i < results.count; i++)
    td_add_output(&body.graph, td_arena_printf(graph->arena, "%zu", i), results.items[i]);
  if (!graph->error) cut_out(graph, &body);
  td_discard_scope(graph, scope);
  return body;
}

td_body td_trace_body(td_graph *graph, td_tracer tracer) {
  td_scope scope = td_open_scope(graph);
  return close_scope(graph, scope, (td_values){0}, tracer.trace(tracer.context, (td_values){0}));
}

td_values td_results_of_body(const td_body *body) {
  td_values results = {0};
  for (size_t i = 0; i < body->graph.outputs.count; i++)
    if (body->graph.outputs.items[i].role == TD_RESULT)
      TD_PUSH(body->graph.arena, &results, body->graph.outputs.items[i].value);
  return results;
}

static bool check_alike(td_graph *graph, const char *what, td_value a, td_value b) {
  bool same_type = td_dtype_equal(a->type, b->type);
  if (!same_type || a->shape.rank != b->shape.rank)
    td_graph_fail(graph, same_type ? TD_UNSUPPORTED : TD_INVALID,
                  "only the run decides %s, and a value is either %s%s or %s%s", what,
                  td_dtype_name(a->type), td_dims_format(&a->shape).text, td_dtype_name(b->type),
                  td_dims_format(&b->shape).text);
  return !graph->error;
}

static td_dims with_new_symbols(td_graph *graph, td_dims shape, const carried *known) {
  for (int i = 0; i < shape.rank; i++)
    if (known->varies[i])
      shape.dims[i] = td_computed_symbol(graph->symbols, (td_interval){0, TD_MAX_SIZE},
                                         td_size_hint(known->hints[i]));
  return shape;
}

static void bind_new_symbols(td_graph *graph, td_value x, const td_dims *shape,
                             const carried *known) {
  for (int i = 0; i < shape->rank; i++)
    if (known->varies[i]) td_bind_extent(graph, shape->dims[i], x, i);
}

// `inputs` are those that are not captured. Each result is like its model, but for what varies.
static td_values add_control(td_graph *graph, td_control control, td_values inputs,
                             td_values models, const carried *known) {
  td_values all = {0}, results = {0};
  for (size_t i = 0; i < inputs.count; i++) TD_PUSH(graph->arena, &all, inputs.items[i]);
  for (size_t i = 0; i < control.bodies.count; i++)
    for (size_t j = 0; j < control.bodies.items[i].captured.count; j++)
      TD_PUSH(graph->arena, &all, control.bodies.items[i].captured.items[j]);
  for (size_t i = 0; i < models.count; i++)
    TD_PUSH(graph->arena, &control.forms,
            placeholder(graph, i, models.items[i]->type,
                        with_new_symbols(graph, models.items[i]->shape, &known[i])));
  td_value node = td_apply_control(graph, control, all);
  for (size_t i = 0; i < models.count; i++) {
    TD_PUSH(graph->arena, &results, td_result_of(graph, node, i));
    bind_new_symbols(graph, results.items[i], &control.forms.items[i]->shape, &known[i]);
  }
  return results;
}

// Returns whether that is news.
static bool note_changed_extents(carried *known, const td_dims *from, const td_dims *to,
                                 int64_t rounds) {
  bool is_news = false;
  for (int i = 0; i < from->rank; i++) {
    if (known->varies[i] || td_size_is(from->dims[i], to->dims[i])) continue;
    int64_t first = td_size_hint(from->dims[i]), growth = td_size_hint(to->dims[i]) - first;
    known->hints[i] = td_size_add(first, td_size_mul(td_max64(growth, 0), rounds));
    is_news = known->varies[i] = true;
  }
  return is_news;
}

td_values td_branch(td_graph *graph, td_value condition, const td_body *then,
                    const td_body *otherwise) {
  td_values a = td_results_of_body(then), b = td_results_of_body(otherwise);
  assert(a.count == b.count);
  carried *known = TD_NEW_ARRAY(graph->arena, carried, a.count);
  for (size_t i = 0; i < a.count && !graph->error; i++)
    if (check_alike(graph, "its condition", a.items[i], b.items[i]))
      note_changed_extents(&known[i], &a.items[i]->shape, &b.items[i]->shape, 1);
  if (graph->error) return (td_values){0};
  td_control control = {0};
  TD_PUSH(graph->arena, &control.bodies, *then);
  TD_PUSH(graph->arena, &control.bodies, *otherwise);
  return add_control(graph, control, TD_VALUES(condition), a, known);
}

static bool may_count(td_value x) {
  if (!x->data || !td_dims_are_single(&x->shape) || !td_is_signed(x->type)) return false;
  td_element first = td_element_of(x, 0);
  return first.is_known && td_size_at_most(0, first.size) && td_size_at_most(first.size, INT32_MAX);
}

static bool has_counted(td_graph *graph, td_value before, td_value after) {
  if (!td_dims_are_single(&after->shape) || !td_has_known_elements(after)) return false;
  td_size step = td_size_sub(td_size_in_value(graph, after), td_size_in_value(graph, before));
  return td_size_is_fixed(step) && td_size_at_most(0, step) &&
         td_size_at_most(step, MAX_COUNTER_STEP);
}

// Returns what the body sees.
static td_value add_parameter(td_graph *graph, td_values *parameters, td_value first,
                              const carried *known) {
  td_dims shape = with_new_symbols(graph, first->shape, known);
  td_value parameter = placeholder(graph, parameters->count, first->type, shape);
  TD_PUSH(graph->arena, parameters, parameter);
  bind_new_symbols(graph, parameter, &shape, known);
  if (!known->counts) return parameter;
  td_size count = td_size_in_value(graph, parameter);
  td_require_at_most(td_size_in_value(graph, first), count);
  return td_reshape(graph, td_size_like(graph, parameter, count), shape);
}

// Returns whether all that was taken to be known holds in the next round too.
static bool check_round(td_graph *graph, td_loop *loop, td_values seen, td_values results) {
  bool holds = true;
  if (results.count < seen.count) td_graph_fail(graph, TD_INVALID, "its body has too few outputs");
  for (size_t i = 0; i < seen.count && !graph->error; i++) {
    carried *known = &loop->carried[i];
    td_value before = seen.items[i], after = results.items[i];
    if (!check_alike(graph, "how often it repeats", before, after)) break;
    if (note_changed_extents(known, &before->shape, &after->shape, LIKELY_ROUNDS)) {
      loop->changes_shapes = true;
      holds = false;
    }
    if (known->counts && !has_counted(graph, before, after)) holds = known->counts = false;
  }
  return holds;
}

// Each row is added to a list that the loop carries too. Its first value is made outside the scope.
static td_values carry_lists(td_graph *graph, td_loop *loop, td_scope scope, td_values *parameters,
                             td_values results) {
  td_values firsts = {0};
  size_t count = parameters->count;
  carried *all = TD_NEW_ARRAY(graph->arena, carried, results.count);
  for (size_t i = 0; i < count; i++) all[i] = loop->carried[i];
  loop->carried = all;
  for (size_t i = count; i < results.count && !graph->error; i++) {
    td_value row = td_merge_axes(graph, results.items[i], 0, 0);
    td_dims shape = row->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
      all[i].varies[axis] = !axis || !td_size_is_known_before(shape.dims[axis], scope.epoch);
      all[i].hints[axis] = axis ? shape.dims[axis] : TD_SIZE(LIKELY_ROUNDS);
      if (all[i].varies[axis]) shape.dims[axis] = TD_SIZE(0);
    }
    td_value first = placeholder(graph, i, row->type, shape);
    TD_PUSH(graph->arena, &firsts, first);
    results.items[i] = td_append(graph, add_parameter(graph, parameters, first, &all[i]), row);
  }
  return firsts;
}

td_loop td_trace_loop(td_graph *graph, td_values initial, td_tracer tracer,
                      const td_size *most_rounds) {
  td_loop loop = {.carried = TD_NEW_ARRAY(graph->arena, carried, initial.count)};
  for (size_t i = 0; i < initial.count; i++) {
    TD_PUSH(graph->arena, &loop.initial, initial.items[i]);
    loop.carried[i].counts = may_count(initial.items[i]);
  }
  while (!graph->error) {
    td_scope scope = td_open_scope(graph);
    td_values parameters = {0}, seen = {0};
    for (size_t i = 0; i < initial.count; i++)
      TD_PUSH(graph->arena, &seen,
              add_parameter(graph, &parameters, initial.items[i], &loop.carried[i]));
    td_values results = tracer.trace(tracer.context, seen);
    if (graph->error || !check_round(graph, &loop, seen, results) || graph->error) {
      td_discard_scope(graph, scope);
      continue;
    }
    td_values firsts = carry_lists(graph, &loop, scope, &parameters, results);
    for (size_t i = initial.count; i < results.count && !graph->error; i++)
      td_require_at_most(results.items[i]->shape.dims[0], *most_rounds);
    loop.body = close_scope(graph, scope, parameters, results);
    for (size_t i = 0; i < firsts.count; i++)
      TD_PUSH(graph->arena, &loop.initial,
              td_full(graph, firsts.items[i]->type, firsts.items[i]->shape, 0));
    break;
  }
  return loop;
}

td_values td_add_loop(td_graph *graph, const td_loop *loop) {
  td_control control = {.is_loop = true};
  TD_PUSH(graph->arena, &control.bodies, loop->body);
  return add_control(graph, control, loop->initial, loop->initial, loop->carried);
}

// A cache that grows by concatenation becomes a list that the run appends to where it lies.
//   before: present = concatenate(transpose(past), new, axis=2); nn.attention(q, present, ...)
//   after:  present = append(past, transpose(new)); nn.attention(q, transpose(present), ...)
// Any other is only transposed on its way out.
#include "compiler/frontends/caches.h"

#include <string.h>

#include "compiler/graph/rewrite.h"
#include "compiler/graph/steps.h"
#include "jit/decoder.h"

typedef struct {
  td_value past;     // the graph's input
  td_value appended; // once the concatenation has been replaced
  int axis;
} cache;

void td_load_caches(td_graph *graph, const td_description *model, td_value *inputs) {
  td_value first = NULL;
  graph->is_decoder = true;
  for (size_t i = 0; i < model->inputs.count; i++) {
    if (!model->inputs.items[i].moved_axis) continue;
    if (!first) first = inputs[i];
    // Each layer may cut the mask to the length of its own cache, and would so have its own mask.
    td_assume_equal(inputs[i]->shape.dims[0], first->shape.dims[0]);
    inputs[i] = td_move_axis(graph, inputs[i], 0, model->inputs.items[i].moved_axis);
  }
}

static td_value unconverted(td_value x) {
  while (td_is_op(x, "copy") || (td_is_op(x, "cast") && td_is_float(x->type)))
    x = x->inputs.items[0];
  return x;
}

static bool is_model_layout_of(td_value x, const cache *self) {
  int64_t order[TD_MAX_RANK];
  if (!td_is_op(x, "transpose") || x->inputs.items[0] != self->past) return false;
  td_transpose_order(x, order);
  for (int i = 0; i < x->shape.rank; i++)
    if (order[i] != (i == self->axis ? 0 : i + (i < self->axis))) return false;
  return true;
}

static bool extends(td_value join, const cache *self) {
  if (!td_is_op(join, "concatenate") || join->inputs.count != 2) return false;
  const td_attr *axis = td_find_attr(&join->attrs, "axis");
  return axis && td_floor_mod(axis->ints[0], join->shape.rank) == self->axis &&
         is_model_layout_of(unconverted(join->inputs.items[0]), self);
}

static td_value append_in_place(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  cache *self = td_map_get(rewriter->context, rewriter->original);
  if (!self) return node;
  td_value rows = td_cast_to(graph, node->inputs.items[1], self->past->type);
  self->appended = td_append(graph, self->past, td_move_axis(graph, rows, self->axis, 0));
  // The model attends to the new rows before they are rounded for the cache.
  if (node->type.bits > self->past->type.bits) return node;
  return td_cast_to(graph, td_move_axis(graph, self->appended, 0, self->axis), node->type);
}

static td_graph_output *find_result(td_graph *graph, const td_port *port) {
  td_graph_output *output = graph->outputs.items;
  while (output->role != TD_RESULT || !td_streq(output->name, port->tensor.name)) output++;
  return output;
}

static void omit(td_graph *graph, td_graph_output *output) {
  td_dims shape = output->value->shape;
  if (!shape.rank) return;
  for (int i = 0; i < shape.rank; i++)
    if (!i || !td_size_is_fixed(shape.dims[i])) shape.dims[i] = TD_SIZE(0);
  output->value = td_full(graph, output->value->type, shape, 0);
}

static td_graph_output *present_of(td_graph *graph, const td_description *model, size_t input) {
  return find_result(graph, &model->outputs.items[td_present_of(model, input)]);
}

// The names of the model's nodes that take from a constant where no token decides.
static td_map find_position_tables(const td_graph *graph, const td_description *model) {
  td_map from_tokens = {0}, names = {0};
  td_value tokens = graph->inputs.items[td_find_role(model, TD_TOKENS)];
  td_values order = td_graph_order(graph);
  for (size_t i = 0; i < order.count; i++) {
    td_value node = order.items[i];
    bool reads_tokens = node == tokens;
    for (size_t j = 0; j < node->inputs.count; j++)
      reads_tokens |= td_map_get(&from_tokens, node->inputs.items[j]) != NULL;
    if (reads_tokens) td_map_put(graph->arena, &from_tokens, node, node);
    else if (td_is_op(node, "take") && node->inputs.items[0]->is_constant && node->name)
      td_map_put_name(graph->arena, &names, node->name, node);
  }
  return names;
}

static void explain_position_checks(td_graph *graph, const td_description *model) {
  td_map tables = find_position_tables(graph, model);
  for (size_t i = 0; i < graph->outputs.count; i++) {
    td_graph_output *check = &graph->outputs.items[i];
    if (check->role == TD_REQUIREMENT && strstr(check->name, " is outside ") &&
        check->value->name && td_map_get_name(&tables, check->value->name))
      check->name = td_arena_printf(graph->arena, TD_OUT_OF_POSITIONS ": %s", check->name);
  }
}

void td_store_caches(td_graph *graph, const td_description *model, const td_tensor *signature) {
  cache *caches = TD_NEW_ARRAY(graph->arena, cache, model->inputs.count);
  int *moved_axes = TD_NEW_ARRAY(graph->arena, int, model->inputs.count);
  td_map joins = {0};
  for (size_t i = 0; i < model->inputs.count; i++) {
    if (!(moved_axes[i] = model->inputs.items[i].moved_axis)) continue;
    caches[i] = (cache){graph->inputs.items[i], .axis = moved_axes[i]};
    td_value present = present_of(graph, model, i)->value;
    if (present->shape.rank != caches[i].past->shape.rank ||
        !td_dtype_equal(present->type, caches[i].past->type)) {
      td_graph_fail(graph, TD_INVALID, "input \"%s\" and its present differ in type or rank",
                    caches[i].past->name);
      return;
    }
    if (extends(unconverted(present), &caches[i]))
      td_map_put(graph->arena, &joins, unconverted(present), &caches[i]);
  }
  graph->moved_axes = moved_axes;
  explain_position_checks(graph, model);
  td_rewrite_graph_with(graph, append_in_place, &joins);
  for (size_t i = 0; i < model->inputs.count; i++) {
    if (!moved_axes[i]) continue;
    td_graph_output *present = present_of(graph, model, i);
    graph->origin = present->name;
    present->value = caches[i].appended ? caches[i].appended
                                        : td_move_axis(graph, present->value, moved_axes[i], 0);
  }
  if (!td_is_decoder_signature(model, signature, TD_STEP_PROGRAM)) return;
  for (size_t i = 0; i < model->outputs.count; i++)
    if (td_step_omits(&model->outputs.items[i]))
      omit(graph, find_result(graph, &model->outputs.items[i]));
}

// The length and the batch are two.
static bool has_open_heads(const td_port *port) {
  int free_axes = 0;
  for (int i = 0; i < port->tensor.shape.rank; i++)
    free_axes += port->tensor.shape.dims[i] == TD_FREE_DIM;
  return port->moved_axis && free_axes > 2;
}

// Some exporters give the size of a head only a name, but an empty cache needs its value. The
// model's operators know it.
static td_status settle_heads(td_import *import, td_folder folder) {
  td_description *model = &import->description;
  td_graph *graph = TD_NEW(import->arena, td_graph);
  *graph = (td_graph){import->arena, folder};
  TD_TRY(td_import_trace(import, td_general_signature(import->arena, model), graph));
  TD_TRY(td_import_problems(import));
  for (size_t i = 0; i < model->inputs.count; i++) {
    td_port *past = &model->inputs.items[i];
    if (!has_open_heads(past)) continue;
    td_dims found = present_of(graph, model, i)->value->shape;
    for (int axis = 2; axis < found.rank; axis++)
      if (td_size_is_fixed(found.dims[axis]))
        past->tensor.shape.dims[axis] = td_size_value(found.dims[axis]);
    if (has_open_heads(past))
      return td_fail(TD_UNSUPPORTED, "the size of the heads of input \"%s\" is not known",
                     past->tensor.name);
    model->outputs.items[td_present_of(model, i)].tensor.shape = past->tensor.shape;
  }
  return TD_OK;
}

td_status td_import_as_decoder(td_import *import, td_folder folder) {
  td_description *model = &import->description;
  if (!import->frontend) return td_fail(TD_INVALID, "a bundle is already compiled");
  TD_TRY(td_describe_as_decoder(model));
  for (size_t i = 0; i < model->inputs.count; i++)
    if (has_open_heads(&model->inputs.items[i])) return settle_heads(import, folder);
  return TD_OK;
}

// Layers take integers. Those are made as early as they can be, so that what lies between two
// layers stays in integers, and no earlier, so that nothing is rounded for an operator on reals.
#include "compiler/quantizer/plan.h"

#include <fnmatch.h>

#include "base/text.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/passes/fuse_quantized.h"
#include "compiler/graph/rewrite.h"

typedef struct {
  td_int8_plan *plan;
  td_arena *arena;
  td_values order;
  td_map users;
  td_map before_layers; // a set of the values that some layer depends on
  td_words names;       // of all layers, kept or not
} planner;

// NULL if there are several, or the value is an output.
static td_value only_user(const planner *self, td_value x) {
  const td_values *users = td_map_get(&self->users, x);
  return users->count == 1 ? users->items[0] : NULL;
}

static const char *name_layer(planner *self, td_value product) {
  const char *own = product->name && *product->name ? product->name : product->op->name;
  const char *name = own;
  for (int n = 2; td_words_have(&self->names, name); n++)
    name = td_arena_printf(self->arena, "%s#%d", own, n);
  TD_PUSH(self->arena, &self->names, name);
  return name;
}

static bool matches(const char *pattern, const char *name) {
  return td_streq(pattern, name) || fnmatch(pattern, name, 0) == 0;
}

static bool is_bias_of(td_value node, const td_int8_layer *layer) {
  return node && td_is_op(node, "add") && node->inputs.items[1]->is_constant &&
         td_dims_equal(&node->shape, &layer->product->shape) &&
         td_varies_only_along(node->inputs.items[1], layer->channels.axis, node->shape.rank);
}

static void take_biases(planner *self, td_int8_layer *layer) {
  int64_t count = td_layer_channels(layer);
  layer->bias = TD_NEW_ARRAY(self->arena, double, count);
  for (td_value next; is_bias_of(next = only_user(self, layer->result), layer);) {
    td_value bias = td_fold(self->plan->graph, next->inputs.items[1]);
    if (self->plan->graph->error) return;
    bool is_single = td_dims_are_single(&bias->shape);
    for (int64_t c = 0; c < count; c++)
      layer->bias[c] += td_load_scalar(TD_F32, bias->data, is_single ? 0 : c).real;
    layer->result = next;
  }
}

static void find_layers(planner *self, const td_words *kept) {
  td_int8_plan *plan = self->plan;
  td_ir ir = {0};
  for (size_t i = 0; i < self->order.count; i++) {
    td_value node = self->order.items[i];
    td_int8_layer found = {.product = node, .result = node};
    if (node->is_constant || !td_dtype_equal(node->type, TD_F32) ||
        !td_find_channels(&ir, node, &found.channels) || td_dims_are_empty(&node->shape) ||
        td_dims_are_empty(&td_layer_input(&found)->shape))
      continue;
    found.name = name_layer(self, node);
    bool is_kept = false;
    for (size_t j = 0; j < kept->count; j++) is_kept |= matches(kept->items[j], found.name);
    if (is_kept) {
      TD_PUSH(self->arena, &plan->kept, found.name);
      continue;
    }
    take_biases(self, &found);
    found.taps = td_taps_of(self->arena, &ir, node);
    td_int8_layer *layer = td_arena_copy(self->arena, &found, sizeof found);
    TD_PUSH(self->arena, &plan->layers, layer);
    td_map_put(self->arena, &plan->layer_of, layer->result, layer);
  }
  td_ir_release(&ir);
}

static td_status check_is_layer(const td_words *names, const char *pattern) {
  const char *nearest = names->items[0];
  for (size_t i = 0; i < names->count; i++) {
    if (matches(pattern, names->items[i])) return TD_OK;
    if (td_edit_distance(pattern, names->items[i]) < td_edit_distance(pattern, nearest))
      nearest = names->items[i];
  }
  return td_fail(TD_NOT_FOUND,
                 "there is no layer \"%s\" to keep in float; the nearest name is \"%s\"", pattern,
                 nearest);
}

// Its result is some of its input's values, or a bound, so one scale serves both.
static bool selects(td_value node) {
  return td_only_moves_values(node) || td_is_op(node, "nn.relu") || td_is_op(node, "clip");
}

static bool is_integer(const planner *self, td_value x) {
  return td_map_get(&self->plan->integers, x);
}

static bool can_be_integer(const planner *self, td_value node) {
  if (td_map_get(&self->plan->layer_of, node)) return true;
  const td_value *in = node->inputs.items;
  bool can = selects(node) || td_is_op(node, "concatenate") ||
             (td_is_op(node, "add") && td_dims_equal(&in[0]->shape, &in[1]->shape));
  for (size_t i = 0; i < node->inputs.count; i++) can &= is_integer(self, in[i]);
  return can;
}

static td_site *new_site(planner *self, td_value observed) {
  td_site *site = TD_NEW(self->arena, td_site);
  *site = (td_site){observed, !td_map_get(&self->before_layers, observed)};
  TD_PUSH(self->arena, &self->plan->sites, site);
  return site;
}

// Gives x a site, unless it has one: `offered`, if there is that.
static td_site *want_integers(planner *self, td_value x, td_site *offered) {
  td_site *site = td_map_get(&self->plan->site_of, x);
  if (site) return site;
  bool follows_input = is_integer(self, x) && selects(x) && !only_user(self, x->inputs.items[0]);
  site = offered         ? offered
         : follows_input ? want_integers(self, x->inputs.items[0], NULL)
                         : new_site(self, x);
  td_map_put(self->arena, &self->plan->site_of, x, site);
  return site;
}

// VTA computes a layer again for each byte of its sums. Only a last layer with one result in each
// channel is worth that: it is cheap, and 8 bits would make ties of a classifier's best scores.
static bool gives_scores(const planner *self, td_value node) {
  if (td_map_get(&self->before_layers, node)) return false;
  const td_int8_layer *layer = td_map_get(&self->plan->layer_of, node);
  if (!layer) return td_only_moves_values(node) && gives_scores(self, node->inputs.items[0]);
  return td_size_is(td_dims_product(&node->shape, 1, node->shape.rank),
                    TD_SIZE(td_layer_channels(layer)));
}

// Before a ReLU, a term that outweighs the other may be clipped to where it just cancels that.
static void ignore_what_relu_hides(planner *self, td_value sum, size_t index) {
  td_value term = sum->inputs.items[index], next = only_user(self, sum);
  if (!next || !td_is_op(next, "nn.relu") || !only_user(self, term) ||
      !td_map_get(&self->plan->layer_of, term))
    return;
  td_graph *graph = self->plan->graph;
  graph->origin = term->name;
  td_value other = td_unary_op(graph, "nn.relu", sum->inputs.items[!index]);
  td_site *site = td_map_get(&self->plan->site_of, term);
  site->observed = td_binary_op(graph, "maximum", term, td_unary_op(graph, "negative", other));
}

static void place_operands(planner *self, td_value node) {
  td_int8_plan *plan = self->plan;
  td_site *site = td_map_get(&plan->site_of, node);
  if (!site && plan->is_for_vta && !gives_scores(self, node))
    site = want_integers(self, node, NULL);
  td_int8_layer *layer = td_map_get(&plan->layer_of, node);
  if (layer) {
    layer->output = site;
    layer->input = want_integers(self, td_layer_input(layer), NULL);
    return;
  }
  for (size_t i = 0; site && i < node->inputs.count; i++) {
    td_value operand = node->inputs.items[i];
    want_integers(self, operand, !td_is_op(node, "add") && only_user(self, operand) ? site : NULL);
    if (td_is_op(node, "add")) ignore_what_relu_hides(self, node, i);
  }
}

static void find_what_layers_need(planner *self) {
  for (size_t i = 0; i < self->plan->layers.count; i++) {
    td_value input = td_layer_input(self->plan->layers.items[i]);
    td_map_put(self->arena, &self->before_layers, input, input);
  }
  for (size_t i = self->order.count; i-- > 0;) {
    td_value node = self->order.items[i];
    for (size_t j = 0; j < node->inputs.count && td_map_get(&self->before_layers, node); j++)
      td_map_put(self->arena, &self->before_layers, node->inputs.items[j], node);
  }
}

static void place_sites(planner *self) {
  td_int8_plan *plan = self->plan;
  for (size_t i = 0; i < self->order.count; i++) {
    td_value node = self->order.items[i];
    if (can_be_integer(self, node)) td_map_put(self->arena, &plan->integers, node, node);
  }
  for (size_t i = self->order.count; i-- > 0;)
    if (is_integer(self, self->order.items[i])) place_operands(self, self->order.items[i]);
}

static void list_additions(planner *self) {
  td_int8_plan *plan = self->plan;
  for (size_t i = 0; i < self->order.count; i++) {
    td_value node = self->order.items[i];
    td_int8_addition addition = {.sum = td_map_get(&plan->site_of, node)};
    if (!addition.sum || !td_is_op(node, "add") || !is_integer(self, node) ||
        td_map_get(&plan->layer_of, node))
      continue;
    for (int j = 0; j < 2; j++)
      addition.terms[j] = td_map_get(&plan->site_of, node->inputs.items[j]);
    TD_PUSH(self->arena, &plan->additions, addition);
  }
}

td_status td_plan_quantization(td_graph *graph, bool is_for_vta, const td_words *kept,
                               td_int8_plan *out) {
  *out = (td_int8_plan){graph, is_for_vta};
  planner self = {out, graph->arena, td_graph_order(graph)};
  self.users = td_graph_users(graph, &self.order);
  find_layers(&self, kept);
  TD_TRY(td_graph_take_error(graph));
  if (!self.names.count)
    return td_fail(TD_UNSUPPORTED, "there is nothing to quantise: no convolution or dense layer "
                                   "has constant weights in float32 or float16");
  for (size_t i = 0; i < kept->count; i++) TD_TRY(check_is_layer(&self.names, kept->items[i]));
  if (!out->layers.count)
    return td_fail(TD_INVALID, "there is nothing to quantise: every layer is kept in float");
  find_what_layers_need(&self);
  place_sites(&self);
  list_additions(&self);
  return td_graph_take_error(graph);
}

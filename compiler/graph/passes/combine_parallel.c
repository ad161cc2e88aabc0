// Makes one wide layer of the small ones that read the same value, along with the elementwise
// operators that all of them are followed by. That fills register tiles, and saves waking threads.
//   before: nn.relu(conv2d(x, v) + a);  nn.relu(conv2d(x, w) + b)
//   after:  y[0:n];  y[n:], where y = nn.relu(conv2d(x, concatenate(v, w)) + concatenate(a, b))
#include "base/checked.h"
#include "compiler/graph/passes/channels.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"

// A larger layer is efficient by itself, and would only pay for the copy that its slice may need.
// And joined weights are a copy.
enum { MAX_MULTIPLY_ADDS = 1 << 20, MAX_WEIGHTS = 1 << 15 };
// Programs that share weights must all join the same layers, so they go by these whatever they
// have.
enum { USUAL_ROWS = 32, USUAL_PIXELS = 1024 };

typedef struct {
  td_channels channels;
  TD_LIST(td_values) steps; // the layers, then each operator after them: one node per branch
  td_value combined;
} family;

typedef struct {
  td_ir ir;
  bool (*is_wanted)(td_value layer);
  bool shares_weights;
  td_map users;
  td_map families; // of each branch's last node
} finder;

static bool is_dense(td_value layer) { return td_is_op(layer, "nn.dense"); }
static bool is_convolution(td_value layer) { return !is_dense(layer); }

static int64_t count_places(const finder *self, td_value layer, int channel_axis) {
  if (self->shares_weights) return is_dense(layer) ? USUAL_ROWS : USUAL_PIXELS;
  td_dims places = layer->shape;
  places.dims[channel_axis] = TD_SIZE(1);
  return td_max64(td_size_hint(td_dims_elements(&places)), 1);
}

static bool is_small_layer(finder *self, td_value node, td_value input, td_channels *channels) {
  if (!node || node->inputs.items[0] != input || !self->is_wanted(node) ||
      !td_find_channels(&self->ir, node, channels) || channels->groups > 1)
    return false;
  int64_t weights = td_size_value(td_dims_elements(&node->inputs.items[1]->shape));
  return weights <= MAX_WEIGHTS &&
         weights <= MAX_MULTIPLY_ADDS / count_places(self, node, channels->axis);
}

// Relay repeats the number of outputs in an attribute.
static td_attrs with_width(td_arena *arena, td_value layer, td_size width) {
  return td_attrs_with(arena, &layer->attrs,
                       TD_ATTRS(TD_ONE_SIZE(is_dense(layer) ? "units" : "channels", width)));
}

static bool are_alike(td_arena *arena, td_value a, td_value b, const td_channels *channels) {
  td_attrs of_a = with_width(arena, a, TD_SIZE(0)), of_b = with_width(arena, b, TD_SIZE(0));
  td_dims weights = a->inputs.items[1]->shape;
  weights.dims[channels->weight_outputs] = b->inputs.items[1]->shape.dims[channels->weight_outputs];
  return a->op == b->op && td_same_attrs(&of_a, &of_b) &&
         td_dims_equal(&weights, &b->inputs.items[1]->shape);
}

// The one user of a branch, if it is elementwise with nothing but constants per channel.
static td_value follower(const finder *self, td_value node, int axis) {
  const td_values *users = td_map_get(&self->users, node);
  td_value user = users->count == 1 ? users->items[0] : NULL;
  if (!user || user->op->fusion != TD_ELEMENTWISE || !td_dims_equal(&user->shape, &node->shape) ||
      !td_dtype_equal(user->type, node->type))
    return NULL;
  for (size_t i = 1; i < user->inputs.count; i++) {
    td_value operand = user->inputs.items[i];
    if (!operand->is_constant || !td_dtype_equal(operand->type, node->type) ||
        !td_varies_only_along(operand, axis, node->shape.rank))
      return NULL;
  }
  return user;
}

static td_values last_step(const family *branches) {
  return branches->steps.items[branches->steps.count - 1];
}

static bool add_step(finder *self, family *branches) {
  td_values last = last_step(branches), next = {0};
  for (size_t i = 0; i < last.count; i++) {
    td_value node = follower(self, last.items[i], branches->channels.axis),
             first = i ? next.items[0] : node;
    if (!node || node->op != first->op || !td_same_attrs(&node->attrs, &first->attrs)) return false;
    TD_PUSH(&self->ir.arena, &next, node);
  }
  TD_PUSH(&self->ir.arena, &branches->steps, next);
  return true;
}

static void find_families(finder *self, td_value input) {
  td_arena *arena = &self->ir.arena;
  const td_values *users = td_map_get(&self->users, input);
  TD_LIST(family *) found = {0};
  for (size_t i = 0; users->count > 1 && i < users->count; i++) {
    td_channels channels;
    if (!is_small_layer(self, users->items[i], input, &channels)) continue;
    size_t at = 0;
    while (at < found.count &&
           !are_alike(arena, found.items[at]->steps.items[0].items[0], users->items[i], &channels))
      at++;
    if (at == found.count) {
      TD_PUSH(arena, &found, td_arena_copy(arena, &(family){channels}, sizeof(family)));
      TD_PUSH(arena, &found.items[at]->steps, (td_values){0});
    }
    TD_PUSH(arena, &found.items[at]->steps.items[0], users->items[i]);
  }
  for (size_t i = 0; i < found.count; i++) {
    family *branches = found.items[i];
    if (last_step(branches).count < 2) continue;
    while (add_step(self, branches)) continue;
    for (size_t j = 0; j < last_step(branches).count; j++)
      td_map_put(arena, &self->families, last_step(branches).items[j], branches);
  }
}

// Operand `index` of every branch, joined along the channels.
static td_value join_operands(td_graph *graph, const family *branches, size_t step, size_t index) {
  const td_values *nodes = &branches->steps.items[step];
  int axis = step ? branches->channels.axis : branches->channels.weight_outputs;
  td_values parts = {0};
  for (size_t i = 0; i < nodes->count; i++) {
    td_value node = nodes->items[i], part = node->inputs.items[index];
    if (step) {
      part =
          td_broadcast_to(graph, td_along_axis(graph, part, 0, 1), TD_DIMS(node->shape.dims[axis]));
      part = td_along_axis(graph, part, axis, node->shape.rank);
    }
    TD_PUSH(graph->arena, &parts, part);
  }
  return td_apply(graph, "concatenate", parts, TD_ATTRS(TD_INT("axis", axis)));
}

static td_value build(td_rewriter *rewriter, const family *branches) {
  td_graph *graph = rewriter->graph;
  td_value layer = branches->steps.items[0].items[0],
           weights = join_operands(graph, branches, 0, 1);
  td_value x = td_reapply(
      graph, layer, TD_VALUES(td_rewritten(rewriter, layer->inputs.items[0]), weights),
      with_width(graph->arena, layer, weights->shape.dims[branches->channels.weight_outputs]));
  for (size_t step = 1; step < branches->steps.count; step++) {
    td_value node = branches->steps.items[step].items[0];
    td_values inputs = {0};
    for (size_t i = 0; i < node->inputs.count; i++)
      TD_PUSH(graph->arena, &inputs, i ? join_operands(graph, branches, step, i) : x);
    x = td_reapply(graph, node, inputs, TD_NO_ATTRS);
  }
  return x;
}

static td_value replace_by_slice(td_rewriter *rewriter, td_value node) {
  family *branches = td_map_get(rewriter->context, rewriter->original);
  if (!branches) return node;
  if (!branches->combined) branches->combined = build(rewriter, branches);
  int axis = branches->channels.axis;
  td_size start = {0};
  for (const td_value *end = last_step(branches).items; *end != rewriter->original; end++)
    start = td_size_add(start, (*end)->shape.dims[axis]);
  return td_slice(rewriter->graph, branches->combined, axis, start,
                  td_size_add(start, node->shape.dims[axis]));
}

static void combine(td_graph *graph, const td_pass_options *options, bool (*is_wanted)(td_value)) {
  td_values order = td_graph_order(graph);
  finder self = {.is_wanted = is_wanted,
                 .shares_weights = td_shares_weights(graph, options),
                 .users = td_graph_users(graph, &order)};
  for (size_t i = 0; i < order.count; i++)
    if (!order.items[i]->is_constant) find_families(&self, order.items[i]);
  td_rewrite_graph_with(graph, replace_by_slice, &self.families);
  td_ir_release(&self.ir);
}

void td_combine_parallel_convolutions(td_graph *graph, td_pass_context *context) {
  combine(graph, context->options, is_convolution);
}
void td_combine_parallel_dense(td_graph *graph, td_pass_context *context) {
  combine(graph, context->options, is_dense);
}

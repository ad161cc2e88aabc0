// Moves each match of a back end's patterns into a function, if the back end supports it. The
// search goes from the outputs backwards, so that the longest match is met first.
//   before: nn.relu(nn.dense(x, w) + b)
//   after:  call(x, composite=acme.dense)
#include "compiler/graph/function.h"
#include "compiler/graph/partition.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/pattern.h"

typedef struct {
  td_graph *graph;
  td_pass_context *context;
  td_map users;
  td_map composites; // of every node in one
} merger;

static bool is_among(td_value node, const td_value *nodes, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (nodes[i] == node) return true;
  return false;
}

static void add_in_order(td_arena *arena, const td_match *match, td_value node, td_values *nodes) {
  if (!is_among(node, match->operators, match->operator_count) ||
      is_among(node, nodes->items, nodes->count))
    return;
  for (size_t i = 0; i < node->inputs.count; i++)
    add_in_order(arena, match, node->inputs.items[i], nodes);
  TD_PUSH(arena, nodes, node);
}

static td_status check_one_result(const merger *self, const td_values *nodes) {
  for (size_t i = 0; i + 1 < nodes->count; i++) {
    const td_values *users = td_map_get(&self->users, nodes->items[i]);
    for (size_t j = 0; j < users->count; j++)
      if (!is_among(users->items[j], nodes->items, nodes->count))
        return td_fail(TD_UNSUPPORTED, "the result of %s is needed elsewhere too",
                       nodes->items[i]->op->name);
  }
  return TD_OK;
}

static void note_refusal(merger *self, const td_composite *composite, td_status refusal) {
  td_arena *arena = self->graph->arena;
  const char *reason =
      td_arena_printf(arena, "%s: %s", composite->pattern->name, td_status_message(refusal));
  for (size_t i = 0; i < composite->group.nodes.count; i++) {
    const char *origin = composite->group.nodes.items[i]->name;
    if (origin) td_map_put(arena, &self->context->refusals, origin, reason);
  }
  td_status_free(refusal);
}

static bool claim(merger *self, td_value root, const td_composite_pattern *pattern) {
  td_arena *arena = self->graph->arena;
  const td_pass_options *options = self->context->options;
  td_match match;
  if (!td_matches(root, pattern->pattern, &match) || !match.operator_count) return false;
  td_composite *composite = TD_NEW(arena, td_composite);
  *composite = (td_composite){self->graph, options->target, pattern};
  td_values *nodes = &composite->group.nodes;
  add_in_order(arena, &match, root, nodes);

  td_status refusal = check_one_result(self, nodes);
  if (!refusal) refusal = td_check_support(options->back_end, composite);
  if (refusal) note_refusal(self, composite, refusal);
  for (size_t i = 0; !refusal && i < nodes->count; i++)
    td_map_put(arena, &self->composites, nodes->items[i], composite);
  return !refusal;
}

static td_value outline(td_rewriter *rewriter, td_value node) {
  const merger *self = rewriter->context;
  const td_composite *composite = td_map_get(&self->composites, rewriter->original);
  if (!composite || td_group_result(&composite->group) != rewriter->original) return node;
  return td_outline(rewriter, &composite->group, self->context->options->back_end,
                    composite->pattern);
}

void td_merge_composites(td_graph *graph, td_pass_context *context) {
  const td_back_end *back_end = context->options->back_end;
  if (!back_end || !back_end->patterns) return;
  td_values order = td_graph_order(graph);
  merger self = {graph, context, td_graph_users(graph, &order)};
  for (size_t i = order.count; i-- > 0;) {
    if (td_map_get(&self.composites, order.items[i])) continue;
    const td_composite_pattern *pattern = back_end->patterns;
    while (pattern->name && !claim(&self, order.items[i], pattern)) pattern++;
  }
  td_rewrite_graph_with(graph, outline, &self);
}

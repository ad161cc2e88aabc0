// Says of each kernel that it runs on the back end's device, or why it does not. A back end without
// patterns is offered each group that fusion would make, and gets it as a function.
//   before: nn.softmax(call(x))
//   after:  nn.softmax(call(x, device=acme), why_on_cpu="acme has no pattern for nn.softmax")
#include "compiler/graph/function.h"
#include "compiler/graph/partition.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/steps.h"
#include "compiler/ops/pooling.h"

typedef struct {
  td_pass_context *context;
  td_map accepted; // groups, by their results
  td_map reasons;  // by the leading nodes of the other groups
} annotator;

static const char *why_not(td_graph *graph, const annotator *self, const td_group *group,
                           td_value lead) {
  const td_pass_options *options = self->context->options;
  if (options->back_end->patterns) {
    const char *noted = lead->name ? td_map_get(&self->context->refusals, lead->name) : NULL;
    return noted ? noted
                 : td_arena_printf(graph->arena, "%s has no pattern for %s",
                                   options->back_end->name, lead->op->name);
  }
  td_status refusal =
      td_check_support(options->back_end, &(td_composite){graph, options->target, NULL, *group});
  const char *reason = refusal ? td_arena_strdup(graph->arena, td_status_message(refusal)) : NULL;
  td_status_free(refusal);
  return reason;
}

static void decide(td_graph *graph, annotator *self, const td_group *group) {
  td_value result = td_group_result(group), lead = group->anchor ? group->anchor : result;
  if (td_function_of(result) || td_is_step(result) ||
      (group->nodes.count == 1 && td_is_op(result, "reshape")))
    return;
  const char *reason = why_not(graph, self, group, lead);
  if (reason) td_map_put(graph->arena, &self->reasons, lead, reason);
  else td_map_put(graph->arena, &self->accepted, result, group);

  bool is_main_operator = group->anchor && !td_pool_rank(lead->op);
  if (reason && is_main_operator && self->context->options->forbids_fallback)
    td_graph_fail(graph, TD_UNSUPPORTED, "%s \"%s\" would fall back to the CPU: %s", lead->op->name,
                  lead->name ? lead->name : "", reason);
}

static td_value annotate(td_rewriter *rewriter, td_value node) {
  const annotator *self = rewriter->context;
  const td_back_end *back_end = self->context->options->back_end;
  const td_group *group = td_map_get(&self->accepted, rewriter->original);
  const char *reason = td_map_get(&self->reasons, rewriter->original);
  if (group) node = td_outline(rewriter, group, back_end, NULL);
  if (td_function_of(node) && td_function_of(node)->back_end)
    return td_annotate(rewriter->graph, node, TD_ATTRS(TD_TEXT(TD_DEVICE_ATTR, back_end->name)));
  return reason ? td_annotate(rewriter->graph, node, TD_ATTRS(TD_TEXT(TD_REASON_ATTR, reason)))
                : node;
}

void td_annotate_devices(td_graph *graph, td_pass_context *context) {
  if (!context->options->back_end) return;
  annotator self = {context};
  td_groups groups = td_fuse_operators(graph, td_is_pass_on(context->options, "fuse"));
  for (size_t i = 0; i < groups.count; i++) decide(graph, &self, groups.items[i]);
  td_rewrite_graph_with(graph, annotate, &self);
}

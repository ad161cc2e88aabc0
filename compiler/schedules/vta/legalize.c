// Rewrites quantised operators into layers, in VTA's layout.
//   before: nn.max_pool2d(clip(qnn.requantize(nn.bias_add(qnn.conv2d(x, w, ...), b), ...)))
//   after:  vta.unpack(vta.max_pool2d(vta.conv2d(vta.pack(x))))
#include "compiler/schedules/vta/legalize.h"

#include "base/memory.h"
#include "compiler/graph/partition.h"
#include "compiler/schedules/vta/read.h"
#include "compiler/schedules/vta/tiling.h"
#include "devices/vta/target.h"

static const struct reader {
  const char *op;
  td_status (*read)(td_vta_reading *, td_value);
} readers[] = {
    {"qnn.conv2d", td_vta_read_product},     {"qnn.conv1d", td_vta_read_product},
    {"qnn.dense", td_vta_read_product},      {"nn.conv2d", td_vta_read_product},
    {"nn.conv1d", td_vta_read_product},      {"nn.dense", td_vta_read_product},
    {"qnn.add", td_vta_read_addition},       {"nn.max_pool2d", td_vta_read_max_pool},
    {"nn.max_pool1d", td_vta_read_max_pool},
};

typedef struct {
  td_vta_target target;
  td_map users;
  td_map results; // of layers, by the last operator that each replaces
} legalizer;

static td_value unpack_result(td_graph *graph, const td_vta_reading *reading, td_values bytes) {
  struct td_graph_node like = *reading->last;
  // A dense layer's rows may have been several axes.
  if (reading->view.axes[TD_VTA_BATCHES] == TD_VTA_NO_AXIS)
    like.shape =
        TD_DIMS(bytes.items[0]->shape.dims[TD_VTA_ROWS], like.shape.dims[like.shape.rank - 1]);
  return td_reshape(graph, td_vta_unpack(graph, bytes, &reading->view, &like),
                    reading->last->shape);
}

// A STORE takes the low byte of each accumulator, so a wider result needs a layer for each byte.
static td_status add_byte(const td_vta_reading *reading, td_values *bytes) {
  td_graph *graph = reading->rewriter->graph;
  td_vta_layer *layer = td_arena_copy(graph->arena, reading->layer, sizeof *layer);
  layer->formula.result = td_vta_apply_number(&layer->formula, TD_SHR, layer->formula.result,
                                              8 * (int64_t)bytes->count);
  TD_TRY(td_vta_choose_tiling(layer));
  td_value byte =
      td_apply_op(graph, &layer->op, (td_values){(td_value *)reading->inputs, layer->op.min_inputs},
                  TD_ATTRS(TD_INT("multiply_adds", bytes->count ? 0 : reading->multiply_adds)));
  TD_PUSH(graph->arena, bytes, byte);
  return TD_OK;
}

static td_status make_layer(td_rewriter *rewriter, const struct reader *reader, td_value node,
                            td_arena *scratch) {
  legalizer *self = rewriter->context;
  td_graph *graph = rewriter->graph;
  // The partitioner says why.
  if (!td_has_fixed_shapes(node)) return TD_OK;
  if (!td_vta_elements(node) || !td_vta_elements(node->inputs.items[0]))
    return td_fail(TD_UNSUPPORTED, "it is empty");
  td_vta_layer *layer = TD_NEW(graph->arena, td_vta_layer);
  *layer = (td_vta_layer){.config = self->target.config, .formula.arena = graph->arena};
  td_vta_reading reading = {rewriter, &self->users, scratch, self->target.tolerance, layer};
  TD_TRY(reader->read(&reading, node));
  td_values bytes = {0};
  while (bytes.count <= reading.upper_bytes) TD_TRY(add_byte(&reading, &bytes));
  if (!graph->error)
    td_map_put(graph->arena, &self->results, reading.last, unpack_result(graph, &reading, bytes));
  return TD_OK;
}

static td_value legalize(td_rewriter *rewriter, td_value node) {
  legalizer *self = rewriter->context;
  for (const struct reader *reader = readers; reader < readers + TD_COUNT(readers); reader++) {
    if (!td_is_op(node, reader->op)) continue;
    td_arena scratch = {0};
    td_status refusal = make_layer(rewriter, reader, node, &scratch);
    td_arena_release(&scratch);
    if (refusal)
      node = td_annotate(rewriter->graph, node,
                         TD_ATTRS(TD_TEXT(TD_VTA_REFUSAL_ATTR, td_status_message(refusal))));
    td_status_free(refusal);
  }
  td_value result = td_map_get(&self->results, rewriter->original);
  return result ? result : node;
}

void td_vta_legalize(td_graph *graph, const td_target *target) {
  td_values order = td_graph_order(graph);
  legalizer self = {.users = td_graph_users(graph, &order)};
  if (!td_graph_check(graph, td_vta_read_target(target, &self.target)) ||
      !td_graph_check(graph, td_vta_check_compilable(&self.target.config)))
    return;
  td_rewrite_graph_with(graph, legalize, &self);
}

#include "compiler/schedules/vta/layer.h"

enum { BATCH, GROUP, BLOCK, ROW, COLUMN, SAMPLE, LANE };

td_vta_axis td_vta_loaded_axis(const td_vta_layer *layer, int axis) {
  td_vta_axis loaded = layer->axes[axis];
  if (axis == 0 && loaded.size == 1) loaded.stride = 1;
  return loaded;
}

int64_t td_vta_border_classes(const td_vta_layer *layer, int axis) {
  return layer->axes[axis].output - (layer->interiors[axis].last - layer->interiors[axis].first);
}

static td_te *new_stage(td_ir *ir, const td_vta_layer *layer, const char *name, int64_t blocks,
                        int64_t rows, int64_t columns) {
  return td_compute(ir, name,
                    TD_SHAPE(layer->batches, layer->groups, blocks, rows, columns,
                             td_vta_batch(&layer->config), td_vta_block(&layer->config)));
}

// A pool repeats the edge, as a zero could be taken for the maximum.
static td_te *define_window(const td_vta_layer *layer, const td_te *x) {
  td_ir *ir = x->ir;
  td_vta_axis loaded[] = {td_vta_loaded_axis(layer, 0), td_vta_loaded_axis(layer, 1)};
  td_te *window =
      new_stage(ir, layer, "window", layer->inputs, td_vta_reach(&loaded[0], loaded[0].output),
                td_vta_reach(&loaded[1], loaded[1].output));
  const td_expr *own = window->axes;
  td_expr at[2], inside = td_number(ir, TD_BOOL, 1);
  for (int i = 0; i < 2; i++) {
    const td_vta_axis *axis = &layer->axes[i];
    at[i] = td_addi(ir, td_muli(ir, own[ROW + i], axis->stride / loaded[i].stride), -axis->before);
    if (layer->pools) at[i] = td_clamp_index(ir, at[i], TD_SIZE(axis->input));
    else inside = td_and(ir, inside, td_in_range(ir, at[i], 0, axis->input));
  }
  td_expr block = td_add(ir, td_muli(ir, own[GROUP], layer->inputs), own[BLOCK]);
  td_expr value = TD_AT(x, own[BATCH], block, at[0], at[1], own[SAMPLE], own[LANE]);
  return td_define(window, td_guard(ir, inside, value, td_number(ir, TD_I8, 0)));
}

static td_expr under_tap(td_ir *ir, const td_vta_layer *layer, int axis, td_expr output,
                         td_expr tap) {
  td_vta_axis loaded = td_vta_loaded_axis(layer, axis);
  return td_add(ir, td_muli(ir, output, loaded.stride), td_muli(ir, tap, loaded.dilation));
}

static td_te *define_sums(const td_vta_layer *layer, const td_te *window, const td_te *weights) {
  td_ir *ir = window->ir;
  td_te *sums = new_stage(ir, layer, "sums", layer->outputs,
                          layer->pools ? td_vta_dim(window, ROW) : layer->axes[0].output,
                          layer->pools ? td_vta_dim(window, COLUMN) : layer->axes[1].output);
  const td_expr *own = sums->axes;
  td_expr input = td_reduce_axis(sums, "input", layer->inputs);
  td_expr part = td_reduce_axis(sums, "part", td_vta_dim(weights, TD_VTA_WEIGHT_PARTS));
  td_expr taps[2], at[2];
  for (int i = 0; i < 2; i++) {
    taps[i] = td_reduce_axis(sums, i ? "s" : "r", td_vta_dim(weights, TD_VTA_WEIGHT_PARTS + 1 + i));
    at[i] = layer->pools ? own[ROW + i] : under_tap(ir, layer, i, own[ROW + i], taps[i]);
  }
  td_expr k = td_reduce_axis(sums, "k", td_vta_block(&layer->config));
  td_expr group = td_vta_dim(weights, TD_VTA_WEIGHT_GROUPS) > 1 ? own[GROUP] : td_index(ir, 0);
  td_expr x = TD_AT(window, own[BATCH], own[GROUP], input, at[0], at[1], own[SAMPLE], k);
  td_expr w = TD_AT(weights, group, own[BLOCK], input, part, taps[0], taps[1], own[LANE], k);
  x = td_cast(ir, TD_I32, x);
  return td_define_reduction(sums, TD_ADD, td_mul(ir, x, td_cast(ir, TD_I32, w)));
}

// Each row as elements of ACC. A formula for one channel serves them all.
static td_te *lay_out_constants(td_ir *ir, const td_vta_layer *layer) {
  const td_vta_formula *formula = &layer->formula;
  int64_t batch = td_vta_batch(&layer->config), block = td_vta_block(&layer->config);
  td_tensor table = {
      NULL, TD_I32,
      TD_SHAPE(layer->groups, layer->outputs, (int64_t)formula->rows.count, batch, block)};
  int32_t *next = table.data = td_arena_alloc(&ir->arena, td_tensor_bytes(&table));
  for (int64_t first = 0; first < layer->groups * layer->outputs * block; first += block)
    for (size_t row = 0; row < formula->rows.count; row++)
      for (int64_t lane = 0; lane < batch * block; lane++) {
        int64_t channel = formula->channels > 1 ? first + lane % block : 0;
        *next++ = channel < formula->channels ? (int32_t)formula->rows.items[row][channel] : 0;
      }
  return td_constant_te(ir, "constants", &table);
}

typedef struct {
  const td_vta_layer *layer;
  const td_vta_stages *stages;
} place;

static td_expr border_class(td_ir *ir, const td_vta_layer *layer, int axis, td_expr output) {
  const td_vta_interior *interior = &layer->interiors[axis];
  return td_add(ir, td_min(ir, output, td_index(ir, interior->first)),
                td_max(ir, td_addi(ir, output, -interior->last), td_index(ir, 0)));
}

static td_expr read_leaf(td_vta_term leaf, void *context) {
  const td_vta_layer *layer = ((const place *)context)->layer;
  const td_vta_stages *stages = ((const place *)context)->stages;
  td_ir *ir = stages->result->ir;
  const td_expr *own = stages->result->axes;
  if (leaf->kind == TD_VTA_SUM && !layer->pools) return td_at(stages->sums[leaf->number], own);
  if (leaf->kind == TD_VTA_SUM) {
    int64_t width = layer->axes[1].size;
    td_expr row = under_tap(ir, layer, 0, own[ROW], td_index(ir, leaf->number / width));
    td_expr column = under_tap(ir, layer, 1, own[COLUMN], td_index(ir, leaf->number % width));
    return TD_AT(stages->sums[0], own[BATCH], own[GROUP], own[BLOCK], row, column, own[SAMPLE],
                 own[LANE]);
  }
  td_expr row = td_index(ir, leaf->number);
  for (int i = 0; i < 2 && leaf->kind == TD_VTA_BORDER_ROWS; i++)
    row = td_add(ir, row,
                 td_muli(ir, border_class(ir, layer, i, own[ROW + i]),
                         i ? 1 : td_vta_border_classes(layer, 1)));
  return TD_AT(stages->constants, own[GROUP], own[BLOCK], row, own[SAMPLE], own[LANE]);
}

td_vta_stages td_vta_define_layer(td_ir *ir, const td_vta_layer *layer, td_te *const *inputs) {
  td_vta_stages stages = {0};
  for (size_t i = 0; i < layer->op.min_inputs; i++) {
    TD_PUSH(&ir->arena, &stages.arguments, inputs[i]);
    stages.windows[i] = define_window(layer, inputs[i]);
  }
  for (size_t i = 0; i < layer->product_count; i++) {
    const td_vta_product *product = &layer->products[i];
    stages.weights[i] = td_constant_te(ir, "weights", &product->weights);
    stages.sums[i] = define_sums(layer, stages.windows[product->input], stages.weights[i]);
    TD_PUSH(&ir->arena, &stages.arguments, stages.weights[i]);
  }
  if (layer->formula.rows.count) {
    stages.constants = lay_out_constants(ir, layer);
    TD_PUSH(&ir->arena, &stages.arguments, stages.constants);
  }
  stages.result =
      new_stage(ir, layer, "result", layer->outputs, layer->axes[0].output, layer->axes[1].output);
  td_expr value = td_vta_express(ir, &layer->formula, read_leaf, &(place){layer, &stages});
  td_define(stages.result, td_cast(ir, TD_I8, value));
  return stages;
}

// The same elements in the same order, with the groups and their blocks as one axis.
static td_te *define(const td_op_call *call) {
  td_ir *ir = call->ir;
  const td_vta_layer *layer = (const td_vta_layer *)call->op;
  const td_te *result = td_vta_define_layer(ir, layer, call->inputs).result;
  td_te *out = td_compute(ir, "blocked",
                          TD_SHAPE(layer->batches, layer->groups * layer->outputs,
                                   td_vta_dim(result, ROW), td_vta_dim(result, COLUMN),
                                   td_vta_dim(result, SAMPLE), td_vta_dim(result, LANE)));
  const td_expr *own = out->axes;
  td_expr group = td_divi(ir, own[1], layer->outputs), block = td_modi(ir, own[1], layer->outputs);
  return td_define(out, TD_AT(result, own[0], group, block, own[2], own[3], own[4], own[5]));
}

td_op td_vta_layer_op(const char *name, size_t input_count) {
  return (td_op){name, TD_OPAQUE, input_count, input_count, define};
}

const td_vta_layer *td_vta_layer_of(td_value node) {
  return node->op && node->op->define == define ? (const td_vta_layer *)node->op : NULL;
}

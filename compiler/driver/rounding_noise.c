// It runs a copy of the graph in which quantised values are a step too high or too low at random,
// and so needs no rule for what a softmax or a float layer makes of a step.
//   before: softmax(dequantize(qnn.requantize(qnn.dense(qnn.quantize(x), w))))
//   after:  softmax(dequantize(shake_all(qnn.requantize(qnn.dense(shake_few(qnn.quantize(x)),
//   w)))))
#include "compiler/driver/rounding_noise.h"

#include <math.h>
#include <string.h>

#include "base/compare.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/quantized_rounding.h"

enum { RUNS = 8, ELEMENTS_PER_EARLY_STEP = 256 };

static td_expr scrambled(td_ir *ir, td_expr number) {
  for (int round = 0; round < 2; round++) {
    number = td_muli(ir, number, 0x45d9f3b);
    number =
        td_binary(ir, TD_XOR, number, td_binary(ir, TD_SHR, number, td_number(ir, TD_U32, 16)));
  }
  return number;
}

// The second input is a seed, and the variant says how many elements there are to each that moves.
static td_te *shake(const td_op_call *call) {
  td_ir *ir = call->ir;
  const td_te *x = call->inputs[0];
  td_dims shape = td_extents(x);
  td_te *out = td_compute_over(ir, "shaken", shape);
  td_expr place = td_cast(ir, TD_U32, td_flatten_index(ir, shape.rank, shape.dims, out->axes)),
          seed = scrambled(ir, td_at(call->inputs[1], NULL)),
          lot = td_modi(ir, scrambled(ir, td_add(ir, place, seed)), 2 * call->op->variant);
  td_expr up = td_cast(ir, TD_I32, td_eq(ir, lot, td_number(ir, TD_U32, 0))),
          down = td_cast(ir, TD_I32, td_eq(ir, lot, td_number(ir, TD_U32, 1)));
  td_expr moved = td_add(ir, td_cast(ir, TD_I32, td_at(x, out->axes)), td_sub(ir, up, down));
  return td_define(out, td_saturate(ir, td_type(x), moved));
}

static const td_op shake_all = {"shake_all", TD_ELEMENTWISE, 2, 2, shake, .variant = 1},
                   shake_few = {"shake_few", TD_ELEMENTWISE, 2,
                                2,           shake,          .variant = ELEMENTS_PER_EARLY_STEP};

static bool rounds(td_value node) {
  if (!node->op || node->is_constant || td_is_float(node->type) || td_is_bool(node->type) ||
      node->type.bits > 16)
    return false;
  return td_starts_with(node->op->name, "qnn.") ||
         (td_is_op(node, "cast") && td_is_float(node->inputs.items[0]->type));
}

typedef struct {
  td_map is_exposed; // no later rounding lies on some way from it to an output
  td_value seed;
} shaker;

// Returns whether there is any rounding.
static bool find_exposed(td_graph *graph, td_map *is_exposed) {
  bool has_rounding = false;
  td_values order = td_graph_order(graph);
  for (size_t i = 0; i < graph->outputs.count; i++)
    td_map_put(graph->arena, is_exposed, graph->outputs.items[i].value, graph);
  for (size_t i = order.count; i-- > 0;) {
    td_value node = order.items[i];
    has_rounding |= rounds(node);
    for (size_t j = 0; !rounds(node) && td_map_get(is_exposed, node) && j < node->inputs.count; j++)
      td_map_put(graph->arena, is_exposed, node->inputs.items[j], graph);
  }
  return has_rounding;
}

// A few steps in an early layer spread, and may leave the last one anywhere.
static td_value shake_rounding(td_rewriter *rewriter, td_value node) {
  const shaker *self = rewriter->context;
  if (!rounds(node)) return node;
  const td_op *op = td_map_get(&self->is_exposed, rewriter->original) ? &shake_all : &shake_few;
  return td_apply_op(rewriter->graph, op, TD_VALUES(node, self->seed), TD_NO_ATTRS);
}

static td_status run_shaken(td_trial *trial, const td_run *usual, double *distances) {
  size_t count = usual->program->inputs.count;
  td_tensor *inputs = TD_NEW_ARRAY(&trial->arena, td_tensor, count + 1);
  memcpy(inputs, usual->inputs, count * sizeof *inputs);
  inputs[count] = trial->program->inputs.items[count];
  TD_TRY(td_arena_alloc_data(&trial->arena, sizeof(uint32_t), &inputs[count].data));
  trial->run.inputs = inputs;
  for (uint32_t seed = 1; seed <= RUNS; seed++) {
    *(uint32_t *)inputs[count].data = seed;
    trial->run.seed = TD_TRIAL_SEED;
    TD_TRY(td_run_whole(&trial->run));
    for (size_t i = 0; i < usual->program->outputs.count; i++)
      distances[i] =
          fmax(distances[i], td_largest_difference(&trial->run.outputs[i], &usual->outputs[i]));
  }
  return TD_OK;
}

td_status td_measure_rounding_noise(const td_bench *bench, const td_graph *graph,
                                    const td_run *usual, double *distances) {
  memset(distances, 0, usual->program->outputs.count * sizeof *distances);
  td_graph shaken = td_graph_copy(graph);
  shaker self = {0};
  if (!find_exposed(&shaken, &self.is_exposed)) return TD_OK;
  self.seed = td_input(&shaken, "the seed of the noise", TD_U32, (td_dims){0});
  td_rewrite_graph_with(&shaken, shake_rounding, &self);
  TD_TRY(td_run_passes(&shaken, bench->passes));
  td_trial trial;
  td_status status = td_trial_open(bench, &shaken, NULL, &trial);
  if (!status) status = run_shaken(&trial, usual, distances);
  td_trial_release(&trial);
  return status;
}

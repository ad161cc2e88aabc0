// It runs a copy of the graph in which quantised values are a step too high or too low at random,
// and so needs no rule for what a softmax or a float layer makes of a step.
//   before: dequantize(requantize(dense(quantize(exp(x)), w)))
//   after:  dequantize(shake_all(requantize(dense(shake_few(quantize(exp(x))), w))))
#include "compiler/driver/rounding_noise.h"

#include <math.h>
#include <string.h>

#include "base/compare.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/quantized_rounding.h"

enum { RUNS = 8, EARLY_ODDS = 256 };
// Vulkan and OpenCL allow a quotient 2.5 units in the last place.
static const double error_of_division = 0x1p-21;

static td_expr scrambled(td_ir *ir, td_expr number) {
  for (int round = 0; round < 2; round++) {
    number = td_muli(ir, number, 0x45d9f3b);
    number =
        td_binary(ir, TD_XOR, number, td_binary(ir, TD_SHR, number, td_number(ir, TD_U32, 16)));
  }
  return number;
}

// 1, 0 or -1. The second input is a seed, and the variant says how many elements there are to each
// that moves.
static td_expr direction(const td_op_call *call, const td_te *out) {
  td_ir *ir = call->ir;
  td_dims shape = td_extents(out);
  td_expr place = td_cast(ir, TD_U32, td_flatten_index(ir, shape.rank, shape.dims, out->axes)),
          seed = scrambled(ir, td_at(call->inputs[1], NULL)),
          lot = td_modi(ir, scrambled(ir, td_add(ir, place, seed)), 2 * call->op->variant);
  td_expr up = td_cast(ir, TD_I32, td_eq(ir, lot, td_number(ir, TD_U32, 0))),
          down = td_cast(ir, TD_I32, td_eq(ir, lot, td_number(ir, TD_U32, 1)));
  return td_sub(ir, up, down);
}

static td_te *shake(const td_op_call *call) {
  td_ir *ir = call->ir;
  const td_te *x = call->inputs[0];
  td_te *out = td_compute_over(ir, "shaken", td_extents(x));
  td_expr moved = td_add(ir, td_cast(ir, TD_I32, td_at(x, out->axes)), direction(call, out));
  return td_define(out, td_saturate(ir, td_type(x), moved));
}

static td_te *nudge(const td_op_call *call) {
  td_ir *ir = call->ir;
  td_te *out = td_compute_over(ir, "nudged", td_extents(call->inputs[0]));
  td_expr x = td_at(call->inputs[0], out->axes),
          share = td_mul(ir, td_cast(ir, TD_F32, direction(call, out)),
                         td_number(ir, TD_F32, error_of_division));
  return td_define(out, td_add(ir, x, td_mul(ir, x, share)));
}

static const td_op shake_all = {"shake_all", TD_ELEMENTWISE, 2, 2, shake, .variant = 1};
static const td_op shake_few = {"shake_few", TD_ELEMENTWISE, 2, 2, shake, .variant = EARLY_ODDS};
static const td_op nudge_all = {"nudge_all", TD_ELEMENTWISE, 2, 2, nudge, .variant = 1};

static bool rounds(td_value node) {
  if (!node->op || node->is_constant || td_is_float(node->type) || td_is_bool(node->type) ||
      node->type.bits > 16)
    return false;
  return td_starts_with(node->op->name, "qnn.") ||
         (td_is_op(node, "cast") && td_is_float(node->inputs.items[0]->type));
}

typedef struct {
  td_map is_exposed;    // no later rounding lies on some way from it to an output
  td_map follows_reals; // so that right kernels may differ in it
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

static bool note_reals(td_graph *graph, td_map *follows_reals, td_value node) {
  for (size_t i = 0; i < node->inputs.count; i++) {
    td_value input = node->inputs.items[i];
    if (!input->is_constant && (td_is_float(input->type) || td_map_get(follows_reals, input)))
      td_map_put(graph->arena, follows_reals, node, graph);
  }
  return td_map_get(follows_reals, node);
}

// A few steps in an early layer spread, and would excuse a wrong kernel. So those are taken only
// where right kernels can differ: integers are exact, and an input differs only once it is divided.
static td_value shake_rounding(td_rewriter *rewriter, td_value node) {
  shaker *self = rewriter->context;
  td_graph *graph = rewriter->graph;
  if (!note_reals(graph, &self->follows_reals, rewriter->original) || !rounds(node)) return node;
  td_value source = node->inputs.items[0];
  if (td_map_get(&self->is_exposed, rewriter->original))
    return td_apply_op(graph, &shake_all, TD_VALUES(node, self->seed), TD_NO_ATTRS);
  if (!td_is_float(source->type)) return node;
  if (source->op || !td_dtype_equal(source->type, TD_F32))
    return td_apply_op(graph, &shake_few, TD_VALUES(node, self->seed), TD_NO_ATTRS);
  source = td_apply_op(graph, &nudge_all, TD_VALUES(source, self->seed), TD_NO_ATTRS);
  return td_reapply_to(graph, node, source, TD_NO_ATTRS);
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
  td_pass_options to_integers = *bench->passes;
  to_integers.last_pass = "fuse-quantized";
  TD_TRY(td_run_passes(&shaken, &to_integers));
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

#include "compiler/driver/trial.h"

#include <string.h>

#include "base/compare.h"
#include "compiler/driver/assemble.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/function.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"
#include "compiler/loops/arithmetic.h"
#include "compiler/te/evaluate.h"
#include "jit/bundle_program.h"

enum { SAMPLES = 48 };

static uint64_t scramble(uint64_t number) { return td_hash_mix(td_hash_mix(1, number), 2); }

// Wider integers are likely to be indices, for which only 0 is sure to be valid.
static void fill(const td_tensor *tensor, uint64_t seed) {
  for (int64_t i = 0, count = td_shape_elements(&tensor->shape); i < count; i++) {
    int64_t byte = (int64_t)(scramble(seed << 40 | (uint64_t)i) % 256) - 128;
    td_scalar value =
        td_is_float(tensor->type)
            ? td_convert_scalar(TD_F64, tensor->type, (td_scalar){.real = (double)byte / 128})
            : td_convert_scalar(TD_I64, tensor->type,
                                (td_scalar){tensor->type.bits > 8 ? 0 : byte});
    td_store_scalar(tensor->type, tensor->data, i, value);
  }
}

td_status td_trial_make_inputs(td_trial *trial, const td_tensors *described) {
  td_arena *arena = &trial->arena;
  td_tensor *tensors = TD_NEW_ARRAY(arena, td_tensor, described->count);
  for (size_t i = 0; i < described->count; i++) {
    tensors[i] = described->items[i];
    TD_TRY(td_arena_alloc_data(arena, td_tensor_bytes(&tensors[i]), &tensors[i].data));
    fill(&tensors[i], i);
  }
  trial->run.inputs = tensors;
  return TD_OK;
}

td_status td_trial_open(const td_bench *bench, const td_graph *graph, const td_records *records,
                        td_trial *out) {
  *out = (td_trial){0};
  td_graph own = *graph;
  own.arena = &out->arena;
  td_bundle bundle;
  bench->kernels->records = records;
  bench->kernels->tunables = (td_tunables){0};
  TD_TRY(td_assemble_with(&own, bench->passes, bench->kernels, &bundle));
  out->tunables = bench->kernels->tunables;
  return td_trial_load(bench, &bundle, out);
}

// A kernel that fails to write must not find the right result left over from another trial. So each
// has devices, and thereby a workspace, of its own, and its outputs are filled too.
td_status td_trial_load(const td_bench *bench, const td_bundle *bundle, td_trial *out) {
  TD_TRY(td_program_load_copy(bundle, &(td_program_options){0}, &out->program));
  out->run = (td_run){out->program, bench->pool, &out->arena};
  if (!td_program_is_general(out->program))
    TD_TRY(td_trial_make_inputs(out, &out->program->inputs));
  TD_TRY(td_run_allocate_outputs(&out->run));
  for (size_t i = 0; i < out->program->outputs.count; i++)
    if (out->run.outputs[i].data) fill(&out->run.outputs[i], i);
  return TD_OK;
}

void td_trial_release(td_trial *trial) {
  td_program_free(trial->program);
  td_arena_release(&trial->arena);
  *trial = (td_trial){0};
}

td_graph td_isolate_group(td_arena *arena, const td_graph *graph, const td_group *group) {
  td_graph own = {arena, graph->folder};
  td_map copies = {0};
  for (size_t i = 0; i < group->nodes.count; i++) {
    td_value node = group->nodes.items[i];
    td_values inputs = {0};
    for (size_t j = 0; j < node->inputs.count; j++) {
      td_value input = node->inputs.items[j];
      if (!input->is_constant && !td_map_get(&copies, input))
        td_map_put(arena, &copies, input,
                   td_input(&own, td_arena_printf(arena, "x%zu", own.inputs.count), input->type,
                            input->shape));
      TD_PUSH(arena, &inputs, input->is_constant ? input : td_map_get(&copies, input));
    }
    td_map_put(arena, &copies, node, td_reapply(&own, node, inputs, TD_NO_ATTRS));
  }
  td_add_output(&own, "out", td_map_get(&copies, td_group_result(group)));
  const td_graph_function *function = td_function_of(td_group_result(group));
  if (function)
    td_insert_copies(&own, &(td_pass_context){&(td_pass_options){.back_end = function->back_end}});
  return own;
}

static td_status evaluate_sample(td_ir *ir, const td_graph *graph, const td_tensor *inputs,
                                 const td_tensor *result) {
  td_map known = {0};
  for (size_t i = 0; i < graph->inputs.count; i++)
    td_map_put(&ir->arena, &known, graph->inputs.items[i], td_constant_te(ir, "input", &inputs[i]));
  td_te *te;
  TD_TRY(td_express_constant(ir, graph->outputs.items[0].value, &known, &te));
  int64_t count = td_shape_elements(&result->shape), positions[SAMPLES];
  if (!count) return TD_OK;
  // The last element lies in every partial tile.
  for (uint64_t i = 0; i < SAMPLES; i++)
    positions[i] = i ? (int64_t)(scramble(i) % (uint64_t)count) : count - 1;
  td_scalar values[SAMPLES];
  TD_TRY(td_evaluate_elements(te, SAMPLES, positions, values));
  for (size_t i = 0; i < SAMPLES; i++)
    td_store_scalar(result->type, result->data, positions[i], values[i]);
  return TD_OK;
}

static td_status correct_by_evaluator(const td_graph *graph, const td_trial *trial,
                                      td_tensor *out) {
  *out = trial->run.outputs[0];
  TD_TRY(td_arena_alloc_data(graph->arena, td_tensor_bytes(out), &out->data));
  memcpy(out->data, trial->run.outputs[0].data, td_tensor_bytes(out));
  td_ir ir = {0};
  td_status status = evaluate_sample(&ir, graph, trial->run.inputs, out);
  td_ir_release(&ir);
  TD_TRY(status);
  return td_context(td_check_result(trial->run.outputs, out),
                    "the untuned kernel differs from the evaluator");
}

td_status td_reference_result(const td_bench *bench, td_graph *isolated, td_tensor *out) {
  TD_TRY(td_graph_take_error(isolated));
  td_trial trial;
  td_status status = td_trial_open(bench, isolated, &(td_records){0}, &trial);
  if (!status) status = td_run_whole(&trial.run);
  if (!status) status = correct_by_evaluator(isolated, &trial, out);
  td_trial_release(&trial);
  return status;
}

td_status td_check_result(const td_tensor *got, const td_tensor *want) {
  double share = !td_is_float(want->type) ? 0 : want->type.bits > 16 ? 1e-4 : 1e-2;
  return td_compare_tensors(got, want, (td_tolerance){share * td_largest_magnitude(want)});
}

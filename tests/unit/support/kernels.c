#include "tests/unit/support/kernels.h"

#include <math.h>

#include "compiler/driver/assemble.h"
#include "compiler/driver/host.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/size_values.h"
#include "compiler/loops/arithmetic.h"
#include "compiler/loops/passes/passes.h"
#include "compiler/te/evaluate.h"
#include "compiler/te/lower.h"
#include "jit/bundle_program.h"

enum { FENCE_BYTES = 256, FENCE = 0x5a };

td_tensor td_fenced_tensor(td_dtype type, td_shape shape) {
  td_tensor tensor = {NULL, type, shape};
  ck_assert_ok(
      td_arena_alloc_data(td_test_arena(), td_tensor_bytes(&tensor) + FENCE_BYTES, &tensor.data));
  memset(tensor.data, FENCE, td_tensor_bytes(&tensor) + FENCE_BYTES);
  return tensor;
}

void td_assert_fence_stands(const td_tensor *tensor) {
  const uint8_t *fence = (const uint8_t *)tensor->data + td_tensor_bytes(tensor);
  ck_assert_msg(fence[0] == FENCE && memcmp(fence, fence + 1, FENCE_BYTES - 1) == 0,
                "a kernel wrote past its output");
}

td_tensor td_test_tensor(td_dtype type, td_shape shape, uint64_t seed) {
  td_tensor tensor = td_fenced_tensor(type, shape);
  for (int64_t i = 0; i < td_shape_elements(&shape); i++)
    td_store_scalar(type, tensor.data, i,
                    td_convert_scalar(TD_I64, type, (td_scalar){td_test_random(&seed, 9) - 4}));
  return tensor;
}

td_te *td_test_input(td_ir *ir, const char *name, td_dtype type, td_shape shape) {
  td_te *input = td_placeholder(ir, name, type, shape);
  input->data = td_test_tensor(type, shape, ir->node_count).data;
  return input;
}

const char *td_mismatch(const td_tensor *got, const td_tensor *want, double tolerance) {
  ck_assert(td_dtype_equal(got->type, want->type));
  if (!td_shape_equal(&got->shape, &want->shape))
    return td_arena_printf(td_test_arena(), "the shape is %s, not %s",
                           td_shape_format(&got->shape).text, td_shape_format(&want->shape).text);
  for (int64_t i = 0; i < td_shape_elements(&want->shape); i++) {
    td_scalar x = td_load_scalar(got->type, got->data, i),
              y = td_load_scalar(want->type, want->data, i);
    double a = td_scalar_to_real(got->type, x), b = td_scalar_to_real(want->type, y);
    bool close = td_is_float(got->type)
                     ? a == b || (isnan(a) && isnan(b)) ||
                           (isfinite(b) && fabs(a - b) <= tolerance * (1 + fabs(b)))
                     : x.integer == y.integer;
    if (!close)
      return td_arena_printf(td_test_arena(), "element %lld of %s is %.9g, not %.9g", (long long)i,
                             td_shape_format(&want->shape).text, a, b);
  }
  return NULL;
}

void td_assert_close(const td_tensor *got, const td_tensor *want, double tolerance) {
  const char *mismatch = td_mismatch(got, want, tolerance);
  ck_assert_msg(!mismatch, "%s", mismatch);
}

static td_tensor evaluated(td_te *te) {
  td_tensor result = td_fenced_tensor(td_type(te), td_te_shape(te));
  ck_assert_ok(td_evaluate(te, result.data));
  return result;
}

void td_assert_schedule_is_right(const td_schedule *schedule) {
  td_function function;
  ck_assert_ok(td_lower(schedule, "test", &function));
  ck_assert_ok(td_optimize_loops(schedule->ir, &function));
  td_tensor want = evaluated(schedule->outputs.items[0]),
            got = td_fenced_tensor(want.type, want.shape);
  void **args = TD_NEW_ARRAY(td_test_arena(), void *, function.args.count);
  for (size_t i = 0; i < schedule->inputs.count; i++)
    args[i] = (void *)schedule->inputs.items[i]->data;
  args[schedule->inputs.count] = got.data;

  td_host host;
  ck_assert_ok(td_host_init(&host, td_test_arena(), (td_cache){0}));
  ck_assert_ok(td_host_run(&host, &function, args, NULL));
  td_host_release(&host);
  td_assert_fence_stands(&got);
  td_assert_close(&got, &want, 1e-6);
}

td_tensor td_evaluate_graph(td_graph *graph, const td_tensor *inputs) {
  ck_assert_ok(td_graph_take_error(graph));
  td_ir ir = {0};
  td_map tensors = {0};
  for (size_t i = 0; i < graph->inputs.count; i++)
    td_map_put(&ir.arena, &tensors, graph->inputs.items[i],
               td_constant_te(&ir, "input", &inputs[i]));
  td_values order = td_graph_order(graph);
  for (size_t i = 0; i < order.count; i++) {
    td_value node = order.items[i];
    if (td_is_input(node)) continue;
    td_op_call call = td_call_of(&ir, node);
    td_tensor literal = td_tensor_of(node);
    td_te *te = node->op ? NULL : td_constant_te(&ir, "literal", &literal);
    for (size_t j = 0; j < call.count; j++)
      call.inputs[j] = td_map_get(&tensors, node->inputs.items[j]);
    if (node->op) ck_assert_ok(td_define_op(&call, &te));
    td_map_put(&ir.arena, &tensors, node, te);
  }
  td_tensor result = evaluated(td_map_get(&tensors, graph->outputs.items[0].value));
  td_ir_release(&ir);
  return result;
}

td_tensor td_evaluate_value(const td_graph *graph, td_value x, const td_tensor *inputs) {
  td_graph one = {graph->arena, .inputs = graph->inputs};
  td_add_output(&one, "x", x);
  return td_evaluate_graph(&one, inputs);
}

td_size td_test_size_of(td_graph *graph, td_value x, const td_tensor *inputs) {
  if (!inputs || graph->error) return td_size_in_value(graph, x);
  td_tensor number = td_evaluate_value(graph, x, inputs);
  return TD_SIZE(td_load_scalar(number.type, number.data, 0).integer);
}

td_bundle td_test_bundle(td_graph *graph, const td_pass_options *options,
                         const td_records *records) {
  td_bundle bundle;
  td_kernel_cache kernels = {graph->arena, options->target, .records = records};
  ck_assert_ok(td_assemble_with(graph, options, &kernels, &bundle));
  td_kernel_cache_release(&kernels);
  return bundle;
}

void td_soil_workspace(const td_program *program, size_t bytes) {
  const td_program_part *host = &program->parts[TD_HOST];
  td_workspace *workspace = NULL;
  ck_assert_ok(td_borrow_workspace(&host->device->workspaces, bytes, &workspace));
  memset(workspace->memory, 0xff, workspace->bytes);
  td_return_workspace(&host->device->workspaces, workspace);
}

const td_tensor *td_run_assembled(const td_bundle *bundle, const td_driver *driver,
                                  const td_tensor *inputs) {
  td_program *program = NULL;
  ck_assert_ok(td_program_load_copy(bundle, &(td_program_options){.settings.extra_driver = driver},
                                    &program));
  const td_tensors *largest = &program->outputs;
  td_tensor *fenced = TD_NEW_ARRAY(td_test_arena(), td_tensor, largest->count);
  for (size_t i = 0; i < largest->count; i++)
    fenced[i] = td_fenced_tensor(largest->items[i].type, largest->items[i].shape);
  td_run run = {program, .inputs = inputs,
                .outputs = td_arena_copy(td_test_arena(), fenced, largest->count * sizeof *fenced)};
  ck_assert_ok(td_thread_pool_create(3, &run.pool));
  td_soil_workspace(program, program->parts[TD_HOST].workspace.bytes);
  ck_assert_ok(td_run_whole(&run));
  for (size_t i = 0; i < largest->count; i++) td_assert_fence_stands(&fenced[i]);
  td_thread_pool_destroy(run.pool);
  td_program_free(program);
  return run.outputs;
}

td_tensor td_run_graph(td_graph *graph, const char *target, int opt_level,
                       const td_tensor *inputs) {
  td_target parsed;
  ck_assert_ok(td_target_parse(graph->arena, target, &parsed));
  td_pass_options options = {opt_level, &parsed};
  ck_assert_ok(td_run_passes(graph, &options));
  td_bundle bundle = td_test_bundle(graph, &options, NULL);
  return *td_run_assembled(&bundle, NULL, inputs);
}

// The GPU schedules and code generators against the evaluator. These need a device, so they run
// only if TENSORD_TEST_GPU names its target, as tests/system/test_gpu_kernels.py does.
#include <stdlib.h>

#include "compiler/driver/assemble.h"
#include "compiler/driver/back_ends.h"
#include "compiler/driver/gpu_back_ends.h"
#include "compiler/driver/trial.h"
#include "compiler/te/evaluate.h"
#include "compiler/te/lower.h"
#include "devices/gpu/machine.h"
#include "devices/targets/precision.h"
#include "tests/unit/support/algorithms.h"
#include "tests/unit/support/bundles.h"
#include "tests/unit/support/general.h"
#include "tests/unit/support/graph_text.h"
#include "tests/unit/support/random_schedules.h"

enum { SCHEDULES_PER_MODULE = 16, MAX_TENSORS = 32 };

static td_target resolved(const char *options) {
  td_target target;
  const char *text = td_arena_printf(td_test_arena(), "%s %s", getenv("TENSORD_TEST_GPU"), options);
  ck_assert_ok(td_resolve_target(td_test_arena(), text, &(td_device_settings){0}, &target));
  return target;
}

typedef struct {
  td_ir ir;
  uint64_t seed;
  td_schedule *schedule;
  void *kernel;
} sample;

typedef struct {
  const td_driver *driver;
  void *device, *module, *queue, *scratch;
} gpu;

static void run_sample(const gpu *on, const sample *self) {
  const td_driver *driver = on->driver;
  const td_tes *inputs = &self->schedule->inputs;
  td_te *output = self->schedule->outputs.items[0];
  td_tensor want = td_test_tensor(td_type(output), td_te_shape(output), 0),
            got = td_test_tensor(want.type, want.shape, 0);
  void *memory[MAX_TENSORS];
  td_tensor tensors[MAX_TENSORS];
  ck_assert_uint_lt(inputs->count, MAX_TENSORS);
  for (size_t i = 0; i <= inputs->count; i++) {
    const td_te *te = i < inputs->count ? inputs->items[i] : output;
    tensors[i] = (td_tensor){NULL, td_type(te), td_te_shape(te)};
    size_t bytes = td_tensor_bytes(&tensors[i]);
    ck_assert_ok(driver->alloc(on->device, bytes, te == output ? NULL : te->data, &memory[i]));
  }
  td_launch launch = {memory, tensors, .count = inputs->count + 1, .scratch = on->scratch,
                      .offsets = (size_t[MAX_TENSORS]){0}};
  driver->begin_run(on->queue, on->module);
  ck_assert_ok(driver->launch(on->queue, self->kernel, &launch));
  ck_assert_ok(driver->read(on->queue, memory[inputs->count], 0, got.data, td_tensor_bytes(&got)));
  driver->end_run(on->queue);
  for (size_t i = 0; i <= inputs->count; i++) driver->free(on->device, memory[i]);
  ck_assert_ok(td_evaluate(output, want.data));
  td_assert_close(&got, &want, 1e-5);
}

// A schedule may ask for more than the device has, and is then left out.
static bool load_sample(const gpu *on, const td_target *target, sample *self) {
  td_function function;
  td_gpu_code code;
  self->schedule = td_random_schedule(&self->ir, self->seed, TD_FOR_GPU);
  ck_assert_ok(td_lower(self->schedule, "test", &function));
  td_status status = td_compile_for_gpu(&self->ir, function, target, &code, &(td_device_code){0});
  if (status && td_status_code(status) == TD_EXHAUSTED) {
    td_status_free(status);
    return false;
  }
  ck_assert_ok(td_context(status, "seed %d", (int)self->seed));
  ck_assert_ok(
      on->driver->load(on->module, td_gpu_code_print(&self->ir.arena, &code), &self->kernel));
  return true;
}

START_TEST(random_schedules_match_the_evaluator) {
  td_target target = resolved("");
  gpu on;
  size_t scratch_bytes;
  sample samples[SCHEDULES_PER_MODULE] = {0};
  ck_assert_ok(td_find_driver(&(td_device_settings){0}, target.kind, &on.driver));
  const td_driver *driver = on.driver;
  ck_assert_ok(driver->open(&target, &(td_device_settings){0}, &on.device));
  ck_assert_ok(driver->open_module(on.device, &target, &on.module));
  ck_assert_ok(driver->open_queue(on.device, &on.queue));
  uint64_t seed = (uint64_t)_i * 1000;
  for (size_t count = 0; count < SCHEDULES_PER_MODULE; seed++) {
    samples[count].seed = seed;
    if (load_sample(&on, &target, &samples[count])) count++;
    else td_ir_release(&samples[count].ir);
  }
  ck_assert_uint_lt(seed % 1000, 2 * (uint64_t)SCHEDULES_PER_MODULE);
  ck_assert_ok(driver->link(on.module, (td_bytes){0}, &scratch_bytes));
  ck_assert_ok(driver->alloc(on.device, scratch_bytes, NULL, &on.scratch));
  for (size_t i = 0; i < SCHEDULES_PER_MODULE; i++) {
    run_sample(&on, &samples[i]);
    td_ir_release(&samples[i].ir);
  }
  driver->free(on.device, on.scratch);
  driver->close_queue(on.queue);
  driver->close_module(on.module);
  driver->close(on.device);
}
END_TEST

#define SYMMETRIC "cast(0, dtype=int8), 1, 1" // the weights' zero point, and both scales

// No extent is a whole number of tiles.
static const struct {
  const char *graph;
  const char *knob; // that its schedule has, on a device that is not small
  bool may_transform;
} layers[] = {
    {"nn.relu(nn.conv2d(input(1,8,5,7), weights(20,8,3,3), padding=[1,1]))", "log_rows"},
    {"nn.conv2d(input(2,3,9,8), weights(7,3,3,2), strides=[2,1], dilation=[1,2])", "log_rows"},
    {"nn.conv2d(input(1,12,4,5), weights(10,6,2,2), groups=2, padding=[1,0])", "log_rows"},
    {"nn.relu(nn.conv2d(input(2,16,6,5), weights(20,16,3,3), padding=[1,0]))", "log_rows",
     .may_transform = true},
    {"nn.conv1d(input(1,4,19), input(8,4,3), padding=[2])", "log_rows"},
    {"nn.conv3d(input(1,2,3,4,3), weights(4,2,2,2,2))", "log_rows"},
    {"nn.conv2d_transpose(input(1,4,3,3), weights(4,3,4,4), strides=[2,2])", "log_rows"},
    {"add(nn.dense(input(5,300), weights(12,300)), weights(12))", "log_rows"},
    {"nn.dense(input(2,9,21), input(35,21))", "log_rows"},
    {"nn.dense(input(18,24, dtype=float16), weights(8,24, dtype=float16))", "log_rows"},
    {"nn.dense(input(6,20, dtype=int8), weights(9,20, dtype=int8), out_dtype=int32)", "log_rows"},
    {"nn.batch_matmul(input(2,17,12), input(2,12,20), transpose_b=0)", "log_rows"},
    {"nn.batch_matmul(input(2,10,7), input(1,5,10), transpose_a=1, transpose_b=1)", "log_rows"},
    {"nn.dense(input(1,150), weights(7,150))", "log_parts"},
    {"nn.batch_matmul(input(2,1,70), input(2,70,21), transpose_b=0)", "log_parts"},
    {"nn.conv2d(input(1,40,1,1), weights(20,40,1,1))", "log_parts"},
    {"nn.conv2d(input(1,8,5,6), weights(8,1,3,3), groups=8, padding=[1,1])", "pixels"},
    {"nn.conv2d(input(2,4,6,9), weights(4,1,2,5), groups=4, strides=[1,2], dilation=[2,1])",
     "pixels"},
    {"nn.conv2d(input(1,8,5,6), weights(8,1,2,2), groups=8, dilation=[1,2])", "log_lanes"},
    {"qnn.requantize(qnn.conv2d(input(1,8,5,5, dtype=uint8), weights(12,8,3,3, dtype=int8),"
     " cast(131, dtype=uint8), " SYMMETRIC ", padding=[1,1]), 1, cast(0, dtype=int32), 997,"
     " cast(3, dtype=int32))",
     "log_rows"},
    {"qnn.conv2d(input(1,6,4,5, dtype=int8), weights(10,3,1,2, dtype=int8), cast(-7, "
     "dtype=int8), " SYMMETRIC ", groups=2, padding=[0,1])",
     "log_rows"},
    {"qnn.dense(input(2,3,22, dtype=uint8), weights(9,22, dtype=uint8), cast(9, dtype=uint8),"
     " weights(9, dtype=uint8), 1, 1)",
     "log_rows"},
    {"qnn.conv1d(input(1,8,11, dtype=uint8), weights(8,1,3, dtype=int8), cast(200, "
     "dtype=uint8), " SYMMETRIC ", groups=8, padding=[1])",
     "pixels"},
    {"nn.avg_pool2d(input(2,12,4,5), pool_size=[2,3], padding=[1,1])", "log_lanes"},
    {"nn.conv2d(input(1,6,7,7), weights(6,1,3,3), groups=6, padding=[1,1], strides=[2,2])"},
    {"nn.max_pool2d(input(1,5,7,7), pool_size=[3,3], padding=[1,1])"},
    {"nn.global_avg_pool2d(input(2,19,7,7))", "log_parts"},
    {"sum(input(3,50,4), axis=[1])", "log_parts"},
    {"max(input(700))", "log_parts"},
    {"argmax(input(5,40), axis=[1])"},
    {"nn.softmax(input(2,3,45))", "log_parts"},
    {"nn.log_softmax(input(70))", "log_parts"},
    {"nn.softmax(input(2,40,3), axis=1)"},
    {"nn.layer_norm(input(3,100), weights(100), weights(100))", "log_parts"},
    {"concatenate(erf(input(3,5)), tanh(transpose(input(5,2))), axis=0)"},
    {"log(multiply(input(40), 1e-39))"},
};

static const char *const variants[] = {
    "",
    "-compute_units=100", // which makes products split their depth
    "-max_num_threads=64 -max_shared_memory_per_block=4096",
    "-max_num_threads=1 -max_shared_memory_per_block=0",
};

static size_t count_with_knob(const td_tunables *tunables, const char *name) {
  size_t count = 0;
  for (size_t i = 0; i < tunables->count; i++)
    count += td_find_knob(&tunables->items[i].knobs, name) != NULL;
  return count;
}

static void assert_schedules_were_chosen(const td_target *target, const td_tunables *tunables) {
  static const char *const knobs[] = {"log_rows", "log_parts", "log_lanes", "pixels"};
  for (size_t k = 0; k < TD_COUNT(knobs); k++) {
    size_t wanted = 0;
    for (size_t i = 0; i < TD_COUNT(layers); i++)
      wanted += layers[i].knob && td_streq(layers[i].knob, knobs[k]);
    bool is_unstaged = !k && !td_gpu_limits_of(target).family->has_local_memory;
    const char *knob = is_unstaged ? "thread_rows" : knobs[k];
    ck_assert_msg(count_with_knob(tunables, knob) == wanted, "%zu have %s, not %zu",
                  count_with_knob(tunables, knob), knob, wanted);
  }
}

// Test tensors fit float16, but their sums do not. Winograd's transforms round too, and their terms
// cancel.
static double tolerance_for(const td_target *target, td_dtype type, bool may_transform) {
  bool is_half = td_is_float(type) && td_streq(td_precision_in_effect(target), "half");
  return (is_half ? 1e-2 : 1e-5) * (!may_transform ? 1 : is_half ? 10 : 100);
}

// All layers are in one graph, which makes one module. Later rounds turn the knobs at random.
START_TEST(layers_match_the_evaluator) {
  size_t variant = (size_t)_i < TD_COUNT(variants) ? (size_t)_i : 0;
  td_text text = {0};
  for (size_t i = 0; i < TD_COUNT(layers); i++)
    td_text_printf(&text, "%s%s", i ? "; " : "", layers[i].graph);
  td_graph *graph = td_test_graph(td_arena_adopt(td_test_arena(), text.data));
  const td_tensor *inputs = td_test_graph_inputs(graph), *want = td_evaluate_outputs(graph, inputs);

  td_target target = resolved(variants[variant]);
  td_pass_options passes = {TD_MAX_OPT_LEVEL, &target, .forbids_fallback = true};
  td_kernel_cache kernels = {td_test_arena(), &target};
  td_bench bench = {&kernels, &passes};
  ck_assert_ok(td_find_back_end(&target, &passes.back_end));
  ck_assert_ok(td_run_passes(graph, &passes));
  const td_records *records = NULL;
  if (variant != (size_t)_i) {
    ck_assert_ok(td_assemble_with(graph, &passes, &kernels, &(td_bundle){0}));
    records = td_random_records(&(uint64_t){(uint64_t)_i}, &kernels.tunables);
  }
  td_trial trial;
  ck_assert_ok(td_thread_pool_create(1, &bench.pool));
  ck_assert_ok(td_trial_open(&bench, graph, records, &trial));
  if (variant < 2) assert_schedules_were_chosen(&target, &trial.tunables);
  for (size_t i = 0; i < trial.program->steps.count; i++)
    ck_assert_pstr_eq(trial.program->steps.items[i].node->reason, NULL);
  trial.run.inputs = inputs;
  ck_assert_ok(td_run_whole(&trial.run));
  for (size_t i = 0; i < TD_COUNT(layers); i++)
    td_assert_close(&trial.run.outputs[i], &want[i],
                    tolerance_for(&target, want[i].type, layers[i].may_transform));
  td_thread_pool_destroy(bench.pool);
  td_trial_release(&trial);
  td_kernel_cache_release(&kernels);
}
END_TEST

static const char general_layers[] =
    "nn.relu(nn.conv2d(input(n,8,m,m), weights(20,8,3,3), padding=[1,1]));"
    "nn.conv2d(input(n,12,m,3), weights(10,6,1,2), groups=2, strides=[2,1]);"
    "nn.conv2d(input(n,8,m,m), weights(8,1,3,3), groups=8, padding=[1,1]);"
    "nn.conv1d_transpose(input(n,4,m), weights(4,3,4), strides=[2]);"
    "add(nn.dense(input(n,k,300), weights(12,300)), weights(12));"
    "nn.batch_matmul(input(n,m,12), input(n,k,12), transpose_b=1);"
    "nn.batch_matmul(nn.softmax(input(n,m,k)), input(n,k,20), transpose_b=0);"
    "nn.dense(input(1,k), input(m,k));"
    "nn.global_avg_pool2d(input(n,19,m,m));"
    "sum(input(3,k,4), axis=[1]);"
    "max(input(n,m), axis=[1]);"
    "nn.layer_norm(input(k,100), weights(100), weights(100));"
    "concatenate(erf(input(k,5)), tanh(transpose(input(5,n))), axis=0)";

static const char general_winograd[] =
    "nn.relu(nn.conv2d(input(n,16,m,m), weights(20,16,3,3), padding=[1,1]))";

// The rounds after the variants are for Winograd's algorithm.
START_TEST(general_layers_match_the_evaluator) {
  bool transforms = (size_t)_i >= TD_COUNT(variants);
  const char *text = transforms ? general_winograd : general_layers;
  static const td_text_sizes bindings[] = {
      {1, 1, 1}, {0, 2, 3}, {2, 5, 0}, {3, 7, 18}, {1, 17, 70}};
  td_target target = resolved(variants[(size_t)_i % TD_COUNT(variants)]);
  td_graph *graph = td_general_test_graph(text, &(td_text_sizes){0});
  ck_assert_ok(td_graph_take_error(graph));
  graph->symbols->is_sealed = true;
  td_pass_options passes = {TD_MAX_OPT_LEVEL, &target, .forbids_fallback = true};
  td_kernel_cache kernels = {td_test_arena(), &target};
  ck_assert_ok(td_find_back_end(&target, &passes.back_end));
  ck_assert_ok(td_run_passes(graph, &passes));
  td_trial trial;
  ck_assert_ok(td_trial_open(&(td_bench){&kernels, &passes}, graph, NULL, &trial));
  int64_t chosen = 0;
  for (size_t i = 0; i < trial.tunables.count; i++) {
    const td_knob *knob = td_find_knob(&trial.tunables.items[i].knobs, "winograd");
    chosen += knob && knob->value;
  }
  ck_assert_int_eq(chosen, transforms);
  for (size_t i = 0; i < TD_COUNT(bindings); i++)
    ck_assert(td_check_binding(trial.program, td_bind_test_graph(text, bindings[i]),
                               tolerance_for(&target, TD_F32, transforms), "layers") == TD_SERVED);
  td_trial_release(&trial);
  td_kernel_cache_release(&kernels);
}
END_TEST

TD_SUITE("gpu") {
  td_add_gpu_rounds(tests, random_schedules_match_the_evaluator, "TENSORD_TEST_GPU_SCHEDULES");
  td_add_gpu_rounds(tests, layers_match_the_evaluator, "TENSORD_TEST_GPU_LAYERS");
  td_add_gpu_rounds(tests, general_layers_match_the_evaluator, "TENSORD_TEST_GPU_GENERAL");
}

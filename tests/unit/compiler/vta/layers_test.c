// Random quantised networks, compiled for VTA and run in strict mode, against the evaluator. The
// configs are tiny, so that small layers need many tiles.
#include <math.h>
#include <stdlib.h>

#include "base/checked.h"
#include "compiler/codegen/vta/back_end.h"
#include "compiler/driver/grouping.h"
#include "compiler/graph/build.h"
#include "compiler/graph/partition.h"
#include "compiler/ops/quantized.h"
#include "devices/vta/device.h"
#include "tests/unit/support/bundles.h"
#include "tests/unit/support/graph_text.h"
#include "tests/unit/vta-driver/board_model.h"

typedef struct {
  td_graph *graph;
  uint64_t seed;
  bool channels_last;
  const char *rounding;
} maker;

typedef struct {
  td_value value;
  double scale;
  int64_t zero_point;
} activation;

static int64_t between(maker *self, int64_t low, int64_t high) {
  return low + td_test_random(&self->seed, high - low + 1);
}

static bool one_in(maker *self, int64_t odds) { return !td_test_random(&self->seed, odds); }

static td_tensor random_tensor(maker *self, td_dtype type, td_shape shape, td_interval range) {
  td_tensor tensor = {NULL, type, shape};
  ck_assert_ok(td_arena_alloc_data(td_test_arena(), td_tensor_bytes(&tensor), &tensor.data));
  for (int64_t i = 0; i < td_shape_elements(&shape); i++)
    td_store_scalar(type, tensor.data, i, (td_scalar){between(self, range.low, range.high)});
  return tensor;
}

static td_interval range_of(td_dtype type) {
  return (td_interval){td_lowest_integer(type), td_highest_integer(type)};
}

static td_value integers(maker *self, td_dtype type, td_shape shape, td_interval range) {
  td_tensor tensor = random_tensor(self, type, shape, range);
  return td_literal(self->graph, &tensor);
}

static td_value integer(maker *self, int64_t value) {
  return integers(self, TD_I32, (td_shape){0}, (td_interval){value, value});
}

// Each is `about`, times a number from 1 to `spread`.
static td_value scales(maker *self, td_shape shape, double about, double spread) {
  float *values = TD_NEW_ARRAY(td_test_arena(), float, td_shape_elements(&shape));
  for (int64_t i = 0; i < td_shape_elements(&shape); i++)
    values[i] = (float)(about * pow(spread, (double)between(self, 0, 1 << 20) / (1 << 20)));
  return td_literal(self->graph, &(td_tensor){NULL, TD_F32, shape, values});
}

static td_value scale_of(maker *self, activation x) {
  return scales(self, (td_shape){0}, x.scale, 1);
}

static activation new_result(maker *self, td_dtype type) {
  int64_t least = td_lowest_integer(type);
  return (activation){NULL, one_in(self, 4) ? 0.5 : (double)between(self, 300, 900) / 1000,
                      least + (one_in(self, 3) ? 128 : between(self, 0, 200))};
}

static activation maybe_relu(maker *self, activation x) {
  if (one_in(self, 2)) x.value = td_clip(self->graph, x.value, (double)x.zero_point, 255);
  return x;
}

static activation requantize(maker *self, td_value sums, int axis, int64_t depth) {
  td_graph *graph = self->graph;
  td_shape channels = TD_SHAPE(td_size_value(sums->shape.dims[axis]));
  td_dtype type = one_in(self, 3) ? TD_U8 : TD_I8;
  activation out = new_result(self, type);
  if (!one_in(self, 4))
    sums = td_apply(graph, "nn.bias_add",
                    TD_VALUES(sums, integers(self, TD_I32, channels, (td_interval){-9000, 9000})),
                    TD_ATTRS(TD_INT("axis", axis)));
  td_value from =
      scales(self, one_in(self, 3) ? (td_shape){0} : channels, 0.001 / sqrt((double)depth), 4);
  out.value = td_apply(
      graph, "qnn.requantize",
      TD_VALUES(sums, from, integer(self, 0), scale_of(self, out), integer(self, out.zero_point)),
      TD_ATTRS(TD_INT("axis", axis), TD_TEXT("rounding", self->rounding),
               TD_TEXT("out_dtype", td_dtype_name(type))));
  return maybe_relu(self, out);
}

static td_value multiply(maker *self, const char *op, activation x, td_shape shape, int64_t outputs,
                         td_attrs attrs) {
  td_dtype type = one_in(self, 4) ? TD_U8 : TD_I8;
  td_value weights = integers(self, type, shape, range_of(type));
  td_value zero_point = td_is_signed(type)
                            ? integer(self, 0)
                            : integers(self, TD_I32, TD_SHAPE(outputs), (td_interval){100, 150});
  return td_apply(self->graph, op,
                  TD_VALUES(x.value, weights, integer(self, x.zero_point), zero_point,
                            scale_of(self, x), scale_of(self, x)),
                  attrs);
}

static int channel_axis(const maker *self) { return self->channels_last ? 3 : 1; }
static const char *layout_of(const maker *self) { return self->channels_last ? "NHWC" : "NCHW"; }

static int64_t extent_of(const maker *self, activation x, int axis) {
  return td_shape_of(&x.value->shape).dims[axis + (self->channels_last ? 1 : 2)];
}

// If it `keeps_shape`, the result can be added to the input.
static activation convolve(maker *self, activation x, bool keeps_shape) {
  int64_t channels = td_size_value(x.value->shape.dims[channel_axis(self)]);
  int64_t groups = one_in(self, 2)   ? 1
                   : one_in(self, 2) ? channels
                                     : td_gcd(between(self, 2, 6), channels);
  int64_t outputs = keeps_shape ? channels : groups * between(self, 1, td_max64(20 / groups, 2));
  int64_t sizes[2], strides[2], dilation[2], padding[4];
  for (int i = 0; i < 2; i++) {
    sizes[i] = between(self, 1, 3);
    strides[i] = keeps_shape || one_in(self, 2) ? 1 : between(self, 1, 3);
    dilation[i] = one_in(self, 5) ? 2 : 1;
    int64_t most = (sizes[i] - 1) * dilation[i];
    padding[i] = between(self, 0, most);
    padding[2 + i] =
        keeps_shape || extent_of(self, x, i) <= most ? most - padding[i] : between(self, 0, most);
  }
  td_shape shape = self->channels_last ? TD_SHAPE(sizes[0], sizes[1], channels / groups, outputs)
                                       : TD_SHAPE(outputs, channels / groups, sizes[0], sizes[1]);
  td_value sums =
      multiply(self, "qnn.conv2d", x, shape, outputs,
               TD_ATTRS(TD_INTS("strides", 2, strides), TD_INTS("dilation", 2, dilation),
                        TD_INTS("padding", 4, padding), TD_INT("groups", groups),
                        TD_TEXT("data_layout", layout_of(self)),
                        TD_TEXT("kernel_layout", self->channels_last ? "HWIO" : "OIHW")));
  return requantize(self, sums, channel_axis(self), sizes[0] * sizes[1] * channels / groups);
}

static activation add(maker *self, activation x, activation y) {
  activation out = new_result(self, x.value->type);
  td_attr attrs[] = {TD_TEXT("rounding", self->rounding), TD_INT("headroom", TD_SUM_HEADROOM)};
  out.value = td_apply(self->graph, "qnn.add",
                       TD_VALUES(x.value, y.value, scale_of(self, x), integer(self, x.zero_point),
                                 scale_of(self, y), integer(self, y.zero_point),
                                 scale_of(self, out), integer(self, out.zero_point)),
                       (td_attrs){attrs, one_in(self, 3) ? 1 : 2});
  return maybe_relu(self, out);
}

static activation pool(maker *self, activation x) {
  int64_t sizes[2], strides[2], padding[2];
  for (int i = 0; i < 2; i++) {
    sizes[i] = between(self, 1, td_min64(3, extent_of(self, x, i)));
    strides[i] = between(self, 1, sizes[i] > 1 ? sizes[i] - 1 : 2);
    padding[i] = between(self, 0, sizes[i] / 2);
  }
  x.value =
      td_apply(self->graph, "nn.max_pool2d", TD_VALUES(x.value),
               TD_ATTRS(TD_INTS("pool_size", 2, sizes), TD_INTS("strides", 2, strides),
                        TD_INTS("padding", 2, padding), TD_TEXT("layout", layout_of(self)),
                        TD_INT("ceil_mode", sizes[0] > 1 && sizes[1] > 1 && one_in(self, 2))));
  return x;
}

// Over the last axis, whatever that is.
static activation dense(maker *self, activation x) {
  int64_t depth = td_size_value(x.value->shape.dims[3]), outputs = between(self, 1, 20);
  if (one_in(self, 2)) {
    depth = td_size_value(td_dims_product(&x.value->shape, 1, 4));
    x.value = td_reshape(self->graph, x.value, TD_DIMS(x.value->shape.dims[0], depth));
  }
  td_value sums = multiply(self, "qnn.dense", x, TD_SHAPE(outputs, depth), outputs, TD_NO_ATTRS);
  return requantize(self, sums, sums->shape.rank - 1, depth);
}

static activation show(maker *self, activation x) {
  td_add_output(self->graph, td_arena_printf(td_test_arena(), "y%zu", self->graph->outputs.count),
                x.value);
  return x;
}

// Every layer's result is an output. Returns the number of layers.
static int make_network(td_graph *graph, uint64_t seed, td_tensor *input) {
  static const char *const rules[] = {"UPWARD", "TONEAREST", "TWICE"};
  maker self = {graph, seed * 7919};
  graph->origin = "layer"; // reasons are kept by name
  self.channels_last = one_in(&self, 2);
  self.rounding = rules[between(&self, 0, 2)];
  int64_t batch = one_in(&self, 4) ? between(&self, 2, 3) : 1, channels = between(&self, 1, 14);
  int64_t rows = between(&self, 1, 9), columns = between(&self, 1, 9);
  td_dtype type = one_in(&self, 3) ? TD_U8 : TD_I8;
  *input = random_tensor(&self, type,
                         self.channels_last ? TD_SHAPE(batch, rows, columns, channels)
                                            : TD_SHAPE(batch, channels, rows, columns),
                         range_of(type));
  activation x = new_result(&self, type);
  x.value = td_input(graph, "x", type, td_dims_of(input->shape));
  x = show(&self, convolve(&self, x, false));
  bool adds = one_in(&self, 2);
  x = show(&self, adds ? add(&self, x, convolve(&self, x, true)) : pool(&self, x));
  show(&self, one_in(&self, 2) ? dense(&self, x) : convolve(&self, x, false));
  ck_assert_ok(td_graph_take_error(graph));
  return 3 + adds;
}

static td_pass_options options_for(const char *text) {
  td_target *target = TD_NEW(td_test_arena(), td_target);
  ck_assert_ok(td_target_parse(td_test_arena(), text, target));
  return (td_pass_options){1, target, &td_vta_back_end};
}

// `reason` gets the last that is VTA's own.
static int count_layers(const td_graph *graph, const td_pass_options *options,
                        const char **reason) {
  td_groups groups = td_group_kernels(graph, options);
  int count = 0;
  *reason = "";
  for (size_t i = 0; i < groups.count; i++) {
    td_assignment where = td_assignment_of(groups.items[i]);
    count += where.is_offloaded;
    if (where.reason && td_starts_with(where.reason, "vta:")) *reason = where.reason;
  }
  return count;
}

static void check_network(const char *model, const td_driver *driver, uint64_t seed) {
  td_graph graph = {td_test_arena()};
  td_tensor input;
  int layers = make_network(&graph, seed, &input);
  const td_tensor *want = td_evaluate_outputs(&graph, &input);
  td_pass_options options = options_for(td_arena_printf(td_test_arena(), "vta -model=%s", model));
  ck_assert_ok(td_run_passes(&graph, &options));
  const char *reason;
  int taken = count_layers(&graph, &options, &reason);
  ck_assert_msg(taken == layers, "%d of %d layers: %s", taken, layers, reason);
  const td_tensor *got = td_run_bundle(&graph, &options, driver, &input);
  for (size_t i = 0; i < graph.outputs.count; i++)
    ck_assert_msg(!memcmp(got[i].data, want[i].data, td_tensor_bytes(&want[i])), "output %zu", i);
}

static td_status open_strictly(const td_target *target, const td_device_settings *settings,
                               void **device) {
  (void)settings;
  return td_vta_driver.open(target, &(td_device_settings){.vta.strict = true}, device);
}

START_TEST(gives_the_evaluators_bytes) {
  static const char *const models[] = {
      "sim_1x4_i8w8a32_8_9_10_11", "sim_2x4_i8w8a32_6_11_9_13", "sim_1x8_i8w8a32_10_10_12_13_v1",
      "sim_1x16_i8w8a32_15_15_18_17", "tsim_4x2_i8w8a32_9_12_9_13"};
  td_driver driver = td_vta_driver;
  driver.open = open_strictly;
  check_network(models[_i % TD_COUNT(models)], &driver, (uint64_t)_i);
}
END_TEST

START_TEST(adds_approximately_within_a_step) {
  td_graph graph = {td_test_arena()};
  maker self = {&graph, (uint64_t)_i, .rounding = "TWICE"};
  td_tensor input = random_tensor(&self, TD_I8, TD_SHAPE(1, 4, 20, 20), range_of(TD_I8));
  activation x = new_result(&self, TD_I8), y = new_result(&self, TD_I8);
  x.value = td_input(&graph, "x", TD_I8, td_dims_of(input.shape));
  // A layer that is exact in any mode.
  td_value weights = integers(&self, TD_I8, TD_SHAPE(4, 4, 1, 1), (td_interval){-1, 1});
  y.value = td_apply(&graph, "nn.conv2d", TD_VALUES(x.value, weights),
                     TD_ATTRS(TD_TEXT("out_dtype", "int32")));
  y.value = td_cast_to(&graph, td_clip(&graph, y.value, INT8_MIN, INT8_MAX), TD_I8);
  show(&self, add(&self, x, y));
  const int8_t *want = td_evaluate_outputs(&graph, &input)->data;
  td_pass_options options = options_for("vta -requantize=approximate");
  ck_assert_ok(td_run_passes(&graph, &options));
  ck_assert_int_eq(count_layers(&graph, &options, &(const char *){0}), 2);
  const int8_t *got = td_run_bundle(&graph, &options, NULL, &input)->data;
  int64_t error = 0;
  for (int64_t i = 0; i < td_shape_elements(&input.shape); i++)
    error = td_max64(error, abs(got[i] - want[i]));
  ck_assert_int_le(error, 1);
}
END_TEST

static td_board_model *board;

static td_status open_board(const td_target *target, const td_device_settings *settings,
                            void **device) {
  (void)target, (void)settings;
  td_vta_options options = td_board_model_options(board);
  return td_vta_open(&options, (td_vta **)device);
}

static void close_board(void *device) { td_vta_close(device); }

START_TEST(runs_on_the_board_drivers) {
  static const td_board_traits boards[] = {
      {"pynq_1x16_i8w8a32_15_15_18_17"},
      {"de10nano_1x16_i8w8a32_15_15_18_17_v1", .has_heap = true}};
  td_driver driver = td_vta_driver;
  driver.open = open_board;
  driver.close = close_board;
  driver.identify = NULL;
  board = td_board_model_create(&boards[_i]);
  check_network(boards[_i].name, &driver, (uint64_t)_i);
  td_board_model_destroy(board);
}
END_TEST

#define INT8(kind, shape) kind "(" shape ", dtype=int8)"
#define CONV(attrs)                                                                                \
  "nn.conv2d(" INT8("input", "1,8,4,4") "," INT8("weights", "8,8,3,3") ", out_dtype=int32" attrs ")"
#define NARROWED(sums) "cast(clip(" sums ", a_min=-9, a_max=9), dtype=int8)"

static const struct {
  const char *graph;
  int layers;
  const char *reason;
} placements[] = {
    {NARROWED("nn.relu(" CONV("") ")"), 1, ""},
    {NARROWED(CONV(", padding=[17,3]")), 1, ""},
    {"nn.max_pool1d(" NARROWED("nn.conv1d(" INT8("input", "2,20,31") "," INT8(
         "weights", "6,10,4") ", groups=2, padding=[2,1], out_dtype=int32)") ", pool_size=[3])",
     2, ""},
    {CONV(""), 0, "only results of 8 bits: its int32 values are needed elsewhere"},
    {"cast(" CONV("") ", dtype=int8)", 0, "cast: its result can overflow int8"},
    {NARROWED("abs(" CONV("") ")"), 0, "abs: the ALU cannot compute it"},
    {NARROWED("add(" CONV("") ", weights(1,8,2,2, dtype=int32))"), 0, "one constant for each"},
    {NARROWED("nn.dense(" INT8("input", "1,8") "," INT8("input", "4,8") ", out_dtype=int32)"), 0,
     "its weights are not constant"},
    {"nn.max_pool2d(" INT8("input", "1,8,4,4") ", pool_size=[2,2])", 0, "its input is not on VTA"},
};

START_TEST(explains_what_it_leaves) {
  td_graph *graph = td_test_graph(placements[_i].graph);
  const td_tensor *inputs = td_test_graph_inputs(graph), *want = td_evaluate_outputs(graph, inputs);
  td_pass_options options = options_for("vta");
  ck_assert_ok(td_run_passes(graph, &options));
  const char *reason;
  ck_assert_int_eq(count_layers(graph, &options, &reason), placements[_i].layers);
  ck_assert_msg(strstr(reason, placements[_i].reason), "the reason is \"%s\"", reason);
  td_assert_close(td_run_bundle(graph, &options, NULL, inputs), want, 0);
}
END_TEST

TD_SUITE("vta-layers") {
  TD_TEST_EACH(gives_the_evaluators_bytes, td_test_repeats(10, 500));
  TD_TEST_EACH(adds_approximately_within_a_step, td_test_repeats(2, 50));
  TD_TEST_EACH(runs_on_the_board_drivers, 2);
  TD_TEST_EACH(explains_what_it_leaves, TD_COUNT(placements));
}

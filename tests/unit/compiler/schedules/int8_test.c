// The 8-bit algorithms against the evaluator, byte for byte, on operands of the full range.
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "compiler/driver/listing.h"
#include "compiler/graph/build.h"
#include "devices/targets/dots.h"
#include "tests/unit/support/algorithms.h"

typedef struct {
  uint64_t seed;
  td_graph graph;
  td_tensor input;
  bool is_extreme; // every element is at an end of its range, where a saturating instruction fails
} sample;

static int64_t pick(sample *self, int64_t low, int64_t high) {
  return low + td_test_random(&self->seed, high - low + 1);
}

static sample new_sample(int index, uint64_t family) {
  return (sample){
      family * 10000 + (uint64_t)index, {td_test_arena()}, .is_extreme = index % 5 == 4};
}

static td_tensor random_tensor(sample *self, td_dtype type, td_shape shape, int64_t low,
                               int64_t high) {
  td_tensor tensor = td_test_tensor(type, shape, 0);
  for (int64_t i = 0; i < td_shape_elements(&shape); i++) {
    int64_t value = !self->is_extreme ? pick(self, low, high) : pick(self, 0, 7) ? high : low;
    td_store_scalar(type, tensor.data, i, (td_scalar){value});
  }
  return tensor;
}

static td_tensor bytes(sample *self, td_dtype type, td_shape shape) {
  return random_tensor(self, type, shape, td_lowest_integer(type), td_highest_integer(type));
}

static td_value literal(sample *self, td_tensor tensor) {
  return td_literal(&self->graph, &tensor);
}

static td_value input(sample *self, td_shape shape) {
  self->input = bytes(self, pick(self, 0, 1) ? TD_I8 : TD_U8, shape);
  return td_input(&self->graph, "x", self->input.type, td_dims_of(shape));
}

static td_value real(sample *self, double value) {
  return td_scalar_like(&self->graph, &(struct td_graph_node){.type = TD_F32}, value);
}

static td_value requantize(sample *self, td_value sums, int axis) {
  static const char *const roundings[] = {"UPWARD", "TONEAREST", "TWICE"};
  td_graph *graph = &self->graph;
  td_shape channels = TD_SHAPE(td_size_value(sums->shape.dims[axis]));
  sums =
      td_apply(graph, "nn.bias_add",
               TD_VALUES(sums, literal(self, random_tensor(self, TD_I32, channels, -9999, 9999))),
               TD_ATTRS(TD_INT("axis", axis)));
  td_value scales =
      td_cast_to(graph, literal(self, random_tensor(self, TD_I32, channels, 1, 9)), TD_F32);
  return td_apply(graph, "qnn.requantize",
                  TD_VALUES(sums, scales, td_scalar_like(graph, sums, 0), real(self, 4099),
                            td_scalar_like(graph, sums, pick(self, 0, 1) ? -128 : 5)),
                  TD_ATTRS(TD_INT("axis", axis), TD_TEXT("rounding", roundings[pick(self, 0, 2)])));
}

// The weights are symmetric, or have one zero point, or one for each output.
static void check_product(sample *self, const char *op, td_value x, td_shape weights,
                          td_attrs attrs, td_algorithm_case how) {
  td_graph *graph = &self->graph;
  int64_t kind = pick(self, 0, 3);
  td_dtype type = kind == 2 ? TD_U8 : TD_I8;
  td_value w = literal(self, bytes(self, type, weights));
  td_value w_zero =
      kind < 2 ? td_scalar_like(graph, w, 0)
               : literal(self, bytes(self, type, (td_shape){kind == 3, {weights.dims[0]}}));
  int64_t x_zero = td_lowest_integer(x->type) + (self->is_extreme ? 0 : pick(self, 0, 255));
  td_value y = td_apply(graph, op,
                        TD_VALUES(x, w, td_scalar_like(graph, x, (double)x_zero), w_zero,
                                  real(self, 1), real(self, 1)),
                        attrs);
  if (!self->is_extreme && pick(self, 0, 1))
    y = requantize(self, y, weights.rank == 2 ? y->shape.rank - 1 : 1);
  td_add_output(graph, "y", y);
  td_assert_algorithms_are_right(graph, &self->input, how);
}

static void check_convolution(sample *self, int64_t groups, int64_t inputs, int64_t outputs,
                              td_algorithm_case how) {
  int rank = pick(self, 0, 4) ? 2 : pick(self, 0, 1) ? 1 : 3;
  int64_t most = pick(self, 0, 3) ? 3 : 1, strides[3], dilation[3], padding[6];
  td_shape image = {rank + 2, {pick(self, 1, 2), groups * inputs}},
           weights = {rank + 2, {groups * outputs, inputs}};
  for (int i = 0; i < rank; i++) {
    int64_t size = weights.dims[i + 2] = pick(self, 1, most);
    strides[i] = pick(self, 1, 2);
    dilation[i] = pick(self, 0, 3) ? 1 : 2;
    padding[i] = pick(self, 0, size / 2 + 1);
    padding[rank + i] = pick(self, 0, size - 1);
    image.dims[i + 2] = (size - 1) * dilation[i] + pick(self, 1, rank == 3 ? 2 : 9);
  }
  check_product(self, td_arena_printf(td_test_arena(), "qnn.conv%dd", rank), input(self, image),
                weights,
                TD_ATTRS(TD_INTS("strides", rank, strides), TD_INTS("dilation", rank, dilation),
                         TD_INTS("padding", 2 * rank, padding), TD_INT("groups", groups)),
                how);
}

START_TEST(convolution) {
  sample self = new_sample(_i, 0);
  int64_t groups = pick(&self, 0, 3) ? 1 : pick(&self, 2, 3),
          inputs = pick(&self, groups > 1 ? 2 : 1, 7);
  check_convolution(&self, groups, inputs, pick(&self, 1, 48 / groups),
                    (td_algorithm_case){_i, .algorithm = "int8 direct"});
}
END_TEST

START_TEST(depthwise) {
  sample self = new_sample(_i, 1);
  int64_t groups = pick(&self, 2, 50);
  check_convolution(&self, groups, 1, pick(&self, 0, 4) ? 1 : 2,
                    (td_algorithm_case){_i, .algorithm = "int8 depthwise"});
}
END_TEST

START_TEST(winograd) {
  sample self = new_sample(_i, 2);
  int64_t inputs = 2 * pick(&self, 16, 18), outputs = pick(&self, 17, 33),
          height = pick(&self, 8, 11);
  td_value x = input(&self, TD_SHAPE(_i % 2 + 1, inputs, height, pick(&self, 8, 11)));
  check_product(&self, "qnn.conv2d", x, TD_SHAPE(outputs, inputs, 3, 3),
                TD_ATTRS(TD_INT("padding", 1)),
                (td_algorithm_case){_i, .algorithm = _i % 3 < 2 ? "int8 winograd" : NULL});
}
END_TEST

static const char *loops_with(td_graph *graph, td_kernel_cache *kernels) {
  td_text loops = {0};
  td_pass_options options = {TD_MAX_OPT_LEVEL, kernels->target};
  ck_assert_ok(td_list_kernels(graph, &options, kernels, TD_LIST_LOOPS, &loops));
  return td_arena_adopt(td_test_arena(), loops.data);
}

// With every input and weight at its lowest, a sum is as large as it can be. The larger transform
// has room for 227 channels of that.
START_TEST(large_winograd_at_its_limit) {
  sample self = new_sample(_i, 9);
  td_graph *graph = &self.graph;
  int64_t inputs = _i < 2 ? 226 : 228, most = _i % 2 ? INT8_MAX : INT8_MIN;
  self.input = random_tensor(&self, TD_I8, TD_SHAPE(1, inputs, 4, 4), INT8_MIN, most);
  td_value x = td_input(graph, "x", TD_I8, td_dims_of(self.input.shape)),
           w = literal(&self,
                       random_tensor(&self, TD_I8, TD_SHAPE(8, inputs, 3, 3), INT8_MIN, most));
  td_add_output(graph, "y",
                td_apply(graph, "qnn.conv2d",
                         TD_VALUES(x, w, td_scalar_like(graph, x, INT8_MAX),
                                   td_scalar_like(graph, w, 0), real(&self, 1), real(&self, 1)),
                         TD_ATTRS(TD_INT("padding", 1))));
  td_tensor want = td_evaluate_graph(graph, &self.input);
  td_target target;
  ck_assert_ok(td_target_parse(td_test_arena(), "llvm", &target));
  td_pass_options options = {TD_MAX_OPT_LEVEL, &target};
  ck_assert_ok(td_run_passes(graph, &options));
  td_kernel_cache kernels = {td_test_arena(), &target};
  loops_with(graph, &kernels);
  td_records records = {0};
  td_knob larger = {"winograd", 2};
  for (size_t i = 0; i < kernels.tunables.count; i++)
    td_records_set(td_test_arena(), &records, kernels.tunables.items[i].workload,
                   (td_knob_list){&larger, 1});
  kernels.records = &records;
  ck_assert_int_eq(strstr(loops_with(graph, &kernels), "points: int16[6, 6") != NULL, _i < 2);
  td_bundle bundle = td_test_bundle(graph, &options, &records);
  td_assert_close(td_run_assembled(&bundle, NULL, &self.input), &want, 0);
}
END_TEST

START_TEST(dense) {
  sample self = new_sample(_i, 3);
  int64_t depth = pick(&self, 1, 70), rows = pick(&self, 0, 1) ? 1 : pick(&self, 2, 20);
  td_value x = input(&self, TD_SHAPE(pick(&self, 1, 2), rows, depth));
  check_product(&self, "qnn.dense", x, TD_SHAPE(pick(&self, 1, 70), depth), TD_NO_ATTRS,
                (td_algorithm_case){_i, .algorithm = "int8 direct"});
}
END_TEST

START_TEST(max_pool) {
  sample self = new_sample(_i, 4);
  td_value x = input(&self, TD_SHAPE(1, pick(&self, 1, 150), 9, 7));
  td_add_output(&self.graph, "y",
                td_apply(&self.graph, "nn.max_pool2d", TD_VALUES(x),
                         TD_ATTRS(TD_INTS("pool_size", 2, ((int64_t[]){3, 2})),
                                  TD_INT("strides", _i % 2 + 1), TD_INT("padding", 1))));
  td_assert_algorithms_are_right(&self.graph, &self.input,
                                 (td_algorithm_case){_i, .algorithm = "int8 sliding"});
}
END_TEST

static td_value layer(sample *self, td_value x, td_shape weights, td_attrs attrs) {
  td_graph *graph = &self->graph;
  td_value w = literal(self, bytes(self, TD_I8, weights));
  td_value y = td_apply(graph, "qnn.conv2d",
                        TD_VALUES(x, w, td_scalar_like(graph, x, 5), td_scalar_like(graph, w, 0),
                                  real(self, 1), real(self, 1)),
                        attrs);
  return requantize(self, y, 1);
}

START_TEST(merged_groups) {
  sample self = new_sample(_i, 7);
  td_graph *graph = &self.graph;
  int64_t channels = pick(&self, 2, 70), size = pick(&self, 0, 3) ? 3 : 5, kind = _i / 3 % 4,
          inputs = kind == 1 ? 3 : pick(&self, 5, 9);
  td_value x =
      input(&self, TD_SHAPE(pick(&self, 1, 2), inputs, pick(&self, 5, 24), pick(&self, 5, 15)));
  td_attrs window = TD_ATTRS(TD_INT("strides", pick(&self, 1, 2)), TD_INT("padding", size / 2));
  if (kind == 3)
    x = td_apply(graph, "nn.max_pool2d", TD_VALUES(x),
                 TD_ATTRS(TD_INTS("pool_size", 2, ((int64_t[]){2, 2}))));
  td_value y = kind == 1 ? layer(&self, x, TD_SHAPE(channels, inputs, size, size), window)
                         : layer(&self, x, TD_SHAPE(channels, inputs, 1, 1), TD_NO_ATTRS);
  if (kind == 3)
    y = td_apply(graph, "concatenate",
                 TD_VALUES(y, layer(&self, x, TD_SHAPE(7, inputs, 1, 1), TD_NO_ATTRS)),
                 TD_ATTRS(TD_INT("axis", 1)));
  td_attr more =
      kind ? TD_INTS("pool_size", 2, ((int64_t[]){size, size})) : TD_INT("groups", channels);
  window = td_attrs_with(td_test_arena(), &window, TD_ATTRS(more));
  y = kind ? td_apply(graph, "nn.max_pool2d", TD_VALUES(y), window)
           : layer(&self, y, TD_SHAPE(channels, 1, size, size), window);
  td_add_output(graph, "y", y);
  static const char *const listed[] = {"int8 direct, int8 depthwise", "int8 direct, int8 sliding",
                                       "int8 direct, int8 sliding", "int8 direct, int8 direct"};
  td_assert_algorithms_are_right(graph, &self.input,
                                 (td_algorithm_case){_i, .algorithm = listed[kind]});
}
END_TEST

// The evaluator takes the same short cuts for known scales, so here the same scales, as an input,
// give the plain 64-bit arithmetic to compare with.
START_TEST(known_scales_change_no_byte) {
  static const char *const roundings[] = {"UPWARD", "TONEAREST", "TWICE"};
  static const float factors[] = {0.75f, 0.5f, 0.3f, 0.25f, 0.125f, 0.1f, 1 / 1024.f, 3e-8f};
  sample self = new_sample(0, 5);
  float factor = factors[_i / 6];
  int64_t reach = (int64_t)fmin(140 / factor, INT32_MAX / 2);
  td_tensor inputs[] = {random_tensor(&self, TD_I32, TD_SHAPE(3000), -reach, reach),
                        {NULL, TD_F32, .data = &factor}},
            results[2];
  for (int i = 0; i < 3000; i++) ((int32_t *)inputs[0].data)[i] *= i % 2 + 1;
  ((int32_t *)inputs[0].data)[0] = INT32_MIN;
  ((int32_t *)inputs[0].data)[1] = INT32_MAX;
  for (int known = 0; known < 2; known++) {
    td_graph *graph = &self.graph;
    *graph = (td_graph){td_test_arena()};
    td_value x = td_input(graph, "x", TD_I32, td_dims_of(inputs[0].shape));
    td_value scale = known ? real(&self, factor) : td_input(graph, "scale", TD_F32, (td_dims){0});
    td_add_output(graph, "y",
                  td_apply(graph, "qnn.requantize",
                           TD_VALUES(x, scale, td_scalar_like(graph, x, 0), real(&self, 1),
                                     td_scalar_like(graph, x, _i % 2 ? -128 : 3)),
                           TD_ATTRS(TD_TEXT("rounding", roundings[_i % 3]))));
    results[known] =
        known ? td_run_graph(graph, "cpu", 3, inputs) : td_evaluate_graph(graph, inputs);
  }
  td_assert_close(&results[1], &results[0], 0);
}
END_TEST

static const struct {
  double factor;
  int32_t bias;
  bool in_floats;
} rescaled[] = {
    {0.00123f, 0, true},
    {0.00123f, -70000, true},
    {0.0771f, 1000, true},
    {0.00123, 0, false},          // float32 does not hold the factor
    {0.375f / 64, 0, false},      // there are ties
    {4.1e-6f, 31500000, false},   // float32 does not hold the sums
    {2.3e-8f, -2000000000, true}, // but here they all saturate
    {77.7f, 0, false},            // the products are too large
};

enum { RESCALED_CHANNELS = 16, RESCALED_SUMS = 1 << 16, RESCALED_DEPTH = 3 };

// Row i gives the sum -i.
static td_tensor counting_rows(void) {
  td_tensor rows = td_test_tensor(TD_U8, TD_SHAPE(RESCALED_SUMS, RESCALED_DEPTH), 0);
  for (int i = 0; i < RESCALED_SUMS; i++)
    for (int j = 0; j < RESCALED_DEPTH; j++)
      ((uint8_t *)rows.data)[i * RESCALED_DEPTH + j] = (uint8_t)(j ? i >> 8 : i);
  return rows;
}

// Each channel has a bias and a factor of its own, near those of the row.
static void add_rescaled_layer(sample *self, int row, bool is_unsigned) {
  td_graph *graph = &self->graph;
  td_tensor weights = td_test_tensor(TD_I8, TD_SHAPE(RESCALED_CHANNELS, RESCALED_DEPTH), 0),
            biases = td_test_tensor(TD_I32, TD_SHAPE(RESCALED_CHANNELS), 0),
            factors = td_test_tensor(TD_F64, TD_SHAPE(RESCALED_CHANNELS), 0);
  for (int i = 0; i < RESCALED_CHANNELS; i++) {
    memcpy((int8_t *)weights.data + i * RESCALED_DEPTH, (int8_t[]){-1, INT8_MIN, INT8_MIN},
           RESCALED_DEPTH);
    ((int32_t *)biases.data)[i] = rescaled[row].bias + (i - 4) * RESCALED_SUMS / 4;
    ((double *)factors.data)[i] =
        i ? (float)(rescaled[row].factor * (1 + i / 97.0)) : rescaled[row].factor;
  }
  td_value x = td_input(graph, "x", TD_U8, TD_DIMS(RESCALED_SUMS, RESCALED_DEPTH)),
           w = literal(self, weights);
  td_value y = td_apply(graph, "qnn.dense",
                        TD_VALUES(x, w, td_full(graph, TD_I32, (td_dims){0}, 0),
                                  td_scalar_like(graph, w, 0), real(self, 1), real(self, 1)),
                        TD_NO_ATTRS);
  y = td_plus(graph, y, literal(self, biases));
  td_add_output(graph, "y",
                td_apply(graph, "qnn.requantize",
                         TD_VALUES(y, literal(self, factors), td_scalar_like(graph, y, 0),
                                   real(self, 1), td_scalar_like(graph, y, is_unsigned ? 7 : -99)),
                         TD_ATTRS(TD_TEXT("out_dtype", is_unsigned ? "uint8" : "int8"),
                                  TD_TEXT("rounding", is_unsigned ? "TONEAREST" : "UPWARD"))));
}

START_TEST(multiply_adds_change_no_byte) {
  td_tensor rows = counting_rows(), results[2];
  td_target target;
  ck_assert_ok(td_target_parse(td_test_arena(), "cpu", &target));
  for (int in_floats = 0; in_floats < 2; in_floats++) {
    sample self = new_sample(0, 10);
    add_rescaled_layer(&self, _i / 2, _i % 2);
    const char *pass = "rescale-in-floats";
    td_pass_options options = {TD_MAX_OPT_LEVEL, &target, .disabled = {&pass, !in_floats}};
    ck_assert_ok(td_run_passes(&self.graph, &options));
    ck_assert_int_eq(td_is_op(self.graph.outputs.items[0].value, "rescale"),
                     in_floats && rescaled[_i / 2].in_floats && td_fuses_multiply_add(&target));
    td_bundle bundle = td_test_bundle(&self.graph, &options, NULL);
    results[in_floats] = *td_run_assembled(&bundle, NULL, &rows);
  }
  td_assert_close(&results[1], &results[0], 0);
}
END_TEST

// The tuner judges kernels by the evaluator. Rounded first, this product would be a tie.
START_TEST(the_evaluator_rounds_a_multiply_add_once) {
  td_ir ir = {0};
  td_expr sum = td_fused_multiply_add(&ir, td_number(&ir, TD_F32, 153232),
                                      td_number(&ir, TD_F32, 0.001099639805033803),
                                      td_number(&ir, TD_F32, 1 << 23));
  ck_assert(sum->value.real == (1 << 23) + 169);
  td_ir_release(&ir);
}
END_TEST

START_TEST(known_scales_change_no_sum) {
  static const float ratios[] = {1, 0.77f, 0.3f, 1.9f, 1 / 700.f, 1 / 9000.f};
  sample self = new_sample(0, 8);
  float ratio = ratios[_i / 2];
  td_tensor inputs[] = {bytes(&self, TD_U8, TD_SHAPE(200, 1)),
                        bytes(&self, TD_U8, TD_SHAPE(232)),
                        {NULL, TD_F32, .data = &ratio}},
            results[2];
  for (int known = 0; known < 2; known++) {
    td_graph *graph = &self.graph;
    *graph = (td_graph){td_test_arena()};
    td_value a = td_input(graph, "a", TD_U8, td_dims_of(inputs[0].shape)),
             b = td_input(graph, "b", TD_U8, td_dims_of(inputs[1].shape));
    td_value scale = known ? real(&self, ratio) : td_input(graph, "scale", TD_F32, (td_dims){0});
    td_add_output(
        graph, "y",
        td_apply(
            graph, "qnn.add",
            TD_VALUES(a, b, real(&self, 1), td_scalar_like(graph, a, 0), scale,
                      td_scalar_like(graph, b, 255), real(&self, 2), td_scalar_like(graph, a, 99)),
            TD_ATTRS(TD_INT("headroom", 20), TD_TEXT("rounding", _i % 2 ? "TWICE" : "UPWARD"))));
    results[known] =
        known ? td_run_graph(graph, "cpu", 3, inputs) : td_evaluate_graph(graph, inputs);
  }
  td_assert_close(&results[1], &results[0], 0);
}
END_TEST

// As version 0.1.0 recorded them, each with a sign of its effect in the loops.
static const struct {
  td_knob knob;
  const char *sign;
} recorded[] = {
    {{"block", 48}, "allocate staged: int16[48, 64]"}, {{"shares", 4}, ".i1.o.o in 32 {"},
    {{"inputs", 1}, "w1: int8[4, 16, 16, 4]"},         {{"inputs", 2}, "allocate staged: int8["},
    {{"rows", 4}, "allocate sums: int32[4, 16]"},      {{"vectors", 1}, ", 1, 8]"},
};

START_TEST(recorded_knobs_apply) {
  sample self = new_sample(0, 6);
  td_graph *graph = &self.graph;
  td_value x = input(&self, TD_SHAPE(192, 64)),
           w = literal(&self, bytes(&self, TD_I8, TD_SHAPE(64, 64)));
  td_add_output(graph, "y",
                td_apply(graph, "qnn.dense",
                         TD_VALUES(x, w, td_scalar_like(graph, x, 3), td_scalar_like(graph, w, 0),
                                   real(&self, 1), real(&self, 1)),
                         TD_NO_ATTRS));
  td_target target;
  ck_assert_ok(
      td_target_parse(td_test_arena(), "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v3", &target));
  td_kernel_cache kernels = {td_test_arena(), &target};
  ck_assert(!strstr(loops_with(graph, &kernels), recorded[_i].sign));

  td_knob knob = recorded[_i].knob;
  td_records records = {0};
  td_records_set(td_test_arena(), &records, kernels.tunables.items[0].workload,
                 (td_knob_list){&knob, 1});
  kernels.records = &records;
  const char *loops = loops_with(graph, &kernels);
  ck_assert_msg(strstr(loops, recorded[_i].sign), "%.600s", loops);
}
END_TEST

TD_SUITE("int8 schedules") {
  int repeats = td_test_repeats(12, 200);
  TD_TEST_EACH(convolution, 3 * repeats);
  TD_TEST_EACH(depthwise, repeats);
  TD_TEST_EACH(winograd, repeats / 2);
  TD_TEST_EACH(large_winograd_at_its_limit, 4);
  TD_TEST_EACH(dense, repeats);
  TD_TEST_EACH(max_pool, repeats / 4);
  TD_TEST_EACH(merged_groups, 2 * repeats);
  TD_TEST_EACH(recorded_knobs_apply, TD_COUNT(recorded));
  TD_TEST_EACH(multiply_adds_change_no_byte, 2 * TD_COUNT(rescaled));
  TD_TEST(the_evaluator_rounds_a_multiply_add_once);
  TD_TEST_EACH(known_scales_change_no_sum, 12);
  TD_TEST_EACH(known_scales_change_no_byte, 48);
}

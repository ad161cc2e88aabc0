// Every CPU algorithm against the evaluator, on random shapes and for each vector width.
#include <ctype.h>

#include "base/memory.h"
#include "base/text.h"

#include "compiler/graph/build.h"
#include "compiler/graph/passes/passes.h"
#include "devices/targets/dots.h"
#include "tests/unit/support/algorithms.h"
#include "tests/unit/support/graph_text.h"
#include "tests/unit/support/kernels.h"

typedef struct {
  uint64_t seed;
  td_graph graph;
  td_tensor inputs[2];
  double tolerance;
  const char *algorithm; // that must have been chosen
} sample;

static int64_t pick(sample *self, int64_t low, int64_t high) {
  return low + td_test_random(&self->seed, high - low + 1);
}

static td_value input(sample *self, td_shape shape) {
  size_t index = self->graph.inputs.count;
  self->inputs[index] = td_test_tensor(TD_F32, shape, self->seed++);
  return td_input(&self->graph, index ? "y" : "x", TD_F32, td_dims_of(shape));
}

static td_value weight(sample *self, td_shape shape) {
  td_tensor tensor = td_test_tensor(TD_F32, shape, self->seed++);
  return td_literal(&self->graph, &tensor);
}

static void check_outputs(sample *self, const td_tensor *inputs, int index) {
  td_assert_algorithms_are_right(
      &self->graph, inputs,
      (td_algorithm_case){index, self->tolerance ? self->tolerance : 1e-5, self->algorithm});
}

static void check(sample *self, td_value result, int index) {
  td_add_output(&self->graph, "out", result);
  check_outputs(self, self->inputs, index);
}

typedef struct {
  int rank;
  td_shape image;
  int64_t sizes[3], strides[3], dilation[3], padding[6];
} window;

static window pick_window(sample *self, int64_t channels) {
  window w = {pick(self, 0, 4) ? 2 : pick(self, 0, 1) ? 1 : 3};
  w.image = (td_shape){w.rank + 2, {pick(self, 1, 2), channels}};
  for (int i = 0; i < w.rank; i++) {
    w.sizes[i] = pick(self, 1, 3);
    w.strides[i] = pick(self, 1, 2);
    w.dilation[i] = pick(self, 0, 3) ? 1 : 2;
    w.padding[i] = pick(self, 0, w.sizes[i] - 1);
    w.padding[w.rank + i] = pick(self, 0, w.sizes[i] - 1);
    w.image.dims[i + 2] = (w.sizes[i] - 1) * w.dilation[i] + pick(self, 1,
                                                                  w.rank == 3 ? 3
                                                                  : i         ? 10
                                                                              : 5);
  }
  return w;
}

static td_value apply_window(sample *self, const char *op, const window *w, td_values inputs,
                             td_attrs more) {
  td_attrs attrs =
      TD_ATTRS(TD_INTS("strides", w->rank, w->strides), TD_INTS("dilation", w->rank, w->dilation),
               TD_INTS("padding", 2 * w->rank, w->padding));
  return td_apply(&self->graph, td_arena_printf(td_test_arena(), "%s%dd", op, w->rank), inputs,
                  td_attrs_with(td_test_arena(), &attrs, more));
}

static td_value convolve(sample *self, int64_t groups, int64_t group_inputs,
                         int64_t group_outputs) {
  window w = pick_window(self, groups * group_inputs);
  td_shape kernel = {w.rank + 2,
                     {groups * group_outputs, group_inputs, w.sizes[0], w.sizes[1], w.sizes[2]}};
  td_value x = input(self, w.image),
           weights = pick(self, 0, 5) ? weight(self, kernel) : input(self, kernel);
  td_value y =
      apply_window(self, "nn.conv", &w, TD_VALUES(x, weights), TD_ATTRS(TD_INT("groups", groups)));
  y = td_binary_op(&self->graph, "nn.bias_add", y, weight(self, TD_SHAPE(kernel.dims[0])));
  return pick(self, 0, 1) ? td_unary_op(&self->graph, "nn.relu", y) : y;
}

START_TEST(convolution) {
  sample self = {(uint64_t)_i, {td_test_arena()}};
  int64_t groups = pick(&self, 0, 2) ? 1 : pick(&self, 2, 3), inputs = pick(&self, 1, 4);
  check(&self, convolve(&self, groups, inputs, pick(&self, 1, groups == 1 ? 80 : 20)), _i);
}
END_TEST

START_TEST(depthwise) {
  sample self = {(uint64_t)_i + 1000, {td_test_arena()}};
  int64_t groups = pick(&self, 2, 80);
  check(&self, convolve(&self, groups, 1, pick(&self, 0, 4) ? 1 : 2), _i);
}
END_TEST

START_TEST(winograd) {
  sample self = {(uint64_t)_i + 4000, {td_test_arena()}};
  int64_t side = _i % 2 ? pick(&self, 5, 6) : pick(&self, 15, 18), outputs = pick(&self, 44, 50),
          inputs = _i % 2 ? pick(&self, 60, 66) : pick(&self, 17, 24);
  int64_t padding[] = {1 + side % 2, 1, 1, 1 + (side + _i % 3) % 2};
  td_value x = input(&self, TD_SHAPE(_i % 2 + 1, inputs, side, side + _i % 3));
  td_value y = td_apply(&self.graph, "nn.conv2d",
                        TD_VALUES(x, weight(&self, TD_SHAPE(outputs, inputs, 3, 3))),
                        TD_ATTRS(TD_INTS("padding", 4, padding)));
  self.tolerance = 1e-3; // of sums that reach several hundred
  self.algorithm = "(winograd)";
  check(&self, td_unary_op(&self.graph, "nn.relu", y), _i);
}
END_TEST

START_TEST(pooling) {
  sample self = {(uint64_t)_i + 2000, {td_test_arena()}};
  window w = pick_window(&self, pick(&self, 1, 80));
  td_attrs attrs = TD_ATTRS(TD_INTS("pool_size", w.rank, w.sizes), TD_INT("ceil_mode", _i / 2 % 2),
                            TD_INT("count_include_pad", _i / 4 % 2));
  check(&self,
        apply_window(&self, _i % 2 ? "nn.max_pool" : "nn.avg_pool", &w,
                     TD_VALUES(input(&self, w.image)), attrs),
        _i);
}
END_TEST

START_TEST(matrix_product) {
  sample self = {(uint64_t)_i + 3000, {td_test_arena()}};
  int64_t batch = pick(&self, 1, 3), rows = pick(&self, 1, 20), depth = pick(&self, 1, 12),
          columns = pick(&self, 1, 90);
  td_value a = input(&self, TD_SHAPE(batch, rows, depth));
  td_value b = _i % 2 ? weight(&self, TD_SHAPE(depth, columns))
                      : input(&self, TD_SHAPE(pick(&self, 0, 1) ? batch : 1, depth, columns));
  check(&self, td_matrix_product(&self.graph, a, b), _i);
}
END_TEST

// Any byte is some codes, where a test tensor has only small numbers.
static td_value codes(sample *self, td_shape shape) {
  td_tensor tensor = td_test_tensor(TD_U8, shape, 0);
  for (size_t i = 0; i < td_tensor_bytes(&tensor); i++)
    ((uint8_t *)tensor.data)[i] = (uint8_t)pick(self, 0, UINT8_MAX);
  return td_literal(&self->graph, &tensor);
}

START_TEST(weights_in_blocks) {
  sample self = {
      (uint64_t)_i + 6000, {td_test_arena()}, .tolerance = 1e-4, .algorithm = "(blockwise)"};
  int64_t bits = 2 << _i / 3 % 3, block = 16 * pick(&self, 1, 3), blocks = pick(&self, 1, 5),
          columns = pick(&self, 1, 70), rows = pick(&self, 0, 1) ? 1 : pick(&self, 2, 9);
  td_shape each = TD_SHAPE(columns, blocks);
  td_value x = input(&self, TD_SHAPE(1, rows, blocks * block)),
           inputs[] = {td_times(&self.graph, x, weight(&self, TD_SHAPE(blocks * block))),
                       codes(&self, TD_SHAPE(columns, blocks, block * bits / 8)),
                       td_scaled(&self.graph, weight(&self, each), 1.0 / 4096),
                       pick(&self, 0, 1) ? codes(&self, each) : weight(&self, each)};
  check(&self,
        td_apply(&self.graph, "nn.blockwise_dense", (td_values){inputs, (size_t)pick(&self, 3, 4)},
                 TD_ATTRS(TD_INT("bits", bits), TD_INT("quantize_input", _i / 9 % 3 != 2))),
        _i);
}
END_TEST

// A capital letter stands for a number, drawn from its range for each case.
static const struct {
  char letter;
  int64_t low, high;
} extents[] = {{'N', 1, 2},  {'H', 3, 32}, {'W', 3, 15}, {'C', 5, 9},
               {'K', 2, 40}, {'S', 1, 2},  {'L', 8, 70}, {'D', 10, 99}};

static const struct {
  const char *listed, *graph;
} merges[] = {
    {"(direct, depthwise)",
     "y = nn.relu(nn.conv2d(input(N,C,H,W), weights(K,C,1,1)));"
     "nn.conv2d(y, weights(K,1,3,3), groups=K, padding=[1,1], strides=[S,S])"},
    {"transpose + nn.conv2d + nn.relu + nn.max_pool2d",
     "y = nn.conv2d(input(N,3,H,W), weights(K,3,3,3), padding=[1,1], strides=[S,1]);"
     "nn.max_pool2d(nn.relu(y), pool_size=[3,3], strides=[2,S], padding=[1,1])"},
    {"(direct, sliding)", "nn.global_avg_pool2d(nn.conv2d(input(N,C,H,W), weights(K,C,1,1)))"},
    {"multiply + nn.conv2d (direct)",
     "x = nn.avg_pool2d(input(N,C,H,W), pool_size=[2,2]);"
     "nn.conv2d(multiply(x, nn.global_max_pool2d(x)), weights(K,C,1,1))"},
    {"concatenate (direct, direct)",
     "x = nn.max_pool2d(input(N,C,H,W), pool_size=[2,2]); a = nn.conv2d(x, weights(K,C,1,1));"
     "b = nn.conv2d(x, weights(7,C,2,2), padding=[1,1,0,0]);"
     "nn.avg_pool2d(concatenate(nn.relu(a), x, b, axis=1), pool_size=[2,2])"},
    {"transpose (packed)", "transpose(nn.batch_matmul(input(C,D,W), input(C,W,K)), axes=[1,0,2])"},
    {"transpose + nn.batch_matmul (packed)",
     "nn.batch_matmul(transpose(input(D,C,W), axes=[1,0,2]), input(C,W,K))"},
    {"transpose + nn.batch_matmul (thin)",
     "nn.batch_matmul(input(C,S,K), transpose(input(D,C,K), axes=[1,0,2]), transpose_b=1)"},
    {"(thin)", "nn.relu(nn.batch_matmul(input(C,S,L), input(1,L,D)))"},
    {"(attention)",
     "scores = add(multiply(nn.batch_matmul(input(C,D,W), input(C,L,W), transpose_b=1), 0.125), "
     "input(L));"
     "transpose(nn.batch_matmul(nn.softmax(scores, axis=-1), input(C,L,K)), axes=[1,0,2])"},
    {"(attention)",
     "nn.attention(input(N,6,C,W), transpose(input(N,K,S,W), axes=[0,2,1,3]), weights(1,3,K,L), "
     "less(input(N,1,C,K), 0), input(C,1,dtype=int32), scale=0.25, softcap=4, left_window=5, "
     "zero_rows=masked)"},
    {"(attention)", "nn.attention(input(H,W,dtype=float64), weights(W,L,dtype=float64), "
                    "input(L,K,dtype=float16), transpose_keys=1, scale=0.125)"},
    {"strided_slice + transpose + nn.attention (attention)",
     "x = transpose(strided_slice(input(H,C,40), begin=[7], end=[30], axes=[2]), axes=[1,0,2]);"
     "nn.attention(input(C,L,23), input(C,H,23), x, scale=0.125)"},
    {"(attention steps)",
     "nn.attention(input(N,6,S,16), transpose(input(L,N,3,16), axes=[1,2,0,3]), input(N,2,L,K), "
     "less(input(N,1,1,L), 2), scale=0.125, zero_rows=masked)"},
    {"(attention steps)", "nn.attention(input(1,W), input(3D,W,dtype=float16), weights(3D,K), "
                          "input(3D), scale=0.125, softcap=4)"},
    {"(attention steps)",
     "nn.attention(input(N,160,S,8), input(N,4,D,8), input(N,1,D,W), scale=0.125)"},
    {"(attention chunks)",
     "nn.attention(input(N,2,L,W), input(N,1,2D,W), input(N,2,2D,K), less(input(N,1,1,2D), 3), "
     "reshape(multiply(iota(count=L), cast(4, dtype=int64)), newshape=[L,1]), scale=0.125, "
     "right_window=S, zero_rows=undefined)"},
    {"(attention chunks)", "nn.attention(input(1H,4), input(4,11D), input(11D,3), scale=0.125, "
                           "transpose_keys=1)"},
    {"add + nn.layer_norm (rowwise)",
     "nn.layer_norm(add(input(N,H,L), input(L)), weights(L), weights(L), axis=-1)"},
    {"nn.rms_norm (rowwise)", "nn.rms_norm(input(N,H,L), weights(L), epsilon=0.5)"},
    {"nn.layer_norm + tanh (rowwise)",
     "tanh(nn.layer_norm(input(N,H,L), weights(L), weights(L), axis=-1))"},
    {"abs + transpose + nn.conv2d (direct)",
     "nn.conv2d(abs(input(N,3,H,W)), weights(K,3,3,3), padding=[1,2])"},
    {"nn.conv2d (direct)", "nn.conv2d(transpose(input(N,H,W,3), axes=[0,3,1,2]), weights(K,3,3,3), "
                           "padding=[1,2], strides=[S,S])"},
    // Loads that are shuffled: a channel shuffle, every other element, and transposed keys.
    {"concatenate", "x = reshape(concatenate(input(H,L), input(H,L), axis=1), newshape=[H,2,L]);"
                    "reshape(transpose(x, axes=[0,2,1]), newshape=[H,-1])"},
    {"strided_slice", "strided_slice(input(H,L), begin=[S], end=[L], strides=[3], axes=[1])"},
    {"(attention)", "nn.attention(input(N,D,16), input(N,L,16), input(N,L,W), scale=0.125)"},
    {"(rowwise)", "nn.softmax(input(K,L), axis=-1)"},
    {"(rowwise)", "x = input(N,W,L); mean(multiply(x, x), axis=-1, keepdims=1)"},
    {"(rowwise)", "max(input(H,L,dtype=float16), axis=-1, keepdims=1)"},
};

static const char *with_random_extents(sample *self, const char *graph) {
  int64_t values['Z' + 1] = {0};
  for (size_t i = 0; i < TD_COUNT(extents); i++)
    values[(int)extents[i].letter] = pick(self, extents[i].low, extents[i].high);
  td_text text = {0};
  for (const char *c = graph; *c; c++)
    if (isupper(*c)) td_text_printf(&text, "%d", (int)values[(int)*c]);
    else td_text_append(&text, c, 1);
  return td_arena_adopt(td_test_arena(), text.data);
}

START_TEST(merged_groups) {
  size_t row = (size_t)_i % TD_COUNT(merges);
  sample self = {(uint64_t)_i + 5000, .tolerance = 1e-4, .algorithm = merges[row].listed};
  self.graph = *td_test_graph(with_random_extents(&self, merges[row].graph));
  check_outputs(&self, td_test_graph_inputs(&self.graph), _i / (int)TD_COUNT(merges));
}
END_TEST

// The others are small integers, which fit either type.
static const struct {
  float weight;
  const char *type;
} compactions[] = {
    {0x1.02p100f, "bfloat16"}, {0x1.004p15f, "float16"}, {-0x1.01p-16f, "float16"},
    {0x1.002p0f, "float32"},   {0x1.004p16f, "float32"}, {0x1.008p-16f, "float32"},
};

START_TEST(a_decoders_weights_are_stored_without_loss) {
  sample self = {(uint64_t)_i, {td_test_arena()}};
  td_value weights = weight(&self, TD_SHAPE(40, 1));
  ((float *)weights->data)[37] = compactions[_i].weight;
  // As a last norm's scale, which must not be folded into the weights.
  td_value x = td_scaled(&self.graph, input(&self, TD_SHAPE(9, 1)), 0.3);
  td_add_output(&self.graph, "out",
                td_apply(&self.graph, "nn.dense", TD_VALUES(x, weights), TD_NO_ATTRS));
  td_tensor want = td_evaluate_graph(&self.graph, self.inputs);
  td_target target;
  ck_assert_ok(td_target_parse(td_test_arena(), "cpu", &target));
  td_pass_options options = {TD_MAX_OPT_LEVEL, &target};
  self.graph.is_decoder = true;
  ck_assert_ok(td_run_passes(&self.graph, &options));
  td_dtype stored = self.graph.outputs.items[0].value->inputs.items[1]->type;
  if (td_widens_float16(&target))
    ck_assert_str_eq(td_is_bfloat(stored) ? "bfloat16" : td_dtype_name(stored),
                     compactions[_i].type);
  td_bundle bundle = td_test_bundle(&self.graph, &options, NULL);
  td_assert_close(td_run_assembled(&bundle, NULL, self.inputs), &want, 0);
}
END_TEST

// With a second cache of 512 bytes, any tensor above 4 KiB counts as large.
static const struct {
  size_t convolutions;
  const char *graph;
} batches[] = {
    {7, "y = nn.relu(nn.conv2d(input(3,3,12,12), weights(8,3,3,3), padding=1));"
        "z = add(y, nn.conv2d(y, weights(8,8,1,1)));"
        "nn.conv2d(nn.max_pool2d(z, pool_size=[4,4], strides=[4,4]), weights(4,8,1,1))"},
    {10, "nn.conv2d(input(19,3,8,8), weights(4,3,3,3))"},
    // The images are mixed, or each has a constant of its own.
    {1, "nn.conv2d(nn.softmax(input(3,3,12,12), axis=0), weights(8,3,1,1))"},
    {1, "nn.conv2d(add(input(3,3,12,12), weights(3,1,1,1)), weights(8,3,1,1))"},
    {1, "nn.conv2d(transpose(input(3,3,12,12), axes=[1,0,2,3]), weights(8,3,1,1))"},
    {1, "nn.conv2d(input(3,3,4,4), weights(8,3,1,1))"},
};

START_TEST(large_batches_are_split) {
  td_graph *graph = td_test_graph(batches[_i].graph);
  const td_tensor *inputs = td_test_graph_inputs(graph);
  td_tensor want = td_evaluate_graph(graph, inputs);
  td_target target;
  ck_assert_ok(td_target_parse(td_test_arena(), "cpu", &target));
  target.l2_bytes = 512;
  ck_assert_ok(td_run_passes(graph, &(td_pass_options){3, &target}));
  td_values order = td_graph_order(graph);
  size_t convolutions = 0;
  for (size_t i = 0; i < order.count; i++) convolutions += td_is_op(order.items[i], "nn.conv2d");
  ck_assert_uint_eq(convolutions, batches[_i].convolutions);
  td_tensor got = td_run_graph(graph, "cpu", 3, inputs);
  td_assert_close(&got, &want, 1e-5);
}
END_TEST

TD_SUITE("cpu schedules") {
  TD_TEST_EACH(large_batches_are_split, TD_COUNT(batches));
  TD_TEST_EACH(a_decoders_weights_are_stored_without_loss, TD_COUNT(compactions));
  int repeats = td_test_repeats(18, 600);
  TD_TEST_EACH(convolution, 2 * repeats);
  TD_TEST_EACH(depthwise, repeats);
  TD_TEST_EACH(winograd, repeats / 3);
  TD_TEST_EACH(pooling, repeats);
  TD_TEST_EACH(matrix_product, repeats);
  TD_TEST_EACH(weights_in_blocks, 3 * repeats / 2);
  TD_TEST_EACH(merged_groups, 3 * repeats);
}

// Each operator, compiled once with free dimensions, against its definition at fixed sizes.
#include "tests/unit/support/general.h"
#include "tests/unit/support/graph_text.h"

#define COUNT_IN(x) "sum(cast(greater(cast(" x ", dtype=int64), 0), dtype=int64))"
#define BYTES(...) "input(" #__VA_ARGS__ ", dtype=int8)"
#define SCALE_AND_ZERO "0.5, cast(1, dtype=int32)"
#define ZEROS_AND_SCALES "cast(2, dtype=int32), cast(0, dtype=int32), 1, 1"

// The program takes every shape that the operator does.
static const char *const general[] = {
    "nn.relu(add(input(n,m,3), weights(3)))",
    "multiply(input(n,1), input(m))",
    "broadcast_to(input(n,1,3), shape=[2,n,add(n,1),3])",
    "broadcast_to_like(input(n,2), input(m,2))",
    "x = input(n); broadcast_to(x, shape=[5]); cast(n, dtype=float32)",
    "broadcast_to_like(input(2), input(m))",

    "reshape(input(n,m,6), newshape=[n,m,2,3], allowzero=1); nn.batch_flatten(input(k,k,2))",
    "reshape(input(n,m,2), newshape=[2,m,n], allowzero=1)",
    "reshape(input(n,3), newshape=[-1,2]); reshape(input(m,2,k), newshape=[-3,0])",
    "reshape(input(n,4), newshape=[-4,-1,2,-2])",
    "reshape_like(input(n,m), input(k,2))",
    "squeeze(input(n,m), axis=1)",
    "transpose(expand_dims(input(n,m,k), axis=1), axes=[3,1,0,2])",
    "concatenate(input(n,2), input(3,k), input(m,2), axis=0)",
    "stack(input(n,2), input(m,2), axis=1)",
    "tile(input(n,m), reps=[2,1,n])",
    "x = input(n,m); strided_slice(x, begin=[1,0], end=[9223372036854775807,-1])",
    "x = input(n,m); strided_slice(x, begin=[-1,-3], end=[-9223372036854775808,2147483647], "
    "strides=[-2,3])",
    "x = input(n); y = input(m,k); strided_slice(x, begin=subtract(m,3), end=subtract(3,k));"
    "strided_slice(x, begin=subtract(m,3), end=subtract(k,3), strides=-1)",
    "x = input(n); y = input(m); strided_slice(x, begin=-3, end=subtract(m,2), slice_mode=size)",
    "x = input(n); subtract(strided_slice(x, begin=1, end=n), strided_slice(x, begin=0, end=-1))",
    "x = input(n,2); nn.pad(x, pad_width=[subtract(n,3),2,1,-1], pad_value=7)",
    "nn.pad(input(n,m), pad_width=[3,1,0,subtract(m,1)], pad_mode=reflect)",
    "nn.pad(input(n), pad_width=[3,6], pad_mode=symmetric)",
    "nn.pad(input(n), pad_width=[n,0], pad_mode=edge); nn.pad(input(m), pad_width=[2,3], "
    "pad_mode=wrap)",

    "take(input(k,n), input(m,dtype=int32), axis=1, mode=wrap)",
    "take(input(n,m), input(k,dtype=int64))",
    "x = input(n); add(cast(iota(count=n), dtype=float32), x)",
    "gather(input(n,m), input(k,3,dtype=int32), axis=1)",
    "gather_nd(input(n,m,2), input(2,k,dtype=int32))",
    "gather_nd(input(n,m), input(1,k,dtype=int32), batch_dims=1)",
    "scatter_elements(input(n,m), input(k,m,dtype=int32), input(k,m), reduction=add)",
    "scatter_nd(input(n,2), input(1,m,dtype=int32), input(k,2))",
    "x = input(n); take(x, strided_slice(true_positions(greater(x, 0)), begin=0, end=" COUNT_IN(
        "x") "))",

    "x = input(n,m); sum(x, axis=1); mean(x, axis=0); max(x); prod(sign(x), axis=0, keepdims=1)",
    "x = less(input(n,m), 3); all(x, axis=1); any(x, axis=0)",
    "argmax(input(n,m), axis=1); argmin(input(k,k), select_last_index=1)",
    "x = input(n,m); nn.softmax(x, axis=1); nn.log_softmax(x, axis=0)",
    "nn.layer_norm(input(n,m), input(k), input(m), axis=1)",
    "c = input(m); nn.batch_norm(input(n,m,k), c, c, c, abs(c), epsilon=0.5)",
    "nn.prelu(nn.bias_add(nn.lrn(input(n,m,2)), input(k)), input(m))",

    "argsort(input(m,n)); argsort(input(n,2), axis=0, is_ascend=0)",
    "argsort(input(n,m), k=2)",
    "y = input(m); argsort(tile(input(n), reps=3), k=m)",
    "x = input(n,m); cumsum(x, axis=1, reverse=1); cumprod(sign(x), exclusive=1); logcumsumexp(x)",
    "determinant(multiply(input(k,n,m), 0.25))",
    "ml.couple_pairs(sigmoid(input(n,3,3)))",
    "vision.select_boxes(input(k,n,4), input(k,2,m), 0.25, -2, max_output=minimum(n,4))",
    "vision.select_boxes(input(k,n,4), input(k,2,n), 0.1, -2, greater(input(k,n), 0), "
    "max_output=3)",

    "nn.conv1d(input(k,n,m), weights(3,2,3), padding=[1,0], strides=2)",
    "nn.conv2d(input(k,4,n,m), weights(6,2,3,2), groups=2, dilation=[2,1], padding=[2,1])",
    "nn.conv2d(input(1,n,m,3), weights(3,3,3,5), data_layout=NHWC, kernel_layout=HWIO, "
    "strides=2, padding=[floor_mod(n,2),floor_mod(m,2),1,1])",
    "nn.conv3d(input(1,2,k,n,m), weights(3,2,1,2,2))",
    "nn.conv1d_transpose(input(k,3,n), weights(3,2,4), strides=2, padding=1)",
    "nn.conv2d_transpose(input(1,2,n,m), weights(2,3,2,2), strides=2, "
    "output_padding=[floor_mod(n,2),0])",
    "nn.max_pool2d(input(k,2,n,m), pool_size=[3,2], strides=2, ceil_mode=1)",
    "nn.avg_pool1d(input(k,n,m), pool_size=3, strides=2, padding=1, ceil_mode=1, "
    "count_include_pad=1)",
    "x = input(k,3,n,m); nn.global_avg_pool2d(x); nn.global_max_pool2d(x)",
    "nn.avg_pool2d(input(1,2,n,m), pool_size=[n,2])",
    "nn.dense(input(k,n,m), weights(7,5))",
    "nn.dense(input(n,k), input(m,k))",
    "nn.batch_matmul(input(2,n,k), input(1,m,n), transpose_a=1, transpose_b=1)",
    "nn.attention(input(2,n,4), input(1,m,4), input(1,k,3), scale=0.25)",
    "nn.attention(input(k,n,4), input(2,m,4), input(2,m,4), scale=0.25)",
    "nn.sparse_dense(input(n,4), weights(3), iota(count=3), iota(count=4))",

    "x = input(1,2,n,m); image.resize2d(x, size=[multiply(n,2),7], method=nearest_neighbor)",
    "y = input(m); image.resize(input(k,n), axes=1, size=add(m,5), begin=m, count=4, antialias=1)",
    "x = input(n); y = input(m); image.resize(x, axes=0, size=m, antialias=1);"
    "image.resize(x, axes=0, size=m, method=cubic, cubic_exclude=1, "
    "coordinate_transformation_mode=align_corners);"
    "image.resize(x, axes=0, size=m, coordinate_transformation_mode=pytorch_half_pixel);"
    "image.resize(x, axes=0, size=m, coordinate_transformation_mode=tf_crop_and_resize, "
    "roi=[0.25,1.5])",
    "image.resize(input(k,n), axes=1, size=floor_divide(multiply(n,3),2), scales=1.5, "
    "coordinate_transformation_mode=half_pixel_symmetric)",
    "x = input(k,2,n,m); grid = multiply(input(k,2,3,n), 0.3); image.grid_sample(x, grid);"
    "image.grid_sample(x, grid, padding_mode=reflection, align_corners=0, method=bicubic)",
    "x = input(2,2,n,m); regions = abs(input(k,5)); vision.roi_align(x, regions, "
    "pooled_size=[2,3]); vision.roi_pool(x, regions, pooled_size=[2,2])",

    "nn.rnn(input(n,m,3), multiply(weights(3,3), 0.1), input(1,k,3), input(m,dtype=int32))",
    "nn.gru(input(n,m,6), multiply(weights(2,6), 0.1), input(1,m,2), input(m,dtype=int32), "
    "weights(2), reverse=1)",
    "nn.lstm(input(n,m,8), multiply(weights(2,8), 0.1), input(2,m,2), input(m,dtype=int32), "
    "quantize_state=1)",
    "ml.forest(input(n,m), weights(3,2,dtype=int32), weights(5,4,dtype=int32), weights(5), "
    "weights(6,dtype=int32), weights(4,dtype=int32), weights(4), targets=2)",

    "qnn.dequantize(qnn.quantize(input(n,m), " SCALE_AND_ZERO
    "), exp(weights(5)), cast(1, dtype=int32))",
    "qnn.requantize(qnn.dense(" BYTES(k, n, 9) ", weights(20,9,dtype=int8), " ZEROS_AND_SCALES
                                               "), " SCALE_AND_ZERO ", 3, cast(0, dtype=int32))",
    "qnn.conv2d(" BYTES(k, 5, n, m) ", weights(7,5,3,3,dtype=int8), " ZEROS_AND_SCALES
                                    ", padding=1)",
    "qnn.conv2d(" BYTES(k, 5, n, m) ", weights(5,1,3,3,dtype=int8), " ZEROS_AND_SCALES
                                    ", padding=1, groups=5)",
    "qnn.batch_matmul(" BYTES(2, n, k) ", " BYTES(2, m, k) ", " ZEROS_AND_SCALES ")",

    // Sizes from the data may also be 1, and are then broadcast.
    "x = input(n); y = input(m); add(strided_slice(x, begin=0, end=" COUNT_IN("x") "), y)",
    "x = input(n); nn.softmax(broadcast_to(weights(3), shape=[" COUNT_IN("x") ",3]), axis=0)",
    "x = input(n,2); argsort(x, axis=0, k=" COUNT_IN("x") ")",
};

// The program leaves some to another.
static const char *const assuming[] = {
    "add(input(n,2), input(m,2))",
    "squeeze(input(n,1,m))",
    "nn.batch_matmul(input(n,2,3), input(m,3,2))",
    "nn.attention(input(n,2,4), input(k,3,4), input(k,3,4))",
    "nn.attention(input(n,4), input(m,4), input(m,4), input(n,k), scale=0.25)",
    "nn.conv2d(tile(input(1,n,3,3), reps=[2,1,1]), weights(2,2,1,1), groups=2)",
    "qnn.quantize(input(2,n), exp(input(m)), cast(1, dtype=int32))",
    "qnn.add(" BYTES(n) ", " BYTES(m) ", " SCALE_AND_ZERO ", " SCALE_AND_ZERO ", " SCALE_AND_ZERO
                                      ")",
};

// The CPU's algorithms take free dimensions too, up to sizes that need several of their blocks.
static const struct {
  const char *listed;
  int64_t largest;
  const char *graph;
} algorithms[] = {
    {"direct", 41,
     "nn.relu(nn.conv2d(input(1,3,n,m), weights(20,3,3,3), padding=1, strides=[2,1]))"},
    {"direct", 700, "nn.conv1d(input(k,4,n), weights(9,4,5), padding=4, dilation=2)"},
    {"depthwise", 41, "nn.conv2d(input(1,20,n,m), weights(20,1,3,3), padding=1, groups=20)"},
    {"winograd", 23, "nn.conv2d(input(1,32,n,6), multiply(weights(32,32,3,3), 0.02), padding=1)"},
    {"sliding", 41, "nn.max_pool2d(input(1,n,m,20), pool_size=[2,2], layout=NHWC)"},
    {"packed", 131, "nn.batch_matmul(input(2,n,k), input(2,k,m))"},
    {"packed", 9001, "nn.dense(input(7,n), input(9,n))"},
    {"attention", 131, "nn.attention(input(2,n,8), input(2,m,8), input(2,m,8), scale=0.125)"},
    {"blockwise", 131,
     "nn.blockwise_dense(input(n,m,32), weights(21,2,8,dtype=uint8), weights(21,2))"},
    {"blockwise", 131,
     "nn.blockwise_dense(input(n,64), weights(40,2,16,dtype=uint8), "
     "multiply(weights(40,2), 0.001), quantize_input=1)"},
    {"thin", 131, "nn.batch_matmul(input(k,1,8), input(k,m,8), transpose_b=1)"},
    {"thin", 131, "nn.batch_matmul(input(k,3,m), input(k,m,70))"},
    {"attention steps", 400,
     "nn.attention(input(k,2,1,8), input(k,1,m,8), input(k,1,m,8), input(m), scale=0.125)"},
    {"attention chunks", 300,
     "nn.attention(input(2,n,4), input(1,m,4), input(1,m,4), "
     "reshape(iota(count=n), newshape=[n,1]), scale=0.125, right_window=0)"},
    {"rowwise", 131, "nn.softmax(input(n,m), axis=-1)"},
    {"rowwise", 9001, "x = input(k,n); mean(multiply(x, x), axis=-1, keepdims=1)"},
    // A sort chooses between insertion and merging in the run.
    {"argsort", 1500, "x = input(n); argsort(x, k=minimum(n,20)); argsort(x, k=floor_divide(n,2))"},
    {"int8 direct", 41,
     "qnn.dense(" BYTES(n, m, 8) ", weights(20,8,dtype=int8), " ZEROS_AND_SCALES ")"},
    {"int8 depthwise", 41,
     "qnn.conv2d(" BYTES(1, 9, n, m) ", weights(9,1,3,3,dtype=int8), " ZEROS_AND_SCALES
                                     ", padding=1, groups=9)"},
    {"int8", 23,
     "qnn.conv2d(" BYTES(1, 32, n, 7) ", weights(18,32,3,3,dtype=int8), " ZEROS_AND_SCALES
                                      ", padding=1)"},
    {"depthwise", 41,
     "y = nn.relu(nn.conv2d(input(1,4,n,m), weights(18,4,1,1)));"
     "nn.conv2d(y, weights(18,1,3,3), groups=18, padding=1, strides=2)"},
    {"sliding", 41,
     "y = nn.conv2d(input(1,2,n,m), weights(9,2,3,3), padding=1);"
     "nn.max_pool2d(nn.relu(y), pool_size=[3,3], strides=2, padding=1)"},
    {"direct", 83, "nn.global_avg_pool2d(nn.conv2d(input(1,2,n,m), weights(9,2,1,1)))"},
    {"direct", 41,
     "x = nn.max_pool2d(input(1,3,n,m), pool_size=[2,2]);"
     "y = concatenate(nn.relu(nn.conv2d(x, weights(8,3,1,1))), x, axis=1);"
     "nn.conv2d(multiply(y, nn.global_max_pool2d(y)), weights(5,11,1,1))"},
};

enum { USUAL_LARGEST = 19 };

// Returns how many of the shapes the program leaves to another.
static int check_at_all_sizes(const char *text, int64_t largest, int opt_level,
                              td_algorithm_case how) {
  const int64_t extents[] = {0, 1, 2, 5, largest};
  enum { SIDE = TD_COUNT(extents), SHORT_SIDE = SIDE - 1 };
  td_text_sizes used = {0};
  td_program *program = td_compile_general(td_general_test_graph(text, &used), opt_level, how);
  int verdicts[TD_VERDICTS] = {0};
  for (int n = 0; n < (used.n ? SIDE : 1); n++)
    for (int m = 0; m < (used.m ? SIDE : 1); m++)
      for (int k = 0; k < (used.k ? SHORT_SIDE : 1); k++) {
        td_text_sizes sizes = {extents[n], extents[m], extents[k]};
        verdicts[td_check_binding(program, td_bind_test_graph(text, sizes), 1e-4, text)]++;
      }
  td_program_free(program);
  ck_assert_msg(verdicts[TD_SERVED], "%s never ran", text);
  return verdicts[TD_NOT_COVERED];
}

// The first round through a table has all passes, and the long tests' second has none.
static int level_of(int index, size_t rows) { return (size_t)index < rows ? TD_MAX_OPT_LEVEL : 0; }

START_TEST(an_operator_takes_every_shape) {
  const char *text = general[_i % TD_COUNT(general)];
  int uncovered = check_at_all_sizes(text, USUAL_LARGEST, level_of(_i, TD_COUNT(general)),
                                     (td_algorithm_case){_i});
  ck_assert_msg(!uncovered, "%s assumes something", text);
}
END_TEST

START_TEST(a_broken_assumption_is_noticed) {
  ck_assert(check_at_all_sizes(assuming[_i % TD_COUNT(assuming)], USUAL_LARGEST,
                               level_of(_i, TD_COUNT(assuming)), (td_algorithm_case){_i}));
}
END_TEST

START_TEST(an_algorithm_takes_every_shape) {
  size_t row = (size_t)_i % TD_COUNT(algorithms);
  td_algorithm_case how = {_i, .algorithm = algorithms[row].listed};
  ck_assert(
      !check_at_all_sizes(algorithms[row].graph, algorithms[row].largest, TD_MAX_OPT_LEVEL, how));
}
END_TEST

static const struct {
  const char *graph, *shape;
} formulas[] = {
    {"strided_slice(input(n), begin=0, end=9223372036854775807)", "[x0[0]]"},
    {"strided_slice(input(n), begin=0, end=2147483647)", "[x0[0]]"},
    {"strided_slice(input(n), begin=-1, end=-9223372036854775808, strides=-1)", "[x0[0]]"},
    {"strided_slice(input(n), begin=1, end=n)", "[max(x0[0] - 1, 0)]"},
    {"strided_slice(input(n), begin=0, end=-1)", "[max(x0[0] - 1, 0)]"},
    {"reshape(input(n,m,12), newshape=[n,-1,3,4])", "[x0[0], x0[1], 3, 4]"},
    {"nn.conv1d(input(1,2,n), weights(3,2,5), padding=2)", "[1, 3, x0[2]]"},
};

START_TEST(usual_formulas_stay_small) {
  td_graph *graph = td_general_test_graph(formulas[_i].graph, &(td_text_sizes){0});
  td_dims_string shape = td_dims_format(&graph->outputs.items[0].value->shape);
  ck_assert_str_eq(shape.text, formulas[_i].shape);
}
END_TEST

TD_SUITE("general-operators") {
  TD_TEST_EACH(an_operator_takes_every_shape, td_test_repeats(1, 2) * TD_COUNT(general));
  TD_TEST_EACH(a_broken_assumption_is_noticed, td_test_repeats(1, 2) * TD_COUNT(assuming));
  TD_TEST_EACH(an_algorithm_takes_every_shape, td_test_repeats(1, 12) * TD_COUNT(algorithms));
  TD_TEST_EACH(usual_formulas_stay_small, TD_COUNT(formulas));
}

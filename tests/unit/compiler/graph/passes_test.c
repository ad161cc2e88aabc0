#include "compiler/graph/passes/passes.h"

#include "compiler/graph/pattern.h"
#include "tests/unit/support/graph_text.h"

#define SPELLED_OUT_LAYER_NORM                                                                     \
  "x = input(2,5,16); d = subtract(x, mean(x, axis=-1, keepdims=1));"                              \
  "v = mean(power(subtract(x, mean(x, axis=-1, keepdims=1)), 2), axis=-1, keepdims=1);"            \
  "add(multiply(weights(16), divide(d, sqrt(add(v, 1e-5)))), weights(16))"

#define IMAGE "x = input(1,4,6,6); "
#define CONV(x) "nn.conv2d(" x ", weights(4,4,3,3), padding=1)"
#define PER_CHANNEL "weights(4,1,1)"
#define POSITIVE "add(abs(weights(4,1,1)), 1)"
#define SCORES "nn.batch_matmul(input(6,3,4), input(6,4,5))"
#define WEIGH(weights) "nn.batch_matmul(" weights ", input(6,5,2))"
#define ATTEND(scores) WEIGH("nn.softmax(" scores ")")
#define UNCHANGED NULL

// Each pass by itself: a graph, and the pattern that its first output has afterwards.
static const struct {
  const char *pass, *before, *after;
} rewrites[] = {
    {"dead-code", IMAGE "where(cast(0, dtype=bool), exp(x), abs(x))", "abs($x)"},
    {"dead-code", IMAGE "reshape_like(input(144), exp(x))", "reshape($x)"},
    {"dead-code",
     IMAGE "strided_slice(concatenate(exp(x), abs(x), axis=1), begin=5, end=7, axes=1)",
     "strided_slice(abs($x))"},
    {"dead-code", IMAGE "strided_slice(concatenate(exp(x), x, axis=1), begin=3, end=7, axes=1)",
     UNCHANGED},
    {"dead-code",
     IMAGE "strided_slice(concatenate(x, concatenate(exp(x), abs(x), axis=1), x, x, axis=1),"
           "begin=4, end=16, axes=1)",
     "concatenate(exp($x), abs($x), $x)"},
    {"dead-code",
     IMAGE "y = concatenate(x, exp(x), axis=2);"
           "strided_slice(concatenate(y, abs(y), y, axis=1), begin=0, end=8, axes=1)",
     "concatenate($y, abs($y))"},
    {"simplify-inference", IMAGE "w = weights(4); nn.dropout(nn.batch_norm(x, w, w, w, abs(w)))",
     "add(multiply($x, #scale), #shift)"},
    {"fold-constants", IMAGE "add(x, mean(weights(100,100)))", "add($x, #mean)"},
    {"canonicalize-casts", "cast(cast(abs(input(9,dtype=int8)), dtype=int32), dtype=float32)",
     "cast(abs($x))"},
    {"canonicalize-casts", "cast(cast(abs(input(9,dtype=float16)), dtype=float32), dtype=float16)",
     "abs($x)"},
    {"canonicalize-casts", "cast(cast(input(9,dtype=int8), dtype=float32), dtype=uint8)",
     UNCHANGED},
    {"canonicalize-casts", "cast(cast(input(9,dtype=int8), dtype=uint16), dtype=int32)", UNCHANGED},
    {"canonicalize-casts", "cast(cast(input(9), dtype=float16), dtype=float32)", UNCHANGED},
    {"canonicalize", IMAGE "nn.bias_add(squeeze(expand_dims(abs(x)), axis=0), weights(4))",
     "add(abs($x), #bias)"},
    {"canonicalize", IMAGE "multiply(1, power(x, 2))", "multiply($x, $x)"},
    {"canonicalize", IMAGE CONV("nn.pad(abs(x), pad_width=[0,0,0,0,1,0,2,3])"),
     "nn.conv2d(abs($x), #w)"},
    {"canonicalize", IMAGE CONV("nn.pad(x, 1, pad_width=[0,0,0,0,1,0,2,3])"), UNCHANGED},
    {"canonicalize", IMAGE "add(x, 0)", UNCHANGED},
    {"common-subexpressions", IMAGE "subtract(exp(add(x, 1)), exp(add(x, 1)))", "subtract($y, $y)"},
    {"common-subexpressions", IMAGE "subtract(clip(x, a_min=0), clip(x, a_min=1))", UNCHANGED},
    {"recognize-layer-norm",
     IMAGE "d = subtract(x, mean(x, axis=1, keepdims=1)); multiply(divide(d, "
           "sqrt(add(mean(multiply(d, d), axis=1, keepdims=1), 0.01))), " PER_CHANNEL ")",
     "nn.layer_norm($x, #gamma, #beta)"},
    {"recognize-layer-norm",
     IMAGE "d = subtract(x, mean(x, axis=1, keepdims=1)); divide(d, sqrt(add(mean(multiply(d, d), "
           "axis=2, keepdims=1), 0.01)))",
     UNCHANGED},
    {"legalize", IMAGE "nn.conv2d_transpose(x, weights(4,3,3,4), strides=2, padding=1)",
     "transpose(strided_slice(strided_slice(reshape(transpose(reshape(nn.conv2d(...)))))))"},
    {"fold-scales-backward", IMAGE "multiply(add(" CONV("x") ", " PER_CHANNEL "), " PER_CHANNEL ")",
     "add(nn.conv2d($x, #w), #bias)"},
    {"fold-scales-backward", IMAGE "multiply(nn.relu(" CONV("x") "), " POSITIVE ")",
     "nn.relu(nn.conv2d($x, #w))"},
    {"fold-scales-backward", IMAGE "multiply(nn.relu(" CONV("x") "), -2)", UNCHANGED},
    {"fold-scales-backward", IMAGE "multiply(" CONV("x") ", inf)", UNCHANGED},
    {"fold-scales-backward", IMAGE "y = " CONV("x") "; add(multiply(y, 2), y)", UNCHANGED},
    {"fold-scales-forward", IMAGE CONV("nn.relu(add(multiply(abs(x), " POSITIVE "), 3))"),
     "nn.conv2d(nn.relu(add(abs($x), #shift)), #w)"},
    {"fold-scales-forward", "nn.dense(multiply(abs(input(2,5)), weights(5)), weights(3,5))",
     "nn.dense(abs($x), #w)"},
    {"fold-scales-forward", IMAGE CONV("add(multiply(x, 0), 3)"), UNCHANGED},
    {"convert-layout",
     IMAGE
     "nn.max_pool2d(nn.pad(nn.relu(" CONV("x") "), pad_width=[0,0,1,0,0,2,0,0]), pool_size=[2,2])",
     "transpose(nn.max_pool2d(nn.pad(nn.relu(nn.conv2d(transpose($x), #w)))))"},
    {"convert-layout",
     IMAGE CONV("image.resize2d(nn.prelu(" CONV("x") ", weights(4)), size=[9,12])"),
     "transpose(nn.conv2d(image.resize2d(nn.prelu(nn.conv2d(...), #slope)), #w))"},
    {"convert-layout", IMAGE "transpose(reshape(" CONV("x") ", newshape=[1,4,36]), axes=[0,2,1])",
     "reshape(nn.conv2d(...))"},
    {"convert-layout",
     IMAGE "y = transpose(reshape(" CONV("x") ", newshape=[1,2,2,6,6]), axes=[0,2,1,3,4]);" CONV(
         "reshape(y, newshape=[1,4,6,6])"),
     "transpose(nn.conv2d(reshape(transpose(reshape(nn.conv2d(...)))), #w))"},
    {"convert-layout", "add(input(3,2), transpose(input(2,3)))", "add($a, transpose($b))"},
    {"alter-layout",
     "nn.dense(reshape(transpose(abs(input(2,3,4,5)), axes=[0,3,1,2]), newshape=[2,60]), "
     "weights(7,60))",
     "nn.dense(reshape(abs($x)), #w)"},
    {"alter-layout", "x = abs(input(2,3,4)); nn.batch_matmul(x, transpose(x, axes=[0,2,1]))",
     "nn.batch_matmul($x, $x)"},
    {"pool-first",
     IMAGE "nn.avg_pool2d(add(nn.conv2d(x, weights(4,4,1,1)), " PER_CHANNEL "), pool_size=[2,2],"
           "strides=2)",
     "add(nn.conv2d(nn.avg_pool2d($x), #w), #b)"},
    {"pool-first",
     IMAGE "nn.avg_pool2d(nn.conv2d(x, weights(4,4,1,1)), pool_size=[3,3], strides=2, padding=1)",
     UNCHANGED},
    {"pool-first",
     "nn.avg_pool2d(add(nn.conv2d(input(1,4,6,6), weights(4,4,1,1)), " PER_CHANNEL "),"
     "pool_size=[2,2], strides=3, ceil_mode=1)",
     UNCHANGED},
    {"pool-first", IMAGE "nn.avg_pool2d(" CONV("x") ", pool_size=[2,2], strides=2)", UNCHANGED},
    {"sink-reshapes",
     "nn.relu(add(reshape(nn.dense(input(6,4), weights(5,4)), newshape=[2,3,5]), weights(5)))",
     "reshape(nn.relu(add(nn.dense(...), #bias)))"},
    {"sink-reshapes",
     "add(reshape(nn.dense(input(6,4), weights(5,4)), newshape=[2,3,5]), weights(3,1))", UNCHANGED},
    {"sink-reshapes",
     "reshape(nn.softmax(reshape(abs(input(6,4)), newshape=[2,3,4])), newshape=[6,4])",
     "nn.softmax(abs($x))"},
    {"combine-parallel-conv",
     IMAGE "subtract(nn.relu(add(" CONV("x") ", 1)), nn.relu(add(" CONV("x") ", " PER_CHANNEL ")))",
     "subtract(strided_slice($y=nn.relu(add(nn.conv2d(...), #bias))), strided_slice($y))"},
    {"combine-parallel-conv", IMAGE "add(" CONV("x") ", nn.conv2d(x, weights(4,4,1,1)))",
     UNCHANGED},
    {"combine-parallel-dense",
     "x = input(2,5); concatenate(abs(nn.dense(x, weights(3,5))), nn.dense(x, weights(7,5)), "
     "axis=1)",
     "concatenate(abs(strided_slice($y=nn.dense(...))), strided_slice($y))"},
    {"recognize-rms-norm",
     "x = input(2,3,9); power = add(mean(multiply(x, x), axis=-1, keepdims=1), 0.25);"
     "multiply(multiply(x, divide(1, sqrt(power))), weights(9))",
     "nn.rms_norm($x, #gamma)"},
    {"recognize-rms-norm",
     "x = input(9,9); power = add(mean(multiply(x, x), axis=0, keepdims=1), 0.25);"
     "multiply(multiply(x, rsqrt(power)), weights(9))",
     UNCHANGED},
    {"recognize-attention", ATTEND("add(input(5), divide(" SCORES ", 8))"),
     "nn.attention($q, $k, $v, $mask)"},
    {"recognize-attention", ATTEND("multiply(tanh(divide(" SCORES ", 7)), 3)"),
     "nn.attention($q, $k, $v)"},
    {"recognize-attention",
     ATTEND("divide(where(less(input(3,5), 0), -4, add(" SCORES ", input(6,1,5))), 2)"),
     "nn.attention($q, $k, $v, multiply(...), reshape(logical_not(...)))"},
    {"recognize-attention",
     "s = add(reshape(" SCORES
     ", newshape=[2,3,3,5]), input(2,1,1,5));" WEIGH("reshape(nn.softmax(s), newshape=[6,3,5])"),
     "reshape(nn.attention(...))"},
    {"recognize-attention",
     "p = nn.softmax(add(" SCORES ", log(nn.relu(input(3,1)))));" WEIGH("where(isnan(p), 0, p)"),
     "nn.attention(...)"},
    {"recognize-attention",
     ATTEND("nn.batch_matmul(multiply(input(1,3,4), 0.5), "
            "transpose(multiply(input(5,6,4), 0.5), axes=[1,0,2]), "
            "transpose_b=1)"),
     "nn.attention(broadcast_to($q), transpose($k), $v)"},
    {"simplify-attention",
     "k = reshape(broadcast_to(reshape(input(1,2,5,4), newshape=[1,2,1,5,4]), shape=[1,2,3,5,4]), "
     "newshape=[1,6,5,4]);"
     "nn.attention(input(1,6,3,4), transpose(k, axes=[0,1,3,2]), k, transpose_keys=1)",
     "nn.attention($q, $k, $k)"},
    {"simplify-attention",
     "k = broadcast_to(input(2,2,1,5,4,dtype=float16), shape=[2,2,3,5,4]);"
     "k = reshape(cast(reshape(k, newshape=[2,6,5,4]), dtype=float32), newshape=[12,5,4]);"
     "nn.attention(input(12,3,4), k, k)",
     "nn.attention($q, reshape($k), reshape($k))"},
    {"simplify-attention",
     "k = reshape(broadcast_to(input(2,1,5,4), shape=[2,3,5,4]), newshape=[3,2,5,4]);"
     "nn.attention(input(3,2,3,4), k, k)",
     UNCHANGED},
    {"simplify-attention",
     "seen = less_equal(iota(count=300), reshape(cast(abs(input(3)), dtype=int64), "
     "newshape=[3,1]));"
     "mask = where(logical_and(seen, less(input(300), 3)), 0, -3e38);"
     "nn.attention(input(3,4), input(300,4), input(300,2), mask, scale=0.125)",
     "nn.attention($q, $k, $v, reshape(cast(...)), less(...))"},
    {"simplify-attention",
     "nn.attention(input(3,4), input(5,4), input(5,2), where(less(input(3,5), 0), 0, -10))",
     UNCHANGED},
    {"recognize-attention", WEIGH("nn.softmax(" SCORES ", axis=1)"), UNCHANGED},
    {"recognize-attention", ATTEND("tanh(add(" SCORES ", input(5)))"), UNCHANGED},
    {"recognize-attention", "p = nn.softmax(" SCORES "); " WEIGH("p") "; abs(p)", UNCHANGED},
    {"fast-math", IMAGE "divide(x, 3)", "multiply($x, #third)"},
    {"fast-math", IMAGE "floor(abs(divide(x, 3)))", UNCHANGED},
};

// The passes of level 0, which no switch is needed for.
static const struct {
  const char *before, *after;
} always[] = {
    {"x = input(8,dtype=float16); sqrt(reshape(multiply(x, x), newshape=[2,4]))",
     "cast(sqrt(reshape(multiply(cast($x), cast($x)))))"},
    {"take(weights(9,4,dtype=float16), input(3,dtype=int32), axis=0)", "take(#table, $rows)"},
    {"concatenate(input(3,dtype=float16), abs(input(2,dtype=float16)))",
     "concatenate($past, cast(abs(cast($x))))"},
    {"sum(abs(input(2,2,4099)), axis=[0,2])", "reshape(sum(...))"},
    {"mean(abs(input(5000,2)), axis=0)", "reshape(divide(reshape(sum(...)), #count))"},
    {"mean(input(2,5000), axis=-1, keepdims=1)", "mean($x)"},
    {"nn.global_avg_pool2d(input(1,2,64,64))", "nn.global_avg_pool2d($x)"},
    {"nn.dense(input(2,1,32771), weights(3,32771))", "reshape(sum(...))"},
    {"nn.batch_matmul(input(2,33000,2), input(1,33000,3), transpose_a=1)", "reshape(sum(...))"},
    {"nn.batch_matmul(nn.softmax(input(1,1,66000)), input(1,66000,2))",
     "nn.batch_matmul(nn.softmax($scores), $values)"},
    {"nn.layer_norm(input(4100,2), weights(4100), weights(4100), axis=0)",
     "add(multiply(divide(...), #gamma), #beta)"},
};

START_TEST(precision_is_kept) {
  td_graph *graph = td_test_graph(always[_i].before);
  const td_tensor *inputs = td_test_graph_inputs(graph);
  td_tensor want = td_evaluate_graph(graph, inputs);
  ck_assert_ok(td_run_passes(graph, &(td_pass_options){0}));
  td_match match;
  ck_assert_msg(td_matches(graph->outputs.items[0].value, always[_i].after, &match), "%s",
                td_test_graph_text(graph));
  td_tensor got = td_evaluate_graph(graph, inputs);
  td_assert_close(&got, &want, 1e-3);
}
END_TEST

START_TEST(changes_the_graph_and_not_its_result) {
  td_graph *graph = td_test_graph(rewrites[_i].before);
  const td_tensor *inputs = td_test_graph_inputs(graph);
  td_tensor want = td_evaluate_graph(graph, inputs);
  const char *before = td_test_graph_text(graph), *pass = rewrites[_i].pass,
             *widening = "widen-float16";
  ck_assert_ok(
      td_run_passes(graph, &(td_pass_options){.enabled = {&pass, 1}, .disabled = {&widening, 1}}));

  const char *after = td_test_graph_text(graph);
  td_match match;
  if (rewrites[_i].after == UNCHANGED) ck_assert_str_eq(after, before);
  else
    ck_assert_msg(strcmp(after, before) != 0 &&
                      td_matches(graph->outputs.items[0].value, rewrites[_i].after, &match),
                  "%s gave\n%s", pass, after);
  td_tensor got = td_evaluate_graph(graph, inputs);
  td_assert_close(&got, &want, 1e-5);
}
END_TEST

static const struct {
  const char *pattern;
  size_t operators; // that it matches in nn.relu(add(x, x)); 0 if it does not
} patterns[] = {
    {"nn.relu(add($x, $x))", 2},
    {"nn.relu(add($x, #c))", 0},
    {"nn.relu(add($x))", 0},
    {"clip|nn.relu(...)", 1},
    {"clip?(nn.relu?(add?(add($x, ...), #absent)))", 2},
    {"nn.re($x)", 0},
};

START_TEST(patterns_match) {
  td_value root = td_test_graph("x = input(2); nn.relu(add(x, x))")->outputs.items[0].value;
  td_match match;
  ck_assert_uint_eq(td_matches(root, patterns[_i].pattern, &match) ? match.operator_count : 0,
                    patterns[_i].operators);
}
END_TEST

START_TEST(a_stale_type_is_caught) {
  td_graph *graph = td_test_graph("abs(input(2))");
  ((struct td_graph_node *)graph->outputs.items[0].value)->shape.dims[0] = TD_SIZE(3);
  ck_assert_fails(td_run_passes(graph, &(td_pass_options){0}),
                  "infer-types: abs is recorded as float32[3]");
}
END_TEST

static const struct {
  const char *graph;
  size_t kernels; // views included
} fusions[] = {
    {SPELLED_OUT_LAYER_NORM, 1},
    {"x = input(2,5,8); d = nn.dense(reshape(x, newshape=[10,8]), weights(8,8));"
     "h = add(reshape(d, newshape=[2,5,8]), weights(8));"
     "add(x, multiply(multiply(h, 0.5), add(erf(divide(h, 1.4142135)), 1)))",
     3},
};

START_TEST(the_pipeline_leaves_few_kernels) {
  td_graph *graph = td_test_graph(fusions[_i].graph);
  const td_tensor *inputs = td_test_graph_inputs(graph);
  td_tensor want = td_evaluate_graph(graph, inputs), got = td_run_graph(graph, "cpu", 3, inputs);
  td_assert_close(&got, &want, 1e-5);
  size_t kernels = td_fuse_operators(graph, true).count;
  ck_assert_msg(kernels <= fusions[_i].kernels, "%zu kernels:\n%s", kernels,
                td_test_graph_text(graph));
}
END_TEST

TD_SUITE("graph-passes") {
  TD_TEST_EACH(changes_the_graph_and_not_its_result, TD_COUNT(rewrites));
  TD_TEST_EACH(precision_is_kept, TD_COUNT(always));
  TD_TEST_EACH(patterns_match, TD_COUNT(patterns));
  TD_TEST(a_stale_type_is_caught);
  TD_TEST_EACH(the_pipeline_leaves_few_kernels, TD_COUNT(fusions));
}

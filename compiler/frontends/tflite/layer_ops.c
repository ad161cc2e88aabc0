// Layers that normalise or resize.
#include <float.h>
#include <math.h>

#include "base/text.h"
#include "compiler/frontends/tflite/quantized.h"
#include "compiler/graph/constants.h"

enum { MAX_STEPS_FROM_PRODUCT = 10 };

static int count_long_axes(td_value x) {
  int count = 0;
  for (int i = 0; i < x->shape.rank; i++) count += !td_size_is(x->shape.dims[i], 1);
  return count;
}

static bool follows_product(td_value x, int steps) {
  bool follows = td_is_op(x, "nn.batch_matmul");
  for (size_t i = 0; steps && i < x->inputs.count && i < 2 && !follows; i++)
    follows = follows_product(x->inputs.items[i], steps - 1);
  return follows;
}

// LiteRT's ADD stops at the lowest finite number, so a row that is all masked by minus infinity, as
// left padding makes, gets equal weights and not NaN. Limiting the mask, and not the sum, leaves
// attention in the form that is recognised.
static td_value with_finite_mask(td_graph *graph, td_value x) {
  if (!td_is_op(x, "add") || !td_dtype_equal(x->type, TD_F32)) return x;
  const td_value *terms = x->inputs.items;
  int fewer = count_long_axes(terms[0]) - count_long_axes(terms[1]), mask = fewer >= 0;
  if (!fewer && !follows_product(terms[0], MAX_STEPS_FROM_PRODUCT))
    return td_number_op(graph, "maximum", x, -FLT_MAX);
  return td_plus(graph, terms[!mask], td_number_op(graph, "maximum", terms[mask], -FLT_MAX));
}

static td_value softmax(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value x = with_finite_mask(graph, call->inputs.items[0]);
  double beta = td_tflite_real(call, "beta", td_streq(call->op->core, "nn.softmax") ? 0 : 1);
  if (beta != 1) x = td_binary_op(graph, "multiply", x, td_scalar_like(graph, x, beta));
  return td_apply(graph, call->op->core, TD_VALUES(x), TD_ATTRS(TD_INT("axis", -1)));
}

static td_value l2_normalize(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  td_value squares = td_apply(graph, "sum", TD_VALUES(td_binary_op(graph, "multiply", x, x)),
                              TD_ATTRS(TD_INT("axis", -1), TD_INT("keepdims", 1)));
  td_value length = td_clip(graph, td_unary_op(graph, "sqrt", squares), 1e-6, INFINITY);
  return td_tflite_activate(call, td_binary_op(graph, "divide", x, length));
}

// The core operator divides alpha by the window's size.
static td_value normalize_response(const td_tflite_call *call) {
  int64_t size = 2 * td_tflite_int(call, "radius", 0) + 1;
  return td_apply(call->graph, "nn.lrn", TD_VALUES(call->inputs.items[0]),
                  TD_ATTRS(TD_INT("axis", -1), TD_INT("size", size),
                           TD_REAL("bias", td_tflite_real(call, "bias", 0)),
                           TD_REAL("alpha", td_tflite_real(call, "alpha", 0) * (double)size),
                           TD_REAL("beta", td_tflite_real(call, "beta", 0))));
}

static td_value resize_bilinear(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  bool aligns = td_tflite_int(call, "align_corners", 0);
  const char *mapping = td_tflite_int(call, "half_pixel_centers", 0) ? "half_pixel"
                        : aligns                                     ? "align_corners"
                                                                     : "asymmetric";
  td_dtype real = td_is_float(x->type) ? x->type : TD_F32;
  td_value resized =
      td_apply(call->graph, "image.resize2d", TD_VALUES(x),
               TD_ATTRS(TD_SIZES("size", 2, td_tflite_sizes(call, 1, 2)), TD_TEXT("layout", "NHWC"),
                        TD_TEXT("coordinate_transformation_mode", mapping),
                        TD_TEXT("out_dtype", td_dtype_name(real))));
  return td_cast_to(call->graph,
                    td_is_float(x->type) ? resized : td_unary_op(call->graph, "round", resized),
                    x->type);
}

// Which pixel is nearest depends on float32's rounding, so this takes the same steps as LiteRT.
static td_value resize_nearest(const td_tflite_call *call) {
  enum { MAX_SIZE = 1 << 20 };
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  const td_size *sizes = td_tflite_sizes(call, 1, 2);
  bool aligns = td_tflite_int(call, "align_corners", 0);
  float offset = td_tflite_int(call, "half_pixel_centers", 0) ? 0.5f : 0;
  if (!td_tflite_check_rank(call, 0, 4)) return x;
  for (int axis = 1; axis <= 2; axis++) {
    td_size size = sizes[axis - 1];
    if (!td_require_at_most(1, size) || !td_require_at_most(size, MAX_SIZE))
      return td_graph_fail(graph, TD_INVALID, "a size of %s is out of range",
                           td_size_format(size).text);
    td_size trimmed = td_size_min(td_size_sub(size, 1), aligns);
    td_value places = td_cast_to(graph, td_iota(graph, size), TD_F32),
             step =
                 td_size_op(graph, "divide",
                            td_size_like(graph, places, td_size_sub(x->shape.dims[axis], trimmed)),
                            td_size_sub(size, trimmed));
    places = td_times(graph, td_number_op(graph, "add", places, offset), step);
    td_value sources =
        td_cast_to(graph, td_unary_op(graph, aligns ? "round" : "floor", places), TD_I64);
    x = td_apply(graph, "take",
                 TD_VALUES(x, sources->is_constant ? td_fold(graph, sources) : sources),
                 TD_ATTRS(TD_INT("axis", axis)));
  }
  return x;
}

const td_tflite_op td_tflite_layer_ops[] = {
    {"L2_NORMALIZATION", 1, l2_normalize, td_tflite_in_float},
    {"LOCAL_RESPONSE_NORMALIZATION", 1, normalize_response, td_tflite_in_float},
    {"LOG_SOFTMAX", 1, softmax, td_tflite_in_float, "nn.log_softmax"},
    {"RESIZE_BILINEAR", 2, resize_bilinear},
    {"RESIZE_NEAREST_NEIGHBOR", 2, resize_nearest},
    {"SOFTMAX", 1, softmax, td_tflite_in_float, "nn.softmax"},
    {0},
};

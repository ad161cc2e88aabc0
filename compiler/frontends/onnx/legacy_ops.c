// The first forms of operators that changed by opset 7, each put in the terms of a later form; and
// the experimental operators that ONNX withdrew, which old models still have.
#include <ctype.h>

#include "compiler/frontends/onnx/node.h"

enum { MODERN = 9 };

static td_value as_modern(const td_onnx_call *call, td_values inputs) {
  return td_onnx_import_as(call, call->node->op, MODERN, inputs);
}

// Input 1, shaped so that its axes meet those of input 0 from `axis` on.
static td_value aligned_at(const td_onnx_call *call, int64_t axis) {
  td_value x = call->inputs.items[1];
  int rank = call->inputs.items[0]->shape.rank;
  td_dims shape = x->shape;
  if (td_dims_are_single(&shape)) return td_reshape(call->graph, x, (td_dims){0});
  for (int end = td_onnx_axis(call, axis, rank) + shape.rank; end < rank; end++)
    shape.dims[shape.rank++] = TD_SIZE(1);
  return td_reshape(call->graph, x, shape);
}

static td_value broadcasting(const td_onnx_call *call) {
  bool has_axis = td_onnx_find_attr(call, "axis"), broadcasts = td_onnx_int(call, "broadcast", 0);
  td_value b = has_axis && broadcasts ? aligned_at(call, td_onnx_int(call, "axis", 0))
                                      : call->inputs.items[1];
  return as_modern(call, TD_VALUES(call->inputs.items[0], b));
}

// A vector of slopes has one for each channel.
static td_value prelu(const td_onnx_call *call) {
  td_value x = call->inputs.items[0], slopes = call->inputs.items[1];
  bool by_channel = slopes->shape.rank == 1 && x->shape.rank > 2 &&
                    !td_dims_are_single(&slopes->shape) &&
                    td_assume_equal(slopes->shape.dims[0], x->shape.dims[1]);
  return as_modern(call, TD_VALUES(x, by_channel ? aligned_at(call, 1) : slopes));
}

static td_value cast(const td_onnx_call *call) {
  const char *name = td_onnx_text(call, "to", "");
  char *lower = td_arena_strdup(call->graph->arena, name);
  for (char *c = lower; *c; c++) *c = (char)tolower((unsigned char)*c);
  td_dtype type = td_streq(lower, "float") ? TD_F32 : TD_F64;
  if (!td_streq(lower, "float") && !td_streq(lower, "double") &&
      !td_dtype_parse_in(TD_NAMING_TVM, lower, &type))
    return td_graph_fail(call->graph, TD_UNSUPPORTED, "the element type %s is not supported", name);
  return td_cast_to(call->graph, call->inputs.items[0], type);
}

static td_value reshape(const td_onnx_call *call) {
  td_ints dims;
  if (!td_onnx_list(call, "shape", SIZE_MAX, &dims))
    return td_graph_fail(call->graph, TD_INVALID, "shape is missing");
  return as_modern(
      call, TD_VALUES(call->inputs.items[0], td_int_vector(call->graph, dims.count, dims.items)));
}

static td_value tile(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  td_size repeats[TD_MAX_RANK];
  for (int i = 0; i < TD_MAX_RANK; i++) repeats[i] = TD_SIZE(1);
  int axis = td_onnx_axis(call, td_onnx_int_input(call, 2, 0), x->shape.rank);
  repeats[axis] = td_onnx_size_input(call, 1, TD_SIZE(1));
  return as_modern(call, TD_VALUES(x, td_size_vector(call->graph, (size_t)x->shape.rank, repeats)));
}

static td_value upsample(const td_onnx_call *call) {
  float *scales = TD_NEW_ARRAY(call->graph->arena, float, 4);
  scales[0] = scales[1] = 1;
  scales[2] = (float)td_onnx_real(call, "height_scale", 0);
  scales[3] = (float)td_onnx_real(call, "width_scale", 0);
  return as_modern(
      call, TD_VALUES(call->inputs.items[0],
                      td_literal(call->graph, &(td_tensor){NULL, TD_F32, TD_SHAPE(4), scales})));
}

static td_value affine_of(const td_onnx_call *call, const char *factor, double offset) {
  td_value y = td_scaled(call->graph, call->inputs.items[0], td_onnx_real(call, factor, 1));
  return td_number_op(call->graph, "add", y, offset);
}

static td_value affine(const td_onnx_call *call) {
  return affine_of(call, "alpha", td_onnx_real(call, "beta", 0));
}

static td_value scale(const td_onnx_call *call) { return affine_of(call, "scale", 0); }

static td_value image_scaler(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value y = scale(call), biases = td_onnx_reals(call, "bias");
  if (!biases || !td_onnx_has_rank(call, 0, 4, 4)) return y;
  return td_plus(graph, y, td_along_axis(graph, td_cast_to(graph, biases, y->type), 1, 4));
}

// alpha * f(beta * x), where `core` names f.
static td_value scaled_activation(const td_onnx_call *call) {
  td_value y = td_onnx_import_as(call, call->core, MODERN, TD_VALUES(affine_of(call, "beta", 0)));
  return td_scaled(call->graph, y, td_onnx_real(call, "alpha", 1));
}

// The borders are left, top, right and bottom. A height and a width replace the last two.
static td_value crop(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  td_ints borders, sizes;
  td_onnx_list(call, "border", SIZE_MAX, &borders);
  td_onnx_list(call, "scale", SIZE_MAX, &sizes);
  if (!td_onnx_has_rank(call, 0, 4, 4)) return x;
  if (borders.count != 4 || (sizes.count && sizes.count != 2))
    return td_graph_fail(call->graph, TD_INVALID, "border must have 4 items, and scale 2");
  for (int i = 0; i < 2; i++) {
    int64_t before = borders.items[1 - i], after = borders.items[3 - i];
    td_size extent = x->shape.dims[2 + i],
            end = sizes.count ? td_size_add(before, sizes.items[i]) : td_size_sub(extent, after);
    if (before < 0 || after < 0 || !td_require_at_most(after, extent) ||
        !td_require_at_most(before, end) || !td_require_at_most(end, extent))
      return td_graph_fail(call->graph, TD_INVALID, "the crop is outside the image");
    x = td_slice(call->graph, x, 2 + i, TD_SIZE(before), end);
  }
  return x;
}

static td_value dynamic_slice(const td_onnx_call *call) {
  return td_onnx_import_as(call, "Slice", 10, call->inputs);
}

const td_onnx_op td_onnx_legacy_ops[] = {
    {"Add", 1, 2, broadcasting},
    {"Sub", 1, 2, broadcasting},
    {"Mul", 1, 2, broadcasting},
    {"Div", 1, 2, broadcasting},
    {"Pow", 1, 2, broadcasting},
    {"Equal", 1, 2, broadcasting},
    {"Less", 1, 2, broadcasting},
    {"Greater", 1, 2, broadcasting},
    {"And", 1, 2, broadcasting},
    {"Or", 1, 2, broadcasting},
    {"Xor", 1, 2, broadcasting},
    {"PRelu", 1, 2, prelu},
    {"Cast", 1, 1, cast},
    {"Reshape", 1, 1, reshape},
    {"Tile", 1, 3, tile, .deciding = 1 << 2, .sizing = 1 << 1},
    {"Upsample", 1, 1, upsample},
    {"Affine", 1, 1, affine},
    {"Scale", 1, 1, scale},
    {"ImageScaler", 1, 1, image_scaler},
    {"ScaledTanh", 1, 1, scaled_activation, "Tanh"},
    {"ParametricSoftplus", 1, 1, scaled_activation, "Softplus"},
    {"Crop", 1, 1, crop},
    {"DynamicSlice", 1, 3, dynamic_slice, .deciding = 1 << 3, .sizing = 3 << 1},
    {0},
};

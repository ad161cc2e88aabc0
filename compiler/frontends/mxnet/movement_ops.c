// Operators that change shapes, or join and repeat tensors.
#include "compiler/frontends/mxnet/operators.h"
#include "compiler/frontends/open_extents.h"

static td_dims reversed(td_dims shape) {
  td_dims result = {shape.rank};
  for (int i = 0; i < shape.rank; i++) result.dims[i] = shape.dims[shape.rank - 1 - i];
  return result;
}

// The oldest way to say it, in which 0 is the extent to work out.
static td_value reshape_to_target(const td_relay_call *call) {
  td_dims shape = td_dims_of(td_relay_shape(call, "target_shape"));
  if (!shape.rank) return td_relay_fail(call, "shape is missing");
  for (int i = 0; i < shape.rank; i++)
    if (td_size_is(shape.dims[i], 0)) shape.dims[i] = TD_SIZE(-1);
  if (td_relay_int(call, "keep_highest", 0)) shape.dims[0] = call->x->shape.dims[0];
  if (!td_require_open_shape(&shape)) return td_relay_fail(call, "target_shape is not a shape");
  return td_reshape(call->graph, call->x, td_close_shape(shape, &call->x->shape));
}

// The core operator has the same codes. In reverse, it is asked about the mirrored shape.
static td_value reshape(const td_relay_call *call) {
  td_graph *graph = call->graph;
  td_attr codes = td_relay_ints(call, "shape");
  if (!codes.count) return reshape_to_target(call);
  bool reverses = td_relay_int(call, "reverse", 0);
  int64_t *items = TD_NEW_ARRAY(graph->arena, int64_t, codes.count);
  for (size_t i = 0; i < codes.count; i++)
    items[i] = codes.ints[reverses ? codes.count - 1 - i : i];
  td_value x = reverses ? td_reshape(graph, call->x, reversed(call->x->shape)) : call->x;
  td_dims shape =
      td_apply(graph, "reshape", TD_VALUES(x), TD_ATTRS(TD_INTS("newshape", codes.count, items)))
          ->shape;
  return td_reshape(graph, call->x, reverses ? reversed(shape) : shape);
}

static td_value swap_axes(const td_relay_call *call) {
  int first = td_relay_axis(call, td_relay_int(call, "dim1", 0)),
      second = td_relay_axis(call, td_relay_int(call, "dim2", 0));
  int64_t order[TD_MAX_RANK];
  for (int i = 0; i < TD_MAX_RANK; i++) order[i] = i == first ? second : i == second ? first : i;
  return td_transpose(call->graph, call->x, order);
}

static td_value concat(const td_relay_call *call) {
  td_values parts = {0};
  for (size_t i = 0; i < call->operands.count; i++)
    TD_PUSH(call->graph->arena, &parts, td_mxnet_weight(call, i));
  return td_concatenate(call->graph, parts, td_relay_axis(call, td_relay_int(call, "dim", 1)));
}

static td_value repeat(const td_relay_call *call) {
  td_graph *graph = call->graph;
  bool has_axis = td_find_attr(&call->attrs, "axis");
  td_value x = has_axis ? call->x : td_flatten(graph, call->x);
  return td_mxnet_by_relay(graph, "repeat", TD_VALUES(x),
                           TD_ATTRS(TD_INT("repeats", td_mxnet_required_int(call, "repeats")),
                                    TD_INT("axis", td_relay_int(call, "axis", 0))));
}

static td_value reverse(const td_relay_call *call) {
  td_shape axes = td_relay_shape(call, "axis");
  td_value x = call->x;
  for (int i = 0; i < axes.rank; i++)
    x = td_mxnet_by_relay(call->graph, "reverse", TD_VALUES(x),
                          TD_ATTRS(TD_INT("axis", axes.dims[i])));
  return x;
}

static td_value pad(const td_relay_call *call) {
  td_attr widths = td_relay_ints(call, "pad_width");
  if (widths.count != 2 * (size_t)call->x->shape.rank || !widths.count)
    return td_relay_fail(call, "pad_width must have two items for each axis of %s",
                         td_dims_format(&call->x->shape).text);
  td_value fill = td_scalar_like(call->graph, call->x, td_relay_real(call, "constant_value", 0));
  return td_apply(call->graph, "nn.pad", TD_VALUES(call->x, fill),
                  TD_ATTRS(widths, TD_TEXT("pad_mode", td_relay_text(call, "mode", "constant"))));
}

// An extent of 0 keeps the operand's.
static td_value broadcast_to(const td_relay_call *call) {
  td_dims shape = td_dims_of(td_relay_shape(call, "shape"));
  if (!td_mxnet_has_rank(call, call->x, shape.rank, shape.rank)) return call->x;
  for (int i = 0; i < shape.rank; i++)
    if (td_size_is(shape.dims[i], 0)) shape.dims[i] = call->x->shape.dims[i];
  return td_broadcast_to(call->graph, call->x, shape);
}

static td_value broadcast_axis(const td_relay_call *call) {
  td_shape axes = td_relay_shape(call, "axis"), sizes = td_relay_shape(call, "size");
  if (axes.rank != sizes.rank) return td_relay_fail(call, "axis and size must be equally long");
  td_dims shape = call->x->shape;
  for (int i = 0; i < axes.rank; i++)
    shape.dims[td_relay_axis(call, axes.dims[i])] = TD_SIZE(sizes.dims[i]);
  return td_broadcast_to(call->graph, call->x, shape);
}

static td_value broadcast_like(const td_relay_call *call) {
  td_relay_call of_model = *call;
  of_model.x = call->operands.items[1];
  td_shape own = td_relay_shape(call, "lhs_axes"), other = td_relay_shape(call, "rhs_axes");
  if (own.rank != other.rank)
    return td_relay_fail(call, "lhs_axes and rhs_axes must be equally long");
  td_dims shape = own.rank ? call->x->shape : of_model.x->shape;
  for (int i = 0; i < own.rank; i++)
    shape.dims[td_relay_axis(call, own.dims[i])] =
        of_model.x->shape.dims[td_relay_axis(&of_model, other.dims[i])];
  return td_broadcast_to(call->graph, call->x, shape);
}

const td_mxnet_op td_mxnet_movement_ops[] = {
    {{"Reshape", 1, reshape}, "shape reverse target_shape keep_highest"},
    {{"reshape_like", 2, .core = "reshape_like"}, "lhs_begin lhs_end rhs_begin rhs_end"},
    {{"Flatten", 1, .core = "nn.batch_flatten"}},
    {{"expand_dims", 1, .core = "expand_dims"}, "axis"},
    {{"squeeze", 1, .core = "squeeze"}, "axis"},
    {{"transpose", 1, .core = "transpose"}, "axes"},
    {{"SwapAxis", 1, swap_axes}, "dim1 dim2"},
    {{"depth_to_space", 1, .core = "nn.depth_to_space"}, "block_size"},
    {{"space_to_depth", 1, .core = "nn.space_to_depth"}, "block_size"},
    {{"Concat", 1, concat, .takes_more_operands = true}, "dim num_args"},
    {{"stack", 1, .core = "stack", .takes_more_operands = true}, "axis num_args"},
    {{"tile", 1, .core = "tile"}, "reps"},
    {{"repeat", 1, repeat}, "repeats axis"},
    {{"reverse", 1, reverse}, "axis"},
    {{"Pad", 1, pad}, "pad_width constant_value mode=constant|edge|reflect"},
    {{"broadcast_to", 1, broadcast_to}, "shape"},
    {{"broadcast_axis", 1, broadcast_axis}, "axis size"},
    {{"broadcast_like", 2, broadcast_like}, "lhs_axes rhs_axes"},
    {{0}},
};

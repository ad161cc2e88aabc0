// Relay's operators that make, cut and rearrange tensors, or work on each element.
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "base/text.h"
#include "compiler/frontends/relay/call.h"

enum { MAX_PARTS = 4096, MAX_RANGE = 1 << 24 };

static td_value identity(const td_relay_call *call) { return call->x; }

static td_value split(const td_relay_call *call) {
  int axis = td_relay_axis(call, td_relay_int(call, "axis", 0));
  td_attr cuts = td_relay_ints(call, "indices");
  td_size extent = call->x->shape.dims[axis], begin = {0};
  int64_t sections = td_relay_int(call, "sections", 0),
          parts = sections ? sections : (int64_t)cuts.count + 1;
  if (parts < 1 || parts > MAX_PARTS ||
      (sections && !td_require_equal(td_size_mod(extent, sections), 0)))
    return td_relay_fail(call, "%s items cannot be cut into %lld parts",
                         td_size_format(extent).text, (long long)parts);
  for (int64_t i = 0; i + 1 < parts; i++) {
    td_size end =
        sections ? td_size_add(begin, td_size_div(extent, sections)) : TD_SIZE(cuts.ints[i]);
    TD_PUSH(call->graph->arena, call->results, td_slice(call->graph, call->x, axis, begin, end));
    begin = end;
  }
  return td_slice(call->graph, call->x, axis, begin, extent);
}

static td_value number_of_type(td_graph *graph, td_dtype type, double number) {
  return td_scalar_like(graph, &(struct td_graph_node){.type = type}, number);
}

static td_value filled(const td_relay_call *call) {
  td_dtype type = td_relay_dtype(call, call->x ? call->x->type : TD_F32);
  td_value fill = call->x ? td_cast_to(call->graph, call->x, type)
                          : number_of_type(call->graph, type, call->op->number);
  return td_broadcast_to(call->graph, fill, td_dims_of(td_relay_shape(call, "shape")));
}

static td_value filled_like(const td_relay_call *call) {
  td_value fill = call->operands.count > 1
                      ? td_cast_to(call->graph, call->operands.items[1], call->x->type)
                      : td_scalar_like(call->graph, call->x, call->op->number);
  return td_broadcast_to(call->graph, fill, call->x->shape);
}

static td_value cast_like(const td_relay_call *call) {
  return td_cast_to(call->graph, call->x, call->operands.items[1]->type);
}

static td_value shape_of(const td_relay_call *call) {
  td_value dims = td_size_vector(call->graph, (size_t)call->x->shape.rank, call->x->shape.dims);
  return td_cast_to(call->graph, dims, td_relay_dtype(call, TD_I32));
}

static td_value size_of(const td_relay_call *call) {
  return td_cast_to(call->graph, td_size_scalar(call->graph, td_dims_elements(&call->x->shape)),
                    td_relay_dtype(call, TD_I32));
}

static td_value counting(const td_relay_call *call, double count, td_dtype type) {
  if (!(count >= 0 && count <= MAX_RANGE))
    return td_relay_fail(call, "it would count to %g, and the limit is %d", count, MAX_RANGE);
  return td_cast_to(
      call->graph,
      td_apply(call->graph, "iota", (td_values){0}, TD_ATTRS(TD_INT("count", (int64_t)count))),
      type);
}

static td_value arange(const td_relay_call *call) {
  td_graph *graph = call->graph;
  double start = td_constant_real(graph, call->x),
         stop = td_constant_real(graph, call->operands.items[1]),
         step = td_constant_real(graph, call->operands.items[2]);
  if (step == 0) return td_relay_fail(call, "the step is 0");
  td_value range =
      counting(call, fmax(ceil((stop - start) / step), 0), td_relay_dtype(call, call->x->type));
  range = td_binary_op(graph, "multiply", range, td_scalar_like(graph, range, step));
  return td_binary_op(graph, "add", range, td_scalar_like(graph, range, start));
}

static td_value with_new_axis(td_graph *graph, td_value x, int64_t axis) {
  return td_apply(graph, "expand_dims", TD_VALUES(x), TD_ATTRS(TD_INT("axis", axis)));
}

static td_value one_hot(const td_relay_call *call) {
  td_graph *graph = call->graph;
  int64_t axis = td_relay_int(call, "axis", -1);
  td_value indices = with_new_axis(graph, call->x, axis),
           classes = counting(call, (double)td_relay_int(call, "depth", -1), call->x->type);
  int rank = indices->shape.rank;
  classes = td_along_axis(graph, classes, (int)td_floor_mod(axis, rank), rank);
  td_value chosen = td_apply(graph, "where",
                             TD_VALUES(td_binary_op(graph, "equal", indices, classes),
                                       call->operands.items[1], call->operands.items[2]),
                             TD_NO_ATTRS);
  return td_cast_to(graph, chosen, td_relay_dtype(call, chosen->type));
}

static td_value repeat(const td_relay_call *call) {
  int axis = td_relay_axis(call, td_relay_int(call, "axis", 0));
  td_value spread = with_new_axis(call->graph, call->x, axis + 1);
  if (call->graph->error) return spread;
  td_dims copies = spread->shape, joined = call->x->shape;
  copies.dims[axis + 1] = TD_SIZE(td_relay_int(call, "repeats", 1));
  joined.dims[axis] = td_size_mul(joined.dims[axis], copies.dims[axis + 1]);
  return td_reshape(call->graph, td_broadcast_to(call->graph, spread, copies), joined);
}

static td_value reverse(const td_relay_call *call) {
  return td_apply(call->graph, "strided_slice", TD_VALUES(call->x),
                  TD_ATTRS(TD_INT("begin", -1), TD_INT("end", -TD_MAX_TENSOR_BYTES - 1),
                           TD_INT("strides", -1), TD_INT("axes", td_relay_int(call, "axis", 0))));
}

static td_value slice_like(const td_relay_call *call) {
  const td_dims *like = &call->operands.items[1]->shape;
  td_shape axes = td_relay_shape(call, "axes");
  td_value x = call->x;
  for (int i = 0; i < (axes.rank ? axes.rank : (int)td_min64(like->rank, x->shape.rank)); i++) {
    int axis = td_relay_axis(call, axes.rank ? axes.dims[i] : i);
    if (axis >= like->rank) return td_relay_fail(call, "the second operand has no axis %d", axis);
    x = td_slice(call->graph, x, axis, TD_SIZE(0), like->dims[axis]);
  }
  return x;
}

static int position_in(const td_relay_call *call, const char *name, const td_dims *shape,
                       int otherwise) {
  int64_t position = td_relay_int(call, name, otherwise);
  return (int)td_max64(0, td_min64(position < 0 ? position + shape->rank : position, shape->rank));
}

// Dimensions [lhs_begin, lhs_end) are replaced by the second operand's [rhs_begin, rhs_end).
static td_value reshape_like(const td_relay_call *call) {
  const td_dims *own = &call->x->shape, *like = &call->operands.items[1]->shape;
  const struct {
    const td_dims *from;
    int begin, end;
  } runs[] = {{own, 0, position_in(call, "lhs_begin", own, 0)},
              {like, position_in(call, "rhs_begin", like, 0),
               position_in(call, "rhs_end", like, like->rank)},
              {own, position_in(call, "lhs_end", own, own->rank), own->rank}};
  td_dims shape = {0};
  for (size_t run = 0; run < 3; run++)
    for (int i = runs[run].begin; i < runs[run].end; i++)
      td_graph_check(call->graph, td_dims_append(&shape, runs[run].from->dims[i]));
  return td_reshape(call->graph, call->x, shape);
}

static td_value layout_transform(const td_relay_call *call) {
  const char *from = td_relay_text(call, "src_layout", ""),
             *to = td_relay_text(call, "dst_layout", "");
  size_t rank = (size_t)call->x->shape.rank;
  if (strlen(from) != rank || strlen(to) != rank || strspn(to, from) != rank ||
      strspn(from, to) != rank)
    return td_relay_fail(call, "%s to %s is not supported: only a change of order is", from, to);
  int64_t order[TD_MAX_RANK];
  for (size_t i = 0; i < rank; i++) order[i] = strchr(from, to[i]) - from;
  return td_transpose(call->graph, call->x, order);
}

static td_value logarithm(const td_relay_call *call) {
  return td_binary_op(call->graph, "divide", td_unary_op(call->graph, "log", call->x),
                      td_scalar_like(call->graph, call->x, log(call->op->number)));
}

static td_value is_finite(const td_relay_call *call) {
  return td_binary_op(call->graph, "less", td_unary_op(call->graph, "abs", call->x),
                      td_scalar_like(call->graph, call->x, INFINITY));
}

static td_value truncated_quotient(const td_relay_call *call) {
  td_value quotient = td_binary_op(call->graph, "divide", call->x, call->operands.items[1]);
  return td_is_float(quotient->type) ? td_unary_op(call->graph, "trunc", quotient) : quotient;
}

static td_value running_total(const td_relay_call *call) {
  td_value x =
      td_find_attr(&call->attrs, "axis") ? call->x : td_reshape(call->graph, call->x, TD_DIMS(-1));
  return td_apply(call->graph, call->op->name, TD_VALUES(x), call->attrs);
}

static td_value values_at(const td_relay_call *call, td_value positions) {
  return td_apply(call->graph, "gather", TD_VALUES(call->x, positions),
                  TD_ATTRS(TD_INT("axis", td_relay_int(call, "axis", -1))));
}

static td_value sorted_positions(const td_relay_call *call, int64_t ascending, int64_t k) {
  int axis = td_relay_axis(call, td_relay_int(call, "axis", -1));
  return td_apply(call->graph, "argsort", TD_VALUES(call->x),
                  TD_ATTRS(TD_INT("axis", axis),
                           TD_ONE_SIZE("k", k < 1 ? call->x->shape.dims[axis] : TD_SIZE(k)),
                           TD_INT("is_ascend", td_relay_int(call, "is_ascend", ascending))));
}

static td_value sort(const td_relay_call *call) {
  return values_at(call, sorted_positions(call, 1, 0));
}

static td_value top_k(const td_relay_call *call) {
  const char *wanted = td_relay_text(call, "ret_type", "both");
  td_value positions = sorted_positions(call, 0, td_relay_int(call, "k", 1));
  if (td_streq(wanted, "values")) return values_at(call, positions);
  if (!td_relay_is_second(call, "ret_type", "both", "indices"))
    TD_PUSH(call->graph->arena, call->results, values_at(call, positions));
  return td_cast_to(call->graph, positions, td_relay_dtype(call, TD_I32));
}

const td_relay_op td_relay_tensor_ops[] = {
    {"annotation.cast_hint", 1, identity},
    {"annotation.stop_fusion", 1, identity},
    {"arange", 3, arange},
    {"cast_like", 2, cast_like},
    {"cumprod", 1, running_total},
    {"cumsum", 1, running_total},
    {"fast_erf", 1, .core = "erf"},
    {"fast_exp", 1, .core = "exp"},
    {"fast_tanh", 1, .core = "tanh"},
    {"full", 1, filled},
    {"full_like", 2, filled_like},
    {"isfinite", 1, is_finite},
    {"layout_transform", 1, layout_transform},
    {"log10", 1, logarithm, .number = 10},
    {"log2", 1, logarithm, .number = 2},
    {"ndarray_size", 1, size_of},
    {"one_hot", 3, one_hot},
    {"ones", 0, filled, .number = 1},
    {"ones_like", 1, filled_like, .number = 1},
    {"repeat", 1, repeat},
    {"reshape_like", 2, reshape_like},
    {"reverse", 1, reverse},
    {"shape_of", 1, shape_of},
    {"slice_like", 2, slice_like},
    {"sort", 1, sort},
    {"split", 1, split},
    {"topk", 1, top_k},
    {"trunc_divide", 2, truncated_quotient},
    {"trunc_mod", 2, .core = "mod"},
    {"zeros", 0, filled},
    {"zeros_like", 1, filled_like},
    {0},
};

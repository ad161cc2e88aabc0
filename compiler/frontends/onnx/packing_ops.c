// Pack and Unpack. Codes are the digits of groups, and the groups' bits are those of words, always
// with the least significant first.
#include "base/checked.h"
#include "compiler/frontends/onnx/node.h"

typedef struct {
  int64_t radix, group_size, group_bits;
  int axis;
} packing;

static bool read_packing(const td_onnx_call *call, td_dtype word, packing *out) {
  td_graph *graph = call->graph;
  *out = (packing){
      .axis = td_onnx_axis(call, td_onnx_int(call, "axis", -1), call->inputs.items[0]->shape.rank)};
  bool has_bits = td_onnx_find_attr(call, "bits");
  out->radix = has_bits ? INT64_C(1) << td_min64(td_onnx_size(call, "bits", 0), 9)
                        : td_onnx_size(call, "radix", 0);
  out->group_size = has_bits ? 1 : td_onnx_size(call, "group_size", 0);
  if (!td_dtype_equal(word, TD_U8) && !td_dtype_equal(word, TD_U32))
    return !td_graph_fail(graph, TD_INVALID, "words cannot be of %s", td_dtype_name(word));
  if (out->radix < 2 || out->radix > 256)
    return !td_graph_fail(graph, TD_INVALID, "a code must have 2 to 256 values");
  int64_t values = 1;
  for (int64_t i = 0; i < out->group_size; i++, values *= out->radix)
    if (values > INT64_MAX / out->radix)
      return !td_graph_fail(graph, TD_INVALID, "a group must fit in 63 bits");
  while ((values - 1) >> out->group_bits) out->group_bits++;
  return !graph->error;
}

static td_value place_values(td_graph *graph, int64_t radix, int64_t count) {
  int64_t powers[64] = {1};
  for (int64_t i = 1; i < count; i++) powers[i] = powers[i - 1] * radix;
  return td_int_vector(graph, (size_t)count, powers);
}

// Along the last axis, each number becomes `count` digits.
static td_value to_digits(td_graph *graph, td_value x, int64_t radix, int64_t count) {
  int rank = x->shape.rank;
  x = td_binary_op(graph, "floor_divide", td_merge_axes(graph, x, rank, rank),
                   place_values(graph, radix, count));
  return td_merge_axes(graph, td_number_op(graph, "floor_mod", x, (double)radix), rank - 1,
                       rank + 1);
}

// The reverse, making `numbers` of them. Missing digits are zeros, and further ones are dropped.
static td_value from_digits(td_graph *graph, td_value x, int64_t radix, int64_t count,
                            td_size numbers) {
  td_dims shape = x->shape;
  if (graph->error) return x;
  int last = shape.rank - 1;
  x = td_pad_axis(graph, x, last, TD_SIZE(0),
                  td_size_sub(td_size_mul(numbers, count), shape.dims[last]), 0);
  shape.dims[last] = numbers;
  td_graph_check(graph, td_dims_append(&shape, TD_SIZE(count)));
  x = td_times(graph, td_reshape(graph, x, shape), place_values(graph, radix, count));
  return td_apply(graph, "sum", TD_VALUES(x), TD_ATTRS(TD_INT("axis", -1)));
}

static td_size words_for(const packing *self, td_size groups, td_dtype word) {
  return td_size_ceil_div(td_size_mul(groups, self->group_bits), word.bits);
}

static td_value pack(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  td_dtype word = td_onnx_type(call, "output_type", TD_U8);
  packing self;
  if (!read_packing(call, word, &self)) return x;
  int last = x->shape.rank - 1;
  td_size groups = td_size_ceil_div(x->shape.dims[self.axis], self.group_size);
  x = td_cast_to(graph, td_move_axis(graph, x, self.axis, last), TD_I64);
  x = to_digits(graph, from_digits(graph, x, self.radix, self.group_size, groups), 2,
                self.group_bits);
  x = from_digits(graph, x, 2, word.bits, words_for(&self, groups, word));
  return td_move_axis(graph, td_cast_to(graph, x, word), last, self.axis);
}

static td_value unpack(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  td_dtype word = x->type;
  packing self;
  if (!read_packing(call, word, &self)) return x;
  int last = x->shape.rank - 1;
  td_size count = td_onnx_size_input(call, 1, TD_SIZE(0)), words = x->shape.dims[self.axis],
          groups = td_size_ceil_div(count, self.group_size);
  if (!td_require_at_most(0, count) || !td_require_equal(words_for(&self, groups, word), words))
    return td_graph_fail(graph, TD_INVALID, "%s words do not hold %s codes",
                         td_size_format(words).text, td_size_format(count).text);
  x = to_digits(graph, td_cast_to(graph, td_move_axis(graph, x, self.axis, last), TD_I64), 2,
                word.bits);
  x = to_digits(graph, from_digits(graph, x, 2, self.group_bits, groups), self.radix,
                self.group_size);
  return td_move_axis(graph, td_cast_to(graph, td_slice(graph, x, last, TD_SIZE(0), count), TD_U8),
                      last, self.axis);
}

const td_onnx_op td_onnx_packing_ops[] = {
    {"Pack", 29, 1, pack},
    {"Unpack", 29, 2, unpack, .sizing = 1 << 1},
    {0},
};

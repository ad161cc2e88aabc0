#include "compiler/graph/size_values.h"

#include "compiler/graph/elements.h"
#include "compiler/graph/rewrite.h"

enum { LIKELY_COUNT = 64 };

static td_value tensor_of_sizes(td_graph *graph, td_dtype type, td_dims shape,
                                const td_size *sizes) {
  size_t count = (size_t)td_size_value(td_dims_elements(&shape));
  td_tensor literal = {NULL, type, td_shape_of(&shape), TD_NEW_ARRAY(graph->arena, int64_t, count)};
  for (size_t i = 0; i < count; i++) {
    if (!td_size_is_fixed(sizes[i]))
      return td_apply(graph, "sizes", (td_values){0},
                      TD_ATTRS(TD_SIZES("values", count, sizes),
                               TD_SIZES("shape", shape.rank, shape.dims),
                               TD_TEXT("dtype", td_dtype_name(type))));
    td_store_scalar(type, literal.data, (int64_t)i, (td_scalar){td_size_value(sizes[i])});
  }
  return td_literal(graph, &literal);
}

td_value td_size_scalar(td_graph *graph, td_size size) {
  return tensor_of_sizes(graph, TD_I64, (td_dims){0}, &size);
}

td_value td_size_vector(td_graph *graph, size_t count, const td_size *sizes) {
  return tensor_of_sizes(graph, TD_I64, TD_DIMS((int64_t)count), sizes);
}

td_value td_size_like(td_graph *graph, td_value like, td_size size) {
  return td_cast_to(graph, td_size_scalar(graph, size), like->type);
}

td_value td_size_op(td_graph *graph, const char *op, td_value x, td_size size) {
  return td_binary_op(graph, op, x, td_size_like(graph, x, size));
}

bool td_has_known_elements(td_value x) {
  if (x->is_constant || !x->elements) return x->is_constant;
  for (int64_t i = td_size_value(td_dims_elements(&x->shape)); i-- > 0;)
    if (!x->elements[i].is_known) return false;
  return true;
}

td_value td_fold_to_sizes(td_graph *graph, td_value node) {
  if (td_is_op(node, "sizes") || !td_has_known_elements(node)) return node;
  td_sizes sizes = td_sizes_in(graph, node);
  return graph->error ? node : tensor_of_sizes(graph, node->type, node->shape, sizes.items);
}

// Equal values share a symbol, so that the shapes which follow from them are seen to be equal.
static td_size bind(td_graph *graph, td_element element, td_interval range, int64_t hint) {
  td_value all = td_merge_axes(graph, element.source, 0, element.source->shape.rank),
           one = td_slice(graph, all, 0, TD_SIZE(element.position), TD_SIZE(element.position + 1));
  one = td_cast_to(graph, td_reshape(graph, one, (td_dims){0}), TD_I64);
  for (size_t i = 0; i < graph->outputs.count; i++) {
    const td_graph_output *earlier = &graph->outputs.items[i];
    if (earlier->role == TD_BINDING && td_same_value(earlier->value, one)) return earlier->symbol;
  }
  td_size symbol = td_computed_symbol(td_symbols_in(graph), range, hint);
  TD_PUSH(graph->arena, &graph->outputs,
          (td_graph_output){td_take_size_apart(symbol).symbol->name, one, TD_BINDING, symbol});
  return symbol;
}

static td_sizes sizes_within(td_graph *graph, td_value x, td_interval range, int64_t hint) {
  td_sizes sizes = {0};
  if (x->is_constant) {
    td_ints numbers = td_constant_ints(graph, x);
    for (size_t i = 0; i < numbers.count; i++)
      TD_PUSH(graph->arena, &sizes, TD_SIZE(numbers.items[i]));
    return sizes;
  }
  int64_t count = td_fixed(graph, "the length of a list of sizes", td_dims_elements(&x->shape));
  if (count > TD_MAX_FOLLOWED_ELEMENTS)
    td_graph_fail(graph, TD_UNSUPPORTED, "a list of sizes that the data decides has over %d items",
                  TD_MAX_FOLLOWED_ELEMENTS);
  for (int64_t i = 0; i < count && !graph->error; i++) {
    td_element element = td_element_of(x, i);
    TD_PUSH(graph->arena, &sizes,
            element.is_known ? element.size : bind(graph, element, range, hint));
  }
  return graph->error ? (td_sizes){0} : sizes;
}

td_sizes td_sizes_in(td_graph *graph, td_value x) {
  return sizes_within(graph, x, TD_ANY_INDEX, LIKELY_COUNT);
}

static td_size only_size(td_graph *graph, td_value x, td_sizes sizes) {
  if (sizes.count == 1) return sizes.items[0];
  td_graph_fail(graph, TD_INVALID, "one number is needed, not %s", td_dims_format(&x->shape).text);
  return TD_SIZE(1);
}

td_size td_size_in_value(td_graph *graph, td_value x) {
  return only_size(graph, x, td_sizes_in(graph, x));
}

td_value td_with_length(td_graph *graph, td_value x, int axis, td_value count) {
  td_size most = x->shape.dims[axis];
  if (graph->error || td_size_is(most, 0)) return x;
  td_interval range = {0, td_size_range(most).high};
  td_size length =
      only_size(graph, count, sizes_within(graph, count, range, (td_size_hint(most) + 1) / 2));
  td_require_at_most(0, length);
  td_require_at_most(length, most);
  return td_slice(graph, x, axis, TD_SIZE(0), length);
}

// A score for each class, as probabilities or as logits.
#include "compiler/pictures/family.h"

static td_likeness likeness(const td_head *head) {
  const td_head_output *first = head->outputs.items;
  td_dims shape = first->value->shape;
  if (first->is_count_or_number || !td_dims_are_fixed(&shape) || td_dims_are_empty(&shape) ||
      td_squeeze_dims(&shape).rank > 1 || (shape.rank > 2 && !td_size_is(shape.dims[0], 1)))
    return TD_MISFIT;
  return head->outputs.count == 1 ? TD_LIKELY : TD_POSSIBLE;
}

// Exporters write a softmax in too many ways to recognise, so the run tells by the numbers.
static td_value as_probabilities(td_graph *graph, td_value x) {
  if (td_dims_are_single(&x->shape)) return td_unary_op(graph, "sigmoid", x);
  td_value excess = td_number_op(graph, "subtract", td_unary_op(graph, "sum", x), 1);
  td_value are_already = td_binary_op(
      graph, "logical_and", td_number_op(graph, "less", td_unary_op(graph, "abs", excess), 0.005),
      td_number_op(graph, "greater_equal", td_unary_op(graph, "min", x), 0));
  return td_where(graph, are_already, x, td_unary_op(graph, "nn.softmax", x));
}

static td_candidates decode(const td_head *head) {
  td_graph *graph = head->graph;
  const td_head_output *first = head->outputs.items;
  td_value scores = td_flatten(graph, first->value);
  return (td_candidates){first->is_probability ? scores : as_probabilities(graph, scores),
                         td_cast_to(graph, td_iota(graph, scores->shape.dims[0]), TD_I32),
                         .class_count = td_fixed_extent(scores, 0)};
}

const td_variant_of_family td_classifiers[] = {
    {"classifier", TD_CLASSIFY, NULL, likeness, decode, "crop", TD_IMAGENET, 224},
    {0},
};

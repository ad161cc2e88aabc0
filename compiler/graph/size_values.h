// Between sizes and tensors. Models compute shapes with ordinary operators, so the elements of each
// small integer tensor are followed through its operator's definition, and a chain such as
// Shape, Gather, Mul, Concat vanishes. What cannot be followed is computed by a kernel, and the run
// binds a new symbol to it.
#pragma once

#include "compiler/graph/build.h"

// These give int64, and a literal if all is fixed.
td_value td_size_scalar(td_graph *graph, td_size size);
td_value td_size_vector(td_graph *graph, size_t count, const td_size *sizes);
// A size in the type of `like`, which may be a float.
td_value td_size_like(td_graph *graph, td_value like, td_size size);
// As td_number_op.
td_value td_size_op(td_graph *graph, const char *op, td_value x, td_size size);

// The elements of a tensor of fixed shape, in row-major order. One that the data decides is held
// within TD_MAX_SIZE. Empty after a failure.
td_sizes td_sizes_in(td_graph *graph, td_value x);
// Of a tensor with one element.
td_size td_size_in_value(td_graph *graph, td_value x);
// Whether td_sizes_in needs no kernel.
bool td_has_known_elements(td_value x);
// The first `count` positions along `axis`, where `count` is never negative or above the extent.
td_value td_with_length(td_graph *graph, td_value x, int axis, td_value count);

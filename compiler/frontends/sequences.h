// Sequences of tensors, which exist only while a model is traced. A plain one is a node that has
// its items as inputs, and leaves nothing behind. One whose length only the run knows is packed
// into two tensors: all of its items' elements, and a table of where each begins and what shape it
// has.
#pragma once

#include "compiler/graph/build.h"

td_value td_plain_sequence(td_graph *graph, td_values items);
// The slices of `x` along an axis, which they keep with extent 1 or else lose.
td_value td_sequence_of_slices(td_graph *graph, td_value x, int axis, bool keeps_axis);
// Parts of `length` slices, but for the last, which has what is left.
td_value td_sequence_of_parts(td_graph *graph, td_value x, int axis, td_size length);
bool td_is_sequence(td_value value);
bool td_is_packed_sequence(td_value value);

td_size td_sequence_length(td_value sequence);
// The position must be within the sequence.
td_value td_sequence_item(td_graph *graph, td_value sequence, td_size position);
td_value td_sequence_with_last(td_graph *graph, td_value sequence, td_value item);
// Of a packed one.
td_value td_sequence_without_last(td_graph *graph, td_value sequence);
// Of a packed one: concatenates its items or stacks them. `fits` is false in a run where their
// shapes do not allow that.
td_value td_join_sequence(td_graph *graph, td_value sequence, int axis, bool stacks,
                          td_value *fits);
// Of the first item.
static inline int td_item_rank(td_value sequence) {
  return (td_is_packed_sequence(sequence) ? sequence : sequence->inputs.items[0])->shape.rank;
}

// A form says what a packed sequence's items have in common: type, rank and some extents. This one
// suits the sequence, and all that `form` does, and has only extents that are known before `epoch`.
// It is `form` itself if that will do, and NULL until there has been an item.
td_value td_widen_form(td_graph *graph, td_value form, td_value sequence, size_t epoch);
// Appends the two tensors to `out`.
void td_pack_sequence(td_graph *graph, td_value sequence, td_value form, td_values *out);
td_value td_unpack_sequence(td_graph *graph, td_value form, const td_value *tensors);

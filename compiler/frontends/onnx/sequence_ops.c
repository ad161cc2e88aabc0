// Sequences and optionals within a graph.
#include "base/checked.h"
#include "compiler/frontends/onnx/trace.h"

enum { MAX_ITEMS = 4096 };

static td_value sequence_in(const td_onnx_call *call) {
  if (td_is_sequence(call->inputs.items[0])) return call->inputs.items[0];
  td_graph_fail(call->graph, TD_INVALID, "input 0 is a tensor, not a sequence");
  return td_plain_sequence(call->graph, (td_values){0});
}

// One of `places`, the last if the input is omitted. A negative one counts from the end.
static bool read_position(const td_onnx_call *call, size_t input, td_size count, td_size places,
                          td_size *out) {
  td_size last = td_size_sub(places, 1), position = td_onnx_size_input(call, input, last);
  if (!td_require_at_most(0, last) || !td_require_at_most(td_size_sub(0, count), position) ||
      !td_require_at_most(position, last))
    td_graph_fail(call->graph, TD_INVALID, "position %s is outside a sequence of %s",
                  td_size_format(position).text, td_size_format(count).text);
  td_size is_negative = td_size_min(td_size_max(td_size_sub(0, position), 0), 1);
  *out = td_size_add(position, td_size_mul(is_negative, count));
  return !call->graph->error;
}

// For a change that is not at the end.
static size_t fixed_position(const td_onnx_call *call, td_value sequence, td_size position) {
  if (td_is_packed_sequence(sequence))
    td_graph_fail(call->graph, TD_UNSUPPORTED,
                  "a sequence whose length only the run knows can change only at its end");
  return (size_t)td_fixed(call->graph, "the position", position);
}

static td_value construct(const td_onnx_call *call) {
  return td_plain_sequence(call->graph, call->inputs);
}
static td_value empty(const td_onnx_call *call) {
  TD_ONNX_IGNORE(call, "dtype"); // its items will have their own
  return td_plain_sequence(call->graph, (td_values){0});
}

static td_value length(const td_onnx_call *call) {
  return td_size_scalar(call->graph, td_sequence_length(sequence_in(call)));
}

static td_value item_at(const td_onnx_call *call) {
  td_value sequence = sequence_in(call);
  td_size count = td_sequence_length(sequence), position;
  return read_position(call, 1, count, count, &position)
             ? td_sequence_item(call->graph, sequence, position)
             : call->inputs.items[1];
}

static td_value insert(const td_onnx_call *call) {
  td_value sequence = sequence_in(call), item = call->inputs.items[1];
  td_size count = td_sequence_length(sequence), position;
  if (!read_position(call, 2, count, td_size_add(count, 1), &position)) return sequence;
  if (td_size_is(position, count)) return td_sequence_with_last(call->graph, sequence, item);
  size_t at = fixed_position(call, sequence, position);
  td_values items = {0};
  for (size_t i = 0; i <= sequence->inputs.count && !call->graph->error; i++)
    TD_PUSH(call->graph->arena, &items, i == at ? item : sequence->inputs.items[i - (i > at)]);
  return td_plain_sequence(call->graph, items);
}

static td_value erase(const td_onnx_call *call) {
  td_value sequence = sequence_in(call);
  td_size count = td_sequence_length(sequence), position;
  if (!read_position(call, 1, count, count, &position)) return sequence;
  if (td_is_packed_sequence(sequence) && td_size_is(td_size_add(position, 1), count))
    return td_sequence_without_last(call->graph, sequence);
  size_t at = fixed_position(call, sequence, position);
  td_values items = {0};
  for (size_t i = 0; i < sequence->inputs.count; i++)
    if (i != at) TD_PUSH(call->graph->arena, &items, sequence->inputs.items[i]);
  return td_plain_sequence(call->graph, items);
}

static td_sizes equal_parts(td_graph *graph, int64_t extent, int64_t chunk) {
  td_sizes sizes = {0};
  for (int64_t left = extent; left > 0; left -= chunk)
    TD_PUSH(graph->arena, &sizes, TD_SIZE(td_min64(chunk, left)));
  return sizes;
}

static td_value split(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], given = td_onnx_input(call, 1);
  int axis = td_onnx_axis(call, td_onnx_int(call, "axis", 0), x->shape.rank);
  bool is_list = given && given->shape.rank, drops = !td_onnx_int(call, "keepdims", 1) && !given;
  td_size extent = x->shape.dims[axis], start = {0},
          chunk = is_list ? TD_SIZE(0) : td_onnx_size_input(call, 1, TD_SIZE(1));
  if (graph->error || (!is_list && !td_require_at_most(1, chunk)))
    return td_graph_fail(graph, TD_INVALID, "a part must have at least one slice");
  bool is_plain = is_list || (td_size_is_fixed(extent) && td_size_is_fixed(chunk) &&
                              td_size_at_most(td_size_ceil_div(extent, chunk), MAX_ITEMS));
  if (!is_plain)
    return td_size_is(chunk, 1) ? td_sequence_of_slices(graph, x, axis, !drops)
                                : td_sequence_of_parts(graph, x, axis, chunk);
  td_sizes sizes = is_list ? td_sizes_in(graph, given)
                           : equal_parts(graph, td_size_value(extent), td_size_value(chunk));
  if (sizes.count > MAX_ITEMS)
    return td_graph_fail(graph, TD_UNSUPPORTED, "it has over %d parts", MAX_ITEMS);
  td_values items = {0};
  for (size_t i = 0; i < sizes.count && !graph->error; i++) {
    td_size end = td_size_add(start, sizes.items[i]);
    if (!td_require_at_most(start, end) || !td_require_at_most(end, extent)) break;
    td_value part = td_slice(graph, x, axis, start, end);
    TD_PUSH(graph->arena, &items, drops ? td_drop_axis(graph, part, axis) : part);
    start = end;
  }
  if (items.count < sizes.count || !td_require_equal(start, extent))
    return td_graph_fail(graph, TD_INVALID, "an axis of %s cannot be split that way",
                         td_size_format(extent).text);
  return td_plain_sequence(graph, items);
}

static td_value join(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value sequence = sequence_in(call), fits;
  if (!td_require_at_most(1, td_sequence_length(sequence)))
    return td_graph_fail(graph, TD_INVALID, "the sequence is empty");
  bool stacks = td_onnx_int(call, "new_axis", 0);
  int axis = td_onnx_axis(call, td_onnx_int(call, "axis", 0), td_item_rank(sequence) + stacks);
  if (graph->error) return sequence;
  if (!td_is_packed_sequence(sequence))
    return (stacks ? td_stack : td_concatenate)(graph, sequence->inputs, axis);
  td_value joined = td_join_sequence(graph, sequence, axis, stacks, &fits);
  td_onnx_require(call, fits, "the shapes of its items do not fit together");
  return joined;
}

// An optional is its element, since one that has none can only be an omitted input.
static td_value element(const td_onnx_call *call) {
  TD_ONNX_IGNORE(call, "type");
  return call->inputs.items[0];
}

static td_value has_element(const td_onnx_call *call) {
  return td_full(call->graph, TD_BOOL, (td_dims){0}, td_onnx_input(call, 0) != NULL);
}

const td_onnx_op td_onnx_sequence_ops[] = {
    {"SequenceConstruct", 11, TD_ONNX_ALL_INPUTS, construct},
    {"SequenceEmpty", 11, 0, empty},
    {"SequenceLength", 11, 1, length, .shape_only = 1, .sequences = 1},
    {"SequenceAt", 11, 2, item_at, .sequences = 1, .sizing = 1 << 1},
    {"SequenceInsert", 11, 2, insert, .sequences = 1, .sizing = 1 << 2},
    {"SequenceErase", 11, 1, erase, .sequences = 1, .sizing = 1 << 1},
    {"SplitToSequence", 11, 1, split, .sizing = 1 << 1},
    {"ConcatFromSequence", 11, 1, join, .sequences = 1},
    {"Optional", 15, 1, element, .sequences = 1},
    {"OptionalGetElement", 15, 1, element, .sequences = 1},
    {"OptionalHasElement", 15, 0, has_element, .shape_only = 1, .sequences = 1},
    {0},
};

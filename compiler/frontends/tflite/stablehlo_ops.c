// The StableHLO operators that converters leave in a model, which are those that LiteRT runs.
#include <inttypes.h>

#include "base/memory.h"
#include "base/text.h"
#include "compiler/frontends/positions.h"
#include "compiler/frontends/tflite/quantized.h"

// What a subgraph that combines two elements can be. On bool, sums are maxima and products minima.
static const struct combiner {
  const char *name, *builtin_name, *binary, *reduction, *scatter, *on_bool;
} combiners[] = {
    {"STABLEHLO_ADD", "ADD", "add", "sum", "add", "STABLEHLO_MAXIMUM"},
    {"STABLEHLO_MULTIPLY", "MUL", "multiply", "prod", "mul", "STABLEHLO_MINIMUM"},
    {"STABLEHLO_MAXIMUM", "MAXIMUM", "maximum", "max", "max"},
    {"STABLEHLO_MINIMUM", "MINIMUM", "minimum", "min", "min"},
    {"STABLEHLO_OR", "LOGICAL_OR", "logical_or", "any", "max"},
    {"STABLEHLO_AND", "LOGICAL_AND", "logical_and", "all", "min"},
};

static const struct combiner *find_combiner(const char *name, td_dtype type) {
  for (const struct combiner *row = combiners; row < combiners + TD_COUNT(combiners); row++) {
    if (!td_streq(row->name, name) && !td_streq(row->builtin_name, name)) continue;
    if (td_is_bool(type)) return row->on_bool ? find_combiner(row->on_bool, type) : row;
    return td_starts_with(row->binary, "logical") ? NULL : row;
  }
  return NULL;
}

// After a failure it is NULL.
static const struct combiner *combiner_of(const td_tflite_call *call, const td_tflite_graph *body) {
  const td_tflite_node *node = body && body->nodes.count == 1 ? body->nodes.items : NULL;
  const struct combiner *row = node ? find_combiner(node->op, call->inputs.items[0]->type) : NULL;
  if (row && !node->options.count && !node->obstacle && body->inputs.count == 2 &&
      node->inputs.count == 2) {
    const td_tflite_tensor *const *given = body->inputs.items, *const *used = node->inputs.items;
    if ((used[0] == given[0] && used[1] == given[1]) ||
        (used[0] == given[1] && used[1] == given[0]))
      return row;
  }
  td_graph_fail(call->graph, TD_UNSUPPORTED,
                "only a subgraph that is one sum, product, minimum or maximum is supported");
  return NULL;
}

static td_value combine(const td_tflite_call *call) {
  const td_value *in = call->inputs.items;
  return td_binary_op(call->graph, find_combiner(call->op->name, in[0]->type)->binary, in[0],
                      in[1]);
}

// An option with `count` items, none below `least`. If it is left out, they are all `usual`.
static const int64_t *list_option(const td_tflite_call *call, const char *name, int count,
                                  int64_t least, int64_t usual) {
  td_ints given = td_tflite_ints(call, name);
  int64_t *items = TD_NEW_ARRAY(call->graph->arena, int64_t, count);
  bool fits = !given.count || given.count == (size_t)count;
  for (size_t i = 0; i < given.count; i++) fits &= given.items[i] >= least;
  if (!fits) td_graph_fail(call->graph, TD_INVALID, "the option %s does not fit the input", name);
  for (int i = 0; i < count; i++) items[i] = fits && given.count ? given.items[i] : usual;
  return items;
}

// Puts `fill` between the elements, so that they stand `step` apart, and then around them. A
// negative width crops.
static td_value spread_out(td_graph *graph, td_value x, td_value fill, int axis, int64_t step,
                           int64_t before, int64_t after) {
  if (graph->error) return x;
  int rank = x->shape.rank;
  td_size extent = x->shape.dims[axis], widths[TD_MAX_RANK][2] = {0};
  fill = td_reshape(graph, fill, (td_dims){0});
  if (step > 1 && !td_size_at_most(extent, 1)) {
    td_size last = td_size_mul(td_size_sub(extent, 1), step);
    td_value places = td_iota(graph, td_size_max(td_size_add(last, 1), 0));
    td_value is_kept =
        td_number_op(graph, "equal", td_number_op(graph, "floor_mod", places, (double)step), 0);
    x = td_take_from(graph, x, td_number_op(graph, "floor_divide", places, (double)step), axis);
    x = td_where(graph, td_along_axis(graph, is_kept, axis, rank), x, fill);
  }
  if (!before && !after) return x;
  widths[axis][0] = TD_SIZE(before);
  widths[axis][1] = TD_SIZE(after);
  return td_apply(graph, "nn.pad", TD_VALUES(x, fill),
                  TD_ATTRS(TD_SIZES("pad_width", 2 * rank, (const td_size *)widths)));
}

static td_value pad(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  int rank = x->shape.rank;
  const int64_t *before = list_option(call, "edge_padding_low", rank, INT32_MIN, 0),
                *after = list_option(call, "edge_padding_high", rank, INT32_MIN, 0),
                *between = list_option(call, "interior_padding", rank, 0, 0);
  for (int i = 0; i < rank; i++)
    x = spread_out(call->graph, x, call->inputs.items[1], i, between[i] + 1, before[i], after[i]);
  return x;
}

static td_value dilate(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  int rank = x->shape.rank;
  const int64_t *steps = td_tflite_constants(call, 1, (size_t)rank);
  for (int i = 0; i < rank; i++) {
    if (steps[i] < 1) return td_graph_fail(call->graph, TD_INVALID, "a dilation must be positive");
    x = spread_out(call->graph, x, call->inputs.items[2], i, steps[i], 0, 0);
  }
  return x;
}

// A window is a box, so it can be reduced along one axis at a time. The second input both starts
// each reduction and pads.
static td_value reduce_windows(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0],
           start = td_reshape(graph, call->inputs.items[1], (td_dims){0});
  int rank = x->shape.rank;
  const int64_t *sizes = list_option(call, "window_dimensions", rank, 1, 1),
                *strides = list_option(call, "window_strides", rank, 1, 1),
                *gaps = list_option(call, "base_dilations", rank, 1, 1),
                *dilations = list_option(call, "window_dilations", rank, 1, 1),
                *padding = list_option(call, "padding", 2 * rank, INT32_MIN, 0);
  const struct combiner *combiner =
      combiner_of(call, td_tflite_subgraph(call, "body_subgraph_index"));
  if (!combiner) return x;
  for (int i = 0; i < rank; i++, padding += 2)
    x = spread_out(graph, x, start, i, gaps[i], padding[0], padding[1]);
  for (int i = 0; i < rank && !graph->error; i++) {
    if (sizes[i] == 1 && strides[i] == 1) continue;
    td_size slack = td_size_sub(x->shape.dims[i], (sizes[i] - 1) * dilations[i] + 1),
            count = td_size_max(td_size_add(td_size_div(slack, strides[i]), 1), 0);
    td_value firsts = td_scaled(graph, td_iota(graph, count), (double)strides[i]),
             taps = td_scaled(graph, td_iota(graph, TD_SIZE(sizes[i])), (double)dilations[i]);
    x = td_apply(graph, "take",
                 TD_VALUES(x, td_plus(graph, td_along_axis(graph, firsts, 0, 2), taps)),
                 TD_ATTRS(TD_INT("axis", i)));
    x = td_apply(graph, combiner->reduction, TD_VALUES(x), TD_ATTRS(TD_INT("axis", i + 1)));
  }
  return td_binary_op(graph, combiner->binary, x, start);
}

// Gather and scatter relate windows of the data to another tensor, each of whose axes runs either
// through a window or through the list of the windows' starts.
typedef struct {
  const td_dims *data;
  td_value starts;    // with a start's coordinates along the last axis
  td_shape started;   // the axes of the data that those are for
  td_shape collapsed; // the axes of the data in which a window has one element and no axis
  td_shape in_window; // the axes of the other tensor that run through a window
  int rank;           // of the other tensor
} windows;

static int position_in(const td_shape *axes, int axis) {
  for (int i = 0; i < axes->rank; i++)
    if (axes->dims[i] == axis) return i;
  return -1;
}

static bool are_distinct_axes(const td_shape *axes, int rank) {
  int found = 0;
  for (int axis = 0; axis < rank; axis++) found += position_in(axes, axis) >= 0;
  return found == axes->rank;
}

static bool read_windows(const td_tflite_call *call, const char *started, const char *collapsed,
                         const char *in_window, windows *out) {
  td_graph *graph = call->graph;
  td_value starts = td_cast_to(graph, call->inputs.items[1], TD_I64);
  int axis =
      td_tflite_axis(call, td_tflite_int(call, "index_vector_dim", 0), starts->shape.rank + 1);
  starts = axis == starts->shape.rank ? td_merge_axes(graph, starts, axis, axis)
                                      : td_move_axis(graph, starts, axis, starts->shape.rank - 1);
  *out = (windows){&call->inputs.items[0]->shape, starts,
                   td_tflite_short_list(call, td_tflite_ints(call, started)),
                   td_tflite_short_list(call, td_tflite_ints(call, collapsed)),
                   td_tflite_short_list(call, td_tflite_ints(call, in_window))};
  if (graph->error) return false;
  out->rank = starts->shape.rank - 1 + out->in_window.rank;
  if (out->rank > TD_MAX_RANK || out->collapsed.rank + out->in_window.rank != out->data->rank ||
      !td_require_equal(out->started.rank, starts->shape.dims[starts->shape.rank - 1]) ||
      !are_distinct_axes(&out->started, out->data->rank) ||
      !are_distinct_axes(&out->collapsed, out->data->rank) ||
      !are_distinct_axes(&out->in_window, out->rank))
    td_graph_fail(graph, TD_INVALID, "its lists of axes do not fit its inputs");
  return !graph->error;
}

// The shape of the other tensor, with 1 for the axes that run through a window.
static td_dims shape_of_starts(const windows *self) {
  td_dims shape = {self->rank};
  for (int i = 0, next = 0; i < self->rank; i++)
    shape.dims[i] =
        position_in(&self->in_window, i) < 0 ? self->starts->shape.dims[next++] : TD_SIZE(1);
  return shape;
}

// The axis of the other tensor that runs along `axis` of the data, or -1.
static int window_axis(const windows *self, int axis) {
  int before = 0;
  for (int i = 0; i < axis; i++) before += position_in(&self->collapsed, i) < 0;
  return position_in(&self->collapsed, axis) < 0 ? (int)self->in_window.dims[before] : -1;
}

static td_value start_along(td_graph *graph, const windows *self, int axis) {
  int item = position_in(&self->started, axis);
  if (item < 0) return td_full(graph, TD_I64, (td_dims){0}, 0);
  return td_reshape(
      graph,
      td_slice(graph, self->starts, self->starts->shape.rank - 1, TD_SIZE(item), TD_SIZE(item + 1)),
      shape_of_starts(self));
}

static td_value through_window(td_graph *graph, const windows *self, td_value start, int axis,
                               const td_dims *other) {
  int along = window_axis(self, axis);
  if (along < 0) return start;
  return td_plus(graph, start,
                 td_along_axis(graph, td_iota(graph, other->dims[along]), along, other->rank));
}

static td_value times_extent(td_graph *graph, td_value places, td_size extent) {
  return td_size_is(extent, 1) ? places : td_size_op(graph, "multiply", places, extent);
}

// A window that would reach outside the data is moved in.
static td_value gather(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  const int64_t *sizes = list_option(call, "slice_sizes", x->shape.rank, 0, 1);
  windows self;
  if (!read_windows(call, "start_index_map", "collapsed_slice_dims", "offset_dims", &self))
    return x;
  td_dims shape = shape_of_starts(&self);
  td_value places = td_full(graph, TD_I64, (td_dims){0}, 0);
  for (int axis = 0; axis < x->shape.rank; axis++) {
    td_size extent = x->shape.dims[axis];
    if (!td_require_at_most(sizes[axis], extent))
      return td_graph_fail(graph, TD_INVALID, "a slice is longer than axis %d", axis);
    if (window_axis(&self, axis) >= 0) shape.dims[window_axis(&self, axis)] = TD_SIZE(sizes[axis]);
    td_value start = td_tflite_held_within(graph, start_along(graph, &self, axis),
                                           td_size_sub(extent, sizes[axis]));
    places = td_plus(graph, times_extent(graph, places, extent),
                     through_window(graph, &self, start, axis, &shape));
  }
  return td_binary_op(graph, "take", x, td_broadcast_to(graph, places, shape));
}

// Updates that fall outside the data are dropped, by way of one more element.
static td_value scatter(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], updates = call->inputs.items[2];
  const td_tflite_graph *body = td_tflite_subgraph(call, "update_computation_subgraph_index");
  bool replaces = body && !body->nodes.count && body->inputs.count == 2 &&
                  body->outputs.count == 1 && body->outputs.items[0] == body->inputs.items[1];
  const struct combiner *combiner = replaces ? NULL : combiner_of(call, body);
  windows self;
  if (!read_windows(call, "scatter_dims_to_operand_dims", "inserted_window_dims",
                    "update_window_dims", &self) ||
      !td_tflite_check_rank(call, 2, self.rank))
    return x;
  td_value places = td_full(graph, TD_I64, (td_dims){0}, 0),
           inside = td_full(graph, TD_BOOL, (td_dims){0}, 1);
  for (int axis = 0; axis < x->shape.rank; axis++) {
    td_value at =
        through_window(graph, &self, start_along(graph, &self, axis), axis, &updates->shape);
    inside = td_binary_op(graph, "logical_and", inside,
                          td_between(graph, at, TD_SIZE(0), td_size_sub(x->shape.dims[axis], 1)));
    places = td_plus(graph, times_extent(graph, places, x->shape.dims[axis]), at);
  }
  td_size count = td_dims_elements(&x->shape);
  places = td_where(graph, inside, places, td_size_like(graph, places, count));
  td_value all =
      td_apply(graph, "scatter_elements",
               TD_VALUES(td_pad_axis(graph, td_flatten(graph, x), 0, TD_SIZE(0), TD_SIZE(1), 0),
                         td_flatten(graph, td_broadcast_to(graph, places, updates->shape)),
                         td_flatten(graph, updates)),
               TD_ATTRS(TD_TEXT("reduction", combiner ? combiner->scatter : "update")));
  return td_reshape(graph, td_slice(graph, all, 0, TD_SIZE(0), count), x->shape);
}

const td_tflite_op td_tflite_stablehlo_ops[] = {
    {"DILATE", 3, dilate},
    {"STABLEHLO_ADD", 2, combine, td_tflite_in_float},
    {"STABLEHLO_AND", 2, td_tflite_direct, NULL, "bitwise_and"},
    {"STABLEHLO_GATHER", 2, gather},
    {"STABLEHLO_MAXIMUM", 2, combine, td_tflite_in_float},
    {"STABLEHLO_MINIMUM", 2, combine, td_tflite_in_float},
    {"STABLEHLO_MULTIPLY", 2, combine, td_tflite_in_float},
    {"STABLEHLO_PAD", 2, pad},
    {"STABLEHLO_REDUCE_WINDOW", 2, reduce_windows, td_tflite_in_float},
    {"STABLEHLO_SCATTER", 3, scatter, td_tflite_in_float},
    {"STABLEHLO_SHIFT_LEFT", 2, td_tflite_direct, NULL, "left_shift"},
    {0},
};

// Operators that read or write where a tensor of indices says. The indices may come from a request,
// so each is taken modulo its extent: a negative one counts from the end, and none can leave.
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "compiler/ops/procedure.h"

static td_expr wrapped(td_ir *ir, td_expr index, td_size extent) {
  return td_mod_size(ir, td_cast(ir, TD_INDEX, index), extent);
}

static bool check_indices(const td_op_call *call, const td_dims *selected) {
  const td_te *indices = call->inputs[1];
  if (td_is_float(td_type(indices)) || td_is_bool(td_type(indices)))
    return td_op_fail(call, "the indices must be integers");
  if (!td_require_source(td_element_count(call->inputs[0]), td_dims_elements(selected)))
    return td_op_fail(call, "there are indices into an empty tensor");
  return true;
}

static td_te *iota(const td_op_call *call) {
  td_te *out = td_compute_over(call->ir, "iota", TD_DIMS(td_attr_size(call, "count", TD_SIZE(0))));
  return td_define(out, out->axes[0]);
}

// For gather and scatter_elements, whose indices replace one coordinate.
static bool read_element_axis(const td_op_call *call, int *axis) {
  td_dims data = td_extents(call->inputs[0]), indices = td_extents(call->inputs[1]);
  if (!check_indices(call, &indices) ||
      !td_resolve_axis(call, td_attr_int(call, "axis", 0), data.rank, axis))
    return false;
  bool fits = data.rank == indices.rank;
  for (int i = 0; fits && i < data.rank; i++)
    fits = i == *axis || td_require_at_most(indices.dims[i], data.dims[i]);
  return fits || td_op_fail(call, "indices of %s do not fit data of %s",
                            td_dims_format(&indices).text, td_dims_format(&data).text);
}

static td_expr element_at(const td_te *data, const td_te *indices, int axis, const td_expr *place) {
  td_expr chosen[TD_MAX_RANK];
  memcpy(chosen, place, (size_t)td_rank(data) * sizeof *place);
  chosen[axis] = wrapped(data->ir, td_at(indices, place), td_extent(data, axis));
  return td_at(data, chosen);
}

static td_te *gather(const td_op_call *call) {
  int axis;
  if (!read_element_axis(call, &axis)) return NULL;
  td_te *out = td_compute_over(call->ir, "gather", td_extents(call->inputs[1]));
  return td_define(out, element_at(call->inputs[0], call->inputs[1], axis, out->axes));
}

// For gather_nd and scatter_nd, whose indices have a tuple of coordinates along their first axis.
typedef struct {
  int batch_rank, tuple_size;
  td_dims shape; // of what the tuples select
} selection;

static bool read_selection(const td_op_call *call, selection *out) {
  td_dims data = td_extents(call->inputs[0]), indices = td_extents(call->inputs[1]);
  int64_t batch_rank = td_attr_int(call, "batch_dims", 0),
          tuple_size = td_op_fixed(call, "the length of an index", indices.dims[0]);
  bool fits = batch_rank >= 0 && batch_rank < indices.rank &&
              tuple_size <= data.rank - batch_rank &&
              indices.rank - 1 + data.rank - batch_rank - tuple_size <= TD_MAX_RANK;
  for (int i = 0; fits && i < batch_rank; i++)
    fits = td_require_equal(data.dims[i], indices.dims[i + 1]);
  if (!fits)
    return td_op_fail(call, "indices of %s do not fit data of %s", td_dims_format(&indices).text,
                      td_dims_format(&data).text);
  *out = (selection){(int)batch_rank, (int)tuple_size};
  for (int i = 1; i < indices.rank; i++) out->shape.dims[out->shape.rank++] = indices.dims[i];
  for (int i = out->batch_rank + out->tuple_size; i < data.rank; i++)
    out->shape.dims[out->shape.rank++] = data.dims[i];
  return check_indices(call, &out->shape);
}

static td_expr selected_at(const td_te *data, const td_te *indices, const selection *chosen,
                           const td_expr *place) {
  td_ir *ir = data->ir;
  td_expr tuple[TD_MAX_RANK], coordinates[TD_MAX_RANK];
  for (int i = 1; i < td_rank(indices); i++) tuple[i] = place[i - 1];
  for (int i = 0; i < td_rank(data); i++) {
    int item = i - chosen->batch_rank;
    tuple[0] = td_index(ir, item);
    if (item < 0) coordinates[i] = place[i];
    else if (item >= chosen->tuple_size)
      coordinates[i] = place[chosen->shape.rank - td_rank(data) + i];
    else coordinates[i] = wrapped(ir, td_at(indices, tuple), td_extent(data, i));
  }
  return td_at(data, coordinates);
}

static td_te *gather_nd(const td_op_call *call) {
  selection chosen;
  if (!read_selection(call, &chosen)) return NULL;
  td_te *out = td_compute_over(call->ir, "gather", chosen.shape);
  return td_define(out, selected_at(call->inputs[0], call->inputs[1], &chosen, out->axes));
}

// Opens a loop for each axis of `te`.
static void open_loops(td_writer *w, const td_te *te, td_expr *place) {
  for (int i = 0; i < td_rank(te); i++)
    place[i] = td_open_loop(w, TD_SERIAL, "i", te->buffer.shape[i]);
}

static void close_loops(td_writer *w, const td_te *te) {
  for (int i = 0; i < td_rank(te); i++) td_close_block(w);
}

static td_expr combined(const td_op_call *call, const char *rule, td_expr old, td_expr update) {
  static const struct {
    const char *name;
    td_expr_kind kind;
  } rules[] = {{"add", TD_ADD}, {"mul", TD_MUL}, {"min", TD_MIN}, {"max", TD_MAX}};
  for (size_t i = 0; i < TD_COUNT(rules); i++)
    if (td_streq(rules[i].name, rule)) return td_binary(call->ir, rules[i].kind, old, update);
  if (!td_streq(rule, "update")) td_op_fail(call, "updates cannot be combined by \"%s\"", rule);
  return update;
}

enum { ELEMENTS, TUPLES };

// The inputs are the data, the indices and the updates, which are applied in row-major order.
static td_te *scatter(const td_op_call *call) {
  const td_te *data = call->inputs[0], *indices = call->inputs[1], *updates = call->inputs[2];
  bool by_tuples = call->op->variant == TUPLES;
  selection chosen = {.shape = td_extents(indices)};
  int axis = 0;
  if (by_tuples ? !read_selection(call, &chosen) : !read_element_axis(call, &axis)) return NULL;
  td_dims given = td_extents(updates);
  if (!td_require_equal_dims(&given, &chosen.shape))
    return td_op_fail(call, "the updates are %s, but the indices select %s",
                      td_dims_format(&given).text, td_dims_format(&chosen.shape).text);

  td_te *out = td_placeholder_over(call->ir, "scattered", td_type(data), td_extents(data));
  td_writer *w = td_new_writer(call->ir);
  td_expr place[TD_MAX_RANK] = {0};
  open_loops(w, data, place);
  td_assign(w, td_at(out, place), td_at(data, place));
  close_loops(w, data);

  open_loops(w, updates, place);
  td_expr target =
      by_tuples ? selected_at(out, indices, &chosen, place) : element_at(out, indices, axis, place);
  const char *rule = td_attr_text(call, by_tuples ? "mode" : "reduction", "update");
  td_assign(w, target, combined(call, rule, target, td_at(updates, place)));
  close_loops(w, updates);
  return td_finish_procedure(w, out);
}

// Where a vector of bool is true, in order. Zeros fill the rest.
static td_te *true_positions(const td_op_call *call) {
  td_ir *ir = call->ir;
  const td_te *mask = call->inputs[0];
  if (td_rank(mask) != 1 || !td_is_bool(td_type(mask)))
    return td_op_fail(call, "the input must be a vector of bool");
  td_te *out = td_placeholder_over(ir, "positions", TD_INDEX, td_extents(mask));
  td_writer *w = td_new_writer(ir);
  td_expr found = td_local(w, "found", td_index(ir, 0));
  TD_LOOP(w, i, mask->buffer.shape[0]) {
    td_assign(w, TD_AT(out, i), td_index(ir, 0));
    TD_WHEN(w, TD_AT(mask, i)) {
      td_assign(w, TD_AT(out, found), i);
      td_assign(w, found, td_addi(ir, found, 1));
    }
  }
  return td_finish_procedure(w, out);
}

const td_op td_indexing_ops[] = {
    {"iota", TD_INJECTIVE, 0, 0, iota},
    {"gather", TD_INJECTIVE, 2, 2, gather},
    {"gather_nd", TD_INJECTIVE, 2, 2, gather_nd},
    {"scatter_elements", TD_OPAQUE, 3, 3, scatter, .variant = ELEMENTS},
    {"scatter_nd", TD_OPAQUE, 3, 3, scatter, .variant = TUPLES},
    {"true_positions", TD_OPAQUE, 1, 1, true_positions},
    {0},
};

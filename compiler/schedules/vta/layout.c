#include "compiler/schedules/vta/layout.h"

#include <string.h>

#include "base/checked.h"
#include "compiler/graph/rewrite.h"

typedef struct {
  td_op op; // first, so that a call leads back to it
  td_vta_view view;
  td_dtype type; // these two are of the result
  td_shape shape;
  td_vta_axis axes[2]; // of the patches; a plain pixel is a patch of 1x1
  int64_t fill;
} conversion;

td_vta_view td_vta_view_of(const td_window *window) {
  const td_layout *layout = &window->layout;
  return (td_vta_view){{layout->outer, layout->channel, layout->spatial[0],
                        window->rank > 1 ? layout->spatial[1] : TD_VTA_NO_AXIS}};
}

int64_t td_vta_extent(const td_dims *shape, const td_vta_view *view, int axis) {
  return view->axes[axis] == TD_VTA_NO_AXIS ? 1 : td_size_value(shape->dims[view->axes[axis]]);
}

bool td_vta_is_8_bit(td_dtype type) { return type.bits == 8 && !td_is_float(type); }
int64_t td_vta_recentering(td_dtype type) { return td_is_signed(type) ? 0 : INT8_MIN; }

static td_expr recenter(td_ir *ir, td_expr x, td_dtype type, int64_t by) {
  return by ? td_cast(ir, type, td_addi(ir, td_cast(ir, TD_I32, x), by)) : x;
}

static td_te *pack(const td_op_call *call) {
  const conversion *self = (const conversion *)call->op;
  td_ir *ir = call->ir;
  const td_te *x = call->inputs[0];
  td_dims shape = td_extents(x);
  td_te *out = td_compute(ir, "packed", self->shape);
  td_expr at[TD_VTA_COLUMNS + 1], indices[TD_MAX_RANK], inside = td_number(ir, TD_BOOL, 1);
  for (int i = TD_VTA_BATCHES; i <= TD_VTA_BLOCKS; i++)
    at[i] = td_add(ir, td_muli(ir, out->axes[i], self->shape.dims[4 + i]), out->axes[4 + i]);

  td_expr taps[2] = {td_index(ir, 0), td_index(ir, 0)};
  if (self->axes[0].size * self->axes[1].size > 1) {
    int64_t channels = td_vta_extent(&shape, &self->view, TD_VTA_BLOCKS);
    td_expr tap = td_divi(ir, at[TD_VTA_BLOCKS], channels);
    taps[0] = td_divi(ir, tap, self->axes[1].size);
    taps[1] = td_modi(ir, tap, self->axes[1].size);
    at[TD_VTA_BLOCKS] = td_modi(ir, at[TD_VTA_BLOCKS], channels);
  }
  for (int i = 0; i < 2; i++) {
    const td_vta_axis *axis = &self->axes[i];
    td_expr start = td_addi(ir, td_muli(ir, out->axes[2 + i], axis->stride), -axis->before);
    at[TD_VTA_ROWS + i] = td_add(ir, start, td_muli(ir, taps[i], axis->dilation));
  }
  for (int i = 0; i <= TD_VTA_COLUMNS; i++) {
    if (self->view.axes[i] == TD_VTA_NO_AXIS) continue;
    indices[self->view.axes[i]] = at[i];
    inside = td_and(ir, inside, td_in_range(ir, at[i], 0, td_vta_extent(&shape, &self->view, i)));
  }
  td_expr value = recenter(ir, td_at(x, indices), TD_I8, td_vta_recentering(td_type(x)));
  return td_define(out, td_guard(ir, inside, value, td_number(ir, TD_I8, (double)self->fill)));
}

static td_te *unpack(const td_op_call *call) {
  const conversion *self = (const conversion *)call->op;
  td_ir *ir = call->ir;
  const td_te *x = call->inputs[0];
  td_te *out = td_compute(ir, "unpacked", self->shape);
  td_expr at[TD_VTA_RANK];
  for (int i = 0; i <= TD_VTA_COLUMNS; i++)
    at[i] = self->view.axes[i] == TD_VTA_NO_AXIS ? td_index(ir, 0) : out->axes[self->view.axes[i]];
  for (int i = TD_VTA_BATCHES; i <= TD_VTA_BLOCKS; i++) {
    at[4 + i] = td_modi(ir, at[i], td_vta_dim(x, 4 + i));
    at[i] = td_divi(ir, at[i], td_vta_dim(x, 4 + i));
  }
  td_expr highest = td_at(call->inputs[call->count - 1], at);
  td_expr value =
      td_cast(ir, self->type, recenter(ir, highest, self->type, -td_vta_recentering(self->type)));
  for (size_t i = call->count - 1; i-- > 0;) {
    td_expr byte = td_cast(ir, TD_U8, td_at(call->inputs[i], at));
    value = td_add(ir, td_muli(ir, value, 1 << 8), td_cast(ir, self->type, byte));
  }
  return td_define(out, value);
}

static td_value convert(td_graph *graph, const conversion *how, td_values inputs) {
  return td_apply_op(graph, td_arena_copy(graph->arena, how, sizeof *how), inputs, TD_NO_ATTRS);
}

static td_value pack_as(td_graph *graph, const td_vta_config *config, td_value x, conversion how,
                        int64_t blocks) {
  int64_t batch = td_vta_batch(config);
  how.op = (td_op){"vta.pack", TD_INJECTIVE, 1, 1, pack};
  how.shape = TD_SHAPE(td_ceil_div(td_vta_extent(&x->shape, &how.view, TD_VTA_BATCHES), batch),
                       blocks, how.axes[0].output, how.axes[1].output, batch, td_vta_block(config));
  return convert(graph, &how, TD_VALUES(x));
}

td_value td_vta_pack(td_graph *graph, const td_vta_config *config, td_value x,
                     const td_vta_view *view, int64_t blocks) {
  const td_vta_view *before = td_vta_unpacked_view(x);
  if (before && !memcmp(before, view, sizeof *view) &&
      td_size_at_most(blocks, x->inputs.items[0]->shape.dims[TD_VTA_BLOCKS]))
    return x->inputs.items[0];
  conversion how = {.view = *view};
  for (int i = 0; i < 2; i++)
    how.axes[i] = (td_vta_axis){1, 1, 1, .output = td_vta_extent(&x->shape, view, TD_VTA_ROWS + i)};
  return pack_as(graph, config, x, how, blocks);
}

td_value td_vta_pack_patches(td_graph *graph, const td_vta_config *config, td_value x,
                             const td_vta_view *view, const td_vta_axis *axes, int64_t fill) {
  int64_t channels = axes[0].size * axes[1].size * td_vta_extent(&x->shape, view, TD_VTA_BLOCKS);
  return pack_as(graph, config, x,
                 (conversion){.view = *view, .axes = {axes[0], axes[1]}, .fill = fill},
                 td_ceil_div(channels, td_vta_block(config)));
}

td_value td_vta_unpack(td_graph *graph, td_values bytes, const td_vta_view *view, td_value like) {
  td_op op = {"vta.unpack", TD_INJECTIVE, bytes.count, bytes.count, unpack};
  return convert(graph, &(conversion){op, *view, like->type, td_shape_of(&like->shape)}, bytes);
}

const td_vta_view *td_vta_unpacked_view(td_value value) {
  return value->op && value->op->define == unpack ? &((const conversion *)value->op)->view : NULL;
}

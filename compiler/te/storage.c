#include "compiler/te/storage.h"

#include "base/checked.h"
#include "compiler/loops/ranges.h"
#include "compiler/loops/rewrite.h"
#include "compiler/loops/size_vars.h"

typedef struct {
  const td_buffer *from, *to;
  const td_region *region;
} relocation;

static td_expr relocate(td_ir *ir, td_expr e, void *context) {
  const relocation *move = context;
  if (e->kind != TD_LOAD || e->buffer != move->from) return e;
  td_expr indices[TD_MAX_RANK] = {0};
  for (int i = 0; i < e->count; i++) indices[i] = td_sub(ir, e->args[i], move->region->start[i]);
  if (move->to->rank > e->count) { // its rows are in pairs
    indices[e->count] = td_modi(ir, indices[e->count - 2], 2);
    indices[e->count - 2] = td_divi(ir, indices[e->count - 2], 2);
  }
  return td_load(ir, move->to, move->to->rank, indices);
}

// NULL if no alignment leaves a gap.
static const int64_t *aligned_strides(const td_stage *stage, const td_shape *shape) {
  int64_t strides[TD_MAX_RANK], stride = 1;
  bool has_gaps = false;
  for (int i = shape->rank; i-- > 0; stride *= shape->dims[i]) {
    td_alignment wanted = stage->alignments[i];
    int64_t gap = td_floor_mod(wanted.offset - stride, wanted.factor);
    strides[i] = stride += gap;
    has_gaps |= gap > 0;
  }
  return has_gaps
             ? td_arena_copy(&stage->te->ir->arena, strides, (size_t)shape->rank * sizeof *strides)
             : NULL;
}

td_stmt td_allocate_region(const td_stage *stage, const td_te *value, const td_region *region,
                           td_stmt s) {
  td_ir *ir = value->ir;
  // The run makes room for a size. The library has no run, so its users' variables count as their
  // largest.
  td_shape shape = {td_rank(value)};
  bool has_sizes = false;
  for (int i = 0; i < shape.rank; i++) {
    bool is_size = td_has_size_var(region->capacity[i]);
    shape.dims[i] = is_size ? 1 : td_static_range(ir, region->capacity[i]).high;
    has_sizes |= is_size;
  }
  td_status too_large = td_check_size(td_type(value), &shape);
  if (too_large) {
    td_refuse_step(
        stage, NULL,
        td_arena_printf(&ir->arena, "its buffer at its largest: %s", td_status_message(too_large)));
    td_status_free(too_large);
    return s;
  }
  td_buffer *buffer = TD_NEW(&ir->arena, td_buffer);
  *buffer = (td_buffer){value->buffer.name, td_type(value), shape.rank, .scope = stage->scope,
                        .strides = has_sizes ? NULL : aligned_strides(stage, &shape)};
  for (int i = 0; i < shape.rank; i++)
    buffer->shape[i] =
        td_has_size_var(region->capacity[i]) ? region->capacity[i] : td_index(ir, shape.dims[i]);
  if (stage->pairs_rows) {
    buffer->shape[shape.rank - 2] = td_index(ir, shape.dims[shape.rank - 2] / 2);
    buffer->shape[buffer->rank++] = td_index(ir, 2);
  }
  return td_allocate(
      ir, buffer,
      td_rewrite_exprs_in(ir, s, relocate, &(relocation){&value->buffer, buffer, region}));
}

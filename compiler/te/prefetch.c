#include "compiler/te/prefetch.h"

#include "base/checked.h"
#include "compiler/loops/rewrite.h"
#include "compiler/te/region.h"

enum { LINE_BYTES = 64, MAX_UNROLLED = 16 };

static td_stmt repeat(td_ir *ir, td_expr var, td_stmt body) {
  int64_t count = td_most_values(var);
  return td_for(ir, count <= MAX_UNROLLED ? TD_UNROLLED : TD_SERIAL, var, td_index(ir, count),
                body);
}

// The box is not clipped to the tensor, and the last index runs on into the following rows, since
// a prefetch may point anywhere.
td_stmt td_prefetch_reads(const td_te *tensor, td_stmt reader, int64_t distance) {
  td_ir *ir = tensor->ir;
  td_region box = td_infer_region(tensor, reader, NULL);
  int last = td_rank(tensor) - 1;
  for (int i = 0; i <= last; i++)
    if (!td_is_const(box.capacity[i]) || td_is_int(box.capacity[i], 0)) return td_nothing();
  if (last < 0) return td_nothing();

  // The axes from `first` on make up one run of memory.
  int first = last;
  int64_t run = box.capacity[last]->value.integer;
  while (first > 0 && box.capacity[first] == tensor->buffer.shape[first])
    run *= box.capacity[--first]->value.integer;

  int64_t per_line = LINE_BYTES / (int64_t)td_dtype_bytes(td_type(tensor));
  td_expr line = td_counter(ir, "line", td_ceil_div(run, per_line)), rows[TD_MAX_RANK];
  for (int i = 0; i < first; i++) {
    rows[i] = td_counter(ir, "row", box.capacity[i]->value.integer);
    box.start[i] = td_add(ir, box.start[i], rows[i]);
  }
  box.start[last] = td_addi(ir, td_add(ir, box.start[last], td_muli(ir, line, per_line)), distance);
  td_stmt prefetches = repeat(ir, line, td_prefetch(ir, td_at(tensor, box.start)));
  for (int i = first; i-- > 0;) prefetches = repeat(ir, rows[i], prefetches);
  return prefetches;
}

static td_stmt take_one_line(td_ir *ir, td_stmt s, void *iteration) {
  if (s->kind != TD_FOR || s->loop.body->kind != TD_PREFETCH || td_is_int(s->loop.extent, 1))
    return s;
  return td_substitute(ir, s->loop.body, s->loop.var, td_mod(ir, iteration, s->loop.extent));
}

td_stmt td_share_prefetches(td_ir *ir, td_stmt body, td_expr iteration) {
  return td_rewrite_up(ir, body, take_one_line, (void *)iteration);
}

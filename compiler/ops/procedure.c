#include "compiler/ops/procedure.h"

#include "compiler/loops/ranges.h"

enum { MIN_PARALLEL_WORK = 1 << 14 };

typedef struct block {
  struct block *outer;
  td_loop_kind kind;
  td_expr var;  // NULL unless it is a loop
  td_expr head; // the extent or the condition
  td_stmts body;
  td_tes locals;
} block;

struct td_writer {
  td_ir *ir;
  block *current;
};

static void open_block(td_writer *w, block opened) {
  opened.outer = w->current;
  w->current = td_arena_copy(&w->ir->arena, &opened, sizeof opened);
}

td_writer *td_new_writer(td_ir *ir) {
  td_writer *w = TD_NEW(&ir->arena, td_writer);
  w->ir = ir;
  open_block(w, (block){0});
  return w;
}

static td_stmt body_of(td_ir *ir, const block *finished) {
  td_stmt body = td_sequence(ir, finished->body.count, finished->body.items);
  for (size_t i = finished->locals.count; i-- > 0;)
    body = td_allocate(ir, &finished->locals.items[i]->buffer, body);
  return body;
}

td_te *td_finish_procedure(td_writer *w, td_te *out) {
  return td_define_procedure(out, body_of(w->ir, w->current));
}

static void append(td_writer *w, td_stmt s) { TD_PUSH(&w->ir->arena, &w->current->body, s); }

void td_assign(td_writer *w, td_expr target, td_expr value) {
  append(w, td_store(w->ir, target, value));
}

td_te *td_local_tensor(td_writer *w, const char *name, td_dtype type, td_dims shape) {
  td_te *local = td_placeholder_over(w->ir, name, type, shape);
  TD_PUSH(&w->ir->arena, &w->current->locals, local);
  return local;
}

td_expr td_local(td_writer *w, const char *name, td_expr initial) {
  td_expr variable = TD_AT(td_local_tensor(w, name, initial->type, TD_DIMS(1)), td_index(w->ir, 0));
  td_assign(w, variable, initial);
  return variable;
}

td_expr td_open_loop(td_writer *w, td_loop_kind kind, const char *name, td_expr extent) {
  int64_t most = td_static_range(w->ir, extent).high;
  td_expr var = td_var(w->ir, name, (td_interval){0, most > 0 ? most - 1 : 0});
  open_block(w, (block){.kind = kind, .var = var, .head = extent});
  return var;
}

td_expr td_open_branch(td_writer *w, td_expr condition) {
  open_block(w, (block){.head = condition});
  return condition;
}

td_expr td_close_block(td_writer *w) {
  const block *closed = w->current;
  td_stmt body = body_of(w->ir, closed);
  w->current = closed->outer;
  append(w, closed->var ? td_for(w->ir, closed->kind, closed->var, closed->head, body)
                        : td_if(w->ir, closed->head, body, td_nothing()));
  return NULL;
}

static td_dims lines_of(const td_te *te, int axis) {
  td_dims lines = td_extents(te);
  lines.dims[axis] = TD_SIZE(1);
  return lines;
}

td_size td_line_count(const td_te *te, int axis) {
  td_dims lines = lines_of(te, axis);
  return td_dims_elements(&lines);
}

td_expr td_at_line(const td_te *te, int axis, td_expr line, td_expr position) {
  td_dims lines = lines_of(te, axis);
  td_expr indices[TD_MAX_RANK];
  td_unflatten_index(te->ir, line, lines.rank, lines.dims, indices);
  indices[axis] = position;
  return td_at(te, indices);
}

td_loop_kind td_loop_kind_for(td_size count, td_size work) {
  bool is_small =
      td_size_at_most(count, 1) || td_size_below(td_size_mul(count, work), MIN_PARALLEL_WORK);
  return is_small ? TD_SERIAL : TD_PARALLEL;
}

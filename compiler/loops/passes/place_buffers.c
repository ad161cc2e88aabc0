// Gives each buffer its memory, so that a kernel never allocates. Small ones go on the stack, where
// LLVM can keep them in registers. Scratch memory is reused as soon as a buffer's last reader is
// done. Buffers whose size the run gives come after all others, each on top of those around it.
//   before: allocate a: float32[4096] { parallel i in 8 { allocate b: float32[4096] { ... } } }
//   after:  a at scratch + 0, b at thread_scratch + 0
#include "base/checked.h"
#include "base/memory.h"
#include "compiler/loops/passes/passes.h"
#include "compiler/loops/rewrite.h"

enum { MAX_STACK_BYTES = 4096 };

// What may still run after some point: the rest of each sequence around it, and each loop again.
typedef struct future {
  const td_stmt *items;
  size_t count;
  const struct future *outer;
} future;

typedef struct tenant {
  const td_buffer *buffer;
  int64_t begin, end;
  const future *outside; // of its allocation
  const struct tenant *previous;
} tenant;

typedef struct {
  td_function *function;
  bool in_parallel_loop;
  const tenant *tenants;
  const future *future;
} scope;

static bool is_alive(const tenant *t, const future *rest) {
  for (; rest != t->outside; rest = rest->outer)
    for (size_t i = 0; i < rest->count; i++)
      if (td_accesses(rest->items[i], t->buffer)) return true;
  return false;
}

// The lowest offset at which `bytes` overlap no buffer that the allocation or its future needs.
static int64_t first_fit(td_ir *ir, const scope *around, td_stmt allocation, int64_t bytes) {
  TD_LIST(const tenant *) alive = {0};
  for (const tenant *t = around->tenants; t; t = t->previous)
    if (is_alive(t, &(future){&allocation, 1, around->future})) TD_PUSH(&ir->arena, &alive, t);
  int64_t offset = 0;
  for (size_t i = 0; i < alive.count;) {
    bool overlaps = offset < alive.items[i]->end && alive.items[i]->begin < offset + bytes;
    if (overlaps) offset = alive.items[i]->end;
    i = overlaps ? 0 : i + 1;
  }
  return offset;
}

static td_stmt place(td_ir *ir, td_stmt s, void *context);

static td_stmt place_allocation(td_ir *ir, td_stmt s, scope inner) {
  struct td_stmt_node placed = *s;
  const td_buffer *buffer = s->allocate.buffer;
  int64_t bytes = td_buffer_elements(buffer) * (int64_t)td_dtype_bytes(buffer->type);
  td_size unused;
  for (int i = 0; i < buffer->rank; i++)
    if (!td_size_of_expr(buffer->shape[i], &unused))
      td_ir_fail(ir, TD_UNSUPPORTED, "the size of %s is not known at compile time", buffer->name);
  placed.allocate.placement = bytes >= 0 && bytes <= MAX_STACK_BYTES ? TD_ON_STACK
                              : inner.in_parallel_loop               ? TD_IN_THREAD_SCRATCH
                                                                     : TD_IN_SCRATCH;
  tenant added = {buffer, .outside = inner.future, .previous = inner.tenants};
  if (bytes > MAX_STACK_BYTES) {
    int64_t *peak = inner.in_parallel_loop ? &inner.function->thread_scratch_bytes
                                           : &inner.function->scratch_bytes;
    bytes = td_round_up(bytes, TD_ALIGNMENT);
    placed.allocate.offset = added.begin = first_fit(ir, &inner, s, bytes);
    added.end = added.begin + bytes;
    *peak = td_max64(*peak, added.end);
    inner.tenants = &added;
  }
  placed.allocate.body = place(ir, s->allocate.body, &inner);
  return td_new_stmt(ir, placed);
}

static td_stmt place_sequence(td_ir *ir, td_stmt s, scope inner) {
  size_t count = s->sequence.count;
  td_stmt *items = TD_NEW_ARRAY(&ir->arena, td_stmt, count);
  future rest = {.outer = inner.future};
  inner.future = &rest;
  for (size_t i = 0; i < count; i++) {
    rest.items = s->sequence.items + i + 1;
    rest.count = count - i - 1;
    items[i] = place(ir, s->sequence.items[i], &inner);
  }
  return td_sequence(ir, count, items);
}

static td_stmt place(td_ir *ir, td_stmt s, void *context) {
  scope inner = *(scope *)context;
  if (s->kind == TD_ALLOCATE) return place_allocation(ir, s, inner);
  if (s->kind == TD_SEQUENCE) return place_sequence(ir, s, inner);
  if (td_is_loop(s, TD_PARALLEL)) {
    // The pool runs one loop at a time.
    if (inner.in_parallel_loop)
      return place(ir, td_for(ir, TD_SERIAL, s->loop.var, s->loop.extent, s->loop.body), context);
    inner = (scope){inner.function, true};
  }
  future again = {&s, 1, inner.future};
  if (s->kind == TD_FOR) inner.future = &again;
  return td_map_children(ir, s, place, NULL, &inner);
}

void td_place_buffers(td_ir *ir, td_function *function) {
  function->body = place(ir, function->body, &(scope){function});
}

static td_size stacked_bytes(td_stmt s, td_placement memory) {
  td_size most = {0};
  for (size_t i = 0; td_stmt_child(s, i); i++)
    most = td_size_max(most, stacked_bytes(td_stmt_child(s, i), memory));
  if (s->kind != TD_ALLOCATE || s->allocate.placement != memory) return most;
  const td_buffer *buffer = s->allocate.buffer;
  if (td_buffer_elements(buffer) >= 0) return most;
  td_size bytes = TD_SIZE((int64_t)td_dtype_bytes(buffer->type));
  for (int i = 0; i < buffer->rank; i++) bytes = td_size_mul(bytes, td_size_in(buffer->shape[i]));
  return td_size_add(most, td_size_round_up(bytes, TD_ALIGNMENT));
}

td_size td_scratch_bytes(const td_function *function, td_placement memory) {
  return td_size_add(stacked_bytes(function->body, memory), memory == TD_IN_SCRATCH
                                                                ? function->scratch_bytes
                                                                : function->thread_scratch_bytes);
}

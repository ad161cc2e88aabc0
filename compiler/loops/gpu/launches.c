//   before: allocate t { block.x b in 8 { thread.x i in 64 { t[...] = ... } }  y[0] = t[0] }
//   after:  t in scratch memory; 8 blocks of 64 threads { t[...] = ... }; 1 of 1 { y[0] = t[0] }
#include "compiler/loops/gpu/launches.h"

#include "base/checked.h"
#include "base/memory.h"
#include "compiler/loops/passes/passes.h"
#include "compiler/loops/rewrite.h"
#include "compiler/loops/simplify.h"

enum { WIDEST_ACCESS = 16 };

static td_size elements_of(const td_buffer *buffer) {
  if (td_buffer_elements(buffer) >= 0) return TD_SIZE(td_buffer_elements(buffer));
  td_size elements = TD_SIZE(1);
  for (int i = 0; i < buffer->rank; i++)
    elements = td_size_mul(elements, td_size_in(buffer->shape[i]));
  return elements;
}

static td_size bytes_of(const td_buffer *buffer) {
  return td_size_mul(elements_of(buffer), (int64_t)td_dtype_bytes(buffer->type));
}

int64_t td_shared_bytes(const td_launch_loops *launch) {
  int64_t total = 0;
  for (size_t i = 0; i < launch->shared.count; i++)
    total += td_round_up(td_size_value(bytes_of(launch->shared.items[i])), TD_SHARED_ALIGNMENT);
  return total;
}

int64_t td_known_factor(td_expr index) {
  const td_expr *args = index->args;
  if (td_is_float(index->type) || td_is_bool(index->type)) return 1;
  switch (index->kind) {
  case TD_CONST: return td_gcd(index->value.integer, WIDEST_ACCESS);
  case TD_ADD:
  case TD_SUB: return td_min64(td_known_factor(args[0]), td_known_factor(args[1]));
  case TD_MUL: return td_min64(td_known_factor(args[0]) * td_known_factor(args[1]), WIDEST_ACCESS);
  case TD_CAST: return td_known_factor(args[0]);
  case TD_RAMP: return td_is_int(args[1], 1) ? td_known_factor(args[0]) : 1;
  default: return 1;
  }
}

unsigned td_access_alignment(td_expr access) {
  int64_t element = (int64_t)td_dtype_bytes(access->buffer->type);
  return (unsigned)td_min64(td_known_factor(access->args[0]) * element, WIDEST_ACCESS);
}

static bool is_warp_call(td_stmt s, void *unused) {
  (void)unused;
  return s->kind == TD_CALL && td_starts_with(s->call.name, "wmma.");
}

// What the schedule gives to the first thread of a warp, all of its threads do together.
static td_stmt involve_whole_warp(td_ir *ir, td_stmt s, void *lane) {
  if (s->kind != TD_IF || !td_any_stmt(s, is_warp_call, NULL)) return s;
  return td_simplify(ir, td_substitute(ir, s, lane, td_index(ir, 0)));
}

// Both languages declare shared memory at the top of a kernel.
static td_stmt hoist_shared(td_ir *ir, td_stmt s, void *context) {
  td_launch_loops *launch = context;
  if (s->kind != TD_ALLOCATE || !td_in_shared_memory(s->allocate.buffer)) return s;
  for (size_t i = 0; i < launch->shared.count; i++)
    if (launch->shared.items[i] == s->allocate.buffer) return s->allocate.body;
  TD_PUSH(&ir->arena, &launch->shared, s->allocate.buffer);
  return s->allocate.body;
}

static td_stmt make_plain(td_ir *ir, td_stmt s, void *unused) {
  (void)unused;
  if (s->kind == TD_PRAGMA) return s->pragma.body;
  if (s->kind == TD_PREFETCH) return td_nothing();
  if (s->kind == TD_FOR) return td_for(ir, TD_SERIAL, s->loop.var, s->loop.extent, s->loop.body);
  if (s->kind != TD_ALLOCATE) return s;
  struct td_stmt_node placed = *s;
  placed.allocate.placement = TD_ON_STACK;
  return td_new_stmt(ir, placed);
}

static bool allocates_free_size(td_stmt s, void *unused) {
  (void)unused;
  return s->kind == TD_ALLOCATE && td_buffer_elements(s->allocate.buffer) < 0;
}

// No loop is partitioned, since the threads of a block must meet at the same barriers.
static td_stmt optimize_thread(td_ir *ir, td_launch_loops *launch, td_stmt s) {
  s = td_simplify(ir, td_unroll_loops(ir, td_simplify(ir, s)));
  s = td_vectorize_loops(ir, td_tensorize_marked(ir, s));
  if (launch->thread_index[0])
    s = td_rewrite_up(ir, s, involve_whole_warp, (void *)launch->thread_index[0]);
  if (td_any_stmt(s, allocates_free_size, NULL))
    td_ir_fail(ir, TD_UNSUPPORTED,
               "a block's memory must have a size that is known at compile time");
  s = td_fetch_ahead(ir, td_rewrite_up(ir, s, hoist_shared, launch));
  return td_rewrite_up(ir, s, make_plain, NULL);
}

static void add_launch(td_ir *ir, td_stmt s, td_gpu_kernel *kernel) {
  td_launch_loops launch = {
      {td_arena_printf(&ir->arena, "%s_%zu", kernel->function->name, kernel->launches.count),
       {1, 1, 1},
       {1, 1, 1}}};
  for (; s->kind == TD_FOR && td_is_grid_axis(s->loop.kind); s = s->loop.body) {
    bool is_thread = td_is_thread_axis(s->loop.kind);
    int axis = (is_thread ? TD_THREAD_X : TD_BLOCK_X) - (int)s->loop.kind;
    bool is_free = !td_is_const(s->loop.extent);
    if (is_free && (is_thread || !td_size_of_expr(s->loop.extent, &launch.blocks[axis])))
      td_ir_fail(ir, TD_UNSUPPORTED, "a grid's size must be known before it is launched");
    (is_thread ? launch.thread_index : launch.block_index)[axis] = s->loop.var;
    (is_thread ? launch.grid.threads : launch.grid.blocks)[axis] =
        is_free ? TD_FREE_BLOCKS : td_most_values(s->loop.var);
  }
  launch.body = optimize_thread(ir, &launch, s);
  TD_PUSH(&ir->arena, &kernel->launches, launch);
}

static void find_launches(td_ir *ir, td_stmt s, td_gpu_kernel *kernel) {
  if (s->kind == TD_ALLOCATE) {
    TD_PUSH(&ir->arena, &kernel->scratch,
            (td_scratch_buffer){s->allocate.buffer, td_size_expr(ir, kernel->scratch_bytes)});
    kernel->scratch_bytes = td_size_add(
        kernel->scratch_bytes, td_size_round_up(bytes_of(s->allocate.buffer), TD_ALIGNMENT));
  }
  if (s->kind == TD_ALLOCATE || s->kind == TD_SEQUENCE || s->kind == TD_PRAGMA)
    for (size_t i = 0; td_stmt_child(s, i); i++) find_launches(ir, td_stmt_child(s, i), kernel);
  else add_launch(ir, s, kernel);
}

// Its place among the kernel's sizes.
static int64_t enter_size(td_ir *ir, td_gpu_kernel *kernel, td_size size) {
  size_t at = 0;
  while (at < kernel->sizes.count && !td_size_is(kernel->sizes.items[at], size)) at++;
  if (at == kernel->sizes.count) TD_PUSH(&ir->arena, &kernel->sizes, size);
  return (int64_t)at;
}

static void enter_if_free(td_ir *ir, td_gpu_kernel *kernel, const td_buffer *buffer) {
  if (td_buffer_elements(buffer) < 0) enter_size(ir, kernel, elements_of(buffer));
}

// The arguments, and then what only the driver needs: to make the grids, and to check its limit.
static void list_sizes(td_ir *ir, td_gpu_kernel *kernel) {
  td_stmt all = td_nothing();
  for (size_t i = 0; i < kernel->launches.count; i++)
    all = td_then(ir, all, kernel->launches.items[i].body);
  for (size_t i = 0; i < kernel->scratch.count; i++)
    all = td_then(ir, all, td_device_call(ir, "offset", 1, &kernel->scratch.items[i].offset));
  kernel->size_vars = td_size_vars_of(ir, all);
  for (size_t i = 0; i < kernel->size_vars.count; i++)
    TD_PUSH(&ir->arena, &kernel->sizes, td_size_in(kernel->size_vars.items[i]));

  for (size_t i = 0; i < kernel->launches.count; i++) {
    td_launch_loops *launch = &kernel->launches.items[i];
    for (int axis = 0; axis < TD_GPU_AXES; axis++)
      if (launch->grid.blocks[axis] == TD_FREE_BLOCKS)
        launch->grid.block_sizes[axis] = enter_size(ir, kernel, launch->blocks[axis]);
  }
  for (size_t i = 0; i < kernel->function->args.count; i++)
    enter_if_free(ir, kernel, kernel->function->args.items[i]);
  for (size_t i = 0; i < kernel->scratch.count; i++)
    enter_if_free(ir, kernel, kernel->scratch.items[i].buffer);
}

static bool has_users_variables(const td_function *function) {
  for (size_t i = 0; i < function->sizes.count; i++)
    if (!td_is_size_var(function->sizes.items[i])) return true;
  return false;
}

td_status td_plan_launches(td_ir *ir, const td_function *function, td_gpu_kernel *out) {
  *out = (td_gpu_kernel){function};
  if (has_users_variables(function) || function->timed_stages.count)
    return td_fail(TD_UNSUPPORTED,
                   "a GPU's kernel can have neither free variables nor timed stages");
  td_stmt s = td_software_pipeline(ir, td_flatten_buffers(ir, function->body));
  find_launches(ir, td_interleave_virtual_threads(ir, td_unroll_and_jam(ir, s)), out);
  TD_TRY(td_ir_take_error(ir));
  list_sizes(ir, out);
  for (size_t i = 0; i < out->launches.count; i++) {
    td_launch_loops *launch = &out->launches.items[i];
    launch->body = td_narrow_indices(ir, launch, out->sizes.count, launch->body);
  }
  return td_ir_take_error(ir);
}

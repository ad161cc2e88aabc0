// The schedule for kernels that have no algorithm. Each element gets a thread, unless there are too
// few of them to fill the GPU and each is a long reduction: then threads share the reduction, and
// meet in shared memory.
#include "base/checked.h"
#include "compiler/graph/rewrite.h"
#include "compiler/loops/rewrite.h"
#include "compiler/schedules/gpu/gpu.h"

enum {
  MAX_THREADS = 256,
  NEIGHBOURS = 16, // threads whose reads should lie side by side
  MIN_SHARED_TERMS = 32,
  MAX_UNROLLED_TERMS = 32,
  MAX_ELEMENT_BYTES = 8,
  MAX_REDUCTIONS_PER_BLOCK = 2,
};

typedef struct {
  const td_kernel_site *site;
  td_schedule *schedule;
  td_gpu_limits limits;
  td_map bodies;
} planner;

static td_expr body_of(planner *self, const td_stage *stage);

static td_expr expand_inlined(td_ir *ir, td_expr e, void *context) {
  planner *self = context;
  const td_stage *stage =
      e->kind == TD_LOAD ? td_stage_of(self->schedule, td_te_of(e->buffer)) : NULL;
  if (!stage || stage->location != TD_INLINE) return e;
  return td_substitute_all(ir, body_of(self, stage), (size_t)e->count, stage->te->axes, e->args);
}

// Its formula, with the inlined stages written out.
static td_expr body_of(planner *self, const td_stage *stage) {
  td_ir *ir = self->schedule->ir;
  td_expr body = td_map_get(&self->bodies, stage);
  if (!body) body = td_rewrite_expr(ir, stage->bodies.items[0], expand_inlined, self);
  td_map_put(&ir->arena, &self->bodies, stage, body);
  return body;
}

typedef struct {
  const td_te *te;
  td_expr load;
} read_finder;

static bool is_second_read(td_expr e, void *context) {
  read_finder *self = context;
  if (e->kind != TD_LOAD || e->buffer != &self->te->buffer || e == self->load) return false;
  bool is_irregular = self->load;
  for (int i = 0; i < e->count; i++) is_irregular |= td_reads_memory(e->args[i]);
  self->load = e;
  return is_irregular;
}

// Whether each element of the output needs its own element of the reduction, and nothing else does.
static bool feeds_only(planner *self, const td_stage *reduction, const td_stage *output) {
  const td_te *te = reduction->te;
  if (te->reducer || !td_is_reduction(te) ||
      !td_size_is(td_element_count(te), td_element_count(output->te)))
    return false;
  size_t roots = 0;
  for (size_t i = 0; i < self->schedule->stages.count; i++)
    roots += self->schedule->stages.items[i]->location == TD_AT_ROOT;
  read_finder reads = {te};
  return roots == 2 && !td_any_expr(body_of(self, output), is_second_read, &reads);
}

// 0 if it differs from one element to the next.
static td_size terms_of(const td_stage *stage) {
  td_size terms = TD_SIZE(1), extent;
  for (size_t i = 0; i < stage->reduce_extents.count; i++) {
    if (!td_size_of_expr(stage->reduce_extents.items[i], &extent)) return TD_SIZE(0);
    terms = td_size_mul(terms, extent);
  }
  return terms;
}

static int64_t likely_terms(const td_stage *stage) { return td_size_hint(terms_of(stage)); }
static int64_t likely_elements(const td_te *te) { return td_size_hint(td_element_count(te)); }

static bool note_largest_read(td_expr e, void *context) {
  td_expr *largest = context;
  if (e->kind == TD_LOAD && e->count &&
      (!*largest ||
       likely_elements(td_te_of(e->buffer)) > likely_elements(td_te_of((*largest)->buffer))))
    *largest = e;
  return false;
}

// Whether consecutive terms are neighbours in memory.
static bool runs_along_rows(planner *self, const td_stage *reduction) {
  td_expr read = NULL;
  td_any_expr(body_of(self, reduction), note_largest_read, &read);
  if (!read) return false;
  int last = read->count - 1;
  while (last > 0 && td_is_int(read->buffer->shape[last], 1)) last--;
  for (size_t i = 0; i < reduction->reduce_axes.count; i++) {
    td_expr axis = reduction->reduce_axes.items[i];
    if (td_most_values(axis) > 1 && td_contains(read->args[last], axis)) return true;
  }
  return false;
}

static int64_t most_sharing_threads(const planner *self) {
  int64_t room = self->limits.shared_bytes / MAX_ELEMENT_BYTES / MAX_REDUCTIONS_PER_BLOCK;
  return td_min64(td_min64(self->limits.threads, room), MAX_THREADS);
}

// The parts are added up one after another, so about the square root of the terms is best.
static int64_t choose_parts(const planner *self, int64_t terms, int64_t most) {
  int64_t parts = 1;
  while (parts * parts < 4 * terms && parts < most) parts *= 2;
  return td_power_knob(self->site, "log_parts", parts, 1, td_min64(most, terms));
}

// Has `parts` threads along `kind` compute the reduction's partial results, at the loop `block`.
// Returns their stage, whose last axis counts the parts.
static td_stage *share_reduction(planner *self, td_stage *reduction, int64_t parts,
                                 td_loop_kind kind, const td_stage *output, td_expr block) {
  int rank = td_rank(reduction->te);
  td_expr terms =
      td_fuse_all(reduction, reduction->reduce_axes.count, reduction->reduce_axes.items);
  td_stage *partials =
      td_rfactor(self->schedule, reduction, td_split(reduction, terms, parts).inner, rank);
  td_stage *running = td_cache_write(self->schedule, partials, "local");
  td_set_scope(partials, "shared");
  td_compute_at(partials, output, block);
  td_bind(partials, partials->te->axes[rank], kind);
  td_compute_at(running, partials, partials->te->axes[rank]);
  return partials;
}

static bool can_share(const planner *self, const td_stage *reduction) {
  return likely_terms(reduction) >= MIN_SHARED_TERMS && td_rank(reduction->te) < TD_MAX_RANK &&
         most_sharing_threads(self) >= 2 * NEIGHBOURS;
}

static int last_long_axis(const td_te *te) {
  int last = td_rank(te) - 1;
  while (last > 0 && td_size_is(td_extent(te, last), 1)) last--;
  return last;
}

// How many neighbouring elements read neighbouring terms.
static td_size parallel_columns(planner *self, const td_stage *reduction, const td_stage *output) {
  const td_te *te = reduction->te;
  td_size columns = td_extent(output->te, last_long_axis(output->te));
  bool line_up = td_rank(te) && td_size_is(td_extent(te, last_long_axis(te)), columns);
  return line_up && !runs_along_rows(self, reduction) ? columns : TD_SIZE(1);
}

// Splits the last long axis by `width`, and fuses the outer part with the axes before it.
static td_split_axes group_columns(td_stage *stage, int64_t width) {
  const td_te *te = stage->te;
  td_split_axes parts = td_split(stage, te->axes[last_long_axis(te)], width);
  for (int i = last_long_axis(te); i-- > 0;) parts.outer = td_fuse(stage, te->axes[i], parts.outer);
  return parts;
}

static void schedule_long_reduction(planner *self, td_stage *reduction, td_stage *output) {
  int64_t width = td_min64(td_size_hint(parallel_columns(self, reduction, output)), NEIGHBOURS);
  int64_t parts = choose_parts(self, likely_terms(reduction), most_sharing_threads(self) / width);

  td_split_axes columns = group_columns(output, width);
  td_expr block = columns.outer;
  td_bind(output, block, TD_BLOCK_X);
  td_bind(output, columns.inner, TD_THREAD_X);
  td_stage *partials =
      share_reduction(self, reduction, parts, width > 1 ? TD_THREAD_Y : TD_THREAD_X, output, block);
  if (width > 1) td_bind(partials, partials->te->axes[last_long_axis(reduction->te)], TD_THREAD_X);
  td_compute_at(reduction, output, columns.inner);
}

// A thread with several channels of a window works out its indices and bounds only once for them.
static int64_t choose_lanes(planner *self, const td_stage *reduction, const td_stage *output) {
  if (!likely_terms(reduction) ||
      td_dividing_power(parallel_columns(self, reduction, output), TD_GPU_LANES) < TD_GPU_LANES ||
      !td_dtype_equal(td_type(reduction->te), TD_F32) ||
      !td_dtype_equal(td_type(output->te), TD_F32))
    return 1;
  int64_t threads = likely_elements(output->te) / TD_GPU_LANES;
  bool are_enough = threads >= self->limits.compute_units * self->limits.family->block_threads;
  return td_power_knob(self->site, "log_lanes", are_enough ? TD_GPU_LANES : 1, 1, TD_GPU_LANES);
}

static void bind_vectors(planner *self, td_stage *reduction, td_stage *output, int64_t lanes) {
  td_ir *ir = self->schedule->ir;
  td_split_axes vectors = group_columns(output, lanes),
                threads = td_split(output, vectors.outer, td_choose_gpu_threads(self->site));
  td_bind(output, threads.outer, TD_BLOCK_X);
  td_bind(output, threads.inner, TD_THREAD_X);
  td_vectorize(output, vectors.inner);
  td_compute_at(reduction, output, threads.inner);
  td_expr columns = reduction->te->axes[last_long_axis(reduction->te)];
  td_exprs order = {0};
  for (size_t i = 0; i <= reduction->reduce_axes.count; i++)
    TD_PUSH(&ir->arena, &order,
            i < reduction->reduce_axes.count ? reduction->reduce_axes.items[i] : columns);
  td_reorder(reduction, order.count, order.items);
  td_vectorize(reduction, columns);
}

static void schedule_reduction(planner *self, td_stage *reduction, td_stage *output) {
  int64_t elements = likely_elements(output->te), terms = likely_terms(reduction);
  bool fills_gpu = elements >= self->limits.compute_units * self->limits.family->busy_threads;
  if (can_share(self, reduction) && !fills_gpu) {
    schedule_long_reduction(self, reduction, output);
    return;
  }
  int64_t lanes = choose_lanes(self, reduction, output);
  if (lanes > 1) bind_vectors(self, reduction, output, lanes);
  else
    td_compute_at(reduction, output, td_bind_elements(output, td_choose_gpu_threads(self->site)));
  bool unrolls = td_size_is_fixed(terms_of(reduction)) && terms && terms <= MAX_UNROLLED_TERMS;
  for (size_t i = 0; unrolls && i < reduction->reduce_axes.count; i++)
    td_unroll(reduction, reduction->reduce_axes.items[i]);
}

// Softmax and layer norm along the last axis: a block for each row, in one launch.
static bool schedule_rows(planner *self, td_stage *output) {
  const td_te *te = output->te;
  int last = td_rank(te) - 1;
  TD_LIST(td_stage *) reductions = {0};
  for (size_t i = 0; i < self->schedule->stages.count; i++) {
    td_stage *stage = self->schedule->stages.items[i];
    if (stage == output || stage->location == TD_INLINE) continue;
    td_dims shape = td_extents(stage->te), wanted = td_extents(te);
    wanted.dims[last] = TD_SIZE(1);
    if (!td_dims_equal(&shape, &wanted) || !can_share(self, stage)) return false;
    TD_PUSH(&te->ir->arena, &reductions, stage);
  }
  if (!reductions.count || reductions.count > MAX_REDUCTIONS_PER_BLOCK) return false;

  int64_t parts = choose_parts(self, td_size_hint(td_extent(te, last)), most_sharing_threads(self));
  td_expr row = last ? td_fuse_all(output, (size_t)last, te->axes) : NULL;
  td_split_axes columns = td_split(output, te->axes[last], parts);
  if (!row) row = td_split_parts(output, columns.outer, 1).outer;
  td_bind(output, row, TD_BLOCK_X);
  td_bind(output, columns.inner, TD_THREAD_X);
  for (size_t i = 0; i < reductions.count; i++) {
    share_reduction(self, reductions.items[i], parts, TD_THREAD_X, output, row);
    td_compute_at(reductions.items[i], output, row);
  }
  return true;
}

static bool normalizes(const td_op_call *call) {
  return call && td_normalizes_along_axis(&(struct td_graph_node){call->op});
}

void td_schedule_plain_on_gpu(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  planner self = {site, schedule, td_gpu_limits_of(site->target)};
  if (normalizes(site->call) && schedule_rows(&self, output)) return;
  for (size_t i = 0; i < schedule->stages.count; i++) {
    td_stage *stage = schedule->stages.items[i];
    if (stage->location != TD_AT_ROOT || !feeds_only(&self, stage, output)) continue;
    schedule_reduction(&self, stage, output);
    return;
  }
  for (size_t i = 0; i < schedule->stages.count; i++) {
    td_stage *stage = schedule->stages.items[i];
    if (stage->location == TD_AT_ROOT && !stage->te->procedure)
      td_bind_elements(stage, td_choose_gpu_threads(site));
  }
}

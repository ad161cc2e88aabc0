// A schedule says how tensors are computed: in which loops, and where. It changes no arithmetic
// beyond the order of a reduction. An illegal step is kept as the IR's error, which names the
// stage and the axis, and td_lower returns it.
#pragma once

#include "compiler/te/intrinsics.h"

typedef struct {
  td_expr outer, inner;
} td_split_axes;

typedef struct {
  td_split_axes rows, columns;
} td_tile_axes;

// How two axes came from one, or one from two.
typedef struct {
  bool is_fuse;
  td_expr whole, outer, inner;
  int64_t factor; // of a split: the inner extent or, with `counts_parts`, the outer
  bool counts_parts, reduces;
} td_relation;

typedef struct {
  td_expr axis;
  td_loop_kind kind;
  bool reduces;
  const td_intrinsic *intrinsic; // replaces this loop and those inside it
  TD_LIST(td_note) pragmas;
} td_leaf;

typedef struct {
  const td_te *tensor;
  td_expr axis;
  int64_t distance;
} td_lookahead;

typedef struct {
  int64_t factor, offset;
} td_alignment;

// One computed tensor in a schedule, or the values of one reducer.
typedef struct td_stage {
  td_te *te;
  // At first these are the tensor's. Caches and td_rfactor change them, and leave the tensor alone.
  td_exprs bodies, reduce_axes, reduce_extents;
  bool is_output;
  TD_LIST(td_relation) relations;
  TD_LIST(td_leaf) leaves; // its loops, outermost first
  enum { TD_AT_ROOT, TD_INLINE, TD_ATTACHED } location;
  const struct td_stage *parent;
  td_expr parent_axis;
  TD_LIST(td_lookahead) prefetches;
  const char *scope;
  td_alignment alignments[TD_MAX_RANK];
  bool is_timed, seeks_intrinsics;
  bool has_whole_tiles; // its extents are multiples of its regions', so none is clipped
  // Its buffer is [...][pair of rows][column][row of the pair], counted from its region's start. A
  // region has an even number of rows, for which the tensor must have room.
  bool pairs_rows;
  const td_intrinsic *const *candidates;
} td_stage;

typedef struct {
  td_ir *ir;
  td_tes inputs, outputs;     // the kernel's arguments
  TD_LIST(td_stage *) stages; // each after those it reads
  td_map stage_of;
} td_schedule;

// Everything between the inputs and the outputs, each tensor whole and in plain loops.
td_schedule *td_create_schedule(td_ir *ir, td_tes inputs, td_tes outputs);
// NULL for an input.
td_stage *td_stage_of(const td_schedule *schedule, const td_te *te);

// The factor need not divide the extent.
td_split_axes td_split(td_stage *stage, td_expr axis, int64_t factor);
// Into at most `parts` outer iterations, of which only the last may be shorter.
td_split_axes td_split_parts(td_stage *stage, td_expr axis, int64_t parts);
// Splits two axes, and orders them as rows.outer, columns.outer, rows.inner, columns.inner.
td_tile_axes td_tile_loops(td_stage *stage, td_expr rows, td_expr columns, int64_t height,
                           int64_t width);
// The axes must be adjacent loops.
td_expr td_fuse(td_stage *stage, td_expr outer, td_expr inner);
td_expr td_fuse_all(td_stage *stage, size_t count, const td_expr *axes);
// The axes trade places among themselves; the others stay.
void td_reorder(td_stage *stage, size_t count, const td_expr *axes);
#define TD_REORDER(stage, ...)                                                                     \
  td_reorder(stage, sizeof((td_expr[]){__VA_ARGS__}) / sizeof(td_expr), (td_expr[]){__VA_ARGS__})

void td_parallel(td_stage *stage, td_expr axis);
void td_vectorize(td_stage *stage, td_expr axis);
void td_unroll(td_stage *stage, td_expr axis);
// `kind` is TD_VIRTUAL_THREAD, or an axis of a GPU's grid. Only a stage at the root takes block
// axes. Stages in "shared" memory may take thread axes too, to compute their part together.
void td_bind(td_stage *stage, td_expr axis, td_loop_kind kind);
// "unroll_and_jam" (iterations), "software_pipeline" (buffers), "prefetch" (iterations ahead),
// "partition" or "read_only". A name with a dot, such as "vta.dma", is left for that back end.
void td_pragma(td_stage *stage, td_expr axis, const char *name, int64_t value);

// Replaces the loops from `axis` inwards. Apart from loops of one iteration, they must be the
// intrinsic's axes: the spatial ones in its order, and the reduction ones too. A partial tile at
// the end of a split stays in loops.
void td_tensorize(td_stage *stage, td_expr axis, const td_intrinsic *intrinsic);
// Uses the first of `candidates`, ended by NULL, that fits each of the stage's loop nests, if any
// does. NULL stands for the integer dot products.
void td_auto_tensorize(td_stage *stage, const td_intrinsic *const *candidates);

// Computes, in each iteration of the parent's loop, just the part that is read there.
void td_compute_at(td_stage *stage, const td_stage *parent, td_expr axis);
void td_compute_inline(td_stage *stage);
void td_compute_root(td_stage *stage);

// The memory that holds the stage's result. "shared" is one copy for all threads of a GPU's block.
// Other names are for back ends; in a CPU's kernel they make no difference.
void td_set_scope(td_stage *stage, const char *scope);
// Pads the stride of one of the tensor's own axes to a multiple of `factor`, plus `offset`.
void td_storage_align(td_stage *stage, td_expr axis, int64_t factor, int64_t offset);
// The kernel measures the time that it spends in the stage, and in those attached to it.
void td_time_stage(td_stage *stage);

// These three return a new stage, at the root. Its loops are `te->axes` and `reduce_axes`.

// A copy of `tensor`, which the readers read instead. With a count of 0, all of its readers do.
td_stage *td_cache_read(td_schedule *schedule, const td_te *tensor, const char *scope, size_t count,
                        td_stage *const *readers);
// Takes over the computation, reduction axes included, and leaves `stage` to copy the result. It
// must come before any step on the stage's loops.
td_stage *td_cache_write(td_schedule *schedule, td_stage *stage, const char *scope);
// Keeps one partial result for each iteration of the reduction loop `axis`, along a new axis at
// `position`. `stage` is left with one reduction axis, which combines them.
td_stage *td_rfactor(td_schedule *schedule, td_stage *stage, td_expr axis, int position);

// Each iteration of `axis` prefetches what it reads of `tensor`, moved on by `distance` elements of
// the tensor's memory. The tensor is an input, or is computed at the root.
void td_prefetch_ahead(td_stage *stage, const td_te *tensor, td_expr axis, int64_t distance);

// The position among the stage's loops, or -1.
int td_leaf_position(const td_stage *stage, td_expr axis);
static inline bool td_is_attached_at(const td_stage *stage, const td_stage *parent, td_expr axis) {
  return stage->location == TD_ATTACHED && stage->parent == parent && stage->parent_axis == axis;
}
// Keeps "stage NAME, axis NAME: reason" as the IR's error. The axis may be NULL.
void td_refuse_step(const td_stage *stage, td_expr axis, const char *reason);
// Keeps the mistake if it is NULL, as an input's is, or no longer fits its tensor.
bool td_stage_is_usable(const td_stage *stage);
// The variables in the arguments' shapes.
td_exprs td_sizes_of(const td_schedule *schedule);
// Adds a stage for `te`, to be computed just before `reader`, or last if that is NULL.
td_stage *td_add_stage(td_schedule *schedule, td_te *te, const td_stage *reader);

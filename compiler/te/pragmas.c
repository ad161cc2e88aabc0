#include "compiler/te/pragmas.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "compiler/loops/rewrite.h"
#include "compiler/te/prefetch.h"

typedef struct {
  const char *name;
  int64_t least, most;
  bool rebuilds_loop; // so it must stand directly around it, and alone
} known_pragma;

static const known_pragma known_pragmas[] = {
    {"unroll_and_jam", 1, 256, true}, {"software_pipeline", 2, 16, true}, {"partition", 0, 1, true},
    {"prefetch", 1, 1 << 20},         {"share_prefetches", 0, 1},         {"read_only", 0, 1},
};

static const known_pragma *find_pragma(const char *name) {
  for (size_t i = 0; i < TD_COUNT(known_pragmas); i++)
    if (td_streq(known_pragmas[i].name, name)) return &known_pragmas[i];
  return NULL;
}

static bool rebuilds_loop(const td_note *note) {
  const known_pragma *known = find_pragma(note->name);
  return known && known->rebuilds_loop;
}

const char *td_fault_of_pragma(td_ir *ir, const char *name, int64_t value) {
  const known_pragma *known = find_pragma(name);
  if (!known)
    return strchr(name, '.') ? NULL : td_arena_printf(&ir->arena, "there is no pragma %s", name);
  if (value >= known->least && value <= known->most) return NULL;
  return td_arena_printf(&ir->arena, "the pragma %s takes %" PRId64 " to %" PRId64 ", not %" PRId64,
                         name, known->least, known->most, value);
}

static bool has_attached_stage(const td_schedule *schedule, const td_stage *parent, td_expr axis) {
  for (size_t i = 0; i < schedule->stages.count; i++)
    if (td_is_attached_at(schedule->stages.items[i], parent, axis)) return true;
  return false;
}

void td_check_pragmas(const td_schedule *schedule, const td_stage *stage, const td_leaf *leaf) {
  size_t rebuilding = 0;
  for (size_t i = 0; i < leaf->pragmas.count; i++) {
    const td_note *note = &leaf->pragmas.items[i];
    if (!rebuilds_loop(note)) continue;
    bool suits =
        leaf->kind == TD_SERIAL || (leaf->kind == TD_PARALLEL && td_streq(note->name, "partition"));
    if (!suits || rebuilding++)
      td_refuse_step(stage, leaf->axis,
                     td_arena_printf(&schedule->ir->arena,
                                     "the pragma %s needs a plain loop to itself", note->name));
    if (td_streq(note->name, "software_pipeline") &&
        !has_attached_stage(schedule, stage, leaf->axis))
      td_refuse_step(stage, leaf->axis,
                     "no stage is computed here that a pipeline could run ahead");
  }
}

static td_stmt prefetch_later_iteration(const td_te *tensor, td_expr var, int64_t ahead,
                                        td_stmt body) {
  td_ir *ir = tensor->ir;
  if (!td_accesses(body, &tensor->buffer)) return td_nothing();
  td_stmt now = td_prefetch_reads(tensor, body, 0);
  return td_stmt_contains(now, var) ? td_substitute(ir, now, var, td_addi(ir, var, ahead))
                                    : td_nothing();
}

td_stmt td_add_prefetches(const td_schedule *schedule, const td_stage *stage, const td_leaf *leaf,
                          td_expr var, td_stmt body) {
  td_ir *ir = schedule->ir;
  td_stmts all = {0};
  for (size_t i = 0; i < stage->prefetches.count; i++) {
    const td_lookahead *ahead = &stage->prefetches.items[i];
    if (ahead->axis == leaf->axis)
      TD_PUSH(&ir->arena, &all, td_prefetch_reads(ahead->tensor, body, ahead->distance));
  }
  for (size_t i = 0; i < leaf->pragmas.count; i++) {
    const td_note *note = &leaf->pragmas.items[i];
    if (td_streq(note->name, "share_prefetches") && note->value)
      body = td_share_prefetches(ir, body, var);
    if (!td_streq(note->name, "prefetch")) continue;
    for (size_t j = 0; j < schedule->inputs.count; j++)
      TD_PUSH(&ir->arena, &all,
              prefetch_later_iteration(schedule->inputs.items[j], var, note->value, body));
    for (size_t j = 0; schedule->stages.items[j] != stage; j++)
      if (schedule->stages.items[j]->location == TD_AT_ROOT)
        TD_PUSH(&ir->arena, &all,
                prefetch_later_iteration(schedule->stages.items[j]->te, var, note->value, body));
  }
  return td_then(ir, td_sequence(ir, all.count, all.items), body);
}

static td_stmt add_note(const td_stage *stage, const td_leaf *leaf, td_note note, td_stmt s) {
  td_ir *ir = stage->te->ir;
  note.origin = td_arena_printf(&ir->arena, "stage %s, axis %s", stage->te->buffer.name,
                                leaf->axis->variable->name);
  return td_with_note(ir, td_arena_copy(&ir->arena, &note, sizeof note), s);
}

td_stmt td_add_notes(const td_stage *stage, const td_leaf *leaf, td_stmt loop, bool stores_start) {
  const td_note *notes = leaf->pragmas.items;
  for (size_t i = 0; !stores_start && i < leaf->pragmas.count; i++)
    if (rebuilds_loop(&notes[i])) loop = add_note(stage, leaf, notes[i], loop);
  if (leaf->intrinsic) {
    loop = add_note(stage, leaf, (td_note){"tensorize", .intrinsic = leaf->intrinsic}, loop);
    if (!stores_start && loop != td_nothing()) td_check_tensorized_loops(stage->te->ir, loop);
  }
  for (size_t i = 0; i < leaf->pragmas.count; i++)
    if (!find_pragma(notes[i].name) || (!stores_start && td_streq(notes[i].name, "read_only")))
      loop = add_note(stage, leaf, notes[i], loop);
  return loop;
}

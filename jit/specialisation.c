#include "jit/specialisation.h"

#include "base/log.h"
#include "base/memory.h"

static td_status fetch_from_cache(td_specialisation *self, const td_section *wanted) {
  td_arena arena = {0};
  // Not from the arena's own blocks, which are as large as the smallest weights.
  td_section *weight = td_arena_adopt(&arena, td_alloc(sizeof *weight));
  *weight = (td_section){TD_SECTION_WEIGHT, td_arena_adopt(&arena, td_strdup(wanted->name))};
  bool is_found;
  td_status status = td_cache_look_up(self->cache, &arena, TD_CACHE_WEIGHTS,
                                      td_digest_of_string(weight->name), &is_found, &weight->bytes);
  if (is_found) td_weights_add(&self->hold, &arena, weight, 1);
  td_arena_release(&arena);
  return status;
}

static td_status gather_weights(td_specialisation *self, td_bundle *bundle, td_weight_hold *hold,
                                bool *has_all) {
  *has_all = false;
  for (size_t i = 0; i < bundle->sections.count; i++) {
    td_section *section = &bundle->sections.items[i];
    if (!section->is_elsewhere || td_weights_find(hold, section)) continue;
    TD_TRY(fetch_from_cache(self, section));
    if (!td_weights_find(hold, section)) return TD_OK;
  }
  *has_all = true;
  return TD_OK;
}

static td_status load_thin(td_specialisation *self, td_arena *arena, td_bytes file,
                           td_program **out) {
  td_bundle bundle;
  td_weight_hold hold = {self->hold.store, self->hold.model};
  bool has_all;
  TD_TRY(td_bundle_parse(arena, file, &bundle));
  td_status status = gather_weights(self, &bundle, &hold, &has_all);
  if (has_all) return td_program_link(arena, &bundle, hold, &self->options, out);
  td_weights_release(&hold);
  return status;
}

td_status td_recall_specialisation(td_specialisation *self, td_program **out) {
  td_arena arena = {0};
  td_bytes file;
  bool is_found;
  td_status status =
      td_cache_look_up(self->cache, &arena, TD_CACHE_BUNDLES, self->key, &is_found, &file);
  if (is_found) status = load_thin(self, &arena, file, out);
  td_arena_release(&arena);
  return status;
}

// Moves the large weights to the store, and writes the rest into `thin_arena`.
static td_status split(td_specialisation *self, td_arena *arena, td_bytes file,
                       td_arena *thin_arena, td_bytes *thin) {
  td_bundle bundle;
  TD_LIST(td_section) weights = {0};
  TD_TRY(td_bundle_parse(arena, file, &bundle));
  for (size_t i = 0; i < bundle.sections.count; i++) {
    td_section *section = &bundle.sections.items[i];
    if (section->kind != TD_SECTION_WEIGHT || section->is_elsewhere ||
        section->bytes.size < TD_MIN_SHARED_WEIGHT_BYTES)
      continue;
    TD_PUSH(arena, &weights, *section);
    section->is_elsewhere = true;
  }
  TD_TRY(td_bundle_serialise(thin_arena, &bundle, thin));

  td_status unkept = TD_OK;
  for (size_t i = 0; i < weights.count && !unkept; i++)
    unkept = td_cache_put(self->cache, TD_CACHE_WEIGHTS, td_digest_of_string(weights.items[i].name),
                          weights.items[i].bytes);
  if (!unkept) unkept = td_cache_put(self->cache, TD_CACHE_BUNDLES, self->key, *thin);
  td_log_status(TD_LOG_WARNING, unkept);
  td_weights_add(&self->hold, arena, weights.items, weights.count);
  return TD_OK;
}

td_status td_keep_specialisation(td_specialisation *self, td_arena *arena, td_bytes file,
                                 td_program **out) {
  td_arena thin_arena = {0};
  td_bytes thin = {0};
  td_program *program = NULL;
  td_status status = split(self, arena, file, &thin_arena, &thin);
  if (!status) status = load_thin(self, &thin_arena, thin, &program);
  td_arena_release(&thin_arena);
  td_arena_release(arena);
  TD_TRY(status);
  *out = program;
  return program ? TD_OK : td_fail(TD_SYSTEM, "the compiler left out a weight");
}

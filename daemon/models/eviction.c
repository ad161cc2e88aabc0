#include "daemon/models/eviction.h"

#include "daemon/models/making.h"

// Neither the one that its model used last, nor one that the config lists.
static td_variant *oldest_spare(const td_version *version) {
  const td_variant *latest = td_version_latest(version);
  td_variant *oldest = NULL;
  for (td_variant *at = version->variants; at; at = at->next)
    if (at->program && at != latest && !at->is_configured && !at->claims) oldest = at;
  return !oldest && version->pictures ? oldest_spare(version->pictures) : oldest;
}

static bool evict_specialisation(const td_registry *registry) {
  td_variant *victim = NULL;
  for (size_t i = 0; i < registry->count; i++) {
    const td_model *model = registry->models[i];
    td_variant *spare = td_model_can_unload(model) ? oldest_spare(model->serving) : NULL;
    if (spare && (!victim || spare->claimed_ns < victim->claimed_ns)) victim = spare;
  }
  if (victim) td_variant_unload(victim);
  return victim;
}

static bool has_unclaimed_program(const td_version *version) {
  for (const td_variant *at = version->variants; at; at = at->next)
    if (at->program && !at->claims) return true;
  return version->pictures && has_unclaimed_program(version->pictures);
}

// A request that is only waiting for memory has no claim, and keeps nothing.
static bool is_claimed(const td_version *version) {
  for (const td_variant *at = version->variants; at; at = at->next)
    if (at->claims) return true;
  return version->pictures && is_claimed(version->pictures);
}

// A busy model goes last, since it keeps the weights that its programs share.
static bool goes_before(const td_model *a, const td_model *b) {
  bool is_a_busy = is_claimed(a->serving), is_b_busy = is_claimed(b->serving);
  return is_a_busy != is_b_busy ? is_b_busy : a->used_ns < b->used_ns;
}

static bool evict_model(const td_registry *registry) {
  td_model *victim = NULL;
  for (size_t i = 0; i < registry->count; i++) {
    td_model *model = registry->models[i];
    if (td_model_can_unload(model) && has_unclaimed_program(model->serving) &&
        (!victim || goes_before(model, victim)))
      victim = model;
  }
  if (!victim) return false;
  victim->metrics.evictions++;
  td_version_unload(victim->serving);
  return true;
}

bool td_evict(const td_registry *registry) {
  if (registry->is_changing) return false;
  if (evict_specialisation(registry) || evict_model(registry)) return true;
  for (size_t i = 0; i < registry->count; i++)
    if (registry->models[i]->serving) td_version_call_off_compiles(registry->models[i]->serving);
  return false;
}

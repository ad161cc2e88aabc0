#include "daemon/models/specialiser.h"

#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/models/making.h"
#include "daemon/timer.h"
#include "jit/precompiled.h"

enum { FEWEST_RUNS = 16 };
// A shape's time so far, in compiles: to be compiled in a pause, and to wait for none any longer.
static const double earned_at = 3, overdue_at = 8;
static const double least_compile_seconds = 0.25, pause_seconds = 0.1;

static double compiles_spent(const td_version *version, const td_shape_record *record) {
  if (record->is_hopeless || !record->runs || !version->general || !version->general->program)
    return 0;
  // The user asked for the device, so its first shapes need not earn their place on it.
  if (td_cpu_stands_in(version) &&
      version->begun_in_background < version->engine->limits.specialisations)
    return INFINITY;
  if (record->runs < FEWEST_RUNS) return 0;
  return (double)record->spent_ns * 1e-9 /
         fmax(version->general->program->compile_seconds, least_compile_seconds);
}

static td_shape_record *most_deserving(const td_version *version) {
  td_shape_record *best = NULL;
  for (size_t i = 0; i < version->history.count; i++) {
    td_shape_record *record = version->history.records[i];
    if (compiles_spent(version, record) >= earned_at &&
        (!best || record->spent_ns > best->spent_ns))
      best = record;
  }
  return best;
}

static bool is_time_for(const td_version *version, const td_shape_record *record) {
  const td_engine *engine = version->engine;
  return compiles_spent(version, record) >= overdue_at ||
         (!td_worker_pending(engine->executor) &&
          td_seconds_since(engine->last_run_ns) >= pause_seconds);
}

static const td_variant *find_deferred(const td_version *version) {
  const td_variant *found = version->variants;
  while (found && !td_is_deferred(found)) found = found->next;
  return found;
}

static void on_timer(evutil_socket_t fd, short events, void *context) {
  (void)fd, (void)events;
  td_version *version = context;
  const td_engine *engine = version->engine;
  const td_variant *deferred = find_deferred(version);
  td_shape_record *record = most_deserving(version);
  if (version->is_retired || !(deferred || record)) return;
  td_timer_start(version->specialising_timer, pause_seconds);
  if (td_worker_pending(engine->compiler) || td_worker_pending(engine->loader)) return;
  if (deferred) {
    td_version_make_in_background(version, deferred->inputs);
  } else if (is_time_for(version, record)) {
    record->runs = record->spent_ns = 0;
    version->begun_in_background++;
    td_version_make_in_background(version, record->signature);
  }
}

static void watch_for_a_pause(td_version *version) {
  if (!version->specialising_timer)
    version->specialising_timer = evtimer_new(version->engine->base, on_timer, version);
  if (!evtimer_pending(version->specialising_timer, NULL))
    td_timer_start(version->specialising_timer, pause_seconds);
}

void td_compile_deferred(td_version *version) {
  if (find_deferred(version)) watch_for_a_pause(version);
}

static void judge(td_variant *special) {
  td_version *version = special->version;
  const td_contest *contest = special->contest;
  if (!td_contest_is_over(contest)) return;
  bool has_won = td_special_has_won(contest);
  td_text shapes = {0};
  td_signature_print(special->inputs, version->interface.inputs.count, &shapes);
  td_log(TD_LOG_INFO, "model \"%s\" %s a specialisation for %s: it takes %.3g ms, against %.3g ms",
         version->name, has_won ? "keeps" : "drops", td_text_string(&shapes),
         (double)td_contestant_median(&contest->special) * 1e-6,
         (double)td_contestant_median(&contest->general) * 1e-6);
  td_text_free(&shapes);
  special->contest = NULL;
  if (!has_won) td_variant_reject(special);
}

static void note_general_run(td_version *version, const td_tensor *inputs, int64_t ns,
                             bool may_specialise) {
  const td_description *model = &version->model.description;
  td_shape_record *record = td_history_touch(&version->history, model, inputs);
  td_variant *special = td_version_find_variant(version, record->signature);
  record->last_ns = ns;
  if (special && special->program && special->contest) {
    td_contestant_add(&special->contest->general, ns);
    judge(special);
    return;
  }
  if (!may_specialise || td_is_precompiled(model) ||
      (special && (special->program || special->worker)))
    return;
  record->runs++;
  record->spent_ns += ns;
  if (compiles_spent(version, record) >= earned_at) watch_for_a_pause(version);
}

void td_note_run(td_variant *variant, const td_tensor *inputs, int64_t ns, bool may_specialise) {
  variant->version->engine->last_run_ns = td_now_ns();
  variant->run_ns = ns;
  if (variant->contest) {
    td_contestant_add(&variant->contest->special, ns);
    judge(variant);
  } else if (variant->version->interface.decoder) {
    // Its lengths hardly ever come twice. A profile wants the last.
    td_history_release(&variant->version->history);
    td_note_profile(variant, inputs);
  } else if (variant->freedom && !variant->is_background) {
    note_general_run(variant->version, inputs, ns, may_specialise);
  }
}

void td_note_profile(const td_variant *variant, const td_tensor *inputs) {
  td_version *version = variant->version;
  if (variant->freedom) td_history_touch(&version->history, &version->model.description, inputs);
}

static bool depends_on_data(const td_program *program) {
  for (size_t i = 0; i < program->steps.count; i++)
    if (td_ends_stretch(&program->steps.items[i])) return true;
  return false;
}

int64_t td_expected_ns(const td_variant *variant, const td_tensor *inputs) {
  const td_version *version = variant->version;
  if (!variant->run_ns || depends_on_data(variant->program)) return 0;
  if (!variant->freedom || variant->is_background) return variant->run_ns;
  const td_shape_record *record =
      td_history_find(&version->history, &version->model.description, inputs);
  return record ? record->last_ns : 0;
}

// A kernel that is timed alone finds all its data in cache, which it never does in a model. So each
// round compiles the whole model, with every kernel on its next candidate, and runs it in turns
// with the model as it was. That also cancels whatever else the machine is doing.
#include "compiler/driver/tuner.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/median.h"
#include "base/memory.h"
#include "compiler/driver/gpu_trial.h"
#include "compiler/driver/trial.h"
#include "compiler/tune/search.h"
#include "devices/cpu/detect.h"
#include "graph-runtime/profile.h"
#include "jit/tuning.h"

enum { MIN_TURNS = 7, MAX_TURNS = 64, FIRST_SAVE_SECONDS = 2, MOST_UNSAVED_SECONDS = 60 };
static const double seconds_per_comparison = 0.4;
static const double least_gain = 0.03; // what is smaller may be noise

typedef struct {
  const char *name;
  td_search search;
  td_graph isolated;
  td_tensor reference;
  td_knob_list candidate;   // empty if it has none in this round
  double best_ratio, ratio; // of its time to that under the old records
  bool is_saved;            // the file has a winner of this run
} workload;

typedef struct {
  td_arena *arena;
  const td_graph *graph;
  td_bench bench;
  const char *path;
  td_records *records;
  td_trial original;
  TD_LIST(workload) workloads;
  size_t candidates, improved;
  double before_ms, after_ms;
} tuner;

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
static atomic_bool is_interrupted;

static void on_stop_signal(int number) {
  (void)number;
  is_interrupted = true;
}

// The second of a kind ends the process at once. One that is ignored, as under nohup, stays so.
static void catch_stop_signals(struct sigaction *previous) {
  struct sigaction action = {.sa_handler = on_stop_signal, .sa_flags = SA_RESTART | SA_RESETHAND};
  for (size_t i = 0; i < TD_COUNT(stop_signals); i++) {
    sigaction(stop_signals[i], NULL, &previous[i]);
    if (previous[i].sa_handler != SIG_IGN) sigaction(stop_signals[i], &action, NULL);
  }
}

static workload *find_workload(const tuner *self, const char *name) {
  for (size_t i = 0; i < self->workloads.count; i++)
    if (td_streq(self->workloads.items[i].name, name)) return &self->workloads.items[i];
  return NULL;
}

// A kernel whose sizes the data decides cannot be checked alone, and is left as it is.
static void collect_workloads(tuner *self) {
  for (size_t i = 0; i < self->original.tunables.count; i++) {
    const td_tunable *kernel = &self->original.tunables.items[i];
    if (find_workload(self, kernel->workload) || !td_all_nodes(kernel->group, td_has_fixed_sizes))
      continue;
    td_search search = {self->arena, td_records_get(self->arena, self->records, kernel->workload),
                        kernel->knobs};
    TD_PUSH(self->arena, &self->workloads,
            (workload){kernel->workload, search,
                       td_isolate_group(self->arena, self->graph, kernel->group), .best_ratio = 1});
  }
}

static td_status check_candidate(tuner *self, workload *work) {
  if (!work->reference.data)
    TD_TRY(td_reference_result(&self->bench, &work->isolated, &work->reference));
  td_records only = {0};
  td_records_set(self->arena, &only, work->name, work->candidate);
  td_trial trial;
  td_status status = td_trial_open(&self->bench, &work->isolated, &only, &trial);
  if (!status) status = td_run_whole(&trial.run);
  if (!status)
    status =
        td_context(td_check_result(trial.run.outputs, &work->reference), "its result is wrong");
  td_trial_release(&trial);
  return status;
}

// Returns how many workloads have a candidate.
static size_t choose_candidates(tuner *self, int64_t deadline) {
  size_t count = 0;
  for (size_t i = 0; i < self->workloads.count; i++) {
    workload *work = &self->workloads.items[i];
    work->candidate = (td_knob_list){0};
    if (is_interrupted || (count && td_now_ns() > deadline) ||
        !td_next_candidate(&work->search, &work->candidate))
      continue;
    self->candidates++;
    count++;
    td_status failure = check_candidate(self, work);
    if (!failure) continue;
    td_log_status(TD_LOG_WARNING,
                  td_context(failure, "a candidate for %s is rejected", work->name));
    work->candidate = (td_knob_list){0};
  }
  return count;
}

// One run's time for each workload, and after them the total.
static td_status time_once(tuner *self, td_trial *trial, double *times) {
  size_t count = trial->program->steps.count;
  double *ns = TD_NEW_ARRAY(&trial->arena, double, count);
  TD_TRY(td_run_whole(&trial->run)); // brings its own weights back into the caches
  TD_TRY(td_run_timed(&trial->run, ns));
  for (size_t i = 0; i < count; i++) {
    times[self->workloads.count] += ns[i];
    for (size_t j = 0; j < trial->tunables.count; j++) {
      const td_tunable *kernel = &trial->tunables.items[j];
      if (!td_streq(kernel->function, trial->program->steps.items[i].node->function)) continue;
      const workload *work = find_workload(self, kernel->workload);
      if (work) times[work - self->workloads.items] += ns[i];
      break;
    }
  }
  return TD_OK;
}

// Sets each workload's ratio, and the whole model's times.
static td_status compare_with_original(tuner *self, td_trial *trial) {
  size_t width = self->workloads.count + 1, turns = 0;
  double *before = TD_NEW_ARRAY(&trial->arena, double, width *MAX_TURNS),
         *after = TD_NEW_ARRAY(&trial->arena, double, width *MAX_TURNS), values[MAX_TURNS];
  for (int64_t start = td_now_ns();
       turns < MIN_TURNS || (turns < MAX_TURNS && td_seconds_since(start) < seconds_per_comparison);
       turns++) {
    TD_TRY(time_once(self, &self->original, before + turns * width));
    TD_TRY(time_once(self, trial, after + turns * width));
  }
  td_thread_pool_rest(self->bench.pool);
  for (size_t i = 0; i < width; i++) {
    for (size_t turn = 0; turn < turns; turn++)
      values[turn] = (after[turn * width + i] + 1) / (before[turn * width + i] + 1);
    if (i < self->workloads.count) self->workloads.items[i].ratio = td_median(values, turns);
  }
  double overall = td_median(values, turns);
  for (size_t turn = 0; turn < turns; turn++) values[turn] = before[turn * width + width - 1];
  self->before_ms = td_median(values, turns) * 1e-6;
  self->after_ms = self->before_ms * overall;
  return TD_OK;
}

static void keep_winners(tuner *self, const td_trial *trial) {
  for (size_t i = 0; i < trial->tunables.count; i++) {
    workload *work = find_workload(self, trial->tunables.items[i].workload);
    if (!work || !work->candidate.count || work->ratio > work->best_ratio * (1 - least_gain))
      continue;
    work->best_ratio = work->ratio;
    work->search.settings = work->candidate;
    work->search.knobs = trial->tunables.items[i].knobs;
  }
}

// Workloads with no candidate run with their best settings.
static td_status run_round(tuner *self) {
  td_records records = {0};
  for (size_t i = 0; i < self->workloads.count; i++) {
    const workload *work = &self->workloads.items[i];
    td_records_set(self->arena, &records, work->name,
                   work->candidate.count ? work->candidate : work->search.settings);
  }
  td_trial trial;
  td_status status = td_trial_open(&self->bench, self->graph, &records, &trial);
  if (!status) status = compare_with_original(self, &trial);
  if (!status) keep_winners(self, &trial);
  td_trial_release(&trial);
  return status;
}

// The best of many measurements flatters, so a winner has to win once more. One that does not goes
// back to what it had, also in the file.
static td_status save_winners(tuner *self) {
  size_t count = self->workloads.count;
  for (size_t i = 0; i < count; i++) self->workloads.items[i].candidate = (td_knob_list){0};
  TD_TRY(run_round(self));
  td_record_change *changes = TD_NEW_ARRAY(self->arena, td_record_change, count);
  self->improved = 0;
  for (size_t i = 0; i < count; i++) {
    workload *work = &self->workloads.items[i];
    bool wins = work->best_ratio < 1 && work->ratio < 1 - least_gain / 2;
    td_knob_list knobs =
        wins ? work->search.settings : td_records_get(self->arena, self->records, work->name);
    changes[i] = (td_record_change){{work->name, knobs}, wins || work->is_saved};
    self->improved += work->is_saved = wins;
  }
  return td_records_merge(self->path, changes, count);
}

// For the compilation that follows, and for the time that is reported.
static td_status adopt_winners(tuner *self) {
  for (size_t i = 0; i < self->workloads.count; i++) {
    workload *work = &self->workloads.items[i];
    if (work->is_saved)
      td_records_set(self->arena, self->records, work->name, work->search.settings);
    else work->search.settings = td_records_get(self->arena, self->records, work->name);
  }
  return run_round(self);
}

static td_status search(tuner *self, double seconds) {
  int64_t start = td_now_ns(), deadline = start + (int64_t)(seconds * 1e9);
  bool shows_progress = isatty(STDERR_FILENO);
  TD_TRY(td_trial_open(&self->bench, self->graph, self->records, &self->original));
  collect_workloads(self);
  for (double next_save = FIRST_SAVE_SECONDS; choose_candidates(self, deadline);) {
    TD_TRY(run_round(self));
    if (shows_progress)
      fprintf(stderr, "\rtuning: %.0f of %.0f s, %zu candidates", td_seconds_since(start), seconds,
              self->candidates);
    if (td_now_ns() > deadline) break;
    // Against a power cut or SIGKILL. Ever more seldom, since it takes a round.
    double elapsed = td_seconds_since(start);
    if (elapsed < next_save) continue;
    TD_TRY(save_winners(self));
    next_save = td_seconds_since(start) + fmin(elapsed, MOST_UNSAVED_SECONDS);
  }
  if (shows_progress) fputs("\r\033[K", stderr);
  TD_TRY(save_winners(self));
  return adopt_winners(self);
}

td_status td_tune(const td_graph *graph, const td_pass_options *passes, td_kernel_cache *kernels,
                  const char *folder, double seconds) {
  td_arena *arena = kernels->arena;
  for (size_t i = 0; i < graph->inputs.count; i++)
    if (!td_dims_are_fixed(&graph->inputs.items[i]->shape))
      return td_fail(TD_INVALID, "tuning measures one shape: give --shape for the input \"%s\"",
                     graph->inputs.items[i]->name);
  TD_TRY(td_context(td_target_check_host(kernels->target), "tuning needs the target's machine"));
  if (td_spec_has_key(&kernels->target->spec, "gpu")) TD_TRY(td_find_gpu(kernels->target));
  TD_TRY(td_make_folders(folder));
  const char *path = td_path_join(arena, folder, TD_RECORDS_FILE);
  // The losers' code is not worth keeping in the cache.
  td_kernel_cache candidates = {arena, kernels->target};
  tuner self = {arena, graph, {&candidates, passes}, path, TD_NEW(arena, td_records)};
  TD_TRY(td_records_read(arena, path, self.records));
  // Found out now, rather than after the search.
  TD_TRY(td_records_merge(path, NULL, 0));
  TD_TRY(td_thread_pool_create(td_cpu_detect()->threads, &self.bench.pool));

  struct sigaction previous[TD_COUNT(stop_signals)];
  catch_stop_signals(previous);
  td_status status = search(&self, seconds);
  for (size_t i = 0; i < TD_COUNT(stop_signals); i++)
    sigaction(stop_signals[i], &previous[i], NULL);
  td_trial_release(&self.original);
  td_thread_pool_destroy(self.bench.pool);
  td_kernel_cache_release(&candidates);
  kernels->records = self.records;
  TD_TRY(status);
  td_log(TD_LOG_INFO,
         "tried %zu candidates and improved %zu of %zu kernels: %.3f ms, from %.3f; the records "
         "are in %s",
         self.candidates, self.improved, self.workloads.count, self.after_ms, self.before_ms, path);
  return is_interrupted ? td_fail(TD_UNAVAILABLE, "interrupted, so nothing is compiled") : TD_OK;
}

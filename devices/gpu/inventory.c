#include "devices/gpu/inventory.h"

#include <dlfcn.h>
#include <glob.h>
#include <string.h>

#include "base/checked.h"
#include "base/clock.h"
#include "base/memory.h"

static const char usual_arch[] = "sm_50"; // what a cuda target has if nobody chose

// One load asks several times, and a driver may take seconds to fail.
static const double least_seconds_between_probes = 0.5;

static void (*trouble_alarm)(void *);
static void *trouble_context;

void td_gpu_report_trouble_to(void (*alarm)(void *), void *context) {
  trouble_alarm = alarm;
  trouble_context = context;
}

// Others read `devices` without the lock, but only once `fault` is gone.
static void probe(td_gpu_inventory *self) {
  td_status failure = td_now_ns() < self->rests_until_ns
                          ? td_fail(TD_UNSUPPORTED, "the GPU rests after repeated faults")
                          : self->probe(self);
  const char *fault = failure ? td_status_message(failure) : "the driver lists no device";
  if (self->devices.count) self->fault = NULL;
  else if (!self->fault || !td_streq(self->fault, fault))
    self->fault = td_arena_strdup(&self->arena, fault);
  td_status_free(failure);
  self->probed_ns = td_now_ns();
  self->is_probed = true;
}

static void probe_if_due(td_gpu_inventory *self) {
  pthread_mutex_lock(&self->lock);
  if (!self->is_probed ||
      (self->fault && td_seconds_since(self->probed_ns) > least_seconds_between_probes))
    probe(self);
  pthread_mutex_unlock(&self->lock);
}

static void note_miss(td_gpu_inventory *self) {
  if (!atomic_exchange(&self->is_missed, true) && trouble_alarm) trouble_alarm(trouble_context);
}

bool td_gpu_has_returned(td_gpu_inventory *self) {
  if (!self->is_missed) return false;
  probe_if_due(self);
  return !self->fault && atomic_exchange(&self->is_missed, false);
}

td_status td_gpu_lose(td_gpu_inventory *self, td_status failure) {
  pthread_mutex_lock(&self->lock);
  if (!self->loss) self->loss = td_arena_strdup(&self->arena, td_status_message(failure));
  pthread_mutex_unlock(&self->lock);
  if (trouble_alarm) trouble_alarm(trouble_context);
  td_status lost = td_fail(TD_UNAVAILABLE, "the GPU is lost: %s", td_status_message(failure));
  td_status_free(failure);
  return lost;
}

// Android does not let a service list /dev, so no wildcard stands directly in it.
bool td_has_gpu_node(void) {
  static const char *const nodes[] = {"/dev/dri/renderD*", "/dev/mali0",     "/dev/mali",
                                      "/dev/kgsl-3d0",     "/dev/nvidiactl", "/dev/galcore",
                                      "/dev/pvrsrvkm",     "/dev/pvr_sync",  "/dev/dxg"};
  bool exists = false;
  for (size_t i = 0; i < TD_COUNT(nodes) && !exists; i++) {
    glob_t found = {0};
    exists = glob(nodes[i], GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
  }
  return exists;
}

static int merit(const td_gpu *gpu) { return gpu->fault ? 0 : 1 + gpu->is_real; }

// A machine that has no driver at all does not miss a GPU that nobody named.
static td_status choose(td_gpu_inventory *inventory, const td_target *target, bool is_named,
                        const td_gpu **out) {
  probe_if_due(inventory);
  const char *fault = inventory->fault;
  if (fault && (is_named || inventory->is_installed || inventory->rests_until_ns))
    note_miss(inventory);
  if (fault) return td_fail(TD_UNSUPPORTED, "%s", fault);
  const td_gpu *all = inventory->devices.items;
  int64_t best = 0, count = (int64_t)inventory->devices.count;
  for (int64_t i = 1; i < count; i++)
    if (merit(&all[i]) > merit(&all[best])) best = i;
  int64_t index = td_spec_number(&target->spec, "from_device", best);
  if (index < 0 || index >= count)
    return td_fail(TD_UNSUPPORTED, "there is no %s:%lld; the last is %s:%lld", inventory->kind,
                   (long long)index, inventory->kind, (long long)count - 1);
  *out = &all[index];
  return all[index].fault ? td_fail(TD_UNSUPPORTED, "%s: %s", all[index].name, all[index].fault)
                          : TD_OK;
}

td_status td_choose_gpu(td_gpu_inventory *inventory, const td_target *target, const td_gpu **out) {
  return choose(inventory, target, true, out);
}

static const char *target_of(const td_gpu_inventory *inventory, td_arena *arena,
                             const td_gpu *gpu) {
  return td_arena_printf(arena, "%s:%td", inventory->kind, gpu - inventory->devices.items);
}

td_status td_gpu_identify(td_gpu_inventory *inventory, td_arena *arena, const td_target *target,
                          const char **out) {
  const td_gpu *gpu = NULL;
  TD_TRY(td_choose_gpu(inventory, target, &gpu));
  *out = target_of(inventory, arena, gpu);
  return TD_OK;
}

bool td_target_names_gpu(const td_target *target, const td_gpu *gpu) {
  return td_streq(td_spec_text(&target->spec, "model", ""), gpu->name) &&
         td_streq(td_spec_text(&target->spec, "driver", ""), gpu->driver);
}

static void lower_limit(td_arena *arena, td_target_spec *spec, const char *name, int64_t most) {
  td_spec_set_number(arena, spec, name, td_min64(td_spec_number(spec, name, most), most));
}

static td_status fit_target(const td_gpu_inventory *inventory, td_arena *arena, const td_gpu *gpu,
                            td_target *target) {
  td_target_spec spec = target->spec;
  td_spec_set_number(arena, &spec, "from_device", gpu - inventory->devices.items);
  td_spec_set_text(arena, &spec, "model", gpu->name);
  td_spec_set_text(arena, &spec, "driver", gpu->driver);
  td_spec_set_number(arena, &spec, "compute_units",
                     td_spec_number(&spec, "compute_units", gpu->compute_units));
  lower_limit(arena, &spec, "max_num_threads", gpu->max_threads);
  lower_limit(arena, &spec, "max_threads_per_block", gpu->max_threads);
  lower_limit(arena, &spec, "max_shared_memory_per_block", gpu->shared_bytes);
  for (size_t i = 0; i < gpu->limits.options.count; i++)
    lower_limit(arena, &spec, gpu->limits.options.items[i].name,
                gpu->limits.options.items[i].number);
  if (gpu->subgroup_threads && td_spec_number(&spec, "thread_warp_size", 1) == 1)
    td_spec_set_number(arena, &spec, "thread_warp_size", gpu->subgroup_threads);
  if (gpu->arch && td_streq(td_spec_text(&spec, "arch", usual_arch), usual_arch))
    td_spec_set_text(arena, &spec, "arch", gpu->arch);
  return td_target_parse(arena, td_spec_print(arena, &spec), target);
}

td_status td_gpu_adapt_target(td_gpu_inventory *inventory, td_arena *arena, const char *text,
                              td_target *target) {
  bool is_open_choice = td_streq(text, "auto") && td_streq(target->kind, "llvm");
  if (is_open_choice ? inventory->may_find_real_gpu && !inventory->may_find_real_gpu()
                     : !td_streq(target->kind, inventory->kind))
    return TD_OK;
  td_target wanted = *target;
  if (is_open_choice) TD_TRY(td_target_parse(arena, inventory->kind, &wanted));
  const td_gpu *gpu = NULL;
  // If the device is missing, opening it will say why, at a point where the CPU can take over.
  td_status_free(choose(inventory, &wanted, !is_open_choice, &gpu));
  if (!gpu || gpu->fault || (is_open_choice && !gpu->is_real)) return TD_OK;
  *target = wanted;
  return fit_target(inventory, arena, gpu, target);
}

static void describe_gpu(const td_gpu_inventory *inventory, size_t index, cJSON *json) {
  const td_gpu *gpu = &inventory->devices.items[index];
  td_arena arena = {0};
  td_json_add_string(json, "name", gpu->name);
  td_json_add_string(json, "target", target_of(inventory, &arena, gpu));
  td_json_add_string(json, "driver", gpu->driver);
  if (gpu->arch) td_json_add_string(json, "arch", gpu->arch);
  td_json_add_int(json, "compute_units", gpu->compute_units);
  td_json_add_int(json, "max_threads", gpu->max_threads);
  td_json_add_int(json, "shared_bytes", gpu->shared_bytes);
  td_json_add_int(json, "memory_bytes", gpu->memory_bytes);
  const char *fault = inventory->loss ? inventory->loss : gpu->fault;
  if (fault) td_json_add_string(json, "unusable", fault);
  else if (!gpu->is_real) td_json_add_string(json, "note", "not a GPU, so auto passes it over");
  td_arena_release(&arena);
}

void td_gpu_describe(td_gpu_inventory *inventory, const td_device_settings *settings,
                     cJSON *devices) {
  if (settings->opens_drivers) probe_if_due(inventory);
  if (!inventory->is_probed) return;
  const char *fault = inventory->fault;
  for (size_t i = 0; i < (fault ? 1 : inventory->devices.count); i++) {
    cJSON *json = td_json_append_object(devices);
    td_json_add_string(json, "kind", inventory->kind);
    if (fault) {
      td_json_add_string(json, "name", "none");
      td_json_add_string(json, "unusable", fault);
    } else {
      describe_gpu(inventory, i, json);
    }
  }
}

static td_status open_library(td_gpu_inventory *self, const char *const *names) {
  if (self->library || (self->library = dlopen(*names, RTLD_NOW | RTLD_LOCAL))) return TD_OK;
  td_status missing = td_fail(TD_UNSUPPORTED, "no driver is installed (%s)", dlerror());
  while (!self->library && *++names) self->library = dlopen(*names, RTLD_NOW | RTLD_LOCAL);
  if (!self->library) return missing;
  td_status_free(missing);
  return TD_OK;
}

void td_unload_driver(td_gpu_inventory *inventory) {
  dlclose(inventory->library);
  inventory->library = NULL;
}

td_status td_import_driver(td_gpu_inventory *inventory, const char *const *libraries,
                           const td_imported_function *functions, void *table) {
  TD_TRY(open_library(inventory, libraries));
  inventory->is_installed = true;
  void *library = inventory->library;
  // The OpenCL of Pixel phones must be switched on, and hands out its functions itself.
  void (*enable)(void) = dlsym(library, "enableOpenCL");
  void *(*hand_out)(const char *) = dlsym(library, "loadOpenCLPointer");
  if (enable) enable();
  for (; functions->name; functions++) {
    void *address = hand_out ? hand_out(functions->name) : dlsym(library, functions->name);
    if (!address && !functions->is_optional)
      return td_fail(TD_UNSUPPORTED, "%s is too old: it lacks %s", *libraries, functions->name);
    memcpy((char *)table + functions->offset, &address, sizeof address);
  }
  return TD_OK;
}

#include "jit/jit.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/command_line.h"
#include "base/file.h"
#include "base/memory.h"
#include "devices/targets/precision.h"
#include "devices/vta/target.h"
#include "jit/compiler_call.h"
#include "jit/decoder.h"
#include "jit/precompiled.h"

enum { DEFAULT_COMPILE_SECONDS = 600 };

void td_jit_init(td_jit *jit, td_arena *arena, const char *cache_folder) {
  char self[PATH_MAX] = "";
  if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) self[0] = '\0';
  uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
  *jit = (td_jit){.cache = {cache_folder},
                  .compiler = td_path_join(arena, td_path_folder(arena, self), "tensorc"),
                  .compile_seconds = DEFAULT_COMPILE_SECONDS,
                  .compile_memory_bytes = memory / 4 * 3,
                  .weights = {PTHREAD_MUTEX_INITIALIZER}};
  td_device_set_init(&jit->devices);
}

// A description holds for as long as all the files that it lists are the same.
static bool recall_description(const td_jit *jit, td_arena *arena, td_digest key,
                               td_jit_model *model) {
  td_bytes text;
  if (!td_cache_get(&jit->cache, arena, TD_CACHE_DESCRIPTIONS, key, &text)) return false;
  td_status status = td_description_parse(arena, text, &model->description);
  const td_source_files *files = &model->description.files;
  bool same = !status;
  for (size_t i = 1; same && i < files->count; i++) {
    td_digest now;
    status = td_digest_file(td_source_path(arena, &model->source, &files->items[i]), &now);
    same = !status && td_digest_equal(now, files->items[i].digest);
  }
  td_status_free(status);
  return same;
}

static void note_faulty_file(td_arena *arena, td_bytes printed, td_description *out) {
  cJSON *json = NULL;
  if (printed.size) td_status_free(td_json_parse(printed, &json));
  const char *name = cJSON_GetStringValue(td_json_find(json, "faulty_file"));
  if (name)
    TD_PUSH(arena, &out->files, (td_source_file){TD_FILE_EXTERNAL, td_arena_strdup(arena, name)});
  cJSON_Delete(json);
}

static td_status describe_source(td_jit *jit, td_arena *arena, td_digest contents,
                                 td_jit_model *model) {
  td_words options = {0}, circumstances = {0};
  TD_PUSH(arena, &options, "--describe");
  // Which of a Relay function's parameters are inputs depends on the params file.
  TD_PUSH(arena, &circumstances, td_source_has_params(arena, &model->source) ? "params" : "alone");
  td_add_option(arena, &options, "--pictures", model->source.pictures);
  td_add_option(arena, &circumstances, "--pictures", model->source.pictures);
  td_add_option(arena, &options, "--state", td_state_option(&model->source));
  td_add_option(arena, &circumstances, "--state", td_state_option(&model->source));
  td_digest key;
  TD_TRY(td_compiler_key(jit, contents, &circumstances, &key));
  if (recall_description(jit, arena, key, model)) return TD_OK;

  td_job_output output;
  model->description = (td_description){0};
  td_status failure = td_run_compiler(jit, arena, &model->source, &options, &output);
  if (failure) note_faulty_file(arena, output.printed, &model->description);
  TD_TRY(failure);
  TD_TRY(td_description_parse(arena, output.printed, &model->description));
  if (!td_digest_equal(model->description.files.items[0].digest, contents))
    return td_changed_on_disk(&model->source);
  // The bundle's entry follows, and will warn if the cache cannot be written.
  td_status_free(td_cache_put(&jit->cache, TD_CACHE_DESCRIPTIONS, key, output.printed));
  return TD_OK;
}

static td_source copy_source(td_arena *arena, const td_source *source) {
  td_source copy = *source;
  const char **texts[] = {&copy.model,         &copy.params,          &copy.library,
                          &copy.precision,     &copy.vta.config,      &copy.vta.bitstream,
                          &copy.vta.memory,    &copy.vta.config_text, &copy.vta.library,
                          &copy.vta.waveforms, &copy.copies.folder};
  for (size_t i = 0; i < TD_COUNT(texts); i++)
    if (*texts[i]) *texts[i] = td_arena_strdup(arena, *texts[i]);
  copy.copies.files = td_file_digests_copy(arena, &source->copies.files);
  return copy;
}

// A model that compiles its shapes on first use would otherwise be ready without one.
static td_status require_gpu(td_arena *arena, const td_target *target) {
  const td_device_settings settings = {0};
  const td_driver *driver;
  const char *identity;
  TD_TRY(td_find_driver(&settings, target->kind, &driver));
  return td_context(driver->identify(arena, target, &settings, &identity), "opening %s",
                    target->kind);
}

td_status td_jit_open(td_jit *jit, td_arena *arena, const td_source *source, const char *target,
                      td_jit_model *out) {
  td_target parsed;
  td_digest contents;
  bool compiled;
  TD_TRY(td_resolve_target(arena, target, &(td_device_settings){source->vta}, &parsed));
  TD_TRY(td_set_precision(arena, source->precision, &parsed));
  *out = (td_jit_model){copy_source(arena, source), td_spec_print(arena, &parsed.spec)};
  if (td_spec_has_key(&parsed.spec, "gpu") && !source->forbids_fallback)
    out->fallback_target = td_spec_print(arena, &parsed.processor);
  if ((out->fallback_target || td_spec_has_key(&parsed.spec, TD_VTA)) && !source->forbids_fallback)
    out->stand_in_target = td_spec_print(arena, &parsed.processor);
  TD_TRY(td_describe_precompiled(arena, source, &compiled, &out->description));
  if (compiled && source->is_decoder && !td_is_decoder(&out->description))
    return td_fail(TD_INVALID,
                   "%s was compiled without state: auto, so compile it again with tensorc --state "
                   "auto",
                   source->model);
  if (compiled) return TD_OK;
#ifdef TD_WITHOUT_LLVM
  return td_fail(TD_UNSUPPORTED,
                 "%s is not a bundle, and this build has no compiler: make one with tensorc -o",
                 source->model);
#endif
  TD_TRY(td_digest_file(td_locate(arena, &source->copies, source->model), &contents));
  TD_TRY(describe_source(jit, arena, contents, out));
  out->needs_gpu = td_spec_has_key(&parsed.spec, "gpu") && !out->fallback_target;
  if (out->needs_gpu) TD_TRY(require_gpu(arena, &parsed));
  if (out->fallback_target && td_streq(target, "auto"))
    out->race = td_arena_copy(arena, &(td_race){parsed.kind, 1}, sizeof *out->race);
  // A device may need the values: VTA for its fixed shapes, and a GPU to be tried out.
  const td_ports *inputs = &out->description.inputs;
  if (td_spec_has_key(&parsed.spec, "gpu") || td_spec_has_key(&parsed.spec, TD_VTA))
    for (size_t i = 0; i < inputs->count; i++)
      inputs->items[i].decides_shapes |= inputs->items[i].may_decide;
  return TD_OK;
}

const char *td_jit_target(const td_jit_model *model) {
  return td_cpu_has_won(model->race) ? model->fallback_target : model->target;
}

td_status td_jit_open_pictures(td_jit *jit, td_arena *arena, const td_jit_model *model,
                               const td_picture_config *settings, td_jit_model *out) {
  *out = *model;
  out->source.pictures = td_picture_config_print(arena, settings);
  TD_TRY(describe_source(jit, arena, model->description.files.items[0].digest, out));
  return out->description.pictures ? TD_OK : td_fail(TD_SYSTEM, "the compiler described no task");
}

#include "jit/jit.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/command_line.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "devices/targets/kinds.h"
#include "devices/vta/target.h"
#include "jit/job.h"
#include "jit/precompiled.h"
#include "jit/specialisation.h"
#include "jit/tuning.h"
#include "jit/verdict.h"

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

static td_status changed_on_disk(const td_source *source) {
  return td_fail(TD_UNAVAILABLE, "%s changed while it was in use", source->model);
}

// The key of what this build of the compiler makes of these contents and options.
static td_status key_of(const td_jit *jit, td_digest contents, const td_words *options,
                        td_digest *out) {
  td_digest compiler;
  TD_TRY(td_context(td_digest_file(jit->compiler, &compiler), "the compiler is missing"));
  td_text key = {0};
  td_text_printf(&key, "%s %s", compiler.hex, contents.hex);
  for (size_t i = 0; i < options->count; i++) td_text_printf(&key, "%c%s", '\0', options->items[i]);
  *out = td_digest_of(key.data, key.size);
  td_text_free(&key);
  return TD_OK;
}

static void add_option(td_arena *arena, td_words *words, const char *name, const char *value) {
  if (value) TD_PUSH(arena, words, td_arena_printf(arena, "%s=%s", name, value));
}

static td_status run_compiler(td_jit *jit, td_arena *arena, const td_source *source,
                              const td_words *options, td_job_output *out) {
  td_words argv = {0};
  TD_PUSH(arena, &argv, jit->compiler);
  TD_PUSH(arena, &argv, "--json");
  add_option(arena, &argv, "--cache-dir", jit->cache.folder);
  add_option(arena, &argv, "--params", source->params);
  for (size_t i = 0; i < options->count; i++) TD_PUSH(arena, &argv, options->items[i]);
  TD_PUSH(arena, &argv, "--");
  TD_PUSH(arena, &argv, source->model);
  TD_PUSH(arena, &argv, NULL);
  return td_job_run(
      arena,
      &(td_job){argv.items, jit->compile_seconds, jit->compile_memory_bytes, &jit->cancelled}, out);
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

static td_status describe_source(td_jit *jit, td_arena *arena, td_digest contents,
                                 td_jit_model *model) {
  td_words options = {0}, circumstances = {0};
  TD_PUSH(arena, &options, "--describe");
  // Which of a Relay function's parameters are inputs depends on the params file.
  TD_PUSH(arena, &circumstances, td_source_has_params(arena, &model->source) ? "params" : "alone");
  td_digest key;
  TD_TRY(key_of(jit, contents, &circumstances, &key));
  if (recall_description(jit, arena, key, model)) return TD_OK;

  td_job_output output;
  TD_TRY(run_compiler(jit, arena, &model->source, &options, &output));
  TD_TRY(td_description_parse(arena, output.printed, &model->description));
  if (!td_digest_equal(model->description.files.items[0].digest, contents))
    return changed_on_disk(&model->source);
  // The bundle's entry follows, and will warn if the cache cannot be written.
  td_status_free(td_cache_put(&jit->cache, TD_CACHE_DESCRIPTIONS, key, output.printed));
  return TD_OK;
}

static td_source copy_source(td_arena *arena, const td_source *source) {
  td_source copy = *source;
  const char **texts[] = {&copy.model,      &copy.params,        &copy.library,   &copy.precision,
                          &copy.vta.config, &copy.vta.bitstream, &copy.vta.memory};
  for (size_t i = 0; i < TD_COUNT(texts); i++)
    if (*texts[i]) *texts[i] = td_arena_strdup(arena, *texts[i]);
  return copy;
}

td_status td_jit_open(td_jit *jit, td_arena *arena, const td_source *source, const char *target,
                      td_jit_model *out) {
  td_target parsed;
  td_digest contents;
  bool compiled;
  TD_TRY(td_resolve_target(arena, target, &(td_device_settings){source->vta}, &parsed));
  if (source->precision && td_streq(source->precision, "fp16") &&
      td_kind_has_option(parsed.spec.kind, "precision"))
    td_spec_set_text(arena, &parsed.spec, "precision", source->precision);
  *out = (td_jit_model){copy_source(arena, source), td_spec_print(arena, &parsed.spec)};
  if (td_spec_has_key(&parsed.spec, "gpu") && !source->forbids_fallback)
    out->fallback_target = td_spec_print(arena, &parsed.processor);
  if ((out->fallback_target || td_spec_has_key(&parsed.spec, TD_VTA)) && !source->forbids_fallback)
    out->stand_in_target = td_spec_print(arena, &parsed.processor);
  TD_TRY(td_describe_precompiled(arena, source, &compiled, &out->description));
  if (compiled) return TD_OK;
#ifdef TD_WITHOUT_LLVM
  return td_fail(TD_UNSUPPORTED,
                 "%s is not a bundle, and this build has no compiler: make one with tensorc -o",
                 source->model);
#endif
  TD_TRY(td_digest_file(source->model, &contents));
  return describe_source(jit, arena, contents, out);
}

static const char *shape_argument(td_arena *arena, const td_tensor *input) {
  td_text text = {0};
  td_text_printf(&text, "%s=", input->name);
  for (int i = 0; i < input->shape.rank; i++)
    td_text_printf(&text, "%s%" PRId64, i ? "x" : "", input->shape.dims[i]);
  return td_arena_adopt(arena, text.data);
}

static const char *value_argument(td_arena *arena, const td_tensor *input) {
  td_text text = {0};
  td_text_printf(&text, "%s=", input->name);
  td_print_values(input, &text);
  return td_arena_adopt(arena, text.data);
}

td_status td_check_deciding_input(const td_tensor *input) {
  if (td_shape_elements(&input->shape) <= TD_MAX_DECIDING_ELEMENTS) return TD_OK;
  return td_fail(TD_EXHAUSTED,
                 "the values of input \"%s\" decide shapes, so it can have at most %d", input->name,
                 TD_MAX_DECIDING_ELEMENTS);
}

static td_status list_options(td_arena *arena, const td_jit_model *model,
                              const td_tensor *signature, td_words *options) {
  bool is_general = td_is_general_signature(&model->description, signature);
  add_option(arena, options, "-o", TD_JOB_FILE);
  TD_PUSH(arena, options, "--for-cache");
  TD_PUSH(arena, options, is_general ? "--only-general" : "--no-general");
  if (model->shares_weights && !is_general) TD_PUSH(arena, options, "--share-weights");
  if (model->source.forbids_fallback) TD_PUSH(arena, options, "--no-fallback");
  add_option(arena, options, "--target", model->target);
  for (size_t i = 0; i < model->description.inputs.count && !is_general; i++) {
    add_option(arena, options, "--shape", shape_argument(arena, &signature[i]));
    if (!signature[i].data) continue;
    TD_TRY(td_check_deciding_input(&signature[i]));
    add_option(arena, options, "--value", value_argument(arena, &signature[i]));
  }
  return TD_OK;
}

// The report says what the compiler really read, which guards the cache against a file that was
// replaced in the meantime.
static td_status read_report(td_jit *jit, td_arena *arena, const td_jit_model *model, td_bytes text,
                             td_verdict *out) {
  cJSON *report;
  const char *digest;
  int64_t kernels = 0;
  TD_TRY(td_json_parse(text, &report));
  td_status status = td_json_int(report, "kernels_compiled", &kernels);
  jit->kernels_compiled += (uint64_t)kernels;
  if (!status) status = td_json_string(report, "source_digest", &digest);
  if (!status && !td_streq(digest, td_source_digest(&model->description.files).hex))
    status = changed_on_disk(&model->source);
  const char *refusal = cJSON_GetStringValue(td_json_find(report, "refusal"));
  if (refusal) out->refusal = td_arena_strdup(arena, refusal);
  cJSON_Delete(report);
  return status;
}

// The sources' contents, and the tuning records, which the compiler finds in the cache.
static td_digest digest_of_ingredients(const td_jit *jit, td_arena *arena,
                                       const td_jit_model *model) {
  td_digest both[2] = {td_source_digest(&model->description.files)};
  if (jit->cache.folder)
    td_status_free(
        td_digest_file(td_path_join(arena, jit->cache.folder, TD_RECORDS_FILE), &both[1]));
  return td_digest_of(both, sizeof both);
}

static td_status refusal_of(const td_verdict *verdict) {
  return verdict->refusal ? td_fail(TD_UNSUPPORTED, "%s", verdict->refusal) : TD_OK;
}

// `verdict` is NULL, unless it is the general program.
static td_status compile(td_jit *jit, td_arena *arena, const td_jit_model *model, td_words options,
                         td_specialisation *wanted, td_verdict *verdict, td_program **out) {
  td_words held = td_weights_hold_all(&wanted->hold, arena);
  for (size_t i = 0; i < held.count; i++)
    add_option(arena, &options, "--have-weight", held.items[i]);
  td_job_output output;
  int64_t start = td_now_ns();
  TD_TRY(run_compiler(jit, arena, &model->source, &options, &output));
  td_verdict found = {.seconds = td_seconds_since(start)};
  TD_TRY(read_report(jit, arena, model, output.printed, &found));
  if (verdict) {
    td_keep_verdict(&jit->cache, wanted->key, &found);
    verdict->seconds = found.seconds;
  }
  TD_TRY(refusal_of(&found));
  return td_keep_specialisation(wanted, arena, output.file, out);
}

static td_status obtain(td_jit *jit, const td_jit_model *model, const td_tensor *signature,
                        bool may_compile, td_program **out) {
  td_arena arena = {0};
  td_words options = {0};
  td_program *program = NULL;
  td_specialisation wanted = {&jit->cache,
                              .hold = {&jit->weights, td_source_digest(&model->description.files)},
                              .options = {&jit->devices, {model->source.vta}}};
  bool is_general = td_is_general_signature(&model->description, signature);
  td_verdict verdict = {0};
  td_status status = list_options(&arena, model, signature, &options);
  if (!status)
    status = key_of(jit, digest_of_ingredients(jit, &arena, model), &options, &wanted.key);
  if (!status && is_general) verdict = td_recall_verdict(&jit->cache, &arena, wanted.key);
  if (!status) status = refusal_of(&verdict);
  if (!status) status = td_recall_specialisation(&wanted, &program);
  if (!status && !program && may_compile)
    status = compile(jit, &arena, model, options, &wanted, is_general ? &verdict : NULL, &program);
  td_weights_release(&wanted.hold);
  td_arena_release(&arena);
  if (!status && program) program->compile_seconds = verdict.seconds;
  if (!status) *out = program;
  return status;
}

bool td_is_passing_failure(td_status failure) {
  return td_status_code(failure) == TD_UNAVAILABLE || td_status_memory_wanted(failure);
}

static td_status load(td_jit *jit, const td_jit_model *model, const td_tensor *signature,
                      bool may_compile, td_program **out) {
  if (td_is_precompiled(&model->description))
    return td_load_precompiled(&model->source, &model->description, signature, &jit->weights,
                               &jit->devices, out);
  td_status failure = obtain(jit, model, signature, may_compile, out);
  if (!failure || td_is_passing_failure(failure)) return failure;
  bool stands_in = td_is_general_signature(&model->description, signature) &&
                   td_status_code(failure) == TD_UNSUPPORTED;
  td_jit_model on_cpu = *model;
  if (!(on_cpu.target = stands_in ? model->stand_in_target : model->fallback_target))
    return failure;
  // If the CPU fails too, the fault is the model's.
  td_status status = obtain(jit, &on_cpu, signature, may_compile, out);
  if (!status && *out) {
    (*out)->stands_in = stands_in;
    (*out)->device_error = td_arena_strdup(&(*out)->arena, td_status_message(failure));
    td_log(TD_LOG_WARNING,
           stands_in ? "%s runs on the CPU until a shape has been compiled for its device: %s"
                     : "%s falls back to the CPU: %s",
           model->source.model, (*out)->device_error);
  }
  td_status_free(failure);
  return status;
}

td_status td_jit_load(td_jit *jit, const td_jit_model *model, const td_tensor *signature,
                      td_program **out) {
  return load(jit, model, signature, true, out);
}

td_status td_jit_recall(td_jit *jit, const td_jit_model *model, const td_tensor *signature,
                        td_program **out) {
  return load(jit, model, signature, false, out);
}

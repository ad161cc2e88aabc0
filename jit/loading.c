// A model's program for a signature: from the cache or the compiler, on its device or the CPU.
#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "jit/compiler_call.h"
#include "jit/precompiled.h"
#include "jit/specialisation.h"
#include "jit/tuning.h"
#include "jit/verdict.h"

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
  td_add_option(arena, options, "-o", TD_JOB_FILE);
  TD_PUSH(arena, options, "--for-cache");
  TD_PUSH(arena, options, is_general ? "--only-general" : "--no-general");
  if (model->shares_weights && !is_general) TD_PUSH(arena, options, "--share-weights");
  if (model->source.forbids_fallback) TD_PUSH(arena, options, "--no-fallback");
  td_add_option(arena, options, "--target", model->target);
  td_add_option(arena, options, "--pictures", model->source.pictures);
  for (size_t i = 0; i < model->description.inputs.count && !is_general; i++) {
    td_add_option(arena, options, "--shape", shape_argument(arena, &signature[i]));
    if (!signature[i].data) continue;
    TD_TRY(td_check_deciding_input(&signature[i]));
    td_add_option(arena, options, "--value", value_argument(arena, &signature[i]));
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
    status = td_changed_on_disk(&model->source);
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
    td_add_option(arena, &options, "--have-weight", held.items[i]);
  td_job_output output;
  int64_t start = td_now_ns();
  TD_TRY(td_run_compiler(jit, arena, &model->source, &options, &output));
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
    status = td_compiler_key(jit, digest_of_ingredients(jit, &arena, model), &options, &wanted.key);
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

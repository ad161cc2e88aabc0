// A model's program for a signature: from the cache or the compiler, on its device or the CPU.
#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "jit/compiler_call.h"
#include "jit/decoder.h"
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

static const char *name_of_program(const td_description *model, const td_tensor *signature) {
  for (td_decoder_program program = 0; program < TD_DECODER_PROGRAMS; program++)
    if (td_is_decoder_signature(model, signature, program))
      return td_decoder_program_names[program];
  return NULL;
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
  td_add_option(arena, options, "--state", td_state_option(&model->source));
  const char *name = name_of_program(&model->description, signature);
  td_add_option(arena, options, "--program", name);
  for (size_t i = 0; i < model->description.inputs.count && !is_general && !name; i++) {
    td_add_option(arena, options, "--shape", shape_argument(arena, &signature[i]));
    if (!signature[i].data) continue;
    TD_TRY(td_check_deciding_input(&signature[i]));
    td_add_option(arena, options, "--value", value_argument(arena, &signature[i]));
  }
  return TD_OK;
}

// What the compiler's race depends on, beside the model.
static void list_race_options(td_arena *arena, const td_race *race, td_words *options) {
  td_add_option(arena, options, "--race", td_arena_printf(arena, "%d", race->threads));
  for (size_t i = 0; i < race->shapes.count; i++)
    td_add_option(arena, options, "--race-shape", shape_argument(arena, &race->shapes.items[i]));
}

static bool must_race(const td_jit_model *model) {
  return model->race && !td_race_result(model->race).gpu_ns;
}

// The report says what the compiler really read, which guards the cache against a file that was
// replaced in the meantime.
static td_status read_report(td_jit *jit, td_arena *arena, const td_jit_model *model, td_bytes text,
                             td_verdict *out, td_race_times *times) {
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
  *times = td_race_times_in(report);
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

// The GPU's target names the device and its driver.
static td_status key_of_race(const td_jit *jit, td_arena *arena, const td_jit_model *model,
                             td_digest *out) {
  td_words options = {0};
  list_race_options(arena, model->race, &options);
  TD_PUSH(arena, &options, model->target);
  TD_PUSH(arena, &options, model->fallback_target);
  return td_compiler_key(jit, digest_of_ingredients(jit, arena, model), &options, out);
}

static td_status recall_race(const td_jit *jit, const td_jit_model *model) {
  td_arena arena = {0};
  td_digest key;
  td_status status = key_of_race(jit, &arena, model, &key);
  if (!status) td_decide_race(model->race, td_recall_race(&jit->cache, key));
  td_arena_release(&arena);
  return status;
}

static td_status keep_race(const td_jit *jit, td_arena *arena, const td_jit_model *model,
                           td_race_times times) {
  td_digest key;
  if (!td_decide_race(model->race, times)) return TD_OK;
  td_log(TD_LOG_INFO, "%s takes %.3g ms on %s and %.3g ms on the CPU", model->source.model,
         (double)times.gpu_ns * 1e-6, model->race->gpu, (double)times.cpu_ns * 1e-6);
  TD_TRY(key_of_race(jit, arena, model, &key));
  td_keep_race(&jit->cache, key, times);
  return TD_OK;
}

static td_status refusal_of(const td_verdict *verdict) {
  return verdict->refusal ? td_fail(TD_UNSUPPORTED, "%s", verdict->refusal) : TD_OK;
}

// `verdict` is NULL, unless it is the general program. A GPU that loses its race gets no program.
static td_status compile(td_jit *jit, td_arena *arena, const td_jit_model *model, td_words options,
                         td_specialisation *wanted, td_verdict *verdict, td_program **out) {
  td_words held = td_weights_hold_all(&wanted->hold, arena);
  for (size_t i = 0; i < held.count; i++)
    td_add_option(arena, &options, "--have-weight", held.items[i]);
  if (must_race(model)) list_race_options(arena, model->race, &options);
  td_job_output output;
  td_race_times times;
  int64_t start = td_now_ns();
  TD_TRY(td_run_compiler(jit, arena, &model->source, &options, &output));
  td_verdict found = {.seconds = td_seconds_since(start)};
  TD_TRY(read_report(jit, arena, model, output.printed, &found, &times));
  if (verdict) {
    td_keep_verdict(&jit->cache, wanted->key, &found);
    verdict->seconds = found.seconds;
  }
  TD_TRY(refusal_of(&found));
  if (model->race) TD_TRY(keep_race(jit, arena, model, times));
  if (td_cpu_has_won(model->race)) return TD_OK;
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
  if (!status && !must_race(model)) status = td_recall_specialisation(&wanted, &program);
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
  if (must_race(model)) TD_TRY(recall_race(jit, model));
  td_jit_model on_cpu = *model;
  on_cpu.race = NULL;
  on_cpu.target = model->fallback_target;
  *out = NULL;
  td_status failure =
      td_cpu_has_won(model->race) ? TD_OK : obtain(jit, model, signature, may_compile, out);
  if (!failure && !*out && td_cpu_has_won(model->race))
    return obtain(jit, &on_cpu, signature, may_compile, out);
  if (!failure || td_is_passing_failure(failure)) return failure;
  bool stands_in = (td_is_general_signature(&model->description, signature) ||
                    name_of_program(&model->description, signature)) &&
                   td_status_code(failure) == TD_UNSUPPORTED;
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

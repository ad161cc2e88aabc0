#include "compiler/driver/programs.h"

#include <string.h>

#include "base/log.h"
#include "compiler/driver/assemble.h"
#include "compiler/driver/emit.h"
#include "compiler/driver/gpu_trial.h"
#include "graph-runtime/library.h"
#include "jit/pictures.h"
#include "jit/shared_library.h"

static td_status assemble_and_try_out(td_compilation *self, td_bundle *out) {
  TD_TRY(td_find_gpu(&self->target));
  td_graph imported = td_graph_copy(&self->graph);
  self->settings.held_weights.count = 0; // the trial needs them all
  TD_TRY(td_optimize_and_assemble(self, out));
  return td_try_out_gpu(self, &imported, out);
}

// Links the objects into a library section. Without a linker, it only warns.
static td_status add_shared_library(td_arena *arena, const td_target *target, td_bundle *bundle) {
  td_members objects = {0};
  for (size_t i = 0; i < bundle->sections.count; i++) {
    const td_section *section = &bundle->sections.items[i];
    if (section->kind == TD_SECTION_OBJECT && td_is_elf(section->bytes))
      TD_PUSH(arena, &objects, (td_member){section->name, section->bytes});
  }
  if (!objects.count) return TD_OK;
  td_bytes library;
  td_status status = td_link_library(arena, target->triple, &objects, &library);
  if (!status) td_bundle_add(arena, bundle, TD_SECTION_LIBRARY, TD_LIBRARY_SECTION, library);
  if (!status || td_status_code(status) != TD_NOT_FOUND) return status;
  td_log_status(TD_LOG_WARNING,
                td_context(status, "only a tensord with LLVM will run this bundle"));
  return TD_OK;
}

static td_status build(td_compilation *self, const td_tensor *inputs, td_bundle *out) {
  TD_TRY(td_compilation_trace(self, inputs));
  TD_TRY(td_import_problems(&self->import));
  bool for_cache = self->settings.for_cache,
       serves_gpu = for_cache && td_spec_has_key(&self->target.spec, "gpu");
  TD_TRY((serves_gpu ? assemble_and_try_out : td_optimize_and_assemble)(self, out));
  if (for_cache) return TD_OK;
  for (size_t i = 0; i < self->import.description.inputs.count; i++)
    if (inputs[i].data && self->import.description.inputs.items[i].decides_shapes)
      td_bundle_add(&self->arena, out, TD_SECTION_VALUES, inputs[i].name,
                    (td_bytes){inputs[i].data, td_tensor_bytes(&inputs[i])});
  return add_shared_library(&self->arena, &self->target, out);
}

// The next program only names the weights that the bundle has, and so need not pack them.
static td_status add_copy(td_compilation *self, const td_bundle *program, td_bundle *bundle) {
  size_t first = bundle->sections.count;
  td_bundle_add_program(&self->arena, bundle, program);
  for (size_t i = first; i < bundle->sections.count; i++) {
    td_section *section = &bundle->sections.items[i];
    if (section->is_elsewhere) continue;
    void *copy;
    TD_TRY(td_arena_alloc_data(&self->arena, section->bytes.size, &copy));
    if (section->bytes.size) memcpy(copy, section->bytes.data, section->bytes.size);
    section->bytes.data = copy;
    if (section->kind == TD_SECTION_WEIGHT)
      TD_PUSH(&self->arena, &self->settings.held_weights, section->name);
  }
  return TD_OK;
}

// In a compilation of its own, whose memory comes back before the next one begins.
static td_status add_early(td_compilation *self, const td_tensor *inputs, td_bundle *bundle) {
  td_compilation own;
  td_bundle program;
  td_status status = td_compilation_branch(self, &own);
  if (!status) status = build(&own, inputs, &program);
  if (!status) status = add_copy(self, &program, bundle);
  status = td_suggest_shapes(&own, status);
  self->kernels.compiled += td_kernels_compiled(&own);
  td_compilation_release(&own);
  return status;
}

static td_status add_last(td_compilation *self, const td_tensor *inputs, td_bundle *bundle) {
  td_bundle program;
  TD_TRY(build(self, inputs, &program));
  td_bundle_add_program(&self->arena, bundle, &program);
  return TD_OK;
}

// Whether trying again would fail again, as opposed to a lack of memory or of a device.
static bool is_the_models_fault(td_status failure) {
  td_code code = td_status_code(failure);
  return code == TD_INVALID || code == TD_MALFORMED || code == TD_UNSUPPORTED;
}

td_status td_suggest_shapes(const td_compilation *self, td_status failure) {
  const td_description *model = &self->import.description;
  if (!failure || !is_the_models_fault(failure) || !self->import.frontend || model->pictures ||
      self->settings.source.is_decoder)
    return failure;
  for (size_t i = 0; i < model->inputs.count && self->inputs; i++) {
    if (!td_shape_is_static(&self->inputs[i].shape))
      return td_context(failure,
                        "input \"%s\" has free dimensions, %s: give them with --shape, as "
                        "no one program takes them all",
                        self->inputs[i].name, td_shape_format(&self->inputs[i].shape).text);
    if (model->inputs.items[i].decides_shapes && !self->inputs[i].data)
      return td_context(failure,
                        "the values of input \"%s\" decide shapes: give them with "
                        "--value, as no one program takes them all",
                        self->inputs[i].name);
  }
  return failure;
}

static td_status add_general(td_compilation *self, td_bundle *bundle) {
  const td_back_end *device = self->passes.back_end;
  bool has_others = bundle->sections.count;
  // The device runs the shapes that were given, and the CPU stands in for the rest.
  if (has_others && device && device->needs_fixed_shapes && !self->passes.forbids_fallback)
    self->passes.back_end = NULL;
  if (has_others) self->settings.tune_seconds = 0; // only fixed shapes can be timed
  td_status failure =
      add_last(self, td_general_signature(&self->arena, &self->import.description), bundle);
  if (!failure || !has_others || self->settings.source.is_decoder) return failure;
  td_log_status(TD_LOG_WARNING,
                td_context(failure, "the bundle has no general program, so it takes only the "
                                    "inputs that it was compiled for"));
  return TD_OK;
}

static td_status add_for_pictures(td_compilation *self, td_compilation *own, td_bundle *bundle) {
  const td_back_end *device = own->passes.back_end;
  if (device && device->needs_fixed_shapes && !own->passes.forbids_fallback) {
    td_log(TD_LOG_WARNING, "%s needs fixed shapes, so the bundle runs pictures on the CPU",
           device->name);
    own->passes.back_end = NULL;
  }
  own->settings.tune_seconds = 0;
  own->settings.held_weights = self->settings.held_weights;
  td_bundle program;
  td_text facts = {0};
  TD_TRY(build(own, td_general_signature(&own->arena, &own->import.description), &program));
  td_json_finish(&facts, td_picture_facts_to_json(own->import.description.pictures), false);
  td_bundle_add(&own->arena, &program, TD_SECTION_PICTURES, TD_PICTURES_SECTION,
                (td_bytes){td_arena_adopt(&own->arena, facts.data), facts.size});
  self->kernels.compiled += td_kernels_compiled(own);
  return add_copy(self, &program, bundle);
}

static void report(td_compilation *self, const char *key, const char *text) {
  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, key, text);
  td_json_add_int(json, "kernels_compiled", (int64_t)td_kernels_compiled(self));
  td_race_times_add(json, self->race);
  td_json_add_string(json, "source_digest", td_source_digest(&self->import.description.files).hex);
  td_json_finish(&self->printed, json, false);
  td_text_puts(&self->printed, "\n");
}

// To the daemon, that a model has no general program is an answer, which it keeps in its cache.
static td_status explain_failure(td_compilation *self, td_status failure) {
  if (!self->settings.for_cache || !self->settings.json || !is_the_models_fault(failure))
    return td_suggest_shapes(self, failure);
  report(self, "refusal", td_status_message(failure));
  td_status_free(failure);
  return TD_OK;
}

// `for_pictures` may be NULL.
static td_status write_programs(td_compilation *self, const td_signatures *specialised,
                                td_compilation *for_pictures, const char *path) {
  bool has_general = !specialised->count || !(self->settings.omits_general ||
                                              td_description_is_static(&self->import.description));
  self->passes.shares_weights |= specialised->count + has_general > 1;
  td_bundle bundle = {self->target.text};
  for (size_t i = 0; i < specialised->count; i++) {
    bool is_last = !has_general && i + 1 == specialised->count;
    td_status status = is_last
                           ? td_suggest_shapes(self, add_last(self, specialised->items[i], &bundle))
                           : add_early(self, specialised->items[i], &bundle);
    bool was_asked_for = self->settings.shapes.count || self->settings.values.count ||
                         self->settings.source.is_decoder;
    if (status && has_general && !was_asked_for && is_the_models_fault(status))
      td_log_status(TD_LOG_WARNING, td_context(status, "there is no program for the usual shapes"));
    else
      TD_TRY(specialised->count > 1 && !self->settings.source.is_decoder
                 ? td_context(status, "set %zu of the shapes", i + 1)
                 : status);
  }
  td_status failure = has_general ? add_general(self, &bundle) : TD_OK;
  if (failure) return explain_failure(self, failure);
  if (for_pictures)
    TD_TRY(td_context(add_for_pictures(self, for_pictures, &bundle), "the program for pictures"));
  TD_TRY(td_bundle_write(path, &bundle));
  if (self->settings.json) report(self, "bundle", path);
  else
    td_text_printf(&self->printed, "%s: %zu kernels compiled\n", path, td_kernels_compiled(self));
  return TD_OK;
}

td_status td_write_programs(td_compilation *self, const td_signatures *specialised,
                            const char *path) {
  if (!self->settings.added_pictures) return write_programs(self, specialised, NULL, path);
  // First, so that a task which does not fit is told before anything is compiled.
  td_compilation for_pictures;
  td_status status = td_compilation_branch(self, &for_pictures);
  if (!status) status = td_compilation_wrap(&for_pictures, self->settings.added_pictures);
  if (!status) status = td_check_picture_labels(for_pictures.import.description.pictures);
  if (!status) status = write_programs(self, specialised, &for_pictures, path);
  td_compilation_release(&for_pictures);
  return status;
}

#include "compiler/driver/emit.h"

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "compiler/codegen/c_source.h"
#include "compiler/driver/assemble.h"
#include "compiler/driver/grouping.h"
#include "compiler/driver/listing.h"
#include "compiler/driver/programs.h"
#include "compiler/driver/tuner.h"
#include "compiler/frontends/graph_json.h"
#include "compiler/frontends/noise.h"
#include "compiler/graph/print.h"

static td_status optimize(td_compilation *self) {
  TD_TRY(td_run_passes(&self->graph, &self->passes));
  if (td_announce_pass(&self->passes, "fuse"))
    td_print_groups(&self->graph, td_group_kernels(&self->graph, &self->passes), self->passes.log);
  double seconds = self->settings.tune_seconds;
  return seconds ? td_tune(&self->graph, &self->passes, &self->kernels,
                           self->settings.records_folder, seconds)
                 : TD_OK;
}

td_status td_optimize_and_assemble(td_compilation *self, td_bundle *out) {
  TD_TRY(optimize(self));
  return td_assemble_without(&self->graph, &self->passes, &self->kernels,
                             &self->settings.held_weights, out);
}

// Moves what was printed into the file that -o names, if it names one.
static td_status deliver(td_compilation *self) {
  if (!self->settings.output) return TD_OK;
  td_status status =
      td_write_file(self->settings.output, td_bytes_of(td_text_string(&self->printed)));
  td_text_free(&self->printed);
  return status;
}

static const char *output_path(td_compilation *self, const char *ending) {
  const td_settings *given = &self->settings;
  return given->output ? given->output
                       : td_arena_printf(&self->arena, "%s%s",
                                         td_path_stem(&self->arena, given->source.model), ending);
}

static td_status write_graph_json(td_compilation *self) {
  const char *path = self->settings.output;
  td_seed_from_inputs(&self->graph);
  TD_TRY(td_graph_take_error(&self->graph));
  return td_write_graph_json(&self->graph, path,
                             td_path_with_ending(&self->arena, path, ".params"));
}

static td_status write_imported(td_compilation *self) {
  td_print_graph(&self->graph, &self->printed);
  return deliver(self);
}

static td_status write_graph(td_compilation *self) {
  TD_TRY(optimize(self));
  return write_imported(self);
}

static td_status write_groups(td_compilation *self) {
  TD_TRY(optimize(self));
  td_print_groups(&self->graph, td_group_kernels(&self->graph, &self->passes), &self->printed);
  return deliver(self);
}

static td_status write_kernels(td_compilation *self, td_listing listing) {
  if (listing > TD_LIST_LOOPS && td_streq(self->target.kind, "c"))
    return td_fail(TD_INVALID, "the target kind c does not go through LLVM: use --emit c");
  TD_TRY(optimize(self));
  TD_TRY(td_list_kernels(&self->graph, &self->passes, &self->kernels, listing, &self->printed));
  return deliver(self);
}

static td_status write_schedules(td_compilation *self) {
  return write_kernels(self, TD_LIST_SCHEDULES);
}
static td_status write_loops(td_compilation *self) { return write_kernels(self, TD_LIST_LOOPS); }
static td_status write_llvm(td_compilation *self) { return write_kernels(self, TD_LIST_LLVM_IR); }
static td_status write_asm(td_compilation *self) { return write_kernels(self, TD_LIST_ASSEMBLY); }

static td_status write_device_code(td_compilation *self) {
  TD_TRY(optimize(self));
  TD_TRY(td_list_device_kernels(&self->graph, &self->passes, &self->kernels, &self->printed));
  return deliver(self);
}

static td_status write_plan(td_compilation *self) {
  td_bundle bundle;
  TD_TRY(td_optimize_and_assemble(self, &bundle));
  td_bytes plan = td_bundle_find(&bundle, TD_SECTION_GRAPH, TD_GRAPH_SECTION)->bytes;
  td_text_append(&self->printed, plan.data, plan.size);
  td_text_puts(&self->printed, "\n");
  return deliver(self);
}

static td_status write_c_files(td_compilation *self, const char *path) {
  td_arena *arena = &self->arena;
  td_bundle bundle;
  td_c_model model;
  const char *header = path ? td_path_with_ending(arena, path, ".h") : NULL;
  if (path && td_streq(header, path))
    return td_fail(TD_INVALID, "%s would be both the source and its header", path);
  TD_TRY(td_optimize_and_assemble(self, &bundle));
  TD_TRY(td_c_link(arena, &bundle, td_path_stem(arena, path ? path : self->settings.source.model),
                   &model));
  if (!path) td_text_puts(&self->printed, model.source);
  if (path) TD_TRY(td_write_file(path, td_bytes_of(model.source)));
  return path ? td_write_file(header, td_bytes_of(model.header)) : TD_OK;
}

static td_status write_c(td_compilation *self) {
  return write_c_files(self, self->settings.output);
}

static td_status write_c_in_place_of_bundle(td_compilation *self) {
  return write_c_files(self, output_path(self, ".c"));
}

td_status td_write_stage(td_compilation *self, const td_stage_writer *stage,
                         const td_signatures *specialised) {
  if (td_streq(stage->name, "bundle") && !td_streq(self->target.kind, "c"))
    return td_write_programs(self, specialised, output_path(self, ".bundle"));
  if (specialised->count > 1 && !self->settings.source.is_decoder)
    td_log(TD_LOG_WARNING,
           "only a bundle holds several programs, so this is for the last of the "
           "%zu sets of shapes",
           specialised->count);
  self->graph.has_no_steps = stage->write == write_graph_json;
  self->graph.needs_bounds = td_streq(self->target.kind, "c");
  td_status status = td_compilation_trace(
      self, specialised->count ? specialised->items[specialised->count - 1]
                               : td_general_signature(&self->arena, &self->import.description));
  if (!status) status = td_import_problems(&self->import);
  return td_suggest_shapes(self, status ? status : stage->write(self));
}

const td_stage_writer *td_find_stage(const char *name) {
  static const td_stage_writer stages[] = {
      {"graph-json", write_graph_json},
      {"imported", write_imported},
      {"graph", write_graph},
      {"groups", write_groups},
      {"schedule", write_schedules},
      {"loops", write_loops},
      {"llvm", write_llvm},
      {"asm", write_asm},
      {"c", write_c, "c"},
      {"opencl", write_device_code, "opencl"},
      {"ptx", write_device_code, "cuda"},
      {"spirv", write_device_code, "vulkan"},
      {"vta", write_device_code, "vta"},
      {"plan", write_plan},
      {"bundle", write_c_in_place_of_bundle},
  };
  for (size_t i = 0; i < TD_COUNT(stages); i++)
    if (td_streq(stages[i].name, name)) return &stages[i];
  return NULL;
}

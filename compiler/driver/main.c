// tensorc: compiles a model into a bundle, or shows a stage on the way there.
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "compiler/driver/arguments.h"
#include "compiler/driver/back_ends.h"
#include "compiler/driver/configured.h"
#include "compiler/driver/emit.h"
#include "compiler/driver/report.h"
#include "compiler/quantizer/quantizer.h"
#include "compiler/tune/folder.h"
#include "config/address.h"
#include "config/config.h"
#include "config/model_config.h"
#include "devices/device.h"
#include "devices/targets/precision.h"
#include "devices/vta/target.h"
#include "jit/decoder.h"
#include "jit/jit.h"

static const char usage[] =
    "Usage: tensorc MODEL [OPTION...]\n"
    "       tensorc --config FILE [--model NAME] [OPTION...]\n"
    "       tensorc MODEL --quantize SAMPLES -o NAME.json [OPTION...]\n"
    "       tensorc --describe-target TARGET\n"
    "Compiles a model into a bundle that tensord serves. The bundle is MODEL's stem with\n"
    "\".bundle\", in the current folder, unless -o names another. It has a general program,\n"
    "which takes every shape, and one for each --shape: the n-th of each input go together.\n"
    "\n"
    "The stages, in order, are graph-json, imported, graph, groups, schedule, loops, the code\n"
    "(llvm, asm, c, opencl, ptx, spirv or vta), plan and bundle.\n";

static td_status choose_target(td_compilation *self, const td_stage_writer *stage) {
  const char *text = self->settings.target;
  if (!text) text = stage->key ? stage->key : "auto";
  TD_TRY(td_target_parse(&self->arena, text, &self->target));
  // Tuning records, and a GPU that is named by its number, are this machine's.
  bool is_local =
      td_spec_has_key(&self->target.spec, "gpu")
          ? self->settings.tune_seconds || td_spec_find(&self->target.spec, "from_device")
          : self->settings.tune_seconds && td_streq(text, "auto");
  if (is_local)
    TD_TRY(td_resolve_target(&self->arena, text, &(td_device_settings){0}, &self->target));
  TD_TRY(td_vta_adapt_target(&self->arena, "", &(td_device_settings){self->settings.source.vta},
                             &self->target));
  const char *precision = self->settings.source.precision;
  if (precision) TD_TRY(td_context(td_read_precision(precision, &precision), "--precision"));
  TD_TRY(td_set_precision(&self->arena, precision, &self->target));
  if (stage->key && !td_streq(self->target.kind, stage->key) &&
      !td_target_has_key(&self->target, stage->key))
    return td_fail(TD_INVALID, "--emit %s needs a %s target", stage->name, stage->key);
  return td_find_back_end(&self->target, &self->passes.back_end);
}

static td_status list_decoder_programs(td_compilation *self, td_signatures *out) {
  const char *only = self->settings.program;
  for (td_decoder_program program = 0; program < TD_DECODER_PROGRAMS; program++) {
    td_tensor *signature = td_decoder_signature(&self->arena, &self->import.description, program);
    if (signature && (!only || td_streq(only, td_decoder_program_names[program])))
      TD_PUSH(&self->arena, out, signature);
  }
  self->settings.omits_general |= only != NULL;
  return out->count || !only ? TD_OK : td_fail(TD_INVALID, "the model has no program \"%s\"", only);
}

static td_status read_signatures(td_compilation *self, td_signatures *out) {
  const td_settings *given = &self->settings;
  *out = (td_signatures){0};
  if (given->only_general) return TD_OK;
  if (given->program || (given->source.is_decoder && !given->shapes.count))
    return list_decoder_programs(self, out);
  TD_TRY(td_read_signatures(&self->arena, &self->import.description, &given->shapes, &given->values,
                            out));
  if (out->count || !given->omits_general) return TD_OK;
  return td_fail(TD_INVALID, "--no-general leaves no program: give --shape or --value");
}

static td_status gather_problems(td_compilation *self, const td_tensor *inputs) {
  td_compilation own;
  td_status status = td_compilation_branch(self, &own);
  if (!status) status = td_compilation_trace(&own, inputs);
  for (size_t i = 0; i < own.import.problems.count; i++)
    td_import_note(&self->import, td_fail(TD_UNSUPPORTED, "%s", own.import.problems.items[i]));
  td_compilation_release(&own);
  return status;
}

// Attributes are checked while tracing. What only stands in the way of a general program is no
// problem, since the model can still be compiled for each shape.
static td_status check(td_compilation *self) {
  const td_settings *given = &self->settings;
  const td_description *model = &self->import.description;
  const td_frontend *frontend = self->import.frontend;
  td_signatures signatures = {0};
  if (td_description_is_static(model) || given->shapes.count || given->values.count)
    TD_TRY(read_signatures(self, &signatures));
  if (given->only_general)
    TD_PUSH(&self->arena, &signatures, td_general_signature(&self->arena, model));
  for (size_t i = 0; i < signatures.count; i++)
    TD_TRY((i + 1 < signatures.count ? gather_problems
                                     : td_compilation_trace)(self, signatures.items[i]));
  if (!signatures.count && frontend && frontend->rehearse) frontend->rehearse(&self->import);
  return td_report_problems(self);
}

static td_status compile(td_compilation *self) {
  const td_settings *given = &self->settings;
  const td_stage_writer *stage = td_find_stage(given->emit);
  if (given->config) TD_TRY(td_apply_model_entry(self, given->config, given->configured_model));
  TD_TRY(choose_target(self, stage));
  TD_TRY(td_compilation_open(self));
  if (given->check) return check(self);
  TD_TRY(td_import_problems(&self->import));
  if (given->describe) {
    td_report_model(self);
    return TD_OK;
  }
  td_signatures specialised;
  TD_TRY(read_signatures(self, &specialised));
  if (given->samples) return td_quantize(self, &specialised, given->samples, &given->kept_in_float);
  return td_write_stage(self, stage, &specialised);
}

static td_status run(td_compilation *self) {
  const td_settings *given = &self->settings;
  if (given->described_target) return td_report_target(self, given->described_target);
  if (!given->list_passes) return compile(self);
  td_report_passes(self);
  return TD_OK;
}

static void check_pass_names(const td_words *names, bool allows_all) {
  for (size_t i = 0; i < names->count; i++) {
    const td_pass_info *pass;
    for (size_t j = 0; (pass = td_pass_at(j)) && !td_streq(pass->name, names->items[i]);) j++;
    if (!pass && !(allows_all && td_streq(names->items[i], "all")))
      td_exit_usage("there is no pass \"%s\"; --list-passes names them", names->items[i]);
  }
}

static void check_pass_options(td_pass_options *passes, const char *level) {
  int64_t number;
  if (!td_parse_int(level, &number) || number < 0 || number > TD_MAX_OPT_LEVEL)
    td_exit_usage("--opt-level must be 0 to %d", TD_MAX_OPT_LEVEL);
  passes->opt_level = (int)number;
  check_pass_names(&passes->enabled, false);
  check_pass_names(&passes->disabled, false);
  check_pass_names(&passes->printed, true);
}

static void read_tuning_options(td_compilation *self, const char *seconds) {
  td_settings *out = &self->settings;
  if (!td_parse_real(seconds, &out->tune_seconds) ||
      !(out->tune_seconds > 0 && out->tune_seconds < 1e9))
    td_exit_usage("--tune takes a number of seconds above 0");
  // Code is never taken from the service's folder: root would run what the service can write.
  out->records_folder =
      out->cache_folder ? out->cache_folder : td_usual_records_folder(&self->arena);
  if (!out->cache_folder) out->cache_folder = td_default_cache_folder(&self->arena);
  if (!out->records_folder)
    td_exit_usage("--tune needs --cache-dir, since there is no home folder");
}

static int read_threads(const char *text) {
  int64_t threads;
  if (!td_parse_int(text, &threads) || threads < 1 || threads > TD_MAX_THREADS)
    td_exit_usage("--race takes 1 to %d threads", TD_MAX_THREADS);
  return (int)threads;
}

static void check_quantizing_options(const td_settings *given) {
  if (!given->samples && given->kept_in_float.count) td_exit_usage("--keep-float needs --quantize");
  if (!given->samples) return;
  if (!given->output) td_exit_usage("--quantize needs -o NAME.json");
  if (given->describe || given->check || given->tune_seconds || given->only_general ||
      (!td_streq(given->emit, "bundle") && !td_streq(given->emit, "graph-json")))
    td_exit_usage(
        "--quantize cannot go with --describe, --check, --tune, --only-general or --emit");
}

static void read_copies(td_compilation *self, const td_words *words) {
  for (size_t i = 0; i < words->count; i++) {
    const char *word = words->items[i];
    size_t length = strcspn(word, ":");
    td_file_digest file = {word + length + 1};
    const char *copy = td_arena_strndup(&self->arena, word, length);
    int64_t descriptor = 0;
    if (!word[length] || !(td_digest_parse(copy, &file.digest) || td_parse_int(copy, &descriptor)))
      td_exit_usage("--copy takes a digest or a descriptor, a colon and a path");
    file.descriptor = (int)descriptor;
    TD_PUSH(&self->arena, &self->settings.source.copies.files, file);
  }
}

static void read_settings(td_compilation *self, int argc, char **argv) {
  td_settings *out = &self->settings;
  td_pass_options *passes = &self->passes;
  const char *level = "3", *tune = NULL, *race = NULL, *state = NULL;
  td_words copies = {0};
  out->emit = "bundle";
  const td_option options[] = {
      {"-o", "FILE", "where to write", .value = &out->output},
      {"--config", "FILE", "take the model, its target, precision, image and task from there",
       .value = &out->config},
      {"--model", "NAME", "which of that config's models", .value = &out->configured_model},
      {"--params", "FILE", "the weights (default: STEM.params, or MXNet's NAME-0000.params)",
       .value = &out->source.params},
      {"--target", "TARGET", "auto (the default), cpu, a preset, a tag or a target string",
       .value = &out->target},
      {"--precision", "P", "fp32 (the default), fp16 for tensor cores, or half",
       .value = &out->source.precision},
      {"--no-fallback", NULL, "fail if a device leaves a convolution or product to the CPU",
       .flag = &passes->forbids_fallback},
      {"--shape", "NAME=1x3x8x8", "add a program for this shape of an input; can be repeated",
       .values = &out->shapes},
      {"--value", "NAME=1,2", "an input's values, where they decide a shape",
       .values = &out->values},
      {"--state", "auto", "compile a decoder whose cache stays in the daemon", .value = &state},
      {"--program", "NAME", "only that decoder's program: step, or first", .value = &out->program},
      {"--no-general", NULL, "leave out the general program, which takes every shape",
       .flag = &out->omits_general},
      {"--only-general", NULL, "leave out the program for the model's usual shapes",
       .flag = &out->only_general},
      {"--opt-level", "0..3", "how much to optimise (default: 3)", .value = &level},
      {"--enable-pass", "PASS", "run a graph pass at any level", .values = &passes->enabled},
      {"--disable-pass", "PASS", "leave a graph pass out", .values = &passes->disabled},
      {"--print-after", "PASS", "show the graph after a pass, or after all, on standard error",
       .values = &passes->printed},
      {"--emit", "STAGE", "stop at a stage and write that", .value = &out->emit},
      {"--tune", "SECONDS", "first search for faster schedules, and record them for the daemon",
       .value = &tune},
      {"--quantize", "SAMPLES", "write an int8 model, calibrated on a folder of .npy or pictures",
       .value = &out->samples},
      {"--keep-float", "LAYER", "do not quantise this layer, or those that match; can be repeated",
       .values = &out->kept_in_float},
      {"--describe", NULL, "print the model's inputs and outputs", .flag = &out->describe},
      {"--check", NULL, "list everything in the model that is unsupported", .flag = &out->check},
      {"--describe-target", "TARGET", "print a target as JSON", .value = &out->described_target},
      {"--list-passes", NULL, "print the graph passes in order", .flag = &out->list_passes},
      {"--cache-dir", "DIR", "keep and reuse compiled kernels there", .value = &out->cache_folder},
      {"--for-cache", NULL, "for tensord: leave out the shared library", .flag = &out->for_cache},
      {"--have-weight", "NAME", "for tensord: leave out a weight", .values = &out->held_weights},
      {"--copies", "DIR", "for tensord: where the copies are", .value = &out->source.copies.folder},
      {"--copy", "COPY:PATH", "for tensord: read a file from its copy", .values = &copies},
      {"--share-weights", NULL, "for tensord: pack weights as the general program does",
       .flag = &passes->shares_weights},
      {"--pictures", "JSON", "for tensord: compile only the program for this image and task",
       .value = &out->source.pictures},
      {"--race", "THREADS", "for tensord: time the GPU against the CPU", .value = &race},
      {"--race-shape", "NAME=1x3x8x8", "for tensord: a general program's input in that race",
       .values = &out->race_shapes},
      {"--json", NULL, "print the result as JSON", .flag = &out->json},
  };
  td_words words = td_parse_command_line(
      &self->arena, &(td_command_line){usage, options, TD_COUNT(options)}, argc, argv);
  bool needs_model = !out->described_target && !out->list_passes && !out->config;
  if (out->configured_model && !out->config) td_exit_usage("--model needs --config");
  if (words.count != needs_model) td_exit_usage(needs_model ? "give one model" : "give no model");
  if (needs_model) out->source.model = words.items[0];
  if (state && !td_streq(state, "auto")) td_exit_usage("--state can only be auto");
  out->source.is_decoder = state;
  read_copies(self, &copies);
  check_pass_options(passes, level);
  if (out->only_general && (out->omits_general || out->shapes.count || out->values.count))
    td_exit_usage("--only-general cannot go with --no-general, --shape or --value");
  if (tune) read_tuning_options(self, tune);
  if (race) out->race_threads = read_threads(race);
  check_quantizing_options(out);
  if (!td_find_stage(out->emit)) td_exit_usage("--emit cannot be \"%s\"", out->emit);
  if (td_streq(out->emit, "graph-json") && !out->output)
    td_exit_usage("--emit graph-json needs -o NAME.json");
}

int main(int argc, char **argv) {
  td_text log = {0};
  td_compilation self = {.passes.log = &log};
  read_settings(&self, argc, argv);
  td_status status = run(&self);
  td_report_faulty_file(&self);
  fputs(td_text_string(&log), stderr);
  fputs(td_text_string(&self.printed), stdout);
  td_text_free(&log);
  td_compilation_release(&self);
  return td_exit_status(status);
}

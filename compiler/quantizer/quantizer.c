#include "compiler/quantizer/quantizer.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "compiler/driver/programs.h"
#include "compiler/frontends/graph_json.h"
#include "compiler/frontends/noise.h"
#include "compiler/quantizer/calibrate.h"
#include "compiler/quantizer/convert.h"
#include "compiler/quantizer/progress.h"
#include "compiler/quantizer/summary.h"
#include "compiler/quantizer/vta.h"

// Calibration can take minutes, so this is asked before it.
static td_status check_destination(td_compilation *self, const char *path) {
  const td_source_files *files = &self->import.description.files;
  struct stat there, own;
  if (access(td_path_folder(&self->arena, path), W_OK))
    return td_fail_errno("cannot write %s", path);
  for (size_t i = 0; i < files->count && stat(path, &there) == 0; i++)
    if (stat(td_source_path(&self->arena, &self->settings.source, &files->items[i]), &own) == 0 &&
        own.st_dev == there.st_dev && own.st_ino == there.st_ino)
      return td_fail(TD_INVALID, "%s is a file of the float model: give -o another name", path);
  return TD_OK;
}

// Up to where batch norms are part of the weights, and nothing yet depends on a target.
static td_status trace_float_model(td_compilation *self, const td_tensor *signature) {
  td_graph *graph = &self->graph;
  graph->has_no_steps = true;
  TD_TRY(td_compilation_trace(self, signature));
  TD_TRY(td_import_problems(&self->import));
  td_seed_from_inputs(graph);
  TD_TRY(td_graph_take_error(graph));
  TD_TRY(td_check_fits_graph_json(graph));
  return td_run_passes(graph,
                       &(td_pass_options){TD_MAX_OPT_LEVEL, .last_pass = "fold-scales-forward"});
}

static td_status quantize(td_compilation *self, const td_words *kept_in_float,
                          td_summary *summary) {
  const td_samples *samples = summary->samples;
  TD_TRY(td_suggest_shapes(self, trace_float_model(self, samples->signature)));
  td_graph reference = td_graph_copy(&self->graph);
  bool is_for_vta = td_target_has_key(&self->target, "vta");
  if (is_for_vta) td_averages_as_layers(&self->graph);
  td_int8_plan plan;
  TD_TRY(td_plan_quantization(&self->graph, is_for_vta, kept_in_float, &plan));
  TD_TRY(td_calibrate(&plan, &self->host, samples));
  td_graph int8 = td_int8_graph(&plan);
  TD_TRY(td_measure_losses(&plan, &reference, &int8, &self->host, samples, &summary->losses));
  TD_TRY(td_write_graph_json(&int8, summary->path, summary->params_path));
  summary->plan = &plan;
  if (!self->settings.json) td_print_summary(summary, &self->printed);
  else {
    td_json_finish(&self->printed, td_summary_to_json(summary), false);
    td_text_puts(&self->printed, "\n");
  }
  return TD_OK;
}

td_status td_quantize(td_compilation *self, const td_signatures *given, const char *folder,
                      const td_words *kept_in_float) {
  const td_settings *settings = &self->settings;
  if (given->count > 1)
    return td_fail(TD_INVALID, "graph JSON holds one shape for each input: give one --shape each");
  td_tensor *signature = settings->shapes.count || settings->values.count
                             ? (td_tensor *)given->items[0]
                             : td_general_signature(&self->arena, &self->import.description);
  td_samples samples;
  td_summary summary = {settings->output,
                        td_path_with_ending(&self->arena, settings->output, ".params"),
                        .samples = &samples};
  TD_TRY(check_destination(self, summary.path));
  TD_TRY(check_destination(self, summary.params_path));
  td_status status = td_samples_open(self, folder, signature, &samples);
  if (!status) status = quantize(self, kept_in_float, &summary);
  td_hide_progress();
  td_samples_release(&samples);
  return status;
}

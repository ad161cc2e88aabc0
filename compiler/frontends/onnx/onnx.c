#include "compiler/frontends/onnx/onnx.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "compiler/frontends/onnx/ml/outputs.h"
#include "compiler/frontends/onnx/rehearsal.h"
#include "compiler/frontends/onnx/survey.h"
#include "compiler/frontends/onnx/trace.h"

// Protobuf has no signature, but writers put the IR version, field 1, first.
static bool recognises(td_bytes file) {
  return file.data[0] == 0x08 && (file.size < 2 || file.data[1] < 0x40);
}

// Otherwise a model could have any file that the daemon can read served as an output.
static bool stays_in_folder(const char *path) {
  if (!*path || *path == '/') return false;
  for (const char *part = path; *part; part += strspn(part, "/")) {
    size_t size = strcspn(part, "/");
    if (size == 2 && td_starts_with(part, "..")) return false;
    part += size;
  }
  return true;
}

static td_status attach_external_data(td_import *import, td_map *files, td_onnx_tensor *tensor) {
  td_bytes *file = td_map_get_name(files, tensor->location);
  if (!stays_in_folder(tensor->location))
    return td_fail(TD_INVALID, "its external data, \"%s\", must lie within the model's folder",
                   tensor->location);
  td_status status = TD_OK;
  if (!file) {
    td_map_put_name(import->arena, files, tensor->location, file = TD_NEW(import->arena, td_bytes));
    status = td_import_read(import, TD_FILE_EXTERNAL, tensor->location, file);
  }
  if (!status) status = td_onnx_attach_data(tensor, *file);
  if (status) import->faulty_file = tensor->location;
  return status;
}

static td_status describe(td_import *import) {
  td_onnx_model *model = import->model = TD_NEW(import->arena, td_onnx_model);
  TD_TRY(td_onnx_parse(import->arena, import->file, model));
  // A model of other domains' operators may not name the default one.
  if (!model->opset) model->opset = TD_ONNX_LAST_OPSET;
  if (model->opset > TD_ONNX_LAST_OPSET)
    td_log(TD_LOG_WARNING,
           "%s: opset %" PRId64
           " is newer than tensord knows: its operators are read as in opset %d",
           import->source.model, model->opset, TD_ONNX_LAST_OPSET);
  td_map files = {0};
  for (size_t i = 0; i < model->external.count; i++)
    TD_TRY(td_context(attach_external_data(import, &files, model->external.items[i]),
                      "tensor \"%s\"", model->external.items[i]->value.name));
  td_ml_adapt_outputs(import, &model->graph);
  TD_TRY(td_onnx_survey(import, model));
  td_onnx_settle_deciding_inputs(import);
  // Such a model should fail as it loads, and not at its first request.
  if (model->opset > TD_ONNX_LAST_OPSET) td_onnx_rehearse(import);
  td_onnx_find_output_types(import);
  return TD_OK;
}

const td_frontend td_onnx_frontend = {"onnx", recognises, describe, td_onnx_trace,
                                      td_onnx_rehearse};

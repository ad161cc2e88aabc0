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
  if (!status) status = td_onnx_attach_data(import->arena, tensor, *file);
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

// 0 unless the node's input is a constant of one element.
static double scalar_input(const td_onnx_graph *graph, const td_onnx_node *node, size_t position) {
  const td_onnx_tensor *found = NULL;
  if (position >= node->inputs.count) return 0;
  const char *name = node->inputs.items[position];
  for (size_t i = 0; i < graph->initializers.count; i++)
    if (td_streq(graph->initializers.items[i]->value.name, name))
      found = graph->initializers.items[i];
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const td_onnx_node *maker = &graph->nodes.items[i];
    const td_onnx_attr *value = td_onnx_attr_in(&maker->attrs, "value");
    if (td_streq(maker->op, "Constant") && value && maker->outputs.count &&
        td_streq(maker->outputs.items[0], name))
      found = value->tensor;
  }
  if (!found || found->problem || !found->value.data || td_shape_elements(&found->value.shape) != 1)
    return 0;
  return td_scalar_to_real(found->value.type,
                           td_load_scalar(found->value.type, found->value.data, 0));
}

// A port's own type says nothing, but the node at that edge of the model does.
static td_quantization quantization(const td_import *import, const char *port) {
  const td_onnx_graph *graph = &((const td_onnx_model *)import->model)->graph;
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const td_onnx_node *node = &graph->nodes.items[i];
    if (!node->inputs.count || !node->outputs.count) continue;
    bool is_layer = td_streq(node->op, "QLinearConv") || td_streq(node->op, "QLinearMatMul"),
         reads = td_streq(node->inputs.items[0], port) &&
                 (is_layer || td_streq(node->op, "DequantizeLinear")),
         writes = td_streq(node->outputs.items[0], port) &&
                  (is_layer || td_streq(node->op, "QuantizeLinear"));
    size_t position = writes && is_layer ? 6 : 1;
    double scale = reads || writes ? scalar_input(graph, node, position) : 0;
    if (scale > 0)
      return (td_quantization){scale, (int64_t)scalar_input(graph, node, position + 1)};
  }
  return (td_quantization){0};
}

static const char *metadata(const td_import *import, const char *key) {
  return td_map_get_name(&((const td_onnx_model *)import->model)->metadata, key);
}

const td_frontend td_onnx_frontend = {"onnx",           recognises,   describe, td_onnx_trace,
                                      td_onnx_rehearse, quantization, metadata};

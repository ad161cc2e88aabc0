#include "compiler/frontends/frontend.h"

#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "compiler/frontends/caches.h"
#include "compiler/frontends/graph_json.h"
#include "compiler/frontends/mxnet/mxnet.h"
#include "compiler/frontends/mxnet/params.h"
#include "compiler/frontends/onnx/onnx.h"
#include "compiler/frontends/relay/relay.h"
#include "compiler/frontends/tflite/tflite.h"
#include "graph-runtime/bundle.h"
#include "graph-runtime/params.h"
#include "graph-runtime/stand_ins.h"
#include "graph-runtime/tvm/deployment.h"
#include "jit/bundle_description.h"
#include "jit/decoder.h"

enum { MAX_PROBLEMS_IN_A_MESSAGE = 8 };

static const td_frontend *const frontends[] = {&td_tflite_frontend, &td_mxnet_frontend,
                                               &td_graph_json_frontend, &td_relay_frontend,
                                               &td_onnx_frontend};

td_status td_import_read(td_import *import, td_file_role role, const char *name, td_bytes *out) {
  td_source_file file = {role, name};
  const char *path = td_source_path(import->arena, &import->source, &file);
  TD_TRY(td_read_file(import->arena, path, out));
  // Raw weights may well be zeros, or none at all.
  if (role != TD_FILE_EXTERNAL)
    TD_TRY(td_context(td_refuse_stand_in_or_blank(*out), "loading %s", path));
  else if (out->size) TD_TRY(td_context(td_refuse_stand_in(*out), "%s", path));
  file.digest = td_digest_of(out->data, out->size);
  TD_PUSH(import->arena, &import->description.files, file);
  return TD_OK;
}

static td_status describe(td_import *import) {
  if (td_is_bundle(import->file))
    return td_describe_bundle(import->arena, import->file, &import->description);
  if (td_is_tvm_container(import->file))
    return td_fail(TD_INVALID, "it is a library or an archive: if TVM built it, it is already "
                               "compiled, and tensord serves it as it is");
  if (td_is_params_file(import->file))
    return td_fail(TD_INVALID, "it is a params file, which has only weights: name the graph JSON");
  if (td_is_mxnet_params(import->file))
    return td_fail(TD_INVALID, "it is an MXNet params file, which has only weights: name the "
                               "NAME-symbol.json that export writes");
  if (import->file.size >= 8 && memcmp(import->file.data + 4, "ORTM", 4) == 0)
    return td_fail(TD_UNSUPPORTED, "it is in ONNX Runtime's own format, which is not supported: "
                                   "use the ONNX file that it was made from");
  for (size_t i = 0; i < TD_COUNT(frontends); i++) {
    if (!frontends[i]->recognises(import->file)) continue;
    import->frontend = frontends[i];
    import->description.format = frontends[i]->format;
    return frontends[i]->describe(import);
  }
  return td_fail(
      TD_UNSUPPORTED,
      "it is not a model in a known format (ONNX, TFLite, MXNet, graph JSON, Relay text)");
}

td_status td_import_open(td_arena *arena, const td_source *source, td_import *out) {
  *out = (td_import){arena, .source = *source};
  TD_TRY(td_import_read(out, TD_FILE_MODEL, NULL, &out->file));
  return td_context(describe(out), "loading %s", source->model);
}

// Tiles are chosen for these: one sample, which is a picture or else a sequence.
static int64_t likely_extent(const td_port *port, int rank, int axis) {
  enum { SEQUENCE_LENGTH = 64, PICTURE_SIDE = 512 };
  if (port->moved_axis) return axis ? 1 : SEQUENCE_LENGTH;
  if (port->usual.rank == rank && port->usual.dims[axis] > 1) return port->usual.dims[axis];
  return axis == 0 && rank > 1 ? 1 : rank == 4 ? PICTURE_SIDE : SEQUENCE_LENGTH;
}

// Each free dimension is a symbol of its own, whatever the file calls it: exporters reuse names
// carelessly, and the operators' guards join those that must be equal.
td_value td_import_input(td_graph *graph, const td_port *port, const td_tensor *input) {
  td_dims shape = td_dims_of(input->shape);
  for (int i = 0; i < shape.rank; i++)
    if (input->shape.dims[i] == TD_FREE_DIM)
      shape.dims[i] = td_input_symbol(td_symbols_in(graph), input->name, graph->inputs.count, i,
                                      likely_extent(port, shape.rank, i));
  td_value value = td_input(graph, input->name, input->type, shape);
  bool is_known = td_dims_are_fixed(&shape) &&
                  ((port->decides_shapes && input->data) || td_dims_are_empty(&shape));
  return is_known ? td_literal(graph, input) : value;
}

td_status td_import_trace(td_import *import, const td_tensor *inputs, td_graph *graph) {
  if (!import->frontend)
    return td_fail(TD_INVALID, "loading %s: it is a bundle, and so already compiled",
                   import->source.model);
  const td_ports *ports = &import->description.inputs;
  td_value *values = TD_NEW_ARRAY(import->arena, td_value, ports->count);
  for (size_t i = 0; i < ports->count; i++)
    values[i] = td_import_input(graph, &ports->items[i], &inputs[i]);
  if (td_is_decoder(&import->description)) td_load_caches(graph, &import->description, values);
  td_status status = td_graph_take_error(graph);
  if (!status) status = import->frontend->trace(import, values, graph);
  if (!status && !import->problems.count && graph->is_decoder) {
    td_store_caches(graph, &import->description, inputs);
    status = td_graph_take_error(graph);
  }
  if (graph->symbols) graph->symbols->is_sealed = true;
  return td_context(status, "loading %s", import->source.model);
}

td_quantization td_import_quantization(const td_import *import, const char *port) {
  const td_frontend *frontend = import->frontend;
  return frontend && frontend->quantization ? frontend->quantization(import, port)
                                            : (td_quantization){0};
}

const char *td_import_metadata(const td_import *import, const char *key) {
  const td_frontend *frontend = import->frontend;
  return frontend && frontend->metadata ? frontend->metadata(import, key) : NULL;
}

bool td_import_note(td_import *import, td_status status) {
  if (!status) return false;
  bool listed = false;
  for (size_t i = 0; i < import->problems.count && !listed; i++)
    listed = td_streq(import->problems.items[i], td_status_message(status));
  if (!listed)
    TD_PUSH(import->arena, &import->problems,
            td_arena_strdup(import->arena, td_status_message(status)));
  td_status_free(status);
  return true;
}

td_status td_import_problems(const td_import *import) {
  const td_words *problems = &import->problems;
  if (!problems->count) return TD_OK;
  td_text all = {0};
  for (size_t i = 0; i < problems->count && i < MAX_PROBLEMS_IN_A_MESSAGE; i++)
    td_text_printf(&all, "%s%s", i ? "; " : "", problems->items[i]);
  if (problems->count > MAX_PROBLEMS_IN_A_MESSAGE)
    td_text_printf(&all, "; and %zu more, which tensorc --check lists",
                   problems->count - MAX_PROBLEMS_IN_A_MESSAGE);
  td_status status = td_fail(TD_UNSUPPORTED, "loading %s: %s", import->source.model, all.data);
  td_text_free(&all);
  return status;
}

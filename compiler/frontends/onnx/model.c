// The field numbers are those of onnx.proto.
#include "compiler/frontends/onnx/model.h"

#include "compiler/frontends/onnx/order.h"
#include "compiler/frontends/onnx/protobuf.h"

typedef struct {
  td_arena *arena;
  td_onnx_model *model;
  size_t records, items;
  int depth;
} reader;

// A message that is being read into a record.
typedef struct {
  reader *file;
  td_arena *arena;
  td_field_handler handler;
  void *record;
} parser;

// Two bytes of the file can ask for a record a hundred times that size.
static td_status count_record(reader *file) {
  return ++file->records <= TD_ONNX_MAX_RECORDS
             ? TD_OK
             : td_fail(TD_EXHAUSTED, "it has over %d nodes, names and attributes",
                       TD_ONNX_MAX_RECORDS);
}

// The lists of a forest have millions.
static td_status count_item(reader *file) {
  return ++file->items <= TD_ONNX_MAX_ITEMS
             ? TD_OK
             : td_fail(TD_EXHAUSTED, "its attributes have over %d items", TD_ONNX_MAX_ITEMS);
}

static td_status counted_field(const td_field *field, void *context) {
  const parser *self = context;
  TD_TRY(count_record(self->file));
  return self->handler(field, context);
}

static td_status parse(const parser *outer, td_bytes message, td_field_handler handler,
                       void *record) {
  return td_for_each_field(message, counted_field,
                           &(parser){outer->file, outer->arena, handler, record});
}

static const char *text_of(const parser *self, const td_field *field) {
  return td_protobuf_text(self->arena, field->bytes);
}

static const char *domain_of(const parser *self, const td_field *field) {
  const char *domain = text_of(self, field);
  return td_streq(domain, "ai.onnx") ? "" : domain;
}

static td_status parse_tensor(const parser *self, td_bytes message, td_onnx_tensor **out) {
  *out = TD_NEW(self->arena, td_onnx_tensor);
  TD_TRY(td_onnx_parse_tensor(self->arena, message, *out));
  if ((*out)->location) TD_PUSH(self->arena, &self->file->model->external, *out);
  return TD_OK;
}

static td_status sparse_tensor_field(const td_field *field, void *context) {
  const parser *self = context;
  td_onnx_tensor *sparse = self->record;
  if (field->number == 1) return parse_tensor(self, field->bytes, &sparse->entries);
  if (field->number == 2) return parse_tensor(self, field->bytes, &sparse->positions);
  td_bytes dims = field->bytes;
  for (uint64_t dim; field->number == 3 && dims.size;) {
    TD_TRY(td_read_varint(&dims, &dim));
    TD_TRY(td_shape_append(&sparse->value.shape, (int64_t)dim));
  }
  return TD_OK;
}

static td_status parse_sparse_tensor(const parser *self, td_bytes message, td_onnx_tensor **out) {
  td_onnx_tensor *sparse = *out = TD_NEW(self->arena, td_onnx_tensor);
  TD_TRY(parse(self, message, sparse_tensor_field, sparse));
  if (!sparse->entries || !sparse->positions)
    return td_fail(TD_MALFORMED, "a sparse tensor lacks its values or its indices");
  sparse->value.name = sparse->entries->value.name;
  sparse->bits = sparse->entries->bits;
  sparse->problem =
      sparse->entries->problem ? sparse->entries->problem : sparse->positions->problem;
  return td_context(td_check_size(TD_U8, &sparse->value.shape), "tensor \"%s\"",
                    sparse->value.name);
}

static td_status append_ints(const parser *self, td_bytes bytes, td_onnx_attr *attr) {
  for (uint64_t value; bytes.size;) {
    TD_TRY(count_item(self->file));
    TD_TRY(td_read_varint(&bytes, &value));
    TD_PUSH(self->arena, &attr->ints, (int64_t)value);
  }
  return TD_OK;
}

static td_status append_floats(const parser *self, td_bytes bytes, td_onnx_attr *attr) {
  for (float value; bytes.size;) {
    TD_TRY(count_item(self->file));
    TD_TRY(TD_READ(&bytes, &value));
    TD_PUSH(self->arena, &attr->reals, value);
  }
  return TD_OK;
}

static td_status graph_field(const td_field *field, void *context);

static td_status parse_subgraph(const parser *self, td_bytes message, td_onnx_graph **out) {
  if (++self->file->depth > TD_ONNX_MAX_NESTING)
    return td_fail(TD_EXHAUSTED, "its graphs are nested over %d deep", TD_ONNX_MAX_NESTING);
  *out = TD_NEW(self->arena, td_onnx_graph);
  TD_TRY(parse(self, message, graph_field, *out));
  self->file->depth--;
  return TD_OK;
}

static td_status attr_field(const td_field *field, void *context) {
  const parser *self = context;
  td_onnx_attr *attr = self->record;
  if (field->number < 7 || field->number > 9) TD_TRY(count_record(self->file));
  switch (field->number) {
  case 1: attr->name = text_of(self, field); break;
  case 2: attr->real = td_load_scalar(TD_F32, &field->value, 0).real; break;
  case 3: attr->integer = (int64_t)field->value; break;
  case 4: attr->text = text_of(self, field); break;
  case 5: return parse_tensor(self, field->bytes, &attr->tensor);
  case 6: return parse_subgraph(self, field->bytes, &attr->graph);
  case 7: return append_floats(self, field->bytes, attr);
  case 8: return append_ints(self, field->bytes, attr);
  case 9: TD_PUSH(self->arena, &attr->texts, text_of(self, field)); return count_item(self->file);
  case 20: attr->kind = (int64_t)field->value; break;
  case 21: attr->reference = field->bytes.size ? text_of(self, field) : NULL; break;
  case 22: return parse_sparse_tensor(self, field->bytes, &attr->tensor);
  default: break;
  }
  return TD_OK;
}

static td_status append_attr(const parser *self, td_bytes message, td_onnx_attrs *attrs) {
  enum { MAX_ATTRS = 256 }; // they are searched by name
  if (attrs->count == MAX_ATTRS)
    return td_fail(TD_EXHAUSTED, "a node has over %d attributes", MAX_ATTRS);
  TD_PUSH(self->arena, attrs, (td_onnx_attr){"", .text = ""});
  return td_for_each_field(
      message, attr_field,
      &(parser){self->file, self->arena, .record = &attrs->items[attrs->count - 1]});
}

static td_status node_field(const td_field *field, void *context) {
  const parser *self = context;
  td_onnx_node *node = self->record;
  switch (field->number) {
  case 1: TD_PUSH(self->arena, &node->inputs, text_of(self, field)); break;
  case 2: TD_PUSH(self->arena, &node->outputs, text_of(self, field)); break;
  case 3: node->name = text_of(self, field); break;
  case 4: node->op = text_of(self, field); break;
  case 5: return append_attr(self, field->bytes, &node->attrs);
  case 7: node->domain = domain_of(self, field); break;
  case 8: node->overload = text_of(self, field); break;
  default: break;
  }
  return TD_OK;
}

static td_status append_node(const parser *self, td_bytes message, td_onnx_graph *graph) {
  TD_PUSH(self->arena, &graph->nodes, (td_onnx_node){"", "", "", ""});
  return parse(self, message, node_field, &graph->nodes.items[graph->nodes.count - 1]);
}

static td_status dimension_field(const td_field *field, void *dim) {
  if (field->number == 1 && (int64_t)field->value >= 0) *(int64_t *)dim = (int64_t)field->value;
  return TD_OK;
}

static td_status shape_field(const td_field *field, void *context) {
  td_shape *shape = context;
  int64_t dim = TD_FREE_DIM;
  if (field->number != 1) return TD_OK;
  if (shape->rank == TD_MAX_RANK)
    return td_fail(TD_UNSUPPORTED, "a tensor can have at most %d dimensions", TD_MAX_RANK);
  TD_TRY(td_for_each_field(field->bytes, dimension_field, &dim));
  return td_shape_append(shape, dim);
}

static td_status tensor_type_field(const td_field *field, void *context) {
  td_port *port = context;
  if (field->number == 1 && field->value)
    return td_onnx_dtype((int64_t)field->value, &port->tensor.type);
  if (field->number != 2) return TD_OK;
  port->any_rank = false;
  return td_for_each_field(field->bytes, shape_field, &port->tensor.shape);
}

static td_status type_field(const td_field *field, void *port) {
  enum { TENSOR = 1, DENOTATION = 6 };
  if (field->number == TENSOR) return td_for_each_field(field->bytes, tensor_type_field, port);
  return field->number == DENOTATION
             ? TD_OK
             : td_fail(TD_UNSUPPORTED,
                       "only tensors are supported, not sequences, maps or optionals");
}

static td_status value_info_field(const td_field *field, void *context) {
  const parser *self = context;
  td_onnx_port *value = self->record;
  if (field->number == 1) value->port.tensor.name = text_of(self, field);
  td_status status =
      field->number == 2 ? td_for_each_field(field->bytes, type_field, &value->port) : TD_OK;
  if (!status || td_status_code(status) != TD_UNSUPPORTED) return status;
  value->problem = td_arena_strdup(self->arena, td_status_message(status));
  td_status_free(status);
  return TD_OK;
}

static td_status append_port(const parser *self, td_bytes message, td_onnx_ports *ports) {
  td_onnx_port value = {{.tensor.name = "", .any_rank = true}};
  TD_TRY(parse(self, message, value_info_field, &value));
  value.is_untyped = !value.problem && !value.port.tensor.type.bits;
  if (value.is_untyped) value.port.tensor.type = TD_F32;
  if (value.problem) value.port = (td_port){{value.port.tensor.name, TD_F32}};
  TD_PUSH(self->arena, ports, value);
  return TD_OK;
}

static td_status graph_field(const td_field *field, void *context) {
  const parser *self = context;
  td_onnx_graph *graph = self->record;
  td_onnx_tensor *tensor;
  switch (field->number) {
  case 1: return append_node(self, field->bytes, graph);
  case 5:
  case 15:
    TD_TRY((field->number == 5 ? parse_tensor : parse_sparse_tensor)(self, field->bytes, &tensor));
    TD_PUSH(self->arena, &graph->initializers, tensor);
    return TD_OK;
  case 11: return append_port(self, field->bytes, &graph->inputs);
  case 12: return append_port(self, field->bytes, &graph->outputs);
  default: return TD_OK;
  }
}

typedef struct {
  const char *domain;
  int64_t version;
} opset;

static td_status opset_field(const td_field *field, void *context) {
  const parser *self = context;
  opset *set = self->record;
  if (field->number == 1) set->domain = domain_of(self, field);
  if (field->number == 2) set->version = (int64_t)field->value;
  return TD_OK;
}

static td_status parse_opset(const parser *self, td_bytes message, int64_t *default_version) {
  opset set = {""};
  TD_TRY(parse(self, message, opset_field, &set));
  if (!*set.domain) *default_version = set.version;
  return TD_OK;
}

static td_status function_field(const td_field *field, void *context) {
  const parser *self = context;
  td_onnx_function *function = self->record;
  td_onnx_ports *ports = field->number == 4 ? &function->body.inputs : &function->body.outputs;
  switch (field->number) {
  case 1: function->name = text_of(self, field); break;
  case 4:
  case 5: TD_PUSH(self->arena, ports, (td_onnx_port){{.tensor.name = text_of(self, field)}}); break;
  case 7: return append_node(self, field->bytes, &function->body);
  case 9: return parse_opset(self, field->bytes, &function->opset);
  case 10: function->domain = domain_of(self, field); break;
  case 11: return append_attr(self, field->bytes, &function->defaults);
  case 13: function->overload = text_of(self, field); break;
  default: break;
  }
  return TD_OK;
}

static const char *function_key(td_arena *arena, const char *domain, const char *name,
                                const char *overload) {
  return td_arena_printf(arena, "%s\n%s\n%s", domain, name, overload);
}

static td_status parse_function(const parser *self, td_bytes message, td_onnx_model *model) {
  td_onnx_function *function = TD_NEW(self->arena, td_onnx_function);
  *function = (td_onnx_function){"", "", ""};
  TD_TRY(parse(self, message, function_field, function));
  td_onnx_sort_nodes(&function->body);
  td_map_put_name(self->arena, &model->functions,
                  function_key(self->arena, function->domain, function->name, function->overload),
                  function);
  return TD_OK;
}

static td_status entry_field(const td_field *field, void *context) {
  const parser *self = context;
  const char **key_and_value = self->record;
  if (field->number == 1 || field->number == 2)
    key_and_value[field->number - 1] = text_of(self, field);
  return TD_OK;
}

static td_status parse_metadata(const parser *self, td_bytes message, td_onnx_model *model) {
  const char *key_and_value[] = {"", ""};
  TD_TRY(parse(self, message, entry_field, key_and_value));
  td_map_put_name(self->arena, &model->metadata, key_and_value[0], key_and_value[1]);
  return TD_OK;
}

static td_status model_field(const td_field *field, void *context) {
  const parser *self = context;
  td_onnx_model *model = self->record;
  switch (field->number) {
  case 7: return parse(self, field->bytes, graph_field, &model->graph);
  case 8: return parse_opset(self, field->bytes, &model->opset);
  case 14: return parse_metadata(self, field->bytes, model);
  case 25: return parse_function(self, field->bytes, model);
  default: return TD_OK;
  }
}

static td_status note_opset_field(const td_field *field, void *found) {
  *(bool *)found |= field->number == 8;
  return TD_OK;
}

td_status td_onnx_parse(td_arena *arena, td_bytes file, td_onnx_model *out) {
  *out = (td_onnx_model){0};
  // Writers put the opsets after the graph, so a file that was cut anywhere fails here.
  bool names_opset = false;
  TD_TRY(td_context(td_for_each_field(file, note_opset_field, &names_opset),
                    "the ONNX file is incomplete, perhaps half copied"));
  if (!names_opset)
    return td_fail(TD_MALFORMED,
                   "the ONNX file is truncated, perhaps half copied: it names no opset");
  TD_TRY(parse(&(parser){&(reader){arena, out}, arena}, file, model_field, out));
  td_onnx_sort_nodes(&out->graph);
  return out->graph.outputs.count ? TD_OK
                                  : td_fail(TD_MALFORMED, "damaged: it has no graph with outputs");
}

const td_onnx_function *td_onnx_function_of(const td_onnx_model *model, const td_onnx_node *node) {
  if (!model->functions.count) return NULL;
  td_arena scratch = {0};
  const td_onnx_function *function = td_map_get_name(
      &model->functions, function_key(&scratch, node->domain, node->op, node->overload));
  td_arena_release(&scratch);
  return function;
}

td_onnx_attr *td_onnx_attr_in(const td_onnx_attrs *attrs, const char *name) {
  for (size_t i = 0; i < attrs->count; i++)
    if (td_streq(attrs->items[i].name, name)) return &attrs->items[i];
  return NULL;
}

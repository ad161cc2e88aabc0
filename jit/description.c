#include "jit/description.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "jit/decoder.h"
#include "jit/pictures.h"

static const char *const role_names[] = {[TD_FILE_MODEL] = "model",
                                         [TD_FILE_PARAMS] = "params",
                                         [TD_FILE_LIBRARY] = "library",
                                         [TD_FILE_EXTERNAL] = "external"};

td_tensor td_port_tensor(const td_port *port) {
  return (td_tensor){port->tensor.name, port->tensor.type,
                     port->any_rank ? TD_SHAPE(TD_FREE_DIM) : port->tensor.shape};
}

td_tensor td_port_usual_tensor(const td_port *port) {
  td_tensor tensor = td_port_tensor(port);
  if (port->usual.rank) tensor.shape = port->usual;
  return tensor;
}

static td_tensor general_tensor(const td_port *port) {
  td_tensor tensor = td_port_tensor(port);
  if (port->takes_any_batch) tensor.shape.dims[0] = TD_FREE_DIM;
  return tensor;
}

td_status td_find_port(const td_ports *ports, const char *role, const char *name, size_t *out) {
  for (*out = 0; *out < ports->count; ++*out)
    if (td_streq(ports->items[*out].tensor.name, name)) return TD_OK;
  td_text known = {0};
  for (size_t i = 0; i < ports->count; i++)
    td_text_printf(&known, "%s\"%s\"", i ? ", " : "; it has ", ports->items[i].tensor.name);
  td_status status =
      td_fail(TD_INVALID, "the model has no %s \"%s\"%s", role, name, td_text_string(&known));
  td_text_free(&known);
  return status;
}

td_status td_port_check_shape(const td_port *port, const td_shape *shape) {
  td_shape taken = general_tensor(port).shape;
  if (port->any_rank || td_shape_matches(&taken, shape))
    return td_check_size(port->tensor.type, shape);
  return td_fail(TD_INVALID, "its shape is %s, but the model takes %s", td_shape_format(shape).text,
                 td_shape_format(&port->tensor.shape).text);
}

const td_file_digest *td_find_file(const td_file_digests *files, const char *path) {
  for (size_t i = 0; i < files->count; i++)
    if (td_streq(files->items[i].path, path)) return &files->items[i];
  return NULL;
}

td_file_digests td_file_digests_copy(td_arena *arena, const td_file_digests *files) {
  td_file_digests copy = {0};
  for (size_t i = 0; i < files->count; i++)
    TD_PUSH(arena, &copy,
            (td_file_digest){td_arena_strdup(arena, files->items[i].path), files->items[i].digest});
  return copy;
}

const char *td_locate(td_arena *arena, const td_copies *copies, const char *path) {
  const td_file_digest *file = td_find_file(&copies->files, path);
  if (file && file->descriptor) return td_arena_printf(arena, "/proc/self/fd/%d", file->descriptor);
  if (!file || !copies->folder) return path;
  const char *copy = td_path_join(arena, copies->folder, file->digest.hex);
  return access(copy, F_OK) == 0 ? copy : path;
}

td_words td_usual_params_paths(td_arena *arena, const char *model) {
  td_words paths = {0};
  TD_PUSH(arena, &paths, td_path_with_ending(arena, model, ".params"));
  const char *dash = strrchr(model, '-');
  if (dash && td_streq(dash, "-symbol.json"))
    TD_PUSH(arena, &paths, td_arena_printf(arena, "%.*s-0000.params", (int)(dash - model), model));
  return paths;
}

static bool is_present(const td_source *source, const char *path) {
  return source->copies.files.count ? td_find_file(&source->copies.files, path) != NULL
                                    : access(path, F_OK) == 0;
}

static const char *usual_params_path(td_arena *arena, const td_source *source) {
  td_words paths = td_usual_params_paths(arena, source->model);
  size_t i = 0;
  while (i + 1 < paths.count && !is_present(source, paths.items[i])) i++;
  return paths.items[i];
}

const char *td_source_original(td_arena *arena, const td_source *source,
                               const td_source_file *file) {
  if (file->role == TD_FILE_MODEL) return source->model;
  if (file->role == TD_FILE_LIBRARY) return source->library;
  if (file->role == TD_FILE_EXTERNAL)
    return td_path_join(arena, td_path_folder(arena, source->model), file->name);
  return source->params ? source->params : usual_params_path(arena, source);
}

const char *td_source_path(td_arena *arena, const td_source *source, const td_source_file *file) {
  return td_locate(arena, &source->copies, td_source_original(arena, source, file));
}

bool td_source_has_params(td_arena *arena, const td_source *source) {
  return source->params || is_present(source, usual_params_path(arena, source));
}

td_digest td_source_digest(const td_source_files *files) {
  td_text all = {0};
  for (size_t i = 0; i < files->count; i++) td_text_puts(&all, files->items[i].digest.hex);
  td_digest digest = td_digest_of(all.data, all.size);
  td_text_free(&all);
  return digest;
}

static bool all_are_fixed(const td_ports *inputs, td_tensor (*tensor_of)(const td_port *)) {
  for (size_t i = 0; i < inputs->count; i++) {
    td_tensor tensor = tensor_of(&inputs->items[i]);
    if (inputs->items[i].decides_shapes || !td_shape_is_static(&tensor.shape)) return false;
  }
  return true;
}

bool td_description_is_static(const td_description *description) {
  return all_are_fixed(&description->inputs, td_port_tensor);
}

bool td_description_has_usual_shapes(const td_description *description) {
  return all_are_fixed(&description->inputs, td_port_usual_tensor);
}

td_tensor *td_general_signature(td_arena *arena, const td_description *description) {
  td_tensor *inputs = TD_NEW_ARRAY(arena, td_tensor, description->inputs.count);
  for (size_t i = 0; i < description->inputs.count; i++)
    inputs[i] = general_tensor(&description->inputs.items[i]);
  int branch = td_is_decoder(description) ? td_find_role(description, TD_BRANCH) : -1;
  if (branch >= 0) inputs[branch].data = td_branch_value(true);
  return inputs;
}

size_t td_freedom_of(const td_description *description, const td_tensor *signature) {
  size_t freedom = 0;
  for (size_t i = 0; i < description->inputs.count; i++) {
    freedom += description->inputs.items[i].decides_shapes && !signature[i].data;
    for (int axis = 0; axis < signature[i].shape.rank; axis++)
      freedom += signature[i].shape.dims[axis] == TD_FREE_DIM;
  }
  return freedom;
}

bool td_is_general_signature(const td_description *description, const td_tensor *signature) {
  td_arena arena = {0};
  bool is_general = td_freedom_of(description, signature) &&
                    td_signatures_are_equal(signature, td_general_signature(&arena, description),
                                            description->inputs.count);
  td_arena_release(&arena);
  return is_general;
}

static void add_state(cJSON *json, const td_port *port) {
  td_text hex = {0};
  for (size_t i = 0; i < port->initial.size; i++)
    td_text_printf(&hex, "%02x", port->initial.data[i]);
  td_json_add_string(json, "fed_by", port->fed_by);
  td_json_add_string(json, "initial", td_text_string(&hex));
  if (port->is_optional_state) cJSON_AddTrueToObject(json, "optional");
  td_text_free(&hex);
}

static void add_ports(cJSON *json, const char *key, const td_ports *ports) {
  cJSON *list = cJSON_AddArrayToObject(json, key);
  for (size_t i = 0; i < ports->count; i++) {
    cJSON *port = td_json_new_tensor_info(&ports->items[i].tensor);
    if (ports->items[i].any_rank) cJSON_AddTrueToObject(port, "any_rank");
    if (ports->items[i].decides_shapes) cJSON_AddTrueToObject(port, "decides_shapes");
    if (ports->items[i].may_decide) cJSON_AddTrueToObject(port, "may_decide");
    if (ports->items[i].takes_any_batch) cJSON_AddTrueToObject(port, "takes_any_batch");
    if (ports->items[i].usual.rank)
      cJSON_AddItemToObject(port, "usual_shape", td_json_new_shape(&ports->items[i].usual));
    if (ports->items[i].moved_axis) td_json_add_int(port, "moved_axis", ports->items[i].moved_axis);
    if (ports->items[i].fed_by) add_state(port, &ports->items[i]);
    cJSON_AddItemToArray(list, port);
  }
}

cJSON *td_description_to_json(const td_description *description) {
  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, "format", description->format);
  if (description->target) td_json_add_string(json, "target", description->target);
  add_ports(json, "inputs", &description->inputs);
  add_ports(json, "outputs", &description->outputs);
  cJSON *programs = description->programs.count ? cJSON_AddArrayToObject(json, "programs") : NULL;
  for (size_t i = 0; i < description->programs.count; i++)
    cJSON_AddItemToArray(
        programs, td_signature_to_json(description->programs.items[i], description->inputs.count));
  const td_description *for_pictures =
      description->for_pictures ? description->for_pictures : description;
  if (for_pictures->pictures)
    cJSON_AddItemToObject(json, "pictures", td_picture_facts_to_json(for_pictures->pictures));
  cJSON *files = cJSON_AddArrayToObject(json, "files");
  for (size_t i = 0; i < description->files.count; i++) {
    const td_source_file *file = &description->files.items[i];
    cJSON *item = td_json_append_object(files);
    td_json_add_string(item, "role", role_names[file->role]);
    if (file->name) td_json_add_string(item, "name", file->name);
    td_json_add_string(item, "digest", file->digest.hex);
  }
  return json;
}

static td_status read_state(td_arena *arena, const cJSON *json, td_port *port) {
  static const char digits[] = "0123456789abcdef";
  const char *hex;
  TD_TRY(td_json_string(json, "fed_by", &port->fed_by));
  TD_TRY(td_json_string(json, "initial", &hex));
  port->fed_by = td_arena_strdup(arena, port->fed_by);
  port->is_optional_state = cJSON_IsTrue(td_json_find(json, "optional"));
  size_t length = strspn(hex, digits);
  if (hex[length] || length % 2) return td_fail(TD_MALFORMED, "\"initial\" must be hexadecimal");
  uint8_t *bytes = TD_NEW_ARRAY(arena, uint8_t, length / 2);
  for (size_t i = 0; i < length; i++)
    bytes[i / 2] = (uint8_t)(bytes[i / 2] << 4 | (strchr(digits, hex[i]) - digits));
  port->initial = (td_bytes){bytes, length / 2};
  return TD_OK;
}

static td_status read_moved_axis(const cJSON *json, td_port *port) {
  int64_t axis;
  TD_TRY(td_json_int(json, "moved_axis", &axis));
  if (axis < 0 || axis >= port->tensor.shape.rank)
    return td_fail(TD_MALFORMED, "\"moved_axis\" is out of range");
  port->moved_axis = (int)axis;
  return TD_OK;
}

static td_status read_ports(td_arena *arena, const cJSON *json, const char *key, td_ports *out) {
  const cJSON *list, *item;
  TD_TRY(td_json_array(json, key, &list));
  cJSON_ArrayForEach (item, list) {
    td_port port = {.any_rank = cJSON_IsTrue(td_json_find(item, "any_rank")),
                    .decides_shapes = cJSON_IsTrue(td_json_find(item, "decides_shapes")),
                    .may_decide = cJSON_IsTrue(td_json_find(item, "may_decide")),
                    .takes_any_batch = cJSON_IsTrue(td_json_find(item, "takes_any_batch"))};
    TD_TRY(td_json_as_tensor_info(arena, item, &port.tensor));
    const cJSON *usual = td_json_find(item, "usual_shape");
    if (usual) TD_TRY(td_json_as_shape(usual, &port.usual));
    if (td_json_find(item, "moved_axis")) TD_TRY(read_moved_axis(item, &port));
    if (td_json_find(item, "fed_by")) TD_TRY(read_state(arena, item, &port));
    TD_PUSH(arena, out, port);
  }
  return TD_OK;
}

static td_status read_file_record(td_arena *arena, const cJSON *json, td_source_files *out) {
  const char *role, *digest, *name = "";
  TD_TRY(td_json_string(json, "role", &role));
  TD_TRY(td_json_string(json, "digest", &digest));
  td_source_file file = {TD_FILE_MODEL};
  while (file.role < TD_FILE_EXTERNAL && !td_streq(role_names[file.role], role)) file.role++;
  if (file.role == TD_FILE_EXTERNAL) TD_TRY(td_json_string(json, "name", &name));
  if (!td_digest_parse(digest, &file.digest))
    return td_fail(TD_MALFORMED, "\"%s\" is not a digest", digest);
  file.name = td_arena_strdup(arena, name);
  TD_PUSH(arena, out, file);
  return TD_OK;
}

td_status td_description_from_json(td_arena *arena, const cJSON *json, td_description *out) {
  const cJSON *files, *file;
  TD_TRY(td_json_string(json, "format", &out->format));
  out->format = td_arena_strdup(arena, out->format);
  TD_TRY(read_ports(arena, json, "inputs", &out->inputs));
  TD_TRY(read_ports(arena, json, "outputs", &out->outputs));
  const cJSON *pictures = td_json_find(json, "pictures");
  if (pictures) TD_TRY(td_picture_facts_read(arena, pictures, &out->pictures));
  TD_TRY(td_json_array(json, "files", &files));
  cJSON_ArrayForEach (file, files) TD_TRY(read_file_record(arena, file, &out->files));
  return out->files.count ? TD_OK : td_fail(TD_MALFORMED, "a description lists no files");
}

td_status td_description_parse(td_arena *arena, td_bytes text, td_description *out) {
  *out = (td_description){0};
  cJSON *json;
  TD_TRY(td_json_parse(text, &json));
  td_status status = td_description_from_json(arena, json, out);
  cJSON_Delete(json);
  return status;
}

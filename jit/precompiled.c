#include "jit/precompiled.h"

#include <unistd.h>

#include "base/file.h"
#include "graph-runtime/stand_ins.h"
#include "jit/bundle_description.h"
#include "jit/bundle_program.h"
#include "jit/tvm_program.h"

static const char tvm_format[] = "tvm";

static td_status read_source_file(td_arena *arena, const td_source *source, td_file_role role,
                                  td_source_files *files, td_bytes *out) {
  td_source_file file = {role};
  const char *path = td_source_path(arena, source, &file);
  TD_TRY(td_read_file(arena, path, out));
  file.digest = td_digest_of(out->data, out->size);
  TD_PUSH(arena, files, file);
  td_status status = td_refuse_stand_in_or_blank(*out);
  return role == TD_FILE_MODEL ? status : td_context(status, "%s", path);
}

static td_status gather_deployment(td_arena *arena, const td_source *source, td_source_files *files,
                                   td_deployment *out) {
  td_bytes model, file;
  TD_TRY(read_source_file(arena, source, TD_FILE_MODEL, files, &model));
  bool stands_alone = td_is_tvm_container(model);
  if (stands_alone && source->library)
    return td_fail(TD_INVALID, "it holds its own code, so it takes no library");
  if (!stands_alone && !td_is_graph_json(model))
    return td_fail(TD_INVALID, "only a graph JSON that TVM built takes a library");
  if (stands_alone ? source->params != NULL : td_source_has_params(arena, source)) {
    TD_TRY(read_source_file(arena, source, TD_FILE_PARAMS, files, &file));
    TD_TRY(td_context(td_params_parse(arena, file, &out->weights), "the params file"));
  }
  if (stands_alone) return td_unpack_container(arena, model, out);
  out->graph = model;
  TD_TRY(read_source_file(arena, source, TD_FILE_LIBRARY, files, &file));
  return td_context(td_unpack_container(arena, file, out), "%s", source->library);
}

static void add_port(td_arena *arena, td_ports *ports, td_tensor tensor) {
  tensor.name = td_arena_strdup(arena, tensor.name);
  TD_PUSH(arena, ports, (td_port){tensor});
}

static td_status describe_deployment(td_arena *arena, td_arena *scratch, const td_source *source,
                                     td_description *out) {
  td_deployment deployment = {0};
  td_program *program = NULL;
  TD_TRY(gather_deployment(scratch, source, &out->files, &deployment));
  TD_TRY(td_tvm_program_load(scratch, &deployment, &(td_program_options){0}, &program));
  const td_tensors *inputs = &program->inputs, *outputs = &program->outputs;
  for (size_t i = 0; i < inputs->count; i++) add_port(arena, &out->inputs, inputs->items[i]);
  for (size_t i = 0; i < outputs->count; i++) add_port(arena, &out->outputs, outputs->items[i]);
  out->format = tvm_format;
  td_program_free(program);
  return TD_OK;
}

static td_status describe_bundle_file(td_arena *arena, td_arena *scratch, const td_source *source,
                                      td_description *out) {
  td_bytes file;
  TD_TRY(read_source_file(scratch, source, TD_FILE_MODEL, &out->files, &file));
  return td_describe_bundle(arena, file, out);
}

static td_status read_start(const char *path, uint8_t *buffer, td_bytes *out) {
  int fd;
  uint64_t size;
  TD_TRY(td_open_file(path, &fd, &size));
  *out = (td_bytes){buffer, size < TD_ARCHIVE_BLOCK ? (size_t)size : TD_ARCHIVE_BLOCK};
  td_status status = td_read_at(fd, 0, buffer, out->size);
  close(fd);
  return status;
}

td_status td_describe_precompiled(td_arena *arena, const td_source *source, bool *found,
                                  td_description *out) {
  uint8_t buffer[TD_ARCHIVE_BLOCK];
  td_bytes start = {0};
  TD_TRY(read_start(td_locate(arena, &source->copies, source->model), buffer, &start));
  bool is_bundle = td_is_bundle(start) && !source->library;
  if (!(*found = is_bundle || source->library || td_is_tvm_container(start))) return TD_OK;
  td_arena scratch = {0};
  td_status status =
      (is_bundle ? describe_bundle_file : describe_deployment)(arena, &scratch, source, out);
  out->files.items =
      td_arena_copy(arena, out->files.items, out->files.count * sizeof(td_source_file));
  out->files.capacity = 0;
  td_arena_release(&scratch);
  return td_context(status, "loading %s", source->model);
}

bool td_is_precompiled(const td_description *description) {
  return td_streq(description->format, TD_BUNDLE_FORMAT) ||
         td_streq(description->format, tvm_format);
}

static td_status check_unchanged(const td_source_files *files, const td_description *description) {
  if (td_digest_equal(td_source_digest(files), td_source_digest(&description->files))) return TD_OK;
  return td_fail(TD_UNAVAILABLE, "it changed while it was in use");
}

static td_status load_deployment(td_arena *arena, const td_source *source,
                                 const td_description *description,
                                 const td_program_options *options, td_program **out) {
  td_source_files files = {0};
  td_deployment deployment = {0};
  TD_TRY(gather_deployment(arena, source, &files, &deployment));
  TD_TRY(check_unchanged(&files, description));
  return td_tvm_program_load(arena, &deployment, options, out);
}

// A bundle's programs share its file, which the store keeps as if it were one weight.
static td_status hold_file(const td_source *source, const td_description *description,
                           td_weight_hold *hold, td_bytes *out) {
  td_section wanted = {TD_SECTION_WEIGHT, TD_BUNDLE_FORMAT, {NULL, description->bundle_bytes}};
  if (!td_weights_find(hold, &wanted)) {
    td_arena arena = {0};
    td_source_files files = {0};
    td_status status = read_source_file(&arena, source, TD_FILE_MODEL, &files, &wanted.bytes);
    if (!status) status = check_unchanged(&files, description);
    if (!status) td_weights_add(hold, &arena, td_arena_copy(&arena, &wanted, sizeof wanted), 1);
    td_arena_release(&arena);
    TD_TRY(status);
  }
  *out = wanted.bytes;
  return TD_OK;
}

static td_status find_program(const td_description *description, const td_tensor *signature,
                              size_t *out) {
  const td_signatures *programs = &description->programs;
  size_t count = description->inputs.count;
  for (*out = 0; *out < programs->count; ++*out)
    if (td_signatures_are_equal(programs->items[*out], signature, count)) return TD_OK;
  return td_fail(TD_INVALID, "it has no such program");
}

static td_status load_from_bundle(td_arena *arena, const td_source *source,
                                  const td_description *description, const td_tensor *signature,
                                  td_weight_store *store, const td_program_options *options,
                                  td_program **out) {
  size_t index;
  td_bytes file;
  td_bundle whole;
  td_weight_hold hold = {store, td_source_digest(&description->files)};
  TD_TRY(find_program(description, signature, &index));
  TD_TRY(hold_file(source, description, &hold, &file));
  td_status status = td_bundle_parse(arena, file, &whole);
  if (status) {
    td_weights_release(&hold);
    return status;
  }
  td_bundle program = td_bundle_program(arena, &whole, description->first_program + index);
  return td_program_link(arena, &program, hold, options, out);
}

td_status td_load_precompiled(const td_source *source, const td_description *description,
                              const td_tensor *signature, td_weight_store *store,
                              td_device_set *devices, td_program **out) {
  td_arena arena = {0};
  td_program_options options = {devices, {source->vta}};
  td_status status =
      description->programs.count
          ? load_from_bundle(&arena, source, description, signature, store, &options, out)
          : load_deployment(&arena, source, description, &options, out);
  td_arena_release(&arena);
  return td_context(status, "loading %s", source->model);
}

// For the formats that come with a params file, which the input may have at its end.
#pragma once

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "compiler/frontends/frontend.h"
#include "tests/fuzz/graph.h"

#define TVM_PARAMS_MAGIC UINT64_C(0xF7E58D4F05049CB7)

static inline const char *as_file(td_arena *arena, td_bytes contents, int *fd) {
  if (td_memory_file("input", fd) || td_write_all(*fd, contents.data, contents.size)) abort();
  return td_arena_printf(arena, "/proc/self/fd/%d", *fd);
}

static inline td_status open_and_trace(td_arena *arena, const td_source *source) {
  td_import import;
  TD_TRY(td_import_open(arena, source, &import));
  const td_ports *ports = &import.description.inputs;
  td_tensor *inputs = TD_NEW_ARRAY(arena, td_tensor, ports->count);
  for (size_t i = 0; i < ports->count; i++) {
    inputs[i] = td_port_tensor(&ports->items[i]);
    for (int axis = 0; axis < inputs[i].shape.rank; axis++)
      if (inputs[i].shape.dims[axis] == TD_FREE_DIM) inputs[i].shape.dims[axis] = 2;
    TD_TRY(td_check_size(inputs[i].type, &inputs[i].shape));
  }
  td_graph graph = td_fuzzed_graph(arena);
  return td_import_trace(&import, inputs, &graph);
}

static inline void fuzz_frontend(const td_frontend *frontend, uint64_t params_magic,
                                 const uint8_t *data, size_t size) {
  td_arena arena = {0};
  const uint8_t *params = memmem(data, size, &params_magic, sizeof params_magic);
  size_t length = params ? (size_t)(params - data) : size;
  td_bytes text = {(const uint8_t *)td_arena_strndup(&arena, (const char *)data, length), length};
  if (frontend->recognises(text)) {
    int model_fd, params_fd;
    td_source source = {as_file(&arena, text, &model_fd),
                        as_file(&arena, (td_bytes){params, size - length}, &params_fd)};
    if (!params) source.params = NULL;
    td_status_free(open_and_trace(&arena, &source));
    close(model_fd);
    close(params_fd);
  }
  td_arena_release(&arena);
}

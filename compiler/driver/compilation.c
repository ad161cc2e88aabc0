#include "compiler/driver/compilation.h"

#include "compiler/frontends/caches.h"
#include "compiler/pictures/wrapper.h"

td_status td_compilation_wrap(td_compilation *self, const char *pictures) {
  td_picture_config settings;
  TD_TRY(td_context(td_picture_config_parse(&self->arena, pictures, &settings), "--pictures"));
  // Its weights are then packed as those of the model's own program are.
  self->passes.has_fixed_layers = td_description_is_static(&self->import.description);
  return td_wrap_for_pictures(&self->import, &settings, self->settings.labels, self->graph.folder);
}

td_status td_compilation_open(td_compilation *self) {
  td_cache cache = {self->settings.cache_folder};
  self->passes.target = &self->target;
  TD_TRY(td_host_init(&self->host, &self->arena, cache));
  self->kernels = (td_kernel_cache){&self->arena, &self->target, cache};
  self->graph = (td_graph){&self->arena, td_host_folder(&self->host)};
  TD_TRY(td_import_open(&self->arena, &self->settings.source, &self->import));
  if (self->settings.source.is_decoder)
    TD_TRY(td_context(td_import_as_decoder(&self->import, self->graph.folder), "state: auto"));
  const char *pictures = self->settings.source.pictures;
  return pictures ? td_compilation_wrap(self, pictures) : TD_OK;
}

td_status td_compilation_branch(const td_compilation *self, td_compilation *out) {
  *out =
      (td_compilation){.settings = self->settings, .passes = self->passes, .target = self->target};
  TD_TRY(td_compilation_open(out));
  if (td_digest_equal(td_source_digest(&out->import.description.files),
                      td_source_digest(&self->import.description.files)))
    return TD_OK;
  return td_fail(TD_UNAVAILABLE, "%s changed while it was compiled", self->settings.source.model);
}

static bool frees_only_batch(const td_ports *inputs) {
  for (size_t i = 0; i < inputs->count; i++) {
    const td_shape *shape = &inputs->items[i].tensor.shape;
    if (inputs->items[i].any_rank) return false;
    for (int axis = 1; axis < shape->rank; axis++)
      if (shape->dims[axis] == TD_FREE_DIM) return false;
  }
  return true;
}

td_status td_compilation_trace(td_compilation *self, const td_tensor *inputs) {
  const td_ports *ports = &self->import.description.inputs;
  self->inputs = inputs;
  self->passes.frees_only_batch =
      frees_only_batch(&td_unwrapped_description(&self->import)->inputs);
  for (size_t i = 0; i < ports->count && self->import.frontend; i++)
    if (ports->items[i].any_rank && !td_shape_is_static(&inputs[i].shape))
      return td_fail(TD_UNSUPPORTED, "the model does not say how many dimensions input \"%s\" has",
                     inputs[i].name);
  return td_import_trace(&self->import, inputs, &self->graph);
}

size_t td_kernels_compiled(const td_compilation *self) {
  return self->kernels.compiled + self->host.kernels.compiled;
}

void td_compilation_release(td_compilation *self) {
  td_text_free(&self->printed);
  td_kernel_cache_release(&self->kernels);
  td_host_release(&self->host);
  td_arena_release(&self->arena);
}

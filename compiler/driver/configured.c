#include "compiler/driver/configured.h"

#include <inttypes.h>

#include "config/config.h"
#include "config/labels.h"

static td_status find_entry(td_arena *arena, const td_model_configs *models, const char *name,
                            const td_model_config **out) {
  if (!name && models->count == 1) name = models->items[0].name;
  *out = name ? td_find_model_config(models, name) : NULL;
  if (*out) return TD_OK;
  const char *known = "";
  for (size_t i = 0; i < models->count; i++)
    known =
        td_arena_printf(arena, "%s%s\"%s\"", known, i ? ", " : "; it has ", models->items[i].name);
  return name ? td_fail(TD_NOT_FOUND, "it has no model \"%s\"%s", name, known)
              : td_fail(TD_INVALID, "choose a model with --model%s", known);
}

static void add_shapes(td_arena *arena, const td_shape_sets *sets, td_words *out) {
  for (size_t i = 0; i < sets->count; i++)
    for (size_t j = 0; j < sets->items[i].count; j++) {
      const td_tensor *input = &sets->items[i].items[j];
      const char *word = td_arena_printf(arena, "%s=", input->name);
      for (int axis = 0; axis < input->shape.rank; axis++)
        word =
            td_arena_printf(arena, "%s%s%" PRId64, word, axis ? "x" : "", input->shape.dims[axis]);
      TD_PUSH(arena, out, word);
    }
}

td_status td_apply_model_entry(td_compilation *self, const char *config_path, const char *name) {
  td_arena *arena = &self->arena;
  td_settings *out = &self->settings;
  td_config config = td_config_defaults();
  const td_model_config *entry;
  TD_TRY(td_config_read(arena, config_path, &config));
  TD_TRY(td_context(find_entry(arena, &config.models, name, &entry), "%s", config_path));
  out->source.model = entry->path;
  out->source.vta.config = config.vta.config;
  if (!out->source.params) out->source.params = entry->params;
  if (!out->source.precision) out->source.precision = entry->precision;
  if (!out->target && !td_streq(entry->target, "auto")) out->target = entry->target;
  if (!out->output && td_streq(out->emit, "bundle"))
    out->output = td_arena_printf(arena, "%s.bundle", entry->name);
  out->source.is_decoder |= entry->is_decoder;
  self->passes.forbids_fallback |= !entry->fallback;
  if (!out->shapes.count && !out->only_general) add_shapes(arena, &entry->shapes, &out->shapes);
  if (!entry->pictures) return TD_OK;

  td_words labels = {0};
  if (entry->labels) TD_TRY(td_read_labels(arena, entry->labels, &labels));
  td_picture_config pictures = td_pictures_to_compile(entry, labels.count);
  out->added_pictures = td_picture_config_print(arena, &pictures);
  out->labels = td_place_numbered_labels(arena, labels);
  return TD_OK;
}

#include "compiler/quantizer/summary.h"

#include "base/json.h"

enum { LAYERS_SHOWN = 5 };

static const char *plural(size_t count) { return count == 1 ? "" : "s"; }

static void print_inputs(const td_samples *samples, td_text *out) {
  for (size_t i = 0; i < samples->ports->count; i++) {
    const td_port *port = &samples->ports->items[i];
    if (port->any_rank || !td_shape_equal(&port->tensor.shape, &samples->signature[i].shape))
      td_text_printf(out, "Input \"%s\" is now fixed at %s\n", port->tensor.name,
                     td_shape_format(&samples->signature[i].shape).text);
  }
  const td_picture_config *image = samples->image;
  if (image)
    td_text_printf(out,
                   "Pictures were prepared with fit: %s, channels: %s, scale: %g, "
                   "mean: [%g, %g, %g], std: [%g, %g, %g]\n",
                   image->fit, image->channels, image->scale, image->mean[0], image->mean[1],
                   image->mean[2], image->std[0], image->std[1], image->std[2]);
}

static void print_losses(const td_loss_list *losses, size_t most, td_text *out) {
  for (size_t i = 0; i < losses->count && i < most; i++)
    td_text_printf(out, "%8.3g%%  %s%s\n", 100 * losses->items[i].error, losses->items[i].name,
                   losses->items[i].is_share ? " (the share of its elements that differ)" : "");
}

void td_print_summary(const td_summary *self, td_text *out) {
  size_t layers = self->plan->layers.count, samples = self->samples->files.count;
  td_text_printf(out, "%s and %s: %zu layer%s in int8%s, from %zu sample%s\n", self->path,
                 self->params_path, layers, plural(layers),
                 self->plan->is_for_vta ? " for VTA" : "", samples, plural(samples));
  for (size_t i = 0; i < self->plan->kept.count; i++)
    td_text_printf(out, "Kept in float: %s\n", self->plan->kept.items[i]);
  print_inputs(self->samples, out);
  td_text_puts(out, "\nEach output's error against the float model, on those samples:\n");
  print_losses(&self->losses.outputs, SIZE_MAX, out);
  td_text_puts(out, "\nThe layers that lose most, by the error with only that one in int8:\n");
  print_losses(&self->losses.layers, LAYERS_SHOWN, out);
  td_text_puts(out, "--keep-float LAYER leaves one in float.\n");
}

static void add_losses(cJSON *object, const char *key, const td_loss_list *losses) {
  cJSON *list = cJSON_AddArrayToObject(object, key);
  for (size_t i = 0; i < losses->count; i++) {
    cJSON *item = cJSON_CreateObject();
    td_json_add_string(item, "name", losses->items[i].name);
    cJSON_AddNumberToObject(item, "error", losses->items[i].error);
    cJSON_AddItemToArray(list, item);
  }
}

cJSON *td_summary_to_json(const td_summary *self) {
  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, "graph", self->path);
  td_json_add_string(json, "params", self->params_path);
  td_json_add_int(json, "samples", (int64_t)self->samples->files.count);
  add_losses(json, "outputs", &self->losses.outputs);
  add_losses(json, "layers", &self->losses.layers);
  cJSON *kept = cJSON_AddArrayToObject(json, "kept_in_float");
  for (size_t i = 0; i < self->plan->kept.count; i++)
    cJSON_AddItemToArray(kept, td_json_new_string(self->plan->kept.items[i]));
  return json;
}

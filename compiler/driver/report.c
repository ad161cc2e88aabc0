#include "compiler/driver/report.h"

#include "jit/pictures.h"

static void print_json(td_compilation *self, cJSON *json) {
  td_json_finish(&self->printed, json, true);
  td_text_puts(&self->printed, "\n");
}

static void print_ports(td_text *out, const char *role, const td_ports *ports) {
  for (size_t i = 0; i < ports->count; i++) {
    const td_port *port = &ports->items[i];
    td_text_printf(out, "%s %s: %s%s%s\n", role, port->tensor.name,
                   td_dtype_name(port->tensor.type),
                   port->any_rank ? "[...]" : td_shape_format(&port->tensor.shape).text,
                   port->decides_shapes ? ", whose values decide shapes" : "");
  }
}

void td_report_model(td_compilation *self) {
  const td_description *description = &self->import.description;
  if (self->settings.json) {
    print_json(self, td_description_to_json(description));
    return;
  }
  td_text_printf(&self->printed, "format: %s\n", description->format);
  if (description->target) td_text_printf(&self->printed, "target: %s\n", description->target);
  print_ports(&self->printed, "input ", &description->inputs);
  print_ports(&self->printed, "output", &description->outputs);
  for (size_t i = 0; i < description->programs.count; i++) {
    td_text_puts(&self->printed, "program: ");
    td_signature_print(description->programs.items[i], description->inputs.count, &self->printed);
    td_text_puts(&self->printed, "\n");
  }
  if (description->for_pictures)
    td_text_printf(
        &self->printed, "pictures: %s\n",
        td_picture_config_print(&self->arena, &description->for_pictures->pictures->settings));
}

void td_report_faulty_file(td_compilation *self) {
  if (!self->settings.json || !self->settings.describe || !self->import.faulty_file) return;
  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, "faulty_file", self->import.faulty_file);
  print_json(self, json);
}

td_status td_report_problems(td_compilation *self) {
  const td_words *problems = &self->import.problems;
  if (self->settings.json) {
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; i < problems->count; i++)
      cJSON_AddItemToArray(list, td_json_new_string(problems->items[i]));
    print_json(self, list);
  }
  for (size_t i = 0; i < problems->count && !self->settings.json; i++)
    td_text_printf(&self->printed, "%s\n", problems->items[i]);
  if (problems->count)
    return td_fail(TD_UNSUPPORTED, "%s cannot be compiled", self->settings.source.model);
  if (!self->settings.json)
    td_text_printf(&self->printed, "%s is supported\n", self->settings.source.model);
  return TD_OK;
}

td_status td_report_target(td_compilation *self, const char *text) {
  td_target_spec spec;
  TD_TRY(td_spec_parse(&self->arena, text, &spec));
  print_json(self, td_spec_to_json(&spec));
  return TD_OK;
}

void td_report_passes(td_compilation *self) {
  cJSON *list = self->settings.json ? cJSON_CreateArray() : NULL;
  const td_pass_info *pass;
  for (size_t i = 0; (pass = td_pass_at(i)); i++) {
    if (!list) {
      td_text_printf(&self->printed, "%-24s from level %d\n", pass->name, pass->opt_level);
      continue;
    }
    cJSON *row = td_json_append_object(list);
    td_json_add_string(row, "name", pass->name);
    td_json_add_int(row, "opt_level", pass->opt_level);
  }
  if (list) print_json(self, list);
}

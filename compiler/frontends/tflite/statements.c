#include "compiler/frontends/tflite/statements.h"

#include "base/memory.h"
#include "base/text.h"

static const char *text_option(const td_tflite_node *node, const char *name) {
  const td_attr *option = td_find_attr(&node->options, name);
  return option ? option->text : "";
}

const char *td_tflite_variable_name(td_arena *arena, const td_tflite_node *node) {
  const char *container = text_option(node, "container"), *name = text_option(node, "shared_name");
  return td_arena_printf(arena, "%s%s%s", container, *container ? "/" : "",
                         *name ? name : "variable");
}

static const char *variable_of(td_tflite_tracer *self, const td_tflite_node *node) {
  const char *name =
      node->inputs.items[0] ? td_map_get(&self->handles, node->inputs.items[0]) : NULL;
  if (!name) td_graph_fail(self->graph, TD_INVALID, "its first input is no variable's handle");
  return name;
}

static bool open_variable(td_tflite_tracer *self, const td_tflite_node *node, td_value *outputs) {
  (void)outputs;
  td_map_put(self->graph->arena, &self->handles, node->outputs.items[0],
             td_tflite_variable_name(self->graph->arena, node));
  return true;
}

static bool read_variable(td_tflite_tracer *self, const td_tflite_node *node, td_value *outputs) {
  const char *name = variable_of(self, node);
  if (name && !(outputs[0] = td_map_get_name(&self->variables, name)))
    td_graph_fail(self->graph, TD_INVALID, "the variable \"%s\" has no value yet", name);
  return true;
}

void td_tflite_check_state_may_change(const td_tflite_tracer *tracer) {
  if (tracer->depth)
    td_graph_fail(tracer->graph, TD_UNSUPPORTED,
                  "changing state inside a composite, a branch or a loop is not supported");
}

static bool assign_variable(td_tflite_tracer *self, const td_tflite_node *node, td_value *outputs) {
  (void)outputs;
  const char *name = variable_of(self, node);
  td_value value = NULL;
  td_tflite_check_state_may_change(self);
  if (node->inputs.items[1] && !td_tflite_read_input(self, node->inputs.items[1], &value))
    return false;
  if (name && value) td_map_put_name(self->graph->arena, &self->variables, name, value);
  return true;
}

static const td_tflite_statement statements[] = {
    {"ASSIGN_VARIABLE", 2, 0, assign_variable},
    {"CALL_ONCE", 0, 0, NULL}, // it gave the variables their first values when the model was read
    {"READ_VARIABLE", 1, 1, read_variable},
    {"VAR_HANDLE", 0, 1, open_variable},
};

const td_tflite_statement *td_tflite_find_statement(const char *name) {
  for (size_t i = 0; i < TD_COUNT(statements); i++)
    if (td_streq(statements[i].name, name)) return &statements[i];
  return NULL;
}

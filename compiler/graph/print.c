#include "compiler/graph/print.h"

#include <string.h>

#include "compiler/graph/function.h"
#include "compiler/graph/steps.h"

typedef struct {
  td_text *out;
  td_arena arena;
  td_map labels;
  size_t count;
} printer;

static void print_attrs(printer *self, td_value node) {
  for (size_t i = 0; i < node->attrs.count; i++) {
    const td_attr *attr = &node->attrs.items[i];
    const char *quote = attr->text && strchr(attr->text, ' ') ? "\"" : "";
    td_text_printf(self->out, "%s%s=%s", i || node->inputs.count ? ", " : "", attr->name,
                   attr->count == 1 ? quote : "[");
    for (size_t j = 0; j < attr->count; j++)
      td_text_printf(self->out, "%s%s", j ? ", " : "", td_attr_item_text(&self->arena, attr, j));
    td_text_puts(self->out, attr->count == 1 ? quote : "]");
  }
}

static void print_literal(printer *self, td_value node) {
  td_text_puts(self->out, "constant");
  if (td_dims_are_single(&node->shape))
    td_text_printf(self->out, " %.9g",
                   td_scalar_to_real(node->type, td_load_scalar(node->type, node->data, 0)));
}

static const char *label_of(const printer *self, td_value node) {
  return td_map_get(&self->labels, node);
}

static void print_node(printer *self, td_value node, int indent);

// Its parameters go by the labels of the arguments.
static void print_body(printer *self, td_value call, int indent) {
  const td_graph_function *function = td_function_of(call);
  for (size_t i = 0; i < call->inputs.count; i++)
    td_map_put(&self->arena, &self->labels, function->parameters.items[i],
               label_of(self, call->inputs.items[i]));
  td_text_puts(self->out, " {\n");
  for (size_t i = 0; i < function->body.nodes.count; i++)
    print_node(self, function->body.nodes.items[i], indent + 2);
  td_text_printf(self->out, "%*s}", indent, "");
}

static void print_outputs(printer *self, const td_graph *graph, int indent) {
  for (size_t i = 0; i < graph->outputs.count; i++) {
    const td_graph_output *output = &graph->outputs.items[i];
    td_text_printf(self->out,
                   output->role == TD_BINDING ? "%*ssize %s = %s\n" : "%*soutput \"%s\" = %s\n",
                   indent, "", output->name, label_of(self, output->value));
  }
}

static void print_control_body(printer *self, const td_graph *body, int indent) {
  td_values order = td_graph_order(body);
  td_text_puts(self->out, " {\n");
  for (size_t i = 0; i < order.count; i++) print_node(self, order.items[i], indent + 2);
  print_outputs(self, body, indent + 2);
  td_text_printf(self->out, "%*s}", indent, "");
}

// Once only, after any inputs that have not been printed.
static void print_node(printer *self, td_value node, int indent) {
  if (label_of(self, node)) return;
  for (size_t i = 0; i < node->inputs.count; i++) print_node(self, node->inputs.items[i], indent);
  td_map_put(&self->arena, &self->labels, node,
             td_arena_printf(&self->arena, "%%%zu", self->count++));
  td_text_printf(self->out, "%*s%s = ", indent, "", label_of(self, node));
  if (node->op) td_text_printf(self->out, "%s(", node->op->name);
  else if (node->data) print_literal(self, node);
  else td_text_printf(self->out, "input \"%s\"", node->name);
  for (size_t i = 0; i < node->inputs.count; i++)
    td_text_printf(self->out, "%s%s", i ? ", " : "", label_of(self, node->inputs.items[i]));
  print_attrs(self, node);
  td_text_printf(self->out, "%s: %s%s", node->op ? ")" : "", td_dtype_name(node->type),
                 td_dims_format(&node->shape).text);
  if (td_function_of(node)) print_body(self, node, indent);
  const td_control *control = td_control_of(node);
  for (size_t i = 0; control && i < control->bodies.count; i++)
    print_control_body(self, &control->bodies.items[i].graph, indent);
  td_text_puts(self->out, "\n");
}

// What a device's kernel computes from constants alone is not part of it.
static void print_constants_of(printer *self, td_value call) {
  const td_values *body = &td_function_of(call)->body.nodes;
  for (size_t i = 0; i < body->count; i++)
    for (size_t j = 0; j < body->items[i]->inputs.count; j++)
      if (body->items[i]->inputs.items[j]->is_constant)
        print_node(self, body->items[i]->inputs.items[j], 0);
}

void td_print_groups(const td_graph *graph, td_groups groups, td_text *out) {
  printer self = {out};
  td_values order = td_graph_order(graph);
  for (size_t i = 0; i < order.count; i++)
    if (!groups.count || !order.items[i]->op || order.items[i]->is_constant)
      print_node(&self, order.items[i], 0);
    else if (td_function_of(order.items[i])) print_constants_of(&self, order.items[i]);
  for (size_t i = 0; i < groups.count; i++) {
    td_text_puts(out, "kernel {\n");
    for (size_t j = 0; j < groups.items[i]->nodes.count; j++)
      print_node(&self, groups.items[i]->nodes.items[j], 2);
    td_text_puts(out, "}\n");
  }
  print_outputs(&self, graph, 0);
  td_arena_release(&self.arena);
}

void td_print_graph(const td_graph *graph, td_text *out) {
  td_print_groups(graph, (td_groups){0}, out);
}

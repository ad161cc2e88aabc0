// A whole model as C: the weights as arrays, the kernels, and one function that follows the plan.
#include "base/checked.h"
#include "base/memory.h"
#include "compiler/codegen/c_bounds.h"
#include "compiler/codegen/c_emitter.h"
#include "compiler/codegen/c_source.h"
#include "compiler/codegen/c_steps.h"
#include "graph-runtime/storage.h"

enum { ITEMS_PER_LINE = 8, WORKSPACE_ALIGNMENT = 16 };

typedef struct {
  td_arena *arena;
  const td_bundle *bundle;
  td_plan given, plan; // the latter has each tensor at its largest
  td_storages storages;
  TD_LIST(const char *) ports; // the parameters and arrays that stand for storages
  size_t scratch_start, workspace_bytes;
  td_map taken; // names of parameters and arrays
  td_text parameters, comments, weights;
} linker;

static const char *address_of(const linker *self, size_t entry) {
  const td_storage *storage = self->storages.of_entry[entry];
  size_t offset = td_entry_offset(&self->storages, entry);
  if (storage->role == TD_IN_WORKSPACE)
    return td_arena_printf(self->arena, "(void *)(memory + %zu)", offset);
  const char *base = self->ports.items[storage->port];
  return offset ? td_arena_printf(self->arena, "(void *)((char *)%s + %zu)", base, offset) : base;
}

static const char *add_parameter(linker *self, const char *role, td_tensor tensor) {
  const char *identifier =
      td_c_identifier(self->arena, td_arena_printf(self->arena, "%s_%s", role, tensor.name));
  while (td_map_get_name(&self->taken, identifier))
    identifier = td_arena_printf(self->arena, "%s_", identifier);
  td_map_put_name(self->arena, &self->taken, identifier, identifier);
  td_text_printf(&self->parameters, "\n    %s%s *%s,", td_streq(role, "input") ? "const " : "",
                 td_c_stored_type(self->arena, tensor.type), identifier);
  td_text_printf(&self->comments, "//   %s: %s%s\n", identifier, td_dtype_name(tensor.type),
                 td_shape_format(&tensor.shape).text);
  return identifier;
}

static const char *add_weight(linker *self, const td_section *section, size_t entry) {
  td_tensor tensor = td_entry_tensor(&self->plan, entry, NULL);
  td_dtype type = td_dtype_equal(tensor.type, TD_F16) ? TD_U16 : tensor.type;
  const char *name =
      td_arena_printf(self->arena, "%s_%s", td_c_identifier(self->arena, section->name),
                      td_dtype_name(tensor.type));
  if (td_map_get_name(&self->taken, name)) return name;
  td_map_put_name(self->arena, &self->taken, name, name);
  int64_t count = td_shape_elements(&tensor.shape);
  td_text_printf(&self->weights, "static const %s %s[] = {%s", td_c_stored_type(self->arena, type),
                 name, count ? "" : "0");
  for (int64_t i = 0; i < count;) {
    td_arena line = {0};
    td_text_puts(&self->weights, "\n ");
    for (int64_t end = td_min64(count, i + ITEMS_PER_LINE); i < end; i++)
      td_text_printf(&self->weights, " %s,",
                     td_c_literal(&line, type, td_load_scalar(type, section->bytes.data, i)));
    td_arena_release(&line);
  }
  td_text_puts(&self->weights, "\n};\n");
  return name;
}

static size_t add_port(linker *self, const char *identifier) {
  TD_PUSH(self->arena, &self->ports, identifier);
  return self->ports.count - 1;
}

static td_status bind_inputs_and_weights(linker *self) {
  for (size_t i = 0; i < self->plan.nodes.count; i++) {
    const td_plan_node *node = &self->plan.nodes.items[i];
    if (node->function) continue;
    size_t entry = node->first_output;
    const td_section *weight = td_bundle_find(self->bundle, TD_SECTION_WEIGHT, node->name);
    size_t port =
        add_port(self, weight ? add_weight(self, weight, entry)
                              : add_parameter(self, "input",
                                              td_entry_tensor(&self->plan, entry, node->name)));
    TD_TRY(td_storages_bind(&self->storages, entry, weight ? TD_IN_WEIGHT : TD_IN_INPUT, port));
  }
  return TD_OK;
}

static void bind_outputs(linker *self, td_c_steps *steps) {
  size_t count = self->plan.outputs.count;
  steps->outputs = TD_NEW_ARRAY(self->arena, const char *, count);
  steps->lengths = td_arena_alloc(self->arena, count * sizeof *steps->lengths);
  for (size_t i = 0; i < count; i++) {
    const td_plan_output *output = &self->plan.outputs.items[i];
    if (output->role == TD_HEAD_REQUIREMENT) continue;
    steps->outputs[i] =
        add_parameter(self, "output", td_entry_tensor(&self->plan, output->entry, output->name));
    if (!td_plan_has_formulas(&self->given))
      td_storages_offer_output(&self->storages, output->entry, add_port(self, steps->outputs[i]));
  }
  for (size_t i = 0; i < count; i++) {
    const td_plan_output *output = &self->plan.outputs.items[i];
    const td_shape *shape = &self->given.entries.items[output->entry].shape;
    for (int axis = 0; axis < shape->rank; axis++) {
      if (shape->dims[axis] != TD_FREE_DIM) continue;
      steps->lengths[i][axis] = add_parameter(self, "length", (td_tensor){output->name, TD_I64});
      td_text_printf(&self->comments, "//     how much of axis %d holds results\n", axis);
    }
  }
}

static td_status lay_out_workspace(linker *self) {
  TD_TRY(td_storages_lay_out(&self->storages, TD_HOST, WORKSPACE_ALIGNMENT, &self->scratch_start));
  self->workspace_bytes = self->scratch_start + 1; // an array cannot be empty
  for (size_t i = 0; i < self->plan.nodes.count; i++) {
    const td_plan_node *node = &self->plan.nodes.items[i];
    size_t end = self->scratch_start + node->scratch_bytes + node->thread_scratch_bytes;
    if (end > self->workspace_bytes) self->workspace_bytes = end;
  }
  self->workspace_bytes = (size_t)td_round_up((int64_t)self->workspace_bytes, WORKSPACE_ALIGNMENT);
  return TD_OK;
}

static td_status write_body(const linker *self, td_c_steps *steps, td_text *out) {
  steps->scratch = td_arena_printf(self->arena, "memory + %zu", self->scratch_start);
  steps->addresses = TD_NEW_ARRAY(self->arena, const char *, self->plan.entries.count);
  for (size_t i = 0; i < self->plan.entries.count; i++) steps->addresses[i] = address_of(self, i);
  // A model may have no kernel.
  td_text_puts(out, " {\n  unsigned char *memory = workspace;\n  (void)memory;\n");
  TD_TRY(td_c_write_steps(steps, out));
  td_text_puts(out, "  return NULL;\n}\n");
  return TD_OK;
}

static const char *write_header(const linker *self, const char *name, const char *signature) {
  return td_arena_printf(
      self->arena,
      "// Written by tensorc " TD_VERSION ".\n#include <stdint.h>\n\n"
      "#define %s_WORKSPACE_BYTES %zu\n\n"
      "// Returns NULL, or what is wrong with the inputs' values. Tensors are row-major and must "
      "not\n"
      "// overlap. The workspace is aligned as by malloc, and is needed only during the call.\n"
      "%s#ifdef __cplusplus\nextern \"C\"\n#endif\n%s;\n",
      td_c_macro_name(self->arena, name), self->workspace_bytes, td_text_string(&self->comments),
      signature);
}

static const char *write_source(const linker *self, const char *header, const char *signature,
                                const char *body) {
  td_text code = {0}, source = {0};
  for (size_t i = 0; i < self->bundle->sections.count; i++) {
    const td_section *section = &self->bundle->sections.items[i];
    if (section->kind != TD_SECTION_OBJECT) continue;
    td_text_puts(&code, "\n");
    td_text_append(&code, section->bytes.data, section->bytes.size);
  }
  td_text_printf(&source, "%s\n", header);
  td_c_write_preamble(td_arena_printf(self->arena, "%s%s", td_text_string(&code), body), &source);
  td_text_printf(&source, "%s\n%s\n%s%s", td_text_string(&code), td_text_string(&self->weights),
                 signature, body);
  td_text_free(&code);
  return td_arena_adopt(self->arena, source.data);
}

static td_status link_model(linker *self, const char *name, td_text *body, td_c_model *out) {
  td_arena *arena = self->arena;
  td_c_steps steps = {arena, &self->given, &self->plan};
  TD_TRY(td_plan_parse(arena,
                       td_bundle_find(self->bundle, TD_SECTION_GRAPH, TD_GRAPH_SECTION)->bytes,
                       &self->given));
  self->plan = self->given;
  if (td_plan_has_formulas(&self->given))
    TD_TRY(td_plan_at_its_largest(arena, &self->given, &self->plan));
  td_storages_size(arena, &self->plan, NULL, &self->storages);
  TD_TRY(bind_inputs_and_weights(self));
  bind_outputs(self, &steps);
  TD_TRY(lay_out_workspace(self));
  TD_TRY(write_body(self, &steps, body));
  const char *signature = td_arena_printf(arena, "const char *%s_run(%s\n    void *workspace)",
                                          name, td_text_string(&self->parameters));
  out->header = write_header(self, name, signature);
  out->source = write_source(self, out->header, signature, body->data);
  return TD_OK;
}

td_status td_c_link(td_arena *arena, const td_bundle *bundle, const char *name, td_c_model *out) {
  linker self = {arena, bundle};
  td_text body = {0};
  td_status status = link_model(&self, td_c_identifier(arena, name), &body, out);
  td_text_free(&body);
  td_text_free(&self.parameters);
  td_text_free(&self.comments);
  td_text_free(&self.weights);
  return status;
}

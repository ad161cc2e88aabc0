#include "compiler/driver/weights.h"

#include "base/text.h"
#include "compiler/graph/constants.h"
#include "compiler/loops/fingerprint.h"
#include "jit/weight_store.h"

static td_digest digest_of(const td_tensor *tensor) {
  return td_digest_of(tensor->data, td_tensor_bytes(tensor));
}

static const char *name_of(td_weight_table *self, td_digest digest) {
  return td_arena_printf(self->graph->arena, "weight_%s", digest.hex);
}

// Returns whether its section is still to be added.
static bool needs_data(td_weight_table *self, const char *name, size_t size) {
  if (td_map_get_name(&self->added, name)) return false;
  td_map_put_name(self->graph->arena, &self->added, name, name);
  for (size_t i = 0; self->held && i < self->held->count; i++) {
    if (!td_streq(self->held->items[i], name)) continue;
    TD_PUSH(self->graph->arena, &self->bundle->sections,
            (td_section){TD_SECTION_WEIGHT, name, {NULL, size}, .is_elsewhere = true});
    return false;
  }
  return true;
}

const char *td_add_weight(td_weight_table *self, const td_tensor *tensor) {
  td_section section = {
      TD_SECTION_WEIGHT, NULL, {tensor->data, td_tensor_bytes(tensor)}, digest_of(tensor)};
  section.name = name_of(self, section.digest);
  if (needs_data(self, section.name, section.bytes.size))
    TD_PUSH(self->graph->arena, &self->bundle->sections, section);
  return section.name;
}

static td_tensor tensor_of(const td_te *te) {
  td_dims shape = td_extents(te);
  return (td_tensor){NULL, td_type(te), td_shape_of(&shape), (void *)te->data};
}

// The kernel that would compute the constant, and the data that it would read.
static td_status digest_of_recipe(td_weight_table *self, td_te *constant, td_digest *out) {
  td_tes inputs;
  td_function function;
  TD_TRY(td_lower_tensor(constant, self->kernels->target, &inputs, &function));
  td_digest kernel;
  TD_TRY(td_key_of_loops(self->kernels, td_draft_fingerprint(&function), &kernel));
  td_text recipe = {0};
  td_text_puts(&recipe, kernel.hex);
  for (size_t i = 0; i < inputs.count; i++) {
    td_tensor input = tensor_of(inputs.items[i]);
    td_text_puts(&recipe, digest_of(&input).hex);
  }
  *out = td_digest_of(recipe.data, recipe.size);
  td_text_free(&recipe);
  return TD_OK;
}

td_status td_add_computed_weight(td_weight_table *self, td_te *constant, const char **name) {
  td_tensor tensor = tensor_of(constant);
  size_t size = td_tensor_bytes(&tensor);
  if (constant->data || size < TD_MIN_SHARED_WEIGHT_BYTES) {
    TD_TRY(td_compute_constant(self->graph, constant, &tensor));
    *name = td_add_weight(self, &tensor);
    return TD_OK;
  }
  td_digest recipe;
  TD_TRY(digest_of_recipe(self, constant, &recipe));
  if (!needs_data(self, *name = name_of(self, recipe), size)) return TD_OK;
  TD_TRY(td_compute_constant(self->graph, constant, &tensor));
  td_bundle_add(self->graph->arena, self->bundle, TD_SECTION_WEIGHT, *name,
                (td_bytes){tensor.data, size});
  return TD_OK;
}

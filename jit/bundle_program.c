#include "jit/bundle_program.h"

#include "graph-runtime/library.h"
#include "jit/linker.h"

typedef struct {
  td_bundle bundle;
  td_weight_hold weights;
  // The CPU's code is in one of these.
  td_linker *linker;
  td_library *library;
} linked_bundle;

static bool find_weight(void *context, const char *name, td_bytes *out) {
  const linked_bundle *self = context;
  const td_section *section = td_bundle_find(&self->bundle, TD_SECTION_WEIGHT, name);
  if (section) *out = section->bytes;
  return section;
}

static td_status find_kernel(void *context, const td_plan_node *node, td_kernel *out) {
  const linked_bundle *self = context;
  const char *function = node->function;
  if (!td_bundle_find(&self->bundle, TD_SECTION_OBJECT, function))
    return td_fail(TD_MALFORMED, "the bundle lacks the kernel %s", function);
  void *code = self->library ? td_library_find(self->library, function) : NULL;
  if (self->linker) TD_TRY(td_linker_find(self->linker, function, &code));
  if (!code) return td_fail(TD_MALFORMED, "the bundle's library lacks the kernel %s", function);
  *out = td_kernel_on_cpu(code);
  return TD_OK;
}

static td_status find_device_code(void *context, const char *function, td_bytes *out) {
  const linked_bundle *self = context;
  const td_section *section = td_bundle_find(&self->bundle, TD_SECTION_DEVICE_CODE, function);
  if (!section) return td_fail(TD_MALFORMED, "the bundle lacks the kernel %s", function);
  *out = section->bytes;
  return TD_OK;
}

static td_status link_objects(linked_bundle *self) {
  for (size_t i = 0; i < self->bundle.sections.count; i++) {
    const td_section *section = &self->bundle.sections.items[i];
    if (section->kind != TD_SECTION_OBJECT) continue;
    if (!self->linker) TD_TRY(td_linker_create(&self->linker));
    TD_TRY(td_linker_add(self->linker, section->name, section->bytes));
  }
  return TD_OK;
}

// A static program cannot load a library, and one without LLVM can do nothing else.
static td_status link_kernels(linked_bundle *self) {
  const td_section *library = td_bundle_find(&self->bundle, TD_SECTION_LIBRARY, TD_LIBRARY_SECTION);
  td_status unloaded = library ? td_library_open(library->bytes, &self->library) : TD_OK;
  td_status status = self->library ? TD_OK : link_objects(self);
  if (unloaded) status = td_context(status, "%s", td_status_message(unloaded));
  td_status_free(unloaded);
  return status;
}

static void release(void *context) {
  linked_bundle *self = context;
  td_linker_destroy(self->linker);
  td_library_close(self->library);
  td_weights_release(&self->weights);
}

static td_status prepare(td_arena *arena, linked_bundle *self, td_target *target, td_plan *plan) {
  TD_TRY(td_target_parse(arena, self->bundle.target, target));
  TD_TRY(td_target_check_host(target));
  for (size_t i = 0; i < self->bundle.sections.count; i++)
    if (!self->bundle.sections.items[i].bytes.data)
      return td_fail(
          TD_INVALID,
          "it is an entry of a cache, without its weights: make a bundle with tensorc -o");
  TD_TRY(td_bundle_plan(arena, &self->bundle, plan));
  return link_kernels(self);
}

td_status td_program_link(td_arena *arena, const td_bundle *bundle, td_weight_hold weights,
                          const td_program_options *options, td_program **out) {
  linked_bundle *self = TD_NEW(arena, linked_bundle);
  *self = (linked_bundle){*bundle, weights};
  td_target target;
  td_plan plan;
  td_status status = prepare(arena, self, &target, &plan);
  if (status) {
    release(self);
    td_arena_release(arena);
    return status;
  }
  td_resolver resolver = {self, find_weight, find_kernel, find_device_code, release};
  TD_TRY(td_program_create(arena, &plan, &resolver, &target, options, out));
  (*out)->target = self->bundle.target;
  return TD_OK;
}

td_status td_program_load(td_arena *arena, td_bytes file, const td_program_options *options,
                          td_program **out) {
  td_bundle bundle;
  td_status status = td_bundle_parse(arena, file, &bundle);
  if (!status) return td_program_link(arena, &bundle, (td_weight_hold){0}, options, out);
  td_arena_release(arena);
  return status;
}

td_status td_program_load_copy(const td_bundle *bundle, const td_program_options *options,
                               td_program **out) {
  td_arena arena = {0};
  td_bytes file;
  td_status status = td_bundle_serialise(&arena, bundle, &file);
  if (!status) return td_program_load(&arena, file, options, out);
  td_arena_release(&arena);
  return status;
}

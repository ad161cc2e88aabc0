#include "tests/unit/support/bundles.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "base/file.h"
#include "compiler/codegen/c_source.h"

const td_tensor *td_evaluate_outputs(const td_graph *graph, const td_tensor *inputs) {
  td_tensor *outputs = TD_NEW_ARRAY(td_test_arena(), td_tensor, graph->outputs.count);
  for (size_t i = 0; i < graph->outputs.count; i++)
    outputs[i] = td_evaluate_value(graph, graph->outputs.items[i].value, inputs);
  return outputs;
}

static td_tensor *room_for_outputs(const td_graph *graph) {
  td_tensor *outputs = TD_NEW_ARRAY(td_test_arena(), td_tensor, graph->outputs.count);
  for (size_t i = 0; i < graph->outputs.count; i++)
    outputs[i] = td_test_tensor(graph->outputs.items[i].value->type,
                                td_shape_of(&graph->outputs.items[i].value->shape), 0);
  return outputs;
}

static const char *test_file(const char *name) {
  return td_path_join(td_test_arena(), td_test_folder(), name);
}

const td_tensor *td_run_bundle(td_graph *graph, const td_pass_options *options,
                               const td_driver *driver, const td_tensor *inputs) {
  td_bundle bundle = td_test_bundle(graph, options, NULL);
  return td_run_assembled(&bundle, driver, inputs);
}

// Undefined behaviour traps.
static const char c_compiler[] =
    TD_C_COMPILER " -std=c11 -pedantic-errors -Wall -Werror -shared -fPIC "
                  "-fsanitize=undefined,float-cast-overflow "
                  "-fsanitize-undefined-trap-on-error";

static void *build_library(const char *source, size_t argument_count) {
  td_text text = {0};
  td_text_printf(&text, "%s#include <stdlib.h>\nconst char *entry(void **args) {\n", source);
  td_text_puts(&text, "  void *workspace = malloc(MODEL_WORKSPACE_BYTES);\n"
                      "  const char *complaint = model_run(");
  for (size_t i = 0; i < argument_count; i++) td_text_printf(&text, "args[%zu], ", i);
  td_text_puts(&text, "workspace);\n  free(workspace);\n  return complaint;\n}\n");
  ck_assert_ok(td_write_file(test_file("model.c"), td_bytes_of(text.data)));
  td_text_free(&text);
  ck_assert_int_eq(system(td_arena_printf(td_test_arena(), "%s %s -o %s -lm", c_compiler,
                                          test_file("model.c"), test_file("model.so"))),
                   0);
  void *library = dlopen(test_file("model.so"), RTLD_NOW);
  ck_assert_msg(library, "%s", dlerror());
  return library;
}

const td_tensor *td_run_as_c(td_graph *graph, int opt_level, const td_tensor *inputs) {
  td_target target;
  td_c_model model;
  // So that the C for float16 arithmetic is tested too.
  td_pass_options options = {opt_level, &target,
                             .disabled = {(const char *[]){"widen-float16"}, 1}};
  ck_assert_ok(td_target_parse(graph->arena, "c", &target));
  ck_assert_ok(td_run_passes(graph, &options));
  td_bundle bundle = td_test_bundle(graph, &options, NULL);
  ck_assert_ok(td_c_link(graph->arena, &bundle, "model", &model));

  td_tensor *outputs = room_for_outputs(graph);
  TD_LIST(void *) args = {0};
  for (size_t i = 0; i < graph->inputs.count; i++) TD_PUSH(graph->arena, &args, inputs[i].data);
  for (size_t i = 0; i < graph->outputs.count; i++) TD_PUSH(graph->arena, &args, outputs[i].data);
  void *library = build_library(model.source, args.count);
  const char *(*entry)(void **) = (const char *(*)(void **))dlsym(library, "entry");
  ck_assert_pstr_eq(entry(args.items), NULL);
  dlclose(library);
  return outputs;
}

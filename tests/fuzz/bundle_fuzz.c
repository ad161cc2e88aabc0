// The containers of compiled models, and the plan inside them. No code of theirs is run.
#include <string.h>

#include "base/memory.h"
#include "graph-runtime/bundle.h"
#include "graph-runtime/run.h"
#include "graph-runtime/tvm/deployment.h"
#include "jit/bundle_description.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_BYTES_TO_RUN = 1 << 20, MAX_ROUNDS = 20, DIGEST_OFFSET = 16, MANIFEST_OFFSET = 48 };

static bool find_weight(void *context, const char *name, td_bytes *out) {
  static const uint8_t weight[16];
  (void)context;
  *out = (td_bytes){weight, sizeof weight};
  return *name == 'p';
}

static td_status fill_last_argument(const td_kernel *kernel, const td_launch *launch) {
  const td_plan_node *node = kernel->context;
  if (node->output_count)
    memset(launch->args[launch->count - 1], 1,
           td_tensor_bytes(&launch->tensors[launch->count - 1]));
  return TD_OK;
}

static td_status find_kernel(void *context, const td_plan_node *node, td_kernel *out) {
  (void)context;
  *out = (td_kernel){fill_last_argument, .context = (void *)node};
  return TD_OK;
}

static td_tensor with_free_extents_given(td_tensor tensor) {
  for (int axis = 0; axis < tensor.shape.rank; axis++)
    if (tensor.shape.dims[axis] == TD_FREE_DIM) tensor.shape.dims[axis] = 1 + (axis == 1);
  return tensor;
}

static td_tensor *with_data(td_arena *arena, const td_tensors *described) {
  td_tensor *tensors = td_arena_copy(arena, described->items, described->count * sizeof *tensors);
  for (size_t i = 0; i < described->count; i++) {
    tensors[i] = with_free_extents_given(tensors[i]);
    tensors[i].data = td_arena_adopt(arena, td_alloc(td_tensor_bytes(&tensors[i])));
  }
  return tensors;
}

static td_status run_plan(td_arena *arena, td_bytes text) {
  static td_thread_pool *pool;
  td_plan plan;
  td_program *program = NULL;
  if (!pool) TD_TRY(td_thread_pool_create(1, &pool));
  TD_TRY(td_plan_parse(arena, text, &plan));
  for (size_t i = 0; i < plan.entries.count; i++) {
    td_tensor tensor = with_free_extents_given(td_entry_tensor(&plan, i, NULL));
    if (plan.entries.items[i].offset + td_tensor_bytes(&tensor) > MAX_BYTES_TO_RUN) return TD_OK;
  }
  for (size_t i = 0; i < plan.nodes.count; i++) {
    const td_plan_node *node = &plan.nodes.items[i];
    if (node->device || node->scratch_bytes + node->thread_scratch_bytes > MAX_BYTES_TO_RUN)
      return TD_OK;
  }
  TD_TRY(td_program_create(&(td_arena){0}, &plan, &(td_resolver){NULL, find_weight, find_kernel},
                           NULL, &(td_program_options){0}, &program));
  td_status status =
      td_run_whole(&(td_run){program, pool, arena, with_data(arena, &program->inputs),
                             .limits = {MAX_BYTES_TO_RUN, MAX_ROUNDS}});
  td_program_free(program);
  return status;
}

// Otherwise no mutation would get past the manifest's digest.
static td_bytes resealed(td_arena *arena, td_bytes file) {
  uint32_t size;
  if (file.size < MANIFEST_OFFSET) return file;
  memcpy(&size, file.data + DIGEST_OFFSET - sizeof size, sizeof size);
  if (size > file.size - MANIFEST_OFFSET) return file;
  uint8_t *copy = td_arena_copy(arena, file.data, file.size);
  memcpy(copy + DIGEST_OFFSET, td_digest_of(copy + MANIFEST_OFFSET, size).hex,
         MANIFEST_OFFSET - DIGEST_OFFSET);
  return (td_bytes){copy, file.size};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  td_arena arena = {0};
  td_bytes file = {data, size};
  td_status_free(
      td_is_bundle(file) ? td_describe_bundle(&arena, resealed(&arena, file), &(td_description){0})
      : td_is_tvm_container(file) ? td_unpack_container(&arena, file, &(td_deployment){0})
      : td_is_graph_json(file)    ? run_plan(&arena, file)
                                  : td_unpack_blob(&arena, file, &(td_deployment){0}));
  td_arena_release(&arena);
  return 0;
}

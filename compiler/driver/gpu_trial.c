#include "compiler/driver/gpu_trial.h"

#include <string.h>

#include "base/memory.h"
#include "compiler/driver/arguments.h"
#include "compiler/driver/gpu_comparison.h"
#include "compiler/driver/gpu_race.h"
#include "compiler/schedules/gpu/gpu.h"
#include "jit/decoder.h"
#include "jit/pictures.h"

// The code tells the daemon whose fault it is. It remembers the model's, and tries a GPU again.
static td_status with_code(td_code code, td_status failure) {
  td_status status = failure ? td_fail(code, "%s", td_status_message(failure)) : TD_OK;
  td_status_free(failure);
  return status;
}

static td_status open_gpu(td_device_set *devices, const td_target *target, td_device **out) {
  td_device_set_init(devices);
  return td_device_acquire(devices, td_gpu_dialect_of(target)->name, target,
                           &(td_device_settings){0}, out);
}

td_status td_find_gpu(const td_target *target) {
  td_device_set devices;
  td_device *gpu;
  TD_TRY(with_code(TD_NOT_FOUND, open_gpu(&devices, target, &gpu)));
  td_device_release(&devices, gpu);
  return TD_OK;
}

static td_status build_module(td_compilation *self, const td_bundle *bundle,
                              const td_driver *driver, void *module, td_bytes *binary) {
  for (size_t i = 0; i < bundle->sections.count; i++) {
    const td_section *section = &bundle->sections.items[i];
    if (section->kind != TD_SECTION_DEVICE_CODE) continue;
    self->kernels.compiled++;
    TD_TRY(driver->load(module, section->bytes, &(void *){NULL}));
  }
  TD_TRY(driver->link(module, (td_bytes){0}, &(size_t){0}));
  return driver->save(module, &self->arena, binary);
}

static td_status build(td_compilation *self, const td_bundle *bundle, td_bytes *binary) {
  td_device_set devices;
  td_device *gpu;
  void *module = NULL;
  TD_TRY(open_gpu(&devices, &self->target, &gpu));
  td_status status = gpu->driver->open_module(gpu->handle, &self->target, &module);
  if (!status) status = build_module(self, bundle, gpu->driver, module, binary);
  if (module) gpu->driver->close_module(module);
  td_device_release(&devices, gpu);
  return status;
}

// The target names the device and its driver's version, and kernels are named after their code.
static bool key_of_module(const td_bundle *bundle, td_digest *out) {
  td_text key = {0};
  for (size_t i = 0; i < bundle->sections.count; i++)
    if (bundle->sections.items[i].kind == TD_SECTION_DEVICE_CODE)
      td_text_puts(&key, bundle->sections.items[i].name);
  bool has_kernels = key.size;
  td_text_puts(&key, bundle->target);
  *out = td_digest_of(key.data, key.size);
  td_text_free(&key);
  return has_kernels;
}

// Wide integers are likely to be indices or masks. A mask of zeros would hide much of a model, and
// a decoder may assume that its past has no padding.
static void set_inputs(const td_description *model, const td_tensor *given, const td_trial *trial,
                       int64_t largest_integer) {
  for (size_t i = 0; i < trial->program->inputs.count; i++) {
    const td_tensor *input = &trial->run.inputs[i];
    bool is_wide = !td_is_float(input->type) && input->type.bits > 8,
         has_zeros = !td_is_decoder(model) || td_role_of(model, i) != TD_MASK;
    for (int64_t j = 0, count = td_shape_elements(&input->shape); is_wide && j < count; j++)
      td_store_scalar(input->type, input->data, j,
                      (td_scalar){has_zeros && j % 3 == 1 ? 0 : largest_integer});
    if (given[i].data) memcpy(input->data, given[i].data, td_tensor_bytes(input));
  }
}

// For free dimensions, small ones first. Zeros stand for the hints, which keep to what the model
// needs of sums of dimensions.
typedef struct {
  int64_t batch, other;
} guess;
static const guess guesses[] = {{2, 32}, {1, 64}, {1, 224}, {0, 0}};

// `given` may be NULL.
static td_status make_inputs(const td_graph *graph, guess extents, const td_tensor *given,
                             td_trial *trial) {
  td_tensors inputs = {0};
  for (size_t i = 0; i < graph->inputs.count; i++) {
    td_tensor input = trial->program->inputs.items[i];
    for (int axis = 0; axis < input.shape.rank; axis++) {
      int64_t extent = axis == 0 && input.shape.rank > 1 ? extents.batch : extents.other;
      td_size size = graph->inputs.items[i]->shape.dims[axis];
      input.shape.dims[axis] = extent && !td_size_is_fixed(size) ? extent : td_size_hint(size);
    }
    if (given && td_shape_is_static(&given[i].shape)) input.shape = given[i].shape;
    TD_PUSH(&trial->arena, &inputs, input);
  }
  return td_trial_make_inputs(trial, &inputs);
}

static const td_tensor *decoder_shapes(const td_compilation *self, guess extents, td_trial *trial) {
  static const td_decoder_sizes small = {2, 3, 5, 8}, likely = {1, 64, 256, 256};
  const td_description *model = &self->import.description;
  td_tensor *inputs = td_signature_copy(&trial->arena, self->inputs, model->inputs.count);
  td_decoder_sizes sizes = extents.batch ? small : likely;
  if (extents.batch) sizes.batch = extents.batch;
  td_fill_in_decoder_shapes(model, sizes, inputs);
  return inputs;
}

// Runs on the first made-up values that the model takes.
static td_status run_at(const td_compilation *self, const td_graph *graph, guess extents,
                        const td_tensor *given, td_trial *cpu) {
  td_status refusal = TD_OK;
  if (td_is_decoder(&self->import.description)) given = decoder_shapes(self, extents, cpu);
  if (td_program_is_general(cpu->program)) TD_TRY(make_inputs(graph, extents, given, cpu));
  for (int64_t largest = 1; largest >= 0; largest--) {
    td_status_free(refusal);
    set_inputs(&self->import.description, self->inputs, cpu, largest);
    if (self->import.description.pictures) *(float *)cpu->run.inputs[TD_SCORE_INPUT].data = 0;
    cpu->run.seed = TD_TRIAL_SEED;
    if (!(refusal = td_run_whole(&cpu->run))) break;
  }
  return refusal;
}

static td_status run_on_cpu(const td_compilation *self, const td_graph *graph, td_trial *cpu) {
  td_status refusal = TD_OK;
  for (size_t i = 0; i < (td_program_is_general(cpu->program) ? TD_COUNT(guesses) : 1); i++) {
    td_status_free(refusal);
    if (!(refusal = run_at(self, graph, guesses[i], NULL, cpu))) return TD_OK;
  }
  refusal =
      td_context(refusal, "the GPU cannot be checked, since the model refuses made-up inputs");
  return td_status_code(refusal) == TD_INVALID ? with_code(TD_UNSUPPORTED, refusal) : refusal;
}

// The small shapes of the comparison would favour the CPU.
static td_status enlarge_inputs(td_compilation *self, const td_graph *graph, td_trial *cpu) {
  td_signatures wanted;
  TD_TRY(td_read_signatures(&self->arena, &self->import.description, &self->settings.race_shapes,
                            &(td_words){0}, &wanted));
  return run_at(self, graph, (guess){0}, wanted.count ? wanted.items[0] : NULL, cpu);
}

static td_status race(td_compilation *self, const td_graph *graph, td_trial *gpu, td_trial *cpu) {
  td_status refusal =
      td_program_is_general(cpu->program) ? enlarge_inputs(self, graph, cpu) : TD_OK;
  if (refusal) cpu->run.inputs = gpu->run.inputs;
  else gpu->run.inputs = cpu->run.inputs;
  td_status_free(refusal);
  return td_race_devices(&gpu->run, &cpu->run, &self->race);
}

static td_status judge(td_compilation *self, const td_bench *bench, const td_graph *imported,
                       td_trial *gpu, td_trial *cpu) {
  gpu->run.inputs = cpu->run.inputs;
  gpu->run.seed = TD_TRIAL_SEED;
  TD_TRY(td_run_whole(&gpu->run));
  TD_TRY(td_compare_with_cpu(self, bench, imported, &gpu->run, &cpu->run));
  return self->settings.race_threads ? race(self, imported, gpu, cpu) : TD_OK;
}

static td_status run_both(td_compilation *self, const td_graph *imported, const td_bundle *bundle) {
  td_pass_options passes = self->passes;
  passes.target = &self->host.target;
  passes.back_end = NULL;
  td_bench bench = {&self->host.kernels, &passes};
  td_trial cpu = {0}, gpu = {0};
  td_graph for_cpu = td_graph_copy(imported);
  TD_TRY(td_run_passes(&for_cpu, &passes));
  TD_TRY(td_thread_pool_create((int)td_max64(self->settings.race_threads, 1), &bench.pool));
  td_status status = td_trial_load(&bench, bundle, &gpu);
  if (!status) status = td_trial_open(&bench, &for_cpu, NULL, &cpu);
  if (!status) status = run_on_cpu(self, imported, &cpu);
  if (!status) status = with_code(TD_SYSTEM, judge(self, &bench, imported, &gpu, &cpu));
  td_trial_release(&cpu);
  td_trial_release(&gpu);
  td_thread_pool_destroy(bench.pool);
  return status;
}

td_status td_try_out_gpu(td_compilation *compilation, const td_graph *imported, td_bundle *bundle) {
  const td_cache *cache = &compilation->kernels.cache;
  td_digest key;
  td_bytes binary;
  if (!key_of_module(bundle, &key))
    return compilation->settings.race_threads ? run_both(compilation, imported, bundle) : TD_OK;
  bool is_known = td_cache_get(cache, &compilation->arena, TD_CACHE_KERNELS, key, &binary);
  if (!is_known) TD_TRY(with_code(TD_SYSTEM, build(compilation, bundle, &binary)));
  td_bundle_add(&compilation->arena, bundle, TD_SECTION_DEVICE_CODE, TD_MODULE_SECTION, binary);
  TD_TRY(run_both(compilation, imported, bundle));
  if (!is_known) td_status_free(td_cache_put(cache, TD_CACHE_KERNELS, key, binary));
  return TD_OK;
}

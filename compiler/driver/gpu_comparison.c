#include "compiler/driver/gpu_comparison.h"

#include <math.h>

#include "base/compare.h"
#include "compiler/driver/rounding_noise.h"
#include "devices/targets/precision.h"
#include "jit/pictures.h"

// Of the largest magnitude in an output.
static const double tolerance = 1e-3, float16_tolerance = 2e-2;
// A last bit can decide a rounding or a comparison, so that some integers may differ.
enum { INTEGERS_PER_DIFFERENCE = 100 };

static td_status compare(const td_compilation *self, const td_tensor *got, const td_tensor *want,
                         double noise) {
  if (!td_is_float(want->type))
    return td_compare_tensors(
        got, want,
        (td_tolerance){want->type.bits == 8 ? fmax(noise, 1) : 0,
                       .outliers = td_shape_elements(&want->shape) / INTEGERS_PER_DIFFERENCE});
  bool uses_float16 = td_precision_type(&self->target).bits == 16 || want->type.bits == 16;
  double share = uses_float16 ? float16_tolerance : tolerance;
  return td_compare_tensors(got, want,
                            (td_tolerance){noise + share * fmax(td_largest_magnitude(want), 1e-3)});
}

static td_status compare_all(const td_compilation *self, const td_run *gpu, const td_run *cpu,
                             const double *noise) {
  // A last bit can decide which predictions there are and their order, but not the best score.
  if (self->import.description.pictures) {
    td_tensor got = gpu->outputs[TD_SCORES_OUTPUT], want = cpu->outputs[TD_SCORES_OUTPUT];
    got.shape = want.shape = TD_SHAPE(1);
    return td_context(compare(self, &got, &want, noise[TD_SCORES_OUTPUT]),
                      "the GPU disagrees with the CPU");
  }
  for (size_t i = 0; i < cpu->program->outputs.count; i++)
    TD_TRY(td_context(compare(self, &gpu->outputs[i], &cpu->outputs[i], noise[i]),
                      "the GPU disagrees with the CPU on output \"%s\"", cpu->outputs[i].name));
  return TD_OK;
}

// Measuring the noise takes another compile, so it waits for a mismatch.
td_status td_compare_with_cpu(const td_compilation *compilation, const td_bench *bench,
                              const td_graph *imported, const td_run *gpu, const td_run *cpu) {
  double *noise = TD_NEW_ARRAY(cpu->arena, double, cpu->program->outputs.count);
  td_status mismatch = compare_all(compilation, gpu, cpu, noise);
  if (!mismatch) return TD_OK;
  td_status unmeasured = td_measure_rounding_noise(bench, imported, cpu, noise);
  td_status_free(unmeasured ? unmeasured : mismatch);
  return unmeasured ? mismatch : compare_all(compilation, gpu, cpu, noise);
}

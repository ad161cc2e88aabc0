// Which shapes of its inputs a program serves.
#include <stdlib.h>

#include "base/memory.h"
#include "graph-runtime/program.h"

bool td_program_is_general(const td_program *self) {
  for (size_t i = 0; i < self->inputs.count; i++)
    if (!td_shape_is_static(&self->inputs.items[i].shape)) return true;
  return false;
}

td_status td_program_check_extents(const td_program *self, const td_tensor *inputs) {
  for (size_t i = 0; i < self->inputs.count; i++) {
    const td_tensor *declared = &self->inputs.items[i];
    TD_TRY(td_context(td_check_size(declared->type, &inputs[i].shape), "input \"%s\"",
                      declared->name));
    if (!td_shape_matches(&declared->shape, &inputs[i].shape))
      return td_fail(TD_UNSUPPORTED, "input \"%s\": its shape is %s, but the program is for %s",
                     declared->name, td_shape_format(&inputs[i].shape).text,
                     td_shape_format(&declared->shape).text);
  }
  return TD_OK;
}

static td_status foresee_output(const td_program *self, size_t index, const int64_t *values,
                                td_tensor *out) {
  const size_t *extents = self->plan.entries.items[self->plan.outputs.items[index].entry].extents;
  *out = self->outputs.items[index];
  for (int i = 0; extents && i < out->shape.rank; i++)
    if (out->shape.dims[i] == TD_FREE_DIM && !self->epochs.of_formula[extents[i]])
      TD_TRY(td_value_of_formula(values, extents[i], &out->shape.dims[i]));
  return td_shape_is_static(&out->shape) ? td_check_size(out->type, &out->shape) : TD_OK;
}

td_status td_program_check_shapes(const td_program *self, const td_tensor *inputs,
                                  td_tensor *outputs) {
  TD_TRY(td_program_check_extents(self, inputs));
  int64_t *values = td_alloc(self->plan.formulas.count * sizeof *values);
  td_status status = td_begin_epoch(&self->epochs, 0, inputs, 0, values);
  for (size_t i = 0; outputs && i < self->outputs.count && !status; i++)
    status = td_context(foresee_output(self, i, values, &outputs[i]), "output \"%s\"",
                        self->outputs.items[i].name);
  free(values);
  return status;
}

#include "graph-runtime/heads.h"

#include <string.h>

#include "base/checked.h"

static td_status check_scalar(const td_tensor *tensor, td_dtype type) {
  if (td_dtype_equal(tensor->type, type) && td_shape_is_static(&tensor->shape) &&
      td_shape_elements(&tensor->shape) == 1)
    return TD_OK;
  return td_fail(TD_MALFORMED, "it must be one %s", td_dtype_name(type));
}

static td_status add_head(td_arena *arena, const td_plan *plan, size_t index, td_tensors *largest,
                          td_tensors *declared) {
  const td_plan_output *head = &plan->outputs.items[index];
  td_tensor tensor = td_entry_tensor(plan, head->entry, head->name);
  if (head->role == TD_HEAD_REQUIREMENT) return check_scalar(&tensor, TD_BOOL);
  if (head->role == TD_HEAD_RESULT) {
    if (index != largest->count) return td_fail(TD_MALFORMED, "results must come first");
    TD_PUSH(arena, largest, tensor);
    TD_PUSH(arena, declared, tensor);
    return TD_OK;
  }
  if (td_plan_has_formulas(plan)) return td_fail(TD_MALFORMED, "a length needs fixed shapes");
  int result = td_find_tensor(declared->items, declared->count, head->name);
  if (result < 0 || head->axis >= declared->items[result].shape.rank)
    return td_fail(TD_MALFORMED, "it is the length of an axis that no result has");
  declared->items[result].shape.dims[head->axis] = TD_FREE_DIM;
  return check_scalar(&tensor, TD_I64);
}

td_status td_list_results(td_arena *arena, const td_plan *plan, td_tensors *largest,
                          td_tensors *declared) {
  for (size_t i = 0; i < plan->outputs.count; i++)
    TD_TRY(td_context(add_head(arena, plan, i, largest, declared), "head %zu", i));
  return TD_OK;
}

// Keeps the first `length` items along `axis`, and closes the gaps.
static void shorten(td_tensor *tensor, int axis, int64_t length) {
  int64_t extent = tensor->shape.dims[axis];
  length = td_max64(0, td_min64(length, extent));
  td_shape outer = tensor->shape;
  outer.rank = axis;
  size_t rows = (size_t)td_shape_elements(&outer), bytes = td_tensor_bytes(tensor);
  tensor->shape.dims[axis] = length;
  if (length == extent || bytes == 0) return;
  size_t stride = bytes / rows, kept = td_tensor_bytes(tensor) / rows;
  for (size_t row = 1; row < rows; row++)
    memmove((char *)tensor->data + row * kept, (char *)tensor->data + row * stride, kept);
}

td_status td_deliver_head(const td_plan *plan, size_t index, const td_tensor *tensor,
                          const td_tensors *largest, td_tensor *outputs) {
  const td_plan_output *head = &plan->outputs.items[index];
  const void *data = tensor->data;
  if (head->role == TD_HEAD_RESULT) {
    td_tensor *output = &outputs[index];
    output->type = tensor->type;
    output->shape = tensor->shape;
    // One that is an input, a weight or part of another tensor was not written in place.
    if (data != output->data) memcpy(output->data, data, td_tensor_bytes(output));
  } else if (head->role == TD_HEAD_LENGTH) {
    shorten(&outputs[td_find_tensor(largest->items, largest->count, head->name)], head->axis,
            td_load_scalar(TD_I64, data, 0).integer);
  } else if (!td_load_scalar(TD_BOOL, data, 0).integer) {
    return td_fail(TD_INVALID, "%s", head->name);
  }
  return TD_OK;
}

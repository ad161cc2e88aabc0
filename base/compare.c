#include "base/compare.h"

#include <inttypes.h>
#include <math.h>

static double real_at(const td_tensor *tensor, int64_t index) {
  return td_scalar_to_real(tensor->type, td_load_scalar(tensor->type, tensor->data, index));
}

static bool agree(const td_tensor *got, const td_tensor *want, int64_t index,
                  td_tolerance tolerance) {
  double a = real_at(got, index), b = real_at(want, index),
         allowed = fmax(tolerance.absolute, tolerance.relative * fabs(b));
  if (!isfinite(a) || !isfinite(b)) return a == b || (isnan(a) && isnan(b));
  if (allowed >= 1 || td_is_float(got->type) || td_is_float(want->type))
    return fabs(a - b) <= allowed;
  // A double does not tell all 64-bit integers apart.
  return a == b && td_load_scalar(got->type, got->data, index).integer ==
                       td_load_scalar(want->type, want->data, index).integer;
}

td_status td_compare_tensors(const td_tensor *got, const td_tensor *want, td_tolerance tolerance) {
  if (!td_shape_equal(&got->shape, &want->shape))
    return td_fail(TD_INVALID, "its shape is %s, but %s was expected",
                   td_shape_format(&got->shape).text, td_shape_format(&want->shape).text);
  int64_t count = td_shape_elements(&got->shape), wrong = 0, first = 0;
  for (int64_t i = 0; i < count; i++)
    if (!agree(got, want, i, tolerance) && !wrong++) first = i;
  if (wrong <= tolerance.outliers) return TD_OK;
  return td_fail(
      TD_INVALID,
      "%" PRId64 " of %" PRId64 " elements are beyond the tolerance of %g; element %" PRId64
      " is %.9g, but %.9g was expected",
      wrong, count, tolerance.absolute, first, real_at(got, first), real_at(want, first));
}

double td_largest_magnitude(const td_tensor *tensor) {
  double largest = 0;
  for (int64_t i = 0, count = td_shape_elements(&tensor->shape); i < count; i++) {
    double magnitude = fabs(real_at(tensor, i));
    if (isfinite(magnitude)) largest = fmax(largest, magnitude);
  }
  return largest;
}

double td_largest_difference(const td_tensor *a, const td_tensor *b) {
  double largest = 0;
  int64_t count = td_shape_equal(&a->shape, &b->shape) ? td_shape_elements(&a->shape) : 0;
  for (int64_t i = 0; i < count; i++) {
    double difference = fabs(real_at(a, i) - real_at(b, i));
    if (isfinite(difference)) largest = fmax(largest, difference);
  }
  return largest;
}

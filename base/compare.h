// Whether a tensor is, near enough, the one that was expected.
#pragma once

#include "base/tensor.h"

// An element may be off by the larger of `absolute` and `relative` times the expected magnitude.
// NaN and the infinities match only themselves. Zeroed, it asks for equality.
typedef struct {
  double absolute, relative;
  int64_t outliers; // how many elements may be off by more
} td_tolerance;

// Fails, and says how, if the shapes or the values differ. The types may.
td_status td_compare_tensors(const td_tensor *got, const td_tensor *want, td_tolerance tolerance);
// Among the finite elements.
double td_largest_magnitude(const td_tensor *tensor);
// Among the elements that are finite in both; 0 if the shapes differ.
double td_largest_difference(const td_tensor *a, const td_tensor *b);

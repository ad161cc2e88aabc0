// A shape as the compiler sees it, whose dimensions are sizes. td_shape is for tensors that exist.
#pragma once

#include "base/tensor.h"
#include "compiler/sizes/symbols.h"

typedef struct {
  int rank;
  td_size dims[TD_MAX_RANK];
} td_dims;

// Of one to eight sizes or integers.
#define TD_DIMS(...)                                                                               \
  TD_DIMS_PADDED(TD_DIMS_RANK(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0), __VA_ARGS__, 0, 0, 0, 0, 0, \
                 0, 0, 0)
#define TD_DIMS_RANK(a, b, c, d, e, f, g, h, rank, ...) rank
#define TD_DIMS_PADDED(rank, a, b, c, d, e, f, g, h, ...)                                          \
  ((td_dims){rank,                                                                                 \
             {TD_SIZE(a), TD_SIZE(b), TD_SIZE(c), TD_SIZE(d), TD_SIZE(e), TD_SIZE(f), TD_SIZE(g),  \
              TD_SIZE(h)}})

td_dims td_dims_of(td_shape shape);
bool td_dims_are_fixed(const td_dims *dims);
// Of dimensions that are fixed.
td_shape td_shape_of(const td_dims *dims);
td_status td_dims_append(td_dims *dims, td_size size);
td_size td_dims_elements(const td_dims *dims);
// Of the axes [first, end).
td_size td_dims_product(const td_dims *dims, int first, int end);
// As td_check_size. A dimension that is not fixed is required to be at least 0.
td_status td_check_dims(td_dtype type, const td_dims *dims);

// These three say what holds in every run.
bool td_dims_equal(const td_dims *a, const td_dims *b);
bool td_dims_are_empty(const td_dims *dims);
// Whether there is exactly one element.
bool td_dims_are_single(const td_dims *dims);
// Whether no fixed dimension tells them apart.
bool td_dims_may_equal(const td_dims *a, const td_dims *b);
// False if they never can be.
bool td_require_equal_dims(const td_dims *a, const td_dims *b);
// NumPy's rule. Where neither of two dimensions is known to be 1, they are assumed to be equal.
// False if they do not fit together.
bool td_broadcast_dims(const td_dims *a, const td_dims *b, td_dims *out);
// The same, but assumes nothing of a dimension that depends on the data, for which no other program
// could step in. Only broadcast_to can then bring an operand to `out`.
bool td_stretch_dims(const td_dims *a, const td_dims *b, td_dims *out);
// Without the extents of 1. A rank cannot wait for the run, so a free extent is assumed not to
// be 1.
td_dims td_squeeze_dims(const td_dims *dims);

// A reshape cuts its two shapes into runs of axes that hold the same elements, as short as can be.
typedef struct {
  int from_first, from_end, to_first, to_end;
} td_run_of_axes;
// Start with a zeroed run. False after the last.
bool td_next_run_of_axes(const td_dims *from, const td_dims *to, td_run_of_axes *run);

// "[x[0], 3, 224, 224]"
typedef struct {
  char text[TD_MAX_RANK * (sizeof(td_size_string) + 2) + 3];
} td_dims_string;
td_dims_string td_dims_format(const td_dims *dims);

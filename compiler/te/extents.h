// Tensor expressions whose extents are sizes, which is how the compiler makes and reads them all.
// td_dim and td_te_shape, which give -1 for such an extent, are only for users of the library.
#pragma once

#include "compiler/loops/size_vars.h"
#include "compiler/sizes/dims.h"
#include "compiler/te/te.h"

td_te *td_placeholder_over(td_ir *ir, const char *name, td_dtype type, td_dims shape);
td_te *td_compute_over(td_ir *ir, const char *name, td_dims shape);
// `extent` is a size or an integer.
#define td_reduce_along(te, name, extent)                                                          \
  td_reduce_axis_over(te, name, td_size_expr((te)->ir, TD_SIZE(extent)))

td_size td_extent(const td_te *te, int axis);
td_dims td_extents(const td_te *te);
td_size td_element_count(const td_te *te);

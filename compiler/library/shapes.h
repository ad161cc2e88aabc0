// Shapes as numbers, for users of the library. The compiler reads extents as sizes (te/extents.h).
#pragma once

#include "compiler/te/te.h"

// An extent that is given at run time is TD_FREE_DIM.
int64_t td_dim(const td_te *te, int axis);
td_shape td_te_shape(const td_te *te);

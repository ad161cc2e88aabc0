// A model leaves an extent open by giving -1 for it, and the data may decide where it does so.
#pragma once

#include "compiler/sizes/dims.h"

// `size`, or `rest` if that is -1.
td_size td_size_or_rest(td_size size, td_size rest);
// Requires each item to be an extent, but for one that may be -1. False if that can never hold.
bool td_require_open_shape(const td_dims *shape);
// Such a shape, with the extent in place of -1 that makes it hold the elements of `from`.
td_dims td_close_shape(td_dims shape, const td_dims *from);

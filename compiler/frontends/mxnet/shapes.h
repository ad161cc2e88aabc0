// A symbol seldom states a shape, so what its operators insist on is found by tracing it with free
// dimensions. Only a rank of 4 gets through a convolution, which also fixes the channels.
#pragma once

#include "compiler/frontends/frontend.h"

// Fills in what it can of the ports that are of any rank, and of the inputs' free dimensions.
void td_mxnet_find_shapes(td_import *import);

#pragma once

#include "compiler/graph/fuse.h"

// Twice the multiply-adds in the operators' reference definitions, whichever algorithm runs.
td_size td_count_flops(const td_group *group);

// How a plan's JSON names devices and the roles of heads.
#pragma once

#include "graph-runtime/plan.h"

#define TD_HEAD_ROLES (TD_HEAD_REQUIREMENT + 1)
extern const char *const td_head_role_names[TD_HEAD_ROLES];

// NULL is the CPU.
const char *td_device_of_type(td_arena *arena, int64_t type);
int64_t td_type_of_device(const char *device);

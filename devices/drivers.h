#pragma once

#include "devices/device.h"
#include "devices/gpu/inventory.h"

// The drivers of this build, ended by NULL.
extern const td_driver *const td_drivers[];
// What those of them that drive GPUs have found, ended by NULL.
extern td_gpu_inventory *const td_gpu_inventories[];

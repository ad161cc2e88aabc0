// A kernel's call as dispatches: what each binding covers, the parameters, and a grid in pieces.
#pragma once

#include "devices/device.h"

// A td_driver's `launch`, for a td_vulkan_queue. Tensors are in a td_vulkan_memory.
td_status td_vulkan_launch(void *queue, void *kernel, const td_launch *call);

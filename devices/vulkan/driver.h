#pragma once

#include "devices/device.h"

extern const td_driver td_vulkan_driver;

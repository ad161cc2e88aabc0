#include "devices/drivers.h"

#include "devices/cuda/api.h"
#include "devices/cuda/driver.h"
#include "devices/opencl/api.h"
#include "devices/opencl/driver.h"
#include "devices/vta/device.h"
#include "devices/vulkan/api.h"
#include "devices/vulkan/driver.h"

// The target "auto" takes the first that has a GPU.
const td_driver *const td_drivers[] = {&td_cuda_driver, &td_opencl_driver, &td_vulkan_driver,
                                       &td_vta_driver, NULL};
td_gpu_inventory *const td_gpu_inventories[] = {&td_cuda_inventory, &td_opencl_inventory,
                                                &td_vulkan_inventory, NULL};

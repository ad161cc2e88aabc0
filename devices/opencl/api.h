// OpenCL 1.2, through whichever ICD loader the machine has at run time.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "devices/gpu/inventory.h"

// clang-format off
#define TD_OPENCL_FUNCTIONS(X) \
  X(GetPlatformIDs) X(GetDeviceIDs) X(GetDeviceInfo) X(CreateContext) X(CreateCommandQueue) \
  X(ReleaseCommandQueue) X(Finish) X(CreateBuffer) X(ReleaseMemObject) X(EnqueueReadBuffer) \
  X(EnqueueWriteBuffer) X(CreateProgramWithSource) X(CreateProgramWithBinary) X(BuildProgram) \
  X(GetProgramInfo) X(GetProgramBuildInfo) X(ReleaseProgram) X(CreateKernel) X(ReleaseKernel) \
  X(GetKernelWorkGroupInfo) X(SetKernelArg) X(EnqueueNDRangeKernel)
// clang-format on

#define TD_OPENCL_MEMBER(name) __typeof__(cl##name) *name; // NOLINT(bugprone-macro-parentheses)
typedef struct {
  TD_OPENCL_FUNCTIONS(TD_OPENCL_MEMBER)
} td_opencl_api;

// Filled in by the inventory's probe.
extern td_opencl_api td_cl;
extern td_gpu_inventory td_opencl_inventory;

// The handle of a td_gpu.
typedef struct {
  cl_device_id id;
  bool divides_exactly;
  cl_context context; // made on first use, and shared by all programs
} td_opencl_device;

td_status td_opencl_context(td_opencl_device *device, cl_context *out);
td_status td_opencl_status(cl_int code, const char *doing);
// The same for a call that waits for a run's commands, whose failure may mean that the GPU is lost.
td_status td_opencl_outcome(cl_int code, const char *doing);

// The part of the CUDA driver's interface that is used, so that building needs no toolkit. A test
// compiles this list against cuda.h.
#pragma once

#include <stddef.h>

#ifndef CUDA_VERSION
typedef int CUresult, CUdevice, CUdevice_attribute, CUjit_option, CUjitInputType,
    CUstreamCaptureMode;
typedef unsigned long long CUdeviceptr;
typedef void *CUcontext, *CUstream, *CUmodule, *CUfunction, *CUlinkState, *CUgraph, *CUgraphExec;
#endif

// clang-format off
#define TD_CUDA_CONSTANTS(X) \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
  X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1) \
  X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8) \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X(CU_JIT_ERROR_LOG_BUFFER, 5) \
  X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6) \
  X(CU_JIT_INPUT_PTX, 1) \
  X(CU_STREAM_NON_BLOCKING, 1) \
  X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)

// After these, cuda.h says, the process must be relaunched, or the context is of no more use.
// Resetting it is not promised to help. It says nothing of the last three, which tell of broken
// hardware or of a driver in an unknown state.
#define TD_CUDA_FATAL_ERRORS(X) \
  X(CUDA_ERROR_CONTAINED, 226) \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700) \
  X(CUDA_ERROR_LAUNCH_TIMEOUT, 702) \
  X(CUDA_ERROR_ASSERT, 710) \
  X(CUDA_ERROR_HARDWARE_STACK_ERROR, 714) \
  X(CUDA_ERROR_ILLEGAL_INSTRUCTION, 715) \
  X(CUDA_ERROR_MISALIGNED_ADDRESS, 716) \
  X(CUDA_ERROR_INVALID_ADDRESS_SPACE, 717) \
  X(CUDA_ERROR_INVALID_PC, 718) \
  X(CUDA_ERROR_LAUNCH_FAILED, 719) \
  X(CUDA_ERROR_TENSOR_MEMORY_LEAK, 721) \
  X(CUDA_ERROR_MPS_CLIENT_TERMINATED, 810) \
  X(CUDA_ERROR_EXTERNAL_DEVICE, 911) \
  X(CUDA_ERROR_ECC_UNCORRECTABLE, 214) \
  X(CUDA_ERROR_NVLINK_UNCORRECTABLE, 220) \
  X(CUDA_ERROR_UNKNOWN, 999)

// The name without "cu", the version that the library's symbol ends in, and the parameters. All of
// them are in CUDA 10.2, the last for the Jetson Nano.
#define TD_CUDA_FUNCTIONS(X) \
  X(Init, , unsigned) \
  X(GetErrorString, , CUresult, const char **) \
  X(DriverGetVersion, , int *) \
  X(DeviceGetCount, , int *) \
  X(DeviceGet, , CUdevice *, int) \
  X(DeviceGetName, , char *, int, CUdevice) \
  X(DeviceGetAttribute, , int *, CUdevice_attribute, CUdevice) \
  X(DeviceTotalMem, _v2, size_t *, CUdevice) \
  X(DevicePrimaryCtxRetain, , CUcontext *, CUdevice) \
  X(CtxSetCurrent, , CUcontext) \
  X(StreamCreate, , CUstream *, unsigned) \
  X(StreamDestroy, _v2, CUstream) \
  X(StreamSynchronize, , CUstream) \
  X(StreamBeginCapture, _v2, CUstream, CUstreamCaptureMode) \
  X(StreamEndCapture, , CUstream, CUgraph *) \
  X(GraphLaunch, , CUgraphExec, CUstream) \
  X(GraphDestroy, , CUgraph) \
  X(GraphExecDestroy, , CUgraphExec) \
  X(MemAlloc, _v2, CUdeviceptr *, size_t) \
  X(MemFree, _v2, CUdeviceptr) \
  X(MemAllocHost, _v2, void **, size_t) \
  X(MemFreeHost, , void *) \
  X(MemcpyHtoDAsync, _v2, CUdeviceptr, const void *, size_t, CUstream) \
  X(MemcpyDtoHAsync, _v2, void *, CUdeviceptr, size_t, CUstream) \
  X(LinkCreate, _v2, unsigned, CUjit_option *, void **, CUlinkState *) \
  X(LinkAddData, _v2, CUlinkState, CUjitInputType, void *, size_t, const char *, unsigned, \
    CUjit_option *, void **) \
  X(LinkComplete, , CUlinkState, void **, size_t *) \
  X(LinkDestroy, , CUlinkState) \
  X(ModuleLoadData, , CUmodule *, const void *) \
  X(ModuleUnload, , CUmodule) \
  X(ModuleGetFunction, , CUfunction *, CUmodule, const char *) \
  X(LaunchKernel, , CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, CUstream, void **, void **)
// clang-format on

// Stands before the real OpenCL loader, MOCK_OPENCL_LOADER, as a Pixel's library does. Once the
// file that MOCK_OPENCL_TRIGGER names exists, the daemon's next read takes the error code from it,
// and all later ones in that process fail alike.
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

void *loadOpenCLPointer(const char *name);

static void *real(const char *name) {
  return dlsym(dlopen(getenv("MOCK_OPENCL_LOADER"), RTLD_NOW), name);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset,
                          size_t size, void *to, cl_uint count, const cl_event *after,
                          cl_event *done) {
  static cl_int failure;
  const char *trigger = getenv("MOCK_OPENCL_TRIGGER");
  FILE *file = trigger && strcmp(program_invocation_short_name, "tensord") == 0
                   ? fopen(trigger, "re")
                   : NULL;
  char text[16];
  if (file && fgets(text, sizeof text, file) && !unlink(trigger))
    failure = (cl_int)strtol(text, NULL, 10);
  if (file) fclose(file);
  __typeof__(clEnqueueReadBuffer) *read = real("clEnqueueReadBuffer");
  return failure ? failure : read(queue, memory, blocks, offset, size, to, count, after, done);
}

void *loadOpenCLPointer(const char *name) {
  return strcmp(name, "clEnqueueReadBuffer") == 0 ? (void *)read_buffer : real(name);
}

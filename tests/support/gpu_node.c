// Preloaded, it makes a program find a Mali's node in /dev, so that "auto" looks for a GPU.
#include <dlfcn.h>
#include <glob.h>
#include <string.h>

// The programs are built with 64-bit file offsets, and so call this and not glob.
int glob64(const char *pattern, int flags, int (*on_error)(const char *, int), glob64_t *found) {
  __typeof__(glob64) *real = dlsym(RTLD_NEXT, "glob64");
  return real(strcmp(pattern, "/dev/mali0") ? pattern : "/dev/null", flags, on_error, found);
}

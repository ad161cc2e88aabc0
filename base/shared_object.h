// A copy of a shared library, opened by the system's loader. Copies share no variables, and the
// library's file may be overwritten.
#pragma once

#include "base/reader.h"

typedef struct {
  void *handle; // for dlsym; NULL unless it is open
  // The loader knows a library by its path, so the number must not be reused while it is loaded.
  int fd;
  char path[32];
  char real_path[64]; // where that link leads, which is the name that bionic's loader reports
} td_shared_object;

bool td_is_elf(td_bytes file);
// Fails unless the file is whole and for this machine's architecture. dlopen would crash on one
// that is cut short.
td_status td_check_elf(td_bytes file);

// The file must have passed td_check_elf. Runs the library's constructors.
td_status td_shared_object_open(td_bytes file, td_shared_object *out);
void td_shared_object_close(td_shared_object *object);

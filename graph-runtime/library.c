#include "graph-runtime/library.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "graph-runtime/image.h"

// The library is an object of the system's loader, or else an image.
struct td_library {
  td_image *image;
  td_shared_object object;
};

// Generated code calls the compiler's support routines without naming the library that has them.
static void load_support_routines(void) { (void)dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_GLOBAL); }

// Some policies let only files be executed, and others only anonymous memory.
static td_status load(td_library *self, td_bytes file) {
  td_status refusal = td_shared_object_open(file, &self->object);
  if (!refusal) return TD_OK;
  td_status status = td_image_load(file, &self->image);
  if (status && !td_streq(td_status_message(status), td_status_message(refusal)))
    status = td_context(status, "%s; and without the system's loader", td_status_message(refusal));
  td_status_free(refusal);
  return td_context(status, "the library cannot be loaded");
}

td_status td_library_open(td_bytes file, td_library **out) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  TD_TRY(td_check_elf(file));
  pthread_once(&once, load_support_routines);
  td_library *self = td_alloc(sizeof *self);
  td_status status = load(self, file);
  if (status) td_library_close(self);
  else *out = self;
  return status;
}

void td_library_close(td_library *self) {
  if (!self) return;
  td_image_unload(self->image);
  td_shared_object_close(&self->object);
  free(self);
}

typedef struct {
  const td_library *library;
  td_bytes found;
} search;

static int search_segments(struct dl_phdr_info *info, size_t size, void *context) {
  (void)size;
  search *self = context;
  const char *name = info->dlpi_name ? info->dlpi_name : "";
  const td_shared_object *object = &self->library->object;
  if (!td_streq(name, object->path) && !td_streq(name, object->real_path)) return 0;
  for (size_t i = 0; i < info->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
    uintptr_t offset = (uintptr_t)self->found.data - (info->dlpi_addr + segment->p_vaddr);
    if (segment->p_type == PT_LOAD && offset < segment->p_memsz)
      self->found.size = segment->p_memsz - offset;
  }
  return self->found.size > 0;
}

td_bytes td_library_memory_at(const td_library *self, const void *address) {
  if (self->image) return td_image_memory_at(self->image, address);
  search wanted = {self, {address, 0}};
  dl_iterate_phdr(search_segments, &wanted);
  return wanted.found;
}

void *td_library_find(const td_library *self, const char *symbol) {
  void *address =
      self->image ? td_image_find(self->image, symbol) : dlsym(self->object.handle, symbol);
  return td_library_memory_at(self, address).size ? address : NULL;
}

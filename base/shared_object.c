#include "base/shared_object.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#if defined(__x86_64__)
#define HOST_MACHINE EM_X86_64
#elif defined(__aarch64__)
#define HOST_MACHINE EM_AARCH64
#elif defined(__arm__)
#define HOST_MACHINE EM_ARM
#elif defined(__riscv)
#define HOST_MACHINE EM_RISCV
#else
#define HOST_MACHINE EM_386
#endif

bool td_is_elf(td_bytes file) { return td_bytes_start_with(file, ELFMAG, SELFMAG); }

static const char *machine_name(int machine) {
  switch (machine) {
  case EM_X86_64: return "x86_64";
  case EM_AARCH64: return "aarch64";
  case EM_ARM: return "arm";
  case EM_RISCV: return "riscv";
  case EM_386: return "i386";
  default: return "another architecture";
  }
}

static td_status take_at(td_bytes file, uint64_t offset, uint64_t size, td_bytes *out) {
  TD_TRY(td_take(&file, offset, out));
  return td_take(&file, size, out);
}

td_status td_check_elf(td_bytes file) {
  ElfW(Ehdr) header;
  td_bytes part = file, unused;
  if (!td_is_elf(file)) return td_fail(TD_MALFORMED, "it is not an ELF library or object");
  TD_TRY(TD_READ(&part, &header));
  if (header.e_machine != HOST_MACHINE ||
      header.e_ident[EI_CLASS] != (sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32))
    return td_fail(TD_UNSUPPORTED, "the code is for %s, but this machine is %s",
                   machine_name(header.e_machine), machine_name(HOST_MACHINE));
  // The table of sections comes last, so it is the first thing that a short file lacks.
  TD_TRY(take_at(file, header.e_shoff, (uint64_t)header.e_shnum * header.e_shentsize, &part));
  ElfW(Shdr) last = {.sh_type = SHT_PROGBITS};
  if (part.size >= sizeof last) memcpy(&last, part.data + part.size - sizeof last, sizeof last);
  if (last.sh_type == SHT_NULL)
    return td_fail(TD_MALFORMED, "it ends in zeros, as a file does that is only partly copied");
  TD_TRY(take_at(file, header.e_phoff, header.e_phnum * sizeof(ElfW(Phdr)), &part));
  for (ElfW(Phdr) segment; part.size;) {
    TD_TRY(TD_READ(&part, &segment));
    TD_TRY(take_at(file, segment.p_offset, segment.p_filesz, &unused));
  }
  return TD_OK;
}

static td_status load(td_shared_object *self, td_bytes file) {
  TD_TRY(td_write_all(self->fd, file.data, file.size));
  snprintf(self->path, sizeof self->path, "/proc/self/fd/%d", self->fd);
  if (readlink(self->path, self->real_path, sizeof self->real_path - 1) < 0)
    return td_fail_errno("cannot read %s", self->path);
  if ((self->handle = dlopen(self->path, RTLD_NOW | RTLD_LOCAL))) return TD_OK;
  const char *cause = dlerror();
  if (td_starts_with(cause, self->path)) cause += strlen(self->path) + strlen(": ");
  return td_fail(TD_UNSUPPORTED, "%s", cause);
}

td_status td_shared_object_open(td_bytes file, td_shared_object *out) {
  *out = (td_shared_object){0};
  TD_TRY(td_memory_file("library", &out->fd));
  td_status status = load(out, file);
  if (status) close(out->fd);
  return status;
}

void td_shared_object_close(td_shared_object *self) {
  if (!self->handle) return;
  dlclose(self->handle);
  bool stays = dlopen(self->path, RTLD_NOW | RTLD_NOLOAD); // a library can refuse to be unloaded
  if (!stays) close(self->fd);
}

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

td_status td_open_file(const char *path, int *fd, uint64_t *size) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (*fd < 0) return td_fail_errno("cannot open %s", path);
  struct stat info = {0};
  if (fstat(*fd, &info) || !S_ISREG(info.st_mode)) {
    close(*fd);
    return td_fail(TD_INVALID, "%s is %s", path,
                   S_ISDIR(info.st_mode) ? "a folder, not a file" : "not a regular file");
  }
  *size = (uint64_t)info.st_size;
  return TD_OK;
}

td_status td_read_at(int fd, uint64_t offset, void *out, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t count = pread(fd, (char *)out + done, size - done, (off_t)(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return td_fail_errno("cannot read");
    if (count == 0)
      return td_fail(TD_MALFORMED, "truncated: the file ends %zu bytes early", size - done);
    done += (size_t)count;
  }
  return TD_OK;
}

td_status td_read_fd(td_arena *arena, int fd, td_bytes *out) {
  struct stat info;
  if (fstat(fd, &info)) return td_fail_errno("cannot read");
  if ((uint64_t)info.st_size > SIZE_MAX / 2) return td_fail(TD_EXHAUSTED, "the file is too large");
  size_t size = (size_t)info.st_size;
  void *data;
  TD_TRY(td_arena_alloc_data(arena, size + 1, &data));
  ((char *)data)[size] = '\0';
  *out = (td_bytes){data, size};
  return td_read_at(fd, 0, data, size);
}

td_status td_read_file(td_arena *arena, const char *path, td_bytes *out) {
  int fd;
  uint64_t size;
  TD_TRY(td_open_file(path, &fd, &size));
  td_status status = td_read_fd(arena, fd, out);
  close(fd);
  return td_context(status, "reading %s", path);
}

td_status td_write_all(int fd, const void *data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t count = write(fd, (const char *)data + done, size - done);
    if (count < 0 && errno != EINTR) return td_fail_errno("cannot write");
    if (count > 0) done += (size_t)count;
  }
  return TD_OK;
}

td_status td_memory_file(const char *label, int *fd) {
  *fd = memfd_create(label, MFD_CLOEXEC);
  return *fd < 0 ? td_fail_errno("cannot create a file in memory") : TD_OK;
}

static td_status write_and_close(int fd, td_file_writer writer, const void *context) {
  if (fd < 0) return td_fail_errno("cannot create the file");
  td_status status = writer(fd, context);
  if (close(fd) && !status) status = td_fail_errno("cannot write");
  return status;
}

td_status td_replace_file(const char *path, td_file_writer writer, const void *context) {
  static atomic_uint serial;
  td_arena arena = {0};
  // The clock tells apart processes that have the same id in different containers.
  char *temporary = td_arena_printf(&arena, "%s.%d-%u-%llx.tmp", path, getpid(), serial++,
                                    (long long)td_now_ns());
  td_status status = write_and_close(open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666),
                                     writer, context);
  if (!status && rename(temporary, path)) status = td_fail_errno("cannot replace the file");
  if (status) unlink(temporary);
  td_arena_release(&arena);
  return status;
}

// -1 unless the path is a name for one of this process's descriptors.
static int descriptor_named(const char *path) {
  int64_t fd;
  if (td_streq(path, "/dev/stdout")) return STDOUT_FILENO;
  if (!td_starts_with(path, "/proc/self/fd/") && !td_starts_with(path, "/dev/fd/")) return -1;
  return td_parse_int(td_path_name(path), &fd) && fd >= 0 && fd <= INT_MAX ? (int)fd : -1;
}

// It is not opened again by its path, which Android forbids for a memfd.
static td_status write_to_descriptor(int fd, td_file_writer writer, const void *context) {
  if (!ftruncate(fd, 0)) lseek(fd, 0, SEEK_SET);
  return writer(fd, context);
}

td_status td_write_file_with(const char *path, td_file_writer writer, const void *context) {
  // A device or an inherited descriptor must be written through, not replaced.
  struct stat info;
  int fd = descriptor_named(path);
  td_status status;
  if (fd >= 0) status = write_to_descriptor(fd, writer, context);
  else if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
    status = write_and_close(open(path, O_WRONLY | O_TRUNC | O_CLOEXEC), writer, context);
  else status = td_replace_file(path, writer, context);
  return td_context(status, "writing %s", path);
}

static td_status write_bytes(int fd, const void *context) {
  const td_bytes *bytes = context;
  return td_write_all(fd, bytes->data, bytes->size);
}

td_status td_write_file(const char *path, td_bytes contents) {
  return td_write_file_with(path, write_bytes, &contents);
}

td_status td_make_folders(const char *path) {
  if (mkdir(path, 0777) == 0 || errno == EEXIST) return TD_OK;
  if (errno == ENOENT && strchr(path, '/')) {
    td_arena arena = {0};
    td_status status = td_make_folders(td_path_folder(&arena, path));
    td_arena_release(&arena);
    if (status || mkdir(path, 0777) == 0 || errno == EEXIST) return status;
  }
  return td_fail_errno("cannot create the folder %s", path);
}

const char *td_path_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

char *td_path_folder(td_arena *arena, const char *path) {
  size_t length = (size_t)(td_path_name(path) - path);
  if (length == 0) return td_arena_strdup(arena, ".");
  return td_arena_strndup(arena, path, length > 1 ? length - 1 : 1);
}

char *td_path_join(td_arena *arena, const char *folder, const char *path) {
  if (path[0] == '/' || strcmp(folder, ".") == 0) return td_arena_strdup(arena, path);
  return td_arena_printf(arena, "%s/%s", folder, path);
}

char *td_path_with_ending(td_arena *arena, const char *path, const char *ending) {
  const char *name = td_path_name(path), *dot = strrchr(name, '.');
  size_t length = dot && dot != name ? (size_t)(dot - path) : strlen(path);
  return td_arena_printf(arena, "%.*s%s", (int)length, path, ending);
}

char *td_path_stem(td_arena *arena, const char *path) {
  return td_path_with_ending(arena, td_path_name(path), "");
}

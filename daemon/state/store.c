#include "daemon/state/store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/state/disk.h"

// A file gets this time of change once it has been verified, and any write takes it away again.
// It is the start of the year 2000, which every file system can store.
static const struct timespec seal[2] = {{.tv_nsec = UTIME_OMIT}, {946684800}};

typedef struct {
  char text[PATH_MAX];
} file_path;

static file_path path_of(const td_store *self, td_digest digest) {
  file_path path;
  snprintf(path.text, sizeof path.text, "%s/%s", self->folder, digest.hex);
  return path;
}

static td_store_hold *find_hold(const td_store *self, td_digest digest) {
  for (size_t i = 0; i < self->holds.count; i++)
    if (td_digest_equal(self->holds.items[i].digest, digest)) return &self->holds.items[i];
  return NULL;
}

void td_store_retain(td_store *self, const td_file_digests *files) {
  if (!self->folder) return;
  pthread_mutex_lock(&self->lock);
  for (size_t i = 0; i < files->count; i++) {
    td_store_hold *hold = find_hold(self, files->items[i].digest);
    if (hold) hold->count++;
    else TD_PUSH(&self->arena, &self->holds, (td_store_hold){files->items[i].digest, 1});
  }
  pthread_mutex_unlock(&self->lock);
}

void td_store_release(td_store *self, const td_file_digests *files) {
  if (!self->folder) return;
  pthread_mutex_lock(&self->lock);
  for (size_t i = 0; i < files->count; i++) {
    td_store_hold *hold = find_hold(self, files->items[i].digest);
    if (--hold->count) continue;
    unlink(path_of(self, hold->digest).text);
    *hold = self->holds.items[--self->holds.count];
  }
  pthread_mutex_unlock(&self->lock);
}

void td_store_sweep(td_store *self) {
  td_arena arena = {0};
  td_words names = td_list_folder(&arena, self->folder);
  td_digest digest;
  pthread_mutex_lock(&self->lock);
  for (size_t i = 0; i < names.count; i++)
    if (td_digest_parse(names.items[i], &digest) && !find_hold(self, digest))
      unlink(path_of(self, digest).text);
  pthread_mutex_unlock(&self->lock);
  td_arena_release(&arena);
}

static bool is_sealed(const char *path) {
  struct stat info;
  return stat(path, &info) == 0 && info.st_mtime == seal[1].tv_sec;
}

bool td_store_verify(const td_store *self, td_digest digest) {
  if (!self->folder) return false;
  file_path path = path_of(self, digest);
  td_digest found;
  td_status unread = td_digest_file(path.text, &found);
  bool is_sound = !unread && td_digest_equal(found, digest);
  if (!unread && !is_sound) unlink(path.text);
  if (is_sound && !is_sealed(path.text)) utimensat(AT_FDCWD, path.text, seal, 0);
  td_status_free(unread);
  return is_sound;
}

bool td_store_has(const td_store *self, td_digest digest) {
  return self->folder && (is_sealed(path_of(self, digest).text) || td_store_verify(self, digest));
}

static uint64_t free_bytes_in(const struct statvfs *disk) {
  return (uint64_t)(geteuid() ? disk->f_bavail : disk->f_bfree) * disk->f_frsize;
}

// A write that cannot fit would wear the flash, and starve other programs of space meanwhile.
static td_status check_room(int fd, uint64_t bytes) {
  struct statvfs disk;
  if (fstatvfs(fd, &disk) || !disk.f_blocks || bytes <= free_bytes_in(&disk)) return TD_OK;
  errno = ENOSPC;
  return td_fail_errno("cannot write");
}

typedef struct {
  int fd;
  uint64_t size;
} open_file;

// Btrfs and XFS share the blocks, and write none.
static td_status copy_file(int fd, const void *context) {
  enum { CHUNK_BYTES = 1 << 30 };
  const open_file *from = context;
  if (ioctl(fd, FICLONE, from->fd) == 0) return TD_OK;
  TD_TRY(check_room(fd, from->size));
  for (ssize_t count; (count = sendfile(fd, from->fd, NULL, CHUNK_BYTES));)
    if (count < 0 && errno != EINTR) return td_fail_errno("cannot write");
  return TD_OK;
}

static td_status has_changed(const char *path) {
  return td_fail(TD_UNAVAILABLE, "%s changed while it was in use", path);
}

td_status td_store_add_file(const td_store *self, const char *path, td_digest digest) {
  if (td_store_has(self, digest)) return TD_OK;
  open_file from;
  td_status status = td_open_file(path, &from.fd, &from.size);
  if (td_status_code(status) == TD_NOT_FOUND) {
    td_status_free(status);
    return has_changed(path);
  }
  TD_TRY(status);
  status = td_write_durably_with(path_of(self, digest).text, copy_file, &from);
  close(from.fd);
  TD_TRY(status);
  return td_store_verify(self, digest) ? TD_OK : has_changed(path);
}

static td_status write_bytes(int fd, const void *context) {
  const td_bytes *bytes = context;
  TD_TRY(check_room(fd, bytes->size));
  return td_write_all(fd, bytes->data, bytes->size);
}

td_status td_store_add_bytes(const td_store *self, td_bytes contents, td_digest digest) {
  if (td_store_has(self, digest)) return TD_OK;
  return td_write_durably_with(path_of(self, digest).text, write_bytes, &contents);
}

uint64_t td_store_free_bytes(const td_store *self) {
  struct statvfs disk;
  return statvfs(self->folder, &disk) ? 0 : free_bytes_in(&disk);
}

uint64_t td_store_bytes_held_once(td_store *self, const td_file_digests *files) {
  uint64_t bytes = 0;
  struct stat info;
  pthread_mutex_lock(&self->lock);
  for (size_t i = 0; i < files->count; i++) {
    const td_store_hold *hold = find_hold(self, files->items[i].digest);
    if (hold && hold->count == 1 && stat(path_of(self, hold->digest).text, &info) == 0)
      bytes += (uint64_t)info.st_size;
  }
  pthread_mutex_unlock(&self->lock);
  return bytes;
}

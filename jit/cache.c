// An entry is its contents followed by a seal: a digest of the contents and the key. So a file that
// is cut short, altered or stored under the wrong name is a miss, and nothing needs an fsync.
#include "jit/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/file.h"
#include "base/memory.h"

enum { ABANDONED_SECONDS = 600, STAT_BLOCK_BYTES = 512 };

static const char *const shelf_names[] = {[TD_CACHE_KERNELS] = "kernels",
                                          [TD_CACHE_BUNDLES] = "bundles",
                                          [TD_CACHE_DESCRIPTIONS] = "descriptions",
                                          [TD_CACHE_WEIGHTS] = "weights",
                                          [TD_CACHE_VERDICTS] = "verdicts"};

typedef struct {
  td_bytes contents;
  td_digest seal;
} entry;

static td_digest seal_of(td_digest key, td_bytes contents) {
  td_digest both[] = {key, td_digest_of(contents.data, contents.size)};
  return td_digest_of(both, sizeof both);
}

static char *entry_path(td_arena *arena, const td_cache *cache, td_cache_shelf shelf,
                        td_digest key) {
  return td_arena_printf(arena, "%s/%s/%s", cache->folder, shelf_names[shelf], key.hex);
}

td_status td_cache_look_up(const td_cache *cache, td_arena *arena, td_cache_shelf shelf,
                           td_digest key, bool *is_found, td_bytes *out) {
  *is_found = false;
  if (!cache->folder) return TD_OK;
  const char *path = entry_path(arena, cache, shelf, key);
  utimensat(AT_FDCWD, path, NULL, 0); // an entry's age is the time since its last use
  td_status status = td_read_file(arena, path, out);
  if (td_status_memory_wanted(status)) return status;
  bool readable = !status;
  td_status_free(status);
  if (!readable || out->size < sizeof(td_digest)) return TD_OK;
  out->size -= sizeof(td_digest);
  *is_found = memcmp(seal_of(key, *out).hex, out->data + out->size, sizeof(td_digest)) == 0;
  return TD_OK;
}

bool td_cache_get(const td_cache *cache, td_arena *arena, td_cache_shelf shelf, td_digest key,
                  td_bytes *out) {
  bool is_found;
  td_status_free(td_cache_look_up(cache, arena, shelf, key, &is_found, out));
  return is_found;
}

static td_status write_entry(int fd, const void *context) {
  const entry *sealed = context;
  TD_TRY(td_write_all(fd, sealed->contents.data, sealed->contents.size));
  return td_write_all(fd, &sealed->seal, sizeof sealed->seal);
}

td_status td_cache_put(const td_cache *cache, td_cache_shelf shelf, td_digest key,
                       td_bytes contents) {
  if (!cache->folder) return TD_OK;
  td_arena arena = {0};
  char *path = entry_path(&arena, cache, shelf, key);
  td_status status = td_make_folders(td_path_folder(&arena, path));
  if (!status)
    status = td_write_file_with(path, write_entry, &(entry){contents, seal_of(key, contents)});
  td_arena_release(&arena);
  return td_context(status, "the cache cannot keep an entry");
}

typedef struct {
  const char *path;
  int64_t bytes, used_ns;
} stored_file;
typedef TD_LIST(stored_file) stored_files;

// Most kernels are smaller than a block. A file system that has not placed a file yet, or that
// compresses it, may report fewer blocks than its size.
static int64_t bytes_on_disk(const struct stat *info) {
  return td_max64(info->st_size, (int64_t)info->st_blocks * STAT_BLOCK_BYTES);
}

static void list_shelf(td_arena *arena, const char *shelf, stored_files *out) {
  DIR *folder = opendir(shelf);
  if (!folder) return;
  for (const struct dirent *found; (found = readdir(folder));) {
    // Only what is named after a key is ours. A longer name is an entry that is being written.
    size_t key_length = sizeof(td_digest) - 1;
    struct stat info;
    if (strspn(found->d_name, "0123456789abcdef") != key_length ||
        fstatat(dirfd(folder), found->d_name, &info, AT_SYMLINK_NOFOLLOW))
      continue;
    if (!found->d_name[key_length])
      TD_PUSH(arena, out,
              (stored_file){td_path_join(arena, shelf, found->d_name), bytes_on_disk(&info),
                            info.st_mtim.tv_sec * INT64_C(1000000000) + info.st_mtim.tv_nsec});
    else if (time(NULL) - info.st_mtime > ABANDONED_SECONDS)
      unlinkat(dirfd(folder), found->d_name, 0);
  }
  closedir(folder);
}

static int newest_first(const void *left, const void *right) {
  const stored_file *a = left, *b = right;
  return (a->used_ns < b->used_ns) - (a->used_ns > b->used_ns);
}

void td_cache_trim(const td_cache *cache, int64_t max_bytes) {
  if (!cache->folder) return;
  td_arena arena = {0};
  stored_files files = {0};
  for (size_t i = 0; i < TD_COUNT(shelf_names); i++)
    list_shelf(&arena, td_path_join(&arena, cache->folder, shelf_names[i]), &files);
  if (files.count > 1) qsort(files.items, files.count, sizeof *files.items, newest_first);
  for (size_t i = 0; i < files.count; i++) {
    if (files.items[i].bytes <= max_bytes) max_bytes -= files.items[i].bytes;
    else unlink(files.items[i].path);
  }
  td_arena_release(&arena);
}

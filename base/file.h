// Files and paths. Files are read into memory, never mapped: their owner may overwrite them.
#pragma once

#include "base/arena.h"
#include "base/reader.h"

// Where shm_open keeps its objects. They are opened by path, since Android lacks that function.
#define TD_SHARED_MEMORY_FOLDER "/dev/shm"

// Opens a regular file for reading.
td_status td_open_file(const char *path, int *fd, uint64_t *size);
// The contents are followed by a NUL that `out` does not count.
td_status td_read_file(td_arena *arena, const char *path, td_bytes *out);
td_status td_read_fd(td_arena *arena, int fd, td_bytes *out);
td_status td_read_at(int fd, uint64_t offset, void *out, size_t size);
td_status td_write_all(int fd, const void *data, size_t size);
// A file with no name, which needs no writable folder.
td_status td_memory_file(const char *label, int *fd);

// Writes under a temporary name and renames, so that readers see all of the file or none of it.
typedef td_status (*td_file_writer)(int fd, const void *context);
td_status td_write_file_with(const char *path, td_file_writer writer, const void *context);
// Never writes through what is at `path`, so it suits a folder that another user controls.
td_status td_replace_file(const char *path, td_file_writer writer, const void *context);
td_status td_write_file(const char *path, td_bytes contents);
td_status td_make_folders(const char *path);

char *td_path_folder(td_arena *arena, const char *path);
// An absolute `path` is returned as it is.
char *td_path_join(td_arena *arena, const char *folder, const char *path);
// "models/net.onnx" gives "net.onnx".
const char *td_path_name(const char *path);
// "models/net.onnx" gives "net".
char *td_path_stem(td_arena *arena, const char *path);
char *td_path_with_ending(td_arena *arena, const char *path, const char *ending);

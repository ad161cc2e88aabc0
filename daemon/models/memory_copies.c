#include "daemon/models/memory_copies.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/budget.h"
#include "base/file.h"
#include "base/log.h"
#include "jit/compiler_call.h"
#include "jit/precompiled.h"

// A general program leaves few shapes to the compiler, which are not worth a large model's bytes.
enum { MOST_BYTES_BESIDE_GENERAL = 16 << 20 };

static size_t size_of_all(const td_file_digests *files) {
  size_t bytes = 0;
  struct stat info;
  for (size_t i = 0; i < files->count; i++)
    if (stat(files->items[i].path, &info) == 0) bytes += (size_t)info.st_size;
  return bytes;
}

static td_status copy_file(td_arena *arena, const td_source *source, td_file_digest *file) {
  int descriptor;
  td_digest copied;
  TD_TRY(td_memory_file("model", &descriptor));
  file->descriptor = descriptor;
  td_bytes contents;
  TD_TRY(td_read_file(arena, file->path, &contents));
  TD_TRY(td_write_all(descriptor, contents.data, contents.size));
  TD_TRY(td_digest_file(td_locate(arena, &source->copies, file->path), &copied));
  return td_digest_equal(copied, file->digest) ? TD_OK : td_changed_on_disk(source);
}

static td_status copy_files(td_version *version, size_t bytes) {
  TD_TRY(td_budget_charge(bytes, bytes));
  version->copied_bytes = bytes;
  td_status status = TD_OK;
  for (size_t i = 0; i < version->held.count && !status; i++) {
    td_arena arena = {0};
    status = copy_file(&arena, &version->model.source, &version->held.items[i]);
    td_arena_release(&arena);
  }
  return status;
}

void td_make_memory_copies(td_version *version) {
  const td_description *model = &version->model.description;
  if (!version->interface.state.count || td_is_precompiled(model) ||
      td_description_is_static(model))
    return;
  size_t bytes = size_of_all(&version->held);
  if (version->general && bytes > MOST_BYTES_BESIDE_GENERAL) return;
  td_status failure = copy_files(version, bytes);
  if (failure) td_free_memory_copies(version);
  td_log_status(TD_LOG_WARNING,
                td_context(failure,
                           "model \"%s\": after a swap, its open sequences can take no "
                           "new shape",
                           version->name));
}

void td_free_memory_copies(td_version *version) {
  for (size_t i = 0; i < version->held.count; i++) {
    if (version->held.items[i].descriptor) close(version->held.items[i].descriptor);
    version->held.items[i].descriptor = 0;
  }
  td_budget_refund(version->copied_bytes);
  version->copied_bytes = 0;
}

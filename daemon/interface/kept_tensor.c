#include "daemon/interface/kept_tensor.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/budget.h"
#include "base/checked.h"

enum { SPARE_SHARE = 8, LEAST_SPARE_BYTES = 16 << 10 };

static size_t in_pages(size_t bytes) {
  return (size_t)td_round_up(td_max64((int64_t)bytes, 1), sysconf(_SC_PAGESIZE));
}

static size_t with_spare_room(size_t bytes) {
  return in_pages(bytes + (size_t)td_max64((int64_t)bytes / SPARE_SHARE, LEAST_SPARE_BYTES));
}

td_status td_kept_allocate(td_kept_tensor *self) {
  return td_arena_alloc_data(&self->arena, td_tensor_bytes(&self->tensor), &self->tensor.data);
}

static td_status map(td_kept_tensor *self, size_t bytes, size_t whole_bytes) {
  size_t added = bytes - self->mapped_bytes;
  TD_TRY(td_budget_charge(added, whole_bytes));
  void *data = self->mapped_bytes
                   ? mremap(self->tensor.data, self->mapped_bytes, bytes, MREMAP_MAYMOVE)
                   : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    td_budget_refund(added);
    return td_fail_for_memory(added, "out of memory for %zu bytes", added);
  }
#ifdef MADV_POPULATE_WRITE // one call, in place of a fault for each page
  madvise((char *)data + self->mapped_bytes, added, MADV_POPULATE_WRITE);
#endif
  if (!self->mapped_bytes && self->tensor.data)
    memcpy(data, self->tensor.data, td_tensor_bytes(&self->tensor));
  td_arena_release(&self->arena);
  self->tensor.data = data;
  self->mapped_bytes = bytes;
  return TD_OK;
}

td_status td_kept_grow(td_kept_tensor *self, size_t bytes, size_t whole_bytes) {
  if (self->mapped_bytes && bytes <= self->mapped_bytes) return TD_OK;
  return map(self, with_spare_room(bytes), whole_bytes);
}

void td_kept_trim(td_kept_tensor *self) {
  size_t bytes = in_pages(td_tensor_bytes(&self->tensor));
  if (bytes >= self->mapped_bytes ||
      munmap((char *)self->tensor.data + bytes, self->mapped_bytes - bytes) != 0)
    return;
  td_budget_refund(self->mapped_bytes - bytes);
  self->mapped_bytes = bytes;
}

size_t td_kept_bytes(const td_kept_tensor *self) {
  return self->mapped_bytes + td_arena_bytes(&self->arena);
}

void td_kept_release(td_kept_tensor *self) {
  if (self->mapped_bytes) munmap(self->tensor.data, self->mapped_bytes);
  td_budget_refund(self->mapped_bytes);
  td_arena_release(&self->arena);
  *self = (td_kept_tensor){0};
}

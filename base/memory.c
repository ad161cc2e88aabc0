#include "base/memory.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LARGE_BLOCK = 64 << 10, HUGE_PAGE = 2 << 20, SPARE_BYTES = 16 << 20 };

static bool keeps_spare;
static void *_Atomic spare; // never touched, so it takes no more than addresses

static bool has_spare(void) {
  if (!keeps_spare || spare) return true;
  void *fresh = mmap(NULL, SPARE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (fresh == MAP_FAILED) return false;
  if (!atomic_compare_exchange_strong(&spare, &(void *){NULL}, fresh)) munmap(fresh, SPARE_BYTES);
  return true;
}

void td_keep_spare_memory(void) {
  keeps_spare = true;
  has_spare();
}

static void give_up_spare(void) {
  void *memory = atomic_exchange(&spare, NULL);
  if (memory) munmap(memory, SPARE_BYTES);
}

static void *or_exit(void *memory) {
  if (memory) return memory;
  fputs("out of memory\n", stderr);
  _exit(1);
}

void *td_alloc(size_t bytes) {
  void *memory = calloc(1, bytes ? bytes : 1);
  if (memory) return memory;
  give_up_spare();
  return or_exit(calloc(1, bytes ? bytes : 1));
}

void *td_realloc(void *memory, size_t bytes) {
  void *moved = realloc(memory, bytes ? bytes : 1);
  if (moved) return moved;
  give_up_spare();
  return or_exit(realloc(memory, bytes ? bytes : 1));
}

char *td_strdup(const char *text) {
  size_t bytes = strlen(text) + 1;
  return memcpy(td_alloc(bytes), text, bytes);
}

static td_status out_of_memory(size_t bytes) {
  return td_fail_for_memory(bytes, "out of memory for %zu bytes", bytes);
}

static bool may_take(size_t bytes) { return bytes < LARGE_BLOCK || has_spare(); }

td_status td_resize_data(void **data, size_t bytes) {
  void *moved = may_take(bytes) ? realloc(*data, bytes ? bytes : 1) : NULL;
  if (!moved) return out_of_memory(bytes);
  *data = moved;
  return TD_OK;
}

// Huge pages fill several times faster, and spare the TLB while weights stream past.
static size_t alignment_for(size_t bytes) { return bytes >= HUGE_PAGE ? HUGE_PAGE : TD_ALIGNMENT; }

static td_status finish_data(void *data, size_t bytes) {
  if (!data) return out_of_memory(bytes);
  if (bytes >= HUGE_PAGE) madvise(data, bytes - bytes % HUGE_PAGE, MADV_HUGEPAGE);
  return TD_OK;
}

td_status td_alloc_data(size_t bytes, void **out) {
  if (!may_take(bytes) || posix_memalign(out, alignment_for(bytes), bytes ? bytes : 1)) *out = NULL;
  return finish_data(*out, bytes);
}

td_status td_alloc_data_within(size_t bytes, void **block, void **out) {
  size_t alignment = alignment_for(bytes);
  // Small ones stay exact, so that sanitizers see any overrun.
  if (bytes < LARGE_BLOCK || bytes > SIZE_MAX - alignment) {
    td_status status = td_alloc_data(bytes, out);
    *block = *out;
    return status;
  }
  *block = may_take(bytes) ? malloc(bytes + alignment) : NULL;
  *out = *block ? (char *)*block + -(uintptr_t)*block % alignment : NULL;
  return finish_data(*out, bytes);
}

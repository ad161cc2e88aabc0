// Heap memory. Bookkeeping cannot fail; anything whose size comes from input can.
#pragma once

#include <stddef.h>

#include "base/status.h"

// Libraries built by TVM assume this much, and it covers every vector width.
enum { TD_ALIGNMENT = 128 };

#define TD_COUNT(array) (sizeof(array) / sizeof *(array))

// For small records. The memory is zeroed; the process ends if there is none.
void *td_alloc(size_t bytes) __attribute__((returns_nonnull));
void *td_realloc(void *memory, size_t bytes) __attribute__((returns_nonnull));
char *td_strdup(const char *text) __attribute__((returns_nonnull));
// Sets some aside for those three, which large data cannot take. Call it before starting threads.
void td_keep_spare_memory(void);

// For tensors and file contents: aligned to TD_ALIGNMENT, not zeroed, released with free().
td_status td_alloc_data(size_t bytes, void **out);
// The same inside `block`, which is what must be freed. For memory that comes and goes: glibc
// cannot reuse a freed aligned block for another of its size, so the heap would keep growing.
td_status td_alloc_data_within(size_t bytes, void **block, void **out);
// As realloc, and so not aligned for a tensor. A failure leaves the data as it was.
td_status td_resize_data(void **data, size_t bytes);

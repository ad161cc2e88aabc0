// An arena owns many allocations and frees them at once. A zeroed td_arena is ready for use.
#pragma once

#include <stddef.h>

#include "base/status.h"

typedef struct {
  struct td_arena_block *blocks;
  char *next;
  size_t left;
} td_arena;

// Zeroed memory, which like td_alloc's is for bookkeeping and never fails.
void *td_arena_alloc(td_arena *arena, size_t bytes) __attribute__((returns_nonnull));
// td_alloc_data, freed with the arena. The budget may refuse it (budget.h).
td_status td_arena_alloc_data(td_arena *arena, size_t bytes, void **out);
// Hands a heap allocation over to the arena, and returns it.
void *td_arena_adopt(td_arena *arena, void *memory);
void *td_arena_copy(td_arena *arena, const void *data, size_t bytes);
char *td_arena_strndup(td_arena *arena, const char *text, size_t length);
char *td_arena_strdup(td_arena *arena, const char *text);
char *td_arena_printf(td_arena *arena, const char *format, ...) TD_PRINTF(2, 3);
void td_arena_release(td_arena *arena);
// Frees what it was given since `earlier`, a copy of it, was made.
void td_arena_rewind(td_arena *arena, const td_arena *earlier);
// What it has allocated. What it adopted does not count.
size_t td_arena_bytes(const td_arena *arena);

#define TD_NEW_ARRAY(arena, type, count)                                                           \
  ((type *)td_arena_alloc(arena, sizeof(type) * (size_t)(count)))
#define TD_NEW(arena, type) TD_NEW_ARRAY(arena, type, 1)

// A growing array in an arena. Zeroed, it is empty.
#define TD_LIST(type)                                                                              \
  struct {                                                                                         \
    type *items;                                                                                   \
    size_t count, capacity;                                                                        \
  }

#define TD_PUSH(arena, list, ...)                                                                  \
  do {                                                                                             \
    (list)->items = td_arena_grow(arena, (list)->items, (list)->count, &(list)->capacity,          \
                                  sizeof *(list)->items);                                          \
    (list)->items[(list)->count] = (__VA_ARGS__);                                                  \
    (list)->count++;                                                                               \
  } while (0)

void *td_arena_grow(td_arena *arena, void *items, size_t count, size_t *capacity, size_t item_bytes)
    __attribute__((returns_nonnull));

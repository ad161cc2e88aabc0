#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "base/budget.h"
#include "base/checked.h"
#include "base/memory.h"
#include "base/text.h"

enum { BLOCK_BYTES = 16 << 10 };

struct td_arena_block {
  struct td_arena_block *next;
  void *memory;
  size_t bytes; // that the budget has counted for it
};

static void *add_block(td_arena *arena, void *memory, size_t bytes) {
  struct td_arena_block *block = td_alloc(sizeof *block);
  *block = (struct td_arena_block){arena->blocks, memory, bytes};
  arena->blocks = block;
  return memory;
}

static void *add_zeroed_block(td_arena *arena, size_t bytes) {
  void *memory = td_alloc(bytes);
  td_budget_count(bytes, SIZE_MAX);
  return add_block(arena, memory, bytes);
}

void *td_arena_adopt(td_arena *arena, void *memory) { return add_block(arena, memory, 0); }

void *td_arena_alloc(td_arena *arena, size_t bytes) {
  if (bytes > BLOCK_BYTES / 4) return add_zeroed_block(arena, bytes);
  bytes = (size_t)td_round_up(bytes ? (int64_t)bytes : 1, alignof(max_align_t));
  if (bytes > arena->left) {
    arena->next = add_zeroed_block(arena, BLOCK_BYTES);
    arena->left = BLOCK_BYTES;
  }
  void *memory = arena->next;
  arena->next += bytes;
  arena->left -= bytes;
  return memory;
}

td_status td_arena_alloc_data(td_arena *arena, size_t bytes, void **out) {
  TD_TRY_GIVEN(arena && out);
  void *block;
  TD_TRY(td_budget_charge(bytes, bytes));
  td_status status = td_alloc_data_within(bytes, &block, out);
  if (status) td_budget_refund(bytes);
  else add_block(arena, block, bytes);
  return status;
}

size_t td_arena_bytes(const td_arena *arena) {
  size_t bytes = 0;
  for (const struct td_arena_block *at = arena->blocks; at; at = at->next) bytes += at->bytes;
  return bytes;
}

void *td_arena_copy(td_arena *arena, const void *data, size_t bytes) {
  void *copy = td_arena_alloc(arena, bytes);
  return bytes ? memcpy(copy, data, bytes) : copy;
}

char *td_arena_strndup(td_arena *arena, const char *text, size_t length) {
  char *copy = td_arena_alloc(arena, length + 1);
  return length ? memcpy(copy, text, length) : copy;
}

char *td_arena_strdup(td_arena *arena, const char *text) {
  return td_arena_strndup(arena, text, strlen(text));
}

char *td_arena_printf(td_arena *arena, const char *format, ...) {
  td_text text = {0};
  va_list args;
  va_start(args, format);
  td_text_vprintf(&text, format, args);
  va_end(args);
  char *copy = td_arena_strndup(arena, text.data, text.size);
  td_text_free(&text);
  return copy;
}

void *td_arena_grow(td_arena *arena, void *items, size_t count, size_t *capacity,
                    size_t item_bytes) {
  if (count < *capacity) return items;
  *capacity = count < 4 ? 4 : count * 2;
  void *larger = td_arena_alloc(arena, *capacity * item_bytes);
  return count ? memcpy(larger, items, count * item_bytes) : larger;
}

static void free_blocks(struct td_arena_block *block, const struct td_arena_block *end) {
  while (block != end) {
    struct td_arena_block *next = block->next;
    free(block->memory);
    td_budget_refund(block->bytes);
    free(block);
    block = next;
  }
}

void td_arena_release(td_arena *arena) {
  if (!arena) return;
  // Read first: the arena itself may live in one of its blocks.
  struct td_arena_block *blocks = arena->blocks;
  *arena = (td_arena){0};
  free_blocks(blocks, NULL);
}

// What was left of the block of that time may have been used since, and so is not zeroed.
void td_arena_rewind(td_arena *arena, const td_arena *earlier) {
  free_blocks(arena->blocks, earlier->blocks);
  *arena = (td_arena){earlier->blocks};
}

#include "jit/weight_store.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

// Weights that came into memory together: from one compilation, or from one cache entry.
struct td_weight_block {
  td_weight_block *next;
  td_arena arena;
  td_digest model;
  const td_section *weights;
  size_t count, holds, bytes;
};

static void retain(td_weight_hold *hold, td_weight_block *block) {
  for (size_t i = 0; i < hold->count; i++)
    if (hold->blocks[i] == block) return;
  hold->blocks = td_realloc(hold->blocks, (hold->count + 1) * sizeof(td_weight_block *));
  hold->blocks[hold->count++] = block;
  block->holds++;
}

void td_weights_add(td_weight_hold *hold, td_arena *arena, const td_section *weights,
                    size_t count) {
  td_weight_block *block = td_arena_adopt(arena, td_alloc(sizeof *block)),
                  **link = &hold->store->blocks;
  *block =
      (td_weight_block){NULL, *arena, hold->model, weights, count, .bytes = td_arena_bytes(arena)};
  *arena = (td_arena){0};
  pthread_mutex_lock(&hold->store->lock);
  while (*link) link = &(*link)->next;
  *link = block;
  retain(hold, block);
  pthread_mutex_unlock(&hold->store->lock);
}

static const td_section *find_in(const td_weight_block *block, const td_section *weight) {
  for (size_t i = 0; i < block->count; i++)
    if (block->weights[i].bytes.size == weight->bytes.size &&
        td_streq(block->weights[i].name, weight->name))
      return &block->weights[i];
  return NULL;
}

// The oldest copy wins, so that of two threads which brought the same weight, one's copy goes.
bool td_weights_find(td_weight_hold *hold, td_section *weight) {
  const td_section *found = NULL;
  pthread_mutex_lock(&hold->store->lock);
  for (td_weight_block *block = hold->store->blocks; block && !found; block = block->next)
    if (td_digest_equal(block->model, hold->model) && (found = find_in(block, weight)))
      retain(hold, block);
  pthread_mutex_unlock(&hold->store->lock);
  if (found) weight->bytes = found->bytes;
  return found;
}

td_words td_weights_hold_all(td_weight_hold *hold, td_arena *arena) {
  td_words names = {0};
  pthread_mutex_lock(&hold->store->lock);
  for (td_weight_block *block = hold->store->blocks; block; block = block->next) {
    if (!td_digest_equal(block->model, hold->model)) continue;
    retain(hold, block);
    for (size_t i = 0; i < block->count; i++) TD_PUSH(arena, &names, block->weights[i].name);
  }
  pthread_mutex_unlock(&hold->store->lock);
  return names;
}

size_t td_weights_bytes(td_weight_store *store, td_digest model) {
  size_t bytes = 0;
  pthread_mutex_lock(&store->lock);
  for (const td_weight_block *block = store->blocks; block; block = block->next)
    if (td_digest_equal(block->model, model)) bytes += block->bytes;
  pthread_mutex_unlock(&store->lock);
  return bytes;
}

static bool let_go(td_weight_store *store, td_weight_block *block) {
  pthread_mutex_lock(&store->lock);
  bool was_last = --block->holds == 0;
  td_weight_block **link = &store->blocks;
  while (*link != block) link = &(*link)->next;
  if (was_last) *link = block->next;
  pthread_mutex_unlock(&store->lock);
  return was_last;
}

void td_weights_release(td_weight_hold *hold) {
  for (size_t i = 0; i < hold->count; i++)
    if (let_go(hold->store, hold->blocks[i])) td_arena_release(&hold->blocks[i]->arena);
  free(hold->blocks);
  *hold = (td_weight_hold){hold->store, hold->model};
}

#include "compiler/codegen/memory_plan.h"

#include <string.h>

#include "base/checked.h"
#include "base/memory.h"

typedef struct {
  size_t owner; // the entry whose memory it is: itself, unless it is a reshape
  size_t last_use;
  bool is_own_storage;
} lifetime;

typedef struct {
  size_t start, end, last_use;
} block;

typedef struct {
  block *blocks; // in order of their starts
  size_t count;
} heap;

// What a loop reads from outside must last until the jump that leads back.
static void prolong_through_loop(const td_plan *plan, size_t jump, lifetime *lives) {
  size_t top = plan->nodes.items[jump].target;
  for (size_t i = 0; i < plan->nodes.items[top].first_output; i++)
    if (lives[i].last_use >= top) lives[i].last_use = jump;
}

static lifetime *find_lifetimes(td_arena *arena, const td_plan *plan) {
  lifetime *lives = TD_NEW_ARRAY(arena, lifetime, plan->entries.count);
  for (size_t i = 0; i < plan->nodes.count; i++) {
    const td_plan_node *node = &plan->nodes.items[i];
    for (size_t j = 0; j < node->inputs.count; j++)
      lives[lives[node->inputs.items[j]].owner].last_use = i;
    for (size_t entry = node->first_output; entry < node->first_output + node->output_count;
         entry++)
      lives[entry] =
          (lifetime){td_node_is(node, TD_NOP) ? lives[node->inputs.items[0]].owner : entry, i,
                     !node->function};
    if (td_node_is(node, TD_JUMP) && node->target <= i) prolong_through_loop(plan, i, lives);
  }
  for (size_t i = 0; i < plan->outputs.count; i++)
    lives[lives[plan->outputs.items[i].entry].owner].is_own_storage = true;
  return lives;
}

// The lowest gap that fits, so that the same few addresses are reused while they are in cache.
static size_t allocate(heap *self, size_t bytes, size_t now, size_t last_use) {
  size_t alive = 0, start = 0, at = 0;
  for (size_t i = 0; i < self->count; i++)
    if (self->blocks[i].last_use >= now) self->blocks[alive++] = self->blocks[i];
  for (; at < alive && start + bytes > self->blocks[at].start; at++) start = self->blocks[at].end;
  memmove(self->blocks + at + 1, self->blocks + at, (alive - at) * sizeof(block));
  self->blocks[at] =
      (block){start, (size_t)td_round_up((int64_t)(start + bytes), TD_ALIGNMENT), last_use};
  self->count = alive + 1;
  return start;
}

void td_plan_memory(td_plan *plan) {
  enum { SHARED_STORAGE = 0 };
  td_arena arena = {0};
  const lifetime *lives = find_lifetimes(&arena, plan);
  heap shared = {TD_NEW_ARRAY(&arena, block, plan->entries.count)};
  size_t storages = SHARED_STORAGE + 1;
  for (size_t i = 0; i < plan->nodes.count; i++) {
    const td_plan_node *node = &plan->nodes.items[i];
    for (size_t id = node->first_output; id < node->first_output + node->output_count; id++) {
      td_plan_entry *entry = &plan->entries.items[id];
      const td_plan_entry *owner = &plan->entries.items[lives[id].owner];
      entry->storage = SHARED_STORAGE;
      if (owner != entry)
        *entry = (td_plan_entry){entry->type, entry->shape, owner->storage, owner->offset};
      else if (lives[id].is_own_storage) entry->storage = storages++;
      else
        entry->offset =
            allocate(&shared, td_tensor_bytes(&(td_tensor){NULL, entry->type, entry->shape}), i,
                     lives[id].last_use);
    }
  }
  td_arena_release(&arena);
}

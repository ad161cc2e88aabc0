#include "graph-runtime/storage.h"

#include "base/checked.h"

static td_storage *find_or_add(td_arena *arena, td_storages *self, td_storage **link,
                               size_t memory) {
  while (*link && (*link)->memory != memory) link = &(*link)->namesake;
  if (*link) return *link;
  *link = TD_NEW(arena, td_storage);
  (*link)->memory = memory;
  TD_PUSH(arena, &self->all, *link);
  return *link;
}

void td_storages_size(td_arena *arena, const td_plan *plan, const size_t *memories,
                      td_storages *out) {
  *out = (td_storages){plan, TD_NEW_ARRAY(arena, td_storage *, plan->entries.count)};
  td_storage **by_id = TD_NEW_ARRAY(arena, td_storage *, plan->entries.count + 1);
  for (size_t i = 0; i < plan->nodes.count; i++) {
    const td_plan_node *node = &plan->nodes.items[i];
    for (size_t id = node->first_output; id < node->first_output + node->output_count; id++) {
      const td_plan_entry *entry = &plan->entries.items[id];
      td_storage *storage = out->of_entry[id] =
          find_or_add(arena, out, &by_id[td_plan_has_formulas(plan) ? id : entry->storage],
                      memories ? memories[i] : TD_HOST);
      size_t end = entry->offset + td_entry_bytes(plan, id);
      if (end > storage->bytes) storage->bytes = end;
    }
  }
}

// Memory from outside can stand in for a storage only if the entry is all of it.
static bool bind_whole(td_storages *self, size_t entry, td_storage_role role, size_t port) {
  td_storage *storage = self->of_entry[entry];
  if (storage->role != TD_IN_WORKSPACE || storage->bytes != td_entry_bytes(self->plan, entry))
    return false;
  storage->role = role;
  storage->port = port;
  return true;
}

td_status td_storages_bind(td_storages *self, size_t entry, td_storage_role role, size_t port) {
  if (!bind_whole(self, entry, role, port)) return td_fail(TD_MALFORMED, "it shares its storage");
  if (role == TD_IN_INPUT && self->of_entry[entry]->memory != TD_HOST)
    return td_fail(TD_MALFORMED, "an input must be in the host's memory");
  return TD_OK;
}

void td_storages_offer_output(td_storages *self, size_t entry, size_t port) {
  bind_whole(self, entry, TD_IN_OUTPUT, port);
}

td_status td_storages_lay_out(td_storages *self, size_t memory, size_t alignment, size_t *bytes) {
  int64_t end = td_round_up((int64_t)*bytes, (int64_t)alignment);
  for (size_t i = 0; i < self->all.count && end <= TD_MAX_TENSOR_BYTES; i++) {
    td_storage *storage = self->all.items[i];
    if (storage->role != TD_IN_WORKSPACE || storage->memory != memory) continue;
    storage->start = (size_t)end;
    end += td_round_up((int64_t)storage->bytes, (int64_t)alignment);
  }
  if (end > TD_MAX_TENSOR_BYTES) return td_fail(TD_EXHAUSTED, "the model needs too much memory");
  *bytes = (size_t)end;
  return TD_OK;
}

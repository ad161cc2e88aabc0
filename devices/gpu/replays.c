#include "devices/gpu/replays.h"

#include <stdlib.h>

#include "base/memory.h"

// A profile makes a list of each kernel and each copy.
enum { LISTS_PER_KERNEL = 4, SPARE_LISTS = 64 };

static void destroy_lists(void *context, void *lists) {
  (void)context;
  td_address_cache_release(lists);
  free(lists);
}

void td_replay_cache_init(td_replay_cache *self, size_t most_lists,
                          void (*destroy)(void *context, void *built), void *context) {
  *self = (td_replay_cache){.most_lists = most_lists, destroy, context};
  td_address_cache_init(&self->by_staging, TD_KEPT_WORKSPACES, destroy_lists, NULL);
}

void td_replay_cache_release(td_replay_cache *self) { td_address_cache_release(&self->by_staging); }

size_t td_most_lists(const td_gpu_module *module) {
  return SPARE_LISTS + LISTS_PER_KERNEL * module->kernels.count;
}

td_status td_replay(td_replay_cache *self, uint64_t staging, td_bytes list,
                    td_status (*play)(void *player, td_bytes list, void **built), void *player) {
  td_address_binding *own = td_address_cache_take(
      &self->by_staging, (td_bytes){(const uint8_t *)&staging, sizeof staging});
  if (!own->built)
    td_address_cache_init(own->built = td_alloc(sizeof(td_address_cache)), self->most_lists,
                          self->destroy, self->context);
  td_address_binding *entry = td_address_cache_take(own->built, list);
  td_status status = play(player, list, &entry->built);
  td_address_cache_put(own->built, entry);
  td_address_cache_put(&self->by_staging, own);
  return status;
}

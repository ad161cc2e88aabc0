#include "daemon/protocol/spool.h"

#include <string.h>

#include "base/budget.h"

static void add_part(td_spool *self, const void *data, size_t size) {
  TD_PUSH(self->arena, &self->parts, (td_bytes){data, size});
  self->bytes += size;
}

td_status td_spool_pause(td_spool *self) {
  if (self->text.size < TD_ALWAYS_GRANTED_BYTES) return TD_OK;
  void *part;
  TD_TRY(td_arena_alloc_data(self->arena, self->text.size, &part));
  add_part(self, memcpy(part, self->text.data, self->text.size), self->text.size);
  self->text.size = 0;
  return td_turn_go_on(self->turn);
}

td_status td_spool_finish(td_spool *self, td_status status) {
  add_part(self, td_arena_adopt(self->arena, self->text.data), self->text.size);
  self->text = (td_text){0};
  return status;
}

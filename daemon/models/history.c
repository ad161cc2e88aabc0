#include "daemon/models/history.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

// Larger inputs seldom come twice, so they stay free in a specialisation.
enum { MOST_VALUE_BYTES = 64 };

// One allocation, with room for the values of every deciding input.
static td_shape_record *create_record(const td_ports *ports) {
  size_t each = sizeof(td_tensor) + MOST_VALUE_BYTES;
  return td_alloc(sizeof(td_shape_record) + ports->count * each);
}

static void fill(td_shape_record *record, const td_ports *ports, const td_tensor *inputs) {
  *record = (td_shape_record){(td_tensor *)(record + 1)};
  char *values = (char *)(record->signature + ports->count);
  for (size_t i = 0; i < ports->count; i++) {
    td_tensor *kept = &record->signature[i];
    *kept = (td_tensor){ports->items[i].tensor.name, inputs[i].type, inputs[i].shape};
    size_t bytes = td_tensor_bytes(kept);
    if (ports->items[i].decides_shapes && inputs[i].data && bytes <= MOST_VALUE_BYTES)
      kept->data = memcpy(values + i * MOST_VALUE_BYTES, inputs[i].data, bytes);
  }
}

static size_t place_of(const td_history *self, const td_ports *ports, const td_tensor *inputs) {
  size_t at = 0;
  while (at < self->count &&
         !td_signature_takes(self->records[at]->signature, inputs, ports->count))
    at++;
  return at;
}

td_shape_record *td_history_find(const td_history *self, const td_description *model,
                                 const td_tensor *inputs) {
  size_t at = place_of(self, &model->inputs, inputs);
  return at < self->count ? self->records[at] : NULL;
}

td_shape_record *td_history_touch(td_history *self, const td_description *model,
                                  const td_tensor *inputs) {
  size_t at = place_of(self, &model->inputs, inputs);
  if (at == self->count) {
    if (self->count < TD_MOST_REMEMBERED_SHAPES)
      self->records[self->count++] = create_record(&model->inputs);
    fill(self->records[at = self->count - 1], &model->inputs, inputs);
  }
  td_shape_record *record = self->records[at];
  for (; at; at--) self->records[at] = self->records[at - 1];
  return self->records[0] = record;
}

void td_history_release(td_history *self) {
  while (self->count) free(self->records[--self->count]);
}

// Where a buffer's elements are. Global and shared memory are arrays of units of one, two or four
// words, whatever a buffer holds, so narrow types need nothing of the device. Private memory holds
// values as they are.
#pragma once

#include "compiler/codegen/spirv/emitter.h"

enum { TD_WORD_BYTES = 4, TD_WIDEST_UNIT = 16 };

void td_spv_place_private(td_spv_emitter *self, const td_buffer *buffer);
void td_spv_place_shared(td_spv_emitter *self, const td_buffer *buffer, td_stmt body);
void td_spv_place_global(td_spv_emitter *self, const td_buffer *buffer, td_spv_binding *binding,
                         td_spv_id start);

static inline td_spv_memory *td_spv_memory_of(td_spv_emitter *self, td_expr access) {
  return td_map_get(&self->memories, access->buffer);
}
static inline int td_spv_element_bytes(td_expr access) {
  return (int)td_dtype_bytes(access->buffer->type);
}
static inline int td_spv_least_unit(td_expr access) {
  return (int)td_max64(td_spv_element_bytes(access), TD_WORD_BYTES);
}
// The widest unit that the access fills, one after another; 0 if there is none.
int td_spv_whole_unit(td_expr access);
td_spv_id td_spv_unit_type(td_spv_module *module, int bytes);
td_spv_id td_spv_unit_pointer(td_spv_module *module, const td_spv_memory *memory, int unit,
                              td_spv_id index);

// The unit that has an element, and the byte in it at which that starts.
typedef struct {
  td_expr index; // NULL if only the run can tell
  int byte;
} td_spv_position;
td_spv_position td_spv_position_of(td_ir *ir, td_expr access, int lane, int unit);

// The word that has an element, or part of it, and the bit at which that starts.
typedef struct {
  td_spv_id pointer, bit;
} td_spv_field;
td_spv_field td_spv_field_of(td_spv_emitter *self, td_expr access, int lane, int word);

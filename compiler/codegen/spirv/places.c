#include "compiler/codegen/spirv/places.h"

#include "compiler/loops/rewrite.h"

static void place(td_spv_emitter *self, const td_buffer *buffer, td_spv_memory memory) {
  td_arena *arena = self->module.arena;
  td_map_put(arena, &self->memories, buffer, td_arena_copy(arena, &memory, sizeof memory));
}

static td_spv_id new_array(td_spv_module *module, SpvStorageClass storage, td_spv_id element,
                           int64_t count) {
  td_spv_id length = NUMBER(td_max64(count, 1));
  return td_spv_variable(module, storage,
                         td_spv_declare(module, SpvOpTypeArray, 0, TD_WORDS(element, length)));
}

void td_spv_place_private(td_spv_emitter *self, const td_buffer *buffer) {
  int64_t count = td_buffer_elements(buffer) * (td_spv_is_wide(buffer->type) ? 2 : 1);
  td_spv_id type = td_spv_type(self, buffer->type);
  place(self, buffer,
        (td_spv_memory){TD_SPV_PRIVATE,
                        new_array(&self->module, SpvStorageClassFunction, type, count)});
}

void td_spv_place_global(td_spv_emitter *self, const td_buffer *buffer, td_spv_binding *binding,
                         td_spv_id start) {
  place(self, buffer, (td_spv_memory){TD_SPV_GLOBAL, .binding = binding, .start = start});
}

int td_spv_whole_unit(td_expr access) {
  td_expr index = access->args[0];
  if (index->type.lanes > 1 && (index->kind != TD_RAMP || !td_is_int(index->args[1], 1))) return 0;
  int unit = (int)td_gcd(td_access_alignment(access), (int64_t)td_dtype_bytes(access->type));
  return unit >= TD_WORD_BYTES ? unit : 0;
}

typedef struct {
  const td_buffer *buffer;
  int unit;
} unit_finder;

static bool narrow_to_store(td_stmt s, void *context) {
  unit_finder *self = context;
  if (s->kind == TD_STORE && s->store.target->buffer == self->buffer)
    self->unit = (int)td_min64(self->unit, td_max64(td_spv_whole_unit(s->store.target),
                                                    td_spv_least_unit(s->store.target)));
  return false;
}

// Shared memory can be declared in only one way, so its narrowest store decides.
void td_spv_place_shared(td_spv_emitter *self, const td_buffer *buffer, td_stmt body) {
  td_spv_module *module = &self->module;
  unit_finder found = {buffer, TD_WIDEST_UNIT};
  td_any_stmt(body, narrow_to_store, &found);
  int64_t bytes = td_buffer_elements(buffer) * (int64_t)td_dtype_bytes(buffer->type);
  td_spv_id unit = td_spv_vector_type(module, module->word, (uint32_t)found.unit / TD_WORD_BYTES);
  place(self, buffer,
        (td_spv_memory){
            TD_SPV_SHARED,
            new_array(module, SpvStorageClassWorkgroup, unit, td_ceil_div(bytes, found.unit)),
            found.unit});
}

td_spv_id td_spv_unit_type(td_spv_module *module, int bytes) {
  if (bytes >= TD_WORD_BYTES)
    return td_spv_vector_type(module, module->word, (uint32_t)bytes / TD_WORD_BYTES);
  if (bytes == 1)
    td_spv_require(module, SpvCapabilityStorageBuffer8BitAccess, "SPV_KHR_8bit_storage");
  else td_spv_require(module, SpvCapabilityStorageBuffer16BitAccess, NULL);
  return td_spv_declare(module, SpvOpTypeInt, 0, TD_WORDS(8 * (uint32_t)bytes, false));
}

static td_spv_id view_of(td_spv_module *module, td_spv_binding *binding, int unit) {
  if (binding->views[unit]) return binding->views[unit];
  td_spv_id array = td_spv_declare(module, SpvOpTypeRuntimeArray, 0,
                                   TD_WORDS(td_spv_unit_type(module, unit))),
            block = td_spv_declare(module, SpvOpTypeStruct, 0, TD_WORDS(array)),
            view = td_spv_variable(module, SpvStorageClassStorageBuffer, block);
  td_spv_decorate(module, SpvOpDecorate, TD_WORDS(array, SpvDecorationArrayStride, (uint32_t)unit));
  td_spv_decorate(module, SpvOpDecorate, TD_WORDS(block, SpvDecorationBlock));
  td_spv_decorate(module, SpvOpMemberDecorate, TD_WORDS(block, 0, SpvDecorationOffset, 0));
  td_spv_decorate(module, SpvOpDecorate, TD_WORDS(view, SpvDecorationDescriptorSet, 0));
  td_spv_decorate(module, SpvOpDecorate, TD_WORDS(view, SpvDecorationBinding, binding->number));
  td_spv_decorate(
      module, SpvOpDecorate,
      TD_WORDS(view, binding->is_written ? SpvDecorationAliased : SpvDecorationRestrict));
  if (!binding->is_written)
    td_spv_decorate(module, SpvOpDecorate, TD_WORDS(view, SpvDecorationNonWritable));
  return binding->views[unit] = view;
}

static td_spv_id divided(td_spv_module *module, td_spv_id value, int power) {
  return power == 1 ? value
                    : WORD(ShiftRightLogical, value, NUMBER(__builtin_ctz((unsigned)power)));
}

td_spv_id td_spv_unit_pointer(td_spv_module *module, const td_spv_memory *memory, int unit,
                              td_spv_id index) {
  td_spv_id type = td_spv_unit_type(module, unit);
  if (memory->space == TD_SPV_SHARED)
    return td_spv_pointer(module, SpvStorageClassWorkgroup, type,
                          TD_WORDS(memory->variable, index));
  td_spv_id view = view_of(module, memory->binding, unit);
  index = WORD(IAdd, divided(module, memory->start, unit), index);
  return td_spv_pointer(module, SpvStorageClassStorageBuffer, type,
                        TD_WORDS(view, NUMBER(0), index));
}

// `index` counts words.
static td_spv_id word_pointer(td_spv_module *module, const td_spv_memory *memory, td_spv_id index) {
  int words = memory->space == TD_SPV_SHARED ? memory->unit / TD_WORD_BYTES : 1;
  if (words == 1) return td_spv_unit_pointer(module, memory, TD_WORD_BYTES, index);
  td_spv_id unit = divided(module, index, words),
            within = WORD(BitwiseAnd, index, NUMBER(words - 1));
  return td_spv_pointer(module, SpvStorageClassWorkgroup, module->word,
                        TD_WORDS(memory->variable, unit, within));
}

td_spv_field td_spv_field_of(td_spv_emitter *self, td_expr access, int lane, int word) {
  td_spv_module *module = &self->module;
  int bytes = td_spv_element_bytes(access), per_word = TD_WORD_BYTES / bytes;
  td_expr index = access->args[0];
  if (bytes > TD_WORD_BYTES) index = td_addi(self->ir, td_muli(self->ir, index, 2), word);
  td_spv_id at = td_spv_value(self, index, lane), bit = NUMBER(0);
  if (per_word > 1) {
    td_spv_id within = WORD(BitwiseAnd, at, NUMBER(per_word - 1));
    bit = WORD(IMul, within, NUMBER(8 * bytes));
    at = divided(module, at, per_word);
  }
  return (td_spv_field){word_pointer(module, td_spv_memory_of(self, access), at), bit};
}

// Of an index that is known to be a multiple. Its terms stay apart, so that drivers can hoist them.
static td_expr divide_exactly(td_ir *ir, td_expr index, int64_t power) {
  const td_expr *args = index->args;
  if (power == 1) return index;
  if (td_is_const(index))
    return td_const(ir, index->type, (td_scalar){(int32_t)index->value.integer / power});
  if (td_reads_memory(index) || (index->kind == TD_CAST && args[0]->type.bits < 32))
    return td_divi(ir, index, power);
  int64_t first = index->kind == TD_MUL ? td_min64(td_known_factor(args[0]), power) : power;
  td_expr parts[2] = {divide_exactly(ir, args[0], first)};
  if (index->count > 1)
    parts[1] = divide_exactly(ir, args[1], index->kind == TD_MUL ? power / first : power);
  return td_with_args(ir, index, parts);
}

td_spv_position td_spv_position_of(td_ir *ir, td_expr access, int lane, int unit) {
  td_expr index = access->args[0];
  if (index->kind == TD_BROADCAST) index = index->args[0];
  int64_t bytes = td_spv_element_bytes(access), per_unit = unit / bytes, offset = 0;
  if (index->kind == TD_RAMP && td_is_const(index->args[1])) {
    offset = index->args[1]->value.integer * lane;
    index = index->args[0];
  }
  if (index->kind == TD_ADD && td_is_const(index->args[1])) {
    offset += index->args[1]->value.integer;
    index = index->args[0];
  } else if (td_is_const(index)) {
    offset += index->value.integer;
    index = td_index(ir, 0);
  }
  if (index->type.lanes > 1 || td_known_factor(index) < per_unit) return (td_spv_position){0};
  return (td_spv_position){
      td_addi(ir, divide_exactly(ir, index, per_unit), td_floor_div(offset, per_unit)),
      (int)(td_floor_mod(offset, per_unit) * bytes)};
}

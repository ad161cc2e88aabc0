// Loads and stores, in the widest units that they fill.
#include "compiler/codegen/spirv/places.h"

static int unit_of(td_spv_emitter *self, td_expr access) {
  const td_spv_memory *memory = td_spv_memory_of(self, access);
  if (memory->space == TD_SPV_SHARED) return memory->unit;
  return !self->is_lanewise && td_spv_whole_unit(access) ? td_spv_whole_unit(access)
                                                         : td_spv_least_unit(access);
}

// Neighbouring elements, even of different expressions, come from one read.
static td_spv_id read_word(td_spv_emitter *self, td_expr access, int unit, td_spv_position at) {
  td_spv_module *module = &self->module;
  td_expr key = td_load(self->ir, access->buffer, 1, &at.index);
  td_spv_result *results = td_map_get(&self->units, key);
  if (!results)
    td_map_put(module->arena, &self->units, key,
               results =
                   TD_NEW_ARRAY(module->arena, td_spv_result, TD_WIDEST_UNIT / TD_WORD_BYTES));
  td_spv_result *result = &results[unit / TD_WORD_BYTES - 1];
  if (!td_spv_holds(self, result, key)) {
    td_spv_id index = td_spv_value(self, at.index, 0),
              pointer = td_spv_unit_pointer(module, td_spv_memory_of(self, access), unit, index);
    *result =
        td_spv_result_now(self, TD_SPV(module, Load, td_spv_unit_type(module, unit), pointer));
  }
  return unit == TD_WORD_BYTES
             ? result->id
             : WORD(CompositeExtract, result->id, (uint32_t)at.byte / TD_WORD_BYTES);
}

// One word of an element. A narrow one is extended as an integer of its type would be.
static td_spv_id load_bits(td_spv_emitter *self, td_expr load, int lane, int word) {
  td_spv_module *module = &self->module;
  int unit = unit_of(self, load);
  td_spv_position at = td_spv_position_of(self->ir, load, lane, unit);
  at.byte += word * TD_WORD_BYTES;
  if (at.index) {
    td_spv_id bits = read_word(self, load, unit, at);
    return td_spv_extract(self, load->type, bits, NUMBER(at.byte % TD_WORD_BYTES * 8));
  }
  td_spv_field found = td_spv_field_of(self, load, lane, word);
  return td_spv_extract(self, load->type, WORD(Load, found.pointer), found.bit);
}

static td_spv_id private_pointer(td_spv_emitter *self, td_expr access, int lane, int word) {
  td_expr index = access->args[0];
  if (index->kind == TD_RAMP) // folds, so that a driver can keep the array in registers
    index = td_add(self->ir, index->args[0], td_muli(self->ir, index->args[1], lane));
  if (td_spv_is_wide(access->type)) index = td_addi(self->ir, td_muli(self->ir, index, 2), word);
  td_spv_id at = td_spv_value(self, index, lane);
  return td_spv_pointer(&self->module, SpvStorageClassFunction, td_spv_type(self, access->type),
                        TD_WORDS(td_spv_memory_of(self, access)->variable, at));
}

td_spv_id td_spv_load(td_spv_emitter *self, td_expr load, int lane, int word) {
  td_spv_module *module = &self->module;
  if (td_spv_memory_of(self, load)->space == TD_SPV_PRIVATE) {
    td_spv_id pointer = private_pointer(self, load, lane, word);
    return TD_SPV(module, Load, td_spv_type(self, load->type), pointer);
  }
  td_spv_id words[2] = {load_bits(self, load, lane, word)};
  if (td_is_bool(load->type))
    return TD_SPV(module, INotEqual, module->boolean, words[0], NUMBER(0));
  if (!td_is_float(load->type)) return words[0];
  if (load->type.bits == 64) words[1] = load_bits(self, load, lane, 1);
  return td_spv_float_from_bits(self, load->type, words);
}

static td_spv_id bits_of(td_spv_emitter *self, td_expr e, int lane, int word) {
  if (td_is_float(e->type)) return td_spv_float_bits(self, e, lane, word);
  if (word) return td_spv_high(self, e, lane);
  return td_spv_value(self, td_is_bool(e->type) ? td_cast(self->ir, TD_U8, e) : e, lane);
}

td_spv_id td_spv_packed(td_spv_emitter *self, td_expr e, int index) {
  td_spv_module *module = &self->module;
  int bytes = (int)td_dtype_bytes(td_with_lanes(e->type, 1)), lane = index * TD_WORD_BYTES / bytes;
  if (bytes >= TD_WORD_BYTES) return bits_of(self, e, lane, bytes > TD_WORD_BYTES ? index % 2 : 0);
  if (e->kind == TD_LOAD && td_spv_memory_of(self, e)->space != TD_SPV_PRIVATE &&
      td_spv_whole_unit(e)) {
    td_spv_position at = td_spv_position_of(self->ir, e, lane, unit_of(self, e));
    if (at.index) return read_word(self, e, unit_of(self, e), at);
    return WORD(Load, td_spv_field_of(self, e, lane, 0).pointer);
  }
  td_spv_id word = bits_of(self, e, lane, 0), width = NUMBER(8 * bytes);
  for (int i = 1; i < TD_WORD_BYTES / bytes; i++) {
    td_spv_id bits = bits_of(self, e, lane + i, 0);
    word = WORD(BitFieldInsert, word, bits, NUMBER(8 * bytes * i), width);
  }
  return word;
}

// Other threads may be writing the rest of the word.
static void store_field(td_spv_module *module, td_spv_field to, int bytes, td_spv_id bits,
                        SpvScope among) {
  td_spv_id zero = NUMBER(0), width = NUMBER(8 * bytes), scope = NUMBER(among),
            others = WORD(BitFieldInsert, NUMBER(UINT32_MAX), zero, to.bit, width),
            own = WORD(BitFieldInsert, zero, bits, to.bit, width),
            order = NUMBER(SpvMemorySemanticsMaskNone);
  WORD(AtomicAnd, to.pointer, scope, order, others);
  WORD(AtomicOr, to.pointer, scope, order, own);
}

static void store_word(td_spv_emitter *self, td_expr target, int lane, int word, td_spv_id bits) {
  td_spv_module *module = &self->module;
  const td_spv_memory *memory = td_spv_memory_of(self, target);
  int bytes = td_spv_element_bytes(target);
  bool is_global = memory->space == TD_SPV_GLOBAL;
  if (memory->space == TD_SPV_PRIVATE) {
    TD_SPV(module, Store, 0, private_pointer(self, target, lane, word), bits);
  } else if (bytes >= TD_WORD_BYTES) {
    TD_SPV(module, Store, 0, td_spv_field_of(self, target, lane, word).pointer, bits);
  } else if (is_global &&
             (bytes == 1 ? self->features.stores_bytes : self->features.stores_shorts)) {
    td_spv_id pointer =
        td_spv_unit_pointer(module, memory, bytes, td_spv_value(self, target->args[0], lane));
    TD_SPV(module, Store, 0, pointer,
           TD_SPV(module, UConvert, td_spv_unit_type(module, bytes), bits));
  } else {
    store_field(module, td_spv_field_of(self, target, lane, word), bytes, bits,
                is_global ? SpvScopeDevice : SpvScopeWorkgroup);
  }
}

// All are computed before any is stored, since they may read the target.
static void store_lanes(td_spv_emitter *self, td_expr target, td_expr value, int first, int lanes) {
  bool is_private = td_spv_memory_of(self, target)->space == TD_SPV_PRIVATE;
  int words = (is_private ? td_spv_is_wide(value->type) : value->type.bits == 64) ? 2 : 1;
  td_spv_id *ids = TD_NEW_ARRAY(self->module.arena, td_spv_id, lanes * words);
  for (int i = 0; i < lanes * words; i++) {
    int lane = first + i / words;
    td_spv_value(self, target->args[0], lane);
    ids[i] = is_private && !(i % words) ? td_spv_value(self, value, lane)
                                        : bits_of(self, value, lane, i % words);
  }
  for (int i = 0; i < lanes * words; i++)
    store_word(self, target, first + i / words, i % words, ids[i]);
}

static void store_units(td_spv_emitter *self, td_expr target, td_expr value, int unit) {
  td_spv_module *module = &self->module;
  int words = (int)td_dtype_bytes(value->type) / TD_WORD_BYTES, per_unit = unit / TD_WORD_BYTES;
  td_spv_id *ids = TD_NEW_ARRAY(module->arena, td_spv_id, words);
  for (int i = 0; i < words; i++) ids[i] = td_spv_packed(self, value, i);
  for (int i = 0; i < words; i += per_unit) {
    td_spv_position at = td_spv_position_of(self->ir, target,
                                            i * TD_WORD_BYTES / td_spv_element_bytes(target), unit);
    td_spv_id whole = per_unit == 1 ? ids[i]
                                    : td_spv_op(module, SpvOpCompositeConstruct,
                                                td_spv_unit_type(module, unit),
                                                (td_spv_words){(size_t)per_unit, &ids[i]}),
              index = td_spv_value(self, at.index, 0);
    TD_SPV(module, Store, 0,
           td_spv_unit_pointer(module, td_spv_memory_of(self, target), unit, index), whole);
  }
}

static void store_masked(td_spv_emitter *self, td_expr target, td_expr value, td_expr mask) {
  self->is_lanewise = true;
  for (int lane = 0; lane < target->type.lanes; lane++) {
    td_spv_branch branch = td_spv_if(&self->module, td_spv_value(self, mask, lane));
    store_lanes(self, target, value, lane, 1);
    td_spv_else(&self->module, &branch);
    td_spv_end_if(&self->module, &branch);
  }
  self->is_lanewise = false;
}

void td_spv_store(td_spv_emitter *self, td_expr target, td_expr value, td_expr mask) {
  td_spv_space space = td_spv_memory_of(self, target)->space;
  if (mask && target->type.lanes > 1) store_masked(self, target, value, mask);
  else if (space != TD_SPV_PRIVATE && td_spv_whole_unit(target))
    store_units(self, target, value, unit_of(self, target));
  else store_lanes(self, target, value, 0, target->type.lanes);
  td_spv_note_change(self, space);
}

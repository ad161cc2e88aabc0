// Loads and stores. Global and shared memory are arrays of units of one, two or four words,
// whatever a buffer holds, so narrow types need nothing of the device. Private memory holds values
// as they are.
#include "compiler/codegen/spirv/emitter.h"
#include "compiler/loops/rewrite.h"

enum { WORD_BYTES = 4, WIDEST_UNIT = 16 };

#define WORD(op, ...) TD_SPV(module, op, module->word, __VA_ARGS__)
#define NUMBER(value) td_spv_number(module, (uint32_t)(value))

static int element_bytes(td_expr access) { return (int)td_dtype_bytes(access->buffer->type); }
static int least_unit(td_expr access) { return (int)td_max64(element_bytes(access), WORD_BYTES); }

static td_spv_memory *memory_of(td_spv_emitter *self, td_expr access) {
  return td_map_get(&self->memories, access->buffer);
}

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

// The widest unit that the access fills, one after another; 0 if there is none.
static int whole_unit(td_expr access) {
  td_expr index = access->args[0];
  if (index->type.lanes > 1 && (index->kind != TD_RAMP || !td_is_int(index->args[1], 1))) return 0;
  int unit = (int)td_gcd(td_access_alignment(access), (int64_t)td_dtype_bytes(access->type));
  return unit >= WORD_BYTES ? unit : 0;
}

typedef struct {
  const td_buffer *buffer;
  int unit;
} unit_finder;

static bool narrow_to_store(td_stmt s, void *context) {
  unit_finder *self = context;
  if (s->kind == TD_STORE && s->store.target->buffer == self->buffer)
    self->unit = (int)td_min64(self->unit,
                               td_max64(whole_unit(s->store.target), least_unit(s->store.target)));
  return false;
}

// Shared memory can be declared in only one way, so its narrowest store decides.
void td_spv_place_shared(td_spv_emitter *self, const td_buffer *buffer, td_stmt body) {
  td_spv_module *module = &self->module;
  unit_finder found = {buffer, WIDEST_UNIT};
  td_any_stmt(body, narrow_to_store, &found);
  int64_t bytes = td_buffer_elements(buffer) * (int64_t)td_dtype_bytes(buffer->type);
  td_spv_id unit = td_spv_vector_type(module, module->word, (uint32_t)found.unit / WORD_BYTES);
  place(self, buffer,
        (td_spv_memory){
            TD_SPV_SHARED,
            new_array(module, SpvStorageClassWorkgroup, unit, td_ceil_div(bytes, found.unit)),
            found.unit});
}

static td_spv_id unit_type(td_spv_module *module, int bytes) {
  if (bytes >= WORD_BYTES)
    return td_spv_vector_type(module, module->word, (uint32_t)bytes / WORD_BYTES);
  if (bytes == 1)
    td_spv_require(module, SpvCapabilityStorageBuffer8BitAccess, "SPV_KHR_8bit_storage");
  else td_spv_require(module, SpvCapabilityStorageBuffer16BitAccess, NULL);
  return td_spv_declare(module, SpvOpTypeInt, 0, TD_WORDS(8 * (uint32_t)bytes, false));
}

static td_spv_id view_of(td_spv_module *module, td_spv_binding *binding, int unit) {
  if (binding->views[unit]) return binding->views[unit];
  td_spv_id array =
                td_spv_declare(module, SpvOpTypeRuntimeArray, 0, TD_WORDS(unit_type(module, unit))),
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

static td_spv_id unit_pointer(td_spv_module *module, const td_spv_memory *memory, int unit,
                              td_spv_id index) {
  td_spv_id type = unit_type(module, unit);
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
  int words = memory->space == TD_SPV_SHARED ? memory->unit / WORD_BYTES : 1;
  if (words == 1) return unit_pointer(module, memory, WORD_BYTES, index);
  td_spv_id unit = divided(module, index, words),
            within = WORD(BitwiseAnd, index, NUMBER(words - 1));
  return td_spv_pointer(module, SpvStorageClassWorkgroup, module->word,
                        TD_WORDS(memory->variable, unit, within));
}

// The word that has one lane's element, or part of it, and the bit at which that starts.
typedef struct {
  td_spv_id pointer, bit;
} field;

static field field_of(td_spv_emitter *self, td_expr access, int lane, int word) {
  td_spv_module *module = &self->module;
  int bytes = element_bytes(access), per_word = WORD_BYTES / bytes;
  td_expr index = access->args[0];
  if (bytes > WORD_BYTES) index = td_addi(self->ir, td_muli(self->ir, index, 2), word);
  td_spv_id at = td_spv_value(self, index, lane), bit = NUMBER(0);
  if (per_word > 1) {
    td_spv_id within = WORD(BitwiseAnd, at, NUMBER(per_word - 1));
    bit = WORD(IMul, within, NUMBER(8 * bytes));
    at = divided(module, at, per_word);
  }
  return (field){word_pointer(module, memory_of(self, access), at), bit};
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

// The unit that has an element, and the byte in it at which that starts.
typedef struct {
  td_expr index;
  int byte;
} position;

// Its `index` is NULL if only the run can tell.
static position position_of(td_ir *ir, td_expr access, int lane, int unit) {
  td_expr index = access->args[0];
  if (index->kind == TD_BROADCAST) index = index->args[0];
  int64_t bytes = element_bytes(access), per_unit = unit / bytes, offset = 0;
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
  if (index->type.lanes > 1 || td_known_factor(index) < per_unit) return (position){0};
  return (position){
      td_addi(ir, divide_exactly(ir, index, per_unit), td_floor_div(offset, per_unit)),
      (int)(td_floor_mod(offset, per_unit) * bytes)};
}

static int unit_of(td_spv_emitter *self, td_expr access) {
  const td_spv_memory *memory = memory_of(self, access);
  if (memory->space == TD_SPV_SHARED) return memory->unit;
  return !self->is_lanewise && whole_unit(access) ? whole_unit(access) : least_unit(access);
}

// Neighbouring elements, even of different expressions, come from one read.
static td_spv_id read_word(td_spv_emitter *self, td_expr access, int unit, position at) {
  td_spv_module *module = &self->module;
  td_expr key = td_load(self->ir, access->buffer, 1, &at.index);
  td_spv_result *results = td_map_get(&self->units, key);
  if (!results)
    td_map_put(module->arena, &self->units, key,
               results = TD_NEW_ARRAY(module->arena, td_spv_result, WIDEST_UNIT / WORD_BYTES));
  td_spv_result *result = &results[unit / WORD_BYTES - 1];
  if (!td_spv_holds(self, result, key)) {
    td_spv_id index = td_spv_value(self, at.index, 0),
              pointer = unit_pointer(module, memory_of(self, access), unit, index);
    *result = td_spv_result_now(self, TD_SPV(module, Load, unit_type(module, unit), pointer));
  }
  return unit == WORD_BYTES ? result->id
                            : WORD(CompositeExtract, result->id, (uint32_t)at.byte / WORD_BYTES);
}

// One word of an element. A narrow one is extended as an integer of its type would be.
static td_spv_id load_bits(td_spv_emitter *self, td_expr load, int lane, int word) {
  td_spv_module *module = &self->module;
  int unit = unit_of(self, load);
  position at = position_of(self->ir, load, lane, unit);
  at.byte += word * WORD_BYTES;
  if (at.index) {
    td_spv_id bits = read_word(self, load, unit, at);
    return td_spv_extract(self, load->type, bits, NUMBER(at.byte % WORD_BYTES * 8));
  }
  field found = field_of(self, load, lane, word);
  return td_spv_extract(self, load->type, WORD(Load, found.pointer), found.bit);
}

static td_spv_id private_pointer(td_spv_emitter *self, td_expr access, int lane, int word) {
  td_expr index = access->args[0];
  if (index->kind == TD_RAMP) // folds, so that a driver can keep the array in registers
    index = td_add(self->ir, index->args[0], td_muli(self->ir, index->args[1], lane));
  if (td_spv_is_wide(access->type)) index = td_addi(self->ir, td_muli(self->ir, index, 2), word);
  td_spv_id at = td_spv_value(self, index, lane);
  return td_spv_pointer(&self->module, SpvStorageClassFunction, td_spv_type(self, access->type),
                        TD_WORDS(memory_of(self, access)->variable, at));
}

td_spv_id td_spv_load(td_spv_emitter *self, td_expr load, int lane, int word) {
  td_spv_module *module = &self->module;
  if (memory_of(self, load)->space == TD_SPV_PRIVATE) {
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
  int bytes = (int)td_dtype_bytes(td_with_lanes(e->type, 1)), lane = index * WORD_BYTES / bytes;
  if (bytes >= WORD_BYTES) return bits_of(self, e, lane, bytes > WORD_BYTES ? index % 2 : 0);
  if (e->kind == TD_LOAD && memory_of(self, e)->space != TD_SPV_PRIVATE && whole_unit(e)) {
    position at = position_of(self->ir, e, lane, unit_of(self, e));
    if (at.index) return read_word(self, e, unit_of(self, e), at);
    return WORD(Load, field_of(self, e, lane, 0).pointer);
  }
  td_spv_id word = bits_of(self, e, lane, 0), width = NUMBER(8 * bytes);
  for (int i = 1; i < WORD_BYTES / bytes; i++) {
    td_spv_id bits = bits_of(self, e, lane + i, 0);
    word = WORD(BitFieldInsert, word, bits, NUMBER(8 * bytes * i), width);
  }
  return word;
}

// Other threads may be writing the rest of the word.
static void store_field(td_spv_module *module, field to, int bytes, td_spv_id bits,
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
  const td_spv_memory *memory = memory_of(self, target);
  int bytes = element_bytes(target);
  bool is_global = memory->space == TD_SPV_GLOBAL;
  if (memory->space == TD_SPV_PRIVATE) {
    TD_SPV(module, Store, 0, private_pointer(self, target, lane, word), bits);
  } else if (bytes >= WORD_BYTES) {
    TD_SPV(module, Store, 0, field_of(self, target, lane, word).pointer, bits);
  } else if (is_global &&
             (bytes == 1 ? self->features.stores_bytes : self->features.stores_shorts)) {
    td_spv_id pointer =
        unit_pointer(module, memory, bytes, td_spv_value(self, target->args[0], lane));
    TD_SPV(module, Store, 0, pointer, TD_SPV(module, UConvert, unit_type(module, bytes), bits));
  } else {
    store_field(module, field_of(self, target, lane, word), bytes, bits,
                is_global ? SpvScopeDevice : SpvScopeWorkgroup);
  }
}

// All are computed before any is stored, since they may read the target.
static void store_lanes(td_spv_emitter *self, td_expr target, td_expr value, int first, int lanes) {
  bool is_private = memory_of(self, target)->space == TD_SPV_PRIVATE;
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
  int words = (int)td_dtype_bytes(value->type) / WORD_BYTES, per_unit = unit / WORD_BYTES;
  td_spv_id *ids = TD_NEW_ARRAY(module->arena, td_spv_id, words);
  for (int i = 0; i < words; i++) ids[i] = td_spv_packed(self, value, i);
  for (int i = 0; i < words; i += per_unit) {
    position at = position_of(self->ir, target, i * WORD_BYTES / element_bytes(target), unit);
    td_spv_id whole = per_unit == 1
                          ? ids[i]
                          : td_spv_op(module, SpvOpCompositeConstruct, unit_type(module, unit),
                                      (td_spv_words){(size_t)per_unit, &ids[i]}),
              index = td_spv_value(self, at.index, 0);
    TD_SPV(module, Store, 0, unit_pointer(module, memory_of(self, target), unit, index), whole);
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
  td_spv_space space = memory_of(self, target)->space;
  if (mask && target->type.lanes > 1) store_masked(self, target, value, mask);
  else if (space != TD_SPV_PRIVATE && whole_unit(target))
    store_units(self, target, value, unit_of(self, target));
  else store_lanes(self, target, value, 0, target->type.lanes);
  td_spv_note_change(self, space);
}

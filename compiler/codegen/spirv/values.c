// Expressions: which have been computed already, and those that choose or only rearrange values.
#include "compiler/codegen/spirv/emitter.h"
#include "compiler/loops/rewrite.h"

typedef struct {
  bool reads[TD_SPV_SPACES]; // memory that the launch may change
  bool reads_any;
  td_expr expansion;
  td_spv_result (*results)[2]; // for each lane, of both words
} record;

static record *record_of(td_spv_emitter *self, td_expr e) {
  record *found = td_map_get(&self->values, e);
  if (found) return found;
  td_arena *arena = self->module.arena;
  td_map_put(arena, &self->values, e, found = TD_NEW(arena, record));
  found->results = td_arena_alloc(arena, e->type.lanes * sizeof *found->results);
  if (e->kind == TD_LOAD) {
    const td_spv_memory *memory = td_map_get(&self->memories, e->buffer);
    found->reads[memory->space] = !memory->binding || memory->binding->is_written;
    found->reads_any = true;
  }
  for (int i = 0; i < e->count; i++) {
    const record *argument = record_of(self, e->args[i]);
    for (int space = 0; space < TD_SPV_SPACES; space++)
      found->reads[space] |= argument->reads[space];
    found->reads_any |= argument->reads_any;
  }
  return found;
}

void td_spv_note_change(td_spv_emitter *self, td_spv_space space) {
  self->changed[space] = ++self->time;
}

td_spv_result td_spv_result_now(const td_spv_emitter *self, td_spv_id id) {
  return (td_spv_result){id, self->module.scope, self->time};
}

bool td_spv_holds(td_spv_emitter *self, const td_spv_result *result, td_expr e) {
  bool holds = result->id && !result->scope->is_closed;
  for (int space = 0; holds && space < TD_SPV_SPACES; space++)
    holds = self->changed[space] <= result->time || !record_of(self, e)->reads[space];
  return holds;
}

void td_spv_define(td_spv_emitter *self, td_expr e, int lane, int word, td_spv_id id) {
  record_of(self, e)->results[lane][word] = td_spv_result_now(self, id);
}

td_spv_id td_spv_type(td_spv_emitter *self, td_dtype type) {
  td_spv_module *module = &self->module;
  if (!td_is_float(type)) return td_is_bool(type) ? module->boolean : module->word;
  uint32_t bits = type.bits == 16 && !self->features.computes_half ? 32 : type.bits;
  if (bits != 32)
    td_spv_require(module, bits == 16 ? SpvCapabilityFloat16 : SpvCapabilityFloat64, NULL);
  return td_spv_declare(module, SpvOpTypeFloat, 0, TD_WORDS(bits));
}

static td_expr any_lane(td_ir *ir, td_expr e, void *unused) {
  (void)unused;
  if (e->kind == TD_BROADCAST) return e->args[0];
  if (e->kind != TD_RAMP) return e;
  td_expr lane = td_cast(ir, e->args[0]->type, td_counter(ir, "lane", e->type.lanes));
  return td_add(ir, e->args[0], td_mul(ir, lane, e->args[1]));
}

td_interval td_spv_range(td_spv_emitter *self, td_expr e) {
  return td_range_of(&self->known,
                     e->type.lanes > 1 ? td_rewrite_expr(self->ir, e, any_lane, NULL) : e);
}

bool td_spv_fits_word(td_spv_emitter *self, td_expr e) {
  td_interval range = td_spv_range(self, e);
  return td_is_signed(e->type) && range.low > INT32_MIN && range.high <= INT32_MAX;
}

static td_spv_id constant(td_spv_emitter *self, td_expr e, int word) {
  td_spv_module *module = &self->module;
  if (td_is_bool(e->type))
    return td_spv_declare(module, e->value.integer ? SpvOpConstantTrue : SpvOpConstantFalse,
                          module->boolean, (td_spv_words){0});
  if (!td_is_float(e->type))
    return td_spv_number(module, (uint32_t)((uint64_t)e->value.integer >> 32 * word));
  uint32_t bits[2] = {0};
  bool is_widened = td_spv_is_half(e->type) && !self->features.computes_half;
  td_store_scalar(is_widened ? TD_F32 : e->type, bits, 0, e->value);
  return td_spv_declare(module, SpvOpConstant, td_spv_type(self, e->type),
                        (td_spv_words){e->type.bits == 64 ? 2 : 1, bits});
}

static td_spv_id word_of(td_spv_emitter *self, td_expr e, int lane, int word);

static td_spv_id select_value(td_spv_emitter *self, td_expr e, int lane, int word) {
  td_spv_id condition = td_spv_value(self, e->args[0], lane),
            then = word_of(self, e->args[1], lane, word),
            otherwise = word_of(self, e->args[2], lane, word);
  return TD_SPV(&self->module, Select, td_spv_type(self, e->type), condition, then, otherwise);
}

// One branch serves all lanes if they share its condition.
static td_spv_id guard(td_spv_emitter *self, td_expr e, int lane, int word) {
  td_expr condition = e->args[0];
  bool was_lanewise = self->is_lanewise;
  td_spv_branch branch = td_spv_if(&self->module, td_spv_value(self, condition, lane));
  self->is_lanewise |= condition->type.lanes > 1 && condition->kind != TD_BROADCAST;
  int first = self->is_lanewise ? lane : 0, words = td_spv_is_wide(e->type) ? 2 : 1,
      count = (self->is_lanewise ? 1 : e->type.lanes) * words;
  td_spv_id *ids = TD_NEW_ARRAY(self->module.arena, td_spv_id, 2 * count);
  for (int way = 0; way < 2; way++) {
    for (int i = 0; i < count; i++)
      ids[way * count + i] = word_of(self, e->args[1 + way], first + i / words, i % words);
    (way ? td_spv_end_if : td_spv_else)(&self->module, &branch);
  }
  self->is_lanewise = was_lanewise;
  for (int i = 0; i < count; i++) {
    ids[i] =
        td_spv_join(&self->module, &branch, td_spv_type(self, e->type), ids[i], ids[count + i]);
    td_spv_define(self, e, first + i / words, i % words, ids[i]);
  }
  return ids[(lane - first) * words + word];
}

static td_spv_id bitcast(td_spv_emitter *self, td_expr e, int lane, int word) {
  td_expr from = e->args[0];
  if (td_is_float(e->type)) {
    td_spv_id words[2] = {td_spv_value(self, from, lane)};
    if (e->type.bits == 64) words[1] = td_spv_high(self, from, lane);
    return td_spv_float_from_bits(self, e->type, words);
  }
  td_spv_id bits = (td_is_float(from->type) ? td_spv_float_bits : word_of)(self, from, lane, word);
  return td_spv_extract(self, e->type, bits, td_spv_number(&self->module, 0));
}

static td_spv_id compute(td_spv_emitter *self, td_expr e, int lane, int word) {
  td_ir *ir = self->ir;
  const td_expr *args = e->args;
  switch (e->kind) {
  case TD_CONST: return constant(self, e, word);
  case TD_LOAD: return td_spv_load(self, e, lane, word);
  case TD_BROADCAST: return word_of(self, args[0], 0, word);
  case TD_RAMP: return word_of(self, td_add(ir, args[0], td_muli(ir, args[1], lane)), 0, word);
  case TD_BITCAST: return bitcast(self, e, lane, word);
  case TD_DOT: return td_spv_dot(self, e, lane);
  case TD_GUARD:
    if (record_of(self, args[1])->reads_any || record_of(self, args[2])->reads_any)
      return guard(self, e, lane, word);
    return select_value(self, e, lane, word);
  case TD_SELECT: return select_value(self, e, lane, word);
  default: break;
  }
  if (word && (e->kind == TD_VAR || td_spv_fits_word(self, e)))
    return TD_SPV(&self->module, ShiftRightArithmetic, self->module.word,
                  td_spv_value(self, e, lane), td_spv_number(&self->module, 31));
  record *own = record_of(self, e);
  if (!own->expansion) own->expansion = td_spv_expand(self, e);
  if (own->expansion) return word_of(self, own->expansion, lane, word);
  if (td_is_float(e->type) || td_is_float(args[0]->type))
    return td_spv_float_operation(self, e, lane);
  if (word || (e->kind != TD_CAST && td_spv_is_wide(args[0]->type)))
    return td_spv_wide_operation(self, e, lane, word);
  return td_spv_integer_operation(self, e, lane);
}

static td_spv_id word_of(td_spv_emitter *self, td_expr e, int lane, int word) {
  if (e->type.lanes == 1) lane = 0;
  td_spv_result *result = &record_of(self, e)->results[lane][word];
  if (td_spv_holds(self, result, e)) return result->id;
  td_spv_id id = compute(self, e, lane, word);
  *result = td_spv_result_now(self, id);
  return id;
}

td_spv_id td_spv_value(td_spv_emitter *self, td_expr e, int lane) {
  return word_of(self, e, lane, 0);
}

td_spv_id td_spv_high(td_spv_emitter *self, td_expr e, int lane) {
  return word_of(self, e, lane, 1);
}

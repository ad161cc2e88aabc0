#include "compiler/codegen/spirv/module.h"

#include <string.h>

enum { VERSION_1_3 = 0x10300 };

static void append(td_spv_module *self, td_spv_section section, td_spv_words words) {
  for (size_t i = 0; i < words.count; i++)
    TD_PUSH(self->arena, &self->sections[section], words.items[i]);
}

static void put_parts(td_spv_module *self, td_spv_section section, SpvOp op, td_spv_words first,
                      td_spv_words second, td_spv_words third) {
  uint32_t count = 1 + (uint32_t)(first.count + second.count + third.count);
  append(self, section, TD_WORDS(count << SpvWordCountShift | op));
  append(self, section, first);
  append(self, section, second);
  append(self, section, third);
}

void td_spv_put(td_spv_module *self, td_spv_section section, SpvOp op, td_spv_words operands) {
  put_parts(self, section, op, operands, (td_spv_words){0}, (td_spv_words){0});
}

static td_spv_id put_result(td_spv_module *self, td_spv_section section, SpvOp op, td_spv_id type,
                            td_spv_words operands) {
  td_spv_id result = ++self->last_id;
  put_parts(self, section, op, (td_spv_words){type != 0, &type}, TD_WORDS(result), operands);
  return result;
}

static td_spv_words words_of(td_spv_module *self, const char *text) {
  size_t count = strlen(text) / sizeof(uint32_t) + 1;
  return (td_spv_words){count,
                        memcpy(TD_NEW_ARRAY(self->arena, uint32_t, count), text, strlen(text))};
}

typedef struct {
  SpvOp op;
  td_spv_id type, result;
  td_spv_words operands;
} instruction;

static bool are_same(const void *left, const void *right) {
  const instruction *a = left, *b = right;
  bool are_equal = a->op == b->op && a->type == b->type && a->operands.count == b->operands.count;
  for (size_t i = 0; are_equal && i < a->operands.count; i++)
    are_equal = a->operands.items[i] == b->operands.items[i];
  return are_equal;
}

static td_spv_id put_once(td_spv_module *self, td_spv_section section, instruction wanted) {
  td_spv_words operands = wanted.operands;
  uint64_t hash = td_hash_mix(wanted.op, wanted.type);
  for (size_t i = 0; i < operands.count; i++) hash = td_hash_mix(hash, operands.items[i]);
  const instruction *known = td_map_get_hashed(&self->known, hash, &wanted, are_same);
  if (known) return known->result;
  if (section != TD_SPV_DECLARATIONS) td_spv_put(self, section, wanted.op, operands);
  else wanted.result = put_result(self, section, wanted.op, wanted.type, operands);
  wanted.operands.items =
      td_arena_copy(self->arena, operands.items, operands.count * sizeof(uint32_t));
  known = td_arena_copy(self->arena, &wanted, sizeof wanted);
  td_map_put_hashed(self->arena, &self->known, hash, known, are_same, known);
  return wanted.result;
}

void td_spv_require(td_spv_module *self, SpvCapability capability, const char *extension) {
  put_once(self, TD_SPV_CAPABILITIES,
           (instruction){SpvOpCapability, .operands = TD_WORDS(capability)});
  if (extension)
    put_once(self, TD_SPV_EXTENSIONS,
             (instruction){SpvOpExtension, .operands = words_of(self, extension)});
}

void td_spv_decorate(td_spv_module *self, SpvOp op, td_spv_words operands) {
  put_once(self, TD_SPV_DECORATIONS, (instruction){op, .operands = operands});
}

td_spv_id td_spv_declare(td_spv_module *self, SpvOp op, td_spv_id type, td_spv_words operands) {
  return put_once(self, TD_SPV_DECLARATIONS, (instruction){op, type, .operands = operands});
}

td_spv_id td_spv_number(td_spv_module *self, uint32_t value) {
  return td_spv_declare(self, SpvOpConstant, self->word, TD_WORDS(value));
}

td_spv_id td_spv_vector_type(td_spv_module *self, td_spv_id element, uint32_t lanes) {
  return lanes == 1 ? element : td_spv_declare(self, SpvOpTypeVector, 0, TD_WORDS(element, lanes));
}

static td_spv_id pointer_type(td_spv_module *self, SpvStorageClass storage, td_spv_id type) {
  return td_spv_declare(self, SpvOpTypePointer, 0, TD_WORDS(storage, type));
}

td_spv_id td_spv_variable(td_spv_module *self, SpvStorageClass storage, td_spv_id type) {
  return put_result(self, storage == SpvStorageClassFunction ? TD_SPV_LOCALS : TD_SPV_DECLARATIONS,
                    SpvOpVariable, pointer_type(self, storage, type), TD_WORDS(storage));
}

td_spv_id td_spv_pointer(td_spv_module *self, SpvStorageClass storage, td_spv_id type,
                         td_spv_words path) {
  return put_result(self, TD_SPV_BODY, SpvOpAccessChain, pointer_type(self, storage, type), path);
}

td_spv_id td_spv_op(td_spv_module *self, SpvOp op, td_spv_id type, td_spv_words operands) {
  self->likely_steps += self->scope->likely_turns;
  if (type) return put_result(self, TD_SPV_BODY, op, type, operands);
  td_spv_put(self, TD_SPV_BODY, op, operands);
  return 0;
}

static void open_scope(td_spv_module *self, double turns, double likely_turns) {
  td_spv_scope *outer = self->scope;
  *(self->scope = TD_NEW(self->arena, td_spv_scope)) =
      (td_spv_scope){outer, false, outer ? outer->turns * turns : 1,
                     outer ? outer->likely_turns * likely_turns : 1};
}

static void close_scope(td_spv_module *self) {
  self->scope->is_closed = true;
  self->scope = self->scope->outer;
}

void td_spv_begin(td_spv_module *self, td_arena *arena) {
  *self = (td_spv_module){arena};
  open_scope(self, 1, 1);
  td_spv_require(self, SpvCapabilityShader, NULL);
  self->glsl =
      put_result(self, TD_SPV_HEADER, SpvOpExtInstImport, 0, words_of(self, "GLSL.std.450"));
  td_spv_put(self, TD_SPV_HEADER, SpvOpMemoryModel,
             TD_WORDS(SpvAddressingModelLogical, SpvMemoryModelGLSL450));
  self->boolean = td_spv_declare(self, SpvOpTypeBool, 0, (td_spv_words){0});
  self->word = td_spv_declare(self, SpvOpTypeInt, 0, TD_WORDS(32, false));
  td_spv_id nothing = td_spv_declare(self, SpvOpTypeVoid, 0, (td_spv_words){0}),
            signature = td_spv_declare(self, SpvOpTypeFunction, 0, TD_WORDS(nothing));
  self->entry = put_result(self, TD_SPV_LOCALS, SpvOpFunction, nothing,
                           TD_WORDS(SpvFunctionControlMaskNone, signature));
  self->block = put_result(self, TD_SPV_LOCALS, SpvOpLabel, 0, (td_spv_words){0});
}

void td_spv_set_entry(td_spv_module *self, const char *name, td_spv_words inputs) {
  put_parts(self, TD_SPV_HEADER, SpvOpEntryPoint, TD_WORDS(SpvExecutionModelGLCompute, self->entry),
            words_of(self, name), inputs);
}

td_bytes td_spv_finish(td_spv_module *self) {
  td_spv_put(self, TD_SPV_BODY, SpvOpReturn, (td_spv_words){0});
  td_spv_put(self, TD_SPV_BODY, SpvOpFunctionEnd, (td_spv_words){0});
  const uint32_t header[] = {SpvMagicNumber, VERSION_1_3, 0, self->last_id + 1, 0};
  size_t count = TD_COUNT(header);
  for (int i = 0; i < TD_SPV_SECTIONS; i++) count += self->sections[i].count;
  uint32_t *words = memcpy(TD_NEW_ARRAY(self->arena, uint32_t, count), header, sizeof header),
           *end = words + TD_COUNT(header);
  for (int i = 0; i < TD_SPV_SECTIONS; i++)
    for (size_t j = 0; j < self->sections[i].count; j++) *end++ = self->sections[i].items[j];
  return (td_bytes){(const uint8_t *)words, count * sizeof *words};
}

static void start_block(td_spv_module *self, td_spv_id label) {
  td_spv_put(self, TD_SPV_BODY, SpvOpLabel, TD_WORDS(self->block = label));
}

static void jump_and_start(td_spv_module *self, td_spv_id destination, td_spv_id label) {
  TD_SPV(self, Branch, 0, destination);
  start_block(self, label);
}

td_spv_branch td_spv_if(td_spv_module *self, td_spv_id condition) {
  td_spv_id then = self->last_id + 1;
  td_spv_branch branch = {then + 1, self->last_id += 3};
  TD_SPV(self, SelectionMerge, 0, branch.merge, SpvSelectionControlMaskNone);
  TD_SPV(self, BranchConditional, 0, condition, then, branch.otherwise);
  start_block(self, then);
  open_scope(self, 1, 1);
  return branch;
}

void td_spv_else(td_spv_module *self, td_spv_branch *branch) {
  branch->ends[0] = self->block;
  close_scope(self);
  jump_and_start(self, branch->merge, branch->otherwise);
  open_scope(self, 1, 1);
}

void td_spv_end_if(td_spv_module *self, td_spv_branch *branch) {
  branch->ends[1] = self->block;
  close_scope(self);
  jump_and_start(self, branch->merge, branch->merge);
}

td_spv_id td_spv_join(td_spv_module *self, const td_spv_branch *branch, td_spv_id type,
                      td_spv_id then, td_spv_id otherwise) {
  return TD_SPV(self, Phi, type, then, branch->ends[0], otherwise, branch->ends[1]);
}

td_spv_loop td_spv_for(td_spv_module *self, td_spv_id extent, double most, double likely) {
  td_spv_id counter = td_spv_variable(self, SpvStorageClassFunction, self->word),
            test = self->last_id + 1, body = test + 1;
  td_spv_loop loop = {0, counter, test + 2, test + 3, self->last_id += 5};
  TD_SPV(self, Store, 0, counter, td_spv_number(self, 0));
  jump_and_start(self, loop.header, loop.header);
  TD_SPV(self, LoopMerge, 0, loop.merge, loop.next, SpvLoopControlMaskNone);
  jump_and_start(self, test, test);
  open_scope(self, most + 1, likely); // the turn that leaves the loop counts too
  self->turns += self->scope->turns;
  loop.index = TD_SPV(self, Load, self->word, counter);
  td_spv_id goes_on = TD_SPV(self, SLessThan, self->boolean, loop.index, extent);
  TD_SPV(self, BranchConditional, 0, goes_on, body, loop.merge);
  start_block(self, body);
  return loop;
}

void td_spv_end_for(td_spv_module *self, const td_spv_loop *loop) {
  jump_and_start(self, loop->next, loop->next);
  td_spv_id following = TD_SPV(self, IAdd, self->word, loop->index, td_spv_number(self, 1));
  TD_SPV(self, Store, 0, loop->counter, following);
  close_scope(self);
  jump_and_start(self, loop->header, loop->merge);
}

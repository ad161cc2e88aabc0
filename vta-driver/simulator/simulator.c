// Instructions run whole, in the order of their estimated starting times. A token carries the
// moment at which it was pushed, which gives both the timing and what strict mode needs to know:
// which instructions of the other units are sure to have finished.
#include "vta-driver/simulator/simulator.h"

#include <stdlib.h>

#include "base/checked.h"
#include "base/memory.h"
#include "vta-driver/disassemble.h"
#include "vta-driver/simulator/datapath.h"

enum { QUEUE_DEPTH = 512, MAX_TOKENS = 255 };
enum { PREV, NEXT, SIDES };

typedef struct {
  int64_t cycle;
  td_vta_progress finished;
} moment;

typedef struct {
  TD_LIST(moment) pushes;
  TD_LIST(int64_t) pops; // the numbers of the instructions that took the first pushes
} channel;

typedef struct {
  TD_LIST(size_t) queue; // every instruction that was dealt to it
  TD_LIST(int64_t) starts;
  moment now;
  channel incoming[SIDES];
} unit;

struct td_vta_simulator {
  td_vta_datapath datapath;
  size_t tokens[TD_VTA_UNIT_COUNT][SIDES];
};

typedef struct {
  td_arena arena;
  td_vta_datapath *datapath;
  td_vta_instruction *stream;
  int64_t *fetch_cycles;
  size_t count, fetched;
  unit units[TD_VTA_UNIT_COUNT];
  td_vta_report *report;
} run;

td_vta_simulator *td_vta_simulator_create(const td_vta_config *config, bool strict) {
  td_vta_simulator *self = td_alloc(sizeof *self);
  td_vta_datapath_init(&self->datapath, config, strict);
  return self;
}

void td_vta_simulator_destroy(td_vta_simulator *self) {
  if (self) td_arena_release(&self->datapath.arena);
  free(self);
}

const int32_t *td_vta_simulator_accumulators(const td_vta_simulator *self) {
  return self->datapath.acc;
}

static bool pops(const td_vta_instruction *instruction, int side) {
  return side == PREV ? instruction->pop_prev : instruction->pop_next;
}

static bool pushes(const td_vta_instruction *instruction, int side) {
  return side == PREV ? instruction->push_prev : instruction->push_next;
}

static int neighbour(int of, int side) { return side == PREV ? of - 1 : of + 1; }

static td_status at_instruction(td_status status, const run *self, size_t index) {
  if (!status) return TD_OK;
  td_text text = {0};
  td_vta_disassemble(&self->stream[index], &text);
  status = td_context(status, "instruction %zu (%s)", index, text.data);
  td_text_free(&text);
  return status;
}

static td_status check_header(const td_vta_instruction *instruction, bool is_last) {
  td_vta_unit own = td_vta_unit_of(instruction);
  int outside = own == TD_VTA_LOAD_UNIT ? PREV : NEXT;
  if (own != TD_VTA_COMPUTE_UNIT && (pops(instruction, outside) || pushes(instruction, outside)))
    return td_fail(TD_INVALID, "the %s unit has no such neighbour", td_vta_unit_name(own));
  if (is_last != (instruction->opcode == TD_VTA_FINISH))
    return td_fail(TD_INVALID, "a stream has one FINISH, at its end");
  return TD_OK;
}

static td_status decode_stream(run *self, uint64_t address) {
  const uint8_t *bytes = td_vta_find_in_dram(self->datapath->dram, address,
                                             (uint64_t)self->count * TD_VTA_INSTRUCTION_BYTES);
  if (!bytes || !self->count) return td_fail(TD_INVALID, "the stream is empty or not in DRAM");
  self->stream = TD_NEW_ARRAY(&self->arena, td_vta_instruction, self->count);
  self->fetch_cycles = TD_NEW_ARRAY(&self->arena, int64_t, self->count);
  for (size_t i = 0; i < self->count; i++) {
    TD_TRY(td_context(td_vta_decode(&self->datapath->config, bytes + i * TD_VTA_INSTRUCTION_BYTES,
                                    &self->stream[i]),
                      "instruction %zu", i));
    TD_TRY(at_instruction(check_header(&self->stream[i], i + 1 == self->count), self, i));
  }
  return TD_OK;
}

// Fetch stalls at the first instruction whose unit has no room.
static void fetch(run *self) {
  for (; self->fetched < self->count; self->fetched++) {
    unit *to = &self->units[td_vta_unit_of(&self->stream[self->fetched])];
    if (to->queue.count - to->starts.count == QUEUE_DEPTH) return;
    int64_t cycle = self->fetched ? self->fetch_cycles[self->fetched - 1] : 0;
    if (to->queue.count >= QUEUE_DEPTH)
      cycle = td_max64(cycle, to->starts.items[to->queue.count - QUEUE_DEPTH]);
    self->fetch_cycles[self->fetched] = cycle + 1;
    TD_PUSH(&self->arena, &to->queue, self->fetched);
  }
}

static bool is_idle(const unit *self) { return self->starts.count == self->queue.count; }
static size_t next_index(const unit *self) { return self->queue.items[self->starts.count]; }
static size_t tokens_in(const channel *self) { return self->pushes.count - self->pops.count; }

// When the unit's next instruction can start; false if it has none or lacks a token.
static bool find_start(const run *self, const unit *candidate, moment *out) {
  if (is_idle(candidate)) return false;
  *out = candidate->now;
  out->cycle = td_max64(out->cycle, self->fetch_cycles[next_index(candidate)]);
  for (int side = 0; side < SIDES; side++) {
    if (!pops(&self->stream[next_index(candidate)], side)) continue;
    const channel *from = &candidate->incoming[side];
    if (!tokens_in(from)) return false;
    const moment *token = &from->pushes.items[from->pops.count];
    out->cycle = td_max64(out->cycle, token->cycle);
    for (int i = 0; i < TD_VTA_UNIT_COUNT; i++)
      out->finished.by[i] = td_max64(out->finished.by[i], token->finished.by[i]);
  }
  return true;
}

static void push(run *self, int from, int side) {
  int to = neighbour(from, side);
  const moment *now = &self->units[from].now;
  channel *through = &self->units[to].incoming[side == PREV ? NEXT : PREV];
  TD_PUSH(&self->arena, &through->pushes, *now);
  if (!self->datapath->checker || through->pushes.count <= MAX_TOKENS) return;
  size_t needed = through->pushes.count - MAX_TOKENS;
  if (through->pops.count < needed || through->pops.items[needed - 1] > now->finished.by[to])
    td_vta_breach(self->datapath->checker, TD_VTA_RULE_ORDERING, "a token counter can pass 255");
}

static td_status execute_next(run *self, int which, const moment *start) {
  unit *own = &self->units[which];
  size_t index = next_index(own);
  const td_vta_instruction *instruction = &self->stream[index];
  TD_PUSH(&self->arena, &own->starts, start->cycle);
  own->now = *start;
  own->now.finished.by[which] = (int64_t)index + 1;
  for (int side = 0; side < SIDES; side++)
    if (pops(instruction, side))
      TD_PUSH(&self->arena, &own->incoming[side].pops, (int64_t)index + 1);

  if (self->datapath->checker)
    td_vta_check_instruction(self->datapath->checker, instruction, &own->now.finished);
  TD_TRY(at_instruction(td_vta_execute(self->datapath, instruction), self, index));
  td_vta_count(&self->datapath->config, instruction, &self->report->counters);
  own->now.cycle += td_vta_cycles(&self->datapath->config, instruction);
  self->report->cycles = td_max64(self->report->cycles, own->now.cycle);

  for (int side = 0; side < SIDES; side++)
    if (pushes(instruction, side)) push(self, which, side);
  return TD_OK;
}

static td_status check_for_deadlock(const run *self) {
  td_text waits = {0};
  for (int i = 0; i < TD_VTA_UNIT_COUNT; i++) {
    const unit *stuck = &self->units[i];
    if (is_idle(stuck)) continue;
    bool on_prev = self->stream[next_index(stuck)].pop_prev && !tokens_in(&stuck->incoming[PREV]);
    td_text_printf(&waits, "%s%s waits at instruction %zu for a token from %s",
                   waits.size ? ", " : "", td_vta_unit_name(i), next_index(stuck),
                   td_vta_unit_name(neighbour(i, on_prev ? PREV : NEXT)));
  }
  if (self->fetched < self->count)
    td_text_printf(&waits, ", fetch is stalled at instruction %zu by a full queue", self->fetched);
  td_status status = waits.size ? td_fail(TD_INVALID, "deadlock: %s", waits.data) : TD_OK;
  td_text_free(&waits);
  return status;
}

static td_status run_units(run *self) {
  for (;;) {
    fetch(self);
    int first = -1;
    moment earliest = {INT64_MAX}, start;
    for (int i = 0; i < TD_VTA_UNIT_COUNT; i++) {
      if (!find_start(self, &self->units[i], &start) || start.cycle >= earliest.cycle) continue;
      first = i;
      earliest = start;
    }
    if (first < 0) return check_for_deadlock(self);
    TD_TRY(execute_next(self, first, &earliest));
  }
}

td_status td_vta_simulate(td_vta_simulator *simulator, const td_vta_dram *dram, uint64_t address,
                          size_t count, td_vta_report *out) {
  *out = (td_vta_report){0};
  run self = {.datapath = &simulator->datapath, .count = count, .report = out};
  td_vta_checker *checker = simulator->datapath.checker;
  simulator->datapath.dram = dram;
  for (int i = 0; i < TD_VTA_UNIT_COUNT; i++)
    for (int side = 0; side < SIDES; side++)
      for (size_t left = simulator->tokens[i][side]; left > 0; left--)
        TD_PUSH(&self.arena, &self.units[i].incoming[side].pushes, (moment){0});
  if (checker) td_vta_checker_begin(checker, &self.arena);

  td_status status = decode_stream(&self, address);
  if (!status) status = run_units(&self);

  for (int i = 0; i < TD_VTA_UNIT_COUNT; i++)
    for (int side = 0; side < SIDES; side++) {
      simulator->tokens[i][side] = status ? 0 : tokens_in(&self.units[i].incoming[side]);
      out->tokens_left += (int64_t)simulator->tokens[i][side];
    }
  if (!status && checker)
    status = td_vta_checker_end(checker, &self.units[TD_VTA_COMPUTE_UNIT].now.finished,
                                &out->rules_broken);
  td_arena_release(&self.arena);
  return status;
}

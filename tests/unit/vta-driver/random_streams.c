// A stream is a series of rounds, double-buffered as a compiler's are: a round works in one half of
// INP, WGT and ACC, while load fills the other half and store empties it.
#include "tests/unit/vta-driver/random_streams.h"

#include "base/checked.h"
#include "tests/unit/support/suite.h"

enum { ROUNDS = 8, MAX_WINDOW = 48, UOPS = 12, MAX_STEPS = 6, MAX_STRIDE = 8 };
enum { BASE = 1 << 20, STREAM_BYTES = 1 << 14, SOURCE_ELEMENTS = (MAX_STRIDE + 2) * MAX_WINDOW };

typedef struct {
  int64_t first, size;
} window;

typedef struct {
  const td_vta_config *config;
  uint64_t random;
  uint8_t *memory;
  int64_t uops_at, results_at, sources_at; // offsets in the memory
  size_t count;
  window inp, wgt, acc, uop; // what this round may touch
} builder;

static int64_t below(builder *self, int64_t end) { return td_test_random(&self->random, end); }

static void emit(builder *self, td_vta_instruction instruction) {
  ck_assert_uint_lt(self->count, STREAM_BYTES / TD_VTA_INSTRUCTION_BYTES);
  ck_assert_ok(td_vta_encode(self->config, &instruction,
                             self->memory + self->count++ * TD_VTA_INSTRUCTION_BYTES));
}

static void emit_tokens(builder *self, td_vta_unit unit, td_vta_instruction flags) {
  td_vta_instruction nop = td_vta_nop(unit);
  flags.opcode = nop.opcode;
  flags.memory_type = nop.memory_type;
  emit(self, flags);
}

static window pick_window(builder *self, td_vta_memory memory, int64_t half) {
  int64_t room = td_vta_depth(self->config, memory) / 2;
  int64_t size = 1 + below(self, td_min64(room, MAX_WINDOW));
  return (window){half * room + below(self, room - size + 1), size};
}

static int64_t element_at(const builder *self, td_vta_memory memory, int64_t offset) {
  return td_ceil_div(BASE + offset, td_vta_element_bytes(self->config, memory));
}

// Takes some of `*left`, which keeps at least `least`.
static int64_t take_pad(builder *self, int64_t *left, int64_t least) {
  int64_t pad = below(self, 2) * below(self, td_min64(*left - least, TD_VTA_MAX_PAD) + 1);
  *left -= pad;
  return pad;
}

static td_vta_instruction transfer_within(builder *self, window within) {
  int64_t width = 1 + below(self, within.size), height = 1 + below(self, within.size / width);
  return (td_vta_instruction){.sram_base =
                                  within.first + below(self, within.size - width * height + 1),
                              .y_size = height,
                              .x_size = width};
}

// The first load covers the window.
static void emit_loads(builder *self, td_vta_memory memory, window within) {
  td_vta_instruction load = {.sram_base = within.first, .y_size = 1, .x_size = within.size};
  for (int64_t left = 1 + below(self, 3); left > 0; left--) {
    load.memory_type = memory;
    load.dram_base = element_at(self, memory, self->sources_at) + below(self, MAX_WINDOW);
    load.x_stride = below(self, MAX_STRIDE);
    emit(self, load);
    load = transfer_within(self, within);
    load.x_pad_0 = take_pad(self, &load.x_size, 1);
    load.x_pad_1 = take_pad(self, &load.x_size, 1);
    load.y_pad_0 = take_pad(self, &load.y_size, 0);
    load.y_pad_1 = take_pad(self, &load.y_size, 0);
    if (memory == TD_VTA_ACC && self->config->version > 1 && self->config->log_inp_width == 3 &&
        self->config->log_acc_width == 5 && below(self, 2))
      memory = TD_VTA_ACC_8BIT;
  }
}

// Picks two factors, and returns what is left of the window for the micro-ops.
static window pick_factors(builder *self, const td_vta_instruction *loops, window within,
                           int64_t *outer, int64_t *inner) {
  const int64_t reaches[] = {td_max64(loops->iter_out - 1, 1), td_max64(loops->iter_in - 1, 1)};
  int64_t *const factors[] = {outer, inner};
  for (size_t i = 0; i < TD_COUNT(factors); i++) {
    *factors[i] = below(self, (within.size - 1) / reaches[i] + 1);
    within.size -= *factors[i] * reaches[i];
  }
  return within;
}

static int64_t index_in(builder *self, window within) {
  return within.first + below(self, within.size);
}

static void emit_uops(builder *self, const td_vta_uop *uops, int64_t count) {
  emit(self, (td_vta_instruction){TD_VTA_LOAD, .memory_type = TD_VTA_UOP,
                                  .sram_base = self->uop.first, .y_size = 1, .x_size = count,
                                  .dram_base = element_at(self, TD_VTA_UOP, self->uops_at)});
  for (int64_t i = 0; i < count; i++, self->uops_at += TD_VTA_UOP_BYTES)
    ck_assert_ok(td_vta_encode_uop(self->config, &uops[i], self->memory + self->uops_at));
}

static void pick_operation(builder *self, td_vta_instruction *alu) {
  alu->alu_opcode = below(self, self->config->version > 1 ? TD_VTA_MUL + 1 : TD_VTA_MUL);
  // The sources' numbers have only as many bits as INP's in version 0.0.1.
  bool reaches = self->acc.first + self->acc.size <= td_vta_usable_depth(self->config, TD_VTA_ACC);
  alu->use_imm = !reaches || below(self, 2);
  alu->imm = alu->alu_opcode == TD_VTA_SHR ? below(self, 63) - 31 : below(self, 65536) - 32768;
}

// Windows are small, so a step often reads what the one before it wrote. Some loops are empty.
static void emit_steps(builder *self) {
  td_vta_instruction steps = {below(self, 2) ? TD_VTA_GEMM : TD_VTA_ALU};
  int64_t count = below(self, self->uop.size + 1);
  steps.reset_reg = !below(self, 8);
  steps.uop_bgn = self->uop.first;
  steps.uop_end = self->uop.first + count;
  steps.iter_out = below(self, 16) ? 1 + below(self, 4) : 0;
  steps.iter_in = below(self, 16) ? 1 + below(self, 6) : 0;
  window src = self->inp, wgt = {0, 1};
  if (steps.opcode == TD_VTA_GEMM) {
    wgt = pick_factors(self, &steps, self->wgt, &steps.wgt_factor_out, &steps.wgt_factor_in);
  } else {
    pick_operation(self, &steps);
    src = steps.use_imm ? (window){0, 1} : self->acc;
  }
  window dst = pick_factors(self, &steps, self->acc, &steps.dst_factor_out, &steps.dst_factor_in);
  src = pick_factors(self, &steps, src, &steps.src_factor_out, &steps.src_factor_in);

  td_vta_uop uops[UOPS];
  for (int64_t i = 0; i < count; i++) {
    uops[i].dst_idx = index_in(self, dst);
    uops[i].src_idx = index_in(self, src);
    uops[i].wgt_idx = index_in(self, wgt);
  }
  emit_uops(self, uops, count);
  emit(self, steps);
}

static void emit_store(builder *self, td_vta_instruction store) {
  store.opcode = TD_VTA_STORE;
  store.memory_type = TD_VTA_OUT;
  store.x_stride = store.x_size + below(self, 2);
  store.dram_base = element_at(self, TD_VTA_OUT, self->results_at);
  self->results_at += td_vta_dram_span(&store) * td_vta_element_bytes(self->config, TD_VTA_OUT);
  emit(self, store);
}

// A store keeps only the low bits of a lane, so this brings down others.
static void emit_final_shift(builder *self) {
  const td_vta_uop first = {.dst_idx = self->acc.first};
  emit_uops(self, &first, 1);
  emit(self,
       (td_vta_instruction){TD_VTA_ALU, .uop_bgn = self->uop.first, .uop_end = self->uop.first + 1,
                            .iter_out = 1, .iter_in = self->acc.size, .dst_factor_in = 1,
                            .alu_opcode = TD_VTA_SHR, .use_imm = 1,
                            .imm = below(self, 1 << self->config->log_acc_width)});
}

static void emit_round(builder *self, int64_t half) {
  self->inp = pick_window(self, TD_VTA_INP, half);
  self->wgt = pick_window(self, TD_VTA_WGT, half);
  self->acc = pick_window(self, TD_VTA_ACC, half);
  self->uop = pick_window(self, TD_VTA_UOP, half);
  self->uop.size = td_min64(self->uop.size, UOPS);

  emit_tokens(self, TD_VTA_LOAD_UNIT, (td_vta_instruction){.pop_next = 1});
  emit_loads(self, TD_VTA_INP, self->inp);
  emit_loads(self, TD_VTA_WGT, self->wgt);
  emit_tokens(self, TD_VTA_LOAD_UNIT, (td_vta_instruction){.push_next = 1});

  emit_tokens(self, TD_VTA_COMPUTE_UNIT, (td_vta_instruction){.pop_prev = 1, .pop_next = 1});
  emit_loads(self, TD_VTA_ACC, self->acc);
  for (int64_t left = below(self, MAX_STEPS); left > 0; left--) emit_steps(self);
  if (below(self, 2)) emit_final_shift(self);
  emit_tokens(self, TD_VTA_COMPUTE_UNIT, (td_vta_instruction){.push_prev = 1, .push_next = 1});

  emit_store(self, (td_vta_instruction){.pop_prev = 1,
                                        .sram_base = self->acc.first,
                                        .y_size = 1,
                                        .x_size = self->acc.size});
  td_vta_instruction part = transfer_within(self, self->acc);
  part.push_prev = 1;
  emit_store(self, part);
}

td_test_random_run td_test_random_stream(const td_vta_config *config, uint64_t seed) {
  builder self = {config, seed, .uops_at = STREAM_BYTES};
  int64_t widest =
      td_max64(td_vta_element_bytes(config, TD_VTA_WGT), td_vta_element_bytes(config, TD_VTA_ACC));
  self.results_at = self.uops_at + (int64_t)ROUNDS * MAX_STEPS * UOPS * TD_VTA_UOP_BYTES;
  self.results_at = td_round_up(self.results_at, widest);
  self.sources_at = self.results_at + (int64_t)ROUNDS * 3 * MAX_WINDOW * widest;
  int64_t end = self.sources_at + (SOURCE_ELEMENTS + 1) * widest;
  self.memory = td_arena_alloc(td_test_arena(), (size_t)end);
  for (int64_t i = self.results_at; i < end; i++) self.memory[i] = (uint8_t)below(&self, 256);

  for (int half = 0; half < 2; half++) {
    emit_tokens(&self, TD_VTA_COMPUTE_UNIT, (td_vta_instruction){.push_prev = 1});
    emit_tokens(&self, TD_VTA_STORE_UNIT, (td_vta_instruction){.push_prev = 1});
  }
  for (int round = 0; round < ROUNDS; round++) emit_round(&self, round % 2);
  for (int half = 0; half < 2; half++) {
    emit_tokens(&self, TD_VTA_LOAD_UNIT, (td_vta_instruction){.pop_next = 1});
    emit_tokens(&self, TD_VTA_COMPUTE_UNIT, (td_vta_instruction){.pop_next = 1});
  }
  emit(&self, (td_vta_instruction){TD_VTA_FINISH});
  return (td_test_random_run){{BASE, (size_t)end, self.memory}, self.count};
}

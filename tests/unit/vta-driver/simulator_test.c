#include "vta-driver/simulator/simulator.h"

#include "tests/unit/support/suite.h"
#include "tests/unit/vta-driver/streams.h"

enum { DATA_BYTES = 4096, STREAM_ADDRESS = 1 << 20 };

// `data` is at address 0. Micro-op 0 is all zeros at first.
static td_status run_on(td_vta_config config, const td_vta_instruction *stream, uint8_t *data,
                        td_vta_report *report) {
  td_bytes bytes = td_test_encode_stream(&config, stream);
  td_vta_region regions[] = {{0, DATA_BYTES, data},
                             {STREAM_ADDRESS, bytes.size, (uint8_t *)bytes.data}};
  td_vta_simulator *simulator = td_vta_simulator_create(&config, true);
  td_status status = td_vta_simulate(simulator, &(td_vta_dram){regions, 2}, STREAM_ADDRESS,
                                     bytes.size / TD_VTA_INSTRUCTION_BYTES, report);
  td_vta_simulator_destroy(simulator);
  return status;
}

static td_status run(const td_vta_instruction *stream) {
  return run_on(td_vta_default_config(), stream, (uint8_t[DATA_BYTES]){0}, &(td_vta_report){0});
}

#define TOUCH(...) ALU(ADD, .iter_in = 1, .use_imm = 1, __VA_ARGS__)
#define HANDED_OVER STORE(.x_size = 1, .pop_prev = 1, .push_prev = 1)

static const struct {
  td_vta_instruction stream[6];
  const char *cause;
} faults[] = {
    {{GEMM(.iter_in = 1, .pop_prev = 1), FINISH()},
     "deadlock: compute waits at instruction 0 for a token from load"},
    {{LOAD(INP, .x_size = 1, .pop_prev = 1), FINISH()}, "load unit has no such neighbour"},
    {{LOAD(INP, .x_size = 2, .sram_base = 2047), FINISH()}, "element 2048 of INP"},
    {{LOAD(WGT, .x_size = 1, .dram_base = 16), FINISH()}, "256 bytes at 0x1000 are not in one"},
    {{LOAD(OUT, .x_size = 1), FINISH()}, "memory 4 cannot be loaded"},
    {{STORE(.x_size = 1, .x_pad_0 = 1), FINISH()}, "cannot pad"},
    {{GEMM(.iter_in = 3, .dst_factor_in = 1, .wgt_factor_in = 512), FINISH()}, "1024 of WGT"},
    {{TOUCH(), ALU(MIN, .iter_in = 3, .src_factor_in = 1024), FINISH()}, "instruction 1 (ALU MIN"},

    {{ALU(SHR, .iter_in = 1, .use_imm = 1, .imm = -17), FINISH()}, "rule 1: the shift count"},
    {{ALU(SHR, .iter_in = 1, .imm = 1), FINISH()}, "rule 1: a shift by a tensor"},
    {{GEMM(.iter_in = 1, .reset_reg = 1, .push_next = 1), HANDED_OVER, FINISH(.pop_next = 1)},
     "instruction 1 breaks rule 2"},
    {{GEMM(.iter_in = 2), FINISH()}, "rule 3"},
    {{ALU(ADD, .iter_in = 3, .dst_factor_in = 1), FINISH()}, "rule 3"},
    {{ALU(ADD, .iter_in = 2, .dst_factor_in = 1, .use_imm = 1), FINISH()}, "rule 4: with an imm"},
    {{GEMM(.iter_in = 0), FINISH()}, "rule 4: one of its loops is empty"},
    {{LOAD(UOP, .x_size = 2, .sram_base = 2047), FINISH()}, "rule 4: it loads micro-ops beyond"},
    {{LOAD(UOP, .x_size = 1, .x_pad_0 = 1), FINISH()}, "rule 5: only loads of INP and ACC"},
    {{LOAD(UOP), FINISH()}, "rule 5: a no-op has rows"},

    {{LOAD(INP, .x_size = 1), GEMM(.iter_in = 1), FINISH()}, "races with instruction 0 for INP"},
    {{GEMM(.iter_in = 1), LOAD(WGT, .x_size = 1, .push_next = 1), FINISH(.pop_prev = 1)},
     "races with instruction 0 for WGT"},
    {{TOUCH(.push_next = 1), HANDED_OVER, TOUCH(), FINISH(.pop_next = 1)}, "for ACC"},
    {{TOUCH(.push_next = 1), HANDED_OVER, LOAD(INP, .x_size = 1, .push_next = 1),
      FINISH(.pop_prev = 1, .pop_next = 1)},
     "for DRAM"},
    {{TOUCH(.push_next = 1), STORE(.x_size = 1, .pop_prev = 1), FINISH()},
     "rule 6: FINISH does not wait"},
};

START_TEST(names_the_fault) { ck_assert_fails(run(faults[_i].stream), faults[_i].cause); }
END_TEST

START_TEST(orders_dram_through_compute) {
  const td_vta_instruction stream[] = {
      TOUCH(.push_next = 1), HANDED_OVER, TOUCH(.pop_next = 1, .push_prev = 1),
      LOAD(INP, .x_size = 1, .pop_next = 1, .push_next = 1), FINISH(.pop_prev = 1)};
  ck_assert_ok(run(stream));
}
END_TEST

// `count` tokens go from load to compute, which takes them before they are sent or after.
static td_status run_tokens(int count, bool pops_first) {
  td_vta_instruction *stream = TD_NEW_ARRAY(td_test_arena(), td_vta_instruction, 2 * count + 1);
  for (int i = 0; i < count; i++) {
    stream[i + count * pops_first] = td_vta_nop(TD_VTA_LOAD_UNIT);
    stream[i + count * pops_first].push_next = 1;
    stream[i + count * !pops_first].pop_prev = 1;
  }
  stream[2 * count].opcode = TD_VTA_FINISH;
  return run(stream);
}

START_TEST(has_the_limits_of_the_queues) {
  ck_assert_ok(run_tokens(255, false));
  ck_assert_fails(run_tokens(256, false), "a token counter can pass 255");
  ck_assert_fails(run_tokens(512, true), "a token counter can pass 255");
  ck_assert_fails(run_tokens(513, true), "fetch is stalled at instruction 512");
}
END_TEST

START_TEST(overlaps_the_units) {
  // 40 cycles for the row and 1.75 for each of its 200 words, beside 500 steps.
  const td_vta_instruction stream[] = {
      LOAD(INP, .x_size = 100, .sram_base = 1, .push_next = 1),
      ALU(ADD, .iter_in = 500, .dst_factor_in = 1, .src_factor_in = 1, .use_imm = 1),
      FINISH(.pop_prev = 1)};
  static const struct {
    const char *name;
    int64_t cycles;
  } designs[] = {{"sim_1x16_i8w8a32_15_15_18_17", 2 + 1000 + 1},
                 {"tsim_1x16_i8w8a32_15_15_18_17", 2 + 500 + 1}};
  td_vta_report report;
  td_vta_config config = td_test_vta_config(designs[_i].name);
  ck_assert_ok(run_on(config, stream, (uint8_t[DATA_BYTES]){0}, &report));
  ck_assert_int_eq(td_vta_cycles(&config, &stream[0]), 390);
  ck_assert_int_eq(report.cycles, designs[_i].cycles);
}
END_TEST

START_TEST(packs_narrow_lanes) {
  // Inputs of 4 bits, weights of 2 and sums of 8: [-3, 7, 1, 0] times each row of the weights.
  uint8_t data[DATA_BYTES] = {0x7d, 0x01, 0, 0, 0x01, 0x04, 0x0f, 0x12};
  const td_vta_instruction stream[] = {
      LOAD(INP, .x_size = 1), LOAD(WGT, .x_size = 1, .dram_base = 1, .push_next = 1),
      GEMM(.iter_in = 1, .pop_prev = 1, .push_next = 1),
      STORE(.x_size = 1, .dram_base = 4, .pop_prev = 1, .push_prev = 1), FINISH(.pop_next = 1)};
  ck_assert_ok(
      run_on(td_test_vta_config("sim_1x4_i4w2a8_8_8_8_8"), stream, data, &(td_vta_report){0}));
  ck_assert_mem_eq(data + 8, ((uint8_t[]){0x7d, 0x7c}), 2); // -3, 7, -4, 7
}
END_TEST

START_TEST(survives_damaged_streams) {
  const td_vta_instruction sound[] = {
      LOAD(UOP, .x_size = 2),
      LOAD(INP, .x_size = 4, .x_pad_0 = 1),
      LOAD(WGT, .x_size = 1, .push_next = 1),
      GEMM(.iter_in = 4, .dst_factor_in = 1, .src_factor_in = 1, .pop_prev = 1),
      TOUCH(.push_next = 1),
      HANDED_OVER,
      FINISH(.pop_next = 1)};
  td_vta_config config = td_test_vta_config("sim_1x4_i8w8a32_8_9_10_11");
  td_bytes stream = td_test_encode_stream(&config, sound);
  uint64_t seed = (uint64_t)_i;
  uint8_t memories[2][DATA_BYTES] = {{0}};
  memcpy(memories[0] + DATA_BYTES / 2, stream.data, stream.size);
  for (int flips = 1 + _i % 4; flips > 0; flips--)
    memories[0][DATA_BYTES / 2 + td_test_random(&seed, (int64_t)stream.size)] ^=
        1 << td_test_random(&seed, 8);
  memcpy(memories[1], memories[0], DATA_BYTES);

  // Strict mode finds more, and changes nothing.
  td_vta_report reports[2];
  bool failed[2];
  for (int strict = 0; strict < 2; strict++) {
    td_vta_simulator *simulator = td_vta_simulator_create(&config, strict);
    td_vta_dram dram = {&(td_vta_region){0, DATA_BYTES, memories[strict]}, 1};
    td_status status =
        td_vta_simulate(simulator, &dram, DATA_BYTES / 2, TD_COUNT(sound), &reports[strict]);
    failed[strict] = status;
    td_status_free(status);
    td_vta_simulator_destroy(simulator);
  }
  ck_assert_int_eq(failed[1], failed[0] || reports[1].rules_broken);
  ck_assert_int_eq(reports[0].cycles, reports[1].cycles);
  ck_assert_int_eq(memcmp(memories[0], memories[1], DATA_BYTES), 0);
}
END_TEST

TD_SUITE("vta-simulator") {
  TD_TEST_EACH(names_the_fault, TD_COUNT(faults));
  TD_TEST(orders_dram_through_compute);
  TD_TEST(has_the_limits_of_the_queues);
  TD_TEST_EACH(overlaps_the_units, 2);
  TD_TEST(packs_narrow_lanes);
  TD_TEST_EACH(survives_damaged_streams, td_test_repeats(300, 30000));
}

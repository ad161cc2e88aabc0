// The hardware in TENSORD_VTA_LIBRARY, whatever its parameters, through the board driver.
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "tests/unit/support/suite.h"
#include "tests/unit/vta-driver/random_streams.h"
#include "tests/unit/vta-driver/streams.h"
#include "tests/unit/vta-driver/traces.h"
#include "vta-driver/board/board.h"

enum { PATIENCE_SECONDS = 500, STREAM_AT = 1 << 20, DATA_BYTES = 1 << 16, QUEUE_DEPTH = 512 };

static const char *library(void) { return getenv("TENSORD_VTA_LIBRARY"); }

static td_vta_options options_of_library(void) {
  td_vta_rtl *rtl;
  ck_assert_ok(td_vta_rtl_open(library(), &rtl));
  td_vta_options options = {*td_vta_rtl_config(rtl), .timeout_seconds = PATIENCE_SECONDS,
                            .library = library()};
  td_vta_rtl_close(rtl);
  return options;
}

static td_vta_board *open_board(void) {
  td_vta_options options = options_of_library();
  td_vta_board *board;
  ck_assert_ok(td_vta_board_open(&options, &board));
  return board;
}

// Zeros are at address 0.
static td_status run(td_vta_board *board, const td_vta_instruction *stream, int64_t *cycles) {
  td_bytes code = td_test_encode_stream(&board->options.config, stream);
  td_vta_region regions[] = {{0, DATA_BYTES, td_arena_alloc(td_test_arena(), DATA_BYTES)},
                             {STREAM_AT, code.size, (uint8_t *)code.data}};
  return td_vta_board_run(board, &(td_vta_dram){regions, TD_COUNT(regions)}, STREAM_AT,
                          code.size / TD_VTA_INSTRUCTION_BYTES, cycles);
}

static void check_random_stream(td_vta_board *board, uint64_t seed) {
  const td_vta_config *config = &board->options.config;
  td_test_random_run want = td_test_random_stream(config, seed), got = want;
  got.memory.data =
      memcpy(td_arena_alloc(td_test_arena(), want.memory.size), want.memory.data, want.memory.size);
  td_vta_simulator *simulator = td_vta_simulator_create(config, false);
  td_vta_report report;
  ck_assert_ok(td_vta_simulate(simulator, &(td_vta_dram){&want.memory, 1}, want.memory.address,
                               want.count, &report));
  td_vta_simulator_destroy(simulator);
  ck_assert_int_ne(memcmp(got.memory.data, want.memory.data, want.memory.size), 0);
  ck_assert_ok(td_vta_board_run(board, &(td_vta_dram){&got.memory, 1}, got.memory.address,
                                got.count, &report.cycles));
  ck_assert_msg(!memcmp(got.memory.data, want.memory.data, want.memory.size), "seed %llu",
                (unsigned long long)seed);
}

START_TEST(runs_random_streams_as_the_simulator_does) {
  td_vta_board *board = open_board();
  for (int i = 0; i < td_test_repeats(20, 200); i++)
    check_random_stream(board, td_test_first_seed() + (uint64_t)i);
  td_vta_board_close(board);
}
END_TEST

START_TEST(replays_the_traces_that_fit) {
  td_vta_board *board = open_board();
  const td_vta_config *config = &board->options.config, usual = td_vta_default_config();
  int replayed = 0;
  for (int i = 0; i < TD_TEST_TRACE_COUNT; i++) {
    td_test_trace trace = td_test_read_trace(i);
    if (td_vta_same_isa(&trace.config, config)) {
      int64_t cycles;
      ck_assert_ok(td_vta_board_run(board, &trace.dram, trace.address, trace.count, &cycles));
      td_assert_replayed(&trace);
      ck_assert_int_gt(cycles,
                       td_test_number(td_json_find(trace.manifest, "counters"), "gemm_counter"));
      td_vta_rtl_reset(board->rtl); // some leave a token
      replayed++;
    }
    cJSON_Delete(trace.manifest);
  }
  printf("vta-rtl: %d traces fit %s\n", replayed, td_vta_config_name(td_test_arena(), config));
  if (td_vta_same_isa(config, &usual)) ck_assert_int_eq(replayed, 30);
  td_vta_board_close(board);
}
END_TEST

static const struct {
  td_vta_instruction steps;
  int64_t cycles;
} rates[] = {{GEMM(), 1}, {GEMM(.reset_reg = 1), 1}, {ALU(ADD, .use_imm = 1), 1}, {ALU(MAX), 2}};

// Each step uses the result of the one before.
START_TEST(never_stalls_within_an_instruction) {
  td_vta_board *board = open_board();
  td_vta_instruction stream[] = {LOAD(UOP, .x_size = 1), rates[_i].steps, FINISH()};
  int64_t cycles[2];
  for (int i = 0; i < 2; i++) {
    stream[1].iter_in = 100 + 1000 * i;
    ck_assert_ok(run(board, stream, &cycles[i]));
  }
  ck_assert_int_eq(cycles[1] - cycles[0], 1000 * rates[_i].cycles);
  td_vta_board_close(board);
}
END_TEST

START_TEST(fills_its_pipeline_in_7_cycles_that_the_cost_model_leaves_out) {
  td_vta_board *board = open_board();
  td_vta_instruction steps = rates[_i].steps;
  steps.iter_in = 100;
  const td_vta_instruction once[] = {steps, FINISH()}, twice[] = {steps, steps, FINISH()};
  int64_t cycles[2];
  ck_assert_ok(run(board, once, &cycles[0]));
  ck_assert_ok(run(board, twice, &cycles[1]));
  ck_assert_int_eq(cycles[1] - cycles[0], td_vta_cycles(&board->options.config, &steps) + 7);
  td_vta_board_close(board);
}
END_TEST

START_TEST(overlaps_the_units_unless_tokens_order_them) {
  td_vta_board *board = open_board();
  td_vta_instruction stream[] = {LOAD(INP, .x_size = 1), GEMM(.iter_in = 2000), STORE(.x_size = 1),
                                 FINISH()};
  stream[0].y_size = stream[2].y_size = 30;
  int64_t together, in_turn;
  ck_assert_ok(run(board, stream, &together));
  stream[0].push_next = stream[1].pop_prev = stream[1].push_next = stream[2].pop_prev = 1;
  ck_assert_ok(run(board, stream, &in_turn));
  ck_assert_int_ge(in_turn - together, 2 * 30 * TD_VTA_CYCLES_PER_ROW);
  td_vta_board_close(board);
}
END_TEST

START_TEST(keeps_tokens_between_runs) {
  td_vta_board *board = open_board();
  const td_vta_instruction gives[] = {STORE(.push_prev = 1), FINISH()};
  const td_vta_instruction takes[] = {FINISH(.pop_next = 1)};
  int64_t cycles;
  ck_assert_ok(run(board, gives, &cycles));
  ck_assert_ok(run(board, takes, &cycles));
  ck_assert_fails(run(board, takes, &cycles), "deadlock");
  td_vta_board_close(board);
}
END_TEST

// The driver leaves these registers alone. Each memory's one element lies where only its own base
// leads.
START_TEST(has_bases_and_counts_its_writes) {
  static const td_vta_memory order[] = {TD_VTA_UOP, TD_VTA_INP, TD_VTA_WGT, TD_VTA_ACC, TD_VTA_OUT};
  enum { CONTROL = 0, COUNT = 0x08, ADDRESS = 0x0C, FIRST_BASE = 0x10, ACC_WRITES = 0x24 };
  td_vta_rtl *rtl;
  ck_assert_ok(td_vta_rtl_open(library(), &rtl));
  const td_vta_config *config = td_vta_rtl_config(rtl);
  td_vta_instruction stream[TD_COUNT(order) + 2] = {[TD_COUNT(order)] = GEMM(.iter_in = 9),
                                                    FINISH()};
  td_vta_dram dram = {0};
  for (size_t i = 0; i < TD_COUNT(order); i++) {
    size_t bytes = (size_t)td_vta_element_bytes(config, order[i]), base = (i + 2) * STREAM_AT;
    stream[i] = (td_vta_instruction){order[i] == TD_VTA_OUT ? TD_VTA_STORE : TD_VTA_LOAD,
                                     .memory_type = order[i], .dram_base = (int64_t)i, .y_size = 1,
                                     .x_size = 1};
    TD_PUSH(td_test_arena(), &dram,
            (td_vta_region){base + i * bytes, bytes, td_arena_alloc(td_test_arena(), bytes)});
    td_vta_rtl_write(rtl, FIRST_BASE + 4 * (int)i, (uint32_t)base);
  }
  td_bytes code = td_test_encode_stream(config, stream);
  TD_PUSH(td_test_arena(), &dram, (td_vta_region){STREAM_AT, code.size, (uint8_t *)code.data});
  td_vta_rtl_connect(rtl, &dram);
  td_vta_rtl_write(rtl, COUNT, TD_COUNT(stream));
  td_vta_rtl_write(rtl, ADDRESS, STREAM_AT);
  td_vta_rtl_write(rtl, CONTROL, 1);
  while (td_vta_rtl_read(rtl, CONTROL) != 2) ck_assert_ok(td_vta_rtl_advance(rtl));
  ck_assert_uint_eq(td_vta_rtl_read(rtl, ACC_WRITES), 9);
  td_vta_rtl_close(rtl);
}
END_TEST

// The loads wait for a token whose giver comes behind them all.
START_TEST(holds_512_instructions_for_a_unit) {
  td_vta_board *board = open_board();
  size_t loads = _i ? QUEUE_DEPTH + 2 : QUEUE_DEPTH;
  td_vta_instruction *stream = TD_NEW_ARRAY(td_test_arena(), td_vta_instruction, loads + 1);
  for (size_t i = 0; i < loads; i++) stream[i] = (td_vta_instruction)LOAD(INP, .pop_next = !i);
  stream[loads] = (td_vta_instruction)FINISH(.push_prev = 1);
  td_status status = run(board, stream, &(int64_t){0});
  if (_i) ck_assert_fails(status, "deadlock: load waits for a token from compute");
  else ck_assert_ok(status);
  td_vta_board_close(board);
}
END_TEST

static const struct {
  td_vta_instruction stream[4];
  const char *error;
} failures[] = {
    {{FINISH(.pop_prev = 1)}, "deadlock: compute waits for a token from load"},
    {{STORE(.pop_prev = 1, .push_prev = 1), FINISH(.pop_next = 1, .push_next = 1)},
     "deadlock: compute waits for a token from store, store waits for a token from compute"},
    {{LOAD(INP, .pop_prev = 1), FINISH()}, "a neighbour that it does not have"},
    {{LOAD(UOP, .x_size = 2, .dram_base = DATA_BYTES / 4 - 1), FINISH()},
     "the 4 bytes at 0x10000 are not in one buffer"},
    {{STORE(.x_size = 1, .dram_base = 2 * STREAM_AT), FINISH()}, "not in one buffer"},
};

START_TEST(explains_a_failure_and_recovers) {
  td_vta_board *board = open_board();
  ck_assert_fails(run(board, failures[_i].stream, &(int64_t){0}), failures[_i].error);
  check_random_stream(board, 0);
  td_vta_board_close(board);
}
END_TEST

START_TEST(stops_a_run_that_is_late) {
  td_vta_board *board = open_board();
  td_vta_instruction endless[] = {GEMM(.iter_in = TD_VTA_MAX_ITERATIONS), FINISH()};
  endless[0].iter_out = TD_VTA_MAX_ITERATIONS;
  board->options.timeout_seconds = 0.02;
  ck_assert_fails(run(board, endless, &(int64_t){0}), "did not finish within 0.02 s: it was reset");
  board->options.timeout_seconds = PATIENCE_SECONDS;
  check_random_stream(board, 0);
  td_vta_board_close(board);
}
END_TEST

START_TEST(keeps_the_waveform_of_a_deadlock) {
  td_vta_options options = options_of_library();
  td_vta *vta;
  td_vta_stream *stream;
  td_vta_report report;
  ck_assert_ok(td_vta_open(&options, &vta));
  ck_assert_ok(td_vta_stream_create(vta, td_test_encode_stream(&options.config, failures[0].stream),
                                    &stream));
  const char *path = td_path_join(td_test_arena(), td_test_folder(), "run.vcd");
  ck_assert_fails(td_vta_run_with_waveform(vta, stream, path, &report), "run.vcd: deadlock");
  ck_assert(strstr((const char *)td_test_read_in(td_test_folder(), "run.vcd").data, " is_stuck "));
  path = td_path_join(td_test_arena(), path, "below_a_file.vcd");
  ck_assert_fails(td_vta_run_with_waveform(vta, stream, path, &report), "Not a directory");
  td_vta_stream_destroy(vta, stream);
  td_vta_close(vta);
}
END_TEST

START_TEST(survives_a_full_disk) {
  td_vta_board *board = open_board();
  FILE *full = fopen("/dev/full", "we");
  td_vta_rtl_begin_waveform(board->rtl, fileno(full));
  check_random_stream(board, 0);
  ck_assert_fails(td_vta_rtl_end_waveform(board->rtl), "No space left");
  fclose(full);
  td_vta_board_close(board);
}
END_TEST

TD_SUITE("vta-rtl") {
  if (!td_test_is_given("vta-rtl", "TENSORD_VTA_LIBRARY")) return;
  TD_TEST(runs_random_streams_as_the_simulator_does);
  if (td_test_is_given("vta-rtl", "TENSORD_TEST_DATA")) TD_TEST(replays_the_traces_that_fit);
  TD_TEST_EACH(never_stalls_within_an_instruction, TD_COUNT(rates));
  TD_TEST_EACH(fills_its_pipeline_in_7_cycles_that_the_cost_model_leaves_out, TD_COUNT(rates));
  TD_TEST(overlaps_the_units_unless_tokens_order_them);
  TD_TEST(keeps_tokens_between_runs);
  TD_TEST(has_bases_and_counts_its_writes);
  TD_TEST_EACH(holds_512_instructions_for_a_unit, 2);
  TD_TEST_EACH(explains_a_failure_and_recovers, TD_COUNT(failures));
  TD_TEST(stops_a_run_that_is_late);
  TD_TEST(keeps_the_waveform_of_a_deadlock);
  TD_TEST(survives_a_full_disk);
}

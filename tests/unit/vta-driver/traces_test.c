// Against the recordings of TVM's own simulator and encoder.
#include "tests/unit/support/suite.h"
#include "tests/unit/vta-driver/traces.h"

enum { ENCODING_COUNT = 80, REFUSED_CONFIG_COUNT = 3 };

static void check_counters(const cJSON *want, const td_vta_counters *got) {
  ck_assert_int_eq(got->bytes[TD_VTA_UOP], td_test_number(want, "uop_load_nbytes"));
  ck_assert_int_eq(got->bytes[TD_VTA_WGT], td_test_number(want, "wgt_load_nbytes"));
  ck_assert_int_eq(got->bytes[TD_VTA_INP], td_test_number(want, "inp_load_nbytes"));
  ck_assert_int_eq(got->bytes[TD_VTA_ACC], td_test_number(want, "acc_load_nbytes"));
  ck_assert_int_eq(got->bytes[TD_VTA_OUT], td_test_number(want, "out_store_nbytes"));
  ck_assert_int_eq(got->gemm_steps, td_test_number(want, "gemm_counter"));
  ck_assert_int_eq(got->alu_steps, td_test_number(want, "alu_counter"));
}

static void check_accumulators(const char *folder, const td_vta_config *config,
                               const td_vta_simulator *simulator) {
  size_t size = (size_t)1 << config->log_acc_bytes;
  td_bytes start = td_test_read_in(folder, "acc_sram.after.bin");
  void *want = memcpy(td_arena_alloc(td_test_arena(), size), start.data, start.size);
  ck_assert_msg(!memcmp(td_vta_simulator_accumulators(simulator), want, size), "%s: ACC", folder);
}

START_TEST(replays) {
  td_test_trace trace = td_test_read_trace(_i / 2);
  bool strict = _i % 2;
  unsigned rules = 0;
  const cJSON *rule;
  cJSON_ArrayForEach (rule, td_json_find(trace.manifest, "rules_broken"))
    rules |= 1u << rule->valueint;

  td_vta_simulator *simulator = td_vta_simulator_create(&trace.config, strict);
  td_vta_report report;
  td_status status = td_vta_simulate(simulator, &trace.dram, trace.address, trace.count, &report);
  ck_assert_msg(report.rules_broken == (strict ? rules : 0) && !status == !report.rules_broken,
                "%s: %s", trace.folder, td_status_message(status));
  td_status_free(status);

  td_assert_replayed(&trace);
  check_accumulators(trace.folder, &trace.config, simulator);
  check_counters(td_json_find(trace.manifest, "counters"), &report.counters);
  ck_assert_int_eq(report.tokens_left, td_test_number(trace.manifest, "tokens_left"));
  td_vta_simulator_destroy(simulator);
  cJSON_Delete(trace.manifest);
}
END_TEST

// In the order of td_vta_instruction's members.
static const char *const field_names[] = {"opcode",
                                          "pop_prev",
                                          "pop_next",
                                          "push_prev",
                                          "push_next",
                                          "memory_type",
                                          "sram_base",
                                          "dram_base",
                                          "y_size",
                                          "x_size",
                                          "x_stride",
                                          "y_pad_0",
                                          "y_pad_1",
                                          "x_pad_0",
                                          "x_pad_1",
                                          "reset_reg",
                                          "uop_bgn",
                                          "uop_end",
                                          "iter_out",
                                          "iter_in",
                                          "dst_factor_out",
                                          "dst_factor_in",
                                          "src_factor_out",
                                          "src_factor_in",
                                          "wgt_factor_out",
                                          "wgt_factor_in",
                                          "alu_opcode",
                                          "use_imm",
                                          "imm"};

static void check_hex(const uint8_t *bytes, size_t size, const char *want) {
  td_text hex = {0};
  for (size_t i = 0; i < size; i++) td_text_printf(&hex, "%02x", bytes[i]);
  ck_assert_str_eq(td_arena_adopt(td_test_arena(), hex.data), want);
}

static void check_vector(const td_vta_config *config, const cJSON *vector) {
  const cJSON *fields = td_json_find(vector, "fields");
  uint8_t bytes[TD_VTA_INSTRUCTION_BYTES];
  if (td_streq(td_test_text(vector, "kind"), "UOP")) {
    td_vta_uop uop = {td_test_number(fields, "dst_idx"), td_test_number(fields, "src_idx"),
                      td_test_number(fields, "wgt_idx")};
    ck_assert_ok(td_vta_encode_uop(config, &uop, bytes));
    check_hex(bytes, TD_VTA_UOP_BYTES, td_test_text(vector, "hex"));
    td_vta_uop decoded = td_vta_decode_uop(config, bytes);
    ck_assert_int_eq(memcmp(&decoded, &uop, sizeof uop), 0);
    return;
  }
  int64_t values[TD_COUNT(field_names)] = {0};
  for (size_t i = 0; i < TD_COUNT(field_names); i++)
    if (td_json_find(fields, field_names[i])) values[i] = td_test_number(fields, field_names[i]);
  td_vta_instruction instruction, decoded;
  _Static_assert(sizeof values == sizeof instruction, "a name for each field");
  memcpy(&instruction, values, sizeof values);
  ck_assert_ok(td_vta_encode(config, &instruction, bytes));
  check_hex(bytes, sizeof bytes, td_test_text(vector, "hex"));
  ck_assert_ok(td_vta_decode(config, bytes, &decoded));
  ck_assert_mem_eq(&decoded, &instruction, sizeof decoded);
}

START_TEST(encodes_as_tvm_does) {
  cJSON *cases = td_test_read_json(td_test_vta_data(""), "encodings.json"), *item, *vector;
  int vectors = 0, refused = 0;
  cJSON_ArrayForEach (item, cases) {
    td_vta_config config;
    td_status status = td_vta_config_from_json(td_json_find(item, "config"), &config);
    if (cJSON_IsFalse(td_json_find(item, "valid"))) {
      ck_assert_fails(status, "too deep");
      refused++;
      continue;
    }
    ck_assert_ok(status);
    cJSON_ArrayForEach (vector, td_json_find(item, "vectors")) {
      check_vector(&config, vector);
      vectors++;
    }
  }
  ck_assert_int_eq(vectors, ENCODING_COUNT);
  ck_assert_int_eq(refused, REFUSED_CONFIG_COUNT);
  cJSON_Delete(cases);
}
END_TEST

static const char *const boards[][2] = {
    {"configs/pynq.json", "pynq_1x16_i8w8a32_15_15_18_17_v2"},
    {"configs/ultra96.json", "ultra96_1x16_i8w8a32_15_15_18_17_v2"},
    {"configs/zcu104.json", "zcu104_1x16_i8w8a32_15_15_18_17_v1"},
    {"configs/de10nano.json", "de10nano_1x16_i8w8a32_15_15_18_17_v2"},
};

START_TEST(reads_the_board_samples) {
  td_vta_config config;
  ck_assert_ok(td_vta_config_read(td_test_vta_data(boards[_i][0]), &config));
  ck_assert_str_eq(td_vta_config_name(td_test_arena(), &config), boards[_i][1]);
}
END_TEST

TD_SUITE("vta-traces") {
  if (!td_test_is_given("vta-traces", "TENSORD_TEST_DATA")) return;
  TD_TEST_EACH(replays, 2 * TD_TEST_TRACE_COUNT);
  TD_TEST(encodes_as_tvm_does);
  TD_TEST_EACH(reads_the_board_samples, TD_COUNT(boards));
}

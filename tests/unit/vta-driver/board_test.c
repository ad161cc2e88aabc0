#include "tests/unit/support/suite.h"
#include "tests/unit/vta-driver/board_model.h"
#include "tests/unit/vta-driver/streams.h"

#define DEFAULTS "_1x16_i8w8a32_15_15_18_17"
enum { BLOCK = 16 };

// The stream multiplies a vector by a matrix.
typedef struct {
  td_vta *vta;
  td_vta_buffer *uop, *vector, *matrix, *result;
  td_vta_stream *stream;
} product;

static td_vta_buffer *new_buffer(td_vta *vta, size_t bytes) {
  td_vta_buffer *buffer;
  ck_assert_ok(td_vta_alloc(vta, bytes, &buffer));
  return buffer;
}

static int64_t element_at(const td_vta_buffer *buffer) {
  ck_assert_int_eq(buffer->region.address % TD_VTA_BUFFER_ALIGNMENT, 0);
  return (int64_t)(buffer->region.address / buffer->region.size);
}

static td_vta_stream *new_stream(td_vta *vta, const td_vta_instruction *instructions) {
  td_vta_stream *stream;
  ck_assert_ok(td_vta_stream_create(vta, td_test_encode_stream(td_vta_config_of(vta), instructions),
                                    &stream));
  return stream;
}

static product open_product(const td_vta_options *options) {
  td_vta *vta;
  ck_assert_ok(td_vta_open(options, &vta));
  product self = {vta, new_buffer(vta, TD_VTA_UOP_BYTES), new_buffer(vta, BLOCK),
                  new_buffer(vta, BLOCK * BLOCK), new_buffer(vta, BLOCK)};
  const td_vta_instruction instructions[] = {
      LOAD(UOP, .x_size = 1, .dram_base = element_at(self.uop)),
      GEMM(.iter_in = 1, .reset_reg = 1),
      LOAD(INP, .x_size = 1, .dram_base = element_at(self.vector)),
      LOAD(WGT, .x_size = 1, .dram_base = element_at(self.matrix), .push_next = 1),
      GEMM(.iter_in = 1, .pop_prev = 1, .push_next = 1),
      STORE(.x_size = 1, .dram_base = element_at(self.result), .pop_prev = 1, .push_prev = 1),
      FINISH(.pop_next = 1)};
  self.stream = new_stream(vta, instructions);
  return self;
}

static void close_product(product *self) {
  td_vta_stream_destroy(self->vta, self->stream);
  td_vta_buffer *buffers[] = {self->vector, self->uop, self->result, self->matrix};
  for (size_t i = 0; i < TD_COUNT(buffers); i++) td_vta_free(self->vta, buffers[i]);
  td_vta_close(self->vta);
}

static void check_product(product *self, uint64_t seed) {
  int8_t vector[BLOCK], matrix[BLOCK][BLOCK], want[BLOCK] = {0}, got[BLOCK];
  for (int k = 0; k < BLOCK; k++) {
    vector[k] = (int8_t)td_test_random(&seed, 256);
    for (int j = 0; j < BLOCK; j++) {
      matrix[j][k] = (int8_t)td_test_random(&seed, 256);
      want[j] = (int8_t)(want[j] + vector[k] * matrix[j][k]);
    }
  }
  ck_assert_ok(td_vta_write(self->vta, self->vector, 0, (td_bytes){(void *)vector, sizeof vector}));
  ck_assert_ok(td_vta_write(self->vta, self->matrix, 0, (td_bytes){(void *)matrix, sizeof matrix}));
  td_vta_report report;
  ck_assert_ok(td_vta_run(self->vta, self->stream, &report));
  ck_assert_ok(td_vta_read(self->vta, self->result, 0, got, sizeof got));
  ck_assert_mem_eq(got, want, sizeof got);
  ck_assert_int_eq(td_vta_dram_bytes(&report.counters), 4 + 16 + 256 + 16);
  ck_assert_int_gt(report.cycles, 0);
}

static const td_board_traits boards[] = {
    {"pynq" DEFAULTS, .is_blank = true},
    {"de10nano" DEFAULTS "_v1", .is_blank = true, .needs_overlay = true},
    {"pynq" DEFAULTS "_v1", .has_uio = true, .is_coherent = true},
    {"ultra96" DEFAULTS, .has_uio = true, .has_heap = true, .memory_at = 0x7f001000},
    {"zcu104" DEFAULTS, .has_heap = true},
    {"de10nano" DEFAULTS, .has_uio = true, .has_heap = true},
};

START_TEST(runs_streams) {
  td_board_model *model = td_board_model_create(&boards[_i]);
  td_vta_options options = td_board_model_options(model);
  product self = open_product(&options);
  for (uint64_t seed = 0; seed < 3; seed++) check_product(&self, seed);
  ck_assert_int_eq(td_board_model_times_programmed(model), 1);
  close_product(&self);
  td_board_model_destroy(model);
}
END_TEST

static td_status hang(product *self) {
  td_vta_stream *stuck =
      new_stream(self->vta, (td_vta_instruction[]){GEMM(.iter_in = 1, .pop_prev = 1), FINISH()});
  td_status status = td_vta_run(self->vta, stuck, &(td_vta_report){0});
  td_vta_stream_destroy(self->vta, stuck);
  return status;
}

START_TEST(reloads_the_bitstream_after_a_hang) {
  td_board_model *model = td_board_model_create(&boards[_i]);
  td_vta_options options = td_board_model_options(model);
  options.timeout_seconds = 1;
  product self = open_product(&options);
  check_product(&self, 1);
  td_board_model_write(model, "/vta.bin", "half of an update");
  ck_assert_fails(hang(&self), "did not finish within 1 s: its bitstream was reloaded");
  ck_assert_int_eq(td_board_model_times_programmed(model), 2);
  check_product(&self, 2);
  close_product(&self);
  td_board_model_destroy(model);
}
END_TEST

START_TEST(stays_hung_without_a_bitstream) {
  td_board_model *model = td_board_model_create(&(td_board_traits){"pynq" DEFAULTS});
  td_vta_options options = td_board_model_options(model);
  options.bitstream = NULL;
  options.timeout_seconds = 0.01;
  product self = open_product(&options);
  ck_assert_fails(hang(&self), "no bitstream is configured");
  ck_assert_fails(td_vta_run(self.vta, self.stream, &(td_vta_report){0}), "VTA hung earlier");
  close_product(&self);
  td_board_model_destroy(model);
}
END_TEST

static const struct {
  td_board_traits traits;
  const char *cause;
  const char *path, *contents;
  bool lacks_bitstream;
} refusals[] = {
    {{"pynq" DEFAULTS},
     "no xlnx,zynq-7000: its device tree says raspberrypi,5",
     "/sys/firmware/devicetree/base/compatible",
     "raspberrypi,5"},
    {{"pynq" DEFAULTS, .is_blank = true}, "state is \"unknown\"", .lacks_bitstream = true},
    {{"pynq" DEFAULTS, .is_blank = true}, "state is \"write error\"", "/vta.bin", "damaged"},
    {{"de10nano" DEFAULTS, .needs_overlay = true}, "give a compiled overlay", "/vta.bin", "raw"},
    {{"pynq" DEFAULTS, .memory_at = 0x3ff00000}, "beyond the 1 GiB that VTA reaches"},
    {{"ultra96" DEFAULTS, .has_heap = true, .memory_at = 0x800000000}, "beyond the 2 GiB"},
    {{"pynq" DEFAULTS, .has_heap = true, .scatters_heap = true}, "not contiguous"},
    {{"pynq" DEFAULTS, .has_heap = true, .hides_addresses = true}, "CAP_SYS_ADMIN"},
};

START_TEST(refuses_to_open) {
  td_board_model *model = td_board_model_create(&refusals[_i].traits);
  if (refusals[_i].path) td_board_model_write(model, refusals[_i].path, refusals[_i].contents);
  td_vta_options options = td_board_model_options(model);
  if (refusals[_i].lacks_bitstream) options.bitstream = NULL;
  td_vta *vta;
  ck_assert_fails(td_vta_open(&options, &vta), refusals[_i].cause);
  td_board_model_destroy(model);
}
END_TEST

START_TEST(has_one_user_and_reuses_memory) {
  td_board_model *model = td_board_model_create(&boards[0]);
  td_vta_options options = td_board_model_options(model);
  td_vta *vta, *second;
  ck_assert_ok(td_vta_open(&options, &vta));
  ck_assert_fails(td_vta_open(&options, &second), "another process is using the FPGA");
  td_vta_buffer *half = new_buffer(vta, 1 << 20), *more;
  ck_assert_fails(td_vta_alloc(vta, 1 << 20, &more), "no room for 1048576 more");
  td_vta_free(vta, half);
  td_vta_free(vta, new_buffer(vta, 1 << 20));
  td_vta_close(vta);
  td_board_model_destroy(model);
}
END_TEST

START_TEST(simulates_without_a_board) {
  product self = open_product(&(td_vta_options){td_vta_default_config(), .strict = true});
  ck_assert_fails(hang(&self), "deadlock");
  check_product(&self, 1);
  close_product(&self);
}
END_TEST

TD_SUITE("vta-board") {
  TD_TEST_EACH(runs_streams, TD_COUNT(boards));
  TD_TEST_EACH(reloads_the_bitstream_after_a_hang, 2);
  TD_TEST(stays_hung_without_a_bitstream);
  TD_TEST_EACH(refuses_to_open, TD_COUNT(refusals));
  TD_TEST(has_one_user_and_reuses_memory);
  TD_TEST(simulates_without_a_board);
}

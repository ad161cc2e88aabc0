#include "vta-driver/board/board.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "vta-driver/board/fpga.h"

// The HLS design has a block of registers for each module.
enum { FETCH, LOAD, COMPUTE, STORE };
enum { HLS_CONTROL = 0x00, HLS_COUNT = 0x10, HLS_ADDRESS = 0x18, HLS_DONE = 0x18 };
enum { HLS_START = 0x01, HLS_RESTART = 0x80 };

enum { CHISEL_CONTROL = 0x00, CHISEL_CYCLES = 0x04, CHISEL_COUNT = 0x08, CHISEL_ADDRESS = 0x0C };
enum { CHISEL_FIRST_BASE = 0x10, CHISEL_LAST_BASE = 0x20, CHISEL_START = 1, CHISEL_DONE = 2 };

// The receipt's buffer starts with a micro-op of zeros.
enum { RECEIPT_OFFSET = TD_VTA_BUFFER_ALIGNMENT };

// Short runs are awaited without sleeping.
enum { SPIN_NS = 200000, POLL_MICROSECONDS = 50 };

static bool is_hls(const td_vta_board *self) {
  return !self->rtl && self->options.config.platform->design == TD_VTA_HLS;
}

static uint32_t get(const td_vta_board *self, int block, int offset) {
  if (self->rtl) return td_vta_rtl_read(self->rtl, offset);
  const td_vta_system *system = self->options.system;
  return system->read_register(system, self->blocks[block].words + offset / 4);
}

static void put(const td_vta_board *self, int block, int offset, uint64_t value) {
  const td_vta_system *system = self->options.system;
  if (self->rtl) td_vta_rtl_write(self->rtl, offset, (uint32_t)value);
  else system->write_register(system, self->blocks[block].words + offset / 4, (uint32_t)value);
}

static void unmap_blocks(td_vta_board *self) {
  for (int i = 0; i < TD_VTA_MAX_BLOCKS; i++) td_vta_unmap_registers(&self->blocks[i]);
}

// The registers are mapped last, as an overlay may bring their UIO device with it.
static td_status bring_up(td_vta_board *self) {
  const td_vta_options *options = &self->options;
  td_arena scratch = {0};
  unmap_blocks(self);
  td_status status = options->bitstream ? td_vta_program_fpga(&scratch, options->system,
                                                              options->bitstream, self->bitstream)
                                        : td_vta_check_programmed(&scratch, options->system);
  for (int i = 0; i < (is_hls(self) ? TD_VTA_MAX_BLOCKS : 1) && !status; i++)
    status = td_vta_map_registers(&scratch, options->system,
                                  options->config.platform->register_base +
                                      (uint64_t)i * TD_VTA_BLOCK_BYTES,
                                  &self->blocks[i]);
  td_arena_release(&scratch);
  self->is_hung = status;
  return status;
}

static td_status take_lock(td_vta_board *self) {
  const char *path =
      td_vta_path(&self->arena, self->options.system, "/sys/class/fpga_manager/fpga0");
  if ((self->lock = open(path, O_RDONLY | O_CLOEXEC)) < 0) return td_fail_errno("opening %s", path);
  if (!flock(self->lock, LOCK_EX | LOCK_NB)) return TD_OK;
  return td_fail(TD_UNAVAILABLE, "another process is using the FPGA");
}

static td_status set_up_rtl(td_vta_board *self) {
  td_vta_options *options = &self->options;
  if (options->waveforms) {
    options->waveforms = td_arena_strdup(&self->arena, options->waveforms);
    TD_TRY(td_make_folders(options->waveforms));
  }
  TD_TRY(td_vta_rtl_open(options->library, &self->rtl));
  const td_vta_config *built = td_vta_rtl_config(self->rtl);
  if (td_vta_same_isa(built, &options->config)) return TD_OK;
  return td_fail(TD_INVALID, "%s was built for the VTA %s, but the config is %s", options->library,
                 td_vta_config_name(&self->arena, built),
                 td_vta_config_name(&self->arena, &options->config));
}

static td_status set_up_fpga(td_vta_board *self) {
  const td_vta_options *options = &self->options;
  TD_TRY(td_vta_check_chip(&self->arena, options->system, options->config.platform->chip));
  TD_TRY(take_lock(self));
  TD_TRY(td_vta_dma_open(&self->arena, options->system, options, &self->dma));
  if (options->bitstream) TD_TRY(td_read_file(&self->arena, options->bitstream, &self->bitstream));
  TD_TRY(bring_up(self));
  self->receipt.region.size =
      RECEIPT_OFFSET + (size_t)td_vta_element_bytes(&options->config, TD_VTA_OUT);
  td_status status = td_vta_dma_alloc(&self->dma, &self->receipt);
  if (status) self->receipt.region.data = NULL;
  return status;
}

td_status td_vta_board_open(const td_vta_options *options, td_vta_board **out) {
  td_vta_board *self = td_alloc(sizeof *self);
  *self = (td_vta_board){.options = *options, .lock = -1};
  if (!options->system) self->options.system = &td_vta_linux;
  if (options->bitstream)
    self->options.bitstream = td_arena_strdup(&self->arena, options->bitstream);
  td_status status = (options->library ? set_up_rtl : set_up_fpga)(self);
  if (status) td_vta_board_close(self);
  else *out = self;
  return status;
}

void td_vta_board_close(td_vta_board *self) {
  if (!self) return;
  td_vta_rtl_close(self->rtl);
  if (self->receipt.region.data) td_vta_dma_free(&self->dma, &self->receipt);
  unmap_blocks(self);
  td_vta_dma_close(&self->dma);
  if (self->lock >= 0) close(self->lock);
  td_arena_release(&self->arena);
  free(self);
}

td_status td_vta_board_ending(const td_vta_board *self, const td_vta_instruction *finish,
                              uint8_t *out, size_t *count) {
  const td_vta_config *config = &self->options.config;
  int64_t address = (int64_t)self->receipt.region.address;
  const td_vta_instruction store_zeros[TD_VTA_MAX_ENDING] = {
      {TD_VTA_LOAD, finish->pop_prev, finish->pop_next, .memory_type = TD_VTA_UOP,
       .dram_base = address / TD_VTA_UOP_BYTES, .y_size = 1, .x_size = 1},
      {TD_VTA_GEMM, .reset_reg = 1, .uop_end = 1, .iter_out = 1, .iter_in = 1},
      {TD_VTA_ALU, .push_next = 1, .uop_end = 1, .iter_out = 1, .iter_in = 1,
       .alu_opcode = TD_VTA_ADD, .use_imm = 1},
      {TD_VTA_STORE, .pop_prev = 1, .push_prev = 1, .memory_type = TD_VTA_OUT,
       .dram_base = (address + RECEIPT_OFFSET) / td_vta_element_bytes(config, TD_VTA_OUT),
       .y_size = 1, .x_size = 1},
      {TD_VTA_FINISH, .pop_next = 1},
  };
  const td_vta_instruction *ending = is_hls(self) ? store_zeros : finish;
  *count = is_hls(self) ? TD_COUNT(store_zeros) : 1;
  for (size_t i = 0; i < *count; i++)
    TD_TRY(td_vta_encode(config, &ending[i], out + i * TD_VTA_INSTRUCTION_BYTES));
  return TD_OK;
}

// Streams hold whole addresses, so in both designs every base register is 0.
static td_status start_hls(td_vta_board *self, uint64_t address, size_t count) {
  static const struct {
    int block, offset;
  } bases[] = {{LOAD, 0x10}, {LOAD, 0x18}, {COMPUTE, 0x20}, {COMPUTE, 0x28}, {STORE, 0x10}};
  const uint8_t pending = 0xff;
  TD_TRY(td_vta_dma_write(&self->dma, &self->receipt, RECEIPT_OFFSET, (td_bytes){&pending, 1}));
  put(self, FETCH, HLS_COUNT, count);
  put(self, FETCH, HLS_ADDRESS, address);
  for (size_t i = 0; i < TD_COUNT(bases); i++) put(self, bases[i].block, bases[i].offset, 0);
  put(self, FETCH, HLS_CONTROL, HLS_START);
  for (int block = LOAD; block <= STORE; block++)
    put(self, block, HLS_CONTROL, HLS_START | HLS_RESTART);
  return TD_OK;
}

static td_status start_chisel(td_vta_board *self, uint64_t address, size_t count) {
  put(self, 0, CHISEL_CYCLES, 0);
  put(self, 0, CHISEL_COUNT, count);
  put(self, 0, CHISEL_ADDRESS, address);
  for (int base = CHISEL_FIRST_BASE; base <= CHISEL_LAST_BASE; base += 4) put(self, 0, base, 0);
  put(self, 0, CHISEL_CONTROL, CHISEL_START);
  return TD_OK;
}

static td_status poll_done(td_vta_board *self, bool *done) {
  *done =
      is_hls(self) ? get(self, COMPUTE, HLS_DONE) == 1 : get(self, 0, CHISEL_CONTROL) & CHISEL_DONE;
  if (!*done || !is_hls(self)) return TD_OK;
  uint8_t pending;
  TD_TRY(td_vta_dma_read(&self->dma, &self->receipt, RECEIPT_OFFSET, &pending, 1));
  // Once the receipt is there, the flag is this run's, which it may not have been a moment ago.
  *done = !pending && get(self, COMPUTE, HLS_DONE) == 1;
  return TD_OK;
}

// There is no reset register: only loading the bitstream stops the device.
static td_status recover(td_vta_board *self) {
  self->is_hung = true;
  if (self->options.bitstream) return bring_up(self);
  return td_fail(TD_UNAVAILABLE, "it stays hung, as no bitstream is configured to reset it with");
}

static td_status stop_late_run(td_vta_board *self) {
  td_status status = self->rtl ? td_fail(TD_UNAVAILABLE, "it was reset") : recover(self);
  return td_context(status ? status : td_fail(TD_UNAVAILABLE, "its bitstream was reloaded"),
                    "VTA did not finish within %g s", self->options.timeout_seconds);
}

static td_status run(td_vta_board *self, uint64_t address, size_t count, int64_t *cycles) {
  if (self->is_hung) TD_TRY(td_context(recover(self), "VTA hung earlier"));
  TD_TRY((is_hls(self) ? start_hls : start_chisel)(self, address, count));
  int64_t start = td_now_ns();
  for (;;) {
    bool done, is_late = td_seconds_since(start) > self->options.timeout_seconds;
    TD_TRY(poll_done(self, &done));
    if (done) break;
    if (is_late) return stop_late_run(self);
    if (self->rtl) TD_TRY(td_vta_rtl_advance(self->rtl));
    else if (td_now_ns() - start > SPIN_NS) usleep(POLL_MICROSECONDS);
  }
  // The HLS design has no cycle counter.
  *cycles = is_hls(self) ? (td_now_ns() - start) * self->options.config.platform->megahertz / 1000
                         : get(self, 0, CHISEL_CYCLES);
  return TD_OK;
}

td_status td_vta_board_run(td_vta_board *self, const td_vta_dram *dram, uint64_t address,
                           size_t count, int64_t *cycles) {
  if (!self->rtl) return run(self, address, count, cycles);
  td_vta_rtl_connect(self->rtl, dram);
  td_status status = run(self, address, count, cycles);
  if (status) td_vta_rtl_reset(self->rtl);
  td_vta_rtl_connect(self->rtl, NULL);
  return status;
}

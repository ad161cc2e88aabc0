#include "vta-driver/rtl/rtl.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/shared_object.h"
#include "vta-driver/rtl/dram.h"

// The registers that our design has beyond TVM's.
enum { STATUS = 0x28, SHAPES = 0x2C, BUFFERS = 0x30 };
enum { STATUS_STUCK = 1 << 6 }; // below it, each unit has a bit for a token from either side

enum { CYCLES_PER_ADVANCE = 64, RESET_CYCLES = 2, MAX_WAVEFORM_BYTES = 256 << 20 };

typedef struct {
  int fd;
  bool is_open;
  size_t bytes;
  td_status failure;
} waveform;

struct td_vta_rtl {
  td_shared_object library;
  const td_vta_verilated *functions;
  void *design;
  td_vta_config config;
  td_vta_pins pins;
  td_vta_dram_port port;
  const td_vta_dram *dram;
  td_status fault; // of the bus, which then answers no more
  waveform waveform;
};

static void stop_waveform(td_vta_rtl *self) {
  if (self->waveform.is_open) self->functions->end_waveform(self->design);
  self->waveform.is_open = false;
}

static void tick(td_vta_rtl *self) {
  td_vta_dram_drive(&self->port, &self->pins);
  self->functions->cycle(self->design, &self->pins);
  if (!self->fault && !self->pins.reset)
    self->fault = td_vta_dram_sample(&self->port, self->dram, &self->pins);
  if (self->fault) self->port = (td_vta_dram_port){0};
  if (self->waveform.failure || self->waveform.bytes >= MAX_WAVEFORM_BYTES) stop_waveform(self);
}

// One transfer on APB.
static uint32_t transfer(td_vta_rtl *self, int offset, bool writes, uint32_t value) {
  td_vta_pins *pins = &self->pins;
  pins->psel = true;
  pins->paddr = (uint64_t)offset;
  pins->pwrite = writes;
  pins->pwdata = value;
  tick(self);
  pins->penable = true;
  tick(self);
  pins->psel = pins->penable = false;
  return (uint32_t)pins->prdata;
}

uint32_t td_vta_rtl_read(td_vta_rtl *self, int offset) { return transfer(self, offset, false, 0); }

void td_vta_rtl_write(td_vta_rtl *self, int offset, uint32_t value) {
  transfer(self, offset, true, value);
}

void td_vta_rtl_reset(td_vta_rtl *self) {
  td_status_free(self->fault);
  self->fault = TD_OK;
  self->port = (td_vta_dram_port){0};
  self->pins.reset = true;
  for (int i = 0; i < RESET_CYCLES; i++) tick(self);
  self->pins.reset = false;
}

static td_status explain_deadlock(uint32_t status) {
  td_text waits = {0};
  for (int bit = 0; bit < 2 * TD_VTA_UNIT_COUNT; bit++) {
    int unit = bit / 2, neighbour = bit % 2 ? unit + 1 : unit - 1;
    bool exists = neighbour >= 0 && neighbour < TD_VTA_UNIT_COUNT;
    if (status >> bit & 1)
      td_text_printf(&waits, "%s%s waits for a token from %s", waits.size ? ", " : "",
                     td_vta_unit_name(unit),
                     exists ? td_vta_unit_name(neighbour) : "a neighbour that it does not have");
  }
  td_status failure =
      td_fail(TD_INVALID, "deadlock: %s", waits.size ? waits.data : "no unit has an instruction");
  td_text_free(&waits);
  return failure;
}

td_status td_vta_rtl_advance(td_vta_rtl *self) {
  for (int i = 0; i < CYCLES_PER_ADVANCE; i++) tick(self);
  uint32_t status = td_vta_rtl_read(self, STATUS);
  if (self->fault) return td_status_copy(self->fault);
  return status & STATUS_STUCK ? explain_deadlock(status) : TD_OK;
}

static td_status read_config(td_vta_rtl *self) {
  uint32_t shapes = td_vta_rtl_read(self, SHAPES), buffers = td_vta_rtl_read(self, BUFFERS);
  char name[80];
  snprintf(name, sizeof name, "tsim_%dx%d_i%dw%da%d_%u_%u_%u_%u_v%u", 1 << (shapes & 15),
           1 << (shapes >> 4 & 15), 1 << (shapes >> 8 & 15), 1 << (shapes >> 12 & 15),
           1 << (shapes >> 16 & 15), buffers & 255, buffers >> 8 & 255, buffers >> 16 & 255,
           buffers >> 24, shapes >> 20 & 15);
  return td_vta_config_from_name(name, &self->config);
}

static td_status load(td_vta_rtl *self, td_bytes file) {
  TD_TRY(td_check_elf(file));
  TD_TRY(td_shared_object_open(file, &self->library));
  if (!(self->functions = dlsym(self->library.handle, TD_VTA_VERILATED_SYMBOL)))
    return td_fail(TD_INVALID, "it was not built from this version's vta-hardware folder: it has "
                               "no symbol " TD_VTA_VERILATED_SYMBOL);
  self->design = self->functions->create();
  td_vta_rtl_reset(self);
  return read_config(self);
}

td_status td_vta_rtl_open(const char *library, td_vta_rtl **out) {
  td_vta_rtl *self = td_alloc(sizeof *self);
  td_arena arena = {0};
  td_bytes file;
  td_status status = td_read_file(&arena, library, &file);
  if (!status) status = td_context(load(self, file), "%s", library);
  td_arena_release(&arena);
  if (status) td_vta_rtl_close(self);
  else *out = self;
  return status;
}

void td_vta_rtl_close(td_vta_rtl *self) {
  if (!self) return;
  if (self->design) self->functions->destroy(self->design);
  td_shared_object_close(&self->library);
  td_status_free(self->fault);
  free(self);
}

const td_vta_config *td_vta_rtl_config(const td_vta_rtl *self) { return &self->config; }

void td_vta_rtl_connect(td_vta_rtl *self, const td_vta_dram *dram) { self->dram = dram; }

static void write_waveform(void *context, const char *text, size_t size) {
  waveform *self = context;
  if (!self->failure) self->failure = td_write_all(self->fd, text, size);
  self->bytes += size;
}

void td_vta_rtl_begin_waveform(td_vta_rtl *self, int fd) {
  self->waveform = (waveform){fd, .is_open = true};
  self->functions->begin_waveform(self->design, write_waveform, &self->waveform);
}

td_status td_vta_rtl_end_waveform(td_vta_rtl *self) {
  stop_waveform(self);
  td_status failure = self->waveform.failure;
  self->waveform = (waveform){0};
  return failure;
}

#include "vta-driver/driver.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "vta-driver/address_space.h"
#include "vta-driver/board/board.h"

// Exactly one of `board` and `simulator` is set.
struct td_vta {
  pthread_mutex_t lock;
  td_vta_config config;
  td_vta_board *board;
  td_vta_simulator *simulator;
  td_vta_dma *dma; // an FPGA's memory; without it, buffers are the host's, at made-up addresses
  td_vta_address_space simulated;
};

struct td_vta_stream {
  td_vta_buffer *buffer;
  size_t count;
  td_vta_counters counters;
};

td_status td_vta_open(const td_vta_options *options, td_vta **out) {
  td_vta_board *board = NULL;
  if (td_vta_is_board(&options->config) || options->library)
    TD_TRY(td_context(td_vta_board_open(options, &board), "opening VTA on %s",
                      options->config.platform->name));
  td_vta *self = *out = td_alloc(sizeof *self);
  *self = (td_vta){.config = options->config, .board = board};
  pthread_mutex_init(&self->lock, NULL);
  if (!board) self->simulator = td_vta_simulator_create(&options->config, options->strict);
  else if (!board->rtl) self->dma = &board->dma;
  self->simulated = (td_vta_address_space){TD_VTA_BUFFER_ALIGNMENT, UINT64_C(1) << 32};
  return TD_OK;
}

void td_vta_close(td_vta *self) {
  if (!self) return;
  td_vta_board_close(self->board);
  td_vta_simulator_destroy(self->simulator);
  pthread_mutex_destroy(&self->lock);
  free(self);
}

const td_vta_config *td_vta_config_of(const td_vta *self) { return &self->config; }

const char *td_vta_waveform_folder(const td_vta *self) {
  return self->board && self->board->rtl ? self->board->options.waveforms : NULL;
}

static td_status alloc_simulated(td_vta *self, td_vta_buffer *buffer) {
  void *data;
  TD_TRY(td_alloc_data(buffer->region.size, &data));
  td_status status = td_vta_claim_addresses(&self->simulated, buffer);
  if (status) free(data);
  else buffer->region.data = memset(data, 0, buffer->region.size);
  return status;
}

td_status td_vta_alloc(td_vta *self, size_t bytes, td_vta_buffer **out) {
  td_vta_buffer *buffer = td_alloc(sizeof *buffer);
  buffer->region.size = bytes ? bytes : 1;
  pthread_mutex_lock(&self->lock);
  td_status status =
      self->dma ? td_vta_dma_alloc(self->dma, buffer) : alloc_simulated(self, buffer);
  pthread_mutex_unlock(&self->lock);
  if (status) free(buffer);
  else *out = buffer;
  return status;
}

void td_vta_free(td_vta *self, td_vta_buffer *buffer) {
  if (!buffer) return;
  pthread_mutex_lock(&self->lock);
  if (self->dma) {
    td_vta_dma_free(self->dma, buffer);
  } else {
    td_vta_release_addresses(&self->simulated, buffer);
    free(buffer->region.data);
  }
  pthread_mutex_unlock(&self->lock);
  free(buffer);
}

td_status td_vta_write(td_vta *self, td_vta_buffer *buffer, size_t offset, td_bytes data) {
  assert(offset + data.size <= buffer->region.size);
  td_status status = TD_OK;
  pthread_mutex_lock(&self->lock);
  if (self->dma) status = td_vta_dma_write(self->dma, buffer, offset, data);
  else if (data.size) memcpy(buffer->region.data + offset, data.data, data.size);
  pthread_mutex_unlock(&self->lock);
  return status;
}

td_status td_vta_read(td_vta *self, const td_vta_buffer *buffer, size_t offset, void *out,
                      size_t size) {
  assert(offset + size <= buffer->region.size);
  td_status status = TD_OK;
  pthread_mutex_lock(&self->lock);
  if (self->dma) status = td_vta_dma_read(self->dma, buffer, offset, out, size);
  else if (size) memcpy(out, buffer->region.data + offset, size);
  pthread_mutex_unlock(&self->lock);
  return status;
}

static td_status fill_stream(td_vta *self, td_bytes instructions, td_vta_stream *stream) {
  td_vta_instruction last = {0};
  for (size_t at = 0; at + TD_VTA_INSTRUCTION_BYTES <= instructions.size;
       at += TD_VTA_INSTRUCTION_BYTES) {
    TD_TRY(td_vta_decode(&self->config, instructions.data + at, &last));
    td_vta_count(&self->config, &last, &stream->counters);
  }
  if (last.opcode != TD_VTA_FINISH || instructions.size % TD_VTA_INSTRUCTION_BYTES)
    return td_fail(TD_MALFORMED, "the stream does not end with FINISH");

  uint8_t ending[TD_VTA_MAX_ENDING * TD_VTA_INSTRUCTION_BYTES];
  size_t body = instructions.size - TD_VTA_INSTRUCTION_BYTES, ending_count = 1;
  TD_TRY(self->board ? td_vta_board_ending(self->board, &last, ending, &ending_count)
                     : td_vta_encode(&self->config, &last, ending));
  stream->count = body / TD_VTA_INSTRUCTION_BYTES + ending_count;
  TD_TRY(td_vta_alloc(self, stream->count * TD_VTA_INSTRUCTION_BYTES, &stream->buffer));
  TD_TRY(td_vta_write(self, stream->buffer, 0, (td_bytes){instructions.data, body}));
  return td_vta_write(self, stream->buffer, body,
                      (td_bytes){ending, ending_count * TD_VTA_INSTRUCTION_BYTES});
}

td_status td_vta_stream_create(td_vta *self, td_bytes instructions, td_vta_stream **out) {
  td_vta_stream *stream = td_alloc(sizeof *stream);
  td_status status = fill_stream(self, instructions, stream);
  if (status) td_vta_stream_destroy(self, stream);
  else *out = stream;
  return status;
}

void td_vta_stream_destroy(td_vta *self, td_vta_stream *stream) {
  if (stream) td_vta_free(self, stream->buffer);
  free(stream);
}

static td_status run(td_vta *self, const td_vta_stream *stream, td_vta_report *out) {
  td_arena arena = {0};
  td_vta_dram dram = {0};
  for (const td_vta_buffer *buffer = self->simulated.first; buffer; buffer = buffer->next)
    TD_PUSH(&arena, &dram, buffer->region);
  uint64_t address = stream->buffer->region.address;
  *out = (td_vta_report){stream->counters};
  td_status status =
      self->board ? td_vta_board_run(self->board, &dram, address, stream->count, &out->cycles)
                  : td_vta_simulate(self->simulator, &dram, address, stream->count, out);
  td_arena_release(&arena);
  return status;
}

td_status td_vta_run(td_vta *self, const td_vta_stream *stream, td_vta_report *out) {
  pthread_mutex_lock(&self->lock);
  td_status status = run(self, stream, out);
  pthread_mutex_unlock(&self->lock);
  return status;
}

typedef struct {
  td_vta *vta;
  const td_vta_stream *stream;
  td_vta_report *report;
  td_status *outcome; // apart from the file's, so that the waveform of a hang is kept
} recording;

static td_status record(int fd, const void *context) {
  const recording *self = context;
  td_vta_rtl_begin_waveform(self->vta->board->rtl, fd);
  *self->outcome = run(self->vta, self->stream, self->report);
  return td_vta_rtl_end_waveform(self->vta->board->rtl);
}

td_status td_vta_run_with_waveform(td_vta *self, const td_vta_stream *stream, const char *path,
                                   td_vta_report *out) {
  assert(self->board && self->board->rtl);
  td_status outcome = TD_OK;
  pthread_mutex_lock(&self->lock);
  td_status unwritten = td_replace_file(path, record, &(recording){self, stream, out, &outcome});
  pthread_mutex_unlock(&self->lock);
  if (!unwritten) return td_context(outcome, "the run in %s", path);
  td_status_free(outcome);
  return td_context(unwritten, "writing %s", path);
}

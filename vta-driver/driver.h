// One VTA, on a board, Verilated or simulated: memory that it can reach, and streams to run. Any
// thread may call; runs take turns.
#pragma once

#include "vta-driver/simulator/simulator.h"

typedef struct td_vta td_vta;
typedef struct td_vta_stream td_vta_stream;

typedef struct {
  td_vta_config config;
  bool strict; // for the simulator
  // The rest is for boards.
  const char *bitstream; // NULL: the FPGA is programmed already, and a hang is final
  const char *memory;    // a u-dma-buf device or a DMA heap; NULL looks for one
  bool coherent;         // no cache maintenance is needed
  double timeout_seconds;
  const struct td_vta_system *system; // NULL: this machine
  // Hardware built with Verilator, in place of the simulator. The timeout is for this too.
  const char *library;
  const char *waveforms; // a folder for its VCD files, or NULL
} td_vta_options;

enum { TD_VTA_BUFFER_ALIGNMENT = 16384 }; // the largest element of 8-bit weights

// Contiguous and pinned.
typedef struct td_vta_buffer {
  td_vta_region region; // at the address that the device sees
  int fd;               // of a buffer from a DMA heap
  size_t mapped_before; // how many bytes that buffer has before the aligned region
  struct td_vta_buffer *next;
} td_vta_buffer;

td_status td_vta_open(const td_vta_options *options, td_vta **out);
// All buffers and streams must have been freed.
void td_vta_close(td_vta *vta);
const td_vta_config *td_vta_config_of(const td_vta *vta);
// NULL unless it is Verilated and its options name one, which then exists.
const char *td_vta_waveform_folder(const td_vta *vta);

// The memory is zeroed.
td_status td_vta_alloc(td_vta *vta, size_t bytes, td_vta_buffer **out);
void td_vta_free(td_vta *vta, td_vta_buffer *buffer);
td_status td_vta_write(td_vta *vta, td_vta_buffer *buffer, size_t offset, td_bytes data);
td_status td_vta_read(td_vta *vta, const td_vta_buffer *buffer, size_t offset, void *out,
                      size_t size);

// Puts encoded instructions, which end with FINISH, where the device can fetch them.
td_status td_vta_stream_create(td_vta *vta, td_bytes instructions, td_vta_stream **out);
void td_vta_stream_destroy(td_vta *vta, td_vta_stream *stream);
// Waits for the end. A stream should count on nothing that an earlier one left in SRAM. After a
// hang the bitstream is loaded again, and buffers and streams stay valid.
td_status td_vta_run(td_vta *vta, const td_vta_stream *stream, td_vta_report *out);
// The same for Verilated hardware, and writes a VCD file of the run, also of one that fails.
td_status td_vta_run_with_waveform(td_vta *vta, const td_vta_stream *stream, const char *path,
                                   td_vta_report *out);

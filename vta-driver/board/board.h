// VTA behind its registers, on an FPGA or Verilated: starting a stream, waiting for it, and
// recovering from a hang.
#pragma once

#include "vta-driver/board/dma.h"
#include "vta-driver/board/registers.h"
#include "vta-driver/rtl/rtl.h"

enum { TD_VTA_MAX_BLOCKS = 4, TD_VTA_MAX_ENDING = 5 };

typedef struct {
  td_arena arena;
  td_vta_options options;
  td_vta_rtl *rtl;    // takes the place of the FPGA, and of all that follows
  td_bytes bitstream; // read once, since its file may change before a hang needs it again
  int lock;           // keeps other processes off the FPGA
  td_vta_dma dma;
  td_vta_registers blocks[TD_VTA_MAX_BLOCKS];
  td_vta_buffer receipt; // see td_vta_board_ending
  bool is_hung;
} td_vta_board;

td_status td_vta_board_open(const td_vta_options *options, td_vta_board **out);
void td_vta_board_close(td_vta_board *board);

// The encoded instructions that take the place of a stream's FINISH. The HLS design's done flag
// stays up from one run into the next, so there a stream ends by storing a receipt as well.
td_status td_vta_board_ending(const td_vta_board *board, const td_vta_instruction *finish,
                              uint8_t *out, size_t *count);
// `dram` is the host's memory, for Verilated hardware. An FPGA reaches that of `dma`.
td_status td_vta_board_run(td_vta_board *board, const td_vta_dram *dram, uint64_t address,
                           size_t count, int64_t *cycles);

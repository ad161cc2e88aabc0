// Hardware that was built with Verilator, in the place of an FPGA (docs/vta-hardware.md). Its clock
// runs only within these calls, which one thread at a time may make.
#pragma once

#include "vta-driver/simulator/simulator.h"

typedef struct td_vta_rtl td_vta_rtl;

// Runs code from the file. Each call gives a design of its own.
td_status td_vta_rtl_open(const char *library, td_vta_rtl **out);
void td_vta_rtl_close(td_vta_rtl *rtl);
// What its registers say that it was built with, as a tsim.
const td_vta_config *td_vta_rtl_config(const td_vta_rtl *rtl);

// The memory that it reaches from now on, or NULL.
void td_vta_rtl_connect(td_vta_rtl *rtl, const td_vta_dram *dram);
uint32_t td_vta_rtl_read(td_vta_rtl *rtl, int offset);
void td_vta_rtl_write(td_vta_rtl *rtl, int offset, uint32_t value);
// Lets it work for a moment. After a deadlock or a fault on the bus, this fails until a reset.
td_status td_vta_rtl_advance(td_vta_rtl *rtl);
// Drops all instructions and tokens.
void td_vta_rtl_reset(td_vta_rtl *rtl);

// The cycles between these two calls are written to the file as VCD, up to a limit on its size.
void td_vta_rtl_begin_waveform(td_vta_rtl *rtl, int fd);
td_status td_vta_rtl_end_waveform(td_vta_rtl *rtl);

// The host's buffers as DRAM on the hardware's AXI port, with the latency and bandwidth of cost.h.
// Reads and writes each keep their order, and do not delay each other.
#pragma once

#include "vta-driver/rtl/pins.h"
#include "vta-driver/simulator/simulator.h"

enum { TD_VTA_OPEN_BURSTS = 4 }; // enough to hide the latency within a row

typedef struct {
  uint8_t *data;
  uint64_t address, id;
  int beats_left, beat_bytes;
  int64_t due; // the cycle of a read's first beat, or of a write's answer
} td_vta_burst;

typedef struct {
  td_vta_burst bursts[TD_VTA_OPEN_BURSTS];
  uint64_t accepted, moved, ended; // how many bursts have got that far
  int64_t free_at;                 // in quarters of a cycle
} td_vta_channel;

// Zeroed, it is idle.
typedef struct {
  td_vta_channel reads, writes;
  int64_t cycle;
} td_vta_dram_port;

// Before each cycle, sets the inputs of the hardware's AXI port.
void td_vta_dram_drive(const td_vta_dram_port *port, td_vta_pins *pins);
// After it, acts on what was handed over. A burst must lie within one buffer.
td_status td_vta_dram_sample(td_vta_dram_port *port, const td_vta_dram *dram,
                             const td_vta_pins *pins);

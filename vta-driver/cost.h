// What instructions cost. The counts are exact; the cycles are an estimate (docs/vta.md).
#pragma once

#include "vta-driver/isa.h"

// The counters of TVM's simulator.
typedef struct {
  int64_t bytes[TD_VTA_OUT + 1]; // moved to or from each memory, without padding
  int64_t gemm_steps, alu_steps; // resets are not counted
} td_vta_counters;

void td_vta_count(const td_vta_config *config, const td_vta_instruction *instruction,
                  td_vta_counters *counters);
int64_t td_vta_dram_bytes(const td_vta_counters *counters);

// Of DRAM, fitted to the published times of ResNet-18's layers on a pynq.
enum { TD_VTA_CYCLES_PER_ROW = 40, TD_VTA_CYCLES_PER_FOUR_WORDS = 7 };

// For a schedule's estimate, which has no instructions to ask about yet.
enum {
  TD_VTA_CYCLES_PER_ALU_STEP = 2,
  TD_VTA_CYCLES_PER_COPY = 3,
  TD_VTA_CYCLES_PER_INSTRUCTION = 12, // to fill the pipeline
};

// How long an instruction keeps its unit busy.
int64_t td_vta_cycles(const td_vta_config *config, const td_vta_instruction *instruction);
int64_t td_vta_transfer_cycles(const td_vta_config *config, td_vta_memory memory, int64_t rows,
                               int64_t elements);

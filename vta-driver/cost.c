#include "vta-driver/cost.h"

#include "base/checked.h"

void td_vta_count(const td_vta_config *config, const td_vta_instruction *instruction,
                  td_vta_counters *counters) {
  if (td_vta_is_transfer(instruction)) {
    td_vta_memory memory = td_vta_memory_of(instruction);
    if (memory >= TD_VTA_ACC_8BIT) memory = TD_VTA_ACC; // as TVM counts it: widened
    counters->bytes[memory] +=
        instruction->y_size * instruction->x_size * td_vta_element_bytes(config, memory);
  } else if (instruction->opcode == TD_VTA_ALU) {
    counters->alu_steps += td_vta_step_count(instruction);
  } else if (!instruction->reset_reg) {
    counters->gemm_steps += td_vta_step_count(instruction);
  }
}

int64_t td_vta_dram_bytes(const td_vta_counters *counters) {
  int64_t total = 0;
  for (int memory = 0; memory <= TD_VTA_OUT; memory++) total += counters->bytes[memory];
  return total;
}

int64_t td_vta_transfer_cycles(const td_vta_config *config, td_vta_memory memory, int64_t rows,
                               int64_t elements) {
  int64_t words =
      td_ceil_div(elements * td_vta_element_bytes(config, memory), config->platform->bus_bytes);
  return rows * TD_VTA_CYCLES_PER_ROW + td_ceil_div(words * TD_VTA_CYCLES_PER_FOUR_WORDS, 4);
}

int64_t td_vta_cycles(const td_vta_config *config, const td_vta_instruction *instruction) {
  if (instruction->opcode == TD_VTA_FINISH || td_vta_is_nop(instruction)) return 1;
  if (td_vta_is_transfer(instruction)) {
    int64_t elements = instruction->y_size * instruction->x_size;
    int64_t pads = td_vta_sram_span(instruction) - elements;
    return pads + td_vta_transfer_cycles(config, td_vta_memory_of(instruction), instruction->y_size,
                                         elements);
  }
  bool is_quick = instruction->opcode == TD_VTA_GEMM ||
                  (instruction->use_imm && config->platform->design == TD_VTA_CHISEL);
  return td_vta_step_count(instruction) * (is_quick ? 1 : 2);
}

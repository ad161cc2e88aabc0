// Programming the FPGA through Linux's FPGA manager.
#pragma once

#include "base/reader.h"
#include "vta-driver/board/system.h"

// Fails unless the device tree says that this machine is that chip.
td_status td_vta_check_chip(td_arena *arena, const td_vta_system *system, const char *chip);
// Touching a register of an FPGA that is not programmed locks up the whole machine.
td_status td_vta_check_programmed(td_arena *arena, const td_vta_system *system);
// The file is a bitstream, or a compiled device-tree overlay that names one.
td_status td_vta_program_fpga(td_arena *arena, const td_vta_system *system, const char *path,
                              td_bytes file);

// All that a library of Verilated hardware exports. The pins are those of vta-hardware/vta.sv.
#pragma once

#include <stddef.h>
#include <stdint.h>

// clang-format off
#define TD_VTA_INPUT_PINS(PIN)                                                                     \
  PIN(reset) PIN(psel) PIN(penable) PIN(pwrite) PIN(paddr) PIN(pwdata)                             \
  PIN(arready) PIN(rvalid) PIN(rid) PIN(rdata) PIN(awready) PIN(wready) PIN(bvalid)
#define TD_VTA_OUTPUT_PINS(PIN)                                                                    \
  PIN(prdata) PIN(arvalid) PIN(araddr) PIN(arlen) PIN(arsize) PIN(arid)                            \
  PIN(awvalid) PIN(awaddr) PIN(awlen) PIN(awsize) PIN(wvalid) PIN(wlast) PIN(wdata) PIN(wstrb)
// clang-format on

#define TD_VTA_DECLARE_PIN(name) uint64_t name;
typedef struct {
  TD_VTA_INPUT_PINS(TD_VTA_DECLARE_PIN)
  TD_VTA_OUTPUT_PINS(TD_VTA_DECLARE_PIN)
} td_vta_pins;

typedef void td_vta_waveform_sink(void *context, const char *text, size_t size);

typedef struct {
  // Memories and registers start with arbitrary contents, as at power-up.
  void *(*create)(void);
  void (*destroy)(void *design);
  // One cycle of the clock: it applies the inputs, and gives the outputs just before the edge.
  void (*cycle)(void *design, td_vta_pins *pins);
  // The cycles between these two go to the sink, as a VCD file.
  void (*begin_waveform)(void *design, td_vta_waveform_sink *sink, void *context);
  void (*end_waveform)(void *design);
} td_vta_verilated;

// The name of the library's td_vta_verilated. Any change to this file needs a new number.
#define TD_VTA_VERILATED_SYMBOL "td_vta_verilated_1"

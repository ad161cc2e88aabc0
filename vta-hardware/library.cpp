// Gives Verilator's model of vta.sv the C interface of pins.h. It opens no file, since Verilator
// would end the process if writing failed.
#include <climits>
#include <memory>

#include "Vvta.h"
#include "verilated_vcd_c.h"
#include "vta-driver/rtl/pins.h"

namespace {

struct Context : VerilatedContext {
  Context() {
    threads(1);
    traceEverOn(true);
    randReset(2); // at random,
    randSeed(1);  // but the same each time
  }
};

struct Waveform : VerilatedVcdFile {
  td_vta_waveform_sink *sink;
  void *context;
  VerilatedVcdC vcd{this};

  Waveform(td_vta_waveform_sink *sink, void *context) : sink(sink), context(context) {}
  bool open(const std::string &) override { return true; }
  void close() override {}
  ssize_t write(const char *text, ssize_t size) override {
    sink(context, text, size);
    return size;
  }
};

struct Design {
  Context context;
  Vvta top{&context, ""};
  std::unique_ptr<Waveform> waveform;
  uint64_t nanoseconds = 0;

  void set_clock(bool level) {
    top.clock = level;
    top.eval();
    if (waveform) waveform->vcd.dump(nanoseconds);
    nanoseconds += 5; // 100 MHz
  }
};

void *create() { return new Design; }
void destroy(void *design) { delete static_cast<Design *>(design); }

void cycle(void *design, td_vta_pins *pins) {
  Design &self = *static_cast<Design *>(design);
#define APPLY(name) self.top.name = pins->name;
#define SAMPLE(name) pins->name = self.top.name;
  TD_VTA_INPUT_PINS(APPLY)
  self.set_clock(false);
  TD_VTA_OUTPUT_PINS(SAMPLE)
  self.set_clock(true);
}

void begin_waveform(void *design, td_vta_waveform_sink *sink, void *context) {
  Design &self = *static_cast<Design *>(design);
  Verilated::threadContextp(&self.context);
  self.nanoseconds = 0;
  self.waveform = std::make_unique<Waveform>(sink, context);
  self.top.trace(&self.waveform->vcd, INT_MAX);
  self.waveform->vcd.open("");
}

void end_waveform(void *design) { static_cast<Design *>(design)->waveform.reset(); }

} // namespace

extern "C" [[gnu::visibility("default")]] const td_vta_verilated td_vta_verilated_1 = {
    create, destroy, cycle, begin_waveform, end_waveform};

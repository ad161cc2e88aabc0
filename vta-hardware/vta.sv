// A VTA (docs/vta-hardware.md). Fetch deals the stream to three units, which work side by side and
// are ordered only by the tokens that neighbours send each other.
//
//              ┌───────────── fetch ─────────────┐
//              ▼                ▼                ▼
//     DRAM ─▶ load ◀─tokens─▶ compute ◀─tokens─▶ store ─▶ DRAM
//              └─▶ INP, WGT ─▶ UOP, ACC ─▶ OUT ──┘
module vta
  import vta_pkg::*, vta_isa::*;
(
    input logic clock,
    input logic reset,  // synchronous
    // APB, for the registers
    input logic psel, penable, pwrite,
    input logic [7:0] paddr,
    input logic [31:0] pwdata,
    output logic [31:0] prdata,
    // AXI, to DRAM. Every burst is INCR, and RREADY and BREADY are to be tied high.
    output logic arvalid,
    input logic arready,
    output logic [31:0] araddr,
    output logic [3:0] arlen,
    output logic [1:0] arsize, arid,
    input logic rvalid,
    input logic [1:0] rid,
    input logic [63:0] rdata,
    output logic awvalid,
    input logic awready,
    output logic [31:0] awaddr,
    output logic [3:0] awlen,
    output logic [1:0] awsize,
    output logic wvalid, wlast,
    input logic wready,
    output logic [63:0] wdata,
    output logic [7:0] wstrb,
    input logic bvalid
);
  localparam int LOADS = 0, COMPUTES = 1, STORES = 2;  // the units
  localparam int FOR_FETCH = 0, FOR_COMPUTE = 1, FOR_LOAD = 2;  // the readers, by priority

  if (UOP_BITS < 1 || INP_BITS < 1 || WGT_BITS < 1 || ACC_BITS < 1) begin : too_small
    $error("each memory must hold at least two elements");
  end
  if (!FORMATS_FIT) begin : too_deep
    $error("the buffers are too deep: an instruction has 128 bits, and a micro-op 32");
  end

  burst_t bursts[3];
  logic accepted[3];
  beat_t beats[3];
  vta_arbiter arbiter (.chosen({arvalid, araddr, arlen, arsize}), .*);

  logic launch, reading;
  logic [31:0] stream_address, stream_count;
  logic [2:0] full, deal;
  instruction_t dealt;
  vta_fetch fetch (
      .burst(bursts[FOR_FETCH]), .accepted(accepted[FOR_FETCH]), .beat(beats[FOR_FETCH]), .*);

  logic start[3], working[3];
  instruction_t instructions[3];
  logic [2:0] busy, drained;
  sides_t [2:0] lacks;
  sides_t sent[3];
  for (genvar unit = LOADS; unit <= STORES; unit++) begin : units
    wire from_prev = unit != LOADS && sent[(unit+2)%3].next;
    wire from_next = unit != STORES && sent[(unit+1)%3].prev;
    vta_issue issue (
        .clock, .reset, .deal(deal[unit]), .dealt, .full(full[unit]),
        .received({from_next, from_prev}),
        .sent(sent[unit]), .start(start[unit]), .instruction(instructions[unit]),
        .working(working[unit]), .busy(busy[unit]), .drained(drained[unit]), .lacks(lacks[unit]));
  end

  bases_t bases;
  logic read_operands, step_done, write_acc;
  logic [INP_BITS-1:0] inp_at;
  logic [WGT_BITS-1:0] wgt_at;
  logic [ACC_BITS-1:0] write_acc_at;
  inp_t inp, low_bits;
  wgt_t wgt;
  vta_load load (
      .start(start[LOADS]), .instruction(instructions[LOADS]), .working(working[LOADS]),
      .inp_base(bases.inp), .wgt_base(bases.wgt),
      .burst(bursts[FOR_LOAD]), .accepted(accepted[FOR_LOAD]), .beat(beats[FOR_LOAD]), .*);
  vta_compute compute (
      .start(start[COMPUTES]), .instruction(instructions[COMPUTES]), .working(working[COMPUTES]),
      .uop_base(bases.uop), .acc_base(bases.acc),
      .burst(bursts[FOR_COMPUTE]), .accepted(accepted[FOR_COMPUTE]), .beat(beats[FOR_COMPUTE]), .*);
  vta_store store (
      .start(start[STORES]), .instruction(instructions[STORES]), .working(working[STORES]),
      .out_base(bases.out), .burst({awvalid, awaddr, awlen, awsize}), .*);

  // A run ends only when the other units are done too, so no transfer outlives its buffer.
  logic has_met_finish;
  wire finish = has_met_finish && &drained;
  always_ff @(posedge clock)
    if (reset || finish) has_met_finish <= 0;
    else if (start[COMPUTES] && instructions[COMPUTES].opcode == FINISH) has_met_finish <= 1;

  vta_registers registers (.moving(reading || deal != 0 || busy != 0), .*);
endmodule

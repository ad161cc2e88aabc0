// The registers, on APB with no wait states (docs/vta-hardware.md). Up to ACC_WRITES they are those
// of TVM's Chisel design.
module vta_registers
  import vta_pkg::*;
(
    input logic clock, reset,
    input logic psel, penable, pwrite,
    input logic [7:0] paddr,
    input logic [31:0] pwdata,
    output logic [31:0] prdata,
    output logic launch,
    output logic [31:0] stream_address, stream_count,
    output bases_t bases,
    input logic finish,
    input logic moving,  // an instruction is being fetched, dealt or carried out
    input logic step_done,
    input logic [5:0] lacks  // which tokens the units wait for
);
  typedef enum logic [7:0] {
    CONTROL = 'h00, CYCLES = 'h04, COUNT = 'h08, ADDRESS = 'h0c,
    UOP_BASE = 'h10, INP_BASE = 'h14, WGT_BASE = 'h18, ACC_BASE = 'h1c, OUT_BASE = 'h20,
    ACC_WRITES = 'h24, STATUS = 'h28, SHAPES = 'h2c, BUFFERS = 'h30
  } register_t;
  localparam logic [1:0] START = 1, DONE = 2;

  logic [1:0] control;
  logic running;
  logic [31:0] cycles, acc_writes;
  logic [3:0] still_for;  // cycles; an instruction crosses a queue in fewer than it can count
  wire is_stuck = &still_for;

  wire write = psel && penable && pwrite;
  assign launch = write && paddr == CONTROL && pwdata[0] && !control[0] && !running;

  always_comb
    case (paddr)
      CONTROL: prdata = 32'(control);
      CYCLES: prdata = cycles;
      COUNT: prdata = stream_count;
      ADDRESS: prdata = stream_address;
      UOP_BASE: prdata = bases.uop;
      INP_BASE: prdata = bases.inp;
      WGT_BASE: prdata = bases.wgt;
      ACC_BASE: prdata = bases.acc;
      OUT_BASE: prdata = bases.out;
      ACC_WRITES: prdata = acc_writes;
      STATUS: prdata = 32'({is_stuck, lacks});
      SHAPES: prdata = 32'({4'(VERSION), 4'(`LOG_ACC_WIDTH), 4'(`LOG_WGT_WIDTH), 4'(`LOG_INP_WIDTH),
                            4'(`LOG_BLOCK), 4'(`LOG_BATCH)});
      BUFFERS: prdata = {8'(`LOG_ACC_BUFF_SIZE), 8'(`LOG_WGT_BUFF_SIZE), 8'(`LOG_INP_BUFF_SIZE),
                         8'(`LOG_UOP_BUFF_SIZE)};
      default: prdata = 0;
    endcase

  always_ff @(posedge clock) begin
    if (running) cycles <= cycles + 1;
    if (step_done) acc_writes <= acc_writes + 1;
    still_for <= running && !moving ? still_for + 4'(!is_stuck) : 0;
    if (write)
      case (paddr)
        CONTROL: control <= pwdata[1:0];
        CYCLES: cycles <= pwdata;
        COUNT: stream_count <= pwdata;
        ADDRESS: stream_address <= pwdata;
        UOP_BASE: bases.uop <= pwdata;
        INP_BASE: bases.inp <= pwdata;
        WGT_BASE: bases.wgt <= pwdata;
        ACC_BASE: bases.acc <= pwdata;
        OUT_BASE: bases.out <= pwdata;
        default: ;
      endcase
    if (launch) {running, control, cycles, acc_writes} <= {1'b1, START, 64'b0};
    if (finish) {running, control} <= {1'b0, DONE};
    if (reset)
      {running, control, cycles, acc_writes, still_for, stream_count, stream_address, bases} <= '0;
  end
endmodule

// The load unit, with the memories that it fills for the GEMM core.
module vta_load
  import vta_pkg::*, vta_isa::*;
(
    input logic clock, reset,
    input logic start,
    input instruction_t instruction,
    input logic [31:0] inp_base, wgt_base,
    output logic working,
    // For compute
    input logic read_operands,
    input logic [INP_BITS-1:0] inp_at,
    input logic [WGT_BITS-1:0] wgt_at,
    output inp_t inp,
    output wgt_t wgt,
    // The bus
    output burst_t burst,
    input logic accepted,
    input beat_t beat
);
  localparam int WIDTH = $bits(wgt_t) > $bits(inp_t) ? $bits(wgt_t) : $bits(inp_t);
  localparam int INDEX_BITS = WGT_BITS > INP_BITS ? WGT_BITS : INP_BITS;

  logic write;
  logic [INDEX_BITS-1:0] write_at;
  logic [WIDTH-1:0] written;
  wire is_wgt = memory_of(instruction) == WGT;

  vta_loader #(WIDTH, INDEX_BITS) loader (
      .transfer(transfer_of(instruction)), .base(is_wgt ? wgt_base : inp_base),
      .log_bytes(4'(is_wgt ? LOG_WGT_BYTES : LOG_INP_BYTES)), .*);

  vta_sram #($bits(inp_t), INP_BITS) inp_memory (
      .clock, .write(write && !is_wgt), .write_at(INP_BITS'(write_at)), .in(inp_t'(written)),
      .read(read_operands), .read_at(inp_at), .out(inp));
  vta_sram #($bits(wgt_t), WGT_BITS) wgt_memory (
      .clock, .write(write && is_wgt), .write_at(WGT_BITS'(write_at)), .in(wgt_t'(written)),
      .read(read_operands), .read_at(wgt_at), .out(wgt));
endmodule

// The micro-op memory, and the three loops of a GEMM or ALU instruction. It gives the indices of
// one step a cycle, or of each step for two cycles if that has to read two accumulators.
module vta_steps
  import vta_pkg::*, vta_isa::*;
(
    input logic clock, reset,
    input logic start,
    input loops_t loops,
    input logic reads_twice,
    output logic working,
    output logic valid,
    output logic is_first_read,
    output indices_t indices,
    // For loading micro-ops
    input logic write,
    input logic [UOP_BITS-1:0] write_at,
    input indices_t written
);
  function automatic indices_t add(indices_t a, indices_t b);
    return '{wgt: a.wgt + b.wgt, src: a.src + b.src, dst: a.dst + b.dst};
  endfunction

  // Stage 1 counts, and reads the micro-op.
  logic counting, will_repeat;
  logic [UOP_BITS:0] uop_at;
  logic [13:0] inner, outer;
  indices_t offsets, outer_offsets, uop;

  vta_sram #($bits(indices_t), UOP_BITS) memory (
      .in(written), .read(counting), .read_at(UOP_BITS'(uop_at)), .out(uop), .*);

  always_ff @(posedge clock) begin
    if (start) begin
      counting <= loops.uop_bgn < loops.uop_end && loops.iter_in != 0 && loops.iter_out != 0;
      will_repeat <= reads_twice;
      uop_at <= loops.uop_bgn;
      {inner, outer, offsets, outer_offsets} <= '0;
    end else if (counting && will_repeat) begin
      will_repeat <= 0;
    end else if (counting) begin
      will_repeat <= reads_twice;
      uop_at <= uop_at + 1;
      if (uop_at + 1 == loops.uop_end) begin
        uop_at <= loops.uop_bgn;
        inner <= inner + 1;
        offsets <= add(offsets, loops.factors_in);
        if (inner + 1 == loops.iter_in) begin
          inner <= 0;
          outer <= outer + 1;
          {offsets, outer_offsets} <= {2{add(outer_offsets, loops.factors_out)}};
          counting <= outer + 1 != loops.iter_out;
        end
      end
    end
    if (reset) counting <= 0;
  end

  // Stage 2 adds the loops' offsets to it.
  logic adding, adding_first_read;
  indices_t its_offsets;

  always_ff @(posedge clock) begin
    {adding, adding_first_read, its_offsets} <= {counting, will_repeat, offsets};
    {valid, is_first_read, indices} <= {adding, adding_first_read, add(uop, its_offsets)};
    if (reset) {adding, valid} <= '0;
  end

  assign working = counting || adding || valid;
endmodule

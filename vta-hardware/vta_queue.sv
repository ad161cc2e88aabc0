// A queue of instructions. The oldest waits in `head`, outside the memory, until it is popped.
module vta_queue
  import vta_isa::*;
#(
    parameter int LOG_DEPTH = 9
) (
    input logic clock, reset,
    input logic push,
    input instruction_t in,
    output logic [LOG_DEPTH:0] count,  // of those behind the head
    input logic pop,
    output logic has_head,
    output instruction_t head
);
  logic [LOG_DEPTH:0] written, taken;
  assign count = written - taken;
  wire advance = count != 0 && (!has_head || pop);

  vta_sram #($bits(instruction_t), LOG_DEPTH) memory (
      .clock, .write(push), .write_at(written[LOG_DEPTH-1:0]), .in,
      .read(advance), .read_at(taken[LOG_DEPTH-1:0]), .out(head));

  always_ff @(posedge clock) begin
    if (push) written <= written + 1;
    if (advance) taken <= taken + 1;
    has_head <= advance || (has_head && !pop);
    if (reset) {written, taken, has_head} <= '0;
  end
endmodule

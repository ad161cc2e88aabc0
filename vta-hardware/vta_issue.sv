// What stands before each unit: its queue, and the tokens that its neighbours have sent. It starts
// an instruction once the tokens to pop are there, holds it steady while the unit is `working`, and
// then sends those to push.
module vta_issue
  import vta_pkg::*, vta_isa::*;
(
    input logic clock, reset,
    // From fetch
    input logic deal,
    input instruction_t dealt,
    output logic full,
    // The neighbours
    input sides_t received,
    output sides_t sent,
    // The unit
    output logic start,
    output instruction_t instruction,
    input logic working,  // from the cycle after `start`
    // For the status register
    output logic busy, drained,
    output sides_t lacks
);
  localparam int LOG_DEPTH = 9;

  logic [LOG_DEPTH:0] count;
  logic has_head;
  wire retire = busy && !working;
  vta_queue #(LOG_DEPTH) queue (
      .clock, .reset, .push(deal), .in(dealt), .count, .pop(retire), .has_head, .head(instruction));
  assign full = count[LOG_DEPTH];
  assign drained = !has_head && count == 0;

  wire waiting = has_head && !busy;
  assign start = waiting && lacks == 0;
  assign sent = retire ? instruction.push : '0;

  for (genvar side = 0; side < 2; side++) begin : sides
    logic [31:0] tokens;  // as wide as the count of instructions, so that no run can lose one
    assign lacks[side] = waiting && instruction.pop[side] && tokens == 0;
    always_ff @(posedge clock)
      tokens <= reset ? 0 : tokens + 32'(received[side]) - 32'(start && instruction.pop[side]);
  end

  always_ff @(posedge clock) busy <= !reset && (start || (busy && working));
endmodule

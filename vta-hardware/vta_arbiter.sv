// Shares AXI's channels for reading. The reader with the lowest number goes first, and that number
// is the ID by which its data finds the way back.
module vta_arbiter
  import vta_pkg::*;
#(
    parameter int READERS = 3
) (
    input logic clock, reset,
    input burst_t bursts[READERS],
    output logic accepted[READERS],
    output beat_t beats[READERS],
    output burst_t chosen,
    output logic [1:0] arid,
    input logic arready,
    input logic rvalid,
    input logic [1:0] rid,
    input logic [63:0] rdata
);
  logic [1:0] first;
  always_comb begin
    first = 0;
    for (int i = READERS - 1; i >= 0; i--) if (bursts[i].valid) first = 2'(i);
  end

  wire is_free = !chosen.valid || arready;
  for (genvar i = 0; i < READERS; i++) begin : readers
    assign accepted[i] = is_free && bursts[i].valid && first == i;
    assign beats[i] = '{valid: rvalid && rid == i, data: rdata};
  end

  always_ff @(posedge clock) begin
    if (is_free) {chosen, arid} <= {bursts[first], first};
    if (reset) chosen <= '0;
  end
endmodule

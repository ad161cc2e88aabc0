// Cuts a run of bytes into bursts. None crosses a multiple of 16 beats, and so none crosses the
// 4 KiB boundary that AXI forbids.
module vta_bursts
  import vta_pkg::*;
(
    input logic clock, reset,
    input logic start,
    input logic [31:0] address, bytes,
    input logic [1:0] size,
    output burst_t burst,
    input logic accepted
);
  logic [31:0] at, left;
  wire [3:0] log_longest = 4'(size) + 4;
  wire [31:0] room = (32'd1 << log_longest) - offset_in(log_longest, at);
  wire [31:0] piece = left < room ? left : room;
  assign burst = '{valid: left != 0, address: at, length: 4'((piece >> size) - 1), size: size};

  always_ff @(posedge clock) begin
    if (start) {at, left} <= {address, bytes};
    else if (accepted) {at, left} <= {at + piece, left - piece};
    if (reset) left <= 0;
  end
endmodule

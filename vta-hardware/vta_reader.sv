// Reads consecutive elements from DRAM, and joins the beats of each.
module vta_reader
  import vta_pkg::*;
#(
    parameter int WIDTH = 64  // of the widest element; a narrower one is in the low bits
) (
    input logic clock, reset,
    input logic start,
    input logic [31:0] address,
    input logic [15:0] count,
    input logic [3:0] log_bytes,  // of an element; steady until the last has arrived
    output logic arrived,
    output logic [WIDTH-1:0] element,
    // The bus
    output burst_t burst,
    input logic accepted,
    input beat_t beat
);
  localparam int PART = WIDTH < 64 ? WIDTH : 64;

  wire [1:0] size = beat_size(log_bytes);
  vta_bursts bursts (.bytes(32'(count) << log_bytes), .*);

  logic [31:0] at;  // the address of the next beat
  wire [31:0] after = at + (32'd1 << size);
  wire [31:0] word = offset_in(log_bytes, at) >> 3;  // its place in the element

  always_ff @(posedge clock) begin
    if (start) at <= address;
    else if (beat.valid) at <= after;
    if (beat.valid) element[word*PART+:PART] <= PART'(beat.data >> 8 * at[2:0]);
    arrived <= !reset && beat.valid && offset_in(log_bytes, after) == 0;
  end
endmodule

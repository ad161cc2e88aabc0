// Reads the stream ahead into a small queue, and deals it to the units in order. It stalls while
// the next instruction's unit is full.
module vta_fetch
  import vta_pkg::*, vta_isa::*;
(
    input logic clock, reset,
    input logic launch,
    input logic [31:0] stream_address, stream_count,
    output logic reading,
    // A bit for each of load, compute and store
    input logic [2:0] full,
    output logic [2:0] deal,
    output instruction_t dealt,
    // The bus
    output burst_t burst,
    input logic accepted,
    input beat_t beat
);
  localparam int LOG_DEPTH = 6, CHUNK = 1 << (LOG_DEPTH - 1);

  logic [31:0] address, left;
  logic [15:0] awaited;
  logic [LOG_DEPTH:0] queued;
  logic arrived, has_head;
  instruction_t element;

  // The bus cannot be held up, so a chunk is asked for only when there is room for all of it.
  assign reading = awaited != 0;
  wire start = left != 0 && !reading && 32'(queued) <= CHUNK;
  wire [15:0] count = 16'(left < CHUNK ? left : CHUNK);
  vta_reader #($bits(instruction_t)) reader (.log_bytes(4'(LOG_INSTRUCTION_BYTES)), .*);
  vta_queue #(LOG_DEPTH) queue (
      .push(arrived), .in(element), .count(queued), .pop(deal != 0), .head(dealt), .*);

  wire to_load = dealt.opcode == LOAD && (memory_of(dealt) == INP || memory_of(dealt) == WGT);
  wire to_store = dealt.opcode == STORE;
  assign deal = has_head ? {to_store, !to_load && !to_store, to_load} & ~full : '0;

  always_ff @(posedge clock) begin
    if (launch) {address, left} <= {stream_address, stream_count};
    if (start) begin
      address <= address + (CHUNK << LOG_INSTRUCTION_BYTES);
      left <= left - 32'(count);
      awaited <= count;
    end
    if (arrived) awaited <= awaited - 1;
    if (reset) {left, awaited} <= '0;
  end
endmodule

// The store unit, with the OUT memory. It writes one row at a time, and a row ends only when DRAM
// has answered all its bursts: whoever gets a token from here may read what was stored.
module vta_store
  import vta_pkg::*, vta_isa::*;
(
    input logic clock, reset,
    input logic start,
    input instruction_t instruction,
    input logic [31:0] out_base,
    output logic working,
    // From compute
    input logic write_acc,
    input logic [ACC_BITS-1:0] write_acc_at,
    input inp_t low_bits,
    // AXI's channels for writing
    output burst_t burst,
    input logic awready,
    output logic wvalid, wlast,
    output logic [63:0] wdata,
    output logic [7:0] wstrb,
    input logic wready, bvalid
);
  localparam logic [3:0] LOG_BYTES = 4'(LOG_INP_BYTES);
  localparam logic [1:0] SIZE = beat_size(LOG_BYTES);
  localparam int BEAT_BYTES = 1 << SIZE;

  // verilator lint_off UNUSEDSIGNAL
  transfer_t transfer;  // a STORE has no use for the pads
  // verilator lint_on UNUSEDSIGNAL
  assign transfer = transfer_of(instruction);

  logic [15:0] rows_left;
  logic [31:0] row;         // the next to be written, in elements of DRAM
  logic [31:0] at, left;    // the address of the next beat, and the bytes from it to the row's end
  logic [31:0] unanswered;  // bursts

  wire is_in_row = wvalid || burst.valid || unanswered != 0;
  wire start_row = rows_left != 0 && !is_in_row;
  assign working = rows_left != 0 || is_in_row;

  wire [31:0] address = out_base | row << LOG_BYTES;
  wire [31:0] bytes = 32'(transfer.x_size) << LOG_BYTES;
  wire accepted = burst.valid && awready;
  vta_bursts bursts (.start(start_row), .size(SIZE), .*);

  // Reading at the index of the next cycle keeps `element` ready for every beat.
  wire [31:0] after = at + BEAT_BYTES;
  wire sends = wvalid && wready;
  logic [ACC_BITS-1:0] index;
  wire [ACC_BITS-1:0] next_index = index + ACC_BITS'(sends && offset_in(LOG_BYTES, after) == 0);
  logic [$bits(inp_t)-1:0] element;
  vta_sram #($bits(inp_t), ACC_BITS) out_memory (
      .clock, .write(write_acc), .write_at(write_acc_at), .in(low_bits),
      .read(working), .read_at(next_index), .out(element));

  assign wvalid = left != 0;
  assign wlast = left == BEAT_BYTES || offset_in(4'(SIZE) + 4, after) == 0;
  assign wdata = 64'(element[8*offset_in(LOG_BYTES, at)+:8*BEAT_BYTES]) << 8 * at[2:0];
  assign wstrb = 8'((1 << BEAT_BYTES) - 1) << at[2:0];

  always_ff @(posedge clock) begin
    index <= next_index;
    unanswered <= unanswered + 32'(accepted) - 32'(bvalid);
    if (start) begin
      rows_left <= transfer.x_size != 0 ? transfer.y_size : 0;
      row <= transfer.dram_base;
      index <= ACC_BITS'(transfer.sram_base);
    end
    if (start_row) begin
      rows_left <= rows_left - 1;
      row <= row + 32'(transfer.x_stride);
      {at, left} <= {address, bytes};
    end
    if (sends) {at, left} <= {after, left - BEAT_BYTES};
    if (reset) {rows_left, left, unanswered} <= '0;
  end
endmodule

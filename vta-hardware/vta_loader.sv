// Carries out a LOAD. It walks the padded block in SRAM, writes a zero a cycle around the edges,
// and reads the rest from DRAM, one row at a time.
module vta_loader
  import vta_pkg::*, vta_isa::*;
#(
    parameter int WIDTH = 64,
    parameter int INDEX_BITS = 1
) (
    input logic clock, reset,
    input logic start,
    input transfer_t transfer,
    input logic [31:0] base,
    input logic [3:0] log_bytes,
    output logic working,
    // To SRAM
    output logic write,
    output logic [INDEX_BITS-1:0] write_at,
    output logic [WIDTH-1:0] written,
    // The bus
    output burst_t burst,
    input logic accepted,
    input beat_t beat
);
  // The first column and row past the data, and past the block.
  wire [16:0] data_right = 17'(transfer.x_pad_0) + 17'(transfer.x_size);
  wire [16:0] data_bottom = 17'(transfer.y_pad_0) + 17'(transfer.y_size);
  wire [16:0] right = data_right + 17'(transfer.x_pad_1);
  wire [16:0] bottom = data_bottom + 17'(transfer.y_pad_1);

  logic [16:0] x, y;
  logic [31:0] row;  // the next to be read, in elements of DRAM
  logic has_asked, arrived;
  logic [WIDTH-1:0] element;

  wire is_pad = x < 17'(transfer.x_pad_0) || x >= data_right ||
                y < 17'(transfer.y_pad_0) || y >= data_bottom;
  wire ask = working && !is_pad && !has_asked;
  vta_reader #(WIDTH) reader (
      .start(ask), .address(base | row << log_bytes), .count(transfer.x_size), .*);

  assign write = working && (is_pad || arrived);
  assign written = is_pad ? '0 : element;

  always_ff @(posedge clock) begin
    if (start) begin
      {x, y, has_asked} <= '0;
      row <= transfer.dram_base;
      write_at <= INDEX_BITS'(transfer.sram_base);
      working <= transfer.x_size != 0 && bottom != 0;
    end
    if (ask) begin
      has_asked <= 1;
      row <= row + 32'(transfer.x_stride);
    end
    if (write) begin
      write_at <= write_at + 1;
      x <= x + 1;
      if (x + 1 == right) begin
        {x, has_asked} <= '0;
        y <= y + 1;
        working <= y + 1 != bottom;
      end
    end
    if (reset) working <= 0;
  end
endmodule

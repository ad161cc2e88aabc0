// A block RAM with one port for writing and one for reading. `out` follows a cycle after `read`,
// and does not show a write of the same cycle.
module vta_sram #(
    parameter int WIDTH = 1,
    parameter int INDEX_BITS = 1
) (
    input logic clock,
    input logic write,
    input logic [INDEX_BITS-1:0] write_at,
    input logic [WIDTH-1:0] in,
    input logic read,
    input logic [INDEX_BITS-1:0] read_at,
    output logic [WIDTH-1:0] out
);
  logic [WIDTH-1:0] cells[1 << INDEX_BITS];

  always_ff @(posedge clock) begin
    if (write) cells[write_at] <= in;
    if (read) out <= cells[read_at];
  end
endmodule

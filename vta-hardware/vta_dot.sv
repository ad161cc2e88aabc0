// One lane of the GEMM core: a dot product every cycle. One stage multiplies, and the next adds.
module vta_dot
  import vta_pkg::*;
(
    input logic clock,
    input logic enable,
    input logic [BLOCK-1:0][INP_WIDTH-1:0] inputs,
    input logic [BLOCK-1:0][WGT_WIDTH-1:0] weights,
    output logic [ACC_WIDTH-1:0] sum
);
  localparam int PRODUCT_WIDTH = INP_WIDTH + WGT_WIDTH;

  logic [BLOCK-1:0][PRODUCT_WIDTH-1:0] products;

  always_ff @(posedge clock)
    if (enable) begin
      automatic logic [ACC_WIDTH-1:0] total = 0;
      for (int k = 0; k < BLOCK; k++) total += ACC_WIDTH'($signed(products[k]));
      sum <= total;
      for (int k = 0; k < BLOCK; k++) products[k] <= $signed(inputs[k]) * $signed(weights[k]);
    end
endmodule

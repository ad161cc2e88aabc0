// One lane of the ALU.
module vta_alu
  import vta_pkg::*, vta_isa::*;
(
    input operation_t operation,
    input logic signed [ACC_WIDTH-1:0] x,
    input logic signed [31:0] y,  // an immediate can be wider than a lane
    output logic [ACC_WIDTH-1:0] result
);
  always_comb
    case (operation)
      MIN: result = 32'(x) < y ? x : ACC_WIDTH'(y);
      MAX: result = 32'(x) > y ? x : ACC_WIDTH'(y);
      SHR: result = y < 0 ? x <<< $unsigned(5'(-y)) : x >>> y[4:0];
      MUL: result = x * ACC_WIDTH'(y);
      default: result = x + ACC_WIDTH'(y);
    endcase
endmodule

// The compute unit: GEMM, ALU, and the loading of micro-ops and accumulators. Steps pass through
// one pipeline, which empties between instructions:
//
//   1, 2  vta_steps finds the indices       5  add the products, and read ACC
//   3     read INP and WGT                  6  combine, and write ACC
//   4     multiply
//
// ACC is read last, so only the step just ahead can have changed it since, and that result is
// forwarded. Nothing stalls.
module vta_compute
  import vta_pkg::*, vta_isa::*;
(
    input logic clock, reset,
    input logic start,
    input instruction_t instruction,
    input logic [31:0] uop_base, acc_base,
    output logic working,
    output logic step_done,
    // From load's memories
    output logic read_operands,
    output logic [INP_BITS-1:0] inp_at,
    output logic [WGT_BITS-1:0] wgt_at,
    input inp_t inp,
    input wgt_t wgt,
    // To store's memory, which gets the low bits of whatever ACC gets
    output logic write_acc,
    output logic [ACC_BITS-1:0] write_acc_at,
    output inp_t low_bits,
    // The bus
    output burst_t burst,
    input logic accepted,
    input beat_t beat
);
  localparam int WIDTH = $bits(acc_t) > 32 ? $bits(acc_t) : 32;
  localparam int INDEX_BITS = UOP_BITS > ACC_BITS ? UOP_BITS : ACC_BITS;

  wire is_load = instruction.opcode == LOAD;
  wire is_gemm = instruction.opcode == GEMM;
  wire is_alu = instruction.opcode == ALU;
  wire is_uop = memory_of(instruction) == UOP;
  wire is_8bit = memory_of(instruction) == ACC_8BIT;
  action_t action;
  assign action = action_of(instruction);

  logic loading, load;
  logic [INDEX_BITS-1:0] load_at;
  logic [WIDTH-1:0] loaded;
  vta_loader #(WIDTH, INDEX_BITS) loader (
      .start(start && is_load), .transfer(transfer_of(instruction)),
      .base(is_uop ? uop_base : acc_base),
      .log_bytes(4'(is_uop ? LOG_UOP_BYTES : is_8bit ? $clog2(LANES) : LOG_ACC_BYTES)),
      .working(loading), .write(load), .write_at(load_at), .written(loaded), .*);

  // ACC has one read port, so an ALU step with no immediate passes twice: first for its source.
  typedef struct packed {
    logic valid, gets_source;
    logic [ACC_BITS-1:0] at;
  } step_t;
  step_t multiplying, adding, combining;

  logic stepping, valid, is_first_read;
  indices_t indices;
  vta_steps steps (
      .start(start && (is_gemm || is_alu)), .loops(loops_of(instruction)),
      .reads_twice(is_alu && !action.use_imm), .working(stepping), .write(load && is_uop),
      .write_at(UOP_BITS'(load_at)), .written(indices_of(32'(loaded))), .*);

  wire has_products = is_gemm && !action.reset_reg;
  assign read_operands = valid && has_products;
  assign inp_at = INP_BITS'(indices.src);
  assign wgt_at = indices.wgt;

  acc_t stored, forwarded, current, source, written;
  logic forwards;
  vta_sram #($bits(acc_t), ACC_BITS) acc_memory (
      .clock, .write(write_acc), .write_at(write_acc_at), .in(written),
      .read(adding.valid), .read_at(adding.at), .out(stored));
  assign current = forwards ? forwarded : stored;
  assign step_done = combining.valid && !combining.gets_source;
  assign write_acc = step_done || (load && !is_uop);
  assign write_acc_at = is_load ? ACC_BITS'(load_at) : combining.at;

  for (genvar lane = 0; lane < LANES; lane++) begin : lanes
    logic [ACC_WIDTH-1:0] sum, result;
    vta_dot dot (
        .clock, .enable(has_products && (multiplying.valid || adding.valid)),
        .inputs(inp[lane/BLOCK*BLOCK+:BLOCK]), .weights(wgt[lane%BLOCK]), .sum);
    vta_alu alu (
        .operation(action.operation), .x(current[lane]),
        .y(action.use_imm ? 32'($signed(action.imm)) : 32'($signed(source[lane]))), .result);

    always_comb
      if (is_alu) written[lane] = result;
      else if (is_gemm) written[lane] = has_products ? current[lane] + sum : '0;
      else if (is_8bit) written[lane] = ACC_WIDTH'($signed(loaded[8*lane+:8]));
      else written[lane] = loaded[ACC_WIDTH*lane+:ACC_WIDTH];
    assign low_bits[lane] = INP_WIDTH'($signed(written[lane]));
  end

  always_ff @(posedge clock) begin
    multiplying <= {valid, is_first_read, is_first_read ? ACC_BITS'(indices.src) : indices.dst};
    adding <= multiplying;
    combining <= adding;
    forwards <= step_done && combining.at == adding.at;
    if (step_done) forwarded <= written;
    if (combining.gets_source) source <= current;
    if (reset) {multiplying, adding, combining} <= '0;
  end

  assign working = loading || stepping || multiplying.valid || adding.valid || combining.valid;
endmodule

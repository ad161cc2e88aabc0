// The encoding of instructions and micro-ops.
package vta_isa;
  import vta_pkg::*;

  typedef enum logic [2:0] {LOAD, STORE, GEMM, FINISH, ALU} opcode_t;
  typedef enum logic [2:0] {UOP, WGT, INP, ACC, OUT, ACC_8BIT} memory_t;
  typedef enum logic [2:0] {MIN, MAX, ADD, SHR, MUL} operation_t;

  typedef struct packed {
    logic [120:0] operands;
    sides_t push, pop;
    opcode_t opcode;
  } instruction_t;

  // The operands of LOAD and STORE.
  typedef struct packed {
    logic [3:0] x_pad_1, x_pad_0, y_pad_1, y_pad_0;
    logic [15:0] x_stride, x_size, y_size;
    logic [31:0] dram_base;
    logic [15:0] sram_base;
  } transfer_t;

  // The operands that GEMM and ALU share.
  typedef struct packed {
    indices_t factors_in, factors_out;
    logic [13:0] iter_in, iter_out;
    logic [UOP_BITS:0] uop_end, uop_bgn;
  } loops_t;

  // What each of their steps does.
  typedef struct packed {
    logic [15:0] imm;
    logic use_imm;
    operation_t operation;
    logic reset_reg;
  } action_t;

  localparam int CODE_BITS = VERSION == 1 ? 2 : 3;  // of a memory's or an operation's number
  localparam int ALU_SRC_BITS = VERSION == 1 ? INP_BITS : ACC_BITS;
  localparam int UOP_SRC_BITS = VERSION == 1 ? INP_BITS : SRC_BITS;

  // Where a field starts: at the first free bit, unless it would straddle the two 64-bit words.
  function automatic int place(int free, int width);
    return free < 64 && free + width > 64 ? 64 : free;
  endfunction

  localparam int MEMORY_AT = 7, SRAM_BASE_AT = MEMORY_AT + CODE_BITS;
  localparam int RESET_AT = 7, UOP_BGN_AT = 8, UOP_END_AT = UOP_BGN_AT + UOP_BITS;
  localparam int ITER_OUT_AT = place(UOP_END_AT + UOP_BITS + 1, 14);
  localparam int ITER_IN_AT = place(ITER_OUT_AT + 14, 14);
  localparam int DST_OUT_AT = place(ITER_IN_AT + 14, ACC_BITS);
  localparam int DST_IN_AT = place(DST_OUT_AT + ACC_BITS, ACC_BITS);
  // GEMM goes on with these,
  localparam int INP_OUT_AT = place(DST_IN_AT + ACC_BITS, INP_BITS);
  localparam int INP_IN_AT = place(INP_OUT_AT + INP_BITS, INP_BITS);
  localparam int WGT_OUT_AT = place(INP_IN_AT + INP_BITS, WGT_BITS);
  localparam int WGT_IN_AT = place(WGT_OUT_AT + WGT_BITS, WGT_BITS);
  // and ALU with these.
  localparam int SRC_OUT_AT = place(DST_IN_AT + ACC_BITS, ALU_SRC_BITS);
  localparam int SRC_IN_AT = place(SRC_OUT_AT + ALU_SRC_BITS, ALU_SRC_BITS);
  localparam int OPERATION_AT = place(SRC_IN_AT + ALU_SRC_BITS, CODE_BITS);
  localparam int USE_IMM_AT = OPERATION_AT + CODE_BITS;
  localparam int IMM_AT = place(USE_IMM_AT + 1, 16);
  localparam bit FORMATS_FIT = WGT_IN_AT + WGT_BITS <= 128 && IMM_AT + 16 <= 128 &&
                               ACC_BITS + UOP_SRC_BITS + WGT_BITS <= 32;

  function automatic logic [31:0] field(instruction_t instruction, int at, int width);
    return 32'(instruction >> at) & ~(32'hffffffff << width);
  endfunction

  function automatic memory_t memory_of(instruction_t i);
    return memory_t'(field(i, MEMORY_AT, CODE_BITS));
  endfunction

  function automatic transfer_t transfer_of(instruction_t i);
    return {64'(i >> 64), 48'(i >> SRAM_BASE_AT)};
  endfunction

  function automatic loops_t loops_of(instruction_t i);
    loops_t loops;
    loops.uop_bgn = (UOP_BITS + 1)'(field(i, UOP_BGN_AT, UOP_BITS));
    loops.uop_end = i[UOP_END_AT+:UOP_BITS+1];
    loops.iter_out = i[ITER_OUT_AT+:14];
    loops.iter_in = i[ITER_IN_AT+:14];
    loops.factors_out.dst = i[DST_OUT_AT+:ACC_BITS];
    loops.factors_in.dst = i[DST_IN_AT+:ACC_BITS];
    loops.factors_out.src = SRC_BITS'(i.opcode == ALU ? field(i, SRC_OUT_AT, ALU_SRC_BITS)
                                                      : field(i, INP_OUT_AT, INP_BITS));
    loops.factors_in.src = SRC_BITS'(i.opcode == ALU ? field(i, SRC_IN_AT, ALU_SRC_BITS)
                                                     : field(i, INP_IN_AT, INP_BITS));
    loops.factors_out.wgt = i[WGT_OUT_AT+:WGT_BITS];
    loops.factors_in.wgt = i[WGT_IN_AT+:WGT_BITS];
    return loops;
  endfunction

  function automatic action_t action_of(instruction_t i);
    return {i[IMM_AT+:16], i[USE_IMM_AT], 3'(field(i, OPERATION_AT, CODE_BITS)), i[RESET_AT]};
  endfunction

  function automatic indices_t indices_of(logic [31:0] uop);
    return {WGT_BITS'(uop >> ACC_BITS + UOP_SRC_BITS),
            SRC_BITS'(uop[ACC_BITS+:UOP_SRC_BITS]), uop[0+:ACC_BITS]};
  endfunction
endpackage

// The sizes that follow from a vta_config.json, whose keys arrive as macros, and the types that the
// modules share.
package vta_pkg;
  localparam int VERSION = `HW_VER;  // its last number
  localparam int BATCH = 1 << `LOG_BATCH, BLOCK = 1 << `LOG_BLOCK, LANES = BATCH * BLOCK;
  localparam int INP_WIDTH = 1 << `LOG_INP_WIDTH;
  localparam int WGT_WIDTH = 1 << `LOG_WGT_WIDTH;
  localparam int ACC_WIDTH = 1 << `LOG_ACC_WIDTH;

  // The elements of the memories. Those of OUT are like those of INP.
  typedef logic [LANES-1:0][INP_WIDTH-1:0] inp_t;
  typedef logic [BLOCK-1:0][BLOCK-1:0][WGT_WIDTH-1:0] wgt_t;
  typedef logic [LANES-1:0][ACC_WIDTH-1:0] acc_t;

  localparam int LOG_UOP_BYTES = 2, LOG_INSTRUCTION_BYTES = 4;
  localparam int LOG_INP_BYTES = $clog2($bits(inp_t) / 8);
  localparam int LOG_WGT_BYTES = $clog2($bits(wgt_t) / 8);
  localparam int LOG_ACC_BYTES = $clog2($bits(acc_t) / 8);

  // The widths of their indices.
  localparam int UOP_BITS = `LOG_UOP_BUFF_SIZE - LOG_UOP_BYTES;
  localparam int INP_BITS = `LOG_INP_BUFF_SIZE - LOG_INP_BYTES;
  localparam int WGT_BITS = `LOG_WGT_BUFF_SIZE - LOG_WGT_BYTES;
  localparam int ACC_BITS = `LOG_ACC_BUFF_SIZE - LOG_ACC_BYTES;
  localparam int SRC_BITS = ACC_BITS > INP_BITS ? ACC_BITS : INP_BITS;  // a source is in either

  // Where one step of a GEMM or ALU instruction works.
  typedef struct packed {
    logic [WGT_BITS-1:0] wgt;
    logic [SRC_BITS-1:0] src;
    logic [ACC_BITS-1:0] dst;
  } indices_t;

  typedef struct packed {logic next, prev;} sides_t;  // a bit for each neighbour of a unit

  typedef struct packed {logic [31:0] out, acc, wgt, inp, uop;} bases_t;

  // A request for AXI's AR or AW channel.
  typedef struct packed {
    logic valid;
    logic [31:0] address;
    logic [3:0] length;  // the beats after the first
    logic [1:0] size;    // the logarithm of a beat's bytes
  } burst_t;

  // From AXI's R channel. A reader must take it at once.
  typedef struct packed {
    logic valid;
    logic [63:0] data;
  } beat_t;

  // An element that is narrower than the bus travels in a beat of its own.
  function automatic logic [1:0] beat_size(logic [3:0] log_element_bytes);
    return log_element_bytes < 3 ? 2'(log_element_bytes) : 2'd3;
  endfunction

  // The bits of an address that lie within an aligned piece of memory.
  function automatic logic [31:0] offset_in(logic [3:0] log_bytes, logic [31:0] address);
    return address & ~(32'hffffffff << log_bytes);
  endfunction
endpackage

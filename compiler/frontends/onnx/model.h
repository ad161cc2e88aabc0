// An ONNX file as plain records.
#pragma once

#include "base/command_line.h"
#include "compiler/frontends/onnx/tensor.h"
#include "compiler/graph/build.h"
#include "jit/description.h"

enum {
  TD_ONNX_MAX_RECORDS = 1 << 22, // nodes, names and attributes, in one file
  TD_ONNX_MAX_ITEMS = 1 << 26,   // in all its attributes' lists
  TD_ONNX_MAX_NESTING = 32,      // of subgraphs and calls to functions
  TD_ONNX_MAX_NODES = 1 << 18,   // once functions are inlined and loops unrolled
};

typedef struct td_onnx_graph td_onnx_graph;

// AttributeProto's codes. The oldest files state none.
typedef enum {
  TD_ONNX_UNSTATED,
  TD_ONNX_REAL,
  TD_ONNX_INT,
  TD_ONNX_TEXT,
  TD_ONNX_REALS = 6,
  TD_ONNX_INTS
} td_onnx_attr_kind;

typedef struct {
  const char *name;
  int64_t kind;
  bool is_read;          // by the importer, in the copy that td_onnx_resolve makes
  const char *reference; // in a function: the caller's attribute that gives the value
  int64_t integer;
  double real;
  const char *text;
  td_ints ints;
  TD_LIST(float) reals;
  td_words texts;
  td_onnx_tensor *tensor;
  td_onnx_graph *graph;
} td_onnx_attr;
typedef TD_LIST(td_onnx_attr) td_onnx_attrs;

typedef struct {
  const char *name, *op, *domain, *overload;
  td_words inputs, outputs; // an omitted one is ""
  td_onnx_attrs attrs;
} td_onnx_node;

typedef struct {
  td_port port;
  const char *problem; // why it could not be an input or output of the model
  bool is_untyped;     // its type is a stand-in
} td_onnx_port;
typedef TD_LIST(td_onnx_port) td_onnx_ports;
typedef TD_LIST(td_onnx_tensor *) td_onnx_tensors;

// The model's graph, a subgraph, or the body of a function.
struct td_onnx_graph {
  TD_LIST(td_onnx_node) nodes;
  td_onnx_tensors initializers;
  td_onnx_ports inputs, outputs;
};

typedef struct {
  const char *name, *domain, *overload;
  int64_t opset;
  td_onnx_attrs defaults;
  td_onnx_graph body;
} td_onnx_function;

typedef struct {
  int64_t opset; // of the default domain
  td_onnx_graph graph;
  td_map functions, metadata;
  td_onnx_tensors external; // those whose data is in another file
} td_onnx_model;

td_status td_onnx_parse(td_arena *arena, td_bytes file, td_onnx_model *out);
// The model's own function that a node calls, or NULL.
const td_onnx_function *td_onnx_function_of(const td_onnx_model *model, const td_onnx_node *node);
td_onnx_attr *td_onnx_attr_in(const td_onnx_attrs *attrs, const char *name);

// A frontend reads one model format. It first describes the model, and then, given the inputs'
// shapes, traces it into a graph.
#pragma once

#include "base/command_line.h"
#include "compiler/graph/graph.h"
#include "jit/description.h"

typedef struct td_frontend td_frontend;

typedef struct {
  td_arena *arena;
  const td_frontend *frontend; // NULL for a bundle, which can only be described
  td_source source;
  td_bytes file;
  td_description description;
  td_words
      problems; // what is wrong or unsupported in single nodes, so that all can be told at once
  void *model;  // the frontend's own
  const char *faulty_file; // external data that is missing or incomplete
} td_import;

// An integer q stands for scale * (q - zero_point). Without a scale, it stands for itself.
typedef struct {
  double scale;
  int64_t zero_point;
} td_quantization;

struct td_frontend {
  const char *format;
  bool (*recognises)(td_bytes file);
  // Sets the description's inputs and outputs, and reads every other file that the model needs.
  td_status (*describe)(td_import *);
  // `inputs` are the graph's values for the described inputs; a deciding one is a literal, if
  // its values were given.
  td_status (*trace)(td_import *, const td_value *inputs, td_graph *);
  // Optional: notes more of the problems that any shapes would have, by tracing with a guess.
  void (*rehearse)(td_import *);
  // Both optional: see td_import_quantization and td_import_metadata.
  td_quantization (*quantization)(const td_import *, const char *port);
  const char *(*metadata)(const td_import *, const char *key);
};

td_status td_import_open(td_arena *arena, const td_source *source, td_import *out);
// TD_FREE_DIM in an input's shape, or a deciding input without data, is left to the run.
// The graph is complete only if there are no problems afterwards.
td_status td_import_trace(td_import *import, const td_tensor *inputs, td_graph *graph);
td_status td_import_problems(const td_import *import);
// Of an input or an output, by its name.
td_quantization td_import_quantization(const td_import *import, const char *port);
// What the model's exporter recorded under a key, or NULL.
const char *td_import_metadata(const td_import *import, const char *key);

// For frontends.
// The value that td_import_trace makes of one input.
td_value td_import_input(td_graph *graph, const td_port *port, const td_tensor *input);
td_status td_import_read(td_import *import, td_file_role role, const char *name, td_bytes *out);
// Records and frees a failure, unless it is already listed. Returns whether there was one.
bool td_import_note(td_import *import, td_status status);

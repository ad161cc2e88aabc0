// What can be known about a model without compiling it. `tensorc --describe --json` prints one.
#pragma once

#include "base/command_line.h"
#include "base/digest.h"
#include "devices/device.h"
#include "jit/signature.h"

typedef struct {
  td_tensor tensor;     // no data; a free dimension is TD_FREE_DIM
  bool any_rank;        // the model does not say, so the shape means nothing
  bool decides_shapes;  // an input whose values the compiler needs
  bool may_decide;      // it gives sizes or picks a branch, so it decides if --value names it
  bool takes_any_batch; // its shape is fixed, but a request may try another first dimension
  // For an input that is state: the output that gives its value on a sequence's next request, and
  // its value at the start. That is one element to repeat, or all of them, or nothing for zeros.
  const char *fed_by;
  td_bytes initial;
  bool is_optional_state; // a request of no sequence may leave it out, and gets its first value
  td_shape usual; // for free dimensions, unless the user names others; of rank 0 if there is none
  int moved_axis; // of a decoder's cache, whose first axis is this one in the model (decoder.h)
} td_port;
typedef TD_LIST(td_port) td_ports;

// The port's tensor, where an unknown rank is one free dimension.
td_tensor td_port_tensor(const td_port *port);
// The same, with its usual shape if it has one.
td_tensor td_port_usual_tensor(const td_port *port);
// `role` is "input" or "output", for the message, which lists the names that there are.
td_status td_find_port(const td_ports *ports, const char *role, const char *name, size_t *out);
td_status td_port_check_shape(const td_port *port, const td_shape *shape);

typedef enum { TD_FILE_MODEL, TD_FILE_PARAMS, TD_FILE_LIBRARY, TD_FILE_EXTERNAL } td_file_role;

typedef struct {
  td_file_role role;
  const char *name; // of external data, relative to the model's folder
  td_digest digest;
} td_source_file;
typedef TD_LIST(td_source_file) td_source_files;

typedef struct td_description {
  const char *format;
  td_ports inputs, outputs;
  td_source_files files;                   // the model itself comes first
  const struct td_picture_facts *pictures; // if this is of its program for pictures (pictures.h)
  // Only for a bundle.
  td_signatures programs;
  const char *target;
  size_t first_program, bundle_bytes;
  const struct td_description *for_pictures; // if it has such a program
} td_description;

#define TD_BUNDLE_FORMAT "bundle"

typedef struct {
  const char *path;
  td_digest digest;
  int descriptor; // of a copy in memory, or 0
} td_file_digest;
typedef TD_LIST(td_file_digest) td_file_digests;

// Copies of a model's files, which cannot change as the originals can. In the folder, each is named
// by its digest.
typedef struct {
  const char *folder;
  td_file_digests files;
} td_copies;

// Where to read the file at `path`: in its copy, if that exists.
const char *td_locate(td_arena *arena, const td_copies *copies, const char *path);
// NULL if it is not listed.
const td_file_digest *td_find_file(const td_file_digests *files, const char *path);
td_file_digests td_file_digests_copy(td_arena *arena, const td_file_digests *files);

// The files that a user names, and their settings.
typedef struct {
  const char *model;
  const char *params;  // NULL: the first of td_usual_params_paths that exists
  const char *library; // for a graph JSON of fused TVM functions; native code, so it has no default
  // How it is to run. NULL is the default.
  bool forbids_fallback;
  const char *precision;
  const char *pictures; // an image and a task, to get the program for pictures in the model's place
  td_vta_settings vta;
  td_copies copies; // if it lists any files, it lists all that the model reads
  bool is_decoder;  // `state: auto`
} td_source;

// Where the weights may lie if they are not named: under the model's stem and ".params", and for
// MXNet's NAME-symbol.json, in NAME-0000.params.
td_words td_usual_params_paths(td_arena *arena, const char *model);
// The path that the user knows a file by, and the one to read.
const char *td_source_original(td_arena *arena, const td_source *source,
                               const td_source_file *file);
const char *td_source_path(td_arena *arena, const td_source *source, const td_source_file *file);
// Whether a params file is named, or lies where one is looked for.
bool td_source_has_params(td_arena *arena, const td_source *source);
// One digest for the contents of all the files.
td_digest td_source_digest(const td_source_files *files);
// Whether it takes inputs of only one shape each.
bool td_description_is_static(const td_description *description);
// Whether it can be compiled without seeing a request.
bool td_description_has_usual_shapes(const td_description *description);
td_tensor *td_general_signature(td_arena *arena, const td_description *description);
// How many dimensions and deciding inputs a signature leaves to the run.
size_t td_freedom_of(const td_description *description, const td_tensor *signature);
// False for any signature of a model that leaves nothing free.
bool td_is_general_signature(const td_description *description, const td_tensor *signature);

cJSON *td_description_to_json(const td_description *description);
td_status td_description_from_json(td_arena *arena, const cJSON *json, td_description *out);
td_status td_description_parse(td_arena *arena, td_bytes text, td_description *out);

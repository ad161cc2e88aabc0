// A folder of a model's inputs. Only their names are kept, so any number of them can be read.
#pragma once

#include "compiler/driver/compilation.h"
#include "compiler/quantizer/probe.h"
#include "config/picture_config.h"

typedef enum { TD_ARRAY_SAMPLE, TD_PICTURE_SAMPLE, TD_FOLDER_SAMPLE } td_sample_kind;

typedef struct {
  const char *path;
  td_sample_kind kind;
} td_sample;

typedef struct {
  const td_ports *ports;
  td_tensor *signature; // one for each port, and fixed
  TD_LIST(td_sample) files;
  const td_picture_config *image; // if there are pictures
  td_probe from_picture;
} td_samples;

// What `signature` leaves free is taken from the first sample. Release it even if this fails.
td_status td_samples_open(td_compilation *model, const char *folder, td_tensor *signature,
                          td_samples *out);
void td_samples_release(td_samples *samples);

// What it allocates in `scratch` lasts until the next sample.
typedef td_status (*td_sample_visitor)(void *context, td_arena *scratch, const td_tensor *inputs);
// Reads at most so many, spread evenly, and shows the progress. A failure names the file.
td_status td_visit_samples(const td_samples *samples, const char *activity, size_t most,
                           td_sample_visitor visit, void *context);

// Between picture.c and the libraries.
#pragma once

#include "pictures/picture.h"

typedef struct {
  td_arena *arena;
  td_turn *turn;
  td_bytes file;
  const td_picture_config *wanted;

  int orientation;             // EXIF's, 1 to 8
  td_picture_size stored_size; // before it is turned
  td_picture picture;
} td_decoding;

// A codec calls these in order. The first checks the limits, and gives the largest reduction that
// keeps the detail which the model can use.
td_status td_decoding_take_header(td_decoding *decoding, td_picture_size stored_size, td_bytes exif,
                                  int64_t *reduction);
// Unless `spreads_remainder`, each pixel covers exactly `reduction` along a side.
td_status td_decoding_begin_rows(td_decoding *decoding, int64_t reduction, bool spreads_remainder);
// A row of the reduced picture as it is stored, in RGB.
void td_decoding_put_row(td_decoding *decoding, int64_t y, const uint8_t *row);

td_status td_decode_jpeg(td_decoding *decoding);
td_status td_decode_png(td_decoding *decoding);

// `exif` begins with its TIFF header. What cannot be read counts as upright, as it does in viewers.
int td_exif_orientation(td_bytes exif);

// JPEG and PNG files, as upright RGB pixels that are no larger than a model needs.
#pragma once

#include "config/picture_config.h"
#include "devices/lane.h"

// A phone's largest photograph has 200 million pixels.
enum { TD_MOST_PICTURE_PIXELS = 250000000, TD_LONGEST_PICTURE_SIDE = 65535 };

typedef struct {
  uint8_t *pixels; // three bytes each, aligned for a tensor
  td_picture_size size;

  // The upright picture in the file, and the part of it that those pixels cover. That reaches past
  // two of its edges where a JPEG was reduced by a factor that left a remainder.
  td_picture_size full_size, covered, overhang; // the last is at the left and the top
} td_picture;

// By so many of its first bytes, and in any format, also one that decoding will refuse.
enum { TD_PICTURE_SIGNATURE_BYTES = 12 };
bool td_is_picture(td_bytes start);
// Fails in a build without the libraries.
td_status td_check_picture_codecs(void);
// Without `wanted` it has its full size. All memory is charged to the budget. `turn` may be NULL.
td_status td_picture_decode(td_arena *arena, td_turn *turn, td_bytes file,
                            const td_picture_config *wanted, td_picture *out);
td_status td_picture_encode_png(td_arena *arena, const td_picture *picture, td_bytes *out);

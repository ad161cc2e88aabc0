#include "pictures/codec.h"

enum { ORIENTATION_TAG = 0x112, ENTRY_BYTES = 12, VALUE_OFFSET = 8, UPRIGHT = 1 };

// 0 outside the data.
static uint64_t number_at(td_bytes exif, uint64_t offset, size_t bytes) {
  uint64_t number = 0;
  if (offset + bytes > exif.size) return 0;
  for (size_t i = 0; i < bytes; i++)
    number = number << 8 | exif.data[offset + (exif.data[0] == 'M' ? i : bytes - 1 - i)];
  return number;
}

int td_exif_orientation(td_bytes exif) {
  if (!td_bytes_start_with(exif, "II*\0", 4) && !td_bytes_start_with(exif, "MM\0*", 4))
    return UPRIGHT;
  uint64_t directory = number_at(exif, 4, 4);
  for (uint64_t i = 0, count = number_at(exif, directory, 2); i < count; i++) {
    uint64_t entry = directory + 2 + i * ENTRY_BYTES;
    if (number_at(exif, entry, 2) != ORIENTATION_TAG) continue;
    enum { LONG_TYPE = 4 }; // which some cameras write, in the place of a short
    uint64_t value =
        number_at(exif, entry + VALUE_OFFSET, number_at(exif, entry + 2, 2) == LONG_TYPE ? 4 : 2);
    return value >= 1 && value <= 8 ? (int)value : UPRIGHT;
  }
  return UPRIGHT;
}

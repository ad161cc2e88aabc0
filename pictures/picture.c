#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "base/memory.h"
#include "pictures/codec.h"

// A codec's reduction is a cruder filter than the model's own, so it leaves that this much to do.
static double spare_detail(const td_picture_config *wanted) {
  return wanted->filter && td_streq(wanted->filter, "cubic") ? 3 : 1.5;
}

static const struct format {
  const char *name;
  size_t offset, size;
  const char *signature;
  td_status (*decode)(td_decoding *);
  bool is_no_picture;
} formats[] = {
    {"JPEG", 0, 2, "\xff\xd8", td_decode_jpeg},
    {"PNG", 0, 4, "\x89PNG", td_decode_png},
    {"GIF", 0, 4, "GIF8"},
    {"WebP", 8, 4, "WEBP"},
    {"AVIF", 4, 7, "ftypavi"},
    {"HEIC", 4, 6, "ftyphe"},
    {"HEIF (HEIC or AVIF)", 4, 7, "ftypmif"},
    {"MP4 or QuickTime", 4, 4, "ftyp"},
    {"TIFF", 0, 4, "II*\0"},
    {"TIFF", 0, 4, "MM\0*"},
    {"JPEG XL", 0, 2, "\xff\x0a"},
    {"JPEG XL", 4, 4, "JXL "},
    {"JPEG 2000", 4, 4, "jP  "},
    {"JPEG 2000", 0, 4, "\xff\x4f\xff\x51"},
    {"BMP", 0, 2, "BM"},
    {"PGM", 0, 2, "P5"},
    {"PPM", 0, 2, "P6"},
    {"ICO", 0, 4, "\0\0\1\0"},
    {"QOI", 0, 4, "qoif"},
    {"PDF", 0, 4, "%PDF", .is_no_picture = true},
    {"SVG", 0, 4, "<svg"},
    {"XML or SVG", 0, 5, "<?xml", .is_no_picture = true},
    {"JSON", 0, 1, "{", .is_no_picture = true},
    {"base64 text", 0, 4, "/9j/", .is_no_picture = true},
    {"base64 text", 0, 6, "iVBORw", .is_no_picture = true},
    {"a data URL", 0, 5, "data:", .is_no_picture = true},
};

static const struct format *format_of(td_bytes file) {
  for (const struct format *row = formats; row < formats + TD_COUNT(formats); row++)
    if (file.size >= row->offset + row->size &&
        memcmp(file.data + row->offset, row->signature, row->size) == 0)
      return row;
  return NULL;
}

bool td_is_picture(td_bytes start) { return format_of(start) && !format_of(start)->is_no_picture; }

// What makes a stored picture upright: its rows become columns, and then it is mirrored.
static bool is_transposed(int orientation) { return orientation >= 5; }
static bool mirrors_across(int orientation) { return orientation % 4 >= 2; }
static bool mirrors_down(int orientation) { return (orientation - 1) % 4 >= 2; }

td_status td_decoding_take_header(td_decoding *self, td_picture_size size, td_bytes exif,
                                  int64_t *reduction) {
  if (td_max64(size.width, size.height) > TD_LONGEST_PICTURE_SIDE ||
      size.width * size.height > TD_MOST_PICTURE_PIXELS)
    return td_fail(TD_EXHAUSTED,
                   "the picture is %" PRId64 " by %" PRId64
                   ", and the limit is %d pixels, with %d along a side",
                   size.width, size.height, TD_MOST_PICTURE_PIXELS, TD_LONGEST_PICTURE_SIDE);
  self->stored_size = size;
  self->orientation = td_exif_orientation(exif);
  self->picture.full_size =
      is_transposed(self->orientation) ? (td_picture_size){size.height, size.width} : size;
  double most = self->wanted ? td_pixels_per_input(self->wanted, self->picture.full_size) /
                                   spare_detail(self->wanted)
                             : 1;
  // A side of a few pixels must not be rounded up by much, since that would distort the picture.
  *reduction = td_max64(td_min64((int64_t)most, td_min64(size.width, size.height) / 16), 1);
  return TD_OK;
}

td_status td_decoding_begin_rows(td_decoding *self, int64_t reduction, bool spreads_remainder) {
  td_picture *out = &self->picture;
  out->size = (td_picture_size){td_ceil_div(out->full_size.width, reduction),
                                td_ceil_div(out->full_size.height, reduction)};
  out->covered = spreads_remainder
                     ? out->full_size
                     : (td_picture_size){out->size.width * reduction, out->size.height * reduction};
  if (mirrors_across(self->orientation))
    out->overhang.width = out->covered.width - out->full_size.width;
  if (mirrors_down(self->orientation))
    out->overhang.height = out->covered.height - out->full_size.height;
  return td_arena_alloc_data(self->arena, (size_t)(out->size.width * out->size.height * 3),
                             (void **)&out->pixels);
}

void td_decoding_put_row(td_decoding *self, int64_t y, const uint8_t *row) {
  const td_picture *out = &self->picture;
  int64_t width = out->size.width, across = 3, down = width * 3, corner = 0;
  if (mirrors_across(self->orientation)) {
    corner += (width - 1) * across;
    across = -across;
  }
  if (mirrors_down(self->orientation)) {
    corner += (out->size.height - 1) * down;
    down = -down;
  }
  bool turns = is_transposed(self->orientation);
  int64_t step = turns ? down : across, count = turns ? out->size.height : width;
  uint8_t *first = out->pixels + corner + y * (turns ? across : down);
  if (step == 3) memcpy(first, row, (size_t)count * 3);
  else
    for (int64_t x = 0; x < count; x++) memcpy(first + x * step, row + x * 3, 3);
}

td_status td_picture_decode(td_arena *arena, td_turn *turn, td_bytes file,
                            const td_picture_config *wanted, td_picture *out) {
  const struct format *format = format_of(file);
  if (!format)
    return td_fail(TD_UNSUPPORTED, file.size ? "the picture is not a JPEG or a PNG"
                                             : "the picture is empty: send a JPEG or a PNG");
  if (!format->decode)
    return td_fail(TD_UNSUPPORTED, "the picture is %s: send a JPEG or a PNG", format->name);
  td_decoding decoding = {arena, turn, file, wanted};
  TD_TRY(format->decode(&decoding));
  *out = decoding.picture;
  return TD_OK;
}

#include "base/encoding.h"

#include "base/text.h"

enum { REPLACEMENT = 0xfffd };

// Returns how many bytes it took, at most 4.
static size_t write_character(uint8_t *out, uint32_t point) {
  static const uint8_t first_bits[] = {0, 0xc0, 0xe0, 0xf0};
  size_t more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  out[0] = (uint8_t)(first_bits[more] | point >> 6 * more);
  for (size_t i = 1; i <= more; i++) out[i] = 0x80 | (point >> 6 * (more - i) & 0x3f);
  return more + 1;
}

static void append_character(td_text *out, uint32_t point) {
  uint8_t bytes[4];
  td_text_append(out, bytes, write_character(bytes, point));
}

static uint32_t unit_at(td_bytes text, size_t at, bool is_big_endian) {
  if (at + 1 >= text.size) return REPLACEMENT;
  return (uint32_t)text.data[at + !is_big_endian] << 8 | text.data[at + is_big_endian];
}

// Without a mark, UTF-16 shows in the zero half of its first character.
static bool is_utf16(td_bytes text) {
  return (text.size >= 2 && text.size % 2 == 0 && !text.data[0] != !text.data[1]) ||
         td_bytes_start_with(text, "\xff\xfe", 2) || td_bytes_start_with(text, "\xfe\xff", 2);
}

// With a NUL after it.
static size_t room_in_utf8(td_bytes utf16) { return (utf16.size + 1) / 2 * 3 + 1; }

static td_bytes from_utf16(td_bytes text, uint8_t *out) {
  bool is_big_endian = !text.data[0] || td_bytes_start_with(text, "\xfe\xff", 2);
  size_t size = 0;
  for (size_t at = 0; at < text.size; at += 2) {
    uint32_t point = unit_at(text, at, is_big_endian), next = unit_at(text, at + 2, is_big_endian);
    bool is_pair = point >> 10 == 0x36 && next >> 10 == 0x37;
    if (is_pair) point = 0x10000 + ((point & 0x3ff) << 10 | (next & 0x3ff));
    else if (point >> 11 == 0x1b) point = REPLACEMENT;
    size += write_character(out + size, point);
    at += 2 * is_pair;
  }
  out[size] = '\0';
  return (td_bytes){out, size};
}

td_bytes td_as_utf8(td_arena *arena, td_bytes text) {
  if (is_utf16(text)) text = from_utf16(text, td_arena_alloc(arena, room_in_utf8(text)));
  return td_skip_bom(text);
}

td_status td_convert_to_utf8(td_arena *arena, td_bytes *text) {
  if (is_utf16(*text)) {
    void *room;
    TD_TRY(td_arena_alloc_data(arena, room_in_utf8(*text), &room));
    *text = from_utf16(*text, room);
  }
  *text = td_skip_bom(*text);
  return TD_OK;
}

char *td_decode_text(td_arena *arena, td_bytes text) {
  // Windows-1252 from 0x80 to 0x9f. The rest of it is the start of Unicode.
  static const uint16_t windows[] = {0x20ac, 0x81,   0x201a, 0x192,  0x201e, 0x2026, 0x2020, 0x2021,
                                     0x2c6,  0x2030, 0x160,  0x2039, 0x152,  0x8d,   0x17d,  0x8f,
                                     0x90,   0x2018, 0x2019, 0x201c, 0x201d, 0x2022, 0x2013, 0x2014,
                                     0x2dc,  0x2122, 0x161,  0x203a, 0x153,  0x9d,   0x17e,  0x178};
  text = td_as_utf8(arena, text);
  td_text out = {0};
  td_text_puts(&out, "");
  for (size_t at = 0, length; at < text.size; at += length ? length : 1) {
    uint8_t byte = text.data[at];
    length = byte ? td_utf8_length((const char *)text.data + at, text.size - at) : 0;
    if (length) td_text_append(&out, text.data + at, length);
    else append_character(&out, !byte ? REPLACEMENT : byte < 0xa0 ? windows[byte - 0x80] : byte);
  }
  return td_arena_adopt(arena, out.data);
}

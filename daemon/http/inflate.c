#include "daemon/http/inflate.h"

#include <stdlib.h>
#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/checked.h"
#include "base/memory.h"

enum { STEP_BYTES = 256 << 10, GZIP_OR_ZLIB = MAX_WBITS + 32 };

td_refusal td_check_encoding(const td_request *request, bool *is_compressed) {
  const char *name = td_request_header(request, "Content-Encoding");
  *is_compressed = name && *name && strcasecmp(name, "identity") != 0;
  if (!*is_compressed || !strcasecmp(name, "gzip") || !strcasecmp(name, "deflate"))
    return (td_refusal){0};
  return (td_refusal){
      501, td_fail(TD_UNSUPPORTED, "the Content-Encoding \"%s\" is not gzip or deflate", name)};
}

static td_refusal out_of_memory(void) {
  return (td_refusal){503, td_fail(TD_EXHAUSTED, "out of memory for the body")};
}

// `out` grows as it is filled.
static td_refusal inflate_all(z_stream *stream, td_request *request, td_turn *turn,
                              int64_t max_bytes, void **out, size_t *size) {
  td_bytes in = request->body;
  const uint8_t *end = in.data + in.size;
  stream->next_in = in.data;
  for (int64_t capacity = 0;;) {
    td_status status = td_turn_go_on(turn);
    if (!status && (int64_t)*size == capacity) {
      capacity = td_min64(td_max64(capacity * 2, (int64_t)in.size * 2 + 4096), max_bytes + 1);
      status = td_resize_data(out, (uint64_t)capacity < SIZE_MAX ? (size_t)capacity : SIZE_MAX);
    }
    if (status) return (td_refusal){503, status};
    stream->avail_in = (uInt)td_min64(end - stream->next_in, STEP_BYTES);
    stream->next_out = (uint8_t *)*out + *size;
    uInt room = stream->avail_out = (uInt)td_min64(capacity - (int64_t)*size, STEP_BYTES);
    int result = inflate(stream, Z_NO_FLUSH);
    *size += room - stream->avail_out;
    if ((status = td_request_charge(request, room - stream->avail_out)))
      return (td_refusal){503, status};
    if (result == Z_MEM_ERROR) return out_of_memory();
    if ((int64_t)*size > max_bytes) return (td_refusal){413, td_body_too_large(max_bytes)};
    if (result == Z_STREAM_END && stream->next_in == end) return (td_refusal){0};
    if (result == Z_STREAM_END) result = inflateReset(stream); // gzip files can be joined
    if (result != Z_OK)
      return (td_refusal){400, td_fail(TD_MALFORMED, "the compressed body is damaged: %s",
                                       stream->msg ? stream->msg : "it is truncated")};
  }
}

td_refusal td_inflate_body(td_request *request, td_turn *turn, int64_t max_bytes) {
  z_stream stream = {0};
  if (inflateInit2(&stream, GZIP_OR_ZLIB) != Z_OK) return out_of_memory();
  void *data = NULL;
  size_t size = 0;
  td_refusal refusal = inflate_all(&stream, request, turn, max_bytes, &data, &size);
  inflateEnd(&stream);
  if (refusal.error) free(data);
  else request->body = (td_bytes){td_arena_adopt(&request->arena, data), size};
  return refusal;
}

#include "compiler/frontends/onnx/tensor.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "compiler/frontends/onnx/protobuf.h"

// The field numbers of onnx.proto.
enum {
  DIMS = 1,
  DATA_TYPE = 2,
  FLOATS = 4,
  INT32S = 5,
  INT64S = 7,
  NAME = 8,
  RAW_DATA = 9,
  DOUBLES = 10,
  UINT64S = 11,
  EXTERNAL_DATA = 13,
  DATA_LOCATION = 14
};

td_status td_onnx_dtype(int64_t code, td_dtype *out) {
  static const char *const names[] = {
      "undefined",      "float32",  "uint8",        "int8",           "uint16",
      "int16",          "int32",    "int64",        "string",         "bool",
      "float16",        "float64",  "uint32",       "uint64",         "complex64",
      "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
      "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
      "uint2",          "int2"};
  if (code < 0 || code >= (int64_t)TD_COUNT(names))
    return td_fail(TD_UNSUPPORTED, "the element type with code %" PRId64 " is not supported", code);
  return td_dtype_parse_in(TD_NAMING_TVM, names[code], out)
             ? TD_OK
             : td_fail(TD_UNSUPPORTED, "the element type %s is not supported", names[code]);
}

td_status td_onnx_held_dtype(int64_t code, td_dtype *out, int *bits) {
  enum { UINT4 = 21, INT4, UINT2 = 25, INT2 };
  *bits = code == UINT4 || code == INT4 ? 4 : code == UINT2 || code == INT2 ? 2 : 0;
  if (!*bits) return td_onnx_dtype(code, out);
  *out = code == INT4 || code == INT2 ? TD_I8 : TD_U8;
  return TD_OK;
}

typedef struct {
  td_arena *arena;
  td_onnx_tensor *tensor;
  int64_t type;
  size_t rank;
  td_bytes raw;
  size_t listed_bytes; // in the typed fields, as they stand in the file
  bool is_external;
} header;

static bool lists_elements(const td_field *field) {
  return field->number == FLOATS || field->number == DOUBLES || field->number == INT32S ||
         field->number == INT64S || field->number == UINT64S;
}

static td_status read_dims(header *self, td_bytes bytes) {
  td_shape *shape = &self->tensor->value.shape;
  for (uint64_t dim; bytes.size;) {
    TD_TRY(td_read_varint(&bytes, &dim));
    if (self->rank++ < TD_MAX_RANK) shape->dims[shape->rank++] = (int64_t)dim;
  }
  return TD_OK;
}

static td_status pair_field(const td_field *field, void *context) {
  td_bytes *pair = context;
  if (field->number == 1 || field->number == 2) pair[field->number - 1] = field->bytes;
  return TD_OK;
}

static td_status read_external_entry(header *self, td_bytes message) {
  td_bytes pair[2] = {td_bytes_of(""), td_bytes_of("")};
  TD_TRY(td_for_each_field(message, pair_field, pair));
  const char *key = td_protobuf_text(self->arena, pair[0]),
             *value = td_protobuf_text(self->arena, pair[1]);
  if (td_streq(key, "location")) self->tensor->location = value;
  int64_t *number = td_streq(key, "offset")   ? &self->tensor->offset
                    : td_streq(key, "length") ? &self->tensor->length
                                              : NULL;
  if (number && (!td_parse_int(value, number) || *number < 0))
    return td_fail(TD_MALFORMED, "the %s of its external data cannot be \"%s\"", key, value);
  return TD_OK;
}

static td_status header_field(const td_field *field, void *context) {
  header *self = context;
  if (lists_elements(field)) self->listed_bytes += field->bytes.size;
  switch (field->number) {
  case DIMS: return read_dims(self, field->bytes);
  case DATA_TYPE: self->type = (int64_t)field->value; break;
  case NAME: self->tensor->value.name = td_protobuf_text(self->arena, field->bytes); break;
  case RAW_DATA: self->raw = field->bytes; break;
  case EXTERNAL_DATA: return read_external_entry(self, field->bytes);
  case DATA_LOCATION: self->is_external = field->value == 1; break;
  default: break;
  }
  return TD_OK;
}

typedef struct {
  uint8_t *data;
  size_t size, width, filled;
} unpacker;

static void append(unpacker *self, const void *data, size_t size) {
  if (self->filled + size <= self->size) memcpy(self->data + self->filled, data, size);
  self->filled += size;
}

// Narrow integers, bool and the bits of float16 all come as varints.
static td_status element_field(const td_field *field, void *context) {
  unpacker *self = context;
  td_bytes bytes = field->bytes;
  if (field->number == FLOATS || field->number == DOUBLES) append(self, bytes.data, bytes.size);
  else
    for (uint64_t value; lists_elements(field) && bytes.size; append(self, &value, self->width))
      TD_TRY(td_read_varint(&bytes, &value));
  return TD_OK;
}

static size_t stored_bytes(const td_onnx_tensor *tensor) {
  size_t bytes = td_tensor_bytes(&tensor->value);
  return tensor->bits ? (bytes * (size_t)tensor->bits + 7) / 8 : bytes;
}

static td_status check_size(const td_onnx_tensor *tensor, size_t bytes) {
  return bytes == stored_bytes(tensor)
             ? TD_OK
             : td_fail(TD_MALFORMED, "it has %zu bytes, but its shape needs %zu", bytes,
                       stored_bytes(tensor));
}

// Narrow integers are stored low bits first, with no padding between rows.
static td_status set_data(td_arena *arena, td_onnx_tensor *tensor, const uint8_t *stored) {
  td_tensor *value = &tensor->value;
  value->data = (void *)stored;
  if (!tensor->bits) return TD_OK;
  size_t count = td_tensor_bytes(value), bits = (size_t)tensor->bits;
  TD_TRY(td_arena_alloc_data(arena, count, &value->data));
  uint8_t *codes = value->data;
  int mask = (1 << bits) - 1, sign = td_is_signed(value->type) << (bits - 1);
  for (size_t i = 0; i < count; i++)
    codes[i] = (uint8_t)(((stored[i * bits / 8] >> i * bits % 8 & mask) ^ sign) - sign);
  return TD_OK;
}

static td_status unpack_elements(const header *self, td_bytes message) {
  size_t bytes = stored_bytes(self->tensor), width = td_dtype_bytes(self->tensor->value.type);
  // An element takes at least a byte of the file, which bounds what a false shape can allocate.
  if (bytes / width > self->listed_bytes) return check_size(self->tensor, self->listed_bytes);
  void *data;
  TD_TRY(td_arena_alloc_data(self->arena, bytes, &data));
  unpacker elements = {data, bytes, width};
  TD_TRY(td_for_each_field(message, element_field, &elements));
  TD_TRY(check_size(self->tensor, elements.filled));
  return set_data(self->arena, self->tensor, data);
}

static td_status parse(td_arena *arena, td_bytes message, td_onnx_tensor *out) {
  header self = {arena, out};
  TD_TRY(td_for_each_field(message, header_field, &self));
  if (!self.is_external) out->location = NULL;
  out->type_code = self.type;
  if (self.rank > TD_MAX_RANK)
    return td_fail(TD_UNSUPPORTED, "a tensor can have at most %d dimensions", TD_MAX_RANK);
  TD_TRY(td_onnx_held_dtype(self.type, &out->value.type, &out->bits));
  TD_TRY(td_check_size(out->value.type, &out->value.shape));
  if (self.is_external)
    return out->location ? TD_OK : td_fail(TD_MALFORMED, "its external data has no location");
  if (self.listed_bytes) return unpack_elements(&self, message);
  TD_TRY(check_size(out, self.raw.size));
  return set_data(arena, out, self.raw.data);
}

td_status td_onnx_parse_tensor(td_arena *arena, td_bytes message, td_onnx_tensor *out) {
  *out = (td_onnx_tensor){.value.name = "", .length = -1};
  td_status status = parse(arena, message, out);
  if (!status || td_status_code(status) != TD_UNSUPPORTED)
    return td_context(status, "tensor \"%s\"", out->value.name);
  out->problem = td_arena_strdup(arena, td_status_message(status));
  out->location = NULL;
  td_status_free(status);
  return TD_OK;
}

td_status td_onnx_attach_data(td_arena *arena, td_onnx_tensor *tensor, td_bytes file) {
  size_t bytes = stored_bytes(tensor);
  if (tensor->length >= 0) TD_TRY(check_size(tensor, (size_t)tensor->length));
  if ((uint64_t)tensor->offset > file.size || bytes > file.size - (size_t)tensor->offset)
    return td_fail(TD_MALFORMED,
                   "%s is truncated: it has %zu bytes, and %zu are needed from offset %" PRId64,
                   tensor->location, file.size, bytes, tensor->offset);
  return set_data(arena, tensor, file.data + tensor->offset);
}

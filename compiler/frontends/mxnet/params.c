#include "compiler/frontends/mxnet/params.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/text.h"
#include "graph-runtime/params.h"

static const uint64_t list_magic = 0x112;
// An array that starts with none of these is older still, and starts with its rank.
static const uint32_t version_1 = 0xF993FAC8, version_2 = 0xF993FAC9, version_3 = 0xF993FACA;

bool td_is_mxnet_params(td_bytes file) {
  return td_bytes_start_with(file, &list_magic, sizeof list_magic);
}

td_status td_mxnet_type(int64_t number, td_dtype *out) {
  const td_dtype types[] = {TD_F32, TD_F64,  TD_F16, TD_U8,  TD_I32, TD_I8,
                            TD_I64, TD_BOOL, TD_I16, TD_U16, TD_U32, TD_U64};
  if (number < 0 || number >= (int64_t)TD_COUNT(types))
    return td_fail(TD_UNSUPPORTED, "the type numbered %" PRId64 "%s is not supported", number,
                   number == TD_COUNT(types) ? ", bfloat16," : "");
  *out = types[number];
  return TD_OK;
}

// The rank is -1 for an array that is absent.
static td_status read_shape(td_bytes *reader, td_shape *out) {
  uint32_t version;
  TD_TRY(TD_READ(reader, &version));
  int32_t storage = 0, rank = (int32_t)version;
  bool has_wide_dims = version == version_1 || version == version_2 || version == version_3;
  if (has_wide_dims && version != version_1) TD_TRY(TD_READ(reader, &storage));
  if (storage) return td_fail(TD_UNSUPPORTED, "it is sparse: save it after tostype(\"default\")");
  if (has_wide_dims) TD_TRY(TD_READ(reader, &rank));
  if (rank == (version == version_3 ? -1 : 0)) {
    out->rank = -1;
    return TD_OK;
  }
  if (rank < 0) return td_fail(TD_MALFORMED, "its header is damaged");
  for (int32_t i = 0; i < rank; i++) {
    int64_t dim = 0;
    TD_TRY(td_read(reader, &dim, has_wide_dims ? sizeof(int64_t) : sizeof(uint32_t)));
    TD_TRY(td_shape_append(out, dim));
  }
  return TD_OK;
}

// Gives NULL for an array that is absent.
static td_status read_array(td_arena *arena, td_bytes *reader, td_tensor **out) {
  td_tensor array = {0};
  TD_TRY(read_shape(reader, &array.shape));
  if (array.shape.rank < 0) return TD_OK;
  struct {
    int32_t device_type, device_id, type;
  } header;
  td_bytes data;
  TD_TRY(TD_READ(reader, &header));
  TD_TRY(td_mxnet_type(header.type, &array.type));
  TD_TRY(td_check_size(array.type, &array.shape));
  TD_TRY(td_take(reader, td_tensor_bytes(&array), &data));
  array.data = (void *)data.data;
  *out = td_arena_copy(arena, &array, sizeof array);
  return TD_OK;
}

static td_status read_name(td_arena *arena, td_bytes *reader, td_tensor *array, td_map *out) {
  const char *name;
  TD_TRY(td_take_name(arena, reader, &name));
  if (!array) return TD_OK;
  array->name = td_starts_with(name, "arg:") || td_starts_with(name, "aux:") ? name + 4 : name;
  if (td_map_get_name(out, array->name))
    return td_fail(TD_MALFORMED, "two arrays are called \"%s\"", array->name);
  td_map_put_name(arena, out, array->name, array);
  return TD_OK;
}

static td_status refuse_other_formats(td_bytes file) {
  if (td_is_mxnet_params(file)) return TD_OK;
  if (td_is_params_file(file))
    return td_fail(TD_MALFORMED, "it is TVM's params file, and not MXNet's");
  if (td_bytes_start_with(file, "PK\3\4", 4))
    return td_fail(TD_UNSUPPORTED, "it is a zip archive, as MXNet 2 writes: only the params files "
                                   "of MXNet 1 are supported");
  return td_fail(TD_MALFORMED, "not an MXNet params file");
}

td_status td_mxnet_parse_params(td_arena *arena, td_bytes file, td_map *out) {
  struct {
    uint64_t magic, reserved, count;
  } header;
  td_bytes reader = file;
  TD_TRY(TD_READ(&reader, &header.magic));
  TD_TRY(refuse_other_formats(file));
  TD_TRY(TD_READ(&file, &header));
  TD_LIST(td_tensor *) arrays = {0};
  for (uint64_t i = 0; i < header.count; i++) {
    td_tensor *array = NULL;
    TD_TRY(td_context(read_array(arena, &file, &array), "array %" PRIu64 " of %" PRIu64, i + 1,
                      header.count));
    TD_PUSH(arena, &arrays, array);
  }
  uint64_t names;
  TD_TRY(td_context(TD_READ(&file, &names), "the names"));
  if (names != arrays.count)
    return td_fail(TD_MALFORMED, "it has %zu arrays, but %" PRIu64 " names", arrays.count, names);
  for (size_t i = 0; i < arrays.count; i++)
    TD_TRY(td_context(read_name(arena, &file, arrays.items[i], out), "the names"));
  return TD_OK;
}

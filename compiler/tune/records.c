#include "compiler/tune/records.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "compiler/ops/attention.h"
#include "compiler/tune/steps.h"

static const char format_name[] = "tensord-tuning";

// Masks, scales and layouts make next to no difference to attention's best knobs.
static bool describe_if_attention(td_value node, td_text *out) {
  if (!td_is_op(node, "nn.attention")) return false;
  td_ir ir = {0};
  td_op_call call = td_call_of(&ir, node);
  td_attention sizes;
  td_read_attention(&call, &sizes);
  td_text_printf(out, " nn.attention(%s, batches=%s, rows=%s, depth=%s, keys=%s, columns=%s)",
                 td_dtype_name(node->type), td_size_format(sizes.batches).text,
                 td_size_format(sizes.rows).text, td_size_format(sizes.depth).text,
                 td_size_format(sizes.key_count).text, td_size_format(sizes.columns).text);
  td_ir_release(&ir);
  return true;
}

static void describe_node(td_arena *arena, td_value node, td_text *out) {
  if (describe_if_attention(node, out)) return;
  td_text_printf(out, " %s(", node->op->name);
  for (size_t i = 0; i < node->inputs.count; i++) {
    td_value input = node->inputs.items[i];
    td_text_printf(out, "%s%s%s%s", i ? ", " : "", input->is_constant ? "constant " : "",
                   td_dtype_name(input->type), td_dims_format(&input->shape).text);
  }
  for (size_t i = 0; i < node->attrs.count; i++) {
    const td_attr *attr = &node->attrs.items[i];
    td_text_printf(out, ", %s=", attr->name);
    for (size_t j = 0; j < attr->count; j++)
      td_text_printf(out, "%s%s", j ? "x" : "", td_attr_item_text(arena, attr, j));
  }
  td_text_puts(out, ")");
}

const char *td_workload_of(td_arena *arena, const td_target *target, const td_group *group) {
  td_text text = {0};
  const char *triple = target->triple ? target->triple : "";
  if (!target->processor.kind) // a device without its host
    td_text_printf(&text, "%s %s %s:", target->kind,
                   td_spec_text(&target->spec, "model", "unknown"),
                   td_spec_text(&target->spec, "precision", "fp32"));
  else
    td_text_printf(&text, "%.*s %dx%d:", (int)strcspn(triple, "-"), triple,
                   (int)target->vector_registers, (int)target->vector_bytes);
  for (size_t i = 0; i < group->nodes.count; i++)
    if (group->nodes.items[i]->op->fusion >= TD_REDUCTION)
      describe_node(arena, group->nodes.items[i], &text);
  return td_arena_adopt(arena, text.data);
}

td_knob_list td_records_get(td_arena *arena, const td_records *records, const char *workload) {
  const td_record *record = td_map_get_name(&records->by_workload, workload);
  return record ? record->knobs : td_knobs_of_steps(arena, &records->by_step, workload);
}

void td_records_set(td_arena *arena, td_records *records, const char *workload,
                    td_knob_list knobs) {
  td_record *record = td_map_get_name(&records->by_workload, workload);
  if (!record) {
    record = TD_NEW(arena, td_record);
    record->workload = td_arena_strdup(arena, workload);
    td_map_put_name(arena, &records->by_workload, record->workload, record);
    TD_PUSH(arena, &records->list, record);
  }
  record->knobs = knobs;
}

static td_status read_record(td_arena *arena, const cJSON *json, td_records *out) {
  const char *workload;
  TD_TRY(td_json_string(json, "workload", &workload));
  const cJSON *settings = td_json_find(json, "knobs"), *setting;
  if (!cJSON_IsObject(settings)) return td_fail(TD_MALFORMED, "\"knobs\" must be an object");
  td_knob_list knobs = {0};
  cJSON_ArrayForEach (setting, settings) {
    td_knob knob = {td_arena_strdup(arena, setting->string)};
    if (!td_json_as_int(setting, &knob.value))
      return td_fail(TD_MALFORMED, "the knob \"%s\" must be an integer", knob.name);
    TD_PUSH(arena, &knobs, knob);
  }
  td_records_set(arena, out, workload, knobs);
  td_note_steps(arena, &out->by_step, workload, knobs);
  return TD_OK;
}

static td_status read_records(td_arena *arena, const cJSON *json, td_records *out) {
  const char *format = cJSON_GetStringValue(td_json_find(json, "format"));
  if (!format || !td_streq(format, format_name))
    return td_fail(TD_MALFORMED, "it is not a file of tuning records");
  int64_t version;
  TD_TRY(td_json_int(json, "version", &version));
  if (version < 1 || version > TD_RECORDS_VERSION)
    return td_fail(TD_UNSUPPORTED, "its version is %" PRId64 ", and this tensorc reads up to %d",
                   version, TD_RECORDS_VERSION);
  const cJSON *list, *record;
  TD_TRY(td_json_array(json, "records", &list));
  size_t index = 0;
  cJSON_ArrayForEach (record, list)
    TD_TRY(td_context(read_record(arena, record, out), "record %zu", index++));
  return TD_OK;
}

td_status td_records_parse(td_arena *arena, td_bytes text, td_records *out) {
  *out = (td_records){0};
  cJSON *json;
  TD_TRY(td_json_parse(text, &json));
  td_status status = read_records(arena, json, out);
  cJSON_Delete(json);
  if (status) *out = (td_records){0};
  return status;
}

td_status td_records_read(td_arena *arena, const char *path, td_records *out) {
  *out = (td_records){0};
  if (access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR)) return TD_OK;
  td_bytes text;
  TD_TRY(td_read_file(arena, path, &text));
  return td_context(td_records_parse(arena, text, out), "reading %s", path);
}

typedef struct {
  td_text text;
  struct stat folder;
} new_file;

// It goes to the folder's owner, so that a service can read what root wrote, under any umask.
static td_status write_for_owner(int fd, const void *context) {
  const new_file *file = context;
  if (!geteuid() && fchown(fd, file->folder.st_uid, file->folder.st_gid) && errno != EINVAL &&
      errno != EPERM)
    return td_fail_errno("cannot change its owner");
  TD_TRY(td_write_all(fd, file->text.data, file->text.size));
  return fsync(fd) ? td_fail_errno("cannot write") : TD_OK;
}

static td_status write_records(const char *path, int folder, const td_records *records) {
  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, "format", format_name);
  td_json_add_int(json, "version", TD_RECORDS_VERSION);
  cJSON *list = cJSON_AddArrayToObject(json, "records");
  for (size_t i = 0; i < records->list.count; i++) {
    const td_record *record = records->list.items[i];
    cJSON *item = td_json_append_object(list);
    td_json_add_string(item, "workload", record->workload);
    cJSON *knobs = cJSON_AddObjectToObject(item, "knobs");
    for (size_t j = 0; j < record->knobs.count; j++)
      td_json_add_int(knobs, record->knobs.items[j].name, record->knobs.items[j].value);
  }
  new_file file = {0};
  td_json_finish(&file.text, json, true);
  td_text_puts(&file.text, "\n");
  td_status status =
      fstat(folder, &file.folder)
          ? td_fail_errno("cannot examine the folder of %s", path)
          : td_context(td_replace_file(path, write_for_owner, &file), "writing %s", path);
  td_text_free(&file.text);
  return status;
}

static td_status merge(td_arena *arena, const char *path, int folder,
                       const td_record_change *changes, size_t count) {
  td_records records;
  TD_TRY(td_records_read(arena, path, &records));
  for (size_t i = 0; i < count; i++) {
    const td_record *record = &changes[i].record;
    if (changes[i].is_measured || !td_map_get_name(&records.by_workload, record->workload))
      td_records_set(arena, &records, record->workload, record->knobs);
  }
  return write_records(path, folder, &records);
}

// The lock is on the folder, since the file is replaced. Where there are no locks, it goes without.
td_status td_records_merge(const char *path, const td_record_change *changes, size_t count) {
  td_arena arena = {0};
  int folder = open(td_path_folder(&arena, path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  td_status status = folder < 0 ? td_fail_errno("cannot open the folder of %s", path) : TD_OK;
  if (!status) {
    while (flock(folder, LOCK_EX) && errno == EINTR) continue;
    status = merge(&arena, path, folder, changes, count);
    close(folder);
  }
  td_arena_release(&arena);
  return status;
}

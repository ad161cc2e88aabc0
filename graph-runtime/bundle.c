#include "graph-runtime/bundle.h"

#include <string.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"

typedef struct {
  char magic[8];
  uint32_t version, manifest_bytes;
  char manifest_digest[32];
} header;

static const char magic[8] = {'T', 'D', 'B', 'U', 'N', 'D', 'L', 'E'};
static const char *const kind_names[] = {
    [TD_SECTION_GRAPH] = "graph",      [TD_SECTION_WEIGHT] = "weight",
    [TD_SECTION_OBJECT] = "object",    [TD_SECTION_DEVICE_CODE] = "device_code",
    [TD_SECTION_LIBRARY] = "library",  [TD_SECTION_VALUES] = "values",
    [TD_SECTION_PICTURES] = "pictures"};

static size_t padding_after(size_t size) {
  return (size_t)td_round_up((int64_t)size, TD_ALIGNMENT) - size;
}

bool td_is_bundle(td_bytes file) { return td_bytes_start_with(file, magic, sizeof magic); }

void td_bundle_add(td_arena *arena, td_bundle *bundle, td_section_kind kind, const char *name,
                   td_bytes bytes) {
  TD_PUSH(arena, &bundle->sections,
          (td_section){kind, name, bytes, td_digest_of(bytes.data, bytes.size)});
}

const td_section *td_bundle_find(const td_bundle *bundle, td_section_kind kind, const char *name) {
  for (size_t i = 0; i < bundle->sections.count; i++) {
    const td_section *section = &bundle->sections.items[i];
    if (section->kind == kind && td_streq(section->name, name)) return section;
  }
  return NULL;
}

static bool is_shared(td_section_kind kind) {
  return kind == TD_SECTION_WEIGHT || kind == TD_SECTION_OBJECT || kind == TD_SECTION_DEVICE_CODE;
}

size_t td_bundle_program_count(const td_bundle *bundle) {
  size_t count = 0;
  for (size_t i = 0; i < bundle->sections.count; i++)
    count += bundle->sections.items[i].kind == TD_SECTION_GRAPH;
  return count;
}

td_bundle td_bundle_program(td_arena *arena, const td_bundle *bundle, size_t index) {
  td_bundle program = {bundle->target};
  for (size_t i = 0; i < bundle->sections.count; i++) {
    td_section section = bundle->sections.items[i];
    if (!is_shared(section.kind) && section.program != index) continue;
    section.program = 0;
    TD_PUSH(arena, &program.sections, section);
  }
  return program;
}

void td_bundle_add_program(td_arena *arena, td_bundle *bundle, const td_bundle *program) {
  size_t index = td_bundle_program_count(bundle);
  const td_bundle earlier = *bundle;
  for (size_t i = 0; i < program->sections.count; i++) {
    td_section section = program->sections.items[i];
    if (!is_shared(section.kind)) section.program = index;
    else if (td_bundle_find(&earlier, section.kind, section.name)) continue;
    section.name = td_arena_strdup(arena, section.name);
    TD_PUSH(arena, &bundle->sections, section);
  }
}

static td_status read_section(td_arena *arena, const cJSON *json, td_bytes body,
                              td_bundle *bundle) {
  const char *kind_name, *name, *digest;
  int64_t offset, size, program = 0;
  TD_TRY(td_json_string(json, "kind", &kind_name));
  TD_TRY(td_json_string(json, "name", &name));
  TD_TRY(td_json_int(json, "size", &size));
  size_t kind = 0;
  while (kind < TD_COUNT(kind_names) && !td_streq(kind_names[kind], kind_name)) kind++;
  if (kind == TD_COUNT(kind_names))
    return td_fail(TD_UNSUPPORTED, "a section is of the unknown kind \"%s\"", kind_name);
  if (kind == TD_SECTION_WEIGHT && cJSON_IsTrue(td_json_find(json, "elsewhere"))) {
    TD_PUSH(arena, &bundle->sections,
            (td_section){TD_SECTION_WEIGHT,
                         td_arena_strdup(arena, name),
                         {NULL, (size_t)size},
                         .is_elsewhere = true});
    return TD_OK;
  }
  TD_TRY(td_json_string(json, "digest", &digest));
  TD_TRY(td_json_int(json, "offset", &offset));
  if (td_json_find(json, "program")) TD_TRY(td_json_int(json, "program", &program));
  if (offset % TD_ALIGNMENT) return td_fail(TD_MALFORMED, "%s %s is not aligned", kind_name, name);

  td_bytes bytes;
  TD_TRY(td_take(&body, (uint64_t)offset, &bytes));
  TD_TRY(td_take(&body, (uint64_t)size, &bytes));
  td_bundle_add(arena, bundle, (td_section_kind)kind, td_arena_strdup(arena, name), bytes);
  td_section *added = &bundle->sections.items[bundle->sections.count - 1];
  added->program = (size_t)program;
  if (td_streq(added->digest.hex, digest)) return TD_OK;
  return td_fail(TD_MALFORMED, "%s %s is damaged: its digest does not match", kind_name, name);
}

static td_status read_manifest(td_arena *arena, const cJSON *manifest, td_bytes body,
                               td_bundle *bundle) {
  const cJSON *sections, *section;
  TD_TRY(td_json_string(manifest, "target", &bundle->target));
  bundle->target = td_arena_strdup(arena, bundle->target);
  TD_TRY(td_json_array(manifest, "sections", &sections));
  cJSON_ArrayForEach (section, sections) TD_TRY(read_section(arena, section, body, bundle));
  return TD_OK;
}

td_status td_bundle_parse(td_arena *arena, td_bytes file, td_bundle *out) {
  *out = (td_bundle){0};
  if (!td_is_bundle(file)) return td_fail(TD_MALFORMED, "not a bundle");
  header head;
  TD_TRY(TD_READ(&file, &head));
  if (head.version < 1 || head.version > TD_BUNDLE_VERSION)
    return td_fail(TD_UNSUPPORTED,
                   "the bundle has format version %u, and this build reads up to %d", head.version,
                   TD_BUNDLE_VERSION);
  td_bytes text, padding;
  TD_TRY(td_take(&file, head.manifest_bytes, &text));
  TD_TRY(td_take(&file, padding_after(sizeof head + text.size), &padding));
  if (memcmp(td_digest_of(text.data, text.size).hex, head.manifest_digest,
             sizeof head.manifest_digest) != 0)
    return td_fail(TD_MALFORMED, "the manifest is damaged: its digest does not match");
  cJSON *manifest;
  TD_TRY(td_json_parse(text, &manifest));
  td_status status = read_manifest(arena, manifest, file, out);
  cJSON_Delete(manifest);
  return status;
}

static void print_manifest(const td_bundle *bundle, td_text *out) {
  cJSON *manifest = cJSON_CreateObject();
  td_json_add_string(manifest, "compiler", "tensorc " TD_VERSION);
  td_json_add_string(manifest, "target", bundle->target);
  cJSON *sections = cJSON_AddArrayToObject(manifest, "sections");
  size_t offset = 0;
  for (size_t i = 0; i < bundle->sections.count; i++) {
    const td_section *section = &bundle->sections.items[i];
    cJSON *json = td_json_append_object(sections);
    td_json_add_string(json, "kind", kind_names[section->kind]);
    td_json_add_string(json, "name", section->name);
    td_json_add_int(json, "size", (int64_t)section->bytes.size);
    if (section->program) td_json_add_int(json, "program", (int64_t)section->program);
    if (section->is_elsewhere) {
      cJSON_AddTrueToObject(json, "elsewhere");
      continue;
    }
    td_json_add_int(json, "offset", (int64_t)offset);
    td_json_add_string(json, "digest", section->digest.hex);
    offset += section->bytes.size + padding_after(section->bytes.size);
  }
  td_json_finish(out, manifest, false);
}

static td_status write_bundle(int fd, const void *context) {
  static const char zeros[TD_ALIGNMENT];
  const td_bundle *bundle = context;
  td_text manifest = {0};
  print_manifest(bundle, &manifest);
  header head = {.version = TD_BUNDLE_VERSION, .manifest_bytes = (uint32_t)manifest.size};
  memcpy(head.magic, magic, sizeof magic);
  memcpy(head.manifest_digest, td_digest_of(manifest.data, manifest.size).hex,
         sizeof head.manifest_digest);
  td_status status = td_write_all(fd, &head, sizeof head);
  if (!status) status = td_write_all(fd, manifest.data, manifest.size);
  td_text_free(&manifest);
  TD_TRY(status);

  size_t previous = sizeof head + head.manifest_bytes;
  for (size_t i = 0; i < bundle->sections.count; i++) {
    if (bundle->sections.items[i].is_elsewhere) continue;
    td_bytes bytes = bundle->sections.items[i].bytes;
    TD_TRY(td_write_all(fd, zeros, padding_after(previous)));
    TD_TRY(td_write_all(fd, bytes.data, bytes.size));
    previous = bytes.size;
  }
  return TD_OK;
}

td_status td_bundle_write(const char *path, const td_bundle *bundle) {
  return td_write_file_with(path, write_bundle, bundle);
}

td_status td_bundle_serialise(td_arena *arena, const td_bundle *bundle, td_bytes *out) {
  int fd;
  TD_TRY(td_memory_file("bundle", &fd));
  td_status status = write_bundle(fd, bundle);
  if (!status) status = td_read_fd(arena, fd, out);
  close(fd);
  return status;
}

td_status td_bundle_plan(td_arena *arena, const td_bundle *bundle, td_plan *out) {
  const td_section *graph = td_bundle_find(bundle, TD_SECTION_GRAPH, TD_GRAPH_SECTION);
  if (!graph) return td_fail(TD_MALFORMED, "the bundle has no graph");
  return td_context(td_plan_parse(arena, graph->bytes, out), "the bundle's graph");
}

#include "devices/targets/kinds.h"

#include <string.h>

#include "base/memory.h"

#define TEXT(name)                                                                                 \
  { name, TD_TEXT_OPTION }
#define LIST(name)                                                                                 \
  { name, TD_LIST_OPTION }
#define NUMBER(name)                                                                               \
  { name, TD_NUMBER_OPTION }
#define DEFAULT(name, value)                                                                       \
  { name, TD_NUMBER_OPTION, .number = (value) }

// Each list ends with an empty row. A row with a value gives a default.
// clang-format off
static const td_target_option in_every_kind[] = {
    LIST("keys"), LIST("libs"), TEXT("device"), TEXT("model"), TEXT("tag"), NUMBER("from_device"),
    NUMBER("target_device_type"), {0}};

static const td_target_option llvm[] = {
    TEXT("mtriple"), TEXT("mcpu"), TEXT("mfloat-abi"), TEXT("mabi"), LIST("mattr"), LIST("cl-opt"),
    NUMBER("num-cores"), NUMBER("opt-level"), TEXT("jit"), NUMBER("fast-math"),
    NUMBER("fast-math-nnan"), NUMBER("fast-math-ninf"), NUMBER("fast-math-nsz"),
    NUMBER("fast-math-arcp"), NUMBER("fast-math-contract"), NUMBER("fast-math-reassoc"),
    NUMBER("l1-cache-bytes"), NUMBER("l2-cache-bytes"), TEXT("mtune"), TEXT("precision"), {0}};

static const td_target_option c[] = {
    TEXT("mcpu"), TEXT("march"), NUMBER("workspace-byte-alignment"),
    NUMBER("constants-byte-alignment"), {0}};

static const td_target_option cuda[] = {
    {"arch", TD_TEXT_OPTION, "sm_50"}, TEXT("mcpu"), DEFAULT("max_num_threads", 1024),
    DEFAULT("thread_warp_size", 32), NUMBER("max_threads_per_block"),
    NUMBER("max_shared_memory_per_block"), NUMBER("registers_per_block"),
    NUMBER("l2_cache_size_bytes"), NUMBER("compute_units"), TEXT("driver"), TEXT("precision"), {0}};

static const td_target_option nvptx[] = {
    TEXT("mcpu"), TEXT("mtriple"), DEFAULT("max_num_threads", 1024),
    DEFAULT("thread_warp_size", 32), {0}};

static const td_target_option rocm[] = {
    TEXT("mcpu"), TEXT("mtriple"), LIST("mattr"), DEFAULT("max_num_threads", 256),
    DEFAULT("max_threads_per_block", 256), DEFAULT("max_shared_memory_per_block", 65536),
    DEFAULT("thread_warp_size", 64), {0}};

static const td_target_option opencl[] = {
    DEFAULT("max_function_args", 128), DEFAULT("max_num_threads", 256),
    DEFAULT("max_shared_memory_per_block", 16384), DEFAULT("max_threads_per_block", 256),
    DEFAULT("texture_spatial_limit", 16384), DEFAULT("thread_warp_size", 1),
    NUMBER("compute_units"), TEXT("driver"), NUMBER("supports_float64"), {0}};

static const td_target_option metal[] = {
    DEFAULT("max_function_args", 31), DEFAULT("max_num_threads", 256),
    DEFAULT("max_shared_memory_per_block", 32768), DEFAULT("max_threads_per_block", 256),
    DEFAULT("thread_warp_size", 16), {0}};

static const td_target_option vulkan[] = {
    LIST("mattr"), DEFAULT("max_num_threads", 256), DEFAULT("max_threads_per_block", 256),
    DEFAULT("thread_warp_size", 1), DEFAULT("supports_float32", 1), DEFAULT("supports_int32", 1),
    NUMBER("supports_float16"), NUMBER("supports_float64"), NUMBER("supports_int8"),
    NUMBER("supports_int16"), NUMBER("supports_int64"), NUMBER("supports_8bit_buffer"),
    NUMBER("supports_16bit_buffer"), NUMBER("supports_storage_buffer_storage_class"),
    NUMBER("supports_push_descriptor"), NUMBER("supports_dedicated_allocation"),
    NUMBER("supports_integer_dot_product"), NUMBER("supports_cooperative_matrix"),
    NUMBER("supported_subgroup_operations"), NUMBER("max_block_size_x"), NUMBER("max_block_size_y"),
    NUMBER("max_block_size_z"), NUMBER("max_push_constants_size"),
    NUMBER("max_uniform_buffer_range"), NUMBER("max_storage_buffer_range"),
    NUMBER("max_per_stage_descriptor_storage_buffer"), NUMBER("max_shared_memory_per_block"),
    TEXT("device_type"), TEXT("device_name"), TEXT("driver_name"), NUMBER("driver_version"),
    NUMBER("vulkan_api_version"), NUMBER("max_spirv_version"), NUMBER("compute_units"),
    TEXT("driver"), TEXT("precision"), NUMBER("supports_float_controls"), NUMBER("max_loop_turns"),
    {0}};

static const td_target_option webgpu[] = {DEFAULT("max_num_threads", 256), {0}};

static const td_target_option hexagon[] = {
    TEXT("mcpu"), TEXT("mtriple"), LIST("mattr"), LIST("llvm-options"), NUMBER("num-cores"),
    NUMBER("vtcm-capacity"), {0}};

// VTA's.
static const td_target_option ext_dev[] = {TEXT("config"), TEXT("hw_ver"), TEXT("requantize"), {0}};
// clang-format on

typedef struct {
  const char *name;
  const td_target_option *options;
  const char *keys[2];
} target_kind;

static const target_kind kinds[] = {
    {"llvm", llvm, {"cpu"}},
    {"c", c, {"cpu"}},
    {"cuda", cuda, {"cuda", "gpu"}},
    {"nvptx", nvptx, {"cuda", "gpu"}},
    {"rocm", rocm, {"rocm", "gpu"}},
    {"opencl", opencl, {"opencl", "gpu"}},
    {"metal", metal, {"metal", "gpu"}},
    {"vulkan", vulkan, {"vulkan", "gpu"}},
    {"webgpu", webgpu, {"webgpu", "gpu"}},
    {"hexagon", hexagon, {"hexagon", "cpu"}},
    {"ext_dev", ext_dev},
};

static const target_kind *find_kind(const char *name) {
  for (size_t i = 0; i < TD_COUNT(kinds); i++)
    if (td_streq(kinds[i].name, name)) return &kinds[i];
  return NULL;
}

bool td_is_target_kind(const char *name) { return find_kind(name); }
bool td_is_cpu_kind(const char *name) { return td_streq(name, "llvm") || td_streq(name, "c"); }

td_status td_option_type_in(const char *kind, const char *name, td_option_type *out) {
  const td_target_option *lists[] = {find_kind(kind)->options, in_every_kind}, *nearest = lists[0];
  for (size_t i = 0; i < TD_COUNT(lists); i++)
    for (const td_target_option *option = lists[i]; option->name; option++)
      if (td_edit_distance(option->name, name) < td_edit_distance(nearest->name, name))
        nearest = option;
  *out = nearest->type;
  if (td_streq(nearest->name, name)) return TD_OK;
  return td_fail(TD_INVALID, "%s has no option -%s; the nearest is -%s", kind, name, nearest->name);
}

bool td_kind_has_option(const char *kind, const char *name) {
  td_status missing = td_option_type_in(kind, name, &(td_option_type){0});
  bool has_it = !missing;
  td_status_free(missing);
  return has_it;
}

static bool is_arm(const td_target_spec *spec) {
  const char *triple = td_spec_text(spec, "mtriple", "");
  return td_is_cpu_kind(spec->kind) &&
         (td_starts_with(triple, "arm") || td_starts_with(triple, "aarch64") ||
          td_starts_with(td_spec_text(spec, "mcpu", ""), "cortex-m"));
}

static void add_key(td_arena *arena, td_words *keys, const char *key) {
  for (size_t i = 0; key && i < keys->count; i++)
    if (td_streq(keys->items[i], key)) return;
  if (key && *key) TD_PUSH(arena, keys, key);
}

static td_words final_keys(td_arena *arena, const td_target_spec *spec) {
  td_words given = td_spec_list(spec, "keys"), keys = {0};
  for (size_t i = 0; i < given.count; i++) add_key(arena, &keys, given.items[i]);
  if (is_arm(spec)) {
    add_key(arena, &keys, "arm_cpu");
    add_key(arena, &keys, "cpu");
  }
  bool takes_own_keys = !keys.count;
  add_key(arena, &keys, td_spec_text(spec, "device", NULL));
  for (size_t i = 0; takes_own_keys && i < TD_COUNT(kinds->keys); i++)
    add_key(arena, &keys, find_kind(spec->kind)->keys[i]);
  return keys;
}

static td_status check_cuda_arch(const char *arch) {
  if (td_starts_with(arch, "sm_") && strspn(arch + strlen("sm_"), "0123456789")) return TD_OK;
  return td_fail(TD_INVALID, "-arch is \"%s\", but must be like sm_87", arch);
}

td_status td_apply_kind(td_arena *arena, td_target_spec *spec) {
  for (const td_target_option *usual = find_kind(spec->kind)->options; usual->name; usual++)
    if ((usual->text || usual->number) && !td_spec_find(spec, usual->name))
      td_spec_set(arena, spec, *usual);
  td_spec_set(arena, spec,
              (td_target_option){"keys", TD_LIST_OPTION, .items = final_keys(arena, spec)});
  return td_streq(spec->kind, "cuda") ? check_cuda_arch(td_spec_text(spec, "arch", "")) : TD_OK;
}

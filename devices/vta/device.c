#include "devices/vta/device.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/digest.h"
#include "base/memory.h"
#include "devices/address_cache.h"
#include "devices/vta/program.h"
#include "devices/vta/target.h"

// Verilated hardware is tens of times slower than a board.
enum { BOARD_TIMEOUT_SECONDS = 10, LIBRARY_TIMEOUT_SECONDS = 600 };

// A machine has one FPGA, but may have a simulator for each config.
static atomic_bool board_is_open;

typedef struct {
  td_vta_program program;
  td_vta_buffer *uops;
  char *waveform;           // the file of its last run, or NULL
  td_address_cache streams; // by the addresses of the arguments that they were linked for
} kernel;

typedef struct {
  td_vta *vta;
  td_arena arena;
  TD_LIST(uint64_t) addresses; // these three are of the last launch
  td_vta_report report;
  const char *waveform;
} vta_queue;

// Only the settings can send a stream to a board. Without them, any bundle runs in the simulator.
static td_status choose_options(const td_target *target, const td_vta_settings *given,
                                td_vta_options *out) {
  td_vta_target wanted;
  TD_TRY(td_vta_read_target(target, &wanted));
  *out = (td_vta_options){
      wanted.config,   given->strict,          given->bitstream,          given->memory,
      given->coherent, given->timeout_seconds, .library = given->library, given->waveforms};
  if (!out->timeout_seconds)
    out->timeout_seconds = given->library ? LIBRARY_TIMEOUT_SECONDS : BOARD_TIMEOUT_SECONDS;
  if (given->config || given->library) TD_TRY(td_vta_read_settings(given, &out->config));
  else if (td_vta_is_board(&wanted.config))
    return td_fail(TD_INVALID, "the code is for VTA on %s, and the config has no \"vta\" section",
                   wanted.config.platform->name);
  if (td_vta_same_isa(&out->config, &wanted.config)) return td_vta_check_compilable(&out->config);
  td_arena arena = {0};
  td_status status =
      td_fail(TD_INVALID, "the code is for the VTA %s, but this one is %s",
              td_vta_config_name(&arena, &wanted.config), td_vta_config_name(&arena, &out->config));
  td_arena_release(&arena);
  return status;
}

static td_status identify(td_arena *arena, const td_target *target,
                          const td_device_settings *settings, const char **out) {
  td_vta_options options;
  TD_TRY(choose_options(target, &settings->vta, &options));
  *out = td_arena_printf(arena, "%s%s", td_vta_config_name(arena, &options.config),
                         options.strict && !td_vta_is_board(&options.config) ? ", strict" : "");
  if (!options.library) return TD_OK;
  // A rebuilt library is another device, beside the one that the old versions still run on.
  td_digest contents;
  TD_TRY(td_digest_file(options.library, &contents));
  *out = td_arena_printf(arena, "%s, %s, %g s, %s", *out, contents.hex, options.timeout_seconds,
                         options.waveforms ? options.waveforms : "no waveforms");
  return TD_OK;
}

static td_status open_device(const td_target *target, const td_device_settings *settings,
                             void **device) {
  td_vta_options options;
  TD_TRY(choose_options(target, &settings->vta, &options));
  bool is_board = td_vta_is_board(&options.config);
  if (is_board && atomic_exchange(&board_is_open, true))
    return td_fail(TD_UNAVAILABLE,
                   "other models are using the FPGA with another config: restart to change it");
  td_vta *vta = NULL;
  td_status status = td_vta_open(&options, &vta);
  if (status && is_board) board_is_open = false;
  *device = vta;
  return status;
}

static void close_device(void *device) {
  bool is_board = td_vta_is_board(td_vta_config_of(device));
  td_vta_close(device);
  if (is_board) board_is_open = false;
}

static td_status alloc_memory(void *device, size_t bytes, const void *contents, void **memory) {
  td_vta_buffer *buffer;
  TD_TRY(td_vta_alloc(device, bytes, &buffer));
  td_status status =
      contents ? td_vta_write(device, buffer, 0, (td_bytes){contents, bytes}) : TD_OK;
  if (status) td_vta_free(device, buffer);
  else *memory = buffer;
  return status;
}

static void free_memory(void *device, void *memory) { td_vta_free(device, memory); }

static void destroy_stream(void *device, void *stream) { td_vta_stream_destroy(device, stream); }

// Not the kernel's name, which is the model's to choose, and which other models may share.
static char *name_waveform(const td_vta *vta, td_bytes code) {
  if (!td_vta_waveform_folder(vta)) return NULL;
  td_text path = {0};
  td_text_printf(&path, "%s/%.12s.vcd", td_vta_waveform_folder(vta),
                 td_digest_of(code.data, code.size).hex);
  return path.data;
}

static td_status load(void *device, td_bytes code, void **out) {
  td_vta_program program;
  void *uops = NULL;
  TD_TRY(td_vta_program_parse(code, &program));
  TD_TRY(alloc_memory(device, program.uops.size, program.uops.data, &uops));
  kernel *self = *out = td_alloc(sizeof *self);
  *self = (kernel){program, uops, name_waveform(device, code)};
  td_address_cache_init(&self->streams, TD_KEPT_WORKSPACES, destroy_stream, device);
  return TD_OK;
}

static void unload(void *device, void *loaded) {
  kernel *self = loaded;
  td_address_cache_release(&self->streams);
  td_vta_free(device, self->uops);
  free(self->waveform);
  free(self);
}

static td_status open_queue(void *device, void **out) {
  *(vta_queue *)(*out = td_alloc(sizeof(vta_queue))) = (vta_queue){device};
  return TD_OK;
}

static void close_queue(void *queue) {
  td_arena_release(&((vta_queue *)queue)->arena);
  free(queue);
}

static td_status link_stream(td_arena *arena, const vta_queue *queue, const kernel *self,
                             const td_launch *call, void **out) {
  td_vta_region *regions = TD_NEW_ARRAY(arena, td_vta_region, call->count);
  for (size_t i = 0; i < call->count; i++)
    regions[i] = (td_vta_region){queue->addresses.items[i], td_tensor_bytes(&call->tensors[i])};
  void *instructions;
  size_t bytes = self->program.instructions.size;
  td_vta_stream *stream;
  TD_TRY(td_arena_alloc_data(arena, bytes, &instructions));
  TD_TRY(td_vta_program_link(td_vta_config_of(queue->vta), &self->program, &self->uops->region,
                             call->count, regions, instructions));
  TD_TRY(td_vta_stream_create(queue->vta, (td_bytes){instructions, bytes}, &stream));
  *out = stream;
  return TD_OK;
}

static td_status launch(void *own_queue, void *loaded, const td_launch *call) {
  vta_queue *queue = own_queue;
  kernel *self = loaded;
  queue->addresses.count = 0;
  for (size_t i = 0; i < call->count; i++)
    TD_PUSH(&queue->arena, &queue->addresses,
            ((const td_vta_buffer *)call->args[i])->region.address + call->offsets[i]);
  td_address_binding *stream =
      td_address_cache_take(&self->streams, (td_bytes){(const uint8_t *)queue->addresses.items,
                                                       call->count * sizeof(uint64_t)});
  td_arena arena = {0};
  td_status status = stream->built ? TD_OK : link_stream(&arena, queue, self, call, &stream->built);
  td_arena_release(&arena);
  queue->waveform = self->waveform;
  if (!status)
    status = self->waveform ? td_vta_run_with_waveform(queue->vta, stream->built, self->waveform,
                                                       &queue->report)
                            : td_vta_run(queue->vta, stream->built, &queue->report);
  td_address_cache_put(&self->streams, stream);
  return status;
}

static td_status write_memory(void *queue, void *memory, size_t offset, const void *from,
                              size_t bytes) {
  return td_vta_write(((vta_queue *)queue)->vta, memory, offset, (td_bytes){from, bytes});
}

static td_status read_memory(void *queue, void *memory, size_t offset, void *to, size_t bytes) {
  return td_vta_read(((vta_queue *)queue)->vta, memory, offset, to, bytes);
}

static void report(void *queue, cJSON *record) {
  const td_vta_report *last = &((const vta_queue *)queue)->report;
  cJSON *counters = cJSON_AddObjectToObject(record, "counters");
  td_json_add_int(counters, "cycles", last->cycles);
  cJSON_AddNumberToObject(counters, "utilization",
                          last->cycles ? (double)last->counters.gemm_steps / (double)last->cycles
                                       : 0);
  td_json_add_int(counters, "dram_bytes", td_vta_dram_bytes(&last->counters));
  const char *waveform = ((const vta_queue *)queue)->waveform;
  if (waveform) td_json_add_string(record, "waveform", waveform);
}

// Tells what is configured, and touches no hardware.
static void describe(const td_device_settings *settings, cJSON *devices) {
  const td_vta_settings *given = &settings->vta;
  if (!given->config && !given->library) return;
  td_arena arena = {0};
  td_vta_config config;
  td_status status = td_vta_read_settings(given, &config);
  cJSON *device = td_json_append_object(devices);
  td_json_add_string(device, "kind", TD_VTA);
  if (status) {
    td_json_add_string(device, "name", td_status_message(status));
  } else {
    const char *name = td_vta_config_name(&arena, &config);
    const char *otherwise = given->library ? "Verilated hardware" : "simulator";
    td_json_add_string(device, "name",
                       td_vta_is_board(&config) ? config.platform->name : otherwise);
    td_json_add_string(device, "target", td_arena_printf(&arena, "vta -model=%s", name));
  }
  td_status_free(status);
  td_arena_release(&arena);
}

const td_driver td_vta_driver = {TD_VTA,
                                 .open = open_device,
                                 .close = close_device,
                                 .load = load,
                                 .unload = unload,
                                 .launch = launch,
                                 .alloc = alloc_memory,
                                 .free = free_memory,
                                 .write = write_memory,
                                 .read = read_memory,
                                 .identify = identify,
                                 .open_queue = open_queue,
                                 .close_queue = close_queue,
                                 .report = report,
                                 .adapt_target = td_vta_adapt_target,
                                 .describe = describe};

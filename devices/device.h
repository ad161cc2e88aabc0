// The devices of this machine, and how a kernel is launched on one (docs/formats.md).
#pragma once

#include "base/json.h"
#include "devices/cpu/thread_pool.h"
#include "devices/target.h"

#define TD_CPU "cpu"

typedef struct {
  // The inputs and then the outputs: their data, or on a device with memory of its own, the
  // allocations that hold them at `offsets`.
  void **args;
  const td_tensor *tensors; // their types and shapes
  size_t count;
  td_thread_pool *pool;
  void *scratch; // in the same memory, and like an argument at `scratch_offset` in an allocation
  const size_t *offsets;
  td_turn *turn; // NULL if the run takes no turns
  size_t scratch_offset, scratch_bytes;
  const int64_t *sizes; // what the kernel leaves to the run
  size_t size_count;
} td_launch;

typedef struct td_kernel {
  td_status (*launch)(const struct td_kernel *, const td_launch *);
  void *code, *context;
  size_t scratch_bytes; // that `launch` needs, whatever the plan says
} td_kernel;

// `code` is a td_cpu_kernel.
td_kernel td_kernel_on_cpu(void *code);

typedef struct td_driver td_driver;

// The config's `vta` section (docs/vta.md).
typedef struct {
  const char *config, *bitstream, *memory; // paths
  double timeout_seconds;                  // 0: the default
  bool coherent, strict;
  const char *config_text; // what `config` held when it was accepted; NULL has it read at each use
  const char *library, *waveforms; // paths
} td_vta_settings;

// What the user has said about devices. Zeroed, it is the default.
typedef struct {
  td_vta_settings vta;
  const td_driver *extra_driver; // is preferred to the built-in ones
  bool opens_drivers; // for a list of devices: otherwise it has only the GPUs already looked for
} td_device_settings;

// A device other than the CPU. Its driver deals in three kinds of handle:
//   a device  is opened once, and serves all programs, from any thread;
//   a module  has one program's kernels. Once they are loaded, any number of runs may launch them;
//   a queue   belongs to a workspace, and so serves one run at a time.
// A driver that has no use for modules or queues gets the device in their place.
struct td_driver {
  const char *name;
  // `target` is what a program was compiled for. Fails, and says why, if there is no such device.
  td_status (*open)(const td_target *target, const td_device_settings *, void **device);
  void (*close)(void *device);
  // Called for each node. `code` is what the back end made, and outlives the kernel.
  td_status (*load)(void *module, td_bytes code, void **kernel);
  void (*unload)(void *module, void *kernel); // optional
  td_status (*launch)(void *queue, void *kernel, const td_launch *);
  td_status (*wait)(void *queue); // optional: NULL when launch is synchronous

  // All four, or none if kernels work on the host's tensors. `contents` may be NULL. Copies follow
  // the queue's earlier launches, and are done with the host's memory when they return.
  td_status (*alloc)(void *device, size_t bytes, const void *contents, void **memory);
  void (*free)(void *device, void *memory);
  td_status (*write)(void *queue, void *memory, size_t offset, const void *from, size_t bytes);
  td_status (*read)(void *queue, void *memory, size_t offset, void *to, size_t bytes);

  // The rest is optional.
  // For a driver with several devices: a name for the one that `open` would open.
  td_status (*identify)(td_arena *, const td_target *, const td_device_settings *, const char **);
  td_status (*open_module)(void *device, const td_target *, void **module);
  void (*close_module)(void *module);
  td_status (*open_queue)(void *device, void **queue);
  void (*close_queue)(void *queue);
  // Around each run. One may end at any point, and must leave nothing on the queue.
  void (*begin_run)(void *queue, void *module);
  void (*end_run)(void *queue);

  // For a device that builds its kernels together. `link` follows the last `load`, gets what `save`
  // gave in an earlier process or nothing, and says how much scratch memory the kernels need.
  td_status (*link)(void *module, td_bytes binary, size_t *scratch_bytes);
  td_status (*save)(void *module, td_arena *, td_bytes *binary);
  // Adds "counters" or "peak_gflops" of the queue's last launch to its record in a profile.
  void (*report)(void *queue, cJSON *record);
  // Makes a target that means this device exact for the one at hand, and leaves others alone.
  // `text` is how the user wrote it, which may be "auto".
  td_status (*adapt_target)(td_arena *, const char *text, const td_device_settings *, td_target *);
  // Appends {"kind", "name", "target", ...} for each device found.
  void (*describe)(const td_device_settings *, cJSON *devices);
};

// The driver's `alloc`, with a failure that says what was asked for.
td_status td_allocate_on(const td_driver *driver, void *device, size_t bytes, const void *contents,
                         void **memory);

// The name under which a bundle keeps such a binary, among its device code.
#define TD_MODULE_SECTION "module"

td_status td_find_driver(const td_device_settings *settings, const char *name,
                         const td_driver **out);
// td_target_parse, for code that is to run on this machine.
td_status td_resolve_target(td_arena *arena, const char *text, const td_device_settings *settings,
                            td_target *out);

// A list of {"kind", "name", "target", ...}.
cJSON *td_describe_devices_with(const td_device_settings *settings);

// The GPUs that a driver has found, and the targets that describe them (docs/gpu.md).
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "devices/device.h"

typedef struct {
  const char *name, *driver;
  const char *arch;  // CUDA's
  const char *fault; // why it cannot be used, if it cannot
  bool is_real;      // as opposed to a CPU or a simulator behind a GPU's interface
  int64_t compute_units, max_threads, shared_bytes, memory_bytes;
  int64_t subgroup_threads; // 0 if the driver does not say
  td_target_spec limits;    // further options of its targets, each with the most that it may be
  void *handle;             // the driver's own
} td_gpu;

// One for each driver. It is filled when it is first needed, and then lasts as the process does.
// Until it has a device, each need is another try.
typedef struct td_gpu_inventory {
  const char *kind;
  td_status (*probe)(struct td_gpu_inventory *);
  bool (*may_find_real_gpu)(void); // optional: spares the probe where it is costly
  pthread_mutex_t lock;
  atomic_bool is_probed;
  td_arena arena;
  TD_LIST(td_gpu) devices;
  const char *_Atomic fault; // why there are none
  void *library;
  atomic_bool is_installed;
  atomic_bool is_missed; // a model would have taken a device that was not there
  int64_t probed_ns;
  int64_t rests_until_ns;   // the driver is left alone until then
  const char *_Atomic loss; // the error that this process cannot recover from, if one came
} td_gpu_inventory;

// Merely asking a CPU's driver for its devices costs 60 MB and some threads, which this can spare.
bool td_has_gpu_node(void);

// The one that -from_device names, or else the best.
td_status td_choose_gpu(td_gpu_inventory *inventory, const td_target *target, const td_gpu **out);
// Whether a binary that was built for the target suits this device and its driver.
bool td_target_names_gpu(const td_target *target, const td_gpu *gpu);

// Probes again if a device was missed, and returns true once when there is one.
bool td_gpu_has_returned(td_gpu_inventory *inventory);
// Takes over a failure after which the driver is of no more use to this process, and gives one that
// tells a client to try again.
td_status td_gpu_lose(td_gpu_inventory *inventory, td_status failure);
// `alarm` is called, on any thread, when a device is missed or lost.
void td_gpu_report_trouble_to(void (*alarm)(void *context), void *context);

// For a td_driver's entries of these names.
td_status td_gpu_identify(td_gpu_inventory *inventory, td_arena *arena, const td_target *target,
                          const char **out);
td_status td_gpu_adapt_target(td_gpu_inventory *inventory, td_arena *arena, const char *text,
                              td_target *target);
void td_gpu_describe(td_gpu_inventory *inventory, const td_device_settings *settings,
                     cJSON *devices);

// A function of a driver's library, and where its address goes.
typedef struct {
  const char *name;
  size_t offset;
  bool is_optional;
} td_imported_function;
// Opens the first of `libraries` that exists. Both lists end with NULL.
td_status td_import_driver(td_gpu_inventory *inventory, const char *const *libraries,
                           const td_imported_function *functions, void *table);
// For a driver that failed to start. It would remember that for as long as it stays loaded.
void td_unload_driver(td_gpu_inventory *inventory);

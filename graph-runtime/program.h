// A plan, with its kernels loaded and its weights in place. Nothing in a program changes once it is
// made, so any number of threads may run it at once (run.h).
#pragma once

#include "graph-runtime/device_set.h"
#include "graph-runtime/epochs.h"
#include "graph-runtime/settling.h"

// Where a program gets its weights and code.
typedef struct {
  void *context;
  // False if there is no such weight, which makes the node an input. The data must be aligned.
  bool (*find_weight)(void *context, const char *name, td_bytes *out);
  td_status (*find_kernel)(void *context, const td_plan_node *node, td_kernel *out);
  // For nodes that are not on the CPU.
  td_status (*find_device_code)(void *context, const char *function, td_bytes *out);
  void (*release)(void *context); // optional: the program needs none of them any more
} td_resolver;

// Where it is to run. Zeroed, that is on the usual devices, which it shares with no other program.
typedef struct {
  td_device_set *devices; // must outlive the program
  td_device_settings settings;
} td_program_options;

// What a program has on one device.
typedef struct {
  td_device *device;
  void *module; // the driver's
  TD_LIST(td_device_weight *) weights;
  size_t scratch_bytes; // the start of the workspace, which its kernels use one after another
  td_reservation workspace;
} td_program_part;

enum { TD_MAX_PARTS = 4 };

typedef struct td_program {
  td_arena arena;
  td_plan plan;
  // In the order that a run takes them. They have TD_FREE_DIM for what a run decides, except
  // that for a length of version 1 only the declared outputs do (heads.h).
  td_tensors inputs, outputs, declared_outputs;
  // For each output, the input that it only adds rows to, or SIZE_MAX. A run may be given the same
  // memory for both.
  size_t *appended_inputs;
  td_steps steps;
  td_epochs epochs;
  td_settlement settlement; // only of a plan with formulas

  // The CPU's part comes first. A storage's memory has the number of its part.
  td_program_part parts[TD_MAX_PARTS];
  size_t part_count;
  td_storages storages;
  TD_LIST(void *) weights; // by port: an address on the host, or a driver's allocation
  size_t workspace_bytes;  // of tensors and scratch on the host; a step's arguments follow them
  size_t thread_scratch_bytes, most_arguments, most_sizes;

  td_resolver resolver;
  td_device_set *devices;
  // Its loader fills these in.
  const char *target;
  const char *device_error; // why the device that was asked for runs none of it; usually NULL
  bool stands_in;           // for a device that may yet run programs for fixed shapes
  double compile_seconds;   // of a general program; 0 if that is not known
} td_program;

// Whether or not it succeeds, it takes over the resolver, and `arena`, which holds the plan. Only a
// plan that names devices needs a target.
td_status td_program_create(td_arena *arena, const td_plan *plan, const td_resolver *resolver,
                            const td_target *target, const td_program_options *options,
                            td_program **out);
// Its runs must have ended. NULL is allowed.
void td_program_free(td_program *program);

// Whether an input has a free dimension.
bool td_program_is_general(const td_program *program);
// Says quickly whether the program runs on inputs of these shapes. TD_UNSUPPORTED means that it
// does not though another program for the model may, and any other failure that none will.
// `outputs` may be NULL. They get their shapes, with TD_FREE_DIM where the data decides.
td_status td_program_check_shapes(const td_program *program, const td_tensor *inputs,
                                  td_tensor *outputs);
// The first half of that: the ranks, and the dimensions that are not free.
td_status td_program_check_extents(const td_program *program, const td_tensor *inputs);

// The memory that the part's kernels work on: its own, or TD_HOST.
size_t td_memory_of_part(const td_program *program, size_t part);
// Adds "kernels", how many nodes run on each device, and "fallbacks", the nodes that the target's
// device left to the CPU: [{"node", "reason"}].
void td_program_add_placement(const td_program *program, cJSON *object);

// What the compiler's shaders expect of the driver (docs/vulkan.md). Bundles depend on it.
#pragma once

// Each launch is a module of its own, whose entry point has this name.
#define TD_VULKAN_ENTRY "main"

// Binding 0 is a uniform buffer of 32-bit parameters. The others are storage buffers.
enum { TD_PARAMETER_BINDING };
enum {
  TD_FIRST_BLOCK_PARAMETER,     // for x, y and z, since a grid may be dispatched in pieces
  TD_PROBE_TURNS_PARAMETER = 3, // of a last loop, which shows whether loops still run to their end
  TD_OFFSET_PARAMETERS, // in bytes within their bindings: the tensors', then the scratch memory's
  // The size arguments follow.
};

// Offsets are multiples of this, and a shader may read up to the next one.
enum { TD_VULKAN_ALIGNMENT = 16 };

// What every device has.
enum { TD_VULKAN_LEAST_BINDINGS = 4, TD_VULKAN_LEAST_RANGE = 1 << 27 };
// lavapipe ends all loops once a thread has made 65,535 turns in them, and says nothing.
enum { TD_VULKAN_SAFE_TURNS = 65000 };

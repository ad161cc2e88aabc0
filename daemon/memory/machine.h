#pragma once

#include <stddef.h>

// The machine's memory, or the lowest limit of this process's cgroup and those above it. `root` is
// the folder that has proc and sys.
size_t td_machine_memory(const char *root);

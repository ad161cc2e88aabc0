// From the numbers by which a core identifies itself, to its family in devices/targets/machine.c.
// The result is one name for the whole family, as -mtune takes it, or NULL for an unknown core.
#pragma once

#include <sched.h>

// By CPUID: the vendor of leaf 0, and EAX of leaf 1.
const char *td_x86_family(const char *vendor, unsigned signature);
// By the fields of MIDR in a file like /proc/cpuinfo. Of several families among `cpus`, it is the
// one with the most cores, or of those the largest.
const char *td_arm_family(const char *path, const cpu_set_t *cpus);

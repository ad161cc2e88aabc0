// What processor this is.
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
  const char *name; // as its maker calls it
  const char *triple, *llvm_cpu;
  const char *family; // of the fast cores, as -mtune takes it; NULL if unknown
  char features[512];
  int l1_bytes, l2_bytes; // a fast core's share; 0 if unknown
  cpu_set_t fast_cpus;    // among those that this process may use
  int threads;            // their physical cores, or fewer under a container's CPU quota
} td_cpu_info;

const td_cpu_info *td_cpu_detect(void);

// By LLVM's name. False for a feature that is not detectable.
bool td_cpu_has(const char *feature);
// NULL past the last.
const char *td_detectable_feature(size_t index);

// These two read the files that Linux keeps under `sys`, which is "/sys" outside tests.
// Leaves out the little cores of a processor that has several kinds.
cpu_set_t td_fast_cpus(const char *sys, const cpu_set_t *allowed);
// How many cores' worth of time the process's container gets, rounded up; 0 if there is no limit.
int td_cpu_quota(const char *sys);

#pragma once

#include <pthread.h>
#include <stdbool.h>

// As pthread_create, with a stack that is the same under every C library. On failure it sets errno.
bool td_start_thread(pthread_t *thread, void *(*run)(void *), void *context);
// For a thread that computes for long: lets others that have just woken have its core sooner.
void td_thread_defer_to_wakers(void);

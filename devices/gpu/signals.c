#include "devices/gpu/signals.h"

#include <pthread.h>

static pthread_mutex_t signal_lock = PTHREAD_MUTEX_INITIALIZER;

void td_save_signal_handlers(td_signal_handlers *saved) {
  pthread_mutex_lock(&signal_lock);
  for (int i = 1; i <= SIGSYS; i++) sigaction(i, NULL, &saved->actions[i]);
}

void td_restore_signal_handlers(const td_signal_handlers *saved) {
  for (int i = 1; i <= SIGSYS; i++) {
    struct sigaction now;
    if (!sigaction(i, NULL, &now) && now.sa_handler != saved->actions[i].sa_handler)
      sigaction(i, &saved->actions[i], NULL);
  }
  pthread_mutex_unlock(&signal_lock);
}

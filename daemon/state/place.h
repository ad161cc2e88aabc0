// A daemon's own folder, which it locks for as long as it runs. A daemon is known by the path of
// its config, since that is all there is to go by when the config is broken.
#pragma once

#include "daemon/settings.h"

typedef struct {
  const char *folder; // NULL with --state-dir off
  int lock;
  bool is_new;       // td_place_sign has never been called on it
  bool is_adopted;   // from a daemon whose config is gone, which is likely this one before a move
  const char *owner; // the text of its signature
} td_place;

// `config` is NULL if the daemon cannot start with its own. Then no place is made.
td_status td_place_open(td_place *place, td_arena *arena, const td_arguments *arguments,
                        const td_config *config);
// Notes whose it is.
td_status td_place_sign(const td_place *place);
// For a daemon that is stopping. From then on, its successor waits for the place.
void td_place_give_notice(const td_place *place);
void td_place_close(td_place *place);

// systemd's StateDirectory, or NULL.
const char *td_service_state_folder(td_arena *arena);
// Symbolic links stay as they are, since an update may swap them.
const char *td_absolute_path(td_arena *arena, const char *path);

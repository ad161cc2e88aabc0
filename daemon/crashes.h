// Remembers which model was running when the daemon crashed, so that a model which crashes it twice
// in a row can be set aside. A model's record is a file with a line for each crash.
#pragma once

#include "base/arena.h"
#include "base/digest.h"
#include "devices/lane.h"

// Handles the signals of a crash. Call it before other handlers of them are installed.
void td_crashes_start(void);

// The path of the record for these files under this name, or NULL without a cache folder.
const char *td_crash_record(td_arena *arena, const char *cache_folder, const char *model,
                            td_digest files);
// Fails, with the reason and the remedy, if the model is to be set aside.
td_status td_crash_record_check(const char *record);
void td_crash_record_clear(const char *record);

// A crash of this thread counts against the record, until NULL is given.
void td_blame_loading(const char *record);
// The same, and also for threads that have no record of their own, since kernels run on many. With
// a turn, that is renewed each time that it gets a lane.
void td_blame_running(const char *record, td_turn *turn);

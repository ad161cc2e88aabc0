// A push or a rollback covers what the config says. These tell whether that has changed since.
// They read the files.
#pragma once

#include "base/command_line.h"
#include "daemon/state/record.h"

// The files that the config names for a model, and those of them that no compiler reads.
td_words td_configured_files(td_arena *arena, const td_model_config *config);
td_words td_side_files(td_arena *arena, const td_model_config *config);

// The entry as it is now. The record knows which other files the model reads.
td_snapshot td_cover_snapshot(td_arena *arena, const td_record *record,
                              const td_model_config *config);
// Whether the entry or any of its files has changed.
bool td_cover_is_outdated(const td_record *record, const td_model_config *config);
// The path of a changed file that a bundle replaces, or NULL.
const char *td_cover_hidden_change(const td_record *record, const td_model_config *config);

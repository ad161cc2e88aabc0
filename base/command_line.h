// Command lines, from one table that also yields --help. Every program gets --help and --version.
#pragma once

#include <stdbool.h>
#include <stdnoreturn.h>

#include "base/arena.h"

enum { TD_EXIT_DONE, TD_EXIT_FAILED, TD_EXIT_USAGE };

typedef TD_LIST(const char *) td_words;
bool td_words_have(const td_words *words, const char *word);

// Exactly one of `flag`, `value` and `values` is set.
typedef struct {
  const char *name;     // with its dashes
  const char *argument; // its name in the help
  const char *help;
  bool *flag;
  const char **value;
  td_words *values; // for an option that can be repeated
} td_option;

typedef struct {
  const char *usage; // printed above the options
  const td_option *options;
  size_t option_count;
} td_command_line;

// Returns the words that are not options. Exits after --help, --version or wrong usage.
td_words td_parse_command_line(td_arena *arena, const td_command_line *line, int argc, char **argv);
noreturn void td_exit_usage(const char *format, ...) TD_PRINTF(1, 2);
// Reports and frees a failure, and gives the exit status.
int td_exit_status(td_status status);

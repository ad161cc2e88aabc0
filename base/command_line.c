#include "base/command_line.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

enum { HELP_COLUMN = 26 };

bool td_words_have(const td_words *words, const char *word) {
  for (size_t i = 0; i < words->count; i++)
    if (strcmp(words->items[i], word) == 0) return true;
  return false;
}

noreturn void td_exit_usage(const char *format, ...) {
  va_list args;
  va_start(args, format);
  td_log_status(TD_LOG_ERROR, td_vfail(TD_INVALID, format, args));
  va_end(args);
  fprintf(stderr, "Try '%s --help'.\n", td_program_name);
  exit(TD_EXIT_USAGE);
}

int td_exit_status(td_status status) {
  if (!status && fflush(stdout)) status = td_fail_errno("cannot write the output");
  int code = status ? TD_EXIT_FAILED : TD_EXIT_DONE;
  td_log_status(TD_LOG_ERROR, status);
  return code;
}

static void print_option(const char *name, const char *argument, const char *help) {
  int width = printf("  %s %s", name, argument ? argument : "");
  printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", help);
}

static noreturn void print_help(const td_command_line *line) {
  printf("%s\nOptions:\n", line->usage);
  for (size_t i = 0; i < line->option_count; i++)
    print_option(line->options[i].name, line->options[i].argument, line->options[i].help);
  print_option("--help", NULL, "print this text");
  print_option("--version", NULL, "print the version");
  exit(TD_EXIT_DONE);
}

static const td_option *find_option(const td_command_line *line, const char *name) {
  if (td_streq(name, "--help") || td_streq(name, "-h")) print_help(line);
  if (td_streq(name, "--version")) {
    printf("%s %s\n", td_program_name, TD_VERSION);
    exit(TD_EXIT_DONE);
  }
  for (size_t i = 0; i < line->option_count; i++)
    if (td_streq(line->options[i].name, name)) return &line->options[i];
  td_exit_usage("unknown option %s", name);
}

td_words td_parse_command_line(td_arena *arena, const td_command_line *line, int argc,
                               char **argv) {
  td_words words = {0};
  bool options_ended = false;
  if (argc) td_program_name = td_path_name(argv[0]);
  for (int i = 1; i < argc; i++) {
    if (options_ended || argv[i][0] != '-' || !argv[i][1]) {
      TD_PUSH(arena, &words, argv[i]);
      continue;
    }
    options_ended = td_streq(argv[i], "--");
    if (options_ended) continue;

    size_t length = strcspn(argv[i], "=");
    const td_option *option = find_option(line, td_arena_strndup(arena, argv[i], length));
    const char *value = argv[i][length] ? argv[i] + length + 1 : NULL;
    if (option->flag) {
      if (value) td_exit_usage("%s takes no value", option->name);
      *option->flag = true;
      continue;
    }
    if (!value && ++i == argc) td_exit_usage("%s needs %s", option->name, option->argument);
    if (!value) value = argv[i];
    if (option->values) TD_PUSH(arena, option->values, value);
    else *option->value = value;
  }
  return words;
}

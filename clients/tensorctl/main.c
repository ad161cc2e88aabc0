// tensorctl: talks to a running tensord.
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "clients/tensorctl/commands.h"

enum { MAX_CLIENTS = 1024 };

static const char usage[] =
    "Usage: tensorctl [OPTION...] COMMAND\n"
    "Talks to a running tensord.\n"
    "\n"
    "Commands:\n"
    "  infer NAME [INPUT=]FILE.npy...       run a model; unnamed files go to its inputs in order\n"
    "  infer NAME PICTURE                   what a model with a task finds in a JPEG or PNG\n"
    "  status [NAME]                        the state of every model, or all about one\n"
    "  describe NAME                        a model's inputs and outputs\n"
    "  load NAME                            read a model's files again, and wait for the outcome\n"
    "  unload NAME                          stop serving a model until it is loaded\n"
    "  devices                              what models can run on\n"
    "  reload                               reread the config, and wait for the outcome\n"
    "  bench NAME [[INPUT=]FILE.npy...]     measure throughput and latency\n"
    "  profile NAME [[INPUT=]FILE.npy...]   time each kernel\n"
    "  push NAME BUNDLE                     add or replace a model\n"
    "  unpush NAME                          remove a model that was pushed\n"
    "  rollback NAME                        serve the version before, until the next change or "
    "push\n";

static const struct command {
  const char *name;
  td_status (*run)(td_invocation *);
  size_t min_words, max_words;
  const char *needs;
  const char *options; // of those that not every command takes, each followed by a space
} commands[] = {
    {"infer", td_command_infer, 1, SIZE_MAX, "a model's name", "-o --top "},
    {"status", td_command_status, 0, 1},
    {"describe", td_command_describe, 1, 1, "a model's name"},
    {"load", td_command_load, 1, 1, "a model's name"},
    {"unload", td_command_unload, 1, 1, "a model's name"},
    {"devices", td_command_devices},
    {"reload", td_command_reload},
    {"bench", td_command_bench, 1, SIZE_MAX, "a model's name",
     "--shape --clients --seconds --requests --shared-memory "},
    {"profile", td_command_profile, 1, SIZE_MAX, "a model's name", "--shape --top --trace "},
    {"push", td_command_push, 2, 2, "a model's name and a bundle"},
    {"unpush", td_command_unpush, 1, 1, "a model's name"},
    {"rollback", td_command_rollback, 1, 1, "a model's name"},
};

static const struct command *find_command(td_words words) {
  if (!words.count) td_exit_usage("give a command");
  for (const struct command *each = commands; each < commands + TD_COUNT(commands); each++) {
    if (!td_streq(each->name, words.items[0])) continue;
    if (words.count - 1 < each->min_words) td_exit_usage("%s needs %s", each->name, each->needs);
    if (words.count - 1 > each->max_words) td_exit_usage("too many arguments for %s", each->name);
    return each;
  }
  td_exit_usage("unknown command \"%s\"", words.items[0]);
}

static bool takes(td_arena *arena, const struct command *command, const td_option *option) {
  return command->options && strstr(command->options, td_arena_printf(arena, "%s ", option->name));
}

static void refuse_other_commands_option(td_arena *arena, const struct command *command,
                                         const td_option *option) {
  bool is_given = option->flag     ? *option->flag
                  : option->values ? option->values->count > 0
                                   : *option->value != NULL;
  if (!is_given || takes(arena, command, option)) return;
  for (size_t i = 0; i < TD_COUNT(commands); i++)
    if (takes(arena, &commands[i], option))
      td_exit_usage("%s is for %s, not %s", option->name, commands[i].name, command->name);
}

// These two give 0 for an option that was left out.
static int64_t count_from(const char *name, const char *text, int most) {
  int64_t count = 0;
  if (text && (!td_parse_int(text, &count) || count < 1 || count > most))
    td_exit_usage("%s must be from 1 to %d", name, most);
  return count;
}

static double seconds_from(const char *name, const char *text) {
  double seconds = 0;
  if (text && (!td_parse_real(text, &seconds) || !(seconds > 0 && seconds < INT_MAX)))
    td_exit_usage("%s must be a number of seconds above 0", name);
  return seconds;
}

static td_status read_token(td_arena *arena, const char *path, const char **out) {
  static const char blanks[] = " \t\r\n";
  td_bytes file;
  TD_TRY(td_read_file(arena, path, &file));
  const char *start = (const char *)td_skip_bom(file).data;
  size_t length = strlen(start += strspn(start, blanks));
  while (length && strchr(blanks, start[length - 1])) length--;
  *out = td_arena_strndup(arena, start, length);
  return length ? TD_OK : td_fail(TD_INVALID, "%s holds no token", path);
}

static td_status run(td_invocation *self, const struct command *command, const char *token_file) {
  if (token_file) TD_TRY(read_token(&self->arena, token_file, &self->connection.token));
  self->client = tensord_open(&self->connection);
  return command->run(self);
}

int main(int argc, char **argv) {
  td_invocation self = {0};
  struct {
    const char *token_file, *timeout, *top, *clients, *seconds, *requests;
  } given = {0};
  const td_option options[] = {
      {"--socket", "PATH", "the daemon's Unix socket (default: this user's, then the system's)",
       .value = &self.connection.socket},
      {"--url", "URL", "the daemon's TCP address, such as http://127.0.0.1:8000",
       .value = &self.connection.url},
      {"--token-file", "FILE", "holds the token for --url (default: $TENSORD_TOKEN)",
       .value = &given.token_file},
      {"--timeout", "SECONDS", "give up on a daemon that is silent for so long",
       .value = &given.timeout},
      {"--json", NULL, "print JSON", .flag = &self.json},
      {"-o", "DIR", "infer: write each output to DIR/NAME.npy; with a picture, a marked .png",
       .value = &self.output_folder},
      {"--top", "K", "infer: the K largest elements, with labels; profile: the K slowest kernels",
       .value = &given.top},
      {"--shape", "INPUT=SHAPE", "bench, profile: for an input with no file, as in x=1x3x224x224",
       .values = &self.shapes},
      {"--clients", "N", "bench: connections, each with one request at a time (default: 1)",
       .value = &given.clients},
      {"--seconds", "SECONDS", "bench: how long to run (default: 3)", .value = &given.seconds},
      {"--requests", "N", "bench: stop after so many requests", .value = &given.requests},
      {"--shared-memory", NULL, "bench: keep the tensors in shared memory",
       .flag = &self.shared_memory},
      {"--trace", "FILE", "profile: also write a trace that Perfetto opens", .value = &self.trace},
  };
  td_words words = td_parse_command_line(
      &self.arena, &(td_command_line){usage, options, TD_COUNT(options)}, argc, argv);
  const struct command *command = find_command(words);
  for (size_t i = 0; i < TD_COUNT(options); i++)
    refuse_other_commands_option(&self.arena, command, &options[i]);
  if (self.connection.socket && self.connection.url)
    td_exit_usage("give --socket or --url, not both");
  self.words = (td_words){words.items + 1, words.count - 1};
  self.connection.timeout_seconds = seconds_from("--timeout", given.timeout);
  self.top = count_from("--top", given.top, INT_MAX);
  self.clients = count_from("--clients", given.clients, MAX_CLIENTS);
  self.seconds = seconds_from("--seconds", given.seconds);
  self.requests = count_from("--requests", given.requests, INT_MAX);

  td_status status = run(&self, command, given.token_file);
  tensord_close(self.client);
  td_arena_release(&self.arena);
  return td_exit_status(status);
}

#include "config/config.h"

#include "base/text.h"
#include "tests/unit/support/suite.h"

static td_status parse_bytes(td_bytes text, td_config *out) {
  *out = td_config_defaults();
  TD_TRY(td_config_parse(td_test_arena(), text, "/etc/tensord", out));
  return td_config_finish(td_test_arena(), out);
}

static td_config parsed(const char *text) {
  td_config config;
  ck_assert_ok(parse_bytes(td_bytes_of(text), &config));
  return config;
}

static const char full[] = "listen: {http: off, socket: \"@tensord\", token_file: token}\n"
                           "cache: {dir: ../cache, max_size: 512MB}\n"
                           "models:\n"
                           "  first: &common\n"
                           "    path: a.onnx\n"
                           "    fallback: no\n"
                           "    shapes: [{x: [1, 3]}]\n"
                           "    check: {inputs: {x: x.npy}, outputs: {y: /data/y.npy}}\n"
                           "  second:\n"
                           "    <<: *common\n"
                           "    path: b.onnx\n"
                           "    state: {h: h_next}\n"
                           "    idle_unload: 10m\n";

static void assert_is_full(const td_config *config) {
  ck_assert_ptr_null(config->http);
  ck_assert_str_eq(config->socket, "@tensord");
  ck_assert_str_eq(config->token_file, "/etc/tensord/token");
  ck_assert_int_eq(config->cache_bytes, 512 << 20);
  ck_assert_uint_eq(config->models.count, 2);
  const td_model_config *second = &config->models.items[1];
  ck_assert_str_eq(second->path, "/etc/tensord/b.onnx");
  ck_assert(!second->fallback);
  ck_assert(td_shape_equal(&second->shapes.items[0].items[0].shape, &TD_SHAPE(1, 3)));
  ck_assert_str_eq(second->check.outputs.items[0].value, "/data/y.npy");
  ck_assert_str_eq(second->state.items[0].value, "h_next");
  ck_assert_double_eq(second->idle_unload_seconds, 600);
}

static const struct saving {
  const char *mark, *line_end;
  int unit_bytes, low_byte;
} savings[] = {
    {"", "\n", 1},      {"\xef\xbb\xbf", "\r\n", 1}, {"", "\r", 1},
    {"", "  \n\n", 1},  {"\xff\xfe", "\r\n", 2, 0},  {"\xfe\xff", "\n", 2, 1},
    {"", "\r\n", 2, 0},
};

static td_bytes saved_as(const struct saving *how, const char *text) {
  td_text out = {0};
  td_text_puts(&out, how->mark);
  for (; *text; text++) {
    for (const char *at = *text == '\n' ? how->line_end : (char[]){*text, '\0'}; *at; at++) {
      char unit[2] = {0};
      unit[how->low_byte] = *at;
      td_text_append(&out, unit, (size_t)how->unit_bytes);
    }
  }
  return (td_bytes){td_arena_adopt(td_test_arena(), out.data), out.size};
}

START_TEST(every_way_of_saving_gives_the_same) {
  td_config config;
  ck_assert_ok(parse_bytes(saved_as(&savings[_i], full), &config));
  assert_is_full(&config);
  ck_assert_fails(parse_bytes(saved_as(&savings[_i], "models:\n\ta: {}\n"), &config), "a tab");
}
END_TEST

static const struct {
  const char *text;
  int64_t bytes;
} sizes[] = {{"512MB", 512 << 20}, {"512MiB", 512 << 20}, {"512 mb", 512 << 20},
             {"512Mi", 512 << 20}, {"0.5G", 512 << 20},   {"4096", 4096}};

START_TEST(sizes_are_read) {
  const char *text = td_arena_printf(td_test_arena(), "cache: {max_size: %s}", sizes[_i].text);
  ck_assert_int_eq(parsed(text).cache_bytes, sizes[_i].bytes);
}
END_TEST

static const struct {
  const char *text;
  double seconds;
} durations[] = {
    {"250ms", 0.25}, {"1.5s", 1.5}, {"10 min", 600}, {"1h30m", 5400}, {"1d 1s", 86401}};

START_TEST(durations_are_read) {
  const char *text =
      td_arena_printf(td_test_arena(), "limits: {request_timeout: %s}", durations[_i].text);
  ck_assert_double_eq(parsed(text).limits.request_seconds, durations[_i].seconds);
}
END_TEST

static const struct {
  const char *text, *cause;
} mistakes[] = {
    {"threads: 1\nthreads: 2", "line 2: the key \"threads\" is already on line 1"},
    {"limits:\n  max_qeue: 1", "line 2: unknown key \"max_qeue\"; did you mean \"max_queue\"?"},
    {"models:\n  a:\n    path: a\n    check: {output: {}}", "line 4: unknown key \"output\""},
    {"limits:\n  request_timeout: 30", "line 2: request_timeout: \"30\" is not a duration"},
    {"cache:\n  max_size: 1,5GB", "line 2: max_size: \"1,5GB\" is not a size"},
    {"threads: 0", "at least 1"},
    {"listen: {http: 8000}", "not an address"},
    {"listen: {http: \"0.0.0.0:8000\"}", "needs listen.token_file or listen.allow_anonymous"},
    {"listen: {http: off, socket: off}", "both off"},
    {"limits: {max_request: 2G, max_buffered: 1G}", "max_buffered is less"},
    {"models: {a/b: {path: a}}", "cannot be named \"a/b\""},
    {"models: {..: {path: a}}", "cannot be named"},
    {"models: {a: {path: a, precision: int8}}", "not fp32, fp16 or half"},
    {"models: {a: {path: a, check: {inputs: {x: x.npy}}}}", "needs outputs"},
    {"models: {a: {path: a, state: [h]}}", "{INPUT: OUTPUT}"},
    {"models: {a: {path: a, batch: {max_wait: 2}}}", "max_wait: \"2\" is not a duration"},
    {"models: {a: {path: a, batch: 8}}", "expected keys such as \"max_size"},
    {"models: &a {a: *a}", "no anchor &a"},
    {"threads: 1\n---\nthreads: 2", "line 2: a second document"},
    {"threads: 1\nlisten:\xc2\xa0{}", "line 2 has a no-break space"},
    {"```yaml\nthreads: 1\n```", "Markdown fence"},
    {"listen:\n  socket: @name", "line 2: malformed YAML: a value that starts with @ needs quotes"},
    {"# nothing", "the file is empty"},
};

START_TEST(mistakes_are_named) {
  td_config config;
  ck_assert_fails(parse_bytes(td_bytes_of(mistakes[_i].text), &config), mistakes[_i].cause);
}
END_TEST

static const struct {
  const char *setting;
  bool makes_a_version;
} changes[] = {{"priority: 3", false},    {"idle_unload: 1s", false},
               {"target: auto", false},   {"params: p", true},
               {"library: l", true},      {"labels: l", true},
               {"target: cpu", true},     {"fallback: false", true},
               {"precision: fp16", true}, {"shapes: [{x: [1]}]", true},
               {"state: {a: b}", true},   {"check: {outputs: {y: y}}", true},
               {"batch: off", false},     {"batch: {max_wait: 0ms}", true}};

START_TEST(only_some_changes_make_a_new_version) {
  const char *text = td_arena_printf(td_test_arena(), "models: {a: {path: a}, b: {path: a, %s}}",
                                     changes[_i].setting);
  const td_model_config *models = parsed(text).models.items;
  ck_assert(td_digest_equal(td_model_config_digest(&models[0]),
                            td_model_config_digest(&models[1])) != changes[_i].makes_a_version);
}
END_TEST

TD_SUITE("config") {
  TD_TEST_EACH(every_way_of_saving_gives_the_same, TD_COUNT(savings));
  TD_TEST_EACH(sizes_are_read, TD_COUNT(sizes));
  TD_TEST_EACH(durations_are_read, TD_COUNT(durations));
  TD_TEST_EACH(mistakes_are_named, TD_COUNT(mistakes));
  TD_TEST_EACH(only_some_changes_make_a_new_version, TD_COUNT(changes));
}

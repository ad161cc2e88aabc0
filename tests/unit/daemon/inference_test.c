// A stateful model served with no socket: the tests are the transport.
#include "daemon/inference/inference.h"

#include "base/clock.h"
#include "base/file.h"
#include "tests/unit/support/adder.h"
#include "tests/unit/support/suite.h"

typedef struct {
  struct event_base *base;
  td_engine engine;
  td_watcher *watcher;
  td_model *model;
} server;

// One request, and what came of it.
typedef struct {
  const char *sequence;
  float x;
  bool starts, ends;

  bool is_answered;
  float total;
  td_status failure;
  td_inference *inference;
  td_arena arena;
} question;

static td_status decode(void *context, td_turn *turn, td_inference_request *out) {
  (void)turn;
  question *self = context;
  *out = (td_inference_request){
      .sequence_id = self->sequence, .starts_sequence = self->starts, .ends_sequence = self->ends};
  TD_PUSH(&self->arena, &out->inputs, (td_given_input){{"x", TD_F32, TD_SHAPE(1), &self->x}});
  return TD_OK;
}

static td_status make_room(void *context, size_t bytes) {
  (void)context;
  ck_assert_uint_eq(bytes, sizeof(float));
  return TD_OK;
}

// So that it passes through the codec's thread.
static int64_t encoding_cost(const td_inference_result *result) {
  (void)result;
  return INT32_MAX;
}

static td_status encode(void *context, td_turn *turn, const td_inference_result *result) {
  ck_assert_ptr_nonnull(turn);
  ((question *)context)->total = *(const float *)result->outputs->data;
  return TD_OK;
}

static void reply(void *context, td_status failure, cJSON *profile) {
  question *self = context;
  ck_assert(!self->is_answered && !profile);
  self->is_answered = true;
  self->failure = failure;
  td_arena_release(&self->arena);
}

static void send_question(const server *to, question *self) {
  static const td_transport transport = {decode, make_room, encoding_cost, encode, reply};
  self->inference = td_inference_create(
      &(td_inference_call){&transport, self, &self->arena, to->model, .received_ns = td_now_ns()});
  td_inference_start(self->inference);
}

static td_status await_reply(const server *from, const question *self) {
  while (!self->is_answered) event_base_loop(from->base, EVLOOP_ONCE);
  return self->failure;
}

static float total_after(const server *self, question asked) {
  send_question(self, &asked);
  ck_assert_ok(await_reply(self, &asked));
  return asked.total;
}

// The model adds x to its state, and gives the total. As a bundle, it needs no compiler.
static const char *write_config(void) {
  td_arena *arena = td_test_arena();
  td_write_adder_bundle(td_path_join(arena, td_test_folder(), "adder.bundle"));
  const char *path = td_path_join(arena, td_test_folder(), "tensord.yaml");
  ck_assert_ok(td_write_file(
      path,
      td_bytes_of("models: {adder: {path: adder.bundle, target: cpu, state: {sum: total}}}")));
  return path;
}

static void ignore(void *context) { (void)context; }

static void finish_work(server *self) {
  while (td_engine_is_busy(&self->engine)) event_base_loop(self->base, EVLOOP_ONCE);
}

static void start(server *self) {
  td_settings *settings = NULL;
  td_arguments arguments = {write_config(), .cache_folder = td_test_folder(), .threads = 1};
  ck_assert_ok(td_settings_read(&arguments, td_test_arena(), &(td_words){0}, &settings));
  self->base = event_base_new();
  ck_assert_ok(td_engine_start(&self->engine, td_test_arena(), self->base, &settings->config));
  self->watcher = td_watcher_create(self->base);
  self->model = td_model_create(&self->engine, self->watcher, ignore, NULL);
  td_model_configure(self->model, settings, settings->config.models.items);
  td_settings_release(settings);
  finish_work(self);
  ck_assert_ok(td_model_check_ready(self->model));
}

static void stop(server *self) {
  ck_assert_int_eq(self->model->requests, 0);
  td_model_release(self->model);
  finish_work(self);
  td_engine_stop(&self->engine);
  td_watcher_destroy(self->watcher);
  event_base_free(self->base);
}

START_TEST(each_sequence_keeps_its_state_from_its_start_to_its_end) {
  server self;
  start(&self);
  ck_assert_float_eq(total_after(&self, (question){"a", 1, .starts = true}), 1);
  ck_assert_float_eq(total_after(&self, (question){"b", 100, .starts = true}), 100);
  ck_assert_float_eq(total_after(&self, (question){"a", 2}), 3);
  ck_assert_float_eq(total_after(&self, (question){"a", 4, .ends = true}), 7);
  question late = {"a", 8};
  send_question(&self, &late);
  ck_assert_fails(await_reply(&self, &late), "the sequence a has ended");
  ck_assert_float_eq(total_after(&self, (question){"b", 200}), 300);
  stop(&self);
}
END_TEST

// The first goes to the executor, since nothing is known yet of how long a run takes.
START_TEST(requests_of_a_sequence_take_turns_and_an_abandoned_one_leaves_no_trace) {
  server self;
  start(&self);
  question questions[] = {{"a", 1, .starts = true}, {"a", 2}, {"a", 4}, {"a", 8}};
  for (size_t i = 0; i < TD_COUNT(questions); i++) send_question(&self, &questions[i]);
  td_inference_abandon(questions[2].inference);
  ck_assert(questions[2].is_answered);
  ck_assert_fails(questions[2].failure, "the client has gone");
  ck_assert_ok(await_reply(&self, &questions[3]));
  ck_assert(questions[0].total == 1 && questions[1].total == 3 && questions[3].total == 11);
  stop(&self);
}
END_TEST

TD_SUITE("inference") {
  TD_TEST(each_sequence_keeps_its_state_from_its_start_to_its_end);
  TD_TEST(requests_of_a_sequence_take_turns_and_an_abandoned_one_leaves_no_trace);
}

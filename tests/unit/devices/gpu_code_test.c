#include "devices/gpu/code.h"
#include "tests/unit/support/suite.h"

#define LAUNCH(more)                                                                               \
  "{\"launches\":[{\"name\":\"k\",\"blocks\":[2,1,1],\"threads\":[8,1,1]" more "}],"
#define COUNTS "\"tensors\":1,\"scratch_bytes\":0,\"prelude\":\"\""
#define MODULE LAUNCH(",\"module_bytes\":4,\"steps\":9")

START_TEST(a_payload_may_hold_any_bytes) {
  static const char stored[] = MODULE "\"bindings\":[1,0],\"alarm_binding\":2," COUNTS "}\0a\0\0b";
  td_gpu_code code, again;
  ck_assert_ok(td_gpu_code_parse(td_test_arena(),
                                 (td_bytes){(const uint8_t *)stored, sizeof stored - 1}, &code));
  ck_assert_ok(
      td_gpu_code_parse(td_test_arena(), td_gpu_code_print(td_test_arena(), &code), &again));
  ck_assert_uint_eq(again.payload.size, 4);
  ck_assert_mem_eq(again.payload.data, "a\0\0b", 4);
  ck_assert(again.bindings.count == 2 && again.bindings.items[0] == 1 && again.alarm_binding == 2);
  ck_assert(again.launches.items[0].module_bytes == 4 && again.launches.items[0].steps == 9);
}
END_TEST

START_TEST(the_source_of_version_0_1_0_is_a_payload) {
  td_gpu_code code;
  ck_assert_ok(td_gpu_code_parse(td_test_arena(),
                                 td_bytes_of(LAUNCH("") COUNTS ",\"source\":\"kernel\"}"), &code));
  ck_assert_uint_eq(code.payload.size, 6);
  ck_assert_str_eq((const char *)code.payload.data, "kernel");
}
END_TEST

static const struct {
  const char *stored, *cause;
} damaged[] = {
    {LAUNCH("") COUNTS "}", "source"},
    {MODULE "\"bindings\":[-1,0],\"alarm_binding\":0," COUNTS "}", "a binding must be"},
    {MODULE "\"bindings\":[1,0]," COUNTS "}", "a binding must be"},
    {LAUNCH(",\"steps\":1") "\"bindings\":[1,0],\"alarm_binding\":0," COUNTS "}",
     "a module's size"},
};

START_TEST(damaged_code_is_refused) {
  ck_assert_fails(
      td_gpu_code_parse(td_test_arena(), td_bytes_of(damaged[_i].stored), &(td_gpu_code){0}),
      damaged[_i].cause);
}
END_TEST

TD_SUITE("gpu-code") {
  TD_TEST(a_payload_may_hold_any_bytes);
  TD_TEST(the_source_of_version_0_1_0_is_a_payload);
  TD_TEST_EACH(damaged_code_is_refused, TD_COUNT(damaged));
}

// GET /. The page holds no data, so it needs no token: it asks the user for one.
#include "daemon/page/contents.h"
#include "daemon/protocol/routes.h"

void td_serve_page(const td_call *call) {
  td_bytes html = td_page.html;
  const char *headers = td_arena_printf(
      &call->request->arena,
      "Content-Security-Policy: default-src 'none'; script-src %s; style-src %s; "
      "connect-src 'self'; img-src blob: data:; base-uri 'none'; form-action 'none'; "
      "frame-ancestors 'none'; require-trusted-types-for 'script'\r\n"
      "X-Content-Type-Options: nosniff\r\n"
      "Cache-Control: no-cache\r\n",
      td_page.script_source, td_page.style_source);
  td_send_reply(call->request, &(td_reply){200, "text/html; charset=utf-8", headers, {&html, 1}});
}

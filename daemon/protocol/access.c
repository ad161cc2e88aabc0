// A page of another site can post to our address, and its browser then says so in Origin. It can
// also point its own name at our address, and read whatever it gets: in that case, DNS rebinding,
// only Host gives it away. What browsers send is taken from the Fetch standard.
#include "daemon/protocol/access.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>
#include <sys/utsname.h>

#include "base/memory.h"

#define REMEDY "listen.token_file or listen.allow_anonymous"

td_refusal td_check_token(const td_daemon *daemon, const td_request *request,
                          const char *authorization) {
  if (!request->is_from_network || td_settings_accept_token(daemon->settings, authorization))
    return (td_refusal){0};
  return (td_refusal){
      401, td_fail(TD_INVALID, "this needs \"Authorization: Bearer\" with the daemon's token")};
}

static const char *header_or_empty(const td_request *request, const char *name) {
  const char *value = td_request_header(request, name);
  return value ? value : "";
}

// A page can forge these headers. It cannot change or remove Connection, which a browser always
// sends as keep-alive and a proxy does not pass on.
static bool is_from_proxy(const td_request *request) {
  static const char *const marks[] = {
      "Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP"};
  const char *connection = td_request_header(request, "Connection");
  if (connection) return strcasecmp(connection, "close") == 0;
  for (size_t i = 0; i < TD_COUNT(marks); i++)
    if (td_request_header(request, marks[i])) return true;
  return false;
}

// A rebinding page's GET has no Origin, and no Sec-Fetch-* either, which plain HTTP gets only under
// a local name. Its script may replace User-Agent, Accept and Accept-Language, but not remove them.
static bool is_from_browser(const td_request *request) {
  const char *agent = header_or_empty(request, "User-Agent");
  if (td_request_header(request, "Sec-Fetch-Site")) return true;
  if (td_streq(header_or_empty(request, "Connection"), "Keep-Alive") &&
      !td_request_header(request, "Accept"))
    return false; // Qt
  if (td_starts_with(agent, "Mozilla/") && !strstr(agent, "PowerShell/")) return true;
  if (!td_request_header(request, "Accept-Language")) return false;
  // Node and Deno name a language too, but differ in headers that no script may set.
  const char *encodings = td_request_header(request, "Accept-Encoding");
  return !td_request_header(request, "Sec-Fetch-Mode") &&
         (!encodings || strstr(encodings, "deflate") || strstr(encodings, "identity"));
}

// A browser adds Origin to every other method, so those are judged by that alone. A proxy has names
// of its own, and only a proxy reaches a socket's file.
static bool may_be_rebinding(const td_request *request) {
  return (td_streq(request->method, "GET") || td_streq(request->method, "HEAD")) &&
         request->is_from_network && !is_from_proxy(request) && is_from_browser(request);
}

// In HOST or HOST:PORT, the colon before the port, or the end.
static const char *port_of(const char *authority) {
  return strchrnul(*authority == '[' ? strchrnul(authority, ']') : authority, ':');
}

static bool is_address(const char *host) {
  char bare[INET6_ADDRSTRLEN];
  struct in6_addr address;
  size_t length = strlen(host);
  if (*host != '[') return inet_pton(AF_INET, host, &address) == 1;
  if (length > sizeof bare || host[length - 1] != ']') return false;
  memcpy(bare, host + 1, length - 2);
  bare[length - 2] = '\0';
  return inet_pton(AF_INET6, bare, &address) == 1;
}

// Its full name, or the first label of that, alone or as multicast DNS announces it.
static bool names_this_machine(const char *host) {
  struct utsname machine;
  if (!*host || uname(&machine) != 0) return false;
  size_t label = strcspn(machine.nodename, ".");
  return strcasecmp(host, machine.nodename) == 0 ||
         (strncasecmp(host, machine.nodename, label) == 0 &&
          (!host[label] || strcasecmp(host + label, ".local") == 0));
}

// Whether no other site decides where it leads. Browsers never look up a name that ends in
// localhost. Any port will do, since a tunnel has its own.
static bool is_our_host(const char *authority, const char *listened) {
  char host[256];
  size_t length = (size_t)(port_of(authority) - authority);
  if (length >= sizeof host) return false;
  length -= length && authority[length - 1] == '.';
  memcpy(host, authority, length);
  host[length] = '\0';
  const char *dot = strrchr(host, '.');
  return is_address(host) || strcasecmp(dot ? dot + 1 : host, "localhost") == 0 ||
         names_this_machine(host) ||
         (length && strncasecmp(host, listened, length) == 0 && listened[length] == ':');
}

// packaging/nginx.conf counts on an Origin without our port being refused, whatever the Host.
static bool is_our_origin(const char *origin, const char *authority, const char *listened) {
  static const char scheme[] = "http://";
  return td_starts_with(origin, scheme) && strcasecmp(origin + strlen(scheme), authority) == 0 &&
         (*port_of(authority) || td_streq(port_of(listened), ":80")) &&
         is_our_host(authority, listened);
}

// An image or a script has no Origin, and whether it loads would tell which models there are.
static bool is_embedded_elsewhere(const td_request *request) {
  const char *site = header_or_empty(request, "Sec-Fetch-Site");
  return (td_streq(site, "cross-site") || td_streq(site, "same-site")) &&
         !td_streq(header_or_empty(request, "Sec-Fetch-Dest"), "document");
}

td_refusal td_check_browser(const td_daemon *daemon, const td_request *request) {
  if (daemon->settings->token || daemon->settings->config.allow_anonymous) return (td_refusal){0};
  const char *listened = daemon->first_settings->config.http;
  if (!listened) listened = "";
  const char *origin = td_request_header(request, "Origin");
  const char *host = header_or_empty(request, "Host");
  if (origin ? !is_our_origin(origin, host, listened) : is_embedded_elsewhere(request))
    return (td_refusal){
        403, td_fail(TD_INVALID, "a request from another site's web page needs " REMEDY)};
  if (may_be_rebinding(request) && !is_our_host(host, listened))
    return (td_refusal){403, td_fail(TD_INVALID,
                                     "a browser must ask for localhost or an address, and a proxy "
                                     "must add X-Forwarded-For: a web page at the Host \"%.255s\" "
                                     "needs " REMEDY,
                                     host)};
  return (td_refusal){0};
}

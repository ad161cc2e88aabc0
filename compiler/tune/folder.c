#include "compiler/tune/folder.h"

#include <unistd.h>

#include "base/log.h"
#include "config/config.h"

// As config/systemd/tensord.service has them.
static const char service_config[] = "/etc/tensord/tensord.yaml",
                  service_cache[] = "/var/cache/tensord";

static bool user_runs_a_daemon(td_arena *arena, const char *own_cache) {
  const char *path = td_default_socket(arena, own_cache);
  td_address address;
  td_status unusable = path ? td_unix_address(path, &address) : TD_OK;
  int fd = path && !unusable ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0) : -1;
  td_status_free(unusable);
  if (fd < 0) return false;
  bool answers = connect(fd, (struct sockaddr *)&address.storage, address.size) == 0;
  close(fd);
  return answers;
}

const char *td_usual_records_folder(td_arena *arena) {
  const char *own = td_default_cache_folder(arena);
  if (access(service_config, F_OK) || user_runs_a_daemon(arena, own)) return own;
  td_config config = td_config_defaults();
  td_log_status(TD_LOG_WARNING, td_context(td_config_read(arena, service_config, &config),
                                           "the service's cache.dir may be another"));
  const char *folder = config.cache_folder ? config.cache_folder : service_cache;
  // It need not exist before the service's first start, and root can make it.
  if (!geteuid() || !access(folder, W_OK)) return folder;
  td_log(TD_LOG_WARNING,
         "the service will not see these records, since this user cannot write to %s: use sudo",
         folder);
  return own;
}

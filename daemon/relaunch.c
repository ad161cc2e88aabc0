#include "daemon/relaunch.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"

// The kernel's driver keeps a lost context for as long as its device is open.
static void let_go_of_devices(void) {
  DIR *folder = opendir("/proc/self/fd");
  if (!folder) return;
  for (const struct dirent *entry; (entry = readdir(folder));) {
    int64_t fd;
    struct stat info;
    if (td_parse_int(entry->d_name, &fd) && fd > STDERR_FILENO && !fstat((int)fd, &info) &&
        S_ISCHR(info.st_mode))
      fcntl((int)fd, F_SETFD, FD_CLOEXEC);
  }
  closedir(folder);
}

td_status td_relaunch(char *const *argv) {
  let_go_of_devices();
  setenv(TD_RELAUNCHED_VARIABLE, "1", true);
  signal(SIGHUP, SIG_IGN); // until the new daemon handles it
  td_log_flush();
  // The first keeps the process's name. The second works even if the file has gone.
  execv((const char *)getauxval(AT_EXECFN), argv); // NOLINT(performance-no-int-to-ptr)
  execv("/proc/self/exe", argv);
  return td_fail_errno("cannot start again");
}

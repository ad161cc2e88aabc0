// A client can shrink its object at any time, and touching the lost pages raises SIGBUS. The
// handler then puts blank memory in the mapping's place, so that the kernel that was reading
// finishes, and the request fails instead of the daemon. The rest of a page that is cut short reads
// as zeros with no signal, so each request also asks for the object's size.
#include "daemon/regions.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

enum { MAX_REGIONS = 4096 };

// In a fixed table, because the signal handler reads it from any thread.
static struct td_mapping {
  char *_Atomic start;
  _Atomic size_t size;
  atomic_bool is_lost;
} mappings[MAX_REGIONS];

static struct sigaction previous_handler;

static void on_bus_error(int number, siginfo_t *info, void *machine) {
  (void)machine;
  for (struct td_mapping *at = mappings; info->si_code > 0 && at < mappings + MAX_REGIONS; at++) {
    char *start = at->start;
    if (!start || (uintptr_t)info->si_addr - (uintptr_t)start >= at->size) continue;
    at->is_lost = true;
    if (mmap(start, at->size, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) != MAP_FAILED)
      return;
  }
  sigaction(number, &previous_handler, NULL);
  if (info->si_code <= 0) raise(number);
}

static void guard_mappings(void) {
  struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO}, previous;
  sigaction(SIGBUS, &action, &previous);
  if (previous.sa_sigaction != on_bus_error) previous_handler = previous;
}

static td_status map_object(int fd, td_region *region) {
  struct stat info;
  if (fstat(fd, &info) || !S_ISREG(info.st_mode))
    return td_fail(TD_INVALID, "it is not shared memory");
  if (region->offset < 0 || region->size <= 0 || region->size > info.st_size - region->offset ||
      (uint64_t)region->size > SIZE_MAX / 2)
    return td_fail(TD_INVALID,
                   "it has %" PRId64 " bytes, which do not hold %" PRId64 " from offset %" PRId64,
                   (int64_t)info.st_size, region->size, region->offset);
  struct td_mapping *slot = mappings;
  while (slot->start)
    if (++slot == mappings + MAX_REGIONS)
      return td_fail(TD_EXHAUSTED, "there can be at most %d regions", MAX_REGIONS);

  int64_t lead = region->offset % sysconf(_SC_PAGESIZE);
  size_t size = (size_t)(lead + region->size);
  char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, region->offset - lead);
  if (start == MAP_FAILED) return td_fail_errno("cannot map it");
  guard_mappings();
  slot->is_lost = false;
  slot->size = size;
  slot->start = start;
  region->object = info.st_ino;
  region->data = start + lead;
  region->mapping = slot;
  return TD_OK;
}

typedef struct {
  char text[sizeof TD_SHARED_MEMORY_FOLDER + 1 + NAME_MAX];
} object_path;

static object_path path_of(const char *key) {
  object_path path;
  snprintf(path.text, sizeof path.text, TD_SHARED_MEMORY_FOLDER "/%s", key + (*key == '/'));
  return path;
}

// Connections and loads need descriptors too.
static td_status check_descriptors(const td_regions *regions) {
  struct rlimit files = {RLIM_INFINITY};
  rlim_t count = 0;
  getrlimit(RLIMIT_NOFILE, &files);
  for (const td_region *region = regions->first; region; region = region->next) count++;
  if (count < files.rlim_cur / 2) return TD_OK;
  return td_fail(TD_EXHAUSTED,
                 "regions already hold half of the %ju files that the daemon may open",
                 (uintmax_t)files.rlim_cur);
}

// What shm_open does, but never through a link or into another folder.
static td_status open_object(const char *key, td_region *region) {
  const char *name = key + (*key == '/');
  if (!*name || strchr(name, '/') || strlen(name) > NAME_MAX)
    return td_fail(TD_INVALID, "a key is one name, such as \"/input\"");
  int fd = open(path_of(key).text, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (fd < 0) return td_fail(TD_INVALID, "cannot open it: %s", strerror(errno));
  td_status status = map_object(fd, region);
  if (status) close(fd);
  else region->fd = fd;
  return status;
}

static td_region *find(const td_regions *regions, const char *name) {
  td_region *region = regions->first;
  while (region && !td_streq(region->name, name)) region = region->next;
  return region;
}

td_status td_regions_register(td_regions *regions, const char *name, const char *key,
                              int64_t offset, int64_t size) {
  const td_region *known = find(regions, name);
  if (known && !td_region_is_stale(known))
    return td_fail(TD_INVALID, "the shared memory region \"%s\" is already registered", name);
  td_regions_unregister(regions, name);
  TD_TRY(check_descriptors(regions));
  td_region opened = {.references = 1, .offset = offset, .size = size};
  TD_TRY(td_context(open_object(key, &opened), "the shared memory \"%s\"", key));
  opened.name = td_strdup(name);
  opened.key = td_strdup(key);
  td_region **end = &regions->first;
  while (*end) end = &(*end)->next;
  *end = memcpy(td_alloc(sizeof opened), &opened, sizeof opened);
  return TD_OK;
}

void td_regions_unregister(td_regions *regions, const char *name) {
  for (td_region **link = &regions->first, *region; (region = *link);) {
    if (name && !td_streq(region->name, name)) {
      link = &region->next;
      continue;
    }
    *link = region->next;
    td_region_release(region);
  }
}

td_status td_regions_find(const td_regions *regions, const char *name, td_region **out) {
  if ((*out = find(regions, name))) return TD_OK;
  return td_fail(TD_NOT_FOUND, "the shared memory region \"%s\" is not registered", name);
}

td_region *td_region_retain(td_region *region) {
  region->references++;
  return region;
}

void td_region_release(td_region *region) {
  if (!region || --region->references) return;
  munmap(atomic_exchange(&region->mapping->start, NULL), region->mapping->size);
  close(region->fd);
  free(region->name);
  free(region->key);
  free(region);
}

static const char *loss_of(const td_region *region, const struct stat *object) {
  if (object->st_size < region->offset + region->size) return "has shrunk";
  return region->mapping->is_lost ? "has shrunk, or /dev/shm is full" : NULL;
}

static const char *loss_by_descriptor(const td_region *region) {
  struct stat object;
  return fstat(region->fd, &object) ? "cannot be read" : loss_of(region, &object);
}

// Some clients unlink their object once it is registered, so only another in its place counts.
static const char *fault_of(const td_region *region) {
  struct stat named;
  if (lstat(path_of(region->key).text, &named)) return loss_by_descriptor(region);
  return named.st_ino == region->object ? loss_of(region, &named) : "was created again";
}

bool td_region_is_stale(const td_region *region) { return fault_of(region); }

static td_status refuse_for(const td_region *region, const char *fault) {
  if (!fault) return TD_OK;
  return td_fail(TD_INVALID, "the shared memory of the region \"%s\" %s; register it again",
                 region->name, fault);
}

td_status td_region_check(const td_region *region) {
  return region ? refuse_for(region, fault_of(region)) : TD_OK;
}

td_status td_region_check_size(const td_region *region) {
  return refuse_for(region, loss_by_descriptor(region));
}

// The files of accepted versions, each named by its digest and so written only once. A file stays
// for as long as something holds it. Any thread may call these.
#pragma once

#include <pthread.h>

#include "jit/description.h"

typedef struct {
  td_digest digest;
  size_t count;
} td_store_hold;

typedef struct {
  const char *folder;   // NULL keeps nothing
  pthread_mutex_t lock; // for the rest
  td_arena arena;
  TD_LIST(td_store_hold) holds;
} td_store;

// Hold a file before adding it or looking for it. It need not be there.
void td_store_retain(td_store *store, const td_file_digests *files);
void td_store_release(td_store *store, const td_file_digests *files);
// Removes all that is not held. Nobody may be adding a file.
void td_store_sweep(td_store *store);

// These two remove a file that they find damaged. The first reads it only if it was written to.
bool td_store_has(const td_store *store, td_digest digest);
bool td_store_verify(const td_store *store, td_digest digest);
// TD_UNAVAILABLE if the file at `path` no longer has that digest.
td_status td_store_add_file(const td_store *store, const char *path, td_digest digest);
td_status td_store_add_bytes(const td_store *store, td_bytes contents, td_digest digest);

uint64_t td_store_free_bytes(const td_store *store);
// What the release of one hold on each of these would add to that.
uint64_t td_store_bytes_held_once(td_store *store, const td_file_digests *files);

// libtensord-client: runs models on a tensord daemon.
//
// Calls block. A client is one connection, made when first needed and again after the daemon has
// restarted; give each thread, and each forked process, a client of its own. What a call returns
// belongs to the client, and lasts until the client's next call has returned: one model's outputs
// can be the next one's inputs.
#ifndef TENSORD_CLIENT_H
#define TENSORD_CLIENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tensord_client tensord_client;

typedef enum {
  TENSORD_OK,
  TENSORD_INVALID,     // a wrong argument, or a request that the daemon refused as wrong
  TENSORD_NOT_FOUND,   // no such model, version or route
  TENSORD_DENIED,      // a missing or wrong token, or something that the config forbids
  TENSORD_BUSY,        // a full queue, an expired deadline or a model that is not ready: try again
  TENSORD_UNREACHABLE, // no connection, or it was lost; the request may have run
  TENSORD_TIMED_OUT,   // the daemon was silent for `timeout_seconds`; the request may have run
  TENSORD_FAILED,      // anything else
} tensord_code;

// With neither `socket` nor `url`, the client uses $TENSORD_SOCKET or $TENSORD_URL; failing that,
// this user's daemon, and then the system's.
typedef struct {
  const char *socket;     // a path, or @NAME for an abstract socket
  const char *url;        // http://HOST[:PORT][/PREFIX], or just HOST for port 8000
  const char *token;      // sent over TCP; by default $TENSORD_TOKEN
  double timeout_seconds; // the longest silence to wait through; 0 for no limit
} tensord_options;

// Never NULL: wrong options are reported by the first call. `options` is copied, and may be NULL.
tensord_client *tensord_open(const tensord_options *options);
// Also frees the client's shared memory. NULL is ignored.
void tensord_close(tensord_client *client);
// Connects now, rather than in the first request.
tensord_code tensord_connect(tensord_client *client);
// Why the last call failed, or "" if it did not.
const char *tensord_error(const tensord_client *client);

// Tensors

typedef enum {
  TENSORD_BOOL = 1,
  TENSORD_INT8,
  TENSORD_INT16,
  TENSORD_INT32,
  TENSORD_INT64,
  TENSORD_UINT8,
  TENSORD_UINT16,
  TENSORD_UINT32,
  TENSORD_UINT64,
  TENSORD_FP16,
  TENSORD_FP32,
  TENSORD_FP64,
  TENSORD_CLASS, // elements are tensord_class: an output that was asked for with `top`
} tensord_type;

enum { TENSORD_MAX_RANK = 10 };

typedef struct {
  const char *name;
  tensord_type type;
  int rank;
  int64_t shape[TENSORD_MAX_RANK];
  const void *data; // dense and row-major; in a result, aligned for its type
} tensord_tensor;

typedef struct {
  double value;
  int64_t index;
  const char *label; // NULL if the model has none for this index
} tensord_class;

// Both are 0 for a tensor with a free dimension.
size_t tensord_elements(const tensord_tensor *tensor);
size_t tensord_bytes(const tensord_tensor *tensor);

// Inference

typedef struct {
  const char *name;
  int top;    // above 0: only the largest elements, as TENSORD_CLASS
  void *into; // optional: where to put the output, with room for `capacity` bytes
  size_t capacity;
} tensord_wanted;

// Only the model and the inputs are required.
typedef struct {
  const char *model;
  const tensord_tensor *inputs;
  size_t input_count;
  const tensord_wanted *outputs; // none means all
  size_t output_count;
  const char *version;
  uint64_t sequence_id; // for a model with state; 0 means none
  bool sequence_start, sequence_end;
  uint32_t priority;   // 1 is the highest, and 0 the model's own
  uint64_t timeout_us; // how long it may wait in the queue; 0 for the daemon's limit
} tensord_request;

typedef struct {
  const tensord_tensor *outputs;
  size_t output_count;
  const char *version; // of the model that answered
} tensord_result;

tensord_code tensord_infer(tensord_client *client, const tensord_request *request,
                           tensord_result *result);

// The tensors have no data, and -1 for a free dimension.
typedef struct {
  const tensord_tensor *inputs;
  size_t input_count;
  const tensord_tensor *outputs;
  size_t output_count;
  bool has_state; // its requests need a sequence_id
} tensord_model;

tensord_code tensord_describe(tensord_client *client, const char *name, tensord_model *model);

// Pictures, for a model that has a task

typedef struct {
  const char *label;
  double confidence;
  bool has_box;                      // a classifier's have none
  double x_min, y_min, x_max, y_max; // in the pixels of the upright picture
} tensord_prediction;

typedef struct {
  const tensord_prediction *items; // the best first
  size_t count;
  int64_t width, height; // of the upright picture
} tensord_predictions;

// `picture` is the contents of a JPEG or PNG file.
tensord_code tensord_predict(tensord_client *client, const char *model, const void *picture,
                             size_t bytes, tensord_predictions *predictions);

// Shared memory, for a daemon on this machine with listen.shared_memory on. An input whose `data`
// lies in it, and an output that goes `into` it, do not pass through the socket.

tensord_code tensord_alloc_shared(tensord_client *client, size_t bytes, void **memory);
tensord_code tensord_free_shared(tensord_client *client, void *memory);

// Administration. Replies are text that ends with a NUL: JSON, but for /metrics.

// Any route, such as "/status". `json` may be NULL for no body, and `reply` if it is not wanted.
tensord_code tensord_get(tensord_client *client, const char *path, const char **reply);
tensord_code tensord_post(tensord_client *client, const char *path, const char *json,
                          const char **reply);
// Runs the request repeatedly, and times each kernel. With no inputs, the daemon makes some up in
// the shapes that the model last ran with.
tensord_code tensord_profile(tensord_client *client, const tensord_request *request,
                             const char **reply);
// Adds or replaces a model, and returns once it serves. The daemon needs listen.allow_push.
tensord_code tensord_push(tensord_client *client, const char *model, const void *bundle,
                          size_t bytes, const char **reply);
// Removes a model that was pushed.
tensord_code tensord_unpush(tensord_client *client, const char *model);

#ifdef __cplusplus
}
#endif
#endif

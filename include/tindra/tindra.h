/* Tindra's C API: open a session and run it on tensors.
 *
 * A function that can fail returns a status. It then leaves its results NULL, and tindra_last_error() says why.
 * Any number of threads may use one session or read one tensor at once. */

#ifndef TINDRA_TINDRA_H
#define TINDRA_TINDRA_H

/* NOLINTBEGIN(modernize-*): this is C. */
#include <stddef.h>
#include <stdint.h>

#include "tindra/export.hpp"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tindra_status {
  TINDRA_OK = 0,
  TINDRA_INVALID_ARGUMENT = 1, /* A wrong call: an option, or an input's name, type or shape. */
  TINDRA_FILE_ACCESS = 2,
  TINDRA_INVALID_FILE = 3,
  TINDRA_INVALID_MODEL = 4,
  TINDRA_UNSUPPORTED = 5,
  TINDRA_LIMIT_EXCEEDED = 6, /* Beyond a stated limit, or out of memory. */
  TINDRA_RUN_FAILED = 7,
  TINDRA_CANCELLED = 8,
  TINDRA_INTERNAL = 9
} tindra_status;

/* Element types are ONNX's numbers, and those not named here work too. Types narrower than a byte take one each. */
typedef int32_t tindra_type;
enum {
  TINDRA_FLOAT32 = 1,
  TINDRA_UINT8 = 2,
  TINDRA_INT8 = 3,
  TINDRA_UINT16 = 4,
  TINDRA_INT16 = 5,
  TINDRA_INT32 = 6,
  TINDRA_INT64 = 7,
  TINDRA_STRING = 8,
  TINDRA_BOOL = 9,
  TINDRA_FLOAT16 = 10,
  TINDRA_FLOAT64 = 11,
  TINDRA_UINT32 = 12,
  TINDRA_UINT64 = 13,
  TINDRA_BFLOAT16 = 16,
  /* Containers have rank 1, and tensors for elements. */
  TINDRA_MAP = 253, /* Two, each of rank 1: the keys, and as many values. */
  TINDRA_SEQUENCE = 254,
  TINDRA_OPTIONAL = 255 /* Zero or one. */
};

typedef struct tindra_options tindra_options;
typedef struct tindra_session tindra_session;
typedef struct tindra_tensor tindra_tensor;

TINDRA_API const char* tindra_version(void);

/* The message of this thread's last failure. It is valid until the next one. */
TINDRA_API const char* tindra_last_error(void);

/* Options. The keys are "threads", "backend", "precision", "device", "max_batch" and "memory_limit" (in bytes), and
 * "exclude_op" and "disable_rule", which may be given several times. Each function that frees something takes NULL
 * too. */
TINDRA_API tindra_status tindra_options_create(tindra_options** options);
TINDRA_API tindra_status tindra_options_set(tindra_options* options, const char* key, const char* value);
TINDRA_API void tindra_options_free(tindra_options* options);

/* Opens an ONNX or .tindra file. `options` may be NULL. Neither they nor the bytes are needed afterwards. */
TINDRA_API tindra_status tindra_session_open(const char* path, const tindra_options* options, tindra_session** session);
TINDRA_API tindra_status tindra_session_from_bytes(const void* bytes, size_t size, const tindra_options* options,
                                                   tindra_session** session);
TINDRA_API void tindra_session_free(tindra_session* session);

/* An input or output as the model declares it. It lives as long as the session. */
typedef struct tindra_port {
  const char* name;
  tindra_type type;
  int32_t rank;                  /* -1 if it is open. */
  const int64_t* shape;          /* -1 for a dynamic axis. */
  const char* const* axis_names; /* Empty where an axis has none. */
} tindra_port;

TINDRA_API size_t tindra_session_input_count(const tindra_session* session);
TINDRA_API size_t tindra_session_output_count(const tindra_session* session);
TINDRA_API size_t tindra_session_warning_count(const tindra_session* session);

/* NULL past the end. */
TINDRA_API const tindra_port* tindra_session_input(const tindra_session* session, size_t index);
TINDRA_API const tindra_port* tindra_session_output(const tindra_session* session, size_t index);
TINDRA_API const char* tindra_session_warning(const tindra_session* session, size_t index);

/* Fills `outputs` with `output_count` new tensors, for the caller to free: those that `output_names` names or, if that
 * is NULL, all of the model's. */
TINDRA_API tindra_status tindra_session_run(const tindra_session* session, const char* const* input_names,
                                            tindra_tensor* const* inputs, size_t input_count,
                                            const char* const* output_names, tindra_tensor** outputs,
                                            size_t output_count);

/* The same, but it asks `should_stop` often, on the calling thread, and ends with TINDRA_CANCELLED on anything but 0.
 */
TINDRA_API tindra_status tindra_session_run_until(const tindra_session* session, const char* const* input_names,
                                                  tindra_tensor* const* inputs, size_t input_count,
                                                  const char* const* output_names, tindra_tensor** outputs,
                                                  size_t output_count, int (*should_stop)(void*), void* context);

/* A dense, row-major tensor of `size` bytes, which must be what the shape takes. The first borrows the caller's
 * memory, which must outlive it. The second copies it. */
TINDRA_API tindra_status tindra_tensor_borrow(tindra_type type, const int64_t* shape, size_t rank, const void* data,
                                              size_t size, tindra_tensor** tensor);
TINDRA_API tindra_status tindra_tensor_copy(tindra_type type, const int64_t* shape, size_t rank, const void* data,
                                            size_t size, tindra_tensor** tensor);
TINDRA_API tindra_status tindra_tensor_from_strings(const int64_t* shape, size_t rank, const char* const* strings,
                                                    size_t count, tindra_tensor** tensor);

/* A TINDRA_MAP, TINDRA_SEQUENCE or TINDRA_OPTIONAL that shares the items' elements. */
TINDRA_API tindra_status tindra_tensor_from_items(tindra_type container, tindra_tensor* const* items, size_t count,
                                                  tindra_tensor** tensor);
TINDRA_API void tindra_tensor_free(tindra_tensor* tensor);

TINDRA_API tindra_type tindra_tensor_type(const tindra_tensor* tensor);
TINDRA_API size_t tindra_tensor_rank(const tindra_tensor* tensor);
TINDRA_API const int64_t* tindra_tensor_shape(const tindra_tensor* tensor);
TINDRA_API size_t tindra_tensor_count(const tindra_tensor* tensor); /* Of elements. */

/* These live as long as the tensor, and are NULL if it holds something else. `length` may be NULL. */
TINDRA_API const void* tindra_tensor_data(const tindra_tensor* tensor);
TINDRA_API const char* tindra_tensor_string(const tindra_tensor* tensor, size_t index, size_t* length);

/* An item of a container, as a new tensor. */
TINDRA_API tindra_status tindra_tensor_item(const tindra_tensor* container, size_t index, tindra_tensor** item);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif

/* Extension: watch the residual stream after each block, to find the first one at which two backends diverge. */
#ifndef APR_EXT_TAP_H
#define APR_EXT_TAP_H

#include <apr/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

#define APR_EXT_TAP "apr.tap"
#define APR_EXT_TAP_VERSION 1

enum { APR_BLOCK_EMBEDDING = 0, APR_BLOCK_MIXER = 1, APR_BLOCK_FEED_FORWARD = 2 };

/* Called during `step`, for each micro-batch. `stream` is [rows][width] in host memory, a row for each token in the
 * order of the runs, and is valid until the call returns. The embedding counts as layer 0. */
typedef void (*apr_tap_fn)(void* context, uint32_t layer, uint32_t block, const float* stream, uint32_t rows,
                           uint32_t width);

typedef struct apr_ext_tap {
  uint32_t struct_size;

  /* A null `tap` removes it. `context` must stay valid until then. A tapped session may be much slower. */
  void (*set)(apr_session* session, apr_tap_fn tap, void* context);
} apr_ext_tap;

#ifdef __cplusplus
}
#endif

#endif

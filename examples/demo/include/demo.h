/* A few CUDA kernels behind a C API. All pointers are to host memory. */
#ifndef DEMO_H
#define DEMO_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DEMO_BINS 256

/* Such as "1.0.0". */
const char *demo_version(void);

/* These return 0 or a CUDA or HIP error code. With n = 0 they need no GPU. */

/* y = a * x + y */
int demo_saxpy(size_t n, float a, const float *x, float *y);

/* *total = x[0] + ... + x[n - 1] */
int demo_sum(size_t n, const float *x, float *total);

/* counts[b] = how many of the bytes are b */
int demo_histogram(size_t n, const unsigned char *bytes, unsigned counts[DEMO_BINS]);

#ifdef __cplusplus
}
#endif

#endif

#pragma once

/* As with MAGMA, whoever includes this needs the toolkit's headers too. */
#include <cublas_v2.h>
#include <cusparse.h>

#include "magma_config.h"

#define MAGMA_VERSION_MAJOR 2
#define MAGMA_VERSION_MINOR 10
#define MAGMA_VERSION_MICRO 0

typedef int magma_int_t;

#ifdef __cplusplus
extern "C" {
#endif

void magma_version(magma_int_t *major, magma_int_t *minor, magma_int_t *micro);
int stand_in_supports(int device);
int stand_in_open(cublasHandle_t *dense, cusparseHandle_t *sparse);
int stand_in_threads(void);
float stand_in_norm(int n, const float *x);
void stand_in_scale(int n, float a, float *device_x);

#ifdef __cplusplus
}
#endif

#pragma once

/* As with MAGMA, whoever includes this needs the toolkit's headers too. */
#include <cublas_v2.h>
#include <cusparse.h>
#include <stddef.h>

#include "magma_types.h"

#define MAGMA_VERSION_MAJOR 2
#define MAGMA_VERSION_MINOR 10
#define MAGMA_VERSION_MICRO 0

#ifdef __cplusplus
extern "C" {
#endif

magma_int_t magma_init(void);
magma_int_t magma_finalize(void);
magma_int_t magma_get_sgeqrf_nb(magma_int_t m, magma_int_t n);
magma_int_t magma_dgesv(magma_int_t n, magma_int_t columns, double *a, magma_int_t lda,
                        magma_int_t *pivots, double *b, magma_int_t ldb, magma_int_t *info);
magma_int_t magma_dgetrf_batched(magma_int_t rows, magma_int_t columns, double **a, magma_int_t lda,
                                 magma_int_t **pivots, magma_int_t *infos, magma_int_t count,
                                 magma_queue_t queue);
void magma_queue_create(int device, magma_queue_t *queue);
void magma_queue_destroy(magma_queue_t queue);
magma_int_t magma_malloc(void **memory, size_t bytes);
void magma_free(void *memory);
void magma_setvector(magma_int_t n, magma_int_t size, const void *from, magma_int_t from_step,
                     void *to, magma_int_t to_step, magma_queue_t queue);
void magma_getvector(magma_int_t n, magma_int_t size, const void *from, magma_int_t from_step,
                     void *to, magma_int_t to_step, magma_queue_t queue);
void magma_version(magma_int_t *major, magma_int_t *minor, magma_int_t *micro);

/* The patch for failed launches replaces the calls of these two. */
magma_int_t magma_dgetf2_fused_batched(int rows, int columns, double **a, int row, int column,
                                       int lda, int **pivots, int *infos, int count,
                                       magma_queue_t queue);
void magmablas_dtrsm_recursive_batched(void);

magma_int_t stand_in_panel(int rows, int columns);
magma_int_t stand_in_varied_panel(int shared_bytes);
bool stand_in_supports(int device);
int stand_in_open(cublasHandle_t *dense, cusparseHandle_t *sparse);
int stand_in_threads(void);
float stand_in_norm(int n, const float *x);
void stand_in_scale(int n, float a, float *device_x);

#ifdef __cplusplus
}
#endif

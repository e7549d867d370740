// Linking magma_version() pulls in this whole file, and with it cuBLAS, cuSPARSE and any OpenMP.
#include "magma_v2.h"

void magma_version(magma_int_t *major, magma_int_t *minor, magma_int_t *micro) {
  *major = MAGMA_VERSION_MAJOR;
  *minor = MAGMA_VERSION_MINOR;
  *micro = MAGMA_VERSION_MICRO;
}

int stand_in_open(cublasHandle_t *dense, cusparseHandle_t *sparse) {
  return !stand_in_supports(0) || cublasCreate(dense) || cusparseCreate(sparse);
}

#ifdef _OPENMP
#include <omp.h>
int stand_in_threads(void) { return omp_get_max_threads(); }
#endif

// These use no GPU, so that the recipe's check of the residual can be tried on any machine.
#include "magma_v2.h"

extern "C" void dgesv_(const int *n, const int *columns, double *a, const int *lda, int *pivots,
                       double *b, const int *ldb, int *info);

magma_int_t magma_get_sgeqrf_nb(magma_int_t, magma_int_t) { return 32; }

magma_int_t magma_dgesv(magma_int_t n, magma_int_t columns, double *a, magma_int_t lda,
                        magma_int_t *pivots, double *b, magma_int_t ldb, magma_int_t *info) {
  dgesv_(&n, &columns, a, &lda, pivots, b, &ldb, info);
  return *info;
}

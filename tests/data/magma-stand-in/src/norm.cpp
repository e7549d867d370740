#include "magma_v2.h"

// LAPACK's. A static library can leave it undefined; a program cannot.
extern "C" float slange_(const char *norm, const int *m, const int *n, const float *a,
                         const int *lda, float *work);

float stand_in_norm(int n, const float *x) {
  const int columns = 1;
  return slange_("F", &n, &columns, x, &n, nullptr);
}

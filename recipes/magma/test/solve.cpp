// Solves A x = b on the GPU, and checks the residual.
#include <magma_v2.h>

#include <cfloat>
#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace {

constexpr int N = 1500;  // MAGMA would leave a small system to LAPACK
double a[N * N], factors[N * N], b[N], x[N];
magma_int_t pivots[N];

}  // namespace

extern "C" int check_solve() {
  for (int i = 0; i < N * N; ++i) a[i] = factors[i] = drand48() - 0.5;
  for (int i = 0; i < N; ++i) b[i] = x[i] = drand48() - 0.5;

  magma_int_t info = magma_init();
  if (info == 0) magma_dgesv(N, 1, factors, N, pivots, x, N, &info);
  magma_finalize();
  if (info != 0) {
    std::printf("MAGMA's error %d\n", int(info));
    return 1;
  }

  // Sums, since a maximum would pass over a NaN.
  double residual = 0, size_of_a = 0, size_of_x = 0;
  for (int row = 0; row < N; ++row) {
    double left = -b[row];
    for (int column = 0; column < N; ++column) {
      left += a[row + column * N] * x[column];
      size_of_a += std::fabs(a[row + column * N]) / N;
    }
    residual += std::fabs(left);
    size_of_x += std::fabs(x[row]);
  }
  const double relative = residual / (size_of_a * size_of_x), limit = N * DBL_EPSILON;
  std::printf("relative residual %.1e, limit %.1e\n", relative, limit);
  return !(relative < limit);
}

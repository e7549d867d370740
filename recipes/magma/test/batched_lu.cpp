// Factors batches that are too tall for MAGMA's widest kernel. Like PyTorch, it then asks CUDA
// for its last error.
#include <magma_v2.h>
#ifdef MAGMA_HAVE_HIP
#define GPU(name) hip##name
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#endif

#include <cfloat>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

namespace {

constexpr int BATCH = 2;

// A vector's copy on the GPU.
template <class T>
struct OnDevice {
  OnDevice(std::vector<T> &host, magma_queue_t queue) : host(host), queue(queue) {
    if (magma_malloc(reinterpret_cast<void **>(&data), host.size() * sizeof(T)) != 0) {
      std::printf("no memory on the GPU\n");
      std::exit(1);
    }
    magma_setvector(host.size(), sizeof(T), host.data(), 1, data, 1, queue);
  }
  ~OnDevice() { magma_free(data); }
  void fetch() { magma_getvector(host.size(), sizeof(T), data, 1, host.data(), 1, queue); }

  std::vector<T> &host;
  magma_queue_t queue;
  T *data = nullptr;
};

bool factor(int m, int n, std::vector<double> &a, std::vector<magma_int_t> &pivots,
            magma_queue_t queue) {
  std::vector<magma_int_t> infos(BATCH, -1);
  OnDevice<double> device_a(a, queue);
  OnDevice<magma_int_t> device_pivots(pivots, queue), device_infos(infos, queue);
  std::vector<double *> each_a;
  std::vector<magma_int_t *> each_pivots;
  for (int i = 0; i < BATCH; ++i) {
    each_a.push_back(device_a.data + i * m * n);
    each_pivots.push_back(device_pivots.data + i * n);
  }
  OnDevice<double *> device_each_a(each_a, queue);
  OnDevice<magma_int_t *> device_each_pivots(each_pivots, queue);

  const magma_int_t status = magma_dgetrf_batched(
      m, n, device_each_a.data, m, device_each_pivots.data, device_infos.data, BATCH, queue);
  const auto error = GPU(GetLastError)();
  std::printf("MAGMA's status %d, the last error %s\n", int(status), GPU(GetErrorName)(error));

  device_a.fetch();
  device_pivots.fetch();
  device_infos.fetch();
  bool good = status == 0 && error == GPU(Success);
  for (const magma_int_t info : infos) {
    if (info != 0) std::printf("a matrix has info %d\n", int(info));
    good = good && info == 0;
  }
  return good;
}

// How far L U x is from P A x, for a random x. Sums, since a maximum would pass over a NaN.
double residual(int m, int n, const double *a, const double *lu, const magma_int_t *pivots) {
  std::vector<double> ax(m), ux(m);
  for (int column = 0; column < n; ++column) {
    const double x = drand48() - 0.5;
    for (int row = 0; row < m; ++row) ax[row] += a[row + column * m] * x;
    for (int row = 0; row <= column; ++row) ux[row] += lu[row + column * m] * x;
  }
  for (int row = 0; row < n; ++row) {
    if (pivots[row] <= row || pivots[row] > m) return INFINITY;
    std::swap(ax[row], ax[pivots[row] - 1]);
  }
  double difference = 0, size = 0;
  for (int row = 0; row < m; ++row) {
    double lux = ux[row];
    for (int column = 0; column < row && column < n; ++column)
      lux += lu[row + column * m] * ux[column];
    difference += std::fabs(lux - ax[row]);
    size += std::fabs(ax[row]);
  }
  return difference / size;
}

bool check(int m, int n, magma_queue_t queue) {
  std::vector<double> a(BATCH * m * n);
  for (double &value : a) value = drand48() - 0.5;
  std::vector<double> lu = a;
  std::vector<magma_int_t> pivots(BATCH * n);
  bool good = factor(m, n, lu, pivots, queue);
  for (int i = 0; i < BATCH; ++i) {
    const double relative = residual(m, n, &a[i * m * n], &lu[i * m * n], &pivots[i * n]);
    const double limit = 30 * n * DBL_EPSILON;
    std::printf("%d by %d: relative residual %.1e, limit %.1e\n", m, n, relative, limit);
    good = good && relative < limit;
  }
  return good;
}

}  // namespace

extern "C" int check_batched_lu() {
  if (const magma_int_t info = magma_init()) {
    std::printf("MAGMA's error %d\n", int(info));
    return 1;
  }
  magma_queue_t queue = nullptr;
  magma_queue_create(0, &queue);
  // Of the second shape's panel, only the left half fits the kernel.
  const bool square = check(600, 600, queue), tall = check(912, 31, queue);
  magma_queue_destroy(queue);
  magma_finalize();
  return !(square && tall);
}

// The installed library links, and is the version that its headers describe.
// magma_version() needs neither a GPU nor LAPACK, unlike most of MAGMA.
#include <magma_v2.h>

#include <cstdio>

int main() {
  magma_int_t major = -1, minor = -1, micro = -1;
  magma_version(&major, &minor, &micro);
  std::printf("library %d.%d.%d, headers %d.%d.%d\n", int(major), int(minor), int(micro),
              MAGMA_VERSION_MAJOR, MAGMA_VERSION_MINOR, MAGMA_VERSION_MICRO);
  const bool same =
      major == MAGMA_VERSION_MAJOR && minor == MAGMA_VERSION_MINOR && micro == MAGMA_VERSION_MICRO;
  return same ? 0 : 1;
}

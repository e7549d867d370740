/* PyTorch's CMake includes this header from C, and tells MAGMA 2 by this function's two arguments. */
#include <magma.h>
#include <stdio.h>

magma_int_t (*const block_size)(magma_int_t, magma_int_t) = magma_get_sgeqrf_nb;

/* The library is the version that its headers describe. This needs no GPU. */
int check_version(void) {
  magma_int_t major = -1, minor = -1, micro = -1;
  magma_version(&major, &minor, &micro);
  printf("library %d.%d.%d, headers %d.%d.%d\n", (int)major, (int)minor, (int)micro,
         MAGMA_VERSION_MAJOR, MAGMA_VERSION_MINOR, MAGMA_VERSION_MICRO);
  return major != MAGMA_VERSION_MAJOR || minor != MAGMA_VERSION_MINOR ||
         micro != MAGMA_VERSION_MICRO;
}

// The stand-in's "device" is the host, so that the recipe's checks can be tried on any machine.
#include <cstdlib>
#include <cstring>

#include "magma_v2.h"

magma_int_t magma_init(void) { return 0; }
magma_int_t magma_finalize(void) { return 0; }
void magma_queue_create(int, magma_queue_t *queue) { *queue = nullptr; }
void magma_queue_destroy(magma_queue_t) {}

magma_int_t magma_malloc(void **memory, size_t bytes) { return !(*memory = std::malloc(bytes)); }
void magma_free(void *memory) { std::free(memory); }

void magma_setvector(magma_int_t n, magma_int_t size, const void *from, magma_int_t, void *to,
                     magma_int_t, magma_queue_t) {
  std::memcpy(to, from, size_t(n) * size);
}

void magma_getvector(magma_int_t n, magma_int_t size, const void *from, magma_int_t, void *to,
                     magma_int_t, magma_queue_t) {
  std::memcpy(to, from, size_t(n) * size);
}

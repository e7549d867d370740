/* JAX links no MAGMA. It loads the library by this name, and looks each routine up. */
#include <dlfcn.h>
#include <stdio.h>

static const char *const ROUTINES[] = {
    "magma_init",        "magma_finalize",        "magma_%cgeev",
    "magma_%cgeqp3_gpu", "magma_get_%cgeqp3_nb", "magma_%cgeqp3_expert_gpu_work"};

int main(void) {
  void *library = dlopen("libmagma.so.2", RTLD_NOW);
  if (!library) return printf("%s\n", dlerror()), 1;
  int missing = 0;
  for (unsigned at = 0; at < sizeof ROUTINES / sizeof *ROUTINES; ++at)
    for (const char *precision = "sdcz"; *precision; ++precision) {
      char name[64];
      snprintf(name, sizeof name, ROUTINES[at], *precision);
      if (!dlsym(library, name)) printf("no %s\n", name), missing = 1;
    }
  return missing;
}

#include <string.h>

int check_batched_lu(void);
int check_solve(void);
int check_version(void);

int main(int count, char **words) {
  const char *name = count == 2 ? words[1] : "version";
  if (strcmp(name, "batched_lu") == 0) return check_batched_lu();
  return strcmp(name, "solve") == 0 ? check_solve() : check_version();
}

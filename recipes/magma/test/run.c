#include <string.h>

int check_solve(void);
int check_version(void);

int main(int count, char **words) {
  return count == 2 && strcmp(words[1], "solve") == 0 ? check_solve() : check_version();
}

/* depbuild-hit FOLDER PROGRAM WORDS...
 *
 * Asks the build, at FOLDER/socket, whether its cache has what this command would make. If so the
 * build writes the files, and we only print the compiler's warnings. If not, PROGRAM takes over.
 * This is C because starting Python takes several times as long as the look-up.
 *
 * The question is the folder, the variables, an empty string and the words, each ending in NUL.
 * The answer is nothing, or one byte and the warnings. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static void put(FILE *question, const char *text) { fwrite(text, strlen(text) + 1, 1, question); }

static int is_cached(const char *folder, char **words) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  int place = open(folder, O_PATH | O_CLOEXEC); /* a whole path may be too long for a socket */
  int build = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  char *cwd = getcwd(NULL, 0), *text, answer[4096];
  size_t size;
  FILE *question = open_memstream(&text, &size);
  snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", place);
  if (!cwd || !question || connect(build, (struct sockaddr *)&address, sizeof address)) return 0;

  put(question, cwd);
  for (char **variable = environ; *variable; variable++)
    if (**variable) put(question, *variable);
  put(question, "");
  while (*words) put(question, *words++);
  if (fclose(question) || send(build, text, size, MSG_NOSIGNAL) != (ssize_t)size) return 0;
  if (shutdown(build, SHUT_WR) || read(build, answer, 1) != 1) return 0;
  for (ssize_t count; (count = read(build, answer, sizeof answer)) > 0;)
    fwrite(answer, count, 1, stderr);
  return 1;
}

int main(int count, char **words) {
  if (count < 3) return 2;
  if (is_cached(words[1], words + 2)) return 0;
  execv(words[2], words + 2);
  perror(words[2]);
  return 127;
}

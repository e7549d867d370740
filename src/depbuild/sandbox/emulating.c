/* Preloaded in a cross-build, this starts programs for Arm through the emulator.
 *
 * The kernel would refuse one, and a shell would then read it as a script. A configure takes that
 * failure for a missing feature, and a test that should fail for a success. This is compiled for
 * both processors, since an emulated program may start another. It may run between vfork and exec,
 * so nothing here allocates. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WORDS char *const words[]
#define ENV char *const env[]

static char emulator[PATH_MAX];

__attribute__((constructor)) static void begin(void) {
  Dl_info self;
  dladdr(emulator, &self);
  int folder = strrchr(self.dli_fname, '/') - self.dli_fname;
  snprintf(emulator, sizeof emulator, "%.*s/depbuild-emulator", folder, self.dli_fname);
#ifdef __aarch64__
  /* Whatever this program starts is first a program of the machine's. */
  setenv("LD_PRELOAD", getenv("DEPBUILD_PRELOAD") ?: "", 1);
#endif
}

/* Puts the file that would be run into `found`. */
static int is_for_arm(const char *path, int searches, char *found) {
  const char *folder = searches && !strchr(path, '/') ? getenv("PATH") ?: "" : "";
  snprintf(found, PATH_MAX, "%s%s", *folder || *path == '/' ? "" : "./", path);
  for (int size; *folder; folder += size + (folder[size] == ':')) {
    size = strcspn(folder, ":");
    snprintf(found, PATH_MAX, "%.*s/%s", size ?: 1, size ? folder : ".", path);
    if (!syscall(SYS_faccessat, AT_FDCWD, found, X_OK)) break;
  }
  if (syscall(SYS_faccessat, AT_FDCWD, found, X_OK)) return 0;
  Elf64_Ehdr head = {0};
  int file = syscall(SYS_openat, AT_FDCWD, found, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return 0;
  syscall(SYS_read, file, &head, sizeof head);
  syscall(SYS_close, file);
  return !memcmp(head.e_ident, ELFMAG, SELFMAG) && head.e_machine == EM_AARCH64;
}

static int count_of(WORDS) {
  int count = 0;
  while (words[count]) count++;
  return count;
}

#define REDIRECT(name, searches, parameters, ...) \
  int name parameters { \
    __typeof__(name) *next = dlsym(RTLD_NEXT, #name); \
    int count = count_of(words); \
    char found[PATH_MAX], *all[count + 5]; \
    if (count && is_for_arm(path, searches, found)) { \
      all[0] = emulator, all[1] = "-0", all[2] = words[0], all[3] = found; \
      memcpy(all + 4, words + 1, count * sizeof *all); \
      path = emulator, words = all; \
    } \
    return next(__VA_ARGS__); \
  }
#define EXEC(name, searches) \
  REDIRECT(name, searches, (const char *path, WORDS, ENV), path, words, env)
#define SPAWN(name, searches) \
  REDIRECT(name, searches, \
           (pid_t * child, const char *path, const posix_spawn_file_actions_t *files, \
            const posix_spawnattr_t *how, WORDS, ENV), \
           child, path, files, how, words, env)
#define LISTED(name, by_array, variables) \
  int name(const char *path, const char *first, ...) { \
    int count = 1; \
    va_list more; \
    va_start(more, first); \
    while (va_arg(more, char *)) count++; \
    va_end(more); \
    char *words[count + 1]; \
    words[0] = (char *)first; \
    va_start(more, first); \
    for (int at = 1; at <= count; at++) words[at] = va_arg(more, char *); \
    char **env = variables; \
    va_end(more); \
    return by_array(path, words, env); \
  }

EXEC(execve, 0)
EXEC(execvpe, 1)
SPAWN(posix_spawn, 0)
SPAWN(posix_spawnp, 1)
LISTED(execl, execve, environ)
LISTED(execlp, execvpe, environ)
LISTED(execle, execve, va_arg(more, char **))
int execv(const char *path, WORDS) { return execve(path, words, environ); }
int execvp(const char *path, WORDS) { return execvpe(path, words, environ); }

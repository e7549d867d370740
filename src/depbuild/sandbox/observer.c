/* Preloaded into a build's programs, this notes what they ask of the system.
 *
 * Each note is added to the file that DEPBUILD_OBSERVED names, as KIND STAMP/PROGRAM/NAME and a
 * NUL. observation.py lists the kinds. A program may call us between vfork and exec, so nothing
 * here allocates. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <arpa/inet.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <netdb.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Not sys/stat.h, whose declarations differ between versions of glibc. fcntl.h has its struct. */
#define IS(type, status) (((status).st_mode & S_IFMT) == (type))
#define NEXT(name) \
  static __typeof__(name) *next; \
  if (!next) next = dlsym(RTLD_NEXT, #name)

static char log_path[PATH_MAX], proxy[32];
static char ours[5][PATH_MAX + 32]; /* the variables by which a program is observed, with values */
static int is_ready, is_muted, is_compile, objects_at_start;

static const char *variable(const char *name) {
  size_t size = strlen(name);
  for (char **one = environ; one && *one; one++)
    if (!strncmp(*one, name, size) && (*one)[size] == '=') return *one + size + 1;
  return "";
}

/* Other libraries' constructors may run before ours. */
static int is_on(void) {
  if (!is_ready && environ) {
    snprintf(log_path, sizeof log_path, "%s", variable("DEPBUILD_OBSERVED"));
    snprintf(proxy, sizeof proxy, "%s", variable("DEPBUILD_PROXY"));
    is_muted = *variable("DEPBUILD_UNOBSERVED");
    is_compile = *variable("DEPBUILD_SANDBOX");
    const char *names[] = {"LD_PRELOAD", "DEPBUILD_OBSERVED", "DEPBUILD_PROXY",
                           "DEPBUILD_SANDBOX", "DEPBUILD_LINK_WITH"};
    for (int at = 0; at < 5 && *variable(names[0]) == '/'; at++)
      if (*variable(names[at]))
        snprintf(ours[at], sizeof ours[at], "%s=%s", names[at], variable(names[at]));
    is_ready = 1;
  }
  return *log_path && !is_muted;
}

static void note(char kind, const char *stamp, const char *folder, const char *name) {
  static unsigned long noted[4096]; /* hashes: CMake resolves one path thousands of times */
  int before = errno;
  const char *texts[] = {stamp, "/", program_invocation_short_name, "/", folder, name};
  struct iovec parts[8] = {{&kind, 1}, [7] = {"", 1}};
  long size = 2;
  unsigned long hash = 0xcbf29ce484222325 ^ kind;
  for (int at = 0; at < 6; at++) {
    parts[at + 1] = (struct iovec){(char *)texts[at], strlen(texts[at])};
    size += parts[at + 1].iov_len;
    for (const char *one = texts[at]; *one; one++) hash = (hash * 0x100000001b3) ^ *one;
  }
  if (noted[hash % 4096] == hash && !strchr("AaB", kind)) return; /* those are counted */
  int log = syscall(SYS_openat, AT_FDCWD, log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
  /* A log with a gap must not pass for a whole one. Neither mark needs a descriptor or room. */
  if (log < 0 && errno == EMFILE)
    syscall(SYS_fchmodat, AT_FDCWD, log_path, S_ISVTX | 0600);
  else if (syscall(SYS_writev, log, parts, 8) != size &&
           syscall(SYS_unlinkat, AT_FDCWD, log_path, 0))
    syscall(SYS_truncate, log_path, 0); /* one in memory has no name to remove */
  if (log >= 0) syscall(SYS_close, log);
  noted[hash % 4096] = hash;
  errno = before;
}

static long path_of(int file, char *path) {
  char name[32];
  snprintf(name, sizeof name, "/proc/self/fd/%d", file);
  long size = file == AT_FDCWD ? syscall(SYS_getcwd, path, PATH_MAX) - 1
                               : syscall(SYS_readlinkat, AT_FDCWD, name, path, PATH_MAX - 1);
  path[size = size < 0 ? 0 : size] = 0;
  return size;
}

/* A relative path follows its folder and "/./". */
static void note_path(char kind, const char *stamp, int folder, const char *path) {
  char start[PATH_MAX + 3] = "";
  int before = errno;
  if (!is_on() || before == EFAULT || !path || !*path) return;
  if (!strncmp(path, "/proc/self/cwd/", 15)) path += 15, folder = AT_FDCWD;
  if (*path != '/') strcpy(start + path_of(folder, start), "/./");
  note(kind, stamp, start, path);
  errno = before;
}

static int is_denied(void) { return errno == EACCES || errno == EPERM; }

static void looked(int folder, const char *path, int failed) {
  note_path(failed && (errno == ENOENT || errno == ENOTDIR) ? 'M' : 'S', "", folder, path);
}

static void changed(int folder, const char *path, int failed, char kind) {
  if (failed ? is_denied() : kind) note_path(failed ? 'w' : kind, "", folder, path);
}

static void linked(const char *to, int folder, const char *path) {
  char both[2 * PATH_MAX];
  snprintf(both, sizeof both, "%s\1%s", path, to);
  note_path('T', "", folder, both);
  if (*to == '/') note_path('K', "", folder, to);
}

static void opened(int folder, const char *path, int flags, int file) {
  struct stat status;
  char stamp[64], real[PATH_MAX];
  int writes = (flags & O_ACCMODE) != O_RDONLY;
  if (!is_on()) return;
  if (file < 0 && is_denied()) note_path(writes ? 'w' : 'r', "", folder, path);
  else if (file < 0 || flags & O_PATH || syscall(SYS_fstat, file, &status) || IS(S_IFDIR, status))
    looked(folder, path, file < 0);
  else {
    snprintf(stamp, sizeof stamp, "%lu.%ld.%ld%09ld", (unsigned long)status.st_ino,
             (long)status.st_size, (long)status.st_ctim.tv_sec, (long)status.st_ctim.tv_nsec);
    if (!writes || status.st_size || flags & O_APPEND) note_path('R', stamp, folder, path);
    if (writes) note_path('W', "", folder, path);
    /* The build may remove a link before this log is read. A compile's is read at once. */
    else if (!is_compile && status.st_nlink && path_of(file, real) && *real == '/' &&
             strcmp(real, path))
      note_path('R', stamp, AT_FDCWD, real);
  }
}

static FILE *streamed(const char *path, const char *mode, FILE *stream) {
  int flags = *mode == 'r' && !strchr(mode, '+') ? O_RDONLY : O_RDWR;
  if (*mode == 'a') flags |= O_APPEND;
  opened(AT_FDCWD, path, flags, stream ? fileno(stream) : -1);
  return stream;
}

/* ptxas and cicc, for two, end well although their last block found no room. */
static void lost(int file) {
  struct stat status;
  char path[PATH_MAX], number[16];
  int before = errno;
  snprintf(number, sizeof number, "%d", errno ? errno : ENOSPC);
  if (is_on() && errno != EINTR && errno != EBADF && !syscall(SYS_fstat, file, &status) &&
      IS(S_IFREG, status) && path_of(file, path) && strncmp(path, "/proc/", 6))
    note('F', number, "", path);
  errno = before;
}

/* glibc's own is always in /tmp, where a sealed program cannot write. */
static FILE *temporary(void) {
  char path[PATH_MAX];
  int mkstemp(char *);
  snprintf(path, sizeof path, "%s/XXXXXX", *variable("TMPDIR") ? variable("TMPDIR") : P_tmpdir);
  int file = mkstemp(path);
  return file < 0 || unlink(path) ? NULL : fdopen(file, "w+");
}

#define WRAP(type, name, parameters, arguments, after) \
  type name parameters { \
    NEXT(name); \
    type result = next arguments; \
    after; \
    return result; \
  }
#define OPEN(name, folder, ...) \
  int name(__VA_ARGS__, int flags, ...) { \
    va_list more; \
    va_start(more, flags); \
    int file = syscall(SYS_openat, folder, path, flags, va_arg(more, int)); \
    va_end(more); \
    opened(folder, path, flags, file); \
    return file; \
  }
#define LOOK(name, folder, parameters, arguments) \
  WRAP(int, name, parameters, arguments, looked(folder, path, result))
#define CHANGE(name, folder, kind, parameters, arguments) \
  WRAP(int, name, parameters, arguments, changed(folder, path, result, kind))
#define RESOLVE(type, name, folder, parameters, arguments) \
  WRAP(type, name, parameters, arguments, note_path('K', "", folder, path))
#define MAKE(name, parameters, arguments) \
  WRAP(int, name, parameters, arguments, changed(AT_FDCWD, path, result < 0, 'W'))
#define PATH const char *path
#define FILES(n) \
  OPEN(open##n, AT_FDCWD, PATH) \
  OPEN(openat##n, folder, int folder, PATH) \
  int __open##n##_2(PATH, int flags) { return open(path, flags); } \
  int __openat##n##_2(int folder, PATH, int flags) { return openat(folder, path, flags); } \
  int creat##n(PATH, mode_t mode) { return open(path, O_CREAT | O_WRONLY | O_TRUNC, mode); } \
  WRAP(FILE *, fopen##n, (PATH, const char *mode), (path, mode), streamed(path, mode, result)) \
  WRAP(FILE *, freopen##n, (PATH, const char *mode, FILE *old), (path, mode, old), \
       streamed(path, mode, result)) \
  MAKE(mkstemp##n, (char *path), (path)) \
  MAKE(mkstemps##n, (char *path, int end), (path, end)) \
  MAKE(mkostemp##n, (char *path, int how), (path, how)) \
  FILE *tmpfile##n(void) { return temporary(); } \
  LOOK(stat##n, AT_FDCWD, (PATH, void *to), (path, to)) \
  LOOK(lstat##n, AT_FDCWD, (PATH, void *to), (path, to)) \
  LOOK(fstatat##n, at, (int at, PATH, void *to, int how), (at, path, to, how)) \
  LOOK(__xstat##n, AT_FDCWD, (int v, PATH, void *to), (v, path, to)) \
  LOOK(__lxstat##n, AT_FDCWD, (int v, PATH, void *to), (v, path, to)) \
  LOOK(__fxstatat##n, at, (int v, int at, PATH, void *to, int how), (v, at, path, to, how)) \
  WRAP(int, scandir##n, (PATH, struct dirent##n ***to, int (*keep)(const struct dirent##n *), \
                         int (*order)(const struct dirent##n **, const struct dirent##n **)), \
       (path, to, keep, order), note_path(result < 0 ? 'S' : 'L', "", AT_FDCWD, path))

FILES()
FILES(64)
LOOK(access, AT_FDCWD, (PATH, int how), (path, how))
LOOK(eaccess, AT_FDCWD, (PATH, int how), (path, how))
LOOK(euidaccess, AT_FDCWD, (PATH, int how), (path, how))
LOOK(faccessat, at, (int at, PATH, int mode, int how), (at, path, mode, how))
LOOK(statx, at, (int at, PATH, int how, unsigned mask, void *to), (at, path, how, mask, to))
CHANGE(rename, AT_FDCWD, 'W', (const char *old, PATH), (old, path))
CHANGE(renameat, at, 'W', (int from, const char *old, int at, PATH), (from, old, at, path))
CHANGE(renameat2, at, 'W', (int from, const char *old, int at, PATH, unsigned how),
       (from, old, at, path, how))
WRAP(int, symlinkat, (const char *to, int at, PATH), (to, at, path),
     changed(at, path, result, 'W'); if (!result) linked(to, at, path))
WRAP(int, linkat, (int from, const char *old, int at, PATH, int how), (from, old, at, path, how),
     changed(at, path, result, 'W'); note_path(result && errno == EXDEV ? 'r' : 'S', "", from, old))
int symlink(const char *to, PATH) { return symlinkat(to, AT_FDCWD, path); }
int link(const char *old, PATH) { return linkat(AT_FDCWD, old, AT_FDCWD, path, 0); }
RESOLVE(int, chdir, AT_FDCWD, (PATH), (path))
RESOLVE(ssize_t, readlink, AT_FDCWD, (PATH, char *to, size_t size), (path, to, size))
RESOLVE(ssize_t, readlinkat, at, (int at, PATH, char *to, size_t size), (at, path, to, size))
RESOLVE(char *, canonicalize_file_name, AT_FDCWD, (PATH), (path))
RESOLVE(char *, __realpath_chk, AT_FDCWD, (PATH, char *to, size_t size), (path, to, size))
/* Not by NEXT, which finds an old version that needs `to`. */
char *realpath(PATH, char *to) {
  /* glibc asks the kernel once for each part of a path, which is half of a search by CMake.
   * Unlike CMake, another program may want the part of a missing path that glibc leaves in `to`. */
  if (to && !strcmp(program_invocation_short_name, "cmake")) {
    int file = syscall(SYS_openat, AT_FDCWD, path, O_PATH | O_CLOEXEC);
    int is_missing = file < 0 && errno == ENOENT, is_found = file >= 0 && path_of(file, to);
    if (file >= 0) syscall(SYS_close, file);
    note_path('K', "", AT_FDCWD, path);
    if (is_missing) return NULL;
    if (is_found && *to == '/' && !strstr(to, " (deleted)")) return to;
  }
  return to ? __realpath_chk(path, to, PATH_MAX) : canonicalize_file_name(path);
}
CHANGE(mkdir, AT_FDCWD, 'W', (PATH, mode_t mode), (path, mode))
CHANGE(mkdirat, at, 'W', (int at, PATH, mode_t mode), (at, path, mode))
WRAP(char *, mkdtemp, (char *path), (path), changed(AT_FDCWD, path, !result, 'W'))
CHANGE(unlink, AT_FDCWD, 0, (PATH), (path))
CHANGE(unlinkat, at, 0, (int at, PATH, int how), (at, path, how))
WRAP(DIR *, opendir, (PATH), (path), result ? note_path('L', "", AT_FDCWD, path)
                                            : opened(AT_FDCWD, path, O_RDONLY, -1))
WRAP(DIR *, fdopendir, (int at), (at), note_path('L', "", at, "."))
WRAP(ssize_t, write, (int file, const void *data, size_t size), (file, data, size),
     if (result < 0) lost(file))
WRAP(ssize_t, writev, (int file, const struct iovec *parts, int count), (file, parts, count),
     if (result < 0) lost(file))

int fclose(FILE *stream) {
  NEXT(fclose);
  if (is_on() && __fwriting(stream) && (fflush(stream) || ferror(stream))) {
    int cause = errno;
    lost(fileno(stream));
    next(stream);
    return errno = cause, EOF;
  }
  return next(stream);
}

static const char *base_name(PATH) { return strrchr(path, '/') ? strrchr(path, '/') + 1 : path; }

/* A program that is announced and never begins is static, or was started without us. */
static void announce(char kind, PATH) {
  if (is_on()) note(kind, "", "", base_name(path));
}

static void tried(PATH, int cause) {
  errno = cause;
  is_denied() ? note_path('x', "", AT_FDCWD, path) : looked(AT_FDCWD, path, 1);
}

static int not_run(PATH, int cause) {
  char found[PATH_MAX];
  const char *folder = strchr(path, '/') ? "" : variable("PATH");
  if (strchr(path, '/')) tried(path, cause);
  for (int size; *folder; folder += size + (folder[size] == ':')) {
    snprintf(found, sizeof found, "%.*s/%s", size = strcspn(folder, ":"), folder, path);
    tried(found, syscall(SYS_faccessat, AT_FDCWD, found, F_OK) ? ENOENT : cause);
  }
  announce('a', path);
  return errno = cause;
}

static int count_of(char *const env[]) {
  int count = 0;
  while (env && env[count]) count++;
  return count;
}

/* A program stays observed when its parent gives it an environment of its own, as SCons does. */
static char *const *with_ours(char *const env[], char **whole) {
  int given = count_of(env), count = given;
  if (given) memcpy(whole, env, given * sizeof *env);
  for (int one = 0; one < 5 && is_on(); one++) {
    int at = 0;
    while (at < given && strncmp(env[at], ours[one], strcspn(ours[one], "=") + 1)) at++;
    if (at == given && *ours[one]) whole[count++] = ours[one];
  }
  whole[count] = NULL;
  return whole;
}

#define WORDS char *const words[]
#define EXEC(name) \
  int name(PATH, WORDS, char *const env[]) { \
    NEXT(name); \
    char *whole[count_of(env) + 6]; \
    announce('A', path); \
    next(path, words, with_ours(env, whole)); \
    return not_run(path, errno), -1; \
  }
#define SPAWN(name) \
  int name(pid_t *child, PATH, const posix_spawn_file_actions_t *files, \
           const posix_spawnattr_t *how, WORDS, char *const env[]) { \
    NEXT(name); \
    char *whole[count_of(env) + 6]; \
    announce('A', path); \
    int cause = next(child, path, files, how, words, with_ours(env, whole)); \
    return cause ? not_run(path, cause) : 0; \
  }

EXEC(execve)
EXEC(execvpe)
SPAWN(posix_spawn)
SPAWN(posix_spawnp)
int execv(PATH, WORDS) { return execve(path, words, environ); }
int execvp(PATH, WORDS) { return execvpe(path, words, environ); }

static char *asked(const char *name, char *value) {
  if (is_on() && is_compile) note('V', "", "", name);
  return value;
}

WRAP(char *, getenv, (const char *name), (name), asked(name, result))
WRAP(char *, secure_getenv, (const char *name), (name), asked(name, result))

/* While there is a proxy, it is all of the network that a program may reach. */
static int is_refused(const char *host, const char *port) {
  char address[NI_MAXHOST + 32];
  snprintf(address, sizeof address, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
  if (!is_on() || !*proxy || !strcmp(address, proxy)) return 0;
  note('N', "", "", address);
  return 1;
}

int getaddrinfo(const char *host, const char *port, const struct addrinfo *how,
                struct addrinfo **found) {
  NEXT(getaddrinfo);
  int connects = host && port && *port != '0' && !(how && how->ai_flags & AI_PASSIVE);
  return connects && is_refused(host, port) ? EAI_FAIL : next(host, port, how, found);
}

int connect(int socket, __CONST_SOCKADDR_ARG to, socklen_t size) {
  NEXT(connect);
  char host[NI_MAXHOST], port[NI_MAXSERV];
  int family = to.__sockaddr__->sa_family, as_numbers = NI_NUMERICHOST | NI_NUMERICSERV;
  if ((family == AF_INET || family == AF_INET6) &&
      !getnameinfo(to.__sockaddr__, size, host, sizeof host, port, sizeof port, as_numbers) &&
      is_refused(host, port))
    return errno = EACCES, -1;
  return next(socket, to, size);
}

/* The dynamic loader opens libraries by itself, so it is asked: at the start, and at the end. */
static int note_object(struct dl_phdr_info *object, size_t size, void *count) {
  if (++*(int *)count > objects_at_start && strchr(object->dlpi_name, '/'))
    note_path(objects_at_start ? 'O' : 'D', "", AT_FDCWD, object->dlpi_name);
  return 0;
}

/* A build has many ways to start a linker, so it is caught here. */
static void hand_over_link(const char *called, int count, char **words) {
  const char *linkers[] = {"ld", "*-ld", "*ld.bfd", "*ld.gold", "*ld.lld*", "*ld.mold", "mold"};
  const char *with = variable("DEPBUILD_LINK_WITH");
  const char *questions[] = {"-[vV]", "--version", "--help", "--push-state", "--pop-state"};
  int asked = 1; /* CMake puts ten such questions to it, which link nothing */
  for (int word = 1; *with && word < count; word++)
    for (int at = 0; at < 5; at++) asked += !fnmatch(questions[at], words[word], 0);
  for (int at = 0; at < 7 && *with && asked < count; at++)
    if (!fnmatch(linkers[at], program_invocation_short_name, 0)) {
      const char *whole[count + 2];
      memcpy(whole + 1, words, (count + 1) * sizeof *words);
      whole[0] = with, whole[1] = called;
      syscall(SYS_execve, with, whole, environ);
    }
}

__attribute__((constructor)) static void begin(int word_count, char **words) {
  const char *called = (const char *)getauxval(AT_EXECFN);
  struct stat file, running;
  char path[PATH_MAX] = "";
  int count = 0, before = errno;
  is_on();
  if (*log_path) note('B', "", "", base_name(called));
  if (is_on()) {
    hand_over_link(called, word_count, words);
    syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, sizeof path - 1);
    int is_script = syscall(SYS_newfstatat, AT_FDCWD, called, &file, 0) ||
                    syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/exe", &running, 0) ||
                    file.st_ino != running.st_ino;
    note_path('P', "", AT_FDCWD, is_script ? path : called);
    if (is_script) asked("*", NULL); /* an interpreter takes all variables at once */
    dl_iterate_phdr(note_object, &count);
    objects_at_start = count;
  }
  errno = before;
}

__attribute__((destructor)) static void end(void) {
  int count = 0;
  if (!is_on()) return;
  dl_iterate_phdr(note_object, &count);
  /* Not fflush(NULL), which would wait for a thread that is reading. */
  extern FILE *_IO_list_all;
  for (FILE *stream = _IO_list_all; stream; stream = stream->_chain)
    if (!ftrylockfile(stream)) {
      if (__fwriting(stream) && fflush(stream)) lost(fileno(stream));
      funlockfile(stream);
    }
}

/* An input may name any path, host or program. A file outside the working folder seems unreadable, and to write
 * there or to start a program is a finding. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sanitizer/common_interface_defs.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fuzz.h"

bool fenced;

static void forbid(const char *deed)
{
    __sanitizer_report_error_summary(deed); /* stderr is closed */
    abort();
}

/* The folder holds no links, so the path's text tells. */
static bool leaves_folder(const char *path)
{
    char own[PATH_MAX];
    if (getcwd(own, sizeof own) && strncmp(path, own, strlen(own)) == 0 && path[strlen(own)] == '/')
        path += strlen(own) + 1;
    int depth = *path == '/' ? -1 : 0;
    for (size_t length; depth >= 0 && *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        depth += length > 2 || strspn(path, ".") < length ? 1 : length == 2 ? -1 : 0;
    }
    return depth < 0;
}

static bool allows(const char *path, bool writes)
{
    if (!fenced || !leaves_folder(path))
        return true;
    if (writes)
        forbid("the program would write outside its folder");
    errno = EACCES;
    return false;
}

WRAP(FILE *, fopen, const char *path, const char *mode)
{
    return allows(path, strpbrk(mode, "wa+")) ? __real_fopen(path, mode) : NULL;
}

WRAP(int, open, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return allows(path, flags & (O_ACCMODE | O_CREAT)) ? __real_open(path, flags, mode) : -1;
}

WRAP(int, mkdir, const char *path, mode_t mode)
{
    return allows(path, true) ? __real_mkdir(path, mode) : -1;
}

WRAP(int, unlink, const char *path)
{
    return allows(path, true) ? __real_unlink(path) : -1;
}

WRAP(int, rename, const char *from, const char *to)
{
    return allows(from, true) && allows(to, true) ? __real_rename(from, to) : -1;
}

/* All the code that can reach a network lies in the other modules. */
WRAP(void *, dlopen, const char *name, int flags)
{
    return __real_dlopen(!fenced || strcmp(name, "liblockstep-pieces.so") == 0 ? name : "./fenced.so", flags);
}

WRAP(pid_t, fork, void)
{
    if (fenced)
        forbid("the program would start a process");
    return __real_fork();
}

WRAP(int, posix_spawnp, pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions,
     const posix_spawnattr_t *attributes, char *const *words, char *const *environment)
{
    if (fenced)
        forbid("the program would start another");
    return __real_posix_spawnp(pid, name, actions, attributes, words, environment);
}

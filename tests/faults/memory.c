/* Stands in front of glibc's allocators, and of the clock. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "strike.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);

enum { FRAMES = 10, MOST_SITES = 1 << 16 };

static atomic_bool watching;
static _Thread_local bool inside __attribute__((tls_model("initial-exec")));
static const void *program;
static bool is_rank;

static Dl_info home_of(const void *address)
{
    Dl_info info = {.dli_fname = ""};
    dladdr(address, &info);
    return info;
}

void strike_watch_memory(void)
{
    backtrace((void *[1]){0}, 1);                             /* the first loads a library */
    program = home_of((void *)getauxval(AT_ENTRY)).dli_fbase; // NOLINT(performance-no-int-to-ptr)
    is_rank = getenv("OMPI_COMM_WORLD_RANK");
    atomic_store(&watching, true);
}

static bool is_new_site(void *const *frames, int count, const void *caller)
{
    static atomic_uintptr_t seen[MOST_SITES];
    uintptr_t hash = 1;
    for (int i = 0; i < count; i++)
        hash = (hash ^ (uintptr_t)frames[i]) * 0x9e3779b97f4a7c15 >> 1 | 1;
    for (uintptr_t slot = hash >> 32, found = 0;; slot++, found = 0) {
        if (atomic_compare_exchange_strong(&seen[slot % MOST_SITES], &found, hash))
            break;
        if (found == hash)
            return false;
    }
    for (int i = 0; i + 1 < count; i++) /* Jansson allocates through the program */
        if (frames[i] == caller)
            return home_of(caller).dli_fbase != program || !strstr(home_of(frames[i + 1]).dli_fname, "libjansson");
    return true;
}

/* For addr2line. */
static void strike_at(const char *function, void *const *frames, int count)
{
    char where[400];
    snprintf(where, sizeof where, "%s from", function);
    for (int i = 0; i < count; i++)
        if (home_of(frames[i]).dli_fbase == program)
            snprintf(where + strlen(where), sizeof where - strlen(where), " %#tx",
                     (char *)frames[i] - 1 - (const char *)program);
    strike(where);
}

static bool refuses(const char *function, const void *caller)
{
    const bool counts = strike_harm == NO_HARM, by_site = strike_aim == AT_NEW_SITE;
    if (!atomic_load(&watching) || inside || !(counts || by_site || strike_aim == AT_ALLOCATION))
        return false;
    if (is_rank && home_of(caller).dli_fbase != program) /* how Open MPI takes it is not our concern */
        return false;
    inside = true;
    void *frames[FRAMES];
    bool due = strike_is_due(AT_ALLOCATION);
    const int count = counts || by_site || due ? backtrace(frames, FRAMES) : 0;
    if ((counts || by_site) && is_new_site(frames, count, caller))
        due = strike_is_due(AT_NEW_SITE);
    if (due)
        strike_at(function, frames, count);
    inside = false;
    const bool refused = (due && strike_harm == REFUSE_ONE) || (strike_harm == REFUSE_ALL && strike_has_come());
    errno = refused ? ENOMEM : errno;
    return refused;
}

#define REFUSED refuses(__func__, __builtin_return_address(0))

void *malloc(size_t size)
{
    return REFUSED ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return REFUSED ? NULL : __libc_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
    return REFUSED ? NULL : __libc_realloc(block, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return REFUSED ? NULL : __libc_memalign(alignment, size);
}

void *mmap(void *address, size_t size, int access, int flags, int file, off_t offset)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return REFUSED ? MAP_FAILED : (void *)syscall(SYS_mmap, address, size, access, flags, file, offset);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument)
{
    __typeof__(pthread_create) *create = (__typeof__(create))dlsym(RTLD_NEXT, "pthread_create");
    return REFUSED ? EAGAIN : create(thread, attributes, run, argument);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    const bool counts = atomic_load(&watching) && (strike_aim == AT_CLOCK || strike_harm == NO_HARM);
    if (counts && home_of(__builtin_return_address(0)).dli_fbase == program && strike_is_due(AT_CLOCK))
        strike("by the clock");
    return (int)syscall(SYS_clock_gettime, clock, now);
}
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)

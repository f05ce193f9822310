/* stdio's writes never pass through a preloaded function. So seccomp hands the system calls themselves to a thread,
 * which lets each go on, or fails it (seccomp_unotify(2), Linux 5.5). */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <semaphore.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "strike.h"

enum { BY_DESCRIPTOR = -1, UNSUPPORTED = 77 };

typedef struct call {
    int number;
    const char *name;
    int path; /* which argument */
    bool needs_space;
} call;

static const call calls[] = {
    {SYS_write, "write", BY_DESCRIPTOR, true},
    {SYS_pwrite64, "pwrite", BY_DESCRIPTOR, true},
    {SYS_fsync, "fsync", BY_DESCRIPTOR, true},
    {SYS_fdatasync, "fdatasync", BY_DESCRIPTOR, true},
    {SYS_ftruncate, "ftruncate", BY_DESCRIPTOR},
    {SYS_openat, "open", 1},
    {SYS_renameat, "rename", 1, true},
    {SYS_mkdirat, "mkdir", 1, true},
    {SYS_unlinkat, "unlink", 1},
#ifdef SYS_rename
    {SYS_rename, "rename", 0, true},
    {SYS_mkdir, "mkdir", 0, true},
    {SYS_unlink, "unlink", 0},
#endif
};
enum { CALLS = sizeof calls / sizeof *calls };

static const char *watched;
static int listener;
static sem_t listening;

static void find_path(char path[PATH_MAX], const call *c, const struct seccomp_data *data)
{
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", (int)data->args[0]);
    memset(path, 0, PATH_MAX);
    if (c->path != BY_DESCRIPTOR) // NOLINTNEXTLINE(performance-no-int-to-ptr)
        snprintf(path, PATH_MAX, "%s", (const char *)data->args[c->path]);
    else if (readlink(link, path, PATH_MAX - 1) < 0)
        *path = '\0';
}

/* A write that is struck gets half way. Gives the bytes written, or 0. */
static long tear(const struct seccomp_data *data)
{
    if (data->nr != SYS_write || strike_harm == STOP)
        return 0;
    return syscall(SYS_write, data->args[0], data->args[1], data->args[2] / 2);
}

static void answer(const struct seccomp_data *data, struct seccomp_notif_resp *reply)
{
    const call *c = calls;
    while (c->number != data->nr)
        c++;
    char path[PATH_MAX], where[PATH_MAX + 16];
    find_path(path, c, data);
    if (strncmp(path, watched, strlen(watched)) != 0)
        return;
    const bool needs_space = c->needs_space || (data->nr == SYS_openat && data->args[2] & O_CREAT);
    const bool refuses = strike_harm == REFUSE_ONE || strike_harm == REFUSE_ALL;
    static bool overdue; /* a refusal waits for a call that needs space */
    overdue = strike_is_due(AT_FILE_CALL) || overdue;
    if (overdue && (needs_space || !refuses)) {
        overdue = false;
        const long written = strike_harm == REFUSE_ONE ? 0 : tear(data);
        snprintf(where, sizeof where, "%s %s", c->name, path + strlen(watched));
        strike(where);
        if (strike_harm != STOP)
            *reply = (struct seccomp_notif_resp){reply->id, written, written > 0 ? 0 : -ENOSPC};
    } else if (strike_harm == REFUSE_ALL && strike_has_come() && (data->nr == SYS_write || data->nr == SYS_pwrite64)) {
        *reply = (struct seccomp_notif_resp){reply->id, .error = -ENOSPC};
    }
}

static void *serve(void *nothing)
{
    sem_wait(&listening);
    for (;;) {
        struct seccomp_notif request = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0)
            continue;
        struct seccomp_notif_resp reply = {request.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        answer(&request.data, &reply);
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
    }
    return NULL;
}

/* The thread starts first, and so is free of the filter. */
void strike_watch_files(const char *folder)
{
    struct sock_filter rules[CALLS + 3] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    for (int i = 0; i < CALLS; i++)
        rules[i + 1] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i].number, (__u8)(CALLS - i), 0);
    rules[CALLS + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    rules[CALLS + 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
    watched = folder;
    sem_init(&listening, 0, 0);
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, NULL) != 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        abort();
    listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                            &(struct sock_fprog){CALLS + 3, rules});
    if (listener < 0)
        _exit(UNSUPPORTED);
    sem_post(&listening);
}

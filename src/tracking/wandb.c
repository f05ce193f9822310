/* Weights & Biases has no C client, so its own runs in a child: wandb_client.py, which describes what the two say.
 * Training never waits for it. What it has not taken yet waits here, and a socket, unlike a pipe, needs no SIGPIPE. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "base/machine.h"
#include "base/memory.h"
#include "tracking/tracker.h"

enum { CHANNEL = 3, MOST_WAITING_BYTES = 256 << 20, TIMEOUTS_TO_START = 6 };

static const char client[] = {
#include "wandb_client.inc"
    0};

typedef struct child {
    const ls_tracked_run *run;
    pid_t pid;
    int socket;
    ls_path log;
    double started;
    bool opened, finished;
    char *waiting;
    int64_t sent, size, room;
    char heard[2048]; /* the start of its next line */
    char blame[2048]; /* what to say if it falls silent */
} child;

static double patience(const child *c)
{
    return ls_real(c->run->settings, "tracker-timeout");
}

static int add_bytes(const char *bytes, size_t size, void *self)
{
    child *c = self;
    char *grown = ls_grow(c->waiting, &c->room, c->size + (int64_t)size, 1);
    if (!grown)
        return -1;
    c->waiting = grown;
    memcpy(c->waiting + c->size, bytes, size);
    c->size += (int64_t)size;
    return 0;
}

/* Releases `line`. */
static ls_status queue(child *c, json_t *line)
{
    const bool failed = json_dump_callback(line, add_bytes, c, JSON_COMPACT | LS_JSON_DIGITS) || add_bytes("\n", 1, c);
    json_decref(line);
    if (c->size > MOST_WAITING_BYTES)
        return LS_FAIL(LS_FAILED, "its client is %d MiB behind; raise --log-every", MOST_WAITING_BYTES >> 20);
    return failed ? LS_FAIL(LS_FAILED, "--run-name, --out, --wandb-project and --wandb-entity must be UTF-8") : LS_OK;
}

static ls_status take_line(child *c, const char *line)
{
    if (*line == '!')
        return LS_FAIL(LS_FAILED, "%s", line + 1);
    if (*line == '?')
        snprintf(c->blame, sizeof c->blame, "%s", line + 1);
    if (*line == '=')
        c->run->say(c->run->listener, line + 1);
    c->opened |= *line == '=';
    c->finished |= *line == '.';
    return LS_OK;
}

static ls_status listen_to(child *c)
{
    while (!c->finished) {
        const size_t used = strlen(c->heard);
        const ssize_t size = recv(c->socket, c->heard + used, sizeof c->heard - 1 - used, MSG_DONTWAIT);
        if (size < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        if (size <= 0)
            return LS_FAIL(LS_FAILED, "its client, under --wandb-python %s, ended too soon; see %s",
                           ls_text(c->run->settings, "wandb-python"), c->log.text);
        c->heard[used + (size_t)size] = '\0';
        for (char *end; (end = strchr(c->heard, '\n')); memmove(c->heard, end + 1, strlen(end + 1) + 1)) {
            *end = '\0';
            LS_TRY(take_line(c, c->heard));
        }
    }
    return LS_OK;
}

static ls_status exchange(child *c)
{
    if (c->sent < c->size) /* if this fails, the child's last words say why */
        c->sent +=
            ls_max(send(c->socket, c->waiting + c->sent, (size_t)(c->size - c->sent), MSG_DONTWAIT | MSG_NOSIGNAL), 0);
    if (c->sent == c->size)
        c->sent = c->size = 0;
    return listen_to(c);
}

static ls_status give_up(const child *c)
{
    return LS_FAIL(LS_FAILED, "%s, or raise --tracker-timeout; see %s", c->blame, c->log.text);
}

static ls_status poll_child(void *self)
{
    child *c = self;
    LS_TRY(exchange(c));
    return c->opened || ls_now() - c->started < TIMEOUTS_TO_START * patience(c) ? LS_OK : give_up(c);
}

/* In a session of its own, it can ask for no key at the terminal, and Ctrl-C leaves it time to finish. */
static int spawn(child *c, int their_end)
{
    char *const words[] = {(char *)ls_text(c->run->settings, "wandb-python"), "-c", (char *)client, NULL};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, their_end, CHANNEL);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, c->log.text, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    const int error = posix_spawnp(&c->pid, words[0], &files, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    c->pid = error ? 0 : c->pid;
    return error;
}

static ls_status start_child(void *self, const ls_tracked_run *run, const char *id)
{
    child *c = self;
    const ls_settings *settings = run->settings;
    const char *python = ls_text(settings, "wandb-python");
    *c = (child){run, .socket = -1, .log = ls_path_join(run->folder, "wandb-client.log"), .started = ls_now()};
    snprintf(c->blame, sizeof c->blame, "its client has not started; check --wandb-python %s", python);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return LS_FAIL(LS_FAILED, "cannot make a socket for its client: %s", strerror(errno));
    c->socket = ends[0];
    const int error = spawn(c, ends[1]);
    close(ends[1]);
    if (error)
        return LS_FAIL(LS_FAILED, "cannot run %s: %s; name a Python that has wandb with --wandb-python", python,
                       strerror(error));
    return queue(c, json_pack("{ss ss ss* ss* ss* sO sf}", "id", id, "folder", run->folder, "name",
                              ls_text(settings, "run-name"), "project", ls_text(settings, "wandb-project"), "entity",
                              ls_text(settings, "wandb-entity"), "record", run->record, "seconds",
                              TIMEOUTS_TO_START * patience(c)));
}

static ls_status write_figures(void *self, int64_t step, json_t *figures)
{
    return queue(self, json_pack("{sI sO}", "step", (json_int_t)step, "figures", figures));
}

static ls_status await_child(void *self, bool run_failed)
{
    child *c = self;
    LS_TRY(exchange(c));
    const double deadline = (c->opened ? ls_now() : c->started) + patience(c);
    LS_TRY(queue(c, json_pack("{si}", "exit_code", run_failed)));
    while (!c->finished) {
        if (ls_now() > deadline)
            return give_up(c);
        poll(&(struct pollfd){c->socket, c->size ? POLLIN | POLLOUT : POLLIN}, 1, 50);
        LS_TRY(exchange(c));
    }
    return LS_OK;
}

static void end_child(void *self)
{
    child *c = self;
    if (c->socket >= 0)
        close(c->socket);
    if (c->pid && waitpid(c->pid, NULL, WNOHANG) == 0) {
        kill(-c->pid, SIGKILL);
        waitpid(c->pid, NULL, 0);
    }
    free(c->waiting);
}

const ls_tracker ls_wandb = {"wandb", sizeof(child), start_child, write_figures, poll_child, await_child, end_child};

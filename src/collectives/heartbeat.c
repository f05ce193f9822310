/* Rank r beats to the ranks r + 1, r + 2, r + 4 and so on, in a ring. However the ranks are parted, each side has one
 * that misses its nearest neighbour, and the news reaches the rest in log n hops over connections that are open
 * already.
 */
#include "collectives/heartbeat.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/machine.h"
#include "base/sentry.h"
#include "collectives/launcher.h"

enum { BEAT, GIVE_UP, MOST_PEERS = 31 };

static const double TICK = 0.2; /* seconds */
/* A farther rank waits this much longer for each doubling, so that few say the same thing. */
static const double DEFERENCE = 0.6;

struct ls_heartbeat {
    const ls_connection *connection;
    int rank, size, peers;
    double silence[MOST_PEERS]; /* the seconds since rank - 2^i was heard */
    _Atomic double patience;
    atomic_bool has_left;
    char farewell[LS_MESSAGE_SIZE];
    ls_watchdog *watchdog;
    ls_sentry sentry;
};

ls_process_name ls_name_greeter(const ls_greeting *greetings, int process)
{
    ls_process_name name;
    snprintf(name.text, sizeof name.text, "rank %d on %s", process, greetings[process].host);
    return name;
}

static ls_process_name name_of(const ls_heartbeat *heart, int rank)
{
    return ls_name_greeter(heart->connection->greetings, rank);
}

static int watched(const ls_heartbeat *heart, int peer)
{
    return (heart->rank + heart->size - (1 << peer)) % heart->size;
}

static void tell_watchers(const ls_heartbeat *heart, int kind)
{
    const ls_post *post = &heart->connection->post;
    for (int peer = 0; peer < heart->peers; peer++)
        post->send(post, (heart->rank + (1 << peer)) % heart->size, kind);
}

/* Silence from all of several other hosts is more likely this one's fault than theirs. */
static bool is_cut_off(const ls_heartbeat *heart)
{
    const ls_greeting *greetings = heart->connection->greetings;
    const char *first = NULL;
    bool several = false;
    for (int peer = 0; peer < heart->peers; peer++) {
        const char *host = greetings[watched(heart, peer)].host;
        if (strcmp(host, greetings[heart->rank].host) == 0)
            continue;
        if (heart->silence[peer] < heart->patience / 2)
            return false;
        first = first ? first : host;
        several = several || strcmp(host, first) != 0;
    }
    return several;
}

static void accuse(const ls_heartbeat *heart, int rank)
{
    const char *advice = "Repeating the command resumes from the last checkpoint, on any hosts";
    if (is_cut_off(heart))
        fprintf(stderr, "%s: %s is cut off: for %g s it has heard nothing from %s, or from any other host. %s\n",
                program_invocation_short_name, name_of(heart, heart->rank).text, heart->patience,
                name_of(heart, rank).text, advice);
    else
        fprintf(stderr,
                "%s: %s is lost: for %g s (--rank-timeout) rank %d has heard nothing from it, so it is dead, "
                "stopped or cut off. %s\n",
                program_invocation_short_name, name_of(heart, rank).text, heart->patience, heart->rank, advice);
}

/* Whether the run can go on. */
static bool listen_to_peers(ls_heartbeat *heart, double seconds)
{
    const ls_post *post = &heart->connection->post;
    for (int peer = 0; peer < heart->peers; peer++)
        heart->silence[peer] += seconds;
    /* Read first, so that a note is compared with the final count of collectives. */
    const bool has_left = heart->has_left;
    for (ls_note note; post->take(post, &note);) {
        if (note.kind == GIVE_UP)
            return false;
        if (has_left && note.is_ahead) {
            fprintf(stderr, "%s: %s left the run early%s%s\n", program_invocation_short_name,
                    name_of(heart, heart->rank).text, *heart->farewell ? ": " : "", heart->farewell);
            return false;
        }
        for (int peer = 0; peer < heart->peers; peer++)
            if (watched(heart, peer) == note.from)
                heart->silence[peer] = 0;
    }
    for (int peer = 0; peer < heart->peers; peer++)
        if (heart->silence[peer] >= heart->patience + peer * DEFERENCE) {
            accuse(heart, watched(heart, peer));
            return false;
        }
    return true;
}

static void *beat(void *context)
{
    ls_heartbeat *heart = context;
    char stuck[256];
    snprintf(stuck, sizeof stuck, "%s can no longer reach the others", name_of(heart, heart->rank).text);
    double last = ls_now();
    for (bool well = true; well;) {
        ls_watchdog_set(heart->watchdog, 2 * heart->patience, stuck);
        tell_watchers(heart, BEAT);
        if (!ls_sentry_nap(&heart->sentry, TICK))
            return NULL;
        /* A long nap is time spent stopped, as by Ctrl-Z, and the others were probably stopped too. */
        const double now = ls_now();
        well = listen_to_peers(heart, fmin(now - last, 2 * TICK));
        last = now;
    }
    if (ls_when_stuck && heart->connection->transport.local_size < heart->size)
        ls_hurry_launcher();
    /* The first exit makes the launcher end the others, so the news gets time for all its hops. */
    for (int hop = 0; hop <= heart->peers; hop++) {
        tell_watchers(heart, GIVE_UP);
        ls_sentry_nap(&heart->sentry, TICK);
    }
    ls_watchdog_rest(heart->watchdog);
    if (ls_when_stuck)
        ls_when_stuck();
    return NULL;
}

ls_status ls_heartbeat_start(ls_heartbeat **out, const ls_connection *connection, ls_watchdog *watchdog,
                             double patience)
{
    const int rank = connection->transport.rank, size = connection->transport.size;
    ls_heartbeat *heart = malloc(sizeof *heart);
    if (heart) {
        *heart = (ls_heartbeat){connection, rank, size, .patience = patience, .watchdog = watchdog};
        while ((int64_t)1 << heart->peers < size)
            heart->peers++;
    }
    if (heart && ls_sentry_start(&heart->sentry, beat, heart)) {
        *out = heart;
        return LS_OK;
    }
    free(heart);
    return LS_FAIL(LS_FAILED, "%s cannot start a thread", ls_name_greeter(connection->greetings, rank).text);
}

void ls_heartbeat_allow(ls_heartbeat *heart, double patience)
{
    if (heart)
        heart->patience = patience;
}

void ls_heartbeat_leave(ls_heartbeat *heart, const char *cause)
{
    if (!heart)
        return;
    snprintf(heart->farewell, sizeof heart->farewell, "%s", cause);
    heart->has_left = true;
}

void ls_heartbeat_stop(ls_heartbeat *heart)
{
    if (!heart)
        return;
    ls_sentry_dismiss(&heart->sentry);
    free(heart);
}

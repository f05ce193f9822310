/* The heartbeat among more ranks than one machine could run as processes, over a made-up post. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "collectives/heartbeat.h"
#include "support.h"

enum { RANKS = 200, LOG_RANKS = 8, ON_A_HOST = 8, PATIENCE = 2 };

static struct {
    pthread_mutex_t lock;
    int ranks[RANKS];
    struct {
        bool full, ever;
        int kind;
    } boxes[RANKS][RANKS]; /* by receiver and sender */
    int cut_host;
} network = {PTHREAD_MUTEX_INITIALIZER};

static atomic_int ended;

static void count_end(void)
{
    ended++;
}

static void send_note(const ls_post *post, int to, int kind)
{
    const int from = *(int *)post->context;
    pthread_mutex_lock(&network.lock);
    if ((from / ON_A_HOST == network.cut_host) == (to / ON_A_HOST == network.cut_host)) {
        network.boxes[to][from].full = network.boxes[to][from].ever = true;
        network.boxes[to][from].kind = kind;
    }
    pthread_mutex_unlock(&network.lock);
}

static bool take_note(const ls_post *post, ls_note *note)
{
    const int to = *(int *)post->context;
    int from = 0;
    pthread_mutex_lock(&network.lock);
    while (from < RANKS && !network.boxes[to][from].full)
        from++;
    if (from < RANKS) {
        network.boxes[to][from].full = false;
        *note = (ls_note){from, network.boxes[to][from].kind};
    }
    pthread_mutex_unlock(&network.lock);
    return from < RANKS;
}

/* Runs the ranks, and cuts a host off once they have lasted longer than their patience. Gives how many ended before. */
static int lose_host(int host)
{
    static ls_greeting greetings[RANKS];
    static ls_connection connections[RANKS];
    ls_heartbeat *hearts[RANKS];
    network.cut_host = -1;
    ls_when_stuck = count_end;
    for (int rank = 0; rank < RANKS; rank++)
        snprintf(greetings[rank].host, sizeof greetings[rank].host, "node%d", rank / ON_A_HOST);
    for (int rank = 0; rank < RANKS; rank++) {
        network.ranks[rank] = rank;
        connections[rank] =
            (ls_connection){{rank, RANKS, RANKS}, greetings, {send_note, take_note, &network.ranks[rank]}};
        assert_ok(ls_heartbeat_start(&hearts[rank], &connections[rank], NULL, PATIENCE));
    }
    sleep(PATIENCE + 1);
    const int early = ended;
    pthread_mutex_lock(&network.lock);
    network.cut_host = host;
    pthread_mutex_unlock(&network.lock);
    for (int tenths = 0; ended < RANKS && tenths < 1200; tenths++)
        usleep(100000);
    for (int rank = 0; rank < RANKS; rank++)
        ls_heartbeat_stop(hearts[rank]);
    return early;
}

static void both_sides_name_a_lost_host_and_end(void **state)
{
    FILE *said = tmpfile();
    const int terminal = dup(STDERR_FILENO);
    dup2(fileno(said), STDERR_FILENO);
    const int early = lose_host(5);
    dup2(terminal, STDERR_FILENO);
    close(terminal);
    assert_int_equal(early, 0);
    assert_int_equal(ended, RANKS);

    int lost = 0, cut_off = 0, lines = 0;
    rewind(said);
    for (char line[512]; fgets(line, sizeof line, said); lines++) {
        lost += strstr(line, " on node5 is lost") != NULL;
        cut_off += strstr(line, " on node5 is cut off") != NULL;
    }
    fclose(said);
    assert_true(lost && cut_off);
    assert_int_equal(lines, lost + cut_off);

    for (int to = 0; to < RANKS; to++) {
        int senders = 0;
        for (int from = 0; from < RANKS; from++)
            senders += network.boxes[to][from].ever;
        assert_int_equal(senders, LOG_RANKS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(both_sides_name_a_lost_host_and_end)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

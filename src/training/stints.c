/* A run is one stint, or one on each set of cards that the planner takes it to. */
#include "training/trainer.h"

typedef struct training {
    ls_trainer first;   /* the process's first rank, which holds the run's files from one stint to the next */
    ls_trainer pattern; /* for the other ranks */
    ls_result **out;
} training;

static ls_status train_as_rank(void *context, const ls_transport *group, int thread)
{
    training *shared = context;
    ls_trainer copy = shared->pattern, *t = thread ? &copy : &shared->first;
    t->job = copy.job;
    const ls_status status = ls_train_on(shared->out, t, group, thread);
    if (status == LS_OK && t->moving && !thread)
        ls_job_rank_cards(&t->job, &shared->pattern.job.seats);
    if (t->job.engine.diverged)
        atomic_store(&ls_run_diverged, true);
    ls_trainer_stop(t);
    return status;
}

static void make_pattern(training *t, ls_job job)
{
    t->pattern = t->first;
    t->pattern.job = job;
    t->pattern.progress = (ls_progress){.started = t->first.progress.started};
    t->pattern.keeps = false;
    t->pattern.saver = NULL;
    t->pattern.luggage_room = (ls_arena){0};
}

static ls_status move_to(training *t, int cards)
{
    make_pattern(t, t->pattern.job);
    return ls_job_spread_again(&t->pattern.job, cards, train_as_rank, t);
}

static ls_status retreat_to(training *t, int cards)
{
    ls_say(t->first.job.settings, "Notice: going on with %d GPU%s, since a move failed: %s.", cards, ls_plural(cards),
           ls_error());
    ls_search_keep_cards(&t->first.steering.searches[0], cards);
    return move_to(t, cards);
}

/* Another job may take a card that this one has given up. Then it goes back, or to any one card that it can get. */
static ls_status move(training *t)
{
    const ls_steering *steering = &t->first.steering;
    const int before = steering->in_force.cards;
    ls_status status = move_to(t, ls_steering_move(steering));
    for (int tried = 0; status != LS_OK && t->first.moving && tried <= steering->searches[0].offer.start.cards;
         tried++) {
        if (tried)
            ls_rotate_seats(&t->pattern.job.seats);
        status = retreat_to(t, tried ? 1 : before);
    }
    if (status != LS_OK && t->first.moving)
        ls_say(t->first.job.settings, "Step %ld is saved. To go on, repeat the command.", t->first.saved_step);
    return status;
}

static ls_status train(training *t)
{
    make_pattern(t, t->first.job);
    LS_TRY(ls_job_spread(&t->pattern.job, ls_integer(t->first.job.settings, "workers"), train_as_rank, t));
    while (t->first.moving)
        LS_TRY(move(t));
    return LS_OK;
}

ls_status ls_train(ls_result **out, const ls_settings *settings)
{
    const ls_transport *processes;
    LS_TRY(ls_group_join(&processes));
    training t = {{.lock = -1, .saved_step = -1, .published_step = -1, .progress.started = ls_now()}, .out = out};
    ls_trainer *first = &t.first;
    ls_status status = ls_agree(processes, ls_trainer_prepare(first, settings, processes));
    if (status == LS_OK)
        status = train(&t);
    ls_tracking_close(first->tracking, status != LS_OK);
    ls_request_stop(0);
    ls_trainer_close_files(first);
    ls_arena_free(&first->luggage_room);
    ls_job_end(&first->job);
    return status;
}

void ls_shutdown(void)
{
    ls_group_leave();
}

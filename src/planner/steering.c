#include "planner/steering.h"

#include <math.h>

#define SECONDS_FOR_ADVICE 0.1
#define SECONDS_BETWEEN_WORDS 60
#define UNEVEN 1.25

void ls_steering_start(ls_steering *s, ls_job *job)
{
    if (s->begun) {
        s->in_force = (ls_lineup){s->searches[0].now.cards, 1, 1};
        return;
    }
    ls_offer offer = ls_job_offer(job);
    for (int phase = 0; phase < job->model->training_phases; phase++) {
        ls_search_begin(&s->searches[phase], offer);
        offer.cards_fixed = offer.start.cards;
    }
    int64_t limit = ls_is_set(job->settings, "max-time") ? -(int64_t)fmin(ls_real(job->settings, "max-time") + 1, 1e15)
                                                         : -INT64_MAX;
    job->group->reduce(job->group, &limit, 1, LS_REDUCE_MAX);
    s->most_seconds = -(double)limit;
    s->begun = true;
    s->in_force = offer.start;
}

int ls_steering_move(const ls_steering *s)
{
    return s->searches[0].now.cards != s->in_force.cards ? s->searches[0].now.cards : 0;
}

static ls_status take(ls_steering *s, ls_job *job, ls_lineup lineup)
{
    lineup.cards = s->in_force.cards;
    if (ls_same_lineup(lineup, s->in_force))
        return LS_OK;
    s->in_force = lineup;
    return ls_job_follow(job, lineup);
}

ls_status ls_steer(ls_steering *s, ls_job *job, int phase)
{
    return take(s, job, s->searches[phase].now);
}

ls_status ls_steer_to_best(ls_steering *s, ls_job *job)
{
    return take(s, job, s->searches[0].best);
}

static void describe_shares(ls_steering *s, ls_job *job, ls_news *news)
{
    ls_shares *shares = &job->engine.rank_shares;
    const ls_member *slowest = shares->members, *fastest = shares->members;
    for (const ls_member *member = shares->members; member < shares->members + shares->count; member++) {
        slowest = member->weight < slowest->weight ? member : slowest;
        fastest = member->weight > fastest->weight ? member : fastest;
    }
    const int slow = (int)(slowest - shares->members);
    const int64_t *bounds = ls_shares_divide(shares, job->demand.grains);
    const bool own_card = job->seats.card_count && job->processes->size == 1;
    snprintf(news->shares.words.text, sizeof news->shares.words.text,
             "%s%d runs at %.0f%% of the fastest one's speed, so it takes %ld of the %ld grains.",
             own_card                                   ? "cuda:"
             : job->group->size == job->processes->size ? "MPI rank "
                                                        : "Worker ",
             own_card ? job->seats.cards[slow % job->seats.card_count].number : slow,
             100 * slowest->weight / fastest->weight, bounds[slow + 1] - bounds[slow], job->demand.grains);
    if (fastest->weight > UNEVEN * slowest->weight && s->elapsed >= s->next_word_on_shares) {
        news->shares.aloud = true;
        s->next_word_on_shares = 2 * s->elapsed + SECONDS_BETWEEN_WORDS;
    }
}

/* A choice that keeps changing is said less and less often. */
static ls_status describe_choice(ls_steering *s, ls_job *job, ls_finding *choice)
{
    const ls_search *search = &s->searches[0];
    const int width = ls_lineup_width(search->best);
    choice->aloud =
        ls_lineup_width(search->offer.start) > 1 && width != s->said_width && s->elapsed >= s->next_word_on_choice;
    if (!choice->aloud && ls_same_lineup(search->best, s->logged))
        return LS_OK;
    if (choice->aloud) {
        s->next_word_on_choice = s->said_width ? 2 * s->elapsed + SECONDS_BETWEEN_WORDS : 0;
        s->said_width = width;
    }
    s->logged = search->best;
    LS_TRY(ls_steer_to_best(s, job));
    choice->words = ls_explain_choice(search, ls_job_micro_batch(job));
    return LS_OK;
}

/* The user's count is obeyed, so this rests on the parts of a step, and not on a trial. */
static void advise(ls_steering *s, const ls_job *job, ls_timing step, ls_news *news)
{
    const ls_search *search = &s->searches[0];
    const bool by_workers = ls_is_set(job->settings, "workers") && job->engine.total_workers > job->processes->size;
    if (s->advised || search->steps == 0)
        return;
    s->total = ls_same_lineup(s->in_force, s->advised_on) ? ls_timing_sum(s->total, step) : step;
    s->advised_on = s->in_force;
    s->advised = s->total.seconds > SECONDS_FOR_ADVICE && s->total.steps > 1;
    if (!s->advised)
        return;
    const bool ranks = !by_workers && job->processes->size > 1;
    const int64_t count = by_workers ? job->engine.total_workers : job->processes->size;
    const ls_sentence advice = ls_advise_fewer(s->total, &search->offer, count, ranks ? "MPI rank" : "worker");
    /* Crowded cores had their warning at the start. */
    news->warning.aloud = job->engine.spec.card || ls_lineup_width(s->in_force) <= job->limits.cpus;
    if (*advice.text)
        snprintf(news->warning.words.text, sizeof news->warning.words.text, "Warning: %s %s", advice.text,
                 job->processes->size > 1 ? "Start fewer; the result stays the same."
                                          : "Leave out --workers, and lockstep chooses by measuring.");
}

ls_status ls_steering_observe(ls_steering *s, ls_job *job, const ls_step_report *step, ls_news *news)
{
    ls_search *search = &s->searches[step->phase];
    const bool ran_best = ls_same_lineup(search->now, search->best);
    *news = (ls_news){0};
    s->elapsed += step->timing.seconds;
    bool moved;
    LS_TRY(ls_engine_rebalance(&job->engine, job->demand.grains, step->carried, step->samples, &moved));
    if (moved)
        describe_shares(s, job, news);
    const bool concluded = ls_search_observe(search, step->timing, step->steps_left);
    if (step->phase)
        return LS_OK;
    if (ran_best)
        advise(s, job, step->timing, news);
    s->choice_due = (s->choice_due || concluded) && !search->offer.fixed;
    if (!s->choice_due || ls_steering_move(s)) /* it is told from the cards that it names */
        return LS_OK;
    s->choice_due = false;
    return describe_choice(s, job, &news->choice);
}

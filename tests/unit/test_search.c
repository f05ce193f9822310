/* The planner's decisions, on imagined machines with a fake clock. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "planner/words.h"
#include "support.h"

typedef struct machine {
    int cards, cores, free_cores; /* other jobs have the rest of the cores */
    int64_t grains;
    double grain, launch, update; /* seconds: for each grain, for each worker's pass, and for the rest */
    double exchange;              /* among very many cards; on a CPU, the cost of each further thread */
    double thread_gain;           /* what a worker's further thread is worth */
    double startup;
    int best_halvings;
    float noise, ragged;
} machine;

/* A batch of 32 in grains of 4, on cards whose 6.5 million sums go over a link of 2 GB/s. */
static const machine lamp_on_five = {
    5, .grains = 8, .grain = 0.0008, .launch = 0.002, .update = 0.001, .exchange = 0.039, .startup = 2};
/* A batch of 768, whose 1.4 million sums go over the same link. */
static const machine lstm_on_three = {
    3, .grains = 192, .grain = 0.0005, .launch = 0.004, .update = 0.0003, .exchange = 0.008, .startup = 2};
static const machine laptop = {
    0, 8, 8, .grains = 64, .grain = 0.001, .update = 0.001, .exchange = 1e-5, .thread_gain = 0.7};

static ls_timing time_of(const machine *m, ls_lineup lineup, double size)
{
    const int workers = ls_lineup_workers(lineup), width = ls_lineup_width(lineup);
    const double crowding = m->cards ? 1 : fmax(1, pow((double)width / m->free_cores, 1.5));
    const double grain = m->grain * size * crowding * (1 + 0.08 * abs(lineup.halvings - m->best_halvings)) /
                         (1 + m->thread_gain * (lineup.threads - 1));
    ls_timing t = {.compute = m->launch + grain * (double)m->grains / workers,
                   .work = 1000 * size,
                   .steps = 1,
                   .startup = m->startup};
    t.waiting = m->launch + grain * (double)ls_ceil_div(m->grains, workers) - t.compute;
    t.waiting += m->cards ? 0 : m->exchange * (width - 1);
    t.exchange = m->cards ? m->exchange * (workers - 1) / workers : 0;
    t.seconds = t.compute + t.waiting + t.exchange + m->update;
    t.cpu = t.seconds * fmin(width, m->free_cores);
    return t;
}

static ls_search search_on(const machine *m)
{
    const int workers = (int)ls_min(m->cores, m->grains);
    ls_search search;
    ls_search_begin(&search,
                    (ls_offer){m->cards ? (ls_lineup){m->cards, 1, 1} : (ls_lineup){0, workers, m->cores / workers},
                               .processes = 1, .cores = m->cores, .grains = m->grains, .most_halvings = 3});
    return search;
}

static double best_fixed(const machine *m)
{
    double best = INFINITY;
    for (int cards = 1; cards <= m->cards; cards++)
        best = fmin(best, time_of(m, (ls_lineup){cards, 1, 1, m->best_halvings}, 1).seconds);
    for (int workers = 1; workers <= m->cores; workers++)
        for (int threads = 1; threads <= m->cores / workers; threads++)
            best = fmin(best, time_of(m, (ls_lineup){0, workers, threads, m->best_halvings}, 1).seconds);
    return best;
}

typedef struct journey {
    double over_best; /* its time, with trials and moves, over that of the best fixed placement */
    int moves, steps_on_trial;
} journey;

static journey run(ls_search *search, const machine *m, int steps, int steps_after)
{
    journey j = {0};
    for (int step = 1; step <= steps; step++) {
        const ls_lineup lineup = search->now;
        const double size = 1 + draw_between(-m->ragged, m->ragged);
        ls_timing t = time_of(m, lineup, size);
        j.over_best += time_of(m, lineup, 1).seconds;
        j.steps_on_trial += !ls_same_lineup(lineup, search->best);
        t = ls_timing_scaled(t, 1 + draw_between(-m->noise, m->noise));
        t.steps = 1;
        t.work = 1000 * size;
        ls_search_observe(search, t, steps - step + steps_after);
        assert_true(ls_same_lineup(search->now, search->offer.start) || ls_offer_allows(&search->offer, search->now));
        j.moves += search->now.cards != lineup.cards;
    }
    j.over_best = (j.over_best + j.moves * m->startup) / (steps * best_fixed(m));
    return j;
}

static void expect_words(const ls_search *search, const char *words)
{
    assert_string_equal(ls_explain_choice(search, 4).text, words);
}

static void lamp_leaves_slow_linked_cards(void **state)
{
    ls_search search = search_on(&lamp_on_five);
    assert_true(run(&search, &lamp_on_five, 50 * 4044, 0).over_best < 1.02);
    expect_words(&search, "Using 1 of 5 GPUs: with 5, a step would spend 87% of its time exchanging gradients.");
}

static void lamp_takes_as_many_cards_as_a_better_link_can_serve(void **state)
{
    machine m = lamp_on_five;
    m.exchange = 0.003;
    ls_search search = search_on(&m);
    assert_true(run(&search, &m, 50 * 4044, 0).over_best < 1.05);
    assert_in_range(search.best.cards, 4, 5);
}

static void the_lstm_keeps_its_three_cards(void **state)
{
    ls_search search = search_on(&lstm_on_three);
    assert_true(run(&search, &lstm_on_three, 40000, 0).over_best < 1.02);
    expect_words(&search, "Using all 3 GPUs: a step spends 13% of its time exchanging gradients.");
}

static void cards_that_hide_their_exchange_are_never_left(void **state)
{
    machine m = lstm_on_three;
    m.exchange = 0.001;
    ls_search search = search_on(&m);
    assert_int_equal(run(&search, &m, 40000, 0).moves, 0);
}

static void a_short_run_makes_only_a_move_that_pays(void **state)
{
    ls_search search = search_on(&lamp_on_five);
    assert_int_equal(run(&search, &lamp_on_five, 100, 0).moves, 0);
    assert_non_null(strstr(ls_explain_choice(&search, 4).text, "too short to pay for trying fewer"));
    search = search_on(&lamp_on_five);
    assert_int_equal(run(&search, &lamp_on_five, 1000, 0).moves, 1);
}

/* Their passes are nearly all launches, so one card is far faster than its share of the rows suggests. */
static void cards_with_too_few_rows_are_left(void **state)
{
    const machine m = {5,           .grains = 16, .grain = 0.0002, .launch = 0.002, .update = 0.001, .exchange = 0.008,
                       .startup = 5};
    ls_search search = search_on(&m);
    assert_true(*ls_advise_fewer(time_of(&m, search.now, 1), &search.offer, 5, "worker").text);
    assert_true(run(&search, &m, 100000, 0).over_best < 1.05);
    assert_int_equal(search.best.cards, 1);
}

static void a_tiny_batch_takes_one_core(void **state)
{
    const machine m = {0, 8, 8, .grains = 8, .grain = 2e-6, .update = 2e-5, .exchange = 2e-5};
    ls_search search = search_on(&m);
    assert_true(run(&search, &m, 50000, 0).over_best < 1.05);
    assert_non_null(strstr(ls_explain_choice(&search, 4).text, "Using 1 of 8 cores: with 8, a step would spend 8"));
}

static void threads_take_the_cores_that_grains_leave_idle(void **state)
{
    machine m = laptop;
    m.grains = 9;
    m.thread_gain = 0.9;
    ls_search search = search_on(&m);
    assert_true(run(&search, &m, 5000, 0).over_best < 1.05);
    assert_true(search.best.threads > 1);
}

static void a_smaller_micro_batch_is_found(void **state)
{
    machine m = laptop;
    m.best_halvings = 3;
    ls_search search = search_on(&m);
    assert_true(run(&search, &m, 5000, 0).over_best < 1.03);
    expect_words(&search, "Using all 8 cores, as 8 workers x 1 thread, 4 samples at a time: with the usual "
                          "micro-batch, a step would take 21% longer.");
}

static void it_looks_again_when_another_job_comes_and_goes(void **state)
{
    machine m = laptop;
    ls_search search = search_on(&m);
    run(&search, &m, 2000, 60000);
    assert_int_equal(ls_lineup_width(search.best), 8);
    m.free_cores = 2;
    run(&search, &m, 1000, 60000);
    assert_int_equal(ls_lineup_width(search.best), 2);
    m.free_cores = 8;
    run(&search, &m, 15000, 40000);
    assert_int_equal(ls_lineup_width(search.best), 8);
}

static void a_short_run_leaves_cores_that_it_does_not_get_and_risks_little(void **state)
{
    machine m = laptop;
    ls_search search = search_on(&m);
    assert_true(run(&search, &m, 40, 0).over_best < 1.02);
    m.free_cores = 4;
    search = search_on(&m);
    run(&search, &m, 40, 0);
    assert_true(ls_same_lineup(search.best, (ls_lineup){0, 4, 1}));
}

/* By their seconds alone, the rival's light steps would win. */
static void steps_are_compared_by_their_work(void **state)
{
    machine m = laptop;
    m.update = m.exchange = 0;
    ls_search search = search_on(&m);
    for (int step = 0; step < 5000; step++) {
        const double size = ls_same_lineup(search.now, search.offer.start) ? 1 : 0.6;
        ls_search_observe(&search, time_of(&m, search.now, size), 5000 - step);
        assert_true(ls_same_lineup(search.best, search.offer.start));
    }
    assert_true(search.tried_count > 3);
}

static void what_the_user_has_set_is_obeyed(void **state)
{
    ls_search search = search_on(&lamp_on_five);
    search.offer.fixed = true;
    assert_int_equal(run(&search, &lamp_on_five, 5000, 0).steps_on_trial, 0);
    assert_string_equal(ls_advise_fewer(search.standard, &search.offer, 5, "worker").text,
                        "fewer workers would be faster. With 5, a step takes 35.8 ms and spends 87% of its time "
                        "exchanging gradients; with 1 it should take about 8.63 ms.");
    search = search_on(&lstm_on_three);
    assert_string_equal(ls_advise_fewer(time_of(&lstm_on_three, search.now, 1), &search.offer, 3, "worker").text, "");
}

static void cards_that_cannot_be_had_are_not_asked_for_again(void **state)
{
    ls_search search = search_on(&lamp_on_five);
    ls_search_keep_cards(&search, 4);
    assert_int_equal(run(&search, &lamp_on_five, 50000, 0).moves, 0);
    assert_int_equal(search.best.cards, 4);
}

static double draw_scale(double low, double high)
{
    return low * pow(high / low, draw_between(0, 1));
}

static void any_long_run_is_close_to_the_best_fixed_placement(void **state)
{
    enum { MACHINES = 200, STEPS = 20000 };
    double total = 0, worst = 0;
    seed_draws(5);
    for (int i = 0; i < MACHINES; i++) {
        machine m = {.grains = (int64_t)draw_scale(8, 300), .update = 0.005, .ragged = 0.2F};
        m.grain = draw_scale(i % 2 ? 0.002 : 0.01, 1) / (double)m.grains;
        m.exchange = draw_scale(0.0001, 0.1);
        if (i % 2) {
            m.cards = 2 + (int)(draw_bits() % 7);
            m.launch = draw_scale(0.001, 0.01);
            m.startup = draw_scale(0.001, 0.008) * STEPS * best_fixed(&m); /* up to 5 s in ten minutes */
            m.noise = 0.02F;
        } else {
            m.cores = m.free_cores = 2 << draw_bits() % 3;
            m.exchange /= 10;
            m.thread_gain = draw_between(0.3F, 0.9F);
            m.best_halvings = (int)(draw_bits() % 3);
            m.noise = 0.15F;
        }
        ls_search search = search_on(&m);
        const double ratio = run(&search, &m, STEPS, 0).over_best;
        total += ratio;
        worst = fmax(worst, ratio);
    }
    assert_true(total / MACHINES < 1.015);
    assert_true(worst < 1.05);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lamp_leaves_slow_linked_cards),
        cmocka_unit_test(lamp_takes_as_many_cards_as_a_better_link_can_serve),
        cmocka_unit_test(the_lstm_keeps_its_three_cards),
        cmocka_unit_test(cards_that_hide_their_exchange_are_never_left),
        cmocka_unit_test(a_short_run_makes_only_a_move_that_pays),
        cmocka_unit_test(cards_with_too_few_rows_are_left),
        cmocka_unit_test(a_tiny_batch_takes_one_core),
        cmocka_unit_test(threads_take_the_cores_that_grains_leave_idle),
        cmocka_unit_test(a_smaller_micro_batch_is_found),
        cmocka_unit_test(it_looks_again_when_another_job_comes_and_goes),
        cmocka_unit_test(a_short_run_leaves_cores_that_it_does_not_get_and_risks_little),
        cmocka_unit_test(steps_are_compared_by_their_work),
        cmocka_unit_test(what_the_user_has_set_is_obeyed),
        cmocka_unit_test(cards_that_cannot_be_had_are_not_asked_for_again),
        cmocka_unit_test(any_long_run_is_close_to_the_best_fixed_placement),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* A run's signs of life. Under --max-restarts they lie in memory that the supervisor shares, and so outlast a crash. */
#pragma once

#include <stdatomic.h>

#include "backends/cards.h"

typedef struct ls_card_vitals {
    ls_card card;
    atomic_int calls_under_way; /* in the driver, of those that a hung card would hold up */
    atomic_uint calls_ended;
    atomic_bool failed; /* in this attempt */
    int failures;       /* in those before */
} ls_card_vitals;

typedef struct ls_vitals {
    int restarts;
    atomic_int_fast64_t step; /* the latest that this attempt began, or 0 */
    atomic_bool told_to_stop, nccl_failed;
    atomic_int card_count;
    ls_card_vitals cards[LS_MAX_CARDS]; /* those that --device has stood for */
} ls_vitals;

/* Never NULL. */
extern ls_vitals *ls_run_vitals;

/* Enters a card, which ls_card_vitals_of then finds by its identity: numbers shift when one falls off the bus. */
void ls_vitals_enter(const ls_card *card);
ls_card_vitals *ls_card_vitals_of(const ls_card *card);

/* These go round such a call, and take NULL. */
void ls_card_call_begin(ls_card_vitals *vitals);
void ls_card_call_end(ls_card_vitals *vitals);

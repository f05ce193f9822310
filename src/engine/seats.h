/* Which cards a process uses, and why it leaves the others alone. */
#pragma once

#include "backends/cards.h"
#include "collectives/group.h"
#include "lockstep/settings.h"

enum { LS_MOST_WORKERS_ON_A_CARD = 16 };

/* What --device asks for, and what is there. */
typedef struct ls_device_wish {
    enum { LS_ANY_DEVICE, LS_CPU_ONLY, LS_ANY_CARDS, LS_LISTED_CARDS } kind;
    ls_cards cards; /* only the listed ones, if there is a list */
} ls_device_wish;

/* Fails if it asks for a card that is not there. */
ls_status ls_read_device_wish(ls_device_wish *wish, const ls_settings *settings);

/* GPU worker w uses cards[w % card_count]. With no card, the process computes on its CPU. */
typedef struct ls_seats {
    ls_card cards[LS_MAX_CARDS];
    int64_t memory[LS_MAX_CARDS]; /* that a run may use on each */
    int card_count, workers;
    int spare; /* cards that were not needed */
} ls_seats;

typedef struct ls_seat_demand {
    int64_t grains, fixed_bytes;
    int64_t workers; /* over the whole run; 0 for as many as help */
} ls_seat_demand;

/* All processes call it. Those of one machine divide its cards. */
ls_status ls_choose_seats(ls_seats *seats, const ls_device_wish *wish, const ls_settings *settings,
                          const ls_transport *processes, ls_seat_demand demand);

/* The first card becomes the last. */
void ls_rotate_seats(ls_seats *seats);

/* As in "cuda:0,2 (NVIDIA A100)". */
void ls_describe_cards(char *out, size_t size, const ls_card *cards, int count);

#include "backends/vitals.h"

#include <pthread.h>

static ls_vitals own;
ls_vitals *ls_run_vitals = &own;

ls_card_vitals *ls_card_vitals_of(const ls_card *card)
{
    for (int i = 0; i < atomic_load(&ls_run_vitals->card_count); i++)
        if (ls_run_vitals->cards[i].card.identity == card->identity)
            return &ls_run_vitals->cards[i];
    return NULL;
}

void ls_vitals_enter(const ls_card *card)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    const int count = atomic_load(&ls_run_vitals->card_count);
    if (count < LS_MAX_CARDS && !ls_card_vitals_of(card)) {
        ls_run_vitals->cards[count].card = *card;
        atomic_store(&ls_run_vitals->card_count, count + 1);
    }
    pthread_mutex_unlock(&lock);
}

void ls_card_call_begin(ls_card_vitals *vitals)
{
    if (vitals)
        atomic_fetch_add(&vitals->calls_under_way, 1);
}

void ls_card_call_end(ls_card_vitals *vitals)
{
    if (!vitals)
        return;
    atomic_fetch_add(&vitals->calls_ended, 1);
    atomic_fetch_sub(&vitals->calls_under_way, 1);
}

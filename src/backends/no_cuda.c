/* The cards of a build without nvcc. */
#include <stdio.h>

#include "backends/cards.h"
#include "base/machine.h"

static const char absence[] =
    "this build has no CUDA back end; install the CUDA toolkit (12 for Pascal and Volta cards), "
    "put its nvcc on the PATH and run `make` again";

void ls_find_cards(ls_cards *cards)
{
    *cards = (ls_cards){.installed = ls_has_nvidia_card(LS_PCI_FOLDER)};
    snprintf(cards->absence, sizeof cards->absence, "%s", absence);
}

ls_status ls_card_check(const ls_card *card, int64_t *free_bytes)
{
    return LS_FAIL(LS_BAD_INPUT, "%s", absence);
}

ls_status ls_card_open(ls_device *device, const ls_card *card)
{
    return LS_FAIL(LS_BAD_INPUT, "%s", absence);
}

ls_status ls_card_borrow(ls_device *device, int number)
{
    return LS_FAIL(LS_BAD_INPUT,
                   "this build of lockstep has no CUDA back end; install a wheel that has one, or install again with "
                   "nvcc on the PATH");
}

void ls_card_follow(ls_device *device, void *stream) {}

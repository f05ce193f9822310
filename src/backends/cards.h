/* NVIDIA's cards. The build fills this from cuda/, or without nvcc from no_cuda.c. */
#pragma once

#include "backends/device.h"

enum { LS_MAX_CARDS = 64 };

#ifndef LS_PCI_FOLDER
#define LS_PCI_FOLDER "/sys/bus/pci/devices"
#endif

typedef struct ls_card {
    int number; /* among those that CUDA_VISIBLE_DEVICES shows */
    char name[64];
    int major, minor, multiprocessors;
    int64_t memory;
    uint64_t identity; /* the same in every process; never 0 */
} ls_card;

typedef struct ls_cards {
    ls_card at[LS_MAX_CARDS];
    int count;
    char absence[512]; /* with no card: why, and what to do */
    bool installed;    /* the machine has a card that the user would expect to see */
} ls_cards;

void ls_find_cards(ls_cards *cards);
/* Gives the memory that is free on a card, or fails with why it cannot be used and what to do. */
ls_status ls_card_check(const ls_card *card, int64_t *free_bytes);
ls_status ls_card_open(ls_device *device, const ls_card *card);

/* Opens a card that another library drives. The device has kernels, but no memory or streams of its own. */
ls_status ls_card_borrow(ls_device *device, int number);
/* Makes that card the thread's current one, and sends its later work to the other library's stream. */
void ls_card_follow(ls_device *device, void *stream);

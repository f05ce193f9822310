/* A kernel table for the op suite that runs each call on a card. The case's buffers go there first, guards and all, and
 * come back afterwards, so a case need not know where it runs. */
#include <string.h>

#include "backends/adafactor.h"
#include "backends/decode.h"
#include "backends/term.h"
#include "backends/tiled.h"
#include "op_suite.h"

typedef struct trip {
    ls_device *card;
    char *places[MOST_BUFFERS];
} trip;

static int64_t whole_size(const buffer *b)
{
    return ls_max(b->bytes + 2 * b->guard, 1);
}

static trip set_out(ls_device *device)
{
    trip t = {device->watcher};
    for (int i = 0; i < current.count; i++) {
        const buffer *b = &current.buffers[i];
        t.places[i] = t.card->heap->take(t.card->heap->context, whole_size(b));
        assert_non_null(t.places[i]);
        ls_upload(t.card, t.places[i], b->data - b->guard, whole_size(b));
    }
    return t;
}

static void come_back(const trip *t)
{
    for (int i = 0; i < current.count; i++) {
        const buffer *b = &current.buffers[i];
        ls_download(t->card, b->data - b->guard, t->places[i], whole_size(b));
    }
    assert_ok(ls_wait(t->card));
    for (int i = 0; i < current.count; i++)
        t->card->heap->give_back(t->card->heap->context, t->places[i]);
}

/* Each word that points into a buffer is made to point into its copy. */
static void redirect(const trip *t, void *arguments, size_t size)
{
    for (char *at = arguments; at < (char *)arguments + size; at += sizeof(uintptr_t)) {
        uintptr_t word;
        memcpy(&word, at, sizeof word);
        for (int i = 0; i < current.count; i++) {
            const buffer *b = &current.buffers[i];
            const uintptr_t offset = word - (uintptr_t)b->data;
            char *moved = t->places[i] + b->guard + (offset <= (uintptr_t)b->bytes ? offset : 0);
            if (offset <= (uintptr_t)b->bytes && !b->stays)
                memcpy(at, &moved, sizeof moved);
        }
    }
}

#define ON_CARD(kernel, type)                                                                                          \
    static void kernel(ls_device *device, const type *given)                                                           \
    {                                                                                                                  \
        const trip t = set_out(device);                                                                                \
        __typeof__(type) arguments = *given;                                                                           \
        redirect(&t, &arguments, sizeof arguments);                                                                    \
        LS_LAUNCH(t.card, kernel, &arguments);                                                                         \
        come_back(&t);                                                                                                 \
    }

#define SUMMING_ON_CARD(kernel, type)                                                                                  \
    static void kernel(ls_device *device, const type *given)                                                           \
    {                                                                                                                  \
        const trip t = set_out(device);                                                                                \
        __typeof__(type) arguments = *given;                                                                           \
        ls_exact_sum sum = *given->sum;                                                                                \
        arguments.sum = &sum;                                                                                          \
        redirect(&t, &arguments, sizeof arguments);                                                                    \
        redirect(&t, &sum, offsetof(ls_exact_sum, terms));                                                             \
        LS_LAUNCH(t.card, kernel, &arguments);                                                                         \
        given->sum->terms = sum.terms;                                                                                 \
        come_back(&t);                                                                                                 \
    }

LS_EACH_KERNEL(ON_CARD, SUMMING_ON_CARD)

static void clear(ls_device *device, void *out, int64_t bytes)
{
    const trip t = set_out(device);
    redirect(&t, &out, sizeof out);
    LS_LAUNCH(t.card, clear, out, bytes);
    come_back(&t);
}

ls_device on_card(ls_device *card)
{
    static ls_kernels table = {"cuda", LS_KERNEL_ENTRIES};
    table.packed_floats = card->kernels->packed_floats;
    return (ls_device){&table, .watcher = card};
}

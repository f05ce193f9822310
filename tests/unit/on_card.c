/* A kernel table for the op suite that runs each call on a card. The case's buffers go there first, guards and all, and
 * come back afterwards, so a case need not know where it runs. */
#include <string.h>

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

ON_CARD(pack, ls_pack)
ON_CARD(matmul, ls_matmul)
SUMMING_ON_CARD(weight_gradient, ls_weight_gradient)
ON_CARD(unfold, ls_patch_args)
ON_CARD(fold_patches, ls_patch_args)
ON_CARD(pack_filters, ls_pack_filters)
ON_CARD(patch_product, ls_patch_product)
ON_CARD(patch_gradient, ls_patch_gradient)
SUMMING_ON_CARD(tally_filters, ls_tally_filters)
SUMMING_ON_CARD(row_gradient, ls_row_gradient)
ON_CARD(copy, ls_copy)
ON_CARD(transpose, ls_transpose)
ON_CARD(combine, ls_combine)
ON_CARD(activate, ls_activate_args)
ON_CARD(dropout, ls_dropout_args)
ON_CARD(fold, ls_fold)
ON_CARD(spread, ls_fold)
ON_CARD(lstm_forward, ls_lstm_cell)
ON_CARD(lstm_backward, ls_lstm_cell)
ON_CARD(softmax_loss, ls_softmax_args)
ON_CARD(squares, ls_squares)
ON_CARD(settle, ls_settle)
ON_CARD(update, ls_update)
ON_CARD(mix, ls_mix_args)
ON_CARD(multiply, ls_multiply_args)
ON_CARD(dot, ls_dot_args)
ON_CARD(log_sum_exp, ls_fold)
ON_CARD(contrast, ls_contrast_args)
ON_CARD(layer_norm, ls_norm_args)
ON_CARD(batch_norm, ls_batch_norm_args)
ON_CARD(track, ls_track)
ON_CARD(max_pool, ls_max_pool_args)
ON_CARD(attention, ls_attention_args)
ON_CARD(count_labels, ls_label_args)
ON_CARD(top_k, ls_top_k)
ON_CARD(score_ranking, ls_ranking_args)

static void clear(ls_device *device, void *out, int64_t bytes)
{
    const trip t = set_out(device);
    redirect(&t, &out, sizeof out);
    LS_LAUNCH(t.card, clear, out, bytes);
    come_back(&t);
}

ls_device on_card(ls_device *card)
{
    static ls_kernels table = {"cuda",
                               0,
                               0,
                               NULL,
                               pack,
                               matmul,
                               weight_gradient,
                               unfold,
                               fold_patches,
                               pack_filters,
                               patch_product,
                               patch_gradient,
                               tally_filters,
                               row_gradient,
                               clear,
                               copy,
                               transpose,
                               combine,
                               activate,
                               dropout,
                               fold,
                               spread,
                               lstm_forward,
                               lstm_backward,
                               softmax_loss,
                               squares,
                               settle,
                               update,
                               mix,
                               multiply,
                               dot,
                               log_sum_exp,
                               contrast,
                               layer_norm,
                               batch_norm,
                               track,
                               max_pool,
                               attention,
                               count_labels,
                               top_k,
                               score_ranking};
    table.packed_floats = card->kernels->packed_floats;
    return (ls_device){&table, .watcher = card};
}

/* Linked into the program, this writes each sample's logits to SPLIT-INDEX.logits, for comparing with a peer's. */
#include <stdio.h>
#include <stdlib.h>

#include "lockstep/transformer.h"
#include "ops/tape.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
void __real_ls_vocabulary_loss(ls_tape *tape, ls_tensor *x, const ls_shared *head, ls_tensor *targets);
void __wrap_ls_vocabulary_loss(ls_tape *tape, ls_tensor *x, const ls_shared *head, ls_tensor *targets);

void __wrap_ls_vocabulary_loss(ls_tape *tape, ls_tensor *x, const ls_shared *head, ls_tensor *targets)
{
    const ls_tensor *logits = ls_linear(tape, x, (ls_dense){.weight = head});
    ls_cursor cursor = ls_tape_cursor(tape);
    for (int64_t s = 0; logits && s < logits->rows->samples.count; s++) {
        const int64_t *rows = logits->rows->samples.offsets + s;
        const size_t count = (size_t)((rows[1] - rows[0]) * logits->cols);
        char name[64];
        snprintf(name, sizeof name, "%d-%ld.logits", ls_split_of(tape), ls_cursor_at(&cursor, s)->index);
        FILE *file = fopen(name, "wb");
        if (!file || fwrite(logits->value + rows[0] * logits->cols, sizeof(float), count, file) != count ||
            fclose(file))
            abort();
    }
    __real_ls_vocabulary_loss(tape, x, head, targets);
}
/* NOLINTEND(bugprone-reserved-identifier) */

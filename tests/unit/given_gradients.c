/* A program whose gradients are those in --data, so that an optimiser can be compared on its own. The file has, for
 * each step, the float32 values of `table`, `matrix` and `vector`. */
#include <string.h>

#include "lockstep/run.h"

enum { TABLE_ROWS = 2100, MATRIX_ROWS = 33, COLS = 70, ROWS = TABLE_ROWS + MATRIX_ROWS + 1, MOST_STEPS = 20 };

typedef struct given {
    float gradients[MOST_STEPS][ROWS][COLS];
    const ls_shared *weights[3];
} given;

static const int64_t firsts[] = {0, TABLE_ROWS, TABLE_ROWS + MATRIX_ROWS, ROWS};

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    given *g = self;
    FILE *file = fopen(ls_text(settings, "data"), "rb");
    if (!file)
        return LS_BAD_INPUT;
    data->samples[LS_TRAIN] = (int64_t)fread(g->gradients, sizeof *g->gradients, MOST_STEPS, file);
    data->in_order = true;
    fclose(file);
    return LS_OK;
}

/* Stage s serves weight s. */
static int64_t rows_of(const void *self, const ls_sample *sample)
{
    return firsts[sample->stage + 1] - firsts[sample->stage];
}

static void fill_ids(const void *self, const ls_sample *sample, int32_t *ids)
{
    for (int32_t row = 0; row < rows_of(self, sample); row++)
        ids[row] = row;
}

static void fill_gradient(const void *self, const ls_sample *sample, float *rows)
{
    const given *g = self;
    memcpy(rows, g->gradients[sample->index][firsts[sample->stage]],
           (size_t)rows_of(self, sample) * sizeof(float[COLS]));
}

static void forward(ls_tape *tape, const void *self)
{
    const given *g = self;
    const ls_lengths lengths = {.of = rows_of};
    ls_tensor *weights = ls_embedding(tape, ls_ids(tape, lengths, fill_ids), g->weights[ls_stage_of(tape)]);
    ls_loss(tape, ls_dot(tape, weights, ls_input(tape, lengths, COLS, fill_gradient)));
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    given *g = self;
    const ls_init init = {LS_NORMAL, 0.1F};
    g->weights[0] = ls_weight(model, "table", TABLE_ROWS, COLS, init);
    g->weights[1] = ls_weight(model, "matrix", MATRIX_ROWS, COLS, init);
    g->weights[2] = ls_vector(model, "vector", COLS, init);
    for (int i = 0; i < 3; i++)
        ls_stage(model, (ls_stage_spec){forward});
    return LS_OK;
}

int main(int argc, char **argv)
{
    static const ls_setting settings[] = {{"batch", .fallback = "1"}, {"epochs", .fallback = "1"}, {0}};
    static const ls_recipe recipe = {"given", "steps along given gradients", settings, sizeof(given), load, build};
    return ls_main(argc, argv, (const ls_recipe *[]){&recipe, NULL});
}

/* A model of your own: a small network that tells three spirals apart. It gets the whole command line, and the promise:
 *
 *     build/spirals train --out runs/one --workers 1
 *     build/spirals train --out runs/five --workers 5
 *     build/spirals diff runs/one runs/five
 */
#include <lockstep.h>

enum { ARMS = 3, POINTS = 6000, HELD_OUT = 1000 };

typedef struct spirals {
    float points[POINTS][2];
    ls_dense first, second, head;
    int accuracy;
} spirals;

static const ls_setting table[] = {
    {.name = "width", .type = LS_INTEGER, .fallback = "64", .min = 1, .max = 4096, .help = "units in a hidden layer"},
    {.name = "batch", .fallback = "200"},
    {.name = "lr", .fallback = "0.01"},
    {0},
};

/* A real recipe would read the file that ls_text(settings, "data") names. */
static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    spirals *s = self;
    float heading[ARMS][2] = {{1, 0}, {-0.5F, 0.866F}, {-0.5F, -0.866F}};
    for (int i = 0; i < POINTS; i++) {
        float *h = heading[i % ARMS];
        const float x = h[0], radius = 0.1F + 2 * (float)i / POINTS;
        h[0] -= 0.003F * h[1]; /* turns with plain arithmetic, since cosf differs between machines */
        h[1] += 0.003F * x;
        s->points[i][0] = radius * h[0];
        s->points[i][1] = radius * h[1];
    }
    data->samples[LS_TRAIN] = POINTS - HELD_OUT;
    data->samples[LS_VALID] = HELD_OUT;
    data->grain = 16;
    data->fingerprint = ls_fingerprint(s->points, sizeof s->points, 0);
    return LS_OK;
}

/* Multiplying by a prime spreads both splits along the arms. */
static int64_t point_of(const ls_sample *sample)
{
    return (sample->index + (sample->split == LS_TRAIN ? HELD_OUT : 0)) * 7919 % POINTS;
}

static void coordinates(const void *self, const ls_sample *sample, float *row)
{
    const float *point = ((const spirals *)self)->points[point_of(sample)];
    row[0] = point[0];
    row[1] = point[1];
}

static void arm(const void *self, const ls_sample *sample, int32_t *id)
{
    *id = (int32_t)(point_of(sample) % ARMS);
}

static void forward(ls_tape *tape, const void *self)
{
    const spirals *s = self;
    const ls_lengths one_row = {.each = 1};
    ls_tensor *x = ls_input(tape, one_row, 2, coordinates);
    x = ls_activate(tape, ls_linear(tape, x, s->first), LS_GELU);
    x = ls_dropout(tape, ls_activate(tape, ls_linear(tape, x, s->second), LS_GELU), 0.1F, 0);
    ls_softmax_loss(tape, x, s->head, ls_ids(tape, one_row, arm), s->accuracy);
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    spirals *s = self;
    const int64_t width = ls_integer(settings, "width");
    s->first = ls_dense_layer(model, "first", 2, width);
    s->second = ls_dense_layer(model, "second", width, width);
    s->head = ls_dense_layer(model, "head", width, ARMS);
    s->accuracy = ls_metric(model, "accuracy", true);
    ls_stage(model, (ls_stage_spec){.forward = forward});
    return LS_OK;
}

int main(int argc, char **argv)
{
    const ls_recipe recipe = {
        .name = "spirals", .settings = table, .size = sizeof(spirals), .load = load, .build = build};
    return ls_main(argc, argv, (const ls_recipe *[]){&recipe, NULL});
}

/* Times the matrix kernels on the first visible card beside cuBLAS in float32, and prints a Markdown table.
 *
 *     bench-gpu-kernels [--small] [LIBCUBLAS...]      the first library that works is used */
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "attention.h"
#include "backends/cards.h"
#include "base/machine.h"
#include "cublas.h"

enum { ROUNDS = 7, ROWS = 768 * 64, ITEMS = 2048 * 50, SAMPLE = 4096 };
#define TARGET 0.85
#define ROUND_SECONDS 0.03
#define SCALE 0x1p30F

typedef struct shape {
    const char *name;
    int rows, cols, depth; /* of the product */
    int b_layout;          /* how the model stores B */
    int grain_rows;        /* for a weight gradient */
} shape;

/* Whole batches as one micro-batch: first the 3 x 256 LSTM's, with 768 streams of 64 characters. */
static const shape shapes[] = {
    {"input", ROWS, 1024, 256, BLAS_TRANSPOSED},
    {"input, backward", ROWS, 256, 1024, BLAS_AS_IS},
    {"recurrent", 768, 1024, 256, BLAS_TRANSPOSED},
    {"recurrent, backward", 768, 256, 1024, BLAS_AS_IS},
    {"output", ROWS, 65, 256, BLAS_TRANSPOSED},
    {"output, backward", ROWS, 256, 65, BLAS_AS_IS},
    {"weight gradient, grains of 256", 1024, 256, ROWS, BLAS_AS_IS, 256},
    {"weight gradient, grains of 64", 1024, 256, ROWS, BLAS_AS_IS, 64},
    {"output's weight gradient, grains of 256", 65, 256, ROWS, BLAS_AS_IS, 256},
    {"BERT4Rec's attention layers", ITEMS, 64, 64, BLAS_TRANSPOSED},
    {"BERT4Rec's feed-forward", ITEMS, 256, 64, BLAS_TRANSPOSED},
    {"BERT4Rec's feed-forward, backward", ITEMS, 64, 256, BLAS_AS_IS},
    {"BERT4Rec's scores", ITEMS / 5, 1683, 64, BLAS_TRANSPOSED},
    {"BERT4Rec's weight gradient, grains of 800", 256, 64, ITEMS, BLAS_AS_IS, 800},
    {"a block of KGAT's ranking", 2048, 8192, 128, BLAS_TRANSPOSED},
};

typedef struct operands {
    shape s;
    float *a, *b, *packed, *out, *peers_out;
    ls_exact_sum sum;
    int64_t *offsets;
} operands;

static ls_device card;
static ls_arena memory, host;
static void *handle;
static blas_sgemm *sgemm;
static bool small;

static void require(bool condition, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "bench-gpu-kernels: %s\n", complaint);
        exit(1);
    }
}

static void finish(void)
{
    if (ls_wait(&card) != LS_OK)
        require(false, ls_error());
}

static void *take(ls_arena *arena, int64_t bytes)
{
    void *block = ls_arena_take(arena, bytes);
    require(block, "out of memory");
    return block;
}

static float *random_matrix(int64_t count, uint32_t site)
{
    float *values = take(&host, count * 4), *matrix = take(&memory, count * 4);
    ls_random_uniform(values, count, (ls_address){.site = site}, 1);
    ls_upload(&card, matrix, values, count * 4);
    return matrix;
}

/* Weights are packed once a step, so their packing is outside the timing. */
static void prepare(operands *o, shape s)
{
    const int64_t outputs = (int64_t)s.rows * s.cols, grains = s.grain_rows ? s.depth / s.grain_rows : 0;
    *o = (operands){s,
                    random_matrix((int64_t)s.rows * s.depth, 0),
                    random_matrix((int64_t)s.depth * s.cols, 1),
                    take(&memory, card.kernels->packed_floats(s.depth, s.cols) * 4),
                    take(&memory, outputs * 4),
                    take(&memory, outputs * 4),
                    .offsets = take(&host, (grains + 1) * 8)};
    for (int64_t g = 0; g <= grains; g++)
        o->offsets[g] = g * s.grain_rows;
    if (grains) {
        o->sum = (ls_exact_sum){take(&memory, outputs * 8), SCALE, take(&memory, 4), .lock = PTHREAD_MUTEX_INITIALIZER};
        LS_LAUNCH(&card, clear, o->sum.units, outputs * 8);
        LS_LAUNCH(&card, clear, o->sum.largest, 4);
    } else {
        const bool turned = s.b_layout == BLAS_TRANSPOSED;
        LS_LAUNCH(&card, pack, &(ls_pack){o->packed, o->b, s.depth, s.cols, turned ? 1 : s.cols, turned ? s.depth : 1});
    }
}

static void run_ours(operands *o)
{
    const shape s = o->s;
    if (s.grain_rows)
        LS_LAUNCH(&card, weight_gradient,
                  &(ls_weight_gradient){&o->sum, o->a, o->b, s.rows, s.cols,
                                        (ls_groups){o->offsets, s.depth / s.grain_rows}, o->packed});
    else
        LS_LAUNCH(&card, matmul, &(ls_matmul){o->out, o->a, o->packed, NULL, s.rows, s.cols, s.depth});
}

/* A row-major product is the column-major one of the same operands, swapped. */
static void run_peer(operands *o)
{
    const shape s = o->s;
    card.runtime->stream(&card); /* so that the next wait knows there is work */
    require(!sgemm(handle, s.b_layout, s.grain_rows ? BLAS_TRANSPOSED : BLAS_AS_IS, s.cols, s.rows, s.depth,
                   &(float){1}, o->b, s.b_layout == BLAS_AS_IS ? s.cols : s.depth, o->a,
                   s.grain_rows ? s.rows : s.depth, &(float){0}, o->peers_out, s.cols),
            "cuBLAS refused a product");
}

/* Both must compute the same thing, and in float32: TF32 would be off by some 3e-4. */
static void compare(operands *o)
{
    static float ours[SAMPLE], peers[SAMPLE];
    const int64_t outputs = (int64_t)o->s.rows * o->s.cols, count = ls_min(outputs, SAMPLE);
    run_ours(o);
    run_peer(o);
    if (o->s.grain_rows)
        LS_LAUNCH(&card, settle, &(ls_settle){o->out, o->sum.units, outputs, 1 / SCALE});
    ls_download(&card, ours, o->out + outputs - count, count * 4);
    ls_download(&card, peers, o->peers_out + outputs - count, count * 4);
    finish();
    double error = 0, size = 0;
    for (int64_t i = 0; i < count; i++) {
        error += fabsf(ours[i] - peers[i]);
        size += fabsf(ours[i]);
    }
    require(error <= 5e-5 * size, "the product differs from cuBLAS's by more than float32 rounding");
}

static double seconds_each(void (*run)(operands *), operands *o, int repeats)
{
    finish();
    const double start = ls_now();
    for (int i = 0; i < repeats; i++)
        run(o);
    finish();
    return (ls_now() - start) / repeats;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Rounds alternate between the contestants, so that a change of clock speed hits them alike. Each gets its median. */
static void time_shape(shape s)
{
    void (*const contestants[])(operands *) = {run_ours, run_peer};
    const int count = sgemm ? 2 : 1, rounds = small ? 1 : ROUNDS;
    operands o;
    prepare(&o, s);
    if (sgemm)
        compare(&o);
    else
        run_ours(&o);
    const int repeats = small ? 1 : 1 + (int)(ROUND_SECONDS / seconds_each(run_ours, &o, 3));
    double times[2][ROUNDS], rates[2] = {0};
    for (int round = 0; round < rounds; round++)
        for (int c = 0; c < count; c++)
            times[c][round] = seconds_each(contestants[c], &o, repeats);
    for (int c = 0; c < count; c++) {
        qsort(times[c], rounds, sizeof(double), ascending);
        rates[c] = 2e-9 * s.rows * s.cols * s.depth / times[c][rounds / 2];
    }
    printf("| %s | %d x %d x %d | %.0f |", s.name, s.rows, s.cols, s.depth, rates[0]);
    if (sgemm)
        printf(" %.0f | %.2f | %s |\n", rates[1], rates[0] / rates[1],
               rates[0] >= TARGET * rates[1] ? "met" : "missed");
    else
        puts(" - | - | - |");
    ls_arena_free(&memory);
    ls_arena_free(&host);
}

static void time_attention(void)
{
    puts("\n| Tiled attention, forward and backward | Queries x keys | GFLOP/s |\n|---|---|---|");
    for (int i = 0; i < ATTENTION_SHAPES; i++) {
        attention_shape s = attention_shapes[i];
        if (small)
            s = (attention_shape){s.name, s.queries % 11 + 1, s.keys % 13 + 1, s.biased};
        const double rate = attention_gflops(&card, s, small ? 1 : 32, small ? 1 : ROUNDS);
        require(rate > 0, ls_error());
        printf("| %s | %d x %d | %.0f |\n", s.name, s.queries, s.keys, rate);
    }
}

/* A library may load and yet have no code for this card, so it is tried on a product. */
static void try_cublas(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        return;
    blas_create *create = (blas_create *)dlsym(library, "cublasCreate_v2");
    blas_get_version *get_version = (blas_get_version *)dlsym(library, "cublasGetVersion_v2");
    blas_set_stream *set_stream = (blas_set_stream *)dlsym(library, "cublasSetStream_v2");
    blas_set_math_mode *set_math_mode = (blas_set_math_mode *)dlsym(library, "cublasSetMathMode");
    blas_sgemm *found = (blas_sgemm *)dlsym(library, "cublasSgemm_v2");
    float *x = random_matrix(2, 0);
    int version;
    if (!create || !get_version || !set_stream || !set_math_mode || !found || create(&handle) ||
        get_version(handle, &version) || set_stream(handle, card.runtime->stream(&card)) ||
        set_math_mode(handle, BLAS_DEFAULT_MATH) ||
        found(handle, BLAS_AS_IS, BLAS_AS_IS, 1, 1, 1, &(float){1}, x, 1, x, 1, &(float){0}, x + 1, 1)) {
        printf("%s loads, but does not work on this card.\n\n", path);
        return;
    }
    sgemm = found;
    printf("cuBLAS %d.%d.%d, from %s, with TF32 off.\n\n", version / 10000, version / 100 % 100, version % 100, path);
}

int main(int argc, char **argv)
{
    small = argc > 1 && strcmp(argv[1], "--small") == 0;
    setvbuf(stdout, NULL, _IOLBF, 0);
    setenv("NVIDIA_TF32_OVERRIDE", "0", true);
    setenv("CUBLAS_EMULATE_SINGLE_PRECISION", "0", true);
    ls_cards cards;
    ls_find_cards(&cards);
    require(cards.count, cards.absence);
    if (ls_card_check(cards.at, &(int64_t){0}) != LS_OK || ls_card_open(&card, cards.at) != LS_OK)
        require(false, ls_error());
    memory.heap = card.heap;
    for (int i = 1 + small; i < argc && !sgemm; i++)
        try_cublas(argv[i]);
    if (!sgemm)
        puts("Skipped: cuBLAS, since no libcublas.so.13 or .12 works here. Put its folder on LD_LIBRARY_PATH.\n");
    printf("| Product, GFLOP/s | m x n x k | lockstep | cuBLAS | Ratio | Target of %.2f |\n|---|---|---|---|---|---|\n",
           TARGET);
    for (size_t i = 0; i < LS_COUNT(shapes); i++) {
        shape s = shapes[i];
        if (small)
            s = (shape){s.name,     s.rows % 61 + 1, s.cols % 59 + 1, s.grain_rows ? 2 * s.grain_rows : s.depth,
                        s.b_layout, s.grain_rows};
        time_shape(s);
    }
    time_attention();
    ls_device_close(&card);
    return 0;
}

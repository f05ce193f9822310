/* Times the matrix kernels beside a BLAS, on one thread, and prints one JSON object.
 *
 *     bench-kernels BLAS.so...      each library must export cblas_sgemm */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "attention.h"
#include "backends/device.h"
#include "base/files.h"
#include "base/machine.h"
#include "base/memory.h"
#include "fma_peak.h"

enum { ROUNDS = 101, MAX_PEERS = 4, LARGEST = 3072 * 2048, ROW_MAJOR = 101, AS_IS = 111, TRANSPOSED = 112 };

typedef void sgemm(int, int, int, int, int, int, float, const float *, int, const float *, int, float, float *, int);

typedef struct shape {
    const char *name;
    int rows, cols, depth; /* of the product */
    int b_layout;          /* how the model stores B */
    int grain_rows;        /* for a weight gradient */
} shape;

/* The 3 x 256 LSTM with 24 streams of 64 characters in a micro-batch. */
static const shape shapes[] = {
    {"input", 1536, 1024, 256, TRANSPOSED, 0},
    {"input, backward", 1536, 256, 1024, AS_IS, 0},
    {"recurrent", 24, 1024, 256, TRANSPOSED, 0},
    {"recurrent, backward", 24, 256, 1024, AS_IS, 0},
    {"output, 65 characters", 1536, 65, 256, TRANSPOSED, 0},
    {"output, 2000 characters", 1536, 2000, 256, TRANSPOSED, 0},
    {"weight gradient, grains of 256", 1024, 256, 1536, AS_IS, 256},
    {"weight gradient, grains of 16", 1024, 256, 1536, AS_IS, 16},
    {"weight gradient, grains of 4", 1024, 256, 1536, AS_IS, 4},
};

static struct {
    ls_device device;
    ls_exact_sum sum;
    uint32_t largest;
    float *a, *b, *packed, *out;
    int64_t offsets[1536 / 4 + 1];
} bench = {.sum = {.scale = 0x1p30F, .largest = &bench.largest, .lock = PTHREAD_MUTEX_INITIALIZER}};

/* Weights are packed once a step, so their packing is outside the timing. A weight gradient packs inside it. */
static void run(const shape *s, sgemm *peer)
{
    if (peer)
        peer(ROW_MAJOR, s->grain_rows ? TRANSPOSED : AS_IS, s->b_layout, s->rows, s->cols, s->depth, 1, bench.a,
             s->grain_rows ? s->rows : s->depth, bench.b, s->b_layout == AS_IS ? s->cols : s->depth, 0, bench.out,
             s->cols);
    else if (s->grain_rows)
        LS_LAUNCH(&bench.device, weight_gradient,
                  &(ls_weight_gradient){&bench.sum, bench.a, bench.b, s->rows, s->cols,
                                        (ls_groups){bench.offsets, s->depth / s->grain_rows}, bench.packed});
    else
        LS_LAUNCH(&bench.device, matmul,
                  &(ls_matmul){bench.out, bench.a, bench.packed, NULL, s->rows, s->cols, s->depth});
}

static double gflops(const shape *s, sgemm *peer)
{
    const double flops = 2.0 * s->rows * s->cols * s->depth;
    const int repeats = 1 + (int)(4e8 / flops);
    run(s, peer);
    const double start = ls_now();
    for (int i = 0; i < repeats; i++)
        run(s, peer);
    return flops * repeats / (ls_now() - start) * 1e-9;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Rounds alternate between the contestants, so that a noisy spell hits them alike. Each gets its median. */
static json_t *time_shape(const shape *s, sgemm *const *contestants, int count)
{
    LS_LAUNCH(&bench.device, pack, &(ls_pack){bench.packed, bench.b, s->depth, s->cols, s->cols, 1});
    for (int64_t g = 0; s->grain_rows && g <= s->depth / s->grain_rows; g++)
        bench.offsets[g] = g * s->grain_rows;
    double rates[1 + MAX_PEERS][ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        for (int c = 0; c < count; c++)
            rates[c][round] = gflops(s, contestants[c]);
    json_t *medians = json_array();
    for (int c = 0; c < count; c++) {
        qsort(rates[c], ROUNDS, sizeof(double), ascending);
        json_array_append_new(medians, json_real(rates[c][ROUNDS / 2]));
    }
    return json_pack("{ss s[iii] so}", "name", s->name, "shape", s->rows, s->cols, s->depth, "gflops", medians);
}

static float *random_matrix(uint32_t site)
{
    float *matrix = ls_pages_new(LARGEST * sizeof(float));
    if (matrix)
        ls_random_uniform(matrix, LARGEST, (ls_address){.site = site}, 1);
    return matrix;
}

int main(int argc, char **argv)
{
    sgemm *contestants[1 + MAX_PEERS] = {NULL};
    const int count = (int)ls_min(argc, 1 + MAX_PEERS);
    for (int i = 1; i < count; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        contestants[i] = library ? (sgemm *)dlsym(library, "cblas_sgemm") : NULL;
        if (!contestants[i]) {
            fprintf(stderr, "%s\n", dlerror());
            return 1;
        }
    }
    const ls_kernels *kernels;
    bench.a = random_matrix(0);
    bench.b = random_matrix(1);
    bench.packed = random_matrix(2);
    bench.out = random_matrix(3);
    bench.sum.units = ls_pages_new(LARGEST * sizeof(double));
    if (ls_kernels_named(&kernels, "auto") || ls_device_open(&bench.device, kernels, 1, false) || !bench.a ||
        !bench.b || !bench.packed || !bench.out || !bench.sum.units)
        return 1;
    json_t *products = json_array();
    for (size_t i = 0; i < LS_COUNT(shapes); i++)
        json_array_append_new(products, time_shape(&shapes[i], contestants, count));
    json_t *attention = json_array();
    for (const attention_shape *s = attention_shapes; s < attention_shapes + ATTENTION_SHAPES; s++)
        json_array_append_new(attention, json_pack("{ss s[ii] sf}", "name", s->name, "shape", s->queries, s->keys,
                                                   "gflops", attention_gflops(&bench.device, *s, 1, ROUNDS)));
    return ls_json_append(stdout, "stdout",
                          json_pack("{ss sf so so}", "isa", kernels->name, "peak", fma_peak_gflops(), "products",
                                    products, "attention", attention));
}

/* What a view costs, from the draws to the floats, in one thread's processor time. */
#include <stdlib.h>
#include <time.h>

#include "recipes/contrastive/augment.h"

static double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* The best of five rounds, with the default settings. */
static double microseconds(image_style style, ls_pixels source, int64_t size, float *rows)
{
    const image_format format = {size,
                                 .crop_area = 0.08,
                                 .flip_p = 0.5,
                                 .jitter_p = 0.8,
                                 .jitter_d = 0.5,
                                 .grey_p = 0.2,
                                 .blur_p = size > IMAGE_SMALL_SIZE ? 0.5 : 0,
                                 .blur_sigma = {0.1, 2}};
    const int64_t views = 5000000 / (size * size);
    double best = 1e9;
    for (int round = 0; round < 5; round++) {
        const double start = thread_seconds();
        for (ls_sample sample = {0}; sample.index < views; sample.index++) {
            const image_draws draws = image_draw(&format, &sample, style, source.width, source.height);
            if (image_make(rows, &format, source, &draws) != LS_OK)
                abort();
        }
        const double each = (thread_seconds() - start) / (double)views * 1e6;
        best = each < best ? each : best;
    }
    return best;
}

int main(void)
{
    enum { WIDTH = 500, HEIGHT = 375, SIZE = 224 };
    static uint8_t bytes[WIDTH * HEIGHT * IMAGE_CHANNELS];
    static float rows[SIZE * SIZE * IMAGE_CHANNELS];
    static const int64_t cases[][3] = {{32, 32, 32}, {WIDTH, HEIGHT, SIZE}};
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)ls_sample_random(&(ls_sample){0}, 0, (uint32_t)i);
    puts("| Image | View | SimCLR | MoCo | Crop and flip |\n|---|---|---|---|---|");
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        const ls_pixels source = ls_packed_pixels(bytes, cases[i][0], cases[i][1], IMAGE_CHANNELS);
        const int64_t size = cases[i][2];
        printf("| %ld x %ld | %ld | %.0f µs | %.0f µs | %.0f µs |\n", source.width, source.height, size,
               microseconds(IMAGE_SIMCLR, source, size, rows), microseconds(IMAGE_MOCO, source, size, rows),
               microseconds(IMAGE_CROPPED, source, size, rows));
    }
    return 0;
}

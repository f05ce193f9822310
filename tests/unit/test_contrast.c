/* SimCLR's and MoCo's steps against their equations, in double. The recipe's log says where each view ran. */
#include <math.h>
#include <string.h>

#include "data/safetensors.h"
#include "gradient_check.h"
#include "runs/run_folder.h"
#include "twins.h"

enum { GRAIN = 4, QUEUE = 37 };

typedef double code[TWINS_CODE];

static struct {
    int64_t samples, views; /* in the step; for each sample in one stage */
    weights trailing;
    code queue[QUEUE];
} given;

static void dense(double *y, const double *x, const double *weight, const double *bias, int outputs, int inputs)
{
    for (int o = 0; o < outputs; o++) {
        y[o] = bias[o];
        for (int i = 0; i < inputs; i++)
            y[o] += weight[o * inputs + i] * x[i];
    }
}

static double dot(const code a, const code b)
{
    double sum = 0;
    for (int i = 0; i < TWINS_CODE; i++)
        sum += a[i] * b[i];
    return sum;
}

static void normalise(const weights *w, double (*hidden)[TWINS_HIDDEN], int64_t count)
{
    for (int h = 0; h < TWINS_HIDDEN; h++) {
        double mean = 0, variance = 0;
        for (int64_t p = 0; p < count; p++)
            mean += hidden[p][h] / (double)count;
        for (int64_t p = 0; p < count; p++)
            variance += pow(hidden[p][h] - mean, 2) / (double)count;
        for (int64_t p = 0; p < count; p++)
            hidden[p][h] = (hidden[p][h] - mean) / sqrt(variance + 1e-5) * weight_named(w, "norm.weight")[h] +
                           weight_named(w, "norm.bias")[h];
    }
}

/* By position. */
static void encode(code *codes, const weights *w, int stage)
{
    const int64_t items = given.samples * given.views;
    double hidden[TWINS_MOST_VIEWS][TWINS_HIDDEN];
    for (int64_t p = 0; p < items; p++) {
        float row[TWINS_INPUTS];
        double x[TWINS_INPUTS];
        twins_row(twins_log.seen[stage][p].index, twins_log.seen[stage][p].view, row);
        for (int i = 0; i < TWINS_INPUTS; i++)
            x[i] = row[i];
        dense(hidden[p], x, weight_named(w, "hidden.weight"), weight_named(w, "hidden.bias"), TWINS_HIDDEN,
              TWINS_INPUTS);
        for (int h = 0; h < TWINS_HIDDEN; h++)
            hidden[p][h] = tanh(hidden[p][h]);
    }
    for (int64_t first = 0, count; first < items; first += count) {
        count = items - first < 2 * GRAIN ? items - first : GRAIN;
        normalise(w, hidden + first, count);
    }
    for (int64_t p = 0; p < items; p++) {
        dense(codes[p], hidden[p], weight_named(w, "out.weight"), weight_named(w, "out.bias"), TWINS_CODE,
              TWINS_HIDDEN);
        const double length = sqrt(dot(codes[p], codes[p]));
        for (int i = 0; i < TWINS_CODE; i++)
            codes[p][i] /= length;
    }
}

/* In the first stage. */
static int64_t position_of(int64_t index, int64_t view)
{
    for (int64_t p = 0; p < given.samples * given.views; p++)
        if (twins_log.seen[0][p].index == index && twins_log.seen[0][p].view == view)
            return p;
    fail_msg("view %ld of sample %ld did not run", view, index);
    return 0;
}

static int64_t twin_of(const ls_sample *sample)
{
    return position_of(sample->index, 1 - sample->view);
}

static double affinity(const code a, const code b)
{
    return exp(dot(a, b) / TWINS_TEMPERATURE);
}

static double nt_xent(const weights *w)
{
    code u[TWINS_MOST_VIEWS];
    encode(u, w, 0);
    double loss = 0;
    for (int64_t i = 0; i < 2 * given.samples; i++) {
        double all = 0;
        for (int64_t k = 0; k < 2 * given.samples; k++)
            all += k == i ? 0 : affinity(u[i], u[k]);
        loss -= log(affinity(u[i], u[twin_of(&twins_log.seen[0][i])]) / all);
    }
    return loss / (double)(2 * given.samples);
}

static double info_nce(const weights *w)
{
    code keys[TWINS_MOST_VIEWS], queries[TWINS_MOST_VIEWS];
    encode(keys, &given.trailing, 0);
    encode(queries, w, 1);
    double loss = 0;
    for (int64_t i = 0; i < given.views * given.samples; i++) {
        const double own = affinity(queries[i], keys[twin_of(&twins_log.seen[1][i])]);
        double all = own;
        for (int k = 0; k < QUEUE; k++)
            all += affinity(queries[i], given.queue[k]);
        loss -= log(own / all);
    }
    return loss / (double)given.samples;
}

static void read_tensor(double *out, int64_t size, const finished_run *run, int64_t step, const char *prefix,
                        const char *name)
{
    ls_safetensors file;
    char key[160];
    float values[MOST_VALUES];
    snprintf(key, sizeof key, "%s%s", prefix, name);
    assert_ok(ls_safetensors_open(&file, ls_checkpoint_path(run->folder.text, step).text));
    assert_non_null(json_object_get(file.tensors, key));
    const ls_range bytes = ls_safetensors_extent(json_object_get(file.tensors, key));
    assert_int_equal(bytes.end - bytes.begin, size * sizeof(float));
    assert_ok(ls_safetensors_bytes(&file, bytes.begin, values, bytes.end - bytes.begin));
    for (int64_t i = 0; i < size; i++)
        out[i] = values[i];
    ls_safetensors_close(&file);
}

/* Those of model.safetensors, from a checkpoint. */
static void read_encoder(weights *out, const finished_run *run, int64_t step, const char *prefix)
{
    read_weights(out, run);
    for (struct tensor *t = out->tensors; t < out->tensors + out->count; t++)
        read_tensor(t->values, t->size, run, step, prefix, t->name);
}

static void read_state(const finished_run *run, int64_t step)
{
    read_encoder(&given.trailing, run, step, "state/key.");
    read_tensor((double *)given.queue, QUEUE * TWINS_CODE, run, step, "state/", "queue");
}

/* 18 views are grains of 4, 4, 4 and 6. */
static void nt_xent_has_its_gradient_with_and_without_caching(void **state)
{
    given.samples = 9;
    given.views = 2;
    check_gradient(&twins, "batch=9 gradient-caching=on", nt_xent);
    check_gradient(&twins, "batch=9 gradient-caching=off", nt_xent);
}

static void info_nce_has_its_gradient(void **state)
{
    static const char *const methods[] = {"batch=9 method=moco", "batch=9 method=symmetric"};
    given.samples = 9;
    for (given.views = 1; given.views <= 2; given.views++) {
        const finished_run unstarted = train(&twins, "%s stop-after=0", methods[given.views - 1]);
        read_state(&unstarted, 0);
        check_gradient(&twins, methods[given.views - 1], info_nce);
    }
}

static void expect_momentum_step(const weights *before, const weights *after, const weights *trained)
{
    for (int t = 0; t < before->count; t++) {
        const bool is_buffer = strstr(before->tensors[t].name, "running") || strstr(before->tensors[t].name, "tracked");
        const struct tensor *from = &before->tensors[t], *to = &after->tensors[t];
        if (is_buffer)
            assert_memory_not_equal(from->values, to->values, sizeof(double));
        for (int64_t i = 0; !is_buffer && i < from->size; i++)
            assert_near(to->values[i],
                        TWINS_MOMENTUM * from->values[i] + (1 - TWINS_MOMENTUM) * trained->tensors[t].values[i], 1e-6);
    }
}

/* An epoch has batches of 21 and 9, which pass the queue's end in their middle, and as two views overfill it. */
static void follow_moco(const char *method)
{
    static weights trained, trailing;
    static code expected[QUEUE], keys[TWINS_MOST_VIEWS];
    char pairs[128];
    const ls_path folder = scratch_path();
    for (int64_t step = 0, next = 0; step <= 3; step++) {
        /* Each leg is the whole run so far, or a card would fetch the next step's views into the log. */
        snprintf(pairs, sizeof pairs, "method=%s samples=30 lr=0.1 workers=2 steps=%ld stop-after=%ld", method,
                 ls_max(step, 1), step);
        const finished_run run = try_training(&twins, folder, pairs);
        assert_ok(run.status);
        given.samples = step == 2 ? 9 : 21;
        if (step) {
            assert_near(logged(&run, step, "loss"), info_nce(&trained), 1e-5);
            encode(keys, &given.trailing, 0);
        }
        for (int64_t row = 0; step && row < given.views * given.samples; row++) {
            const int64_t view = 2 - given.views + row / given.samples;
            memcpy(expected[next++ % QUEUE], keys[position_of(twins_log.seen[1][row % given.samples].index, view)],
                   sizeof(code));
        }
        trailing = given.trailing;
        read_state(&run, step);
        read_encoder(&trained, &run, step, "weights/");
        if (step) {
            expect_momentum_step(&trailing, &given.trailing, &trained);
        } else {
            assert_memory_equal(&given.trailing, &trained, sizeof trained);
            memcpy(expected, given.queue, sizeof expected);
        }
        for (int k = 0; k < QUEUE; k++) {
            assert_near(dot(given.queue[k], given.queue[k]), 1, 1e-6);
            for (int i = 0; i < TWINS_CODE; i++)
                assert_near(given.queue[k][i], expected[k][i], 1e-5);
        }
    }
}

static void moco_moves_its_copy_and_its_queue_once_a_step(void **state)
{
    given.views = 1;
    follow_moco("moco");
    given.views = 2;
    follow_moco("symmetric");
}

static void identical_embeddings_meet_every_negative(void **state)
{
    const finished_run run = train(&twins, "alike=true samples=170 batch=150 steps=2 lr=0 workers=3");
    assert_near(logged(&run, 1, "loss"), log(2 * 150 - 1), 1e-5);
    assert_near(logged(&run, 2, "loss"), log(2 * 20 - 1), 1e-5);
}

/* For the run on simulated cards. A grain's tape takes 0.2 MB, and the batch's 1.4. */
static void the_usual_device_gives_the_cpus_bytes_in_any_memory(void **state)
{
    static const char *const placements[] = {"workers=3", "workers=2 micro-batch=4 gradient-caching=off",
                                             "workers=1 memory=1M", "workers=1 memory=1M gradient-caching=off"};
    const finished_run on_cpu = train(&twins, "steps=2 rows=500 device=cpu");
    FOR_EACH (placement, placements) {
        const finished_run run = train(&twins, "steps=2 rows=500 isa=portable %s", *placement);
        if (!same_bytes(&run, &on_cpu))
            fail_msg("%s changed the result", *placement);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nt_xent_has_its_gradient_with_and_without_caching),
        cmocka_unit_test(info_nce_has_its_gradient),
        cmocka_unit_test(moco_moves_its_copy_and_its_queue_once_a_step),
        cmocka_unit_test(identical_embeddings_meet_every_negative),
        cmocka_unit_test(the_usual_device_gives_the_cpus_bytes_in_any_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

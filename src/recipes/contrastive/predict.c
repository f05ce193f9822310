/* `predict`: the embeddings of images, or their nearest neighbours. */
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/settings.h"
#include "base/shell.h"
#include "data/cell.h"
#include "data/npy.h"
#include "data/utf8.h"
#include "recipes/contrastive/contrastive.h"

enum { USUAL_NEIGHBOURS = 5, PIXELS_AT_ONCE = 1 << 15 };

/* Some of the images that were asked about. */
typedef struct request {
    contrastive model; /* first, so that a request can stand for it */
    image_data images;
    int64_t first, k;
} request;

/* A set's images are numbered through its splits in turn. */
static int64_t count_images(const image_data *data)
{
    return data->splits[LS_TRAIN].count + data->splits[LS_VALID].count + data->splits[LS_TEST].count;
}

static ls_sample locate(const image_data *data, int64_t number)
{
    ls_sample sample = {LS_TRAIN, number};
    while (sample.split < LS_TEST && sample.index >= data->splits[sample.split].count)
        sample.index -= data->splits[sample.split++].count;
    return sample;
}

static ls_path name_of(const image_data *data, int64_t number)
{
    const ls_sample sample = locate(data, number);
    return image_name(data, sample.split, sample.index);
}

static void view(const image_data *data, int64_t number, float *rows)
{
    const ls_sample sample = locate(data, number);
    image_view(data, &sample, IMAGE_PLAIN, rows);
}

static void fill_gallery(const void *self, const ls_sample *sample, float *rows)
{
    view(&((const contrastive *)self)->gallery, sample->index, rows);
}

static void fill_asked(const void *self, const ls_sample *sample, float *rows)
{
    const request *r = self;
    view(&r->images, r->first + sample->index, rows);
}

static void encode_gallery(ls_tape *tape, const void *self)
{
    const contrastive *c = self;
    ls_emit(tape, ls_unit_rows(tape, contrastive_features(tape, c, fill_gallery)), c->gallery_directions);
}

static ls_tensor *encode(ls_tape *tape, const void *self)
{
    return contrastive_features(tape, self, fill_asked);
}

static ls_tensor *find_neighbours(ls_tape *tape, const void *self)
{
    const request *r = self;
    return ls_rank(tape, ls_unit_rows(tape, encode(tape, self)), (ls_rank_spec){{r->model.gallery_directions}, r->k});
}

void contrastive_suggest_images(ls_dataset *data, const ls_settings *settings)
{
    const char *path = ls_text(settings, "data");
    if (snprintf(data->next, sizeof data->next, "--data%c%s --out embeddings.npy", *path == '-' ? '=' : ' ',
                 ls_shell_word(path).text) >= (int)sizeof data->next)
        snprintf(data->next, sizeof data->next, "--data IMAGES --out embeddings.npy");
}

/* Of --out, without its dot; empty if it has none. */
static const char *ending_of(const ls_settings *settings)
{
    const char *out = ls_text(settings, "out"), *dot = out ? strrchr(out, '.') : NULL;
    return dot && !strchr(dot, '/') ? dot + 1 : "";
}

static bool wants_embeddings(const ls_settings *settings)
{
    return strcasecmp(ending_of(settings), "npy") == 0;
}

static ls_status check_request(const ls_settings *settings)
{
    const bool embeddings = wants_embeddings(settings);
    if (!ls_is_set(settings, "data"))
        return LS_FAIL(LS_BAD_INPUT, "name an image or a folder with --data, to list its nearest neighbours; add --out "
                                     "FILE.npy for its embeddings instead");
    size_t length;
    if (*ending_of(settings) && !ls_find_in_list("npy|csv|tsv|txt|json|jsonl", ending_of(settings), &length))
        return LS_FAIL(LS_BAD_INPUT,
                       "--out %s: lockstep writes no .%s file; name a .npy for embeddings, or a .csv, .tsv, .txt or "
                       ".jsonl for neighbours",
                       ls_text(settings, "out"), ending_of(settings));
    if (embeddings && (ls_is_set(settings, "top-k") || ls_is_set(settings, "among")))
        return LS_FAIL(LS_BAD_INPUT, "a .npy file takes embeddings, and --top-k and --among are for neighbours; leave "
                                     "them out, or name a .csv or .tsv file");
    if (!embeddings && ls_is_set(settings, "names"))
        return LS_FAIL(LS_BAD_INPUT, "--names goes with embeddings; add --out FILE.npy");
    if (embeddings && ls_is_set(settings, "names") && ls_exists(ls_text(settings, "names")))
        return LS_FAIL(LS_BAD_INPUT, "--names %s exists; remove it first, or choose another name",
                       ls_text(settings, "names"));
    return LS_OK;
}

ls_status contrastive_add_gallery(contrastive *c, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    LS_TRY(check_request(settings));
    if (wants_embeddings(settings))
        return LS_OK;
    const char *own = ls_data_source(assets), *among = ls_text(settings, "among");
    if (!among && !(own && ls_exists(own)))
        return LS_FAIL(LS_BAD_INPUT,
                       "the run's images are no longer at %s; say where to look for neighbours with --among",
                       own ? own : "hand");
    LS_TRY(image_load_new(&c->gallery, &c->data.format, among ? among : own, settings));
    ls_phase(model, (ls_phase_spec){LS_PREPARING});
    ls_stage(model,
             (ls_stage_spec){encode_gallery, .items = count_images(&c->gallery), .grain = CONTRASTIVE_PLAIN_GRAIN});
    c->gallery_directions = ls_gathered(model, c->encoder.net.features);
    return LS_OK;
}

static void write_names(FILE *file, const void *images)
{
    for (int64_t i = 0; i < count_images(images); i++)
        ls_write_cell(file, name_of(images, i).text, '\n', false);
}

static ls_status write_embeddings(request *r, ls_session *session, int64_t at_once, ls_arena *arena, FILE *out)
{
    const int64_t count = count_images(&r->images), cols = r->model.encoder.net.features;
    float *values = ls_arena_take(arena, at_once * cols * (int64_t)sizeof *values);
    if (!values)
        return LS_OUT_OF_MEMORY();
    ls_npy_begin(out, count, cols);
    for (r->first = 0; r->first < count && !ferror(out); r->first += at_once) {
        const int64_t rows = ls_min(at_once, count - r->first);
        LS_TRY(ls_session_run(session, rows, false, encode, r, values, rows * cols));
        fwrite(values, sizeof *values, (size_t)(rows * cols), out);
    }
    return LS_OK;
}

/* However each was reached: by another path, or as a record of one file. */
static bool is_same_image(ls_path a, ls_path b)
{
    char *a_record = strrchr(a.text, '#'), *b_record = strrchr(b.text, '#');
    if (ls_exists(a.text) || !a_record || !b_record)
        return ls_same_file(a.text, b.text);
    *a_record++ = *b_record++ = '\0';
    return strcmp(a_record, b_record) == 0 && ls_same_file(a.text, b.text);
}

/* A file's name may be any bytes, and JSON takes only UTF-8. */
static json_t *json_name(ls_path name)
{
    const bool valid = ls_is_utf8(name.text);
    for (char *at = name.text; !valid && *at; at++)
        if ((unsigned char)*at > 0x7F)
            *at = '?';
    return json_string(name.text);
}

/* The ranking has one more than is wanted, since an image is no neighbour of its own. */
static ls_status print_neighbours(const request *r, int64_t number, const int32_t *ids, const float *cosines,
                                  const ls_settings *settings, FILE *out)
{
    const ls_path name = name_of(&r->images, number);
    const char separator = ls_separator_for(ls_text(settings, "out"));
    if (ids[0] < 0)
        return LS_FAIL(LS_FAILED, "%s has no embedding: its values overflow in the model", name.text);
    json_t *list = ls_switch(settings, "json") ? json_array() : NULL;
    for (int64_t i = 0, rank = 1; i < r->k && rank < r->k && ids[i] >= 0; i++) {
        const ls_path other = name_of(&r->model.gallery, ids[i]);
        if (is_same_image(name, other))
            continue;
        if (list) {
            json_array_append_new(list, json_pack("{so sf}", "image", json_name(other), "cosine", (double)cosines[i]));
        } else {
            ls_write_cell(out, name.text, separator, true);
            fprintf(out, "%ld%c", rank, separator);
            ls_write_cell(out, other.text, separator, true);
            fprintf(out, "%.6g\n", (double)cosines[i]);
        }
        rank++;
    }
    return list ? ls_json_append(out, "the neighbours",
                                 json_pack("{so so}", "image", json_name(name), "neighbours", list))
                : LS_OK;
}

static ls_status list_neighbours(request *r, ls_session *session, int64_t at_once, ls_arena *arena,
                                 const ls_settings *settings, FILE *out)
{
    const int64_t count = count_images(&r->images);
    const char separator = ls_separator_for(ls_text(settings, "out"));
    r->k = 1 + (ls_is_set(settings, "top-k") ? ls_integer(settings, "top-k") : USUAL_NEIGHBOURS);
    int32_t *ids = ls_arena_take(arena, at_once * r->k * (int64_t)sizeof *ids);
    float *cosines = ls_arena_take(arena, at_once * r->k * (int64_t)sizeof *cosines);
    if (!ids || !cosines)
        return LS_OUT_OF_MEMORY();
    if (!ls_switch(settings, "json"))
        fprintf(out, "image%crank%cneighbour%ccosine\n", separator, separator, separator);
    for (r->first = 0; r->first < count && !ferror(out); r->first += at_once) {
        const int64_t rows = ls_min(at_once, count - r->first);
        LS_TRY(ls_session_rank(session, rows, find_neighbours, r, r->k, ids, cosines));
        for (int64_t i = 0; i < rows; i++)
            LS_TRY(print_neighbours(r, r->first + i, ids + i * r->k, cosines + i * r->k, settings, out));
    }
    return LS_OK;
}

static ls_status answer(request *r, const ls_settings *settings, ls_session *session, ls_arena *arena, FILE *out)
{
    const image_format *format = &r->model.data.format;
    LS_TRY(image_load_new(&r->images, format, ls_text(settings, "data"), settings));
    const int64_t usual = ls_max(PIXELS_AT_ONCE / (format->size * format->size), 4);
    const int64_t at_once =
        ls_is_set(settings, "micro-batch") ? ls_min(ls_integer(settings, "micro-batch"), usual) : usual;
    LS_TRY(wants_embeddings(settings) ? write_embeddings(r, session, at_once, arena, out)
                                      : list_neighbours(r, session, at_once, arena, settings, out));
    if (fflush(out) != 0 || ferror(out))
        return LS_FAIL(LS_FAILED, "cannot write the answer: %s", strerror(errno));
    if (ls_is_set(settings, "names"))
        LS_TRY(ls_write_atomically(ls_text(settings, "names"), write_names, &r->images));
    if (wants_embeddings(settings))
        ls_say(settings, "%s: %ld embedding%s of %ld values.", ls_text(settings, "out"), count_images(&r->images),
               ls_plural(count_images(&r->images)), r->model.encoder.net.features);
    return LS_OK;
}

ls_status contrastive_predict(void *self, const ls_settings *settings, ls_session *session, FILE *out)
{
    request r = {*(const contrastive *)self};
    ls_arena arena = {0};
    const ls_status status = answer(&r, settings, session, &arena, out);
    image_free(&r.images);
    ls_arena_free(&arena);
    return status;
}

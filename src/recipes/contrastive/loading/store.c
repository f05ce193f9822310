/* The images themselves: checked once on all cores, kept while they fit, and otherwise read again for each view. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/team.h"
#include "recipes/contrastive/augment.h"
#include "recipes/contrastive/loading/loading.h"

enum { LARGEST_AUTO_SIZE = 224, MEMORY_SHARES = 4, FAULTS_NAMED = 10 };

ls_status image_add(image_store *store, const char *path, image_entry entry)
{
    if (store->count == INT32_MAX)
        return LS_FAIL(LS_BAD_INPUT, "a set may have %d images at most", INT32_MAX);
    image_entry *entries = ls_grow(store->entries, &store->room, store->count + 1, sizeof entry);
    if (entries)
        store->entries = entries;
    if (!entries || !(entry.file = ls_names_add(store->files, path)))
        return LS_OUT_OF_MEMORY();
    entry.shorter_side = (int32_t)ls_min(entry.picture.width, entry.picture.height);
    entries[store->count++] = entry;
    return LS_OK;
}

static uint64_t hash_of(ls_picture picture)
{
    const uint64_t shape = (uint64_t)picture.width << 32 | (uint64_t)picture.height << 2 | (uint64_t)picture.channels;
    return ls_fingerprint(picture.bytes, (size_t)ls_picture_bytes(picture), shape);
}

typedef struct checking {
    image_data *data;
    _Atomic int64_t room;
    atomic_bool failed; /* for another reason than a bad file */
    ls_first_error error;
} checking;

static void note(checking *c, image_entry *entry, ls_status status)
{
    if (status == LS_BAD_INPUT && !(entry->fault = strdup(ls_error())))
        status = LS_OUT_OF_MEMORY();
    if (status == LS_FAILED && !atomic_exchange(&c->failed, true))
        ls_first_error_keep(&c->error, status);
}

static void measure(void *context, int64_t index, int thread)
{
    checking *c = context;
    const image_store *store = c->data->store;
    image_entry *entry = &store->entries[index];
    if (entry->record < 0 && entry->split == LS_TRAIN)
        note(c, entry, ls_picture_shorter_side(&entry->shorter_side, ls_name(store->files, entry->file)));
}

static void decode(void *context, int64_t index, int thread)
{
    checking *c = context;
    const image_store *store = c->data->store;
    image_entry *entry = &store->entries[index];
    ls_picture *picture = &entry->picture;
    if (entry->record < 0 && !entry->fault && !atomic_load(&c->failed)) {
        free(picture->bytes);
        picture->bytes = NULL;
        note(c, entry, ls_picture_read(picture, ls_name(store->files, entry->file), c->data->format.source_size));
    }
    if (!picture->bytes)
        return;
    entry->hash = hash_of(*picture);
    if (entry->record < 0 && atomic_fetch_sub(&c->room, ls_picture_bytes(*picture)) < ls_picture_bytes(*picture)) {
        free(picture->bytes);
        picture->bytes = NULL;
    }
}

static int64_t median_size(const image_store *store)
{
    int64_t counts[LARGEST_AUTO_SIZE + 1] = {0}, total = 0, size = 1;
    for (const image_entry *entry = store->entries; entry < store->entries + store->count; entry++)
        if (entry->split == LS_TRAIN && !entry->fault) {
            counts[ls_min(entry->shorter_side, LARGEST_AUTO_SIZE)]++;
            total++;
        }
    for (int64_t seen = counts[size]; 2 * seen < total; seen += counts[size])
        size++;
    return size;
}

static ls_status decode_all(const image_loading *l, ls_team *team)
{
    const image_store *store = l->data->store;
    image_format *format = &l->data->format;
    const bool chooses_size = !format->size;
    checking c = {l->data};
    if (chooses_size)
        ls_team_run(team, store->count, measure, &c);
    /* Again if files that proved bad had moved the median: skipping a file gives what deleting it would. */
    do {
        if (chooses_size)
            image_set_size(format, l->settings, median_size(store));
        c.room = ls_is_set(l->settings, "image-memory") ? ls_integer(l->settings, "image-memory")
                                                        : l->limits.memory / MEMORY_SHARES;
        ls_team_run(team, store->count, decode, &c);
    } while (chooses_size && median_size(store) != format->size);
    return ls_first_error_raise(&c.error);
}

static ls_status remove_bad(const image_loading *l)
{
    image_store *store = l->data->store;
    char named[LS_MESSAGE_SIZE - 256] = "";
    int64_t kept = 0, bad = 0, unnamed = 0;
    for (const image_entry *entry = store->entries; entry < store->entries + store->count; entry++) {
        if (!entry->fault) {
            store->entries[kept++] = *entry;
            continue;
        }
        const size_t used = strlen(named);
        if (bad++ < FAULTS_NAMED && (!used || used + strlen(entry->fault) + 4 < sizeof named))
            snprintf(named + used, sizeof named - used, "\n  %s", entry->fault);
        else
            unnamed++;
        free(entry->picture.bytes);
        free(entry->fault);
    }
    store->count = kept;
    char more[48] = "";
    if (unnamed)
        snprintf(more, sizeof more, "\n  and %ld more", unnamed);
    if (!kept)
        return LS_FAIL(LS_BAD_INPUT, "there is no image that can be used:%s%s", named, more);
    if (bad && !ls_switch(l->settings, "skip-bad-images"))
        return LS_FAIL(LS_BAD_INPUT,
                       "%ld of the %ld images cannot be used; mend or remove %s, or pass --skip-bad-images:%s%s", bad,
                       bad + kept, bad == 1 ? "it" : "them", named, more);
    if (bad)
        ls_say(l->settings, "Notice: skipped %ld image%s:%s%s", bad, ls_plural(bad), named, more);
    return LS_OK;
}

ls_status image_check(const image_loading *l)
{
    image_store *store = l->data->store;
    ls_team *team;
    LS_TRY(ls_team_new(&team, (int)ls_max(ls_min(l->limits.cpus, store->count), 1), false));
    const ls_status status = decode_all(l, team);
    ls_team_free(team);
    LS_TRY(status);
    LS_TRY(remove_bad(l));
    for (const image_entry *entry = store->entries; entry < store->entries + store->count; entry++) {
        store->streamed += !entry->picture.bytes;
        store->bytes += entry->record < 0 && entry->picture.bytes ? ls_picture_bytes(entry->picture) : 0;
    }
    store->bytes += store->count * (int64_t)(sizeof(image_entry) + 2 * sizeof(int32_t)) + ls_names_memory(store->files);
    return LS_OK;
}

static const image_entry *entry_of(const image_data *data, ls_split split, int64_t index)
{
    return &data->store->entries[data->splits[split].places[index]];
}

static ls_status read_again(ls_picture *out, const image_data *data, const image_entry *entry)
{
    const char *path = ls_name(data->store->files, entry->file);
    const ls_status status = ls_picture_read(out, path, data->format.source_size);
    if (status == LS_BAD_INPUT)
        return LS_FAIL(LS_FAILED, "%s. It was sound when the run started; put it back, and run again", ls_error());
    if (status == LS_OK && hash_of(*out) != entry->hash)
        return LS_FAIL(LS_FAILED, "%s has changed since the run started; put it back, and run again", path);
    return status;
}

void image_view(const image_data *data, const ls_sample *sample, image_style style, float *rows)
{
    const image_entry *entry = entry_of(data, sample->split, sample->index);
    ls_picture picture = entry->picture;
    ls_status status = picture.bytes ? LS_OK : read_again(&picture, data, entry);
    if (status == LS_OK) {
        const image_draws draws = image_draw(&data->format, sample, style, picture.width, picture.height);
        status = image_make(rows, &data->format, ls_picture_pixels(picture), &draws);
    }
    if (!entry->picture.bytes)
        free(picture.bytes);
    if (status != LS_OK)
        ls_input_fail();
}

ls_path image_name(const image_data *data, ls_split split, int64_t index)
{
    const image_entry *entry = entry_of(data, split, index);
    const char *path = ls_name(data->store->files, entry->file);
    ls_path name;
    if (entry->record < 0)
        snprintf(name.text, sizeof name.text, "%s", path);
    else
        snprintf(name.text, sizeof name.text, "%s#%d", path, entry->record);
    return name;
}

void image_free(image_data *data)
{
    image_store *store = data->store;
    if (store) {
        for (int64_t i = 0; i < store->count; i++) {
            if (store->entries[i].record < 0)
                free(store->entries[i].picture.bytes);
            free(store->entries[i].fault);
        }
        for (int64_t i = 0; i < store->block_count; i++)
            free(store->blocks[i]);
        free(store->blocks);
        free(store->entries);
        ls_names_free(store->files);
        free(store);
    }
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++) {
        free(data->splits[split].labels);
        free(data->splits[split].places);
    }
    ls_names_free(data->class_names);
    *data = (image_data){0};
}

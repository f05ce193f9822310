/* Listing the image files under a folder, and reading splits and classes from their paths. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/settings.h"
#include "data/walk.h"
#include "recipes/contrastive/loading/loading.h"

enum { NO_SPLIT = -1 };

/* Files that are left out, for a notice. */
typedef struct omission {
    int64_t count;
    ls_path first;
} omission;

typedef struct listing {
    const image_loading *l;
    const char *root;
    size_t root_length;
    omission unread;
    ls_first_error other_form;
    json_t *visits;
    struct stat above[LS_MAX_FOLDER_DEPTH + 1]; /* the folders that the walk is in */
} listing;

static void omit(omission *o, const char *path)
{
    if (!o->count++)
        snprintf(o->first.text, sizeof o->first.text, "%s", path);
}

static void say_omitted(const image_loading *l, const omission *o, const char *why)
{
    if (o->count)
        ls_say(l->settings, "Notice: left out %ld image%s %s, such as %s.", o->count, ls_plural(o->count), why,
               o->first.text);
}

static bool is_among(const char *word, const char *list)
{
    size_t length;
    return word && ls_find_in_list(list, word, &length);
}

static const char *ending_of(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot ? dot + 1 : NULL;
}

bool image_has_ending(const char *path)
{
    return is_among(ending_of(path), "jpg|jpeg|jpe|jfif|png");
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* Clutter is hidden entries, and the thumbnails and resource forks that other systems leave. */
static int is_no_clutter(const struct dirent *entry)
{
    return *entry->d_name != '.' && !is_among(entry->d_name, "__MACOSX|@eaDir|$RECYCLE.BIN|lost+found");
}

static ls_status visit_file(listing *s, const char *path, bool exists)
{
    if (image_has_ending(basename(path)))
        return image_add(s->l->data->store, path, (image_entry){.record = -1});
    if (!exists)
        ls_say(s->l->settings, "Notice: left out %s, which leads nowhere or cannot be read.", path);
    if (is_among(ending_of(basename(path)), "bmp|gif|tif|tiff|webp|ppm|pgm|heic|heif|avif|jxl|jp2"))
        omit(&s->unread, path);
    if (!s->l->data->store->count)
        ls_first_error_keep(&s->other_form, image_refuse_other_form(path));
    return LS_OK;
}

/* Not with fts, which leaves a folder unsorted if memory is short. It passes over runs, and links that lead back. */
// NOLINTNEXTLINE(misc-no-recursion): LS_MAX_FOLDER_DEPTH bounds it
static ls_status walk(listing *s, const char *path, int depth)
{
    struct stat info;
    const bool exists = stat(path, &info) == 0;
    if (!exists || !S_ISDIR(info.st_mode))
        return visit_file(s, path, exists);
    for (int i = 0; i < depth; i++)
        if (s->above[i].st_dev == info.st_dev && s->above[i].st_ino == info.st_ino)
            return LS_OK;
    if (depth && ls_exists(ls_path_join(path, LS_RUN_MARKER).text))
        return LS_OK;
    LS_TRY(ls_enter_folder(s->visits, path, &info, depth));
    s->above[depth] = info;
    struct dirent **entries;
    const int count = scandir(path, &entries, is_no_clutter, by_name);
    if (count < 0)
        return LS_FAIL(LS_BAD_INPUT, "%s cannot be read: %s", path, strerror(errno));
    ls_status status = LS_OK;
    for (int i = 0; i < count; i++) {
        const ls_path child = ls_path_join(path, entries[i]->d_name);
        if (status == LS_OK)
            status = *child.text ? walk(s, child.text, depth + 1)
                                 : LS_FAIL(LS_BAD_INPUT, "the paths under %.200s are too long", path);
        free(entries[i]);
    }
    free(entries);
    return status;
}

typedef struct folder_name {
    char text[NAME_MAX + 1];
} folder_name;

static const char *path_of(const listing *s, const image_entry *entry)
{
    return ls_name(s->l->data->store->files, entry->file);
}

/* The name of the folder that leads to an image, `depth` below the root's own; empty if the image is not that deep. */
static folder_name folder_of(const listing *s, const image_entry *entry, int depth)
{
    folder_name name = {""};
    const char *at = path_of(s, entry) + s->root_length, *end;
    for (at += strspn(at, "/"); (end = strchr(at, '/')) && depth; depth--)
        at = end + 1;
    if (end)
        snprintf(name.text, sizeof name.text, "%.*s", (int)(end - at), at);
    return name;
}

static int split_of(const listing *s, const image_entry *entry)
{
    static const char *const names[] = {"train|training", "val|valid|validation", "test|testing"};
    for (int split = LS_TRAIN; split <= LS_TEST; split++)
        if (is_among(folder_of(s, entry, 0).text, names[split]))
            return split;
    return NO_SPLIT;
}

/* With no held-out folder beside it, "train" may be one class among others, as in a set of vehicles. */
static bool has_splits(const listing *s)
{
    const image_store *store = s->l->data->store;
    int64_t training = 0, held_out = 0, nested = 0, others = 0;
    for (const image_entry *entry = store->entries; entry < store->entries + store->count; entry++) {
        const int split = split_of(s, entry);
        training += split == LS_TRAIN;
        held_out += split > LS_TRAIN;
        nested += split == LS_TRAIN && *folder_of(s, entry, 1).text;
        others += split == NO_SPLIT && *folder_of(s, entry, 0).text;
    }
    return training && (held_out || (nested && !others));
}

static void assign_splits(const listing *s)
{
    image_store *store = s->l->data->store;
    int64_t kept = 0;
    omission outside = {0};
    for (int64_t i = 0; i < store->count; i++) {
        const int split = split_of(s, &store->entries[i]);
        if (split == NO_SPLIT) {
            omit(&outside, path_of(s, &store->entries[i]));
            continue;
        }
        store->entries[kept] = store->entries[i];
        store->entries[kept++].split = split;
    }
    store->count = kept;
    say_omitted(s->l, &outside, "outside train, val and test");
}

/* The walk's order numbers them. */
static ls_status find_classes(const listing *s, int depth)
{
    image_data *data = s->l->data;
    const image_entry *loose = NULL;
    for (image_entry *entry = data->store->entries; entry < data->store->entries + data->store->count; entry++) {
        const folder_name name = folder_of(s, entry, depth);
        if (entry->split != LS_TRAIN)
            continue;
        if (!*name.text)
            loose = loose ? loose : entry;
        else if (!ls_names_add(data->class_names, name.text))
            return LS_OUT_OF_MEMORY();
    }
    const int64_t folders = data->class_names->count - 1;
    if (loose && folders > 1)
        ls_say(s->l->settings, "Notice: %s is in no class's folder, so all the images are taken as unlabelled.",
               path_of(s, loose));
    data->classes = loose || folders < 2 ? 0 : folders;
    return LS_OK;
}

/* A held-out folder may have no classes at all, as a competition's test images have. */
static ls_status assign_labels(const listing *s, int depth)
{
    image_store *store = s->l->data->store;
    bool labelled[3] = {false};
    for (image_entry *entry = store->entries; entry < store->entries + store->count; entry++) {
        entry->label = ls_name_id(s->l->data->class_names, folder_of(s, entry, depth).text) - 1;
        labelled[entry->split] |= entry->label >= 0;
    }
    omission unlabelled = {0};
    int64_t kept = 0;
    for (const image_entry *entry = store->entries; entry < store->entries + store->count; entry++) {
        if (entry->label >= 0)
            store->entries[kept++] = *entry;
        else if (!labelled[entry->split])
            omit(&unlabelled, path_of(s, entry));
        else
            return LS_FAIL(LS_BAD_INPUT, "%s is in none of the training images' classes; move it, or pass --unlabelled",
                           path_of(s, entry));
    }
    store->count = kept;
    say_omitted(s->l, &unlabelled, "in a held-out folder with none of the training classes");
    return LS_OK;
}

ls_status image_list_folder(const image_loading *l, const char *folder)
{
    listing s = {l, folder, strlen(folder)};
    while (s.root_length && folder[s.root_length - 1] == '/')
        s.root_length--;
    s.visits = json_object();
    const ls_status walked = walk(&s, folder, 0);
    json_decref(s.visits);
    LS_TRY(walked);
    if (!l->data->store->count && s.unread.count)
        return LS_FAIL(LS_BAD_INPUT, "%s has no JPEG or PNG files; convert its images, such as %s", folder,
                       s.unread.first.text);
    if (!l->data->store->count) {
        LS_TRY(ls_first_error_raise(&s.other_form));
        return LS_FAIL(LS_BAD_INPUT,
                       "%s has no images: no .jpg, .jpeg or .png files at any depth, no data_batch_1.bin or train.bin "
                       "of CIFAR, and no train-images-idx3-ubyte. Nothing is downloaded",
                       folder);
    }
    say_omitted(l, &s.unread, "in other formats than JPEG and PNG");
    if (l->plain_list)
        return LS_OK;
    const int depth = has_splits(&s); /* of the classes' folders */
    if (depth)
        assign_splits(&s);
    if (!ls_switch(l->settings, "unlabelled"))
        LS_TRY(find_classes(&s, depth));
    return l->data->classes ? assign_labels(&s, depth) : LS_OK;
}

/* Finding the files of CIFAR and of IDX sets, under the names that they come with. */
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/missed.h"
#include "base/shell.h"
#include "data/lines.h"
#include "data/records.h"
#include "recipes/contrastive/loading/loading.h"

#define GZIPPED "?(.gz)"
#define CIFAR_10_TRAIN "data_batch_+([0-9]).bin" GZIPPED
#define CIFAR_100_TRAIN "train.bin" GZIPPED
#define IDX_IMAGES "images[-_.]idx[34][-_.]ubyte" GZIPPED
#define IDX_TEST "@(t10k|test)[-_.]" IDX_IMAGES

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_named(const char *path, const char *pattern)
{
    errno = 0;
    const bool matches = fnmatch(pattern, last_name(path), FNM_EXTMATCH | FNM_CASEFOLD | FNM_PERIOD) == 0;
    if (!matches && errno == ENOMEM)
        ls_note_missed(path);
    return matches;
}

static bool is_file(const char *path)
{
    return ls_exists(path) && !ls_is_folder(path);
}

/* Moves `path` on to the folder's next file with such a name; an empty one starts. A gzipped file that has been
 * unpacked beside itself is passed over. */
static bool next_file(ls_path *path, const char *folder, const char *pattern)
{
    const ls_path previous = *path;
    DIR *listing = opendir(folder);
    if (!listing)
        ls_note_missed(folder);
    *path->text = '\0';
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (*entry->d_name == '.' || !is_named(entry->d_name, pattern))
            continue;
        const ls_path file = ls_path_join(folder, entry->d_name);
        ls_path unpacked = {""};
        if (is_named(file.text, "*.gz"))
            memcpy(unpacked.text, file.text, strlen(file.text) - strlen(".gz"));
        if (is_file(file.text) && !is_file(unpacked.text) && strverscmp(file.text, previous.text) > 0 &&
            (!*path->text || strverscmp(file.text, path->text) < 0))
            *path = file;
    }
    if (listing)
        closedir(listing);
    return *path->text;
}

static bool has_file(const char *folder, const char *pattern)
{
    return next_file(&(ls_path){""}, folder, pattern);
}

image_kind image_kind_of(const char *folder)
{
    return has_file(folder, CIFAR_10_TRAIN)             ? IMAGE_CIFAR_10
           : has_file(folder, CIFAR_100_TRAIN)          ? IMAGE_CIFAR_100
           : has_file(folder, "*train[-_.]" IDX_IMAGES) ? IMAGE_IDX
                                                        : IMAGE_FILES;
}

ls_status image_refuse_other_form(const char *path)
{
    if (is_named(path, "@(data_batch_[1-5]|test_batch|cifar-10?(0)-python.tar*)") || strstr(path, "cifar-100-python/"))
        return LS_FAIL(
            LS_BAD_INPUT,
            "%s is of CIFAR's Python version, whose pickles lockstep does not read. Fetch the binary version "
            "(cifar-10-binary.tar.gz or cifar-100-binary.tar.gz) from CIFAR's page, and unpack it",
            path);
    if (is_named(path, "*.@(tar|tar.gz|tgz|zip)"))
        return LS_FAIL(LS_BAD_INPUT, "%s is an archive; unpack it first, with `%s %s`", path,
                       is_named(path, "*.zip") ? "unzip" : "tar xf", ls_shell_word(path).text);
    if (is_named(path, "@(train|test|unlabeled)_X.bin"))
        return LS_FAIL(LS_BAD_INPUT, "%s is of STL-10's binary version; lockstep reads STL-10 as folders of PNG files",
                       path);
    return LS_OK;
}

/* Takes over the bytes of `images`, whatever happens. */
static ls_status keep_block(image_store *store, const ls_records *images)
{
    uint8_t **blocks = ls_grow(store->blocks, &store->block_room, store->block_count + 1, sizeof *blocks);
    if (!blocks) {
        free(images->bytes);
        return LS_OUT_OF_MEMORY();
    }
    store->blocks = blocks;
    blocks[store->block_count++] = images->bytes;
    store->bytes += images->size;
    return LS_OK;
}

static ls_status add_records(image_store *store, const char *path, ls_split split, const ls_records *images,
                             const uint8_t *labels, int64_t label_stride)
{
    for (int64_t i = 0; i < images->count; i++) {
        image_entry entry = {images->first, .record = (int32_t)i, .label = labels ? labels[i * label_stride] : 0,
                             .split = split};
        entry.picture.bytes += i * images->stride;
        LS_TRY(image_add(store, path, entry));
    }
    return LS_OK;
}

static int64_t memory_left(const image_loading *l)
{
    return l->limits.memory - l->data->store->bytes;
}

/* Classes that have no names go by their numbers. */
static ls_status number_classes(image_data *data, int64_t classes)
{
    for (; data->classes < classes; data->classes++) {
        char name[24];
        snprintf(name, sizeof name, "%ld", data->classes);
        if (!ls_names_add(data->class_names, name))
            return LS_OUT_OF_MEMORY();
    }
    return LS_OK;
}

static ls_status name_classes(image_data *data, const char *folder, int classes)
{
    const ls_path path = ls_path_join(folder, classes == 10 ? "batches.meta.txt" : "fine_label_names.txt");
    if (!is_file(path.text))
        return number_classes(data, classes);
    ls_lines lines;
    ls_status status = ls_lines_open(&lines, path.text);
    while (status == LS_OK && (status = ls_lines_next_filled(&lines)) == LS_OK && lines.text) {
        char *name = lines.text + strspn(lines.text, " \t"), *end = name + strlen(name);
        while (end > name && strchr(" \t", end[-1]))
            *--end = '\0';
        status = ls_names_add(data->class_names, name) ? LS_OK : LS_OUT_OF_MEMORY();
    }
    ls_lines_close(&lines);
    data->classes = data->class_names->count - 1;
    if (status == LS_OK && data->classes != classes)
        return LS_FAIL(LS_BAD_INPUT, "%s has %ld different names, and CIFAR-%d needs %d, one a line; mend or remove it",
                       path.text, data->classes, classes, classes);
    return status;
}

static int cifar_classes(const image_store *store)
{
    return store->kind == IMAGE_CIFAR_10 ? 10 : 100;
}

static ls_status read_cifar_file(const image_loading *l, const char *path, ls_split split)
{
    image_store *store = l->data->store;
    ls_records images;
    const ls_status status = ls_read_cifar(&images, path, cifar_classes(store), memory_left(l));
    LS_TRY(keep_block(store, &images));
    return status == LS_OK ? add_records(store, path, split, &images, images.first.bytes - 1, images.stride) : status;
}

static ls_status read_cifar_folder(const image_loading *l, const char *folder)
{
    const bool ten = l->data->store->kind == IMAGE_CIFAR_10;
    for (ls_path path = {""}; next_file(&path, folder, ten ? CIFAR_10_TRAIN : CIFAR_100_TRAIN);)
        LS_TRY(read_cifar_file(l, path.text, LS_TRAIN));
    for (ls_path path = {""}; next_file(&path, folder, ten ? "test_batch.bin" GZIPPED : "test.bin" GZIPPED);)
        LS_TRY(read_cifar_file(l, path.text, LS_TEST));
    return name_classes(l->data, folder, cifar_classes(l->data->store));
}

/* The file beside `path` whose name starts as its does before the last `word`, and goes on as `rest` says. */
static bool find_sibling(ls_path *out, const char *path, const char *word, const char *rest)
{
    const char *name = last_name(path), *end = NULL;
    for (const char *found = name; (found = strcasestr(found, word)); found++)
        end = found;
    char pattern[2 * NAME_MAX + 64], *at = pattern;
    for (; end && name < end && at < pattern + 2 * NAME_MAX; name++)
        at += sprintf(at, "\\%c", *name);
    snprintf(at, 64, "%s", rest);
    *out->text = '\0';
    return end && next_file(out, ls_path_parent(path).text, pattern);
}

static ls_status add_idx_labelled(const image_loading *l, const char *path, ls_split split, const ls_records *images,
                                  const char *labels_path)
{
    ls_records labels;
    ls_status status = ls_read_idx(&labels, labels_path, true, memory_left(l));
    if (status == LS_OK && labels.count != images->count)
        status = LS_FAIL(LS_BAD_INPUT, "%s has %ld labels for the %ld images of %s", labels_path, labels.count,
                         images->count, path);
    for (int64_t i = 0; status == LS_OK && i < labels.count; i++)
        status = number_classes(l->data, labels.first.bytes[i] + 1);
    if (status == LS_OK)
        status = add_records(l->data->store, path, split, images, labels.first.bytes, 1);
    free(labels.bytes);
    return status;
}

static ls_status read_idx_file(const image_loading *l, const char *path, ls_split split)
{
    ls_records images;
    ls_path labels;
    const ls_status status = ls_read_idx(&images, path, false, memory_left(l));
    LS_TRY(keep_block(l->data->store, &images));
    LS_TRY(status);
    const bool wanted =
        !l->plain_list && !ls_switch(l->settings, "unlabelled") && (split == LS_TRAIN || l->data->classes);
    if (wanted && find_sibling(&labels, path, "images", "labels[-_.]idx1[-_.]ubyte" GZIPPED))
        return add_idx_labelled(l, path, split, &images, labels.text);
    if (wanted && split == LS_TEST)
        return LS_FAIL(LS_BAD_INPUT, "%s has no file of labels beside it; fetch that, or pass --unlabelled", path);
    if (wanted)
        ls_say(l->settings, "Notice: %s has no file of labels beside it, so the images are unlabelled.", path);
    return add_records(l->data->store, path, split, &images, NULL, 0);
}

static ls_status read_idx_set(const image_loading *l, const char *train)
{
    ls_path test;
    LS_TRY(read_idx_file(l, train, LS_TRAIN));
    const bool tested = find_sibling(&test, train, "train", IDX_TEST);
    return tested ? read_idx_file(l, test.text, LS_TEST) : LS_OK;
}

static ls_status read_idx_folder(const image_loading *l, const char *folder)
{
    ls_path first = {""};
    next_file(&first, folder, "*train[-_.]" IDX_IMAGES);
    ls_path second = first;
    if (next_file(&second, folder, "*train[-_.]" IDX_IMAGES))
        return LS_FAIL(LS_BAD_INPUT, "%s and %s are of different sets; name one of them with --data", first.text,
                       second.text);
    return read_idx_set(l, first.text);
}

static ls_status read_file(const image_loading *l, const char *path)
{
    image_store *store = l->data->store;
    struct stat info;
    if (image_has_ending(path))
        return LS_OK;
    LS_TRY(image_refuse_other_form(path));
    if (!l->plain_list && (is_named(path, "test?(_batch).bin" GZIPPED) || is_named(path, "?(*[-_.])" IDX_TEST)))
        return LS_FAIL(LS_BAD_INPUT,
                       "%s holds only a set's test images, and both training and scores need its training images; name "
                       "the whole set with --data",
                       path);
    if (is_named(path, "*@(.idx?([0-9])|ubyte)" GZIPPED)) {
        store->kind = IMAGE_IDX;
        return l->plain_list ? read_idx_file(l, path, LS_TRAIN) : read_idx_set(l, path);
    }
    if (!is_named(path, "*.bin" GZIPPED) || stat(path, &info) != 0)
        return LS_OK;
    const bool hundred = info.st_size % (LS_CIFAR_BYTES + 1) &&
                         (info.st_size % (LS_CIFAR_BYTES + 2) == 0 || is_named(path, "@(train|test).bin" GZIPPED));
    store->kind = hundred ? IMAGE_CIFAR_100 : IMAGE_CIFAR_10;
    LS_TRY(read_cifar_file(l, path, LS_TRAIN));
    return name_classes(l->data, ls_path_parent(path).text, cifar_classes(store));
}

static ls_status find_folder(ls_path *out, const char *path)
{
    static const char *const usual[] = {IMAGE_CIFAR_10_FOLDER, IMAGE_CIFAR_100_FOLDER, "raw", "MNIST/raw",
                                        "FashionMNIST/raw"};
    snprintf(out->text, sizeof out->text, "%s", path);
    if (image_kind_of(path) != IMAGE_FILES)
        return LS_OK;
    bool found = false;
    for (size_t i = 0; i < LS_COUNT(usual); i++) {
        const ls_path inner = ls_path_join(path, usual[i]);
        if (image_kind_of(inner.text) == IMAGE_FILES)
            continue;
        if (found)
            return LS_FAIL(LS_BAD_INPUT, "%s and %s are different sets; name one of them with --data", out->text,
                           inner.text);
        *out = inner;
        found = true;
    }
    return LS_OK;
}

ls_status image_read_records(const image_loading *l, const char *path)
{
    ls_path folder;
    if (!ls_is_folder(path))
        return read_file(l, path);
    LS_TRY(find_folder(&folder, path));
    const image_kind kind = l->data->store->kind = image_kind_of(folder.text);
    return kind == IMAGE_FILES ? LS_OK : (kind == IMAGE_IDX ? read_idx_folder : read_cifar_folder)(l, folder.text);
}

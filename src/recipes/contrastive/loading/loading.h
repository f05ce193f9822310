/* The steps from a path to image_data: list the images, check their files, and deal them into splits. */
#pragma once

#include "base/machine.h"
#include "data/picture.h"
#include "recipes/contrastive/images.h"

#define IMAGE_CIFAR_10_FOLDER "cifar-10-batches-bin"
#define IMAGE_CIFAR_100_FOLDER "cifar-100-binary"

typedef enum image_kind { IMAGE_FILES, IMAGE_CIFAR_10, IMAGE_CIFAR_100, IMAGE_IDX } image_kind;

typedef struct image_entry {
    ls_picture picture; /* without bytes if it is streamed */
    uint64_t hash;
    int32_t file, record, label; /* the record is -1 for a file of one image */
    ls_split split;
    int32_t shorter_side; /* before any reduction */
    char *fault;
} image_entry;

typedef struct image_store {
    image_kind kind;
    image_entry *entries; /* in the order of the files */
    int64_t count, room;
    ls_names *files;
    uint8_t **blocks; /* which the pictures of records lie in */
    int64_t block_count, block_room;
    int64_t bytes, streamed;
} image_store;

typedef struct image_loading {
    image_data *data;
    const ls_settings *settings;
    ls_limits limits;
    bool plain_list; /* for prediction: no classes and no splits */
} image_loading;

ls_status image_add(image_store *store, const char *path, image_entry entry);

/* What a folder itself holds, without reading it; IMAGE_FILES if it is no set of records. */
image_kind image_kind_of(const char *folder);
/* Reads the set of records at `path` or in its usual folder there. Does nothing if there is none. */
ls_status image_read_records(const image_loading *l, const char *path);
/* Fails with advice if the file is another form of a well-known set, such as a pickle or an archive. */
ls_status image_refuse_other_form(const char *path);

bool image_has_ending(const char *path);
ls_status image_list_folder(const image_loading *l, const char *folder);

/* Decodes every listed file, keeps what fits, and removes the bad ones or fails. Chooses the size if the format has
 * none. */
ls_status image_check(const image_loading *l);

/* `size` may be 0, for one that is not known yet. */
void image_set_size(image_format *format, const ls_settings *settings, int64_t size);
/* Takes what the settings leave to the data from the assets; failing those, from `normalisation`. */
ls_status image_settle_format(image_format *format, const ls_settings *settings, const ls_assets *assets,
                              const char **normalisation);

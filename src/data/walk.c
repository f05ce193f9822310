#include "data/walk.h"

ls_status ls_enter_folder(json_t *visits, const char *path, const struct stat *info, int depth)
{
    if (depth > LS_MAX_FOLDER_DEPTH)
        return LS_FAIL(LS_BAD_INPUT, "%s is more than %d folders deep; name a folder further down", path,
                       LS_MAX_FOLDER_DEPTH);
    char identity[48];
    snprintf(identity, sizeof identity, "%ju:%ju", (uintmax_t)info->st_dev, (uintmax_t)info->st_ino);
    const json_int_t count = json_integer_value(json_object_get(visits, identity)) + 1;
    if (count > LS_MAX_FOLDER_VISITS)
        return LS_FAIL(LS_BAD_INPUT, "links lead to the folder %s in over %d ways; remove some", path,
                       LS_MAX_FOLDER_VISITS);
    return json_object_set_new(visits, identity, json_integer(count)) ? LS_OUT_OF_MEMORY() : LS_OK;
}

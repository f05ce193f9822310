#include "recipes/t5/hub/place.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_JSON = 64 << 20 };

ls_status t5_place_open(t5_place *place, const ls_settings *settings, const char *name, bool stays_local)
{
    *place = (t5_place){settings, name, ls_path_join(name, ""), stays_local};
    if (ls_is_folder(name))
        return LS_OK;
    place->lacking = true;
    return LS_FAIL(LS_BAD_INPUT, "--model %s: there is no such folder", name);
}

void t5_place_close(t5_place *place) {}

ls_status t5_place_find(ls_path *out, t5_place *place, const char *file, t5_need need)
{
    *out = ls_path_join(place->folder.text, file);
    if (!ls_exists(out->text))
        *out->text = '\0';
    return LS_OK;
}

bool t5_place_has(t5_place *place, const char *file)
{
    return ls_exists(ls_path_join(place->folder.text, file).text);
}

ls_status t5_json_parse(json_t **out, const char *text, size_t size, const char *path)
{
    const size_t mark = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    json_error_t error;
    *out = json_loadb(text + mark, size - mark, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &error);
    if (!*out)
        return LS_FAIL(LS_BAD_INPUT, "%s is damaged at line %d: %s; it should be JSON in UTF-8", path, error.line,
                       error.text);
    if (json_is_object(*out))
        return LS_OK;
    json_decref(*out);
    *out = NULL;
    return LS_FAIL(LS_BAD_INPUT, "%s should hold a JSON object, and holds a list", path);
}

ls_status t5_place_json(json_t **out, ls_path *path, t5_place *place, const char *file, t5_need need)
{
    *out = NULL;
    LS_TRY(t5_place_find(path, place, file, need));
    if (!*path->text)
        return LS_OK;
    char *text;
    size_t size;
    LS_TRY(ls_read_whole(&text, &size, path->text, MAX_JSON));
    const ls_status status = t5_json_parse(out, text, size, path->text);
    free(text);
    return status;
}

#include "recipes/t5/hub/place.h"

#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "recipes/t5/hub/variables.h"

enum { MAX_JSON = 64 << 20, MAX_NAME_PART = 96 };

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

/* NAME or OWNER/NAME, by the hub's rules. */
static bool is_hub_name(const char *name)
{
    for (int part = 0; part < 2 && !strstr(name, "--") && !strstr(name, ".."); part++) {
        const size_t length = strspn(name, NAME_LETTERS);
        if (!length || length > MAX_NAME_PART || strchr("-.", *name) || strchr("-.", name[length - 1]))
            return false;
        if (name[length] != '/')
            return !name[length];
        name += length + 1;
    }
    return false;
}

/* Of a name that people write without it; or NULL. */
static const char *owner_of(const char *name)
{
    static const char *const families[] = {"flan-t5-", "t5-v1_1-", "byt5-"};
    size_t length;
    if (ls_find_in_list("t5-small|t5-base|t5-large|t5-3b|t5-11b", name, &length))
        return "google-t5";
    for (size_t i = 0; i < LS_COUNT(families) && !strchr(name, '/'); i++)
        if (strncmp(name, families[i], strlen(families[i])) == 0)
            return "google";
    return NULL;
}

static bool cache_has(const t5_cache *cache, const char *file, const char *other)
{
    return *cache->commit &&
           (ls_exists(t5_cache_path(cache, file).text) || ls_exists(t5_cache_path(cache, other).text));
}

static bool open_cache(t5_place *place, const char *model)
{
    const char *given = ls_text(place->settings, "cache-dir");
    t5_cache_open(&place->cache, given ? given : t5_hub_cache().text, model);
    place->is_cached = cache_has(&place->cache, T5_WEIGHTS_FILE, T5_INDEX_FILE) &&
                       cache_has(&place->cache, T5_TOKENIZER_FILE, T5_PIECES_FILE);
    return place->is_cached;
}

static ls_status refuse_uncached(t5_place *place, const char *file)
{
    const char *offline = t5_hub_offline();
    place->lacking = true;
    return LS_FAIL(LS_BAD_INPUT,
                   "--model %s is no folder, the cache %s lacks %s, and %s forbids a download. Unset it, or run `hf "
                   "download %s` where there is a network and copy the cache here",
                   place->name, place->cache.folder.text, file, offline ? offline : "a resume", place->cache.model);
}

ls_status t5_place_open(t5_place *place, const ls_settings *settings, const char *name, bool stays_local)
{
    *place = (t5_place){settings, name, ls_path_join(name, ""), .stays_local = stays_local || t5_hub_offline()};
    if (ls_is_folder(name))
        return LS_OK;
    if (ls_exists(name))
        return LS_FAIL(LS_BAD_INPUT, "--model %s is a file; name the folder that holds it and its " T5_CONFIG_FILE,
                       name);
    place->lacking = !is_hub_name(name);
    if (place->lacking)
        return LS_FAIL(LS_BAD_INPUT, "--model %s: there is no such folder, and a name on the hub looks like %s", name,
                       "google-t5/t5-small");
    place->on_hub = true;
    /* transformers files a model under the name that it was asked for. */
    if (!open_cache(place, name) && owner_of(name))
        open_cache(place, ls_path_join(owner_of(name), name).text);
    if (!place->is_cached && !place->stays_local)
        LS_TRY(t5_cache_update(&place->cache, T5_CONFIG_FILE));
    place->folder = t5_cache_path(&place->cache, "");
    return *place->cache.commit ? LS_OK : refuse_uncached(place, "it");
}

ls_status t5_place_find(ls_path *out, t5_place *place, const char *file, t5_need need)
{
    *out = ls_path_join(place->folder.text, file);
    const bool wanted = need == T5_NEEDED || (need == T5_IF_HANDY && !place->is_cached && !place->stays_local);
    if (place->on_hub && wanted && !ls_exists(out->text) && !t5_cache_knows_absent(&place->cache, file))
        LS_TRY(place->stays_local ? refuse_uncached(place, file)
                                  : t5_cache_fetch(&place->cache, file, place->settings));
    if (!ls_exists(out->text))
        *out->text = '\0';
    return LS_OK;
}

ls_status t5_json_parse(json_t **out, const char *text, size_t size, const char *path)
{
    const size_t mark = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    json_error_t error;
    *out = NULL;
    LS_TRY(ls_json_check_room(text, size, path));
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

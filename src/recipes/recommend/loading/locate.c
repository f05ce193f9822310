/* Which files --data means. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "recipes/recommend/loading/loading.h"

static bool has_ending(const char *name, const char *endings)
{
    size_t length;
    const char *dot = strrchr(name, '.');
    return dot && *name != '.' && ls_find_in_list(endings, dot + 1, &length);
}

/* Lower is likelier to be the interactions; 0 is not. */
static int rank_of(const char *name, const char *folder_name)
{
    size_t length = strlen(folder_name);
    if (has_ending(name, "inter"))
        return strncmp(name, folder_name, length) == 0 && name + length == strrchr(name, '.') ? 1 : 2;
    if (ls_find_in_list("ratings.csv|ratings.dat|u.data", name, &length))
        return 3;
    return has_ending(name, "csv|tsv") ? 4 : 0;
}

static ls_status search_folder(rec_loading *l, const char *folder)
{
    ls_path real;
    struct dirent **entries;
    const int count = realpath(folder, real.text) ? scandir(folder, &entries, NULL, alphasort) : -1;
    if (count < 0)
        return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", folder, strerror(errno));
    const char *folder_name = strrchr(real.text, '/') + 1;
    char names[1024] = "";
    int best = INT32_MAX, found = 0;
    for (int i = 0; i < count; i++) {
        const int rank = rank_of(entries[i]->d_name, folder_name);
        if (rank && rank <= best) {
            found = rank < best ? 1 : found + 1;
            best = rank;
            const size_t used = found > 1 ? strlen(names) : 0;
            snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "", entries[i]->d_name);
        }
        free(entries[i]);
    }
    free(entries);
    if (found > 1)
        return LS_FAIL(LS_BAD_INPUT, "%s holds %s; name one of them with --data", folder, names);
    if (!found)
        return LS_FAIL(LS_BAD_INPUT,
                       "%s holds no interactions: no %s.inter or other .inter file, and no ratings.csv, ratings.dat, "
                       "u.data or other CSV. Name the data set's own folder, or the file",
                       folder, folder_name);
    l->path = ls_path_join(folder, names);
    return LS_OK;
}

ls_path rec_companion(const rec_loading *l, const char *ending)
{
    ls_path path;
    const char *dot = strrchr(basename(l->path.text), '.');
    const int stem = (int)(dot ? (size_t)(dot - l->path.text) : strlen(l->path.text));
    snprintf(path.text, sizeof path.text, "%.*s.%s", stem, l->path.text, ending);
    return path;
}

ls_status rec_locate(rec_loading *l)
{
    const char *data = ls_text(l->settings, "data");
    if (!data)
        return LS_FAIL(LS_BAD_INPUT, "name the data with --data: a folder of atomic files, or a CSV of user, item and "
                                     "time. --data_path with --dataset also names it");
    snprintf(l->path.text, sizeof l->path.text, "%s", data);
    if (ls_is_folder(data))
        LS_TRY(search_folder(l, data));
    else if (!ls_exists(data))
        return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", data, strerror(errno));
    const ls_path graph = rec_companion(l, "kg"), links = rec_companion(l, "link");
    const bool has_graph = ls_exists(graph.text), has_links = ls_exists(links.text);
    if (l->kind == REC_KNOWLEDGE && !(has_graph && has_links))
        return LS_FAIL(LS_BAD_INPUT,
                       "KGAT needs a knowledge graph and its links to the items, but there is no %s%s%s. bert4rec "
                       "needs only the interactions",
                       has_graph ? "" : graph.text, has_graph || has_links ? "" : " and no ",
                       has_links ? "" : links.text);
    return LS_OK;
}

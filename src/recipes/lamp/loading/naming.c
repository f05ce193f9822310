#include "recipes/lamp/loading/naming.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

lamp_name lamp_folded(const char *name)
{
    lamp_name folded;
    size_t i = 0;
    for (; name[i] && i < sizeof folded.text - 1; i++)
        folded.text[i] = (char)(name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i]);
    folded.text[i] = '\0';
    return folded;
}

lamp_name lamp_value_name(const char *category, const char *value)
{
    lamp_name name;
    snprintf(name.text, sizeof name.text, "%s=%s", category, value);
    return name;
}

const char **lamp_name_array(const ls_names *names)
{
    const char **list = calloc((size_t)names->count, sizeof *list);
    for (int32_t id = 1; list && id < names->count; id++)
        list[id - 1] = ls_name(names, id);
    return list;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

const char **lamp_sorted_names(const ls_names *names)
{
    const char **list = lamp_name_array(names);
    if (list)
        qsort(list, (size_t)names->count - 1, sizeof *list, compare_names);
    return list;
}

void lamp_list(lamp_listing *listing, const char *name)
{
    enum { SHOWN = 6 };
    const size_t used = strlen(listing->shown);
    if (listing->count++ < SHOWN)
        snprintf(listing->shown + used, sizeof listing->shown - used, "%s\"%.120s\"", used ? ", " : "", name);
    snprintf(listing->text, sizeof listing->text, listing->count > SHOWN ? "%s and %ld more" : "%s", listing->shown,
             listing->count - SHOWN);
}

lamp_listing lamp_list_all(const ls_names *names)
{
    lamp_listing listing = {0};
    for (int32_t id = 1; id < names->count; id++)
        lamp_list(&listing, ls_name(names, id));
    return listing;
}

#include "data/roles.h"

#include <ctype.h>

#include "base/settings.h"
#include "lockstep/recipe.h"
#include "numerics/random.h"

ls_file_role ls_role_of(const char *name)
{
    static const char *const words[] = {
        [LS_TRAIN] = "train|training|trn", [LS_VALID] = "valid|validation|val|dev", [LS_TEST] = "test|testing|tst"};
    ls_file_role r = {LS_NO_SPLIT};
    for (const char *at = name, *end; *at; at = end) {
        for (end = at + 1; isalpha((unsigned char)*at) && isalpha((unsigned char)*end); end++)
            if (islower((unsigned char)end[-1]) && isupper((unsigned char)*end))
                break;
        char word[16];
        size_t length;
        snprintf(word, sizeof word, "%.*s", (int)(end - at), at);
        for (int split = LS_TRAIN; split <= LS_TEST; split++)
            if (ls_find_in_list(words[split], word, &length)) {
                r.split = split;
                snprintf(r.rest, sizeof r.rest, "%.*s/%s", (int)(at - name), name, end);
            }
    }
    return r;
}

ls_holdout ls_hold_out(int64_t rows, double share, uint64_t seed)
{
    return (ls_holdout){rows, ls_min(ls_max((int64_t)(share * (double)rows + 0.5), share > 0), rows - 1), seed};
}

bool ls_is_held_out(ls_holdout holdout, int64_t row)
{
    const ls_address address = {holdout.seed, .site = ls_site(LS_FOR_ORDER, 255, 0)};
    return ls_random_place(address, holdout.rows, row) < holdout.held;
}

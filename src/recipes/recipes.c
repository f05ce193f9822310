#include "lockstep/recipe.h"

extern const ls_recipe ls_char_lstm, ls_bert4rec, ls_kgat, ls_lamp;

const ls_recipe *const *ls_recipes(void)
{
    static const ls_recipe *const all[] = {&ls_char_lstm, &ls_bert4rec, &ls_kgat, &ls_lamp, NULL};
    return all;
}

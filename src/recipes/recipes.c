#include "lockstep/recipe.h"

extern const ls_recipe ls_char_lstm, ls_bert4rec, ls_kgat, ls_lamp, ls_simclr, ls_moco, ls_t5;

const ls_recipe *const *ls_recipes(void)
{
    static const ls_recipe *const all[] = {&ls_char_lstm, &ls_bert4rec, &ls_kgat, &ls_lamp,
                                           &ls_simclr,    &ls_moco,     &ls_t5,   NULL};
    return all;
}

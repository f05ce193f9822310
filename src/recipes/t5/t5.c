#include "recipes/t5/t5.h"

const ls_recipe ls_t5 = {.name = "t5"};

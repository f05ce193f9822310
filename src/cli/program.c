#include "cli/program.h"

#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

static void add_to_list(char *list, size_t size, const char *name)
{
    snprintf(list + strlen(list), size - strlen(list), "%s%s", *list ? ", " : "", name);
}

ls_status ls_find_recipe(const ls_recipe **out, const ls_program *program, const char *name)
{
    char known[512] = "";
    size_t length;
    for (const ls_recipe *const *recipe = program->recipes; *recipe; recipe++) {
        *out = *recipe;
        if (name ? ls_find_in_list((*recipe)->name, name, &length) != NULL
                 : !program->recipes[1] && program->recipes != ls_recipes())
            return LS_OK;
        add_to_list(known, sizeof known, (*recipe)->name);
    }
    *out = NULL;
    if (!name)
        return LS_FAIL(LS_BAD_INPUT, "this command needs a recipe, one of: %s", known);
    return LS_FAIL(LS_BAD_INPUT,
                   "there is no recipe \"%s\"; this program has: %s. A model of your own trains through the C header "
                   "(docs/library.md), or in PyTorch with lockstep.torch (docs/pytorch.md)",
                   name, known);
}

ls_status ls_find_command(const ls_command **out, const ls_program *program, const char *name)
{
    char known[512] = "";
    for (*out = program->commands; (*out)->name; ++*out) {
        if (strcmp((*out)->name, name) == 0)
            return LS_OK;
        add_to_list(known, sizeof known, (*out)->name);
    }
    return LS_FAIL(LS_BAD_INPUT, "unknown command \"%s\"; the commands are %s", name, known);
}

ls_status ls_recipe_in_question(const ls_recipe **out, const ls_program *program, const ls_command *command, int count,
                                char *const *words)
{
    const char *name = count && !ls_is_flag(*words) ? *words : NULL;
    *out = program->recipes[1] ? NULL : program->recipes[0];
    if (command->operand == LS_A_RECIPE) {
        name = name ? name : ls_peek_flag("model", count, words);
        return name ? ls_find_recipe(out, program, name) : LS_OK;
    }
    ls_settings *of_run;
    if (command->operand == LS_A_RUN && name && ls_settings_of_run(&of_run, name, program->recipes) == LS_OK) {
        *out = of_run->recipe;
        ls_settings_free(of_run);
    }
    return LS_OK;
}

ls_status ls_settings_of_command(ls_settings **out, const ls_command *command, const ls_recipe *recipe)
{
    if (command->settings)
        return ls_settings_new(out, recipe);
    ls_settings *settings = calloc(1, sizeof *settings);
    const ls_status status = settings ? ls_settings_add_table(settings, command->flags) : LS_OUT_OF_MEMORY();
    if (status == LS_OK)
        *out = settings;
    else
        ls_settings_free(settings);
    return status;
}

bool ls_takes(const ls_command *command, const ls_entry *entry)
{
    return !command->settings || (entry->row.commands & command->settings);
}

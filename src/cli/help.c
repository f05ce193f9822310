/* --help, drawn from the commands' and the settings' tables. */
#include <string.h>

#include "cli/program.h"

enum { HELP_COLUMN = 26, HELP_WIDTH = 100 };

const char ls_purpose[] = "Trains the same model, bit for bit, on any number of workers.";
const char ls_notation[] = "Defaults are in brackets. --a-b V, --a_b=V and -a_b V are the same flag.";
const char ls_exit_codes[] = "0 done or paused; 1 failed; 2 bad usage or input; 128 + signal after a clean stop.";
const char *const ls_kind_headings[] = {"The experiment (changes the result)", "The placement (never changes it)",
                                        "Input and output", "Upstream's keys that are also known"};

const char *ls_placeholder(const ls_setting *row)
{
    static const char *const by_type[] = {"N", "X", "", "", "TEXT", "PATH", "SIZE", "TIME", "VALUE", "WORDS"};
    return row->choices ? row->choices : by_type[row->type];
}

ls_remarks ls_remarks_on(const ls_entry *entry)
{
    const ls_setting *row = &entry->row;
    const char *lists[] = {row->aliases, entry->more_aliases};
    ls_remarks remarks = {""};
    size_t used = 0, length;
    for (size_t i = 0; i < LS_COUNT(lists); i++)
        for (const char *list = lists[i]; list && *list; list += length + (list[length] == '|')) {
            length = strcspn(list, "|");
            snprintf(remarks.text + used, sizeof remarks.text - used, "(also --%.*s) ", (int)length, list);
            used = strlen(remarks.text);
        }
    if (row->fallback)
        snprintf(remarks.text + used, sizeof remarks.text - used, "[%s%s%s]", row->fallback,
                 row->tiny ? "; tiny: " : "", row->tiny ? row->tiny : "");
    return remarks;
}

static void print_recipes(const ls_recipe *const *recipes)
{
    puts("\nRecipes:");
    for (; *recipes; recipes++)
        printf("  %-*s%s\n", HELP_COLUMN - 2, (*recipes)->name, (*recipes)->summary ? (*recipes)->summary : "");
}

static int print_words(const char *text, int column)
{
    for (text += strspn(text, " "); *text; text += strspn(text, " ")) {
        const int length = (int)strcspn(text, " ");
        if (column + 1 + length > HELP_WIDTH)
            column = printf("\n%*s", HELP_COLUMN - 1, "") - 1;
        column += printf(" %.*s", length, text);
        text += length;
    }
    return column;
}

static void print_entry(const ls_entry *entry)
{
    int column = printf("  --%s %s", entry->row.name, ls_placeholder(&entry->row));
    if (column >= HELP_COLUMN - 1)
        column = printf("\n") - 1;
    column += printf("%*s", HELP_COLUMN - 1 - column, "");
    column = print_words(entry->row.help ? entry->row.help : "", column);
    print_words(ls_remarks_on(entry).text, column);
    putchar('\n');
}

static void print_upstream(const ls_settings *settings, const ls_command *command)
{
    int column = 0;
    for (const ls_entry *entry = settings->entries; entry < settings->entries + settings->count; entry++) {
        if (entry->row.kind != LS_UPSTREAM || !ls_takes(command, entry))
            continue;
        if (!column)
            printf("\n%s (see the recipe's page in docs/):\n", ls_kind_headings[LS_UPSTREAM]);
        if (!column || column + 1 + (int)strlen(entry->row.name) > HELP_WIDTH)
            column = printf(column ? "\n " : " ");
        column += printf(" %s", entry->row.name);
    }
    if (column)
        putchar('\n');
}

static void print_settings(const ls_settings *settings, const ls_command *command)
{
    for (ls_setting_kind kind = LS_EXPERIMENT; kind <= LS_RUN; kind++) {
        bool headed = false;
        for (const ls_entry *entry = settings->entries; entry < settings->entries + settings->count; entry++) {
            if (entry->row.kind != kind || !ls_takes(command, entry))
                continue;
            if (!headed)
                printf("\n%s:\n", ls_kind_headings[kind]);
            headed = true;
            print_entry(entry);
        }
    }
    print_upstream(settings, command);
    if (command->settings)
        printf("\n%s\n", ls_notation);
}

/* What the recipe adds to the `common` settings. */
static ls_status print_own_settings(const ls_recipe *recipe, const ls_settings *common, const ls_command *command)
{
    ls_settings *settings;
    LS_TRY(ls_settings_new(&settings, recipe));
    bool headed = false;
    for (int i = 0; i < settings->count; i++) {
        const ls_entry *entry = &settings->entries[i];
        const bool is_listed = i < common->count && ls_takes(command, &common->entries[i]);
        if (is_listed || entry->row.kind == LS_UPSTREAM || !ls_takes(command, entry))
            continue;
        if (!headed)
            printf("\nFor a run of %s:\n", recipe->name);
        headed = true;
        print_entry(entry);
    }
    ls_settings_free(settings);
    return LS_OK;
}

void ls_print_overview(const ls_program *program)
{
    printf("%s\n\n", ls_purpose);
    for (const ls_command *each = program->commands; each->name; each++)
        printf("  %s %s%s%s\n      %s\n", program->name, each->name, *each->usage ? " " : "", each->usage,
               each->summary);
    print_recipes(program->recipes);
    printf("\n`%s train RECIPE --help` lists a recipe's settings.\nExit codes: %s\n", program->name, ls_exit_codes);
}

ls_status ls_print_help(const ls_program *program, const ls_command *command, int count, char *const *words)
{
    printf("Usage: %s %s %s\n%s\n", program->name, command->name, command->usage, command->summary);
    const ls_recipe *recipe;
    ls_settings *settings;
    LS_TRY(ls_recipe_in_question(&recipe, program, command, count, words));
    LS_TRY(ls_settings_of_command(&settings, command, recipe));
    if (!recipe && command->operand == LS_A_RECIPE)
        print_recipes(program->recipes);
    print_settings(settings, command);
    ls_status status = LS_OK;
    if (!recipe && command->operand == LS_A_RUN)
        for (const ls_recipe *const *each = program->recipes; *each && status == LS_OK; each++)
            status = print_own_settings(*each, settings, command);
    ls_settings_free(settings);
    return status;
}

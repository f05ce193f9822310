/* --help, drawn from the settings tables. */
#include <string.h>

#include "cli/cli.h"

enum { HELP_COLUMN = 26, HELP_WIDTH = 100 };

void ls_print_recipes(const ls_recipe *const *recipes)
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

static int print_aliases(const char *list, int column)
{
    for (size_t length; list && *list; list += length + (list[length] == '|')) {
        char text[96];
        length = strcspn(list, "|");
        snprintf(text, sizeof text, "(also --%.*s)", (int)length, list);
        column = print_words(text, column);
    }
    return column;
}

static void print_entry(const ls_entry *entry)
{
    static const char *const placeholders[] = {"N", "X", "", "", "TEXT", "PATH", "SIZE", "TIME", "VALUE", "WORDS"};
    const ls_setting *row = &entry->row;
    int column = printf("  --%s %s", row->name, row->choices ? row->choices : placeholders[row->type]);
    if (column >= HELP_COLUMN - 1)
        column = printf("\n") - 1;
    column += printf("%*s", HELP_COLUMN - 1 - column, "");
    column = print_words(row->help ? row->help : "", column);
    column = print_aliases(entry->more_aliases, print_aliases(row->aliases, column));
    char defaults[128];
    if (row->fallback) {
        snprintf(defaults, sizeof defaults, "[%s%s%s]", row->fallback, row->tiny ? "; tiny: " : "",
                 row->tiny ? row->tiny : "");
        print_words(defaults, column);
    }
    putchar('\n');
}

static void print_upstream(const ls_settings *settings, unsigned command)
{
    int column = 0;
    for (const ls_entry *entry = settings->entries; entry < settings->entries + settings->count; entry++) {
        if (entry->row.kind != LS_UPSTREAM || !(entry->row.commands & command))
            continue;
        if (!column)
            puts("\nUpstream's keys that are also known (see the recipe's page in docs/):");
        if (!column || column + 1 + (int)strlen(entry->row.name) > HELP_WIDTH)
            column = printf(column ? "\n " : " ");
        column += printf(" %s", entry->row.name);
    }
    if (column)
        putchar('\n');
}

void ls_print_settings(const ls_settings *settings, unsigned command)
{
    static const char *const headings[] = {"The experiment (changes the result)", "The placement (never changes it)",
                                           "Input and output"};
    for (ls_setting_kind kind = LS_EXPERIMENT; kind <= LS_RUN; kind++) {
        bool headed = false;
        for (const ls_entry *entry = settings->entries; entry < settings->entries + settings->count; entry++) {
            if (entry->row.kind != kind || !(entry->row.commands & command))
                continue;
            if (!headed)
                printf("\n%s:\n", headings[kind]);
            headed = true;
            print_entry(entry);
        }
    }
    print_upstream(settings, command);
    puts("\nDefaults are in brackets. --a-b V, --a_b=V and -a_b V are the same flag.");
}

ls_status ls_print_own_settings(const ls_recipe *recipe, const ls_settings *common, unsigned command)
{
    ls_settings *settings;
    LS_TRY(ls_settings_new(&settings, recipe));
    bool headed = false;
    for (const ls_entry *entry = settings->entries + common->count; entry < settings->entries + settings->count;
         entry++) {
        if (entry->row.kind == LS_UPSTREAM || !(entry->row.commands & command))
            continue;
        if (!headed)
            printf("\nFor a run of %s:\n", recipe->name);
        headed = true;
        print_entry(entry);
    }
    ls_settings_free(settings);
    return LS_OK;
}

/* `lockstep manual`: the man page in roff, drawn from the same tables as --help. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli/program.h"

enum { SOURCE_WIDTH = 64 };

/* What roff would act on, or would print as another character. */
static const char *const escapes[256] = {
    ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['`'] = "\\(ga",
    ['"'] = "\\(dq", ['~'] = "\\(ti", ['^'] = "\\(ha",  ['|'] = "|\\:",
};

/* It stays on the current line, whatever it holds. */
static void put_span(const char *text, size_t length)
{
    if (*text == '.')
        fputs("\\&", stdout);
    for (const unsigned char *at = (const unsigned char *)text; length--; at++)
        if (escapes[*at])
            fputs(escapes[*at], stdout);
        else
            putchar(*at < ' ' || *at == 127 ? ' ' : *at);
}

static void put_between(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    put_span(text, strlen(text));
    fputs(after, stdout);
}

/* Whole lines, for roff to fill. */
static void put_prose(const char *text)
{
    static const char blanks[] = " \t\r\n";
    size_t column = 0;
    for (size_t length; text && *(text += strspn(text, blanks)); text += length) {
        length = strcspn(text, blanks);
        if (column)
            putchar(column + length > SOURCE_WIDTH ? '\n' : ' ');
        column = (column + length > SOURCE_WIDTH ? 0 : column) + length + 1;
        put_span(text, length);
    }
    if (column)
        putchar('\n');
}

static void put_flag(const ls_entry *entry)
{
    put_between(".TP\n\\fB\\-\\-", entry->row.name, "\\fR");
    if (*ls_placeholder(&entry->row))
        put_between(entry->row.choices ? " " : " \\fI", ls_placeholder(&entry->row), entry->row.choices ? "" : "\\fR");
    putchar('\n');
    put_prose(entry->row.help);
    put_prose(ls_remarks_on(entry).text);
}

static void put_setting(const ls_program *program, const ls_entry *entry)
{
    put_flag(entry);
    if (entry->row.commands == LS_FOR_TRAIN)
        return;
    const char *before = "{";
    for (const ls_command *command = program->commands; command->name; command++)
        if (command->settings & entry->row.commands) {
            printf("%s%s", before, command->name);
            before = ", ";
        }
    puts("}");
}

/* A date from SOURCE_DATE_EPOCH lets a package be built again with the same bytes. */
static void put_title(const char *name)
{
    const char *fixed = getenv("SOURCE_DATE_EPOCH");
    const time_t seconds = fixed ? strtoll(fixed, NULL, 10) : time(NULL);
    char date[32] = "", capitals[256];
    struct tm day;
    if (gmtime_r(&seconds, &day))
        strftime(date, sizeof date, "%F", &day);
    snprintf(capitals, sizeof capitals, "%s", name);
    for (char *at = capitals; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    put_between(".\\\" -*- coding: UTF-8 -*-\n.TH \"", capitals, "\" 1 ");
    printf("%s \"lockstep " LS_VERSION "\" \"User Commands\"\n.nh\n.ad l\n", date);
}

static void put_synopsis(const ls_program *program, const char *name)
{
    puts(".SH SYNOPSIS");
    for (const ls_command *command = program->commands; command->name; command++) {
        put_between(command == program->commands ? "\\fB" : ".br\n\\fB", name, " ");
        put_between("", command->name, "\\fR\n");
        put_prose(command->usage);
    }
}

static ls_status put_commands(const ls_program *program)
{
    puts(".SH COMMANDS");
    for (const ls_command *command = program->commands; command->name; command++) {
        put_between(".TP\n\\fB", command->name, "\\fR\n");
        put_prose(command->summary);
        if (!command->flags)
            continue;
        ls_settings *flags;
        LS_TRY(ls_settings_of_command(&flags, command, NULL));
        puts(".RS");
        for (int i = 0; i < flags->count; i++)
            put_flag(&flags->entries[i]);
        puts(".RE");
        ls_settings_free(flags);
    }
    return LS_OK;
}

static void put_common_settings(const ls_program *program, const ls_settings *common)
{
    puts(".SH SETTINGS");
    put_prose(ls_notation);
    put_prose("A setting is for train and plan, unless braces list its commands.");
    for (ls_setting_kind kind = LS_EXPERIMENT; kind <= LS_RUN; kind++) {
        put_between(".SS \"", ls_kind_headings[kind], "\"\n");
        for (const ls_entry *entry = common->entries; entry < common->entries + common->count; entry++)
            if (entry->row.kind == kind)
                put_setting(program, entry);
    }
}

static bool is_changed(const ls_entry *entry, const ls_entry *common)
{
    return entry->row.help != common->row.help || entry->row.commands != common->row.commands ||
           strcmp(ls_remarks_on(entry).text, ls_remarks_on(common).text) != 0;
}

static ls_status put_recipe(const ls_program *program, const ls_recipe *recipe, const ls_settings *common)
{
    ls_settings *settings;
    LS_TRY(ls_settings_new(&settings, recipe));
    put_between(".SS \"", recipe->name, "\"\n");
    put_prose(recipe->summary);
    for (ls_setting_kind kind = LS_EXPERIMENT; kind <= LS_UPSTREAM; kind++) {
        bool headed = false;
        for (int i = 0; i < settings->count; i++) {
            const ls_entry *entry = &settings->entries[i];
            if (entry->row.kind != kind || (i < common->count && !is_changed(entry, &common->entries[i])))
                continue;
            if (!headed)
                put_between(".PP\n\\fI", ls_kind_headings[kind], "\\fR:\n");
            headed = true;
            if (kind == LS_UPSTREAM)
                put_prose(entry->row.name);
            else
                put_setting(program, entry);
        }
    }
    ls_settings_free(settings);
    return LS_OK;
}

static ls_status put_settings(const ls_program *program)
{
    ls_settings *common;
    LS_TRY(ls_settings_new(&common, NULL));
    put_common_settings(program, common);
    puts(".SH RECIPES");
    put_prose("Each has settings of its own, and its own defaults or meanings for some of those above.");
    ls_status status = LS_OK;
    for (const ls_recipe *const *recipe = program->recipes; *recipe && status == LS_OK; recipe++)
        status = put_recipe(program, *recipe, common);
    ls_settings_free(common);
    return status;
}

ls_status ls_print_manual(const ls_program *program)
{
    const char *name = basename(program->name);
    put_title(name);
    put_between(".SH NAME\n", name, " \\- ");
    printf("%c%.*s\n", tolower(*ls_purpose), (int)strlen(ls_purpose) - 2, ls_purpose + 1);
    put_synopsis(program, name);
    puts(".SH DESCRIPTION");
    put_prose("A recipe is a family of models, and a run is the folder that one training writes. The settings of the "
              "experiment decide a run's weights and log, byte for byte. Those of the placement decide only where and "
              "how fast it is computed, so they may change whenever it resumes. Under mpirun or srun, each rank joins "
              "the one run. After any command, --help lists what it takes.");
    LS_TRY(put_commands(program));
    LS_TRY(put_settings(program));
    puts(".SH \"EXIT STATUS\"");
    put_prose(ls_exit_codes);
    puts(".SH \"SEE ALSO\"");
    put_prose("The pages on recipes, data, runs and clusters are in share/doc/lockstep, under the prefix that lockstep "
              "is installed in.");
    return LS_OK;
}

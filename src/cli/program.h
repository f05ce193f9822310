/* What a program offers: its commands and recipes. --help, the manual and completion are all drawn from this. */
#pragma once

#include "base/settings.h"
#include "lockstep/run.h"

/* What follows a command's name. */
typedef enum ls_operand { LS_NO_OPERAND, LS_A_RECIPE, LS_A_RUN, LS_SOME_RUNS, LS_A_SHELL } ls_operand;

struct call;

typedef struct ls_command {
    const char *name, *usage, *summary;
    ls_status (*run)(struct call *);
    ls_operand operand;
    unsigned settings;       /* the LS_FOR_* bit of those that it takes */
    const ls_setting *flags; /* or else a table of its own */
} ls_command;

typedef struct ls_program {
    const char *name; /* as it was started */
    const ls_recipe *const *recipes;
    const ls_command *commands; /* ends with {0} */
} ls_program;

#define LS_SHELLS "bash|zsh|fish"

/* program.c. A program of the user's with one recipe needs no `name`. */
ls_status ls_find_recipe(const ls_recipe **out, const ls_program *program, const char *name);
ls_status ls_find_command(const ls_command **out, const ls_program *program, const char *name);
/* The recipe that an unfinished command's words point to, by its name or by a run of it; or NULL. */
ls_status ls_recipe_in_question(const ls_recipe **out, const ls_program *program, const ls_command *command, int count,
                                char *const *words);
/* The table in which the command looks for its flags. */
ls_status ls_settings_of_command(ls_settings **out, const ls_command *command, const ls_recipe *recipe);
bool ls_takes(const ls_command *command, const ls_entry *entry);

/* help.c */
void ls_print_overview(const ls_program *program);
ls_status ls_print_help(const ls_program *program, const ls_command *command, int count, char *const *words);

extern const char ls_purpose[], ls_notation[], ls_exit_codes[];
extern const char *const ls_kind_headings[];
/* What stands for a flag's value. */
const char *ls_placeholder(const ls_setting *row);
/* What follows a setting's help: its other spellings and its defaults. */
typedef struct ls_remarks {
    char text[1024];
} ls_remarks;
ls_remarks ls_remarks_on(const ls_entry *entry);

/* manual.c */
ls_status ls_print_manual(const ls_program *program);

/* completion.c */
ls_status ls_print_completion_script(const ls_program *program, const char *shell);
/* What that script asks for. The last word is the one being typed. */
ls_status ls_print_completions(const ls_program *program, int count, char *const *words);

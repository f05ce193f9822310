/* The commands, each a thin door onto the library. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/cli.h"
#include "cli/report.h"
#include "cli/train.h"
#include "collectives/group.h"
#include "collectives/watchdog.h"
#include "data/cell.h"
#include "runs/run_folder.h"

typedef struct call {
    const char *program, *command;
    const ls_recipe *const *recipes;
    int count; /* of the words after the command's name */
    char **words;
    json_t *configs;
    ls_settings *settings;
    ls_result *result;
    int exit_code; /* when the command has not failed */
} call;

static bool is_word(const char *word, const char *list)
{
    size_t length;
    return ls_find_in_list(list, word, &length);
}

static ls_status find_recipe(const ls_recipe **out, const call *c, const char *name)
{
    char known[512] = "";
    for (const ls_recipe *const *recipe = c->recipes; *recipe; recipe++) {
        *out = *recipe;
        if (name ? is_word(name, (*recipe)->name) : !c->recipes[1] && c->recipes != ls_recipes())
            return LS_OK;
        snprintf(known + strlen(known), sizeof known - strlen(known), "%s%s", *known ? ", " : "", (*recipe)->name);
    }
    if (!name)
        return LS_FAIL(LS_BAD_INPUT, "this command needs a recipe, one of: %s", known);
    return LS_FAIL(LS_BAD_INPUT,
                   "there is no recipe \"%s\"; this program has: %s. A model of your own trains through the C header "
                   "(docs/library.md), or in PyTorch with lockstep.torch (docs/pytorch.md)",
                   name, known);
}

/* Takes a name from the front of the words. */
static const char *take_name(call *c)
{
    if (!c->count || ls_is_flag(c->words[0]))
        return NULL;
    c->count--;
    return *c->words++;
}

/* Every rank reads the same words, but only the first reports, so they agree on the result. */
static ls_status agree(ls_status status)
{
    char message[LS_MESSAGE_SIZE];
    snprintf(message, sizeof message, "%s", ls_error());
    const ls_transport *group;
    LS_TRY(ls_group_join(&group));
    ls_set_error("%s", message);
    return ls_agree(group, status);
}

static ls_status read_training(call *c)
{
    const char *name = take_name(c);
    const ls_recipe *recipe = NULL;
    name = name ? name : ls_peek_flag("model", c->count, c->words);
    name = name ? name : ls_peek_flag("m", c->count, c->words);
    if (!name)
        LS_TRY(ls_peek_config_model(&name, c->count, c->words, c->configs));
    LS_TRY(find_recipe(&recipe, c, name));
    LS_TRY(ls_settings_new(&c->settings, recipe));
    c->settings->program = c->program;
    LS_TRY(ls_read_flags(c->settings, LS_FOR_TRAIN, c->count, c->words, c->configs));
    const char *model = ls_text(c->settings, "model");
    if (model && !is_word(model, recipe->name) && !recipe->has_models)
        return LS_FAIL(LS_BAD_INPUT, "--model %s: the recipe %s has no named sizes or pretrained models", model,
                       recipe->name);
    return LS_OK;
}

static ls_status train(call *c)
{
    LS_TRY(agree(read_training(c)));
    return ls_train_command(c->settings, &c->exit_code);
}

static ls_status plan(call *c)
{
    LS_TRY(agree(read_training(c)));
    return ls_plan(c->settings, stdout);
}

/* The run comes first, or else last. */
static ls_status read_run(call *c, unsigned command, const char **run)
{
    *run = take_name(c);
    if (!*run && c->count && ls_exists(ls_path_join(c->words[c->count - 1], LS_RECORD_FILE).text))
        *run = c->words[--c->count];
    if (!*run)
        return LS_FAIL(LS_BAD_INPUT, "name a run's folder first, as in `%s %s RUN`", c->program, c->command);
    LS_TRY(ls_settings_of_run(&c->settings, *run, c->recipes));
    return ls_read_flags(c->settings, command, c->count, c->words, c->configs);
}

static ls_status evaluate(call *c)
{
    const char *run;
    LS_TRY(agree(read_run(c, LS_FOR_EVAL, &run)));
    LS_TRY(agree(ls_check_predictions(run, c->settings)));
    LS_TRY(ls_evaluate(&c->result, run, c->settings));
    if (ls_group_leads())
        puts(ls_switch(c->settings, "json") ? ls_result_json(c->result) : ls_result_scores(c->result));
    return LS_OK;
}

static ls_status predict(call *c)
{
    const char *run;
    LS_TRY(agree(read_run(c, LS_FOR_PREDICT, &run)));
    if (!ls_group_leads())
        return LS_OK;
    const char *path = ls_text(c->settings, "out");
    if (ls_is_named_json(path))
        LS_TRY(ls_set(c->settings, "json", "true"));
    return path && strcmp(path, "-") != 0 ? ls_predict_to(path, run, c->settings)
                                          : ls_predict(run, c->settings, stdout);
}

static ls_status diff(call *c)
{
    if (c->count != 2)
        return LS_FAIL(LS_BAD_INPUT, "diff takes two runs' folders, and nothing else");
    bool identical;
    LS_TRY(ls_diff(c->words[0], c->words[1], stdout, &identical));
    c->exit_code = !identical;
    return LS_OK;
}

static ls_status verify(call *c)
{
    const char *run;
    bool confirmed;
    LS_TRY(agree(read_run(c, LS_FOR_VERIFY, &run)));
    LS_TRY(ls_verify(run, c->settings, stdout, &confirmed));
    c->exit_code = !confirmed;
    return LS_OK;
}

static ls_status report(call *c)
{
    return ls_report_command(c->count, c->words);
}

static ls_status devices(call *c)
{
    if (c->count > 1 || (c->count && !is_word(c->words[0], "--json|-json")))
        return LS_FAIL(LS_BAD_INPUT, "devices takes only --json");
    return ls_print_devices(c->count);
}

typedef struct command {
    const char *name, *usage, *summary;
    unsigned settings;
    ls_status (*run)(call *);
} command;

static const command commands[] = {
    {"train", "RECIPE --data PATH [--out RUN] [settings]",
     "Train a model. Repeating the command resumes it, on any placement.", LS_FOR_TRAIN, train},
    {"plan", "RECIPE --data PATH [settings]", "Time that training on each count of workers, and keep nothing of it.",
     LS_FOR_TRAIN, plan},
    {"eval", "RUN [--split valid|test] [--data PATH]", "Score a run's weights.", LS_FOR_EVAL, evaluate},
    {"predict", "RUN [--prompt TEXT | --user ID | --data PATH] [--top-k K] [--out FILE]", "Use a run's weights.",
     LS_FOR_PREDICT, predict},
    {"diff", "RUN RUN", "Exit 0 if two runs are identical; else say how they differ, and exit 1.", 0, diff},
    {"verify", "RUN [--from STEP] [--to STEP] [--data PATH]",
     "Recompute the steps since a checkpoint. Exit 0 if the log has the same; else name the first that differs, and "
     "exit 1.",
     LS_FOR_VERIFY, verify},
    {"report", "RUN... [--out FILE]", "Write one HTML page with the runs' curves, differences and use of time.", 0,
     report},
    {"devices", "[--json]", "List what this process can compute on.", 0, devices},
};

static ls_status explain(call *c, const command *chosen)
{
    if (!chosen) {
        puts("Trains the same model, bit for bit, on any number of workers.\n");
        for (const command *each = commands; each < commands + LS_COUNT(commands); each++)
            printf("  %s %s %s\n      %s\n", c->program, each->name, each->usage, each->summary);
        ls_print_recipes(c->recipes);
        printf("\n`%s train RECIPE --help` lists a recipe's settings.\nExit codes: 0 done or paused; 1 failed; 2 bad "
               "usage or "
               "input; 128 + signal after a clean stop.\n",
               c->program);
        return LS_OK;
    }
    printf("Usage: %s %s %s\n%s\n", c->program, chosen->name, chosen->usage, chosen->summary);
    if (!chosen->settings)
        return LS_OK;
    const bool of_recipe = chosen->settings == LS_FOR_TRAIN;
    const char *name = take_name(c);
    name = name || !of_recipe ? name : ls_peek_flag("model", c->count, c->words);
    const ls_recipe *recipe = c->recipes[1] ? NULL : c->recipes[0];
    if (name && of_recipe)
        LS_TRY(find_recipe(&recipe, c, name));
    if (!name || of_recipe || ls_settings_of_run(&c->settings, name, c->recipes) != LS_OK)
        LS_TRY(ls_settings_new(&c->settings, recipe));
    if (!name && of_recipe)
        ls_print_recipes(c->recipes);
    ls_print_settings(c->settings, chosen->settings);
    for (const ls_recipe *const *each = c->recipes; *each && !c->settings->recipe && !of_recipe; each++)
        LS_TRY(ls_print_own_settings(*each, c->settings, chosen->settings));
    return LS_OK;
}

static ls_status dispatch(call *c)
{
    const bool asks_for_help = c->count && is_word(c->words[0], "help|--help|-help|-h");
    c->count -= asks_for_help;
    c->words += asks_for_help;
    if (!c->count) {
        c->exit_code = asks_for_help ? 0 : LS_BAD_INPUT;
        return explain(c, NULL);
    }
    const char *name = c->command = *c->words++;
    c->count--;
    if (is_word(name, "--version|-version|version"))
        return puts("lockstep " LS_VERSION) >= 0 ? LS_OK : LS_FAILED;
    const command *chosen = commands;
    while (chosen < commands + LS_COUNT(commands) && strcmp(chosen->name, name) != 0)
        chosen++;
    if (chosen == commands + LS_COUNT(commands))
        return LS_FAIL(
            LS_BAD_INPUT,
            "unknown command \"%s\"; the commands are train, plan, eval, predict, diff, verify, report and devices",
            name);
    for (int i = 0; i < c->count; i++)
        if (strcmp(c->words[i], "--help") == 0 ||
            (strcmp(c->words[i], "-h") == 0 && !(i && ls_is_flag(c->words[i - 1]))))
            return explain(c, chosen);
    return asks_for_help ? explain(c, chosen) : chosen->run(c);
}

static void end_stuck_process(void)
{
    _exit(LS_FAILED);
}

int ls_main(int argc, char **argv, const ls_recipe *const *recipes)
{
    ls_when_stuck = end_stuck_process;
    call c = {argv[0], .recipes = recipes, .count = argc - 1, .words = argv + 1, .configs = json_object()};
    ls_status status = dispatch(&c);
    if (status == LS_OK && fflush(stdout) != 0)
        status = LS_FAIL(LS_FAILED, "cannot write to stdout: %s", strerror(errno));
    if (status != LS_OK && ls_group_leads())
        fprintf(stderr, "%s: %s\n", basename(argv[0]), ls_error());
    ls_result_free(c.result);
    ls_settings_free(c.settings);
    json_decref(c.configs);
    ls_shutdown();
    return status == LS_OK ? c.exit_code : (int)status;
}

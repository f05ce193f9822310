/* The commands, each a thin door onto the library. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/cli.h"
#include "cli/json_memory.h"
#include "cli/program.h"
#include "cli/report.h"
#include "cli/train.h"
#include "collectives/comparison.h"
#include "collectives/group.h"
#include "collectives/watchdog.h"
#include "data/cell.h"
#include "runs/run_folder.h"

typedef struct call {
    ls_program program;
    const char *command;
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

/* Takes a name from the front of the words. */
static const char *take_name(call *c)
{
    if (!c->count || ls_is_flag(c->words[0]))
        return NULL;
    c->count--;
    return *c->words++;
}

/* Every rank reads the same words, but only the first reports, so they agree on the result. */
static ls_status agree(const call *c, ls_status status)
{
    char message[LS_MESSAGE_SIZE];
    snprintf(message, sizeof message, "%s", ls_error());
    const ls_transport *group;
    ls_group_heed(c->settings);
    LS_TRY(ls_group_join(&group));
    json_t *facts = json_pack("{ss}", "the command", c->command);
    const ls_status alike = group->size > 1 ? ls_agree_on_facts(group, facts) : LS_OK;
    json_decref(facts);
    LS_TRY(alike);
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
    LS_TRY(ls_find_recipe(&recipe, &c->program, name));
    LS_TRY(ls_settings_new(&c->settings, recipe));
    c->settings->program = c->program.name;
    LS_TRY(ls_read_flags(c->settings, LS_FOR_TRAIN, c->count, c->words, c->configs));
    const char *model = ls_text(c->settings, "model");
    if (model && !is_word(model, recipe->name) && !recipe->has_models)
        return LS_FAIL(LS_BAD_INPUT, "--model %s: the recipe %s has no named sizes or pretrained models", model,
                       recipe->name);
    return LS_OK;
}

static ls_status train(call *c)
{
    LS_TRY(agree(c, read_training(c)));
    return ls_train_command(c->settings, &c->exit_code);
}

static ls_status plan(call *c)
{
    LS_TRY(agree(c, read_training(c)));
    return ls_plan(c->settings, stdout);
}

/* The run comes first, or else last. */
static ls_status read_run(call *c, unsigned command, const char **run)
{
    *run = take_name(c);
    if (!*run && c->count && ls_exists(ls_path_join(c->words[c->count - 1], LS_RECORD_FILE).text))
        *run = c->words[--c->count];
    if (!*run)
        return LS_FAIL(LS_BAD_INPUT, "name a run's folder first, as in `%s %s RUN`", c->program.name, c->command);
    LS_TRY(ls_settings_of_run(&c->settings, *run, c->program.recipes));
    return ls_read_flags(c->settings, command, c->count, c->words, c->configs);
}

static ls_status evaluate(call *c)
{
    const char *run;
    LS_TRY(agree(c, read_run(c, LS_FOR_EVAL, &run)));
    LS_TRY(agree(c, ls_check_predictions(run, c->settings)));
    LS_TRY(ls_evaluate(&c->result, run, c->settings));
    if (ls_group_leads())
        puts(ls_switch(c->settings, "json") ? ls_result_json(c->result) : ls_result_scores(c->result));
    return LS_OK;
}

static ls_status predict(call *c)
{
    const char *run;
    LS_TRY(agree(c, read_run(c, LS_FOR_PREDICT, &run)));
    if (!ls_group_leads())
        return LS_OK;
    const char *path = ls_text(c->settings, "out");
    if (ls_is_named_json(path))
        LS_TRY(ls_set(c->settings, "json", "true"));
    return ls_predict_to(path ? path : "-", run, c->settings);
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
    LS_TRY(agree(c, read_run(c, LS_FOR_VERIFY, &run)));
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

static ls_status completion(call *c)
{
    return ls_print_completion_script(&c->program, c->count == 1 ? c->words[0] : "");
}

static ls_status manual(call *c)
{
    return c->count ? LS_FAIL(LS_BAD_INPUT, "manual takes nothing more") : ls_print_manual(&c->program);
}

static const ls_setting report_flags[] = {
    {"out", LS_PATH, LS_RUN, .fallback = "report.html", .help = "the page's file, or - for stdout"}, {0}};
static const ls_setting devices_flags[] = {{"json", LS_SWITCH, LS_RUN, .help = "as one JSON object"}, {0}};

static const ls_command commands[] = {
    {"train", "RECIPE --data PATH [--out RUN] [settings]",
     "Train a model. Repeating the command resumes it, on any placement.", train, LS_A_RECIPE, LS_FOR_TRAIN},
    {"plan", "RECIPE --data PATH [settings]", "Time that training on each count of workers, and keep nothing of it.",
     plan, LS_A_RECIPE, LS_FOR_TRAIN},
    {"eval", "RUN [--split valid|test] [--data PATH]", "Score a run's weights.", evaluate, LS_A_RUN, LS_FOR_EVAL},
    {"predict", "RUN [--prompt TEXT | --user ID | --data PATH] [--top-k K] [--out FILE]", "Use a run's weights.",
     predict, LS_A_RUN, LS_FOR_PREDICT},
    {"diff", "RUN RUN", "Exit 0 if two runs are identical; else say how they differ, and exit 1.", diff, LS_SOME_RUNS},
    {"verify", "RUN [--from STEP] [--to STEP] [--data PATH]",
     "Recompute the steps since a checkpoint. Exit 0 if the log has the same; else name the first that differs, and "
     "exit 1.",
     verify, LS_A_RUN, LS_FOR_VERIFY},
    {"report", "RUN... [--out FILE]", "Write one HTML page with the runs' curves, differences and use of time.", report,
     LS_SOME_RUNS, .flags = report_flags},
    {"devices", "[--json]", "List what this process can compute on.", devices, .flags = devices_flags},
    {"completion", LS_SHELLS, "Print the script with which that shell completes commands, flags and values.",
     completion, LS_A_SHELL},
    {"manual", "", "Print the man page, for `man -l -` to show.", manual},
    {0},
};

static ls_status dispatch(call *c)
{
    bool asks_for_help = c->count && is_word(c->words[0], "help|--help|-help|-h");
    c->count -= asks_for_help;
    c->words += asks_for_help;
    if (!c->count) {
        c->exit_code = asks_for_help ? 0 : LS_BAD_INPUT;
        ls_print_overview(&c->program);
        return LS_OK;
    }
    const char *name = c->command = *c->words++;
    c->count--;
    if (is_word(name, "--version|-version|version"))
        return puts("lockstep " LS_VERSION) >= 0 ? LS_OK : LS_FAILED;
    if (strcmp(name, "__complete") == 0)
        return ls_print_completions(&c->program, c->count, c->words);
    const ls_command *chosen;
    LS_TRY(ls_find_command(&chosen, &c->program, name));
    for (int i = 0; i < c->count; i++)
        asks_for_help |= strcmp(c->words[i], "--help") == 0 ||
                         (strcmp(c->words[i], "-h") == 0 && !(i && ls_is_flag(c->words[i - 1])));
    return asks_for_help ? ls_print_help(&c->program, chosen, c->count, c->words) : chosen->run(c);
}

static void end_stuck_process(void)
{
    _exit(LS_FAILED);
}

int ls_main(int argc, char **argv, const ls_recipe *const *recipes)
{
    ls_end_when_json_starves();
    ls_when_stuck = end_stuck_process;
    call c = {{argv[0], recipes, commands}, .count = argc - 1, .words = argv + 1, .configs = json_object()};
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

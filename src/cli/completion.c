/* Completion. The shells' scripts know no flag: at each Tab they run `PROGRAM __complete WORD...`. The answer's first
 * line is "files", "folders" or "words", and each further line is a word, a tab and its description. */
#include <string.h>

#include "base/shell.h"
#include "cli/cli.h"
#include "cli/program.h"

static const char bash[] = {
#include "bash.inc"
    0};
static const char zsh[] = {
#include "zsh.inc"
    0};
static const char fish[] = {
#include "fish.inc"
    0};

typedef struct question {
    const ls_program *program;
    const ls_command *command;
    const char *typed; /* of the word, or of its value if it has an equals sign */
    char flag[128];    /* the flag before that, without its dashes */
    bool is_attached;  /* to it, by the sign */
    bool is_value;
    const char *kind;
    json_t *offers; /* an object, since recipes share names */
} question;

static bool is_control(char c)
{
    return (unsigned char)c < ' ' || c == 127;
}

/* Offers `name` if it goes on from what was typed after the first `kept` characters, in the user's own spelling. */
static void offer(question *q, size_t kept, const char *name, size_t length, const char *description)
{
    const char *start = q->typed + kept;
    const size_t done = strlen(start);
    char word[512];
    if (done > length || kept + length >= sizeof word || !ls_same_spelling(start, name, done))
        return;
    snprintf(word, sizeof word, "%s%.*s", q->typed, (int)(length - done), name + done);
    for (char *at = word + kept + done; *at; at++)
        if (is_control(*at))
            return;
        else if (*at == '-' && strchr(start, '_'))
            *at = '_';
    if (!json_object_get(q->offers, word))
        json_object_set_new_nocheck(q->offers, word, json_string_nocheck(description ? description : ""));
}

static void offer_list(question *q, size_t kept, const char *list, const char *description)
{
    for (size_t length; list && *list; list += length + (list[length] == '|')) {
        length = strcspn(list, "|");
        offer(q, kept, list, length, description);
    }
}

static void offer_recipes(question *q)
{
    for (const ls_recipe *const *recipe = q->program->recipes; *recipe; recipe++)
        offer_list(q, 0, (*recipe)->name, (*recipe)->summary);
}

static void offer_values(question *q, ls_settings *settings)
{
    ls_entry *entry;
    if (!*q->flag || !settings->count || ls_settings_find(&entry, settings, ~0U, q->flag, q->flag) != LS_OK ||
        !ls_takes(q->command, entry) || (entry->row.type == LS_SWITCH && !q->is_attached))
        return;
    const ls_setting *row = &entry->row;
    const char *comma = row->type == LS_WORDS ? strrchr(q->typed, ',') : NULL;
    q->is_value = true;
    offer_list(q, comma ? comma + 1 - q->typed : 0, row->type == LS_SWITCH ? "true|false" : row->choices, NULL);
    if (row->fallback && strcmp(row->fallback, "auto") == 0)
        offer_list(q, 0, "auto", NULL);
    if (strcmp(row->name, "model") == 0 && !settings->recipe)
        offer_recipes(q);
    else if (row->type == LS_PATH || (row->type == LS_TEXT && !row->choices && !row->fallback))
        q->kind = "files";
}

static void offer_flags(question *q, ls_settings *settings)
{
    for (const ls_entry *entry = settings->entries; entry < settings->entries + settings->count; entry++)
        if (ls_takes(q->command, entry) && entry->row.kind != LS_UPSTREAM)
            offer_list(q, strspn(q->typed, "-"), entry->row.name, entry->row.help);
}

static void offer_other_spellings(question *q, ls_settings *settings)
{
    const size_t dashes = strspn(q->typed, "-");
    for (const ls_entry *entry = settings->entries; entry < settings->entries + settings->count; entry++) {
        const char *lists[] = {entry->row.name, entry->row.aliases, entry->more_aliases};
        for (size_t i = 0; i < LS_COUNT(lists) && ls_takes(q->command, entry); i++)
            offer_list(q, dashes, lists[i], entry->row.help);
    }
}

/* Until a run is named, it may be one of any recipe. */
static ls_status ask_tables(question *q, const ls_recipe *recipe, void (*ask)(question *, ls_settings *))
{
    const bool any = !recipe && q->command->operand == LS_A_RUN;
    const ls_recipe *const *each = any ? q->program->recipes : (const ls_recipe *const[]){recipe, NULL};
    do {
        ls_settings *settings;
        LS_TRY(ls_settings_of_command(&settings, q->command, *each));
        ask(q, settings);
        ls_settings_free(settings);
    } while (*++each);
    return LS_OK;
}

static void offer_operands(question *q, bool is_first)
{
    const ls_operand operand = q->command->operand;
    if (operand == LS_A_RUN || operand == LS_SOME_RUNS)
        q->kind = "folders";
    else if (operand == LS_A_RECIPE && is_first)
        offer_recipes(q);
    else if (operand == LS_A_SHELL && is_first)
        offer_list(q, 0, LS_SHELLS, NULL);
}

/* `words` lie between the command's name and what is being typed. */
static ls_status offer_arguments(question *q, int count, char *const *words)
{
    const char *sign = ls_is_flag(q->typed) ? strchr(q->typed, '=') : NULL;
    const char *flag = sign ? q->typed : count && !strchr(words[count - 1], '=') ? words[count - 1] : "";
    if (ls_is_flag(flag)) {
        flag += strspn(flag, "-");
        snprintf(q->flag, sizeof q->flag, "%.*s", (int)strcspn(flag, "="), flag);
    }
    q->is_attached = sign != NULL;
    q->typed = sign ? sign + 1 : q->typed;

    const ls_recipe *recipe;
    (void)ls_recipe_in_question(&recipe, q->program, q->command, count, words); /* a wrong name leaves it NULL */
    LS_TRY(ask_tables(q, recipe, offer_values));
    if (q->is_value || q->is_attached)
        return LS_OK;
    const ls_operand operand = q->command->operand;
    const bool wants_operand = operand == LS_SOME_RUNS || (!count && operand != LS_NO_OPERAND);
    if (*q->typed != '-' && (*q->typed || wants_operand)) {
        offer_operands(q, !count);
        return LS_OK;
    }
    q->typed = strlen(q->typed) < 2 ? "--" : q->typed;
    LS_TRY(ask_tables(q, recipe, offer_flags));
    offer_list(q, 0, "--help", "list what this command takes");
    /* Other tools' names would double the list, so they come only when none of ours fits. */
    return json_object_size(q->offers) ? LS_OK : ask_tables(q, recipe, offer_other_spellings);
}

static void print_answer(const question *q)
{
    const char *word;
    json_t *description;
    puts(q->kind);
    json_object_foreach (q->offers, word, description) {
        printf("%s\t", word);
        for (const char *at = json_string_value(description); *at; at++)
            putchar(is_control(*at) ? ' ' : *at);
        putchar('\n');
    }
}

ls_status ls_print_completions(const ls_program *program, int count, char *const *words)
{
    question q = {program, .typed = count ? words[count - 1] : "", .kind = "words", .offers = json_object()};
    ls_status status = q.offers ? LS_OK : LS_OUT_OF_MEMORY();
    if (count > 1 && strcmp(*words, "help") == 0) {
        count--;
        words++;
    }
    if (count <= 1 && *q.typed == '-')
        offer_list(&q, 0, "--help|--version", NULL);
    else if (count <= 1)
        for (const ls_command *command = program->commands; command->name; command++)
            offer_list(&q, 0, command->name, command->summary);
    else if (status == LS_OK && ls_find_command(&q.command, program, *words) == LS_OK)
        status = offer_arguments(&q, count - 2, words + 1);
    if (status == LS_OK)
        print_answer(&q);
    json_decref(q.offers);
    return status;
}

ls_status ls_print_completion_script(const ls_program *program, const char *shell)
{
    static const char mark[] = "@PROGRAM@";
    const char *script = strcmp(shell, "bash") == 0   ? bash
                         : strcmp(shell, "zsh") == 0  ? zsh
                         : strcmp(shell, "fish") == 0 ? fish
                                                      : NULL;
    if (!script)
        return LS_FAIL(LS_BAD_INPUT, "completion takes the name of one shell: " LS_SHELLS);
    /* The name also stands where no shell allows quotes. */
    const char *name = basename(program->name);
    if (*name == '-' || strcmp(ls_shell_word(name).text, name) != 0)
        return LS_FAIL(LS_BAD_INPUT, "completion needs a program's name of plain letters, digits and _-+. alone");
    for (const char *at; (at = strstr(script, mark)); script = at + strlen(mark))
        printf("%.*s%s", (int)(at - script), script, name);
    fputs(script, stdout);
    return LS_OK;
}

/* `predict`: prompts in, suggestions out. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "data/cell.h"
#include "data/utf8.h"
#include "recipes/char_lstm/char_lstm.h"

enum { CHARACTERS_A_LINE = 200, LENGTH_WITHOUT_LINES = 1000, MOST_PROMPT_BYTES = 1 << 20 };

typedef struct completer {
    const char_lstm *lstm;
    const ls_settings *settings;
    ls_session *session;
    FILE *out;
    bool one_of_many;
    ls_arena arena;
} completer;

static lstm_request read_request(const ls_settings *settings)
{
    const int64_t lines = ls_integer(settings, "lines");
    const bool asks_for_sampling = ls_is_given(settings, "temperature") || ls_is_given(settings, "sample-top-k");
    return (lstm_request){
        .count = ls_integer(settings, "top-k"),
        .max_length = ls_is_set(settings, "max-length") ? ls_integer(settings, "max-length")
                      : lines                           ? lines * CHARACTERS_A_LINE
                                                        : LENGTH_WITHOUT_LINES,
        .lines = lines,
        .sample_top_k = ls_integer(settings, "sample-top-k"),
        .temperature = (float)ls_real(settings, "temperature"),
        .greedy_first = ls_is_set(settings, "greedy") ? ls_switch(settings, "greedy") : !asks_for_sampling,
        .seed = (uint64_t)ls_integer(settings, "seed"),
    };
}

/* Unknown characters are skipped. With none left, the text starts as it would after a line's end. */
static ls_status encode_prompt(completer *c, const char *text, const char *origin, lstm_request *request)
{
    uint32_t *code_points;
    int64_t count, known = 0, skipped = 0;
    LS_TRY(ls_utf8_decode_all(&code_points, &count, text, origin));
    int32_t *ids = ls_arena_take(&c->arena, (count + 1) * (int64_t)sizeof *ids);
    for (int64_t i = 0; ids && i < count; i++) {
        if (code_points[i] == '\r' && i + 1 < count && code_points[i + 1] == '\n')
            continue;
        ids[known] = lstm_id(c->lstm, code_points[i] == '\r' ? '\n' : code_points[i]);
        ++*(ids[known] >= 0 ? &known : &skipped);
    }
    free(code_points);
    if (!ids)
        return LS_OUT_OF_MEMORY();
    if (skipped)
        ls_say(c->settings, "Notice: skipping %ld character%s of %s that the model has never seen.", skipped,
               ls_plural(skipped), origin);
    if (!known)
        ids[known++] = (int32_t)ls_max(lstm_id(c->lstm, '\n'), 0);
    request->prompt = ids;
    request->prompt_length = known;
    return LS_OK;
}

static ls_status print_suggestions(const completer *c, const char *prompt, json_t *suggestions)
{
    if (ls_switch(c->settings, "json"))
        return ls_json_append(c->out, "the suggestions",
                              json_pack("{ss sO}", "prompt", prompt, "suggestions", suggestions));
    const bool alone = ls_integer(c->settings, "top-k") == 1 && !c->one_of_many;
    for (size_t i = 0; i < json_array_size(suggestions); i++) {
        if (isatty(fileno(c->out))) { /* a person reads the whole line more easily */
            fputs("\033[2m", c->out);
            ls_write_visibly(c->out, prompt, alone);
            fputs("\033[0m", c->out);
        }
        ls_write_visibly(c->out, json_string_value(json_object_get(json_array_get(suggestions, i), "text")), alone);
        fputc('\n', c->out);
    }
    if (c->one_of_many && ls_integer(c->settings, "top-k") > 1)
        fputc('\n', c->out);
    return fflush(c->out) == 0 ? LS_OK : LS_FAIL(LS_FAILED, "cannot write the suggestions: %s", strerror(errno));
}

static ls_status answer(completer *c, const char *prompt, const char *origin)
{
    lstm_request request = read_request(c->settings);
    lstm_completion *completions;
    int64_t found;
    ls_arena_reset(&c->arena);
    LS_TRY(encode_prompt(c, prompt, origin, &request));
    LS_TRY(lstm_complete(c->lstm, c->session, &request, &c->arena, &completions, &found));
    if (found < request.count)
        ls_say(c->settings,
               "Notice: the samples repeat each other, so there %s only %ld; a higher --temperature gives more.",
               found == 1 ? "is" : "are", found);
    json_t *suggestions = json_array();
    int failed = 0;
    for (int64_t i = 0; i < found; i++) {
        char *text = ls_utf8_encode(completions[i].text, completions[i].length);
        failed |= json_array_append_new(
            suggestions, json_pack("{ss sf}", "text", text, "log_probability", completions[i].log_probability));
        free(text);
    }
    const ls_status status = failed ? LS_FAIL(LS_FAILED, "the model's scores are not finite, or memory ran out")
                                    : print_suggestions(c, prompt, suggestions);
    json_decref(suggestions);
    return status;
}

/* Its length, which is the most if it has not ended by then; or -1 after the last. */
static int64_t read_typed_line(char *line)
{
    int64_t length = 0;
    int c = 0;
    while (length < MOST_PROMPT_BYTES && (c = getchar()) != EOF && c != '\n')
        line[length++] = (char)c;
    line[length] = '\0';
    return c == EOF && !length ? -1 : length;
}

static ls_status answer_typed_lines(completer *c)
{
    const bool person = isatty(STDIN_FILENO);
    if (person)
        fputs("Type the start of a line and press Enter. Ctrl-D ends.\n", stderr);
    char *line = malloc(MOST_PROMPT_BYTES + 1);
    ls_status status = line ? LS_OK : LS_OUT_OF_MEMORY();
    for (int64_t number = 1; status == LS_OK; number++) {
        if (person)
            fputs("> ", stderr);
        const int64_t length = read_typed_line(line);
        if (length < 0)
            break;
        if (length == MOST_PROMPT_BYTES || (int64_t)strlen(line) < length) {
            status = LS_FAIL(
                LS_BAD_INPUT,
                "stdin, line %ld: a prompt is text of under 1 MiB, with no NUL byte; put each on a line of its own",
                number);
            break;
        }
        char origin[32];
        snprintf(origin, sizeof origin, "line %ld", number);
        line[strcspn(line, "\r")] = '\0';
        status = answer(c, line + (strncmp(line, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0), origin);
        if (person && status == LS_BAD_INPUT) {
            fprintf(stderr, "%s\n", ls_error());
            status = LS_OK;
        }
    }
    if (person)
        fputc('\n', stderr);
    free(line);
    return status;
}

/* The file is read as a corpus is, so all of it is checked before the first answer. */
static ls_status answer_file(completer *c, const char *path)
{
    ls_corpus *corpus;
    LS_TRY(ls_corpus_read(&corpus, path));
    uint32_t *line = malloc((size_t)corpus->length * sizeof *line);
    ls_status status = line ? LS_OK : LS_OUT_OF_MEMORY();
    for (int64_t at = 0, number = 1; status == LS_OK && at < corpus->length; at++, number++) {
        int64_t length = 0;
        for (; at < corpus->length && corpus->alphabet[ls_corpus_at(corpus, at)] != '\n'; at++)
            line[length++] = corpus->alphabet[ls_corpus_at(corpus, at)];
        char *prompt = ls_utf8_encode(line, length), origin[32];
        snprintf(origin, sizeof origin, "line %ld", number);
        status = !prompt ? LS_OUT_OF_MEMORY() : length ? answer(c, prompt, origin) : LS_OK;
        free(prompt);
    }
    free(line);
    ls_corpus_free(corpus);
    return status;
}

ls_status lstm_predict(void *self, const ls_settings *settings, ls_session *session, FILE *out)
{
    const char *prompt = ls_text(settings, "prompt"), *path = ls_text(settings, "data");
    if ((prompt != NULL) + (path != NULL) + ls_switch(settings, "interactive") > 1)
        return LS_FAIL(LS_BAD_INPUT, "give one of --prompt, --data and --interactive");
    completer c = {self, settings, session, out, .one_of_many = !prompt};
    const ls_status status = prompt ? answer(&c, prompt, "the prompt")
                             : path ? answer_file(&c, path)
                                    : answer_typed_lines(&c);
    ls_arena_free(&c.arena);
    return status;
}

#include "recipes/t5/hub/variables.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"

enum { USUAL_PATIENCE = 10 };

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *either(const char *first, const char *second)
{
    return variable(first) ? first : second;
}

static bool is_on(const char *name)
{
    size_t length;
    return variable(name) && ls_find_in_list("1|on|yes|true", variable(name), &length);
}

static const char *home_folder(void)
{
    const struct passwd *user = variable("HOME") ? NULL : getpwuid(getuid());
    return user ? user->pw_dir : variable("HOME") ? variable("HOME") : "~";
}

/* A leading ~, $NAME and ${NAME}, which an IDE or a Dockerfile passes on as they were typed. */
static ls_path expand(const char *text)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    ls_path out = {""};
    const bool at_home = *text == '~' && (!text[1] || text[1] == '/');
    size_t length = at_home ? (size_t)snprintf(out.text, sizeof out.text, "%s", home_folder()) : 0;
    for (text += at_home; *text && length < sizeof out.text;) {
        const size_t braces = *text == '$' && text[1] == '{', size = strspn(text + 1 + braces, letters);
        char name[128];
        snprintf(name, sizeof name, "%.*s", (int)size, text + 1 + braces);
        const char *value = *text == '$' && (!braces || text[2 + size] == '}') ? getenv(name) : NULL;
        length +=
            (size_t)snprintf(out.text + length, sizeof out.text - length, value ? "%s" : "%.1s", value ? value : text);
        text += value ? 1 + size + 2 * braces : 1;
    }
    return out;
}

/* What the variable names, or else that file in HF_HOME. */
static ls_path in_home(const char *name, const char *file)
{
    const char *caches = variable("XDG_CACHE_HOME");
    const ls_path usual = ls_path_join(caches ? caches : "~/.cache", "huggingface");
    const ls_path within = ls_path_join(variable("HF_HOME") ? variable("HF_HOME") : usual.text, file);
    return expand(variable(name) ? variable(name) : within.text);
}

ls_path t5_hub_cache(void)
{
    return in_home(either("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub");
}

static ls_path trimmed(const char *text, const char *unwanted)
{
    ls_path out;
    snprintf(out.text, sizeof out.text, "%s", text + strspn(text, unwanted));
    for (size_t length = strlen(out.text); length && strchr(unwanted, out.text[length - 1]);)
        out.text[--length] = '\0';
    return out;
}

ls_path t5_hub_endpoint(void)
{
    return trimmed(variable("HF_ENDPOINT") ? variable("HF_ENDPOINT") : "https://huggingface.co", "/ \r\n");
}

ls_path t5_hub_token(void)
{
    const char *given = variable(either("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"));
    char *stored = NULL;
    size_t size;
    if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") ||
        (!given && ls_read_whole(&stored, &size, in_home("HF_TOKEN_PATH", "token").text, PATH_MAX) != LS_OK))
        return (ls_path){""};
    const ls_path token = trimmed(given ? given : stored, " \t\r\n");
    free(stored);
    return token;
}

const char *t5_hub_offline(void)
{
    const char *name = either("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");
    return is_on(name) ? name : NULL;
}

bool t5_hub_shows_progress(void)
{
    return !is_on("HF_HUB_DISABLE_PROGRESS_BARS");
}

long t5_hub_patience(bool downloading)
{
    const char *text = variable(downloading ? "HF_HUB_DOWNLOAD_TIMEOUT" : "HF_HUB_ETAG_TIMEOUT");
    const long seconds = text ? strtol(text, NULL, 10) : 0;
    return seconds > 0 ? seconds : USUAL_PATIENCE;
}

#include "recipes/t5/hub/remote.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/machine.h"
#include "collectives/group.h"
#include "recipes/t5/hub/variables.h"

enum { MAX_REDIRECTS = 10, MAX_ATTEMPTS = 3 /* in a row that bring nothing */, SECONDS_BETWEEN_LINES = 10 };

bool t5_is_hash(const char *text)
{
    return *text && !text[strspn(text, "0123456789abcdef")];
}

static ls_status load_http(const ls_http **out)
{
    void *module = dlopen(LS_HTTP_MODULE, RTLD_NOW | RTLD_NODELETE);
    *out = module ? dlsym(module, LS_HTTP_TABLE) : NULL;
    if (!*out)
        return LS_FAIL(LS_BAD_INPUT,
                       "this lockstep cannot download (%s). Fetch the model with `hf download NAME`, or install "
                       "libcurl4-openssl-dev and libssl-dev and build again",
                       dlerror());
    return LS_OK;
}

/* The same scheme, host and port as HF_ENDPOINT. */
static bool is_on_hub(const char *url)
{
    const ls_path endpoint = t5_hub_endpoint();
    const char *host = strstr(endpoint.text, "://");
    const size_t length = host ? (size_t)(host + 3 - endpoint.text) + strcspn(host + 3, "/") : 0;
    return host && strncasecmp(url, endpoint.text, length) == 0 && url[length] == '/';
}

/* The token goes to the hub alone, and nothing leaves HTTPS once the hub has it. */
static ls_status ask(ls_reply *reply, ls_request request)
{
    const bool is_plain = strncasecmp(t5_hub_endpoint().text, "http://", 7) == 0;
    if (strncasecmp(request.url, "https://", 8) != 0 && !(is_plain && strncasecmp(request.url, "http://", 7) == 0))
        return LS_FAIL(LS_BAD_INPUT, "the address %.*s does not start with https://; check HF_ENDPOINT",
                       (int)strcspn(request.url, "?"), request.url);
    const ls_path token = t5_hub_token();
    for (const char *letter = token.text; *letter; letter++)
        if (*letter <= ' ' || *letter > '~')
            return LS_FAIL(LS_BAD_INPUT, "the token in HF_TOKEN, or in Hugging Face's token file, is not one word");
    const ls_http *http;
    LS_TRY(load_http(&http));
    request.token = *token.text && is_on_hub(request.url) ? token.text : NULL;
    request.patience = t5_hub_patience(request.receive);
    http->ask(reply, &request);
    return LS_OK;
}

typedef struct headers {
    char commit[64], etag[128], linked_etag[128], length[24], linked_size[24], error[32];
} headers;

static void note_header(void *context, const char *name, const char *value)
{
    headers *h = context;
    const struct {
        const char *name;
        char *text;
        size_t size;
    } fields[] = {
        {"x-repo-commit", h->commit, sizeof h->commit},           {"etag", h->etag, sizeof h->etag},
        {"x-linked-etag", h->linked_etag, sizeof h->linked_etag}, {"content-length", h->length, sizeof h->length},
        {"x-linked-size", h->linked_size, sizeof h->linked_size}, {"x-error-code", h->error, sizeof h->error}};
    value += strncmp(value, "W/", 2) == 0 ? 2 : 0;
    value += *value == '"';
    for (size_t i = 0; i < LS_COUNT(fields); i++)
        if (strcasecmp(name, fields[i].name) == 0)
            snprintf(fields[i].text, fields[i].size, "%.*s", (int)strcspn(value, "\""), value);
}

static ls_status refuse(const t5_remote *remote, const ls_reply *reply, const char *error)
{
    const ls_path endpoint = t5_hub_endpoint();
    const char *login = *t5_hub_token().text ? "the token in HF_TOKEN or from `hf auth login` must give access to it"
                                             : "set HF_TOKEN or run `hf auth login`";
    if (*reply->failure)
        return LS_FAIL(
            LS_BAD_INPUT,
            "cannot get %s of %s from %s: %s. Check the network, HF_ENDPOINT, https_proxy and SSL_CERT_FILE, "
            "or copy the model here and name its folder as --model",
            remote->file, remote->model, endpoint.text, reply->failure);
    if (strcmp(error, "GatedRepo") == 0)
        return LS_FAIL(LS_BAD_INPUT, "%s is gated: accept its terms at %s/%s, and %s", remote->model, endpoint.text,
                       remote->model, login);
    if (!remote->exists && (reply->status == 401 || reply->status == 403 || reply->status == 404))
        return LS_FAIL(LS_BAD_INPUT,
                       "--model %s: there is no such folder, and %s shows no such model (HTTP %ld). Names look like "
                       "google-t5/t5-small; if it is private, %s",
                       remote->model, endpoint.text, reply->status, login);
    return LS_FAIL(LS_BAD_INPUT, "cannot get %s of %s from %s: %s (HTTP %ld); try again later", remote->file,
                   remote->model, endpoint.text, *reply->location ? "too many redirects" : "it refuses", reply->status);
}

static bool is_passing(const ls_reply *reply)
{
    return reply->status == 429 || reply->status >= 500;
}

static ls_status describe(t5_remote *out, const headers *h, bool redirected)
{
    const char *size = *h->linked_size || redirected ? h->linked_size : h->length;
    snprintf(out->commit, sizeof out->commit, "%s", h->commit);
    snprintf(out->etag, sizeof out->etag, "%s", *h->linked_etag ? h->linked_etag : h->etag);
    out->size = *size ? strtoll(size, NULL, 10) : -1;
    out->exists = true;
    if (!t5_is_hash(out->commit) || !ls_is_plain_name(out->etag))
        return LS_FAIL(LS_BAD_INPUT,
                       "%s does not answer as a Hugging Face hub does, with a commit and an ETag for %s; check "
                       "HF_ENDPOINT and any proxy",
                       t5_hub_endpoint().text, out->file);
    return LS_OK;
}

/* A renamed model redirects within the hub. A large file redirects to a store, and that reply describes it. */
ls_status t5_remote_find(t5_remote *out, const char *model, const char *revision, const char *file)
{
    *out = (t5_remote){model, file};
    snprintf(out->url, sizeof out->url, "%s/%s/resolve/%s/%s", t5_hub_endpoint().text, model, revision, file);
    for (int redirects = 0, attempts = 1;;) {
        headers h = {0};
        ls_reply reply;
        LS_TRY(ask(&reply, (ls_request){out->url, .header = note_header, .context = &h}));
        /* A mirror gives no reason; but whoever asks for a commit knows that the model is there. */
        if (reply.status == 404 && (*h.error ? strcmp(h.error, "EntryNotFound") == 0 : t5_is_hash(revision))) {
            snprintf(out->commit, sizeof out->commit, "%s", t5_is_hash(h.commit) ? h.commit : "");
            return LS_OK;
        }
        if (reply.status == 200 || (*reply.location && (*h.linked_etag || !is_on_hub(reply.location))))
            return describe(out, &h, *reply.location);
        if (*reply.location && redirects++ < MAX_REDIRECTS)
            snprintf(out->url, sizeof out->url, "%s", reply.location);
        else if (is_passing(&reply) && attempts < MAX_ATTEMPTS)
            sleep((unsigned)attempts++);
        else
            return refuse(out, &reply, h.error);
    }
}

typedef struct download {
    const t5_remote *remote;
    const ls_settings *settings;
    int descriptor, error;
    int64_t held;
    bool shown, on_terminal;
    double last_line;
} download;

static void show(download *d)
{
    const double now = ls_now();
    if (!d->shown || now - d->last_line < (d->on_terminal ? 0.1 : SECONDS_BETWEEN_LINES))
        return;
    d->last_line = now;
    fprintf(stderr, d->on_terminal ? "\r  %ld MiB, %ld%%\033[K" : "  %ld MiB, %ld%%\n", d->held / LS_MIB,
            100 * d->held / ls_max(d->remote->size, d->held + 1));
}

static bool receive(void *context, int64_t offset, const char *bytes, size_t size)
{
    download *d = context;
    for (const char *end = bytes + size; bytes < end;) {
        const ssize_t written = pwrite(d->descriptor, bytes, (size_t)(end - bytes), offset);
        if (written < 0) {
            d->error = errno;
            return false;
        }
        bytes += written;
        offset += written;
    }
    d->held = ls_max(d->held, offset);
    show(d);
    return d->remote->size < 0 || d->held <= d->remote->size;
}

/* A store's address expires, so each attempt starts at the hub. */
static ls_status attempt(download *d, ls_reply *reply)
{
    char url[LS_URL_SIZE];
    snprintf(reply->location, sizeof reply->location, "%s", d->remote->url);
    for (int redirects = 0; *reply->location && redirects <= MAX_REDIRECTS; redirects++) {
        snprintf(url, sizeof url, "%s", reply->location);
        LS_TRY(ask(reply, (ls_request){url, .receive = receive, .context = d, .first = d->held}));
    }
    if (d->error)
        return LS_FAIL(LS_FAILED, "cannot write %s into the cache: %s; HF_HUB_CACHE can name another place",
                       d->remote->file, strerror(d->error));
    return LS_OK;
}

static ls_status fill(download *d)
{
    const int64_t size = d->remote->size;
    for (int attempts = 1; size < 0 || d->held < size;) {
        const int64_t before = d->held;
        ls_reply reply;
        LS_TRY(attempt(d, &reply));
        const bool is_good = reply.status == 200 || reply.status == 206;
        if ((is_good && !*reply.failure) || (size >= 0 && d->held > size))
            break;
        if (d->held > before)
            attempts = 1;
        else if ((*reply.failure || is_passing(&reply)) && attempts < MAX_ATTEMPTS)
            sleep((unsigned)attempts++);
        else
            return refuse(d->remote, &reply, "");
    }
    return LS_OK;
}

ls_status t5_remote_fetch(const t5_remote *remote, int descriptor, const ls_settings *settings)
{
    download d = {remote, settings, descriptor, .last_line = ls_now(), .on_terminal = isatty(STDERR_FILENO)};
    d.held = lseek(descriptor, 0, SEEK_END);
    d.held = d.held <= remote->size ? d.held : 0;
    d.shown = ls_group_leads() && !ls_switch(settings, "quiet") && t5_hub_shows_progress();
    if (remote->size >= LS_MIB)
        ls_say(settings, "Downloading %s of %s (%ld MiB)", remote->file, remote->model,
               ls_ceil_div(remote->size, LS_MIB));
    else
        ls_say(settings, "Downloading %s of %s", remote->file, remote->model);
    const ls_status status = fill(&d);
    if (d.shown && d.on_terminal)
        fputs("\r\033[K", stderr);
    LS_TRY(status);
    const ls_http *http;
    LS_TRY(load_http(&http));
    const bool is_digest = t5_is_hash(remote->etag) && strlen(remote->etag) == LS_SHA256_DIGITS;
    if ((remote->size < 0 || d.held == remote->size) && ftruncate(descriptor, d.held) == 0 &&
        (!is_digest || http->has_digest(descriptor, remote->etag)))
        return LS_OK;
    return LS_FAIL(LS_BAD_INPUT, "%s of %s came damaged: its size or its SHA-256 is not what the hub gave%s",
                   remote->file, remote->model, ftruncate(descriptor, 0) == 0 ? "; repeat the command" : "");
}

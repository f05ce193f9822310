/* libcurl takes its proxies from the environment by itself, but not its certificates. */
#include <curl/curl.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "data/http.h"

typedef struct transfer {
    const ls_request *request;
    CURL *curl;
    int64_t received;
} transfer;

static size_t take_header(char *line, size_t one, size_t size, void *context)
{
    const ls_request *request = context;
    char copy[512], name[128], value[256];
    snprintf(copy, sizeof copy, "%.*s", (int)size, line);
    if (request->header && sscanf(copy, "%127[^:]: %255[^\r\n]", name, value) == 2)
        request->header(request->context, name, value);
    return size;
}

static size_t take_body(char *bytes, size_t one, size_t size, void *context)
{
    transfer *t = context;
    long status = 0;
    curl_easy_getinfo(t->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status != 200 && status != 206)
        return size;
    const int64_t offset = (status == 206 ? t->request->first : 0) + t->received;
    t->received += (int64_t)size;
    return t->request->receive(t->request->context, offset, bytes, size) ? size : 0;
}

static void trust(CURL *curl)
{
    static const char *const bundles[] = {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"}; /* the last wins */
    for (size_t i = 0; i < LS_COUNT(bundles); i++) {
        const char *path = getenv(bundles[i]);
        if (path && *path)
            curl_easy_setopt(curl, CURLOPT_CAINFO, path);
    }
    const char *folder = getenv("SSL_CERT_DIR");
    if (folder && *folder)
        curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
}

static void ask(ls_reply *out, const ls_request *request)
{
    _Static_assert(sizeof out->failure >= CURL_ERROR_SIZE, "libcurl writes there");
    *out = (ls_reply){0};
    CURL *curl = curl_easy_init();
    if (!curl) {
        strcpy(out->failure, "libcurl cannot start");
        return;
    }
    char range[32];
    snprintf(range, sizeof range, "%ld-", request->first);
    transfer t = {request, curl};
    trust(curl);
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "lockstep/" LS_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, out->failure);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, request->patience);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, request->patience);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)!request->receive);
    curl_easy_setopt(curl, CURLOPT_RANGE, request->first ? range : NULL);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, request);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &t);
    if (request->token) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request->token);
    }
    const CURLcode code = curl_easy_perform(curl);
    if (code == CURLE_OK || !*out->failure)
        snprintf(out->failure, sizeof out->failure, "%s", code == CURLE_OK ? "" : curl_easy_strerror(code));
    char *location = NULL;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &out->status);
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &location);
    snprintf(out->location, sizeof out->location, "%s", location ? location : "");
    curl_easy_cleanup(curl);
}

static bool has_digest(int descriptor, const char *digest)
{
    unsigned char block[1 << 16], sum[EVP_MAX_MD_SIZE] = {0};
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool good = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL);
    for (ssize_t at = 0, got; good && (got = pread(descriptor, block, sizeof block, at)) > 0; at += got)
        good = EVP_DigestUpdate(context, block, (size_t)got);
    good = good && EVP_DigestFinal_ex(context, sum, NULL);
    EVP_MD_CTX_free(context);
    char text[LS_SHA256_DIGITS + 1];
    for (size_t i = 0; i < LS_SHA256_DIGITS / 2; i++)
        snprintf(text + 2 * i, 3, "%02x", sum[i]);
    return good && strcmp(text, digest) == 0;
}

LS_API const ls_http ls_http_1 = {ask, has_digest};

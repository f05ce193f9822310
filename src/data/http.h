/* One HTTP request at a time, from the module liblockstep-http.so. It follows no redirect by itself. */
#pragma once

#include "base/common.h"

enum { LS_URL_SIZE = 8192, LS_SHA256_DIGITS = 64 };

typedef struct ls_request {
    const char *url;
    const char *token; /* or NULL */
    long patience;     /* seconds of silence */
    /* Gets each of the reply's headers. */
    void (*header)(void *context, const char *name, const char *value);
    /* Gets the body of a good reply, from `first` on or else from its start; false stops it. NULL asks for no body. */
    bool (*receive)(void *context, int64_t offset, const char *bytes, size_t size);
    void *context;
    int64_t first;
} ls_request;

typedef struct ls_reply {
    long status;
    char location[LS_URL_SIZE]; /* absolute; empty unless it is a redirect */
    char failure[256];          /* empty if the whole reply came */
} ls_reply;

typedef struct ls_http {
    void (*ask)(ls_reply *out, const ls_request *request);
    /* Whether the open file has this SHA-256, in hexadecimal. */
    bool (*has_digest)(int descriptor, const char *digest);
} ls_http;

#define LS_HTTP_MODULE "liblockstep-http.so"
#define LS_HTTP_TABLE "ls_http_1"

/* How the library reports failure. It never exits or aborts. */
#ifndef LOCKSTEP_STATUS_H
#define LOCKSTEP_STATUS_H

#define LS_VERSION "0.1.0"

#ifdef __cplusplus
#define LS_API extern "C" __attribute__((visibility("default")))
#else
#define LS_API __attribute__((visibility("default")))
#endif

/* The values are the program's exit codes. */
typedef enum ls_status {
    LS_OK = 0,
    LS_FAILED = 1,    /* something went wrong while running */
    LS_BAD_INPUT = 2, /* bad usage or input, found before any work */
} ls_status;

/* The calling thread's latest failure, in words for the user. */
LS_API const char *ls_error(void);

/* Sets that message. The arguments may include ls_error() itself. */
LS_API void ls_set_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For `return LS_FAIL(LS_BAD_INPUT, "%s is empty", path);` */
#define LS_FAIL(status, ...) (ls_set_error(__VA_ARGS__), (status))

/* Passes a failure on to the caller. */
#define LS_TRY(call)                                                                                                   \
    do {                                                                                                               \
        const ls_status ls_tried = (call);                                                                             \
        if (ls_tried != LS_OK)                                                                                         \
            return ls_tried;                                                                                           \
    } while (0)

#endif

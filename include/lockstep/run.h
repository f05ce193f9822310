/* Training, evaluating and comparing runs. */
#ifndef LOCKSTEP_RUN_H
#define LOCKSTEP_RUN_H

#include "lockstep/recipe.h"

/* The whole `lockstep` command line over a NULL-ended list of recipes; returns the exit code. It handles SIGINT,
 * SIGTERM, SIGHUP and SIGUSR1 while it trains, and joins the other ranks under mpirun. If a GPU's driver hangs beyond
 * recall, it ends the process. */
LS_API int ls_main(int argc, char **argv, const ls_recipe *const *recipes);

/* The common settings and the recipe's own, at their defaults. */
LS_API ls_status ls_settings_new(ls_settings **out, const ls_recipe *recipe);
/* The same, holding the experiment of an existing run: for ls_evaluate and ls_predict. */
LS_API ls_status ls_settings_of_run(ls_settings **out, const char *run, const ls_recipe *const *recipes);
LS_API void ls_settings_free(ls_settings *settings);

/* What `--json` prints. */
typedef struct ls_result ls_result;
LS_API const char *ls_result_json(const ls_result *result);
/* The metrics as one line for a person. */
LS_API const char *ls_result_scores(const ls_result *result);
/* A figure such as "steps", or a metric such as "valid_loss"; NaN if there is none. */
LS_API double ls_result_number(const ls_result *result, const char *name);
LS_API uint64_t ls_result_fingerprint(const ls_result *result);
LS_API void ls_result_free(ls_result *result);

/* Starts or resumes the run in the folder "out". Progress goes to stderr unless "quiet" is set. */
LS_API ls_status ls_train(ls_result **out, const ls_settings *settings);
/* Times the steps of that run on each count of workers, and describes them to `out`. It writes no file. */
LS_API ls_status ls_plan(const ls_settings *settings, FILE *out);
LS_API ls_status ls_evaluate(ls_result **out, const char *run, const ls_settings *settings);
LS_API ls_status ls_predict(const char *run, const ls_settings *settings, FILE *out);

/* Describes to `out` how two runs differ. */
LS_API ls_status ls_diff(const char *run_a, const char *run_b, FILE *out, bool *identical);
/* Writes to `out` one HTML page about `count` runs. If a run cannot be read, it writes nothing. */
LS_API ls_status ls_report(const char *const *runs, int count, FILE *out);

/* Trains again from one of the run's checkpoints, and compares each line with its log. It describes what it finds to
 * `out`, and writes no file. */
LS_API ls_status ls_verify(const char *run, const ls_settings *settings, FILE *out, bool *confirmed);

/* Asks ls_train to save and return; safe in a signal handler. The result reports `signal` as "signal". */
LS_API void ls_request_stop(int signal);

/* Call once before exit if the program may run under mpirun. ls_main does. */
LS_API void ls_shutdown(void);

#endif

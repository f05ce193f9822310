/* One fuzzer for every reader. Each input becomes a file, and then the program's own command line runs:
 *
 *     lockstep-fuzz [libFuzzer's flags and folders] -ignore_remaining_args=1 DEPTH FILE COMMAND...
 *
 * By DEPTH, the command ends once it has its `settings`, its data and `model`, or the `run` that it resumes; or at its
 * `end`. FILE is its stdin too, and the lines of a FILE called `flags` are further words. */
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "fuzz.h"
#include "job/job.h"
#include "lockstep/run.h"
#include "training/trainer.h"

enum { MOST_WORDS = 256, MOST_FILES = 64 };

static const char *depth, *target;
static char **command;
static bool arrived;

static void require(bool holds, const char *complaint)
{
    if (holds)
        return;
    fprintf(stderr, "%s: %s\n", target, complaint);
    abort();
}

static ls_status arrive(void)
{
    arrived = true;
    return LS_FAIL(LS_BAD_INPUT, "all is read");
}

WRAP(ls_status, ls_job_load, ls_job *job, const ls_settings *settings, uint64_t trained_on)
{
    return strcmp(depth, "settings") == 0 ? arrive() : __real_ls_job_load(job, settings, trained_on);
}

WRAP(ls_status, ls_job_spread, ls_job *job, int64_t workers, ls_rank_task *task, void *context)
{
    return strcmp(depth, "model") == 0 ? arrive() : __real_ls_job_spread(job, workers, task, context);
}

WRAP(ls_status, ls_open_run, ls_trainer *trainer)
{
    LS_TRY(__real_ls_open_run(trainer));
    return strcmp(depth, "run") == 0 ? arrive() : LS_OK;
}

static void write_file(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "we");
    require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0, "cannot write a file");
}

/* Training changes the folder `run`, so each input gets it as it was. */
static ls_file originals[MOST_FILES + 1];

static int remember(const char *path, const struct stat *info, int kind)
{
    static ls_file *next = originals;
    if (kind != FTW_F)
        return 0;
    require(next < originals + MOST_FILES && ls_read_whole((char **)&next->bytes, &next->size, path, LS_MIB) == LS_OK,
            "the run is too large");
    next++->name = strdup(path);
    return 0;
}

static int forget(const char *path, const struct stat *info, int kind)
{
    return kind == FTW_F ? remove(path) : 0;
}

static int run_command(char *flags)
{
    char *words[MOST_WORDS + 1] = {"lockstep"};
    int count = 1;
    for (char **word = command; *word && count < MOST_WORDS; word++)
        words[count++] = *word;
    while (flags && *flags && count < MOST_WORDS)
        words[count++] = strsep(&flags, "\n");
    require(freopen(target, "re", stdin), "cannot be read");
    fenced = true;
    const int exit_code = ls_main(count, words, ls_recipes());
    fenced = false;
    if (strcmp(*command, "train") == 0) {
        ftw("run", forget, MOST_FILES);
        for (const ls_file *file = originals; file->name; file++)
            write_file(file->name, file->bytes, file->size);
    }
    return exit_code;
}

int LLVMFuzzerInitialize(const int *count, char ***words)
{
    char **word = *words;
    while (*word && strcmp(*word, "-ignore_remaining_args=1") != 0)
        word++;
    target = **words;
    require(*words + *count - word > 3, "this is for tests/fuzz/run.py to start");
    depth = word[1];
    target = word[2];
    command = word + 3;
    setenv("HF_HUB_OFFLINE", "1", true);
    setenv("HF_HUB_CACHE", "cache", true);
    ftw("run", remember, MOST_FILES);
    require(run_command(NULL) == 0 || arrived, "the command refuses it even as it is, so nothing would be tried");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    uint8_t *copy = memcpy(calloc(size + 1, 1), bytes, size);
    make_believable(target, copy, size);
    write_file(target, copy, size);
    const int exit_code = run_command(strcmp(target, "flags") == 0 ? (char *)copy : NULL);
    /* Later, weights that are not finite or a forged checksum may fail it. */
    require(exit_code != LS_FAILED || strcmp(depth, "end") == 0 || strcmp(depth, "run") == 0,
            "bad input must give exit code 2");
    free(copy);
    return 0;
}

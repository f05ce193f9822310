#include "support.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace
{

struct Ending {
    int status;
    std::string errors;
};

void prepare_child(const char *environment)
{
    const rlimit no_core = {};
    setrlimit(RLIMIT_CORE, &no_core);
    signal(SIGSEGV, SIG_DFL);
    signal(SIGBUS, SIG_DFL);
    alarm(60);
    for (const char *name : {"CUDA_VISIBLE_DEVICES", "STAND_IN_CARDS", "STAND_IN_NCCL", "STAND_IN_ORDER"})
        unsetenv(name);
    static char pairs[256];
    snprintf(pairs, sizeof pairs, "%s", environment);
    for (char *pair = strtok(pairs, " "); pair; pair = strtok(nullptr, " "))
        putenv(pair);
}

Ending run_child(const char *environment, const Body &body)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    fflush(nullptr);
    const pid_t child = fork();
    if (!child) {
        dup2(ends[1], STDERR_FILENO);
        prepare_child(environment);
        body();
        exit(0);
    }
    close(ends[1]);
    Ending ending;
    for (char letter; read(ends[0], &letter, 1) == 1;)
        ending.errors += letter;
    close(ends[0]);
    assert_int_equal(waitpid(child, &ending.status, 0), child);
    return ending;
}

void expect(bool as_wanted, const char *wanted, const Ending &ending)
{
    if (!as_wanted)
        fail_msg("wanted %s, but got status %#x and: %s", wanted, ending.status, ending.errors.c_str());
}

} // namespace

void check_required(bool holds, const char *text, const char *file, int line)
{
    if (!holds) {
        fprintf(stderr, "%s:%d: not true: %s\n", file, line, text);
        _exit(2);
    }
}

void expect_success(const char *environment, const Body &body)
{
    const Ending ending = run_child(environment, body);
    expect(!ending.status, "success", ending);
}

void expect_abort(const char *words, const Body &body)
{
    const Ending ending = run_child("", body);
    expect(ending.status && ending.errors.find(words) != std::string::npos, words, ending);
}

void expect_crash(const Body &body)
{
    const Ending ending = run_child("", body);
    expect(WTERMSIG(ending.status) == SIGSEGV || WTERMSIG(ending.status) == SIGBUS, "a crash", ending);
}

void expect_report(const char *text, const Body &body)
{
    const Ending ending = run_child("STAND_IN_REPORT=/dev/stderr", body);
    expect(!ending.status && ending.errors.find(text) != std::string::npos, text, ending);
}

cudaStream_t new_stream()
{
    cudaStream_t stream;
    require_ok(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, 0));
    return stream;
}

__global__ void append_digit(Numbers numbers)
{
    *numbers.at = *numbers.at * 10 + (int)numbers.value;
}

int main()
{
    return test_kernels() + test_runtime() + test_nccl();
}

/* What the stand-in's own tests share. The environment is read once, and misuse aborts, so each case is a process. */
#pragma once

#include <csetjmp>
#include <cstdarg>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

extern "C" {
#include <cmocka.h>
}

#include "cuda_runtime.h"
#include "stand_in.h"

/* For child processes, where cmocka's assertions cannot report. */
#define require(condition) check_required(condition, #condition, __FILE__, __LINE__)
#define require_ok(call) require((call) == 0)
void check_required(bool holds, const char *text, const char *file, int line);

/* The environment is pairs such as "STAND_IN_CARDS=ok STAND_IN_ORDER=reverse". */
using Body = std::function<void()>;
void expect_success(const char *environment, const Body &body);
void expect_abort(const char *words, const Body &body);
void expect_crash(const Body &body);
/* Runs the body, and expects the text in its STAND_IN_REPORT. */
void expect_report(const char *text, const Body &body);

cudaStream_t new_stream();

template <class T> T *on_device(size_t count)
{
    void *memory;
    require_ok(cudaMalloc(&memory, count * sizeof(T)));
    return static_cast<T *>(memory);
}

template <class T> T *pinned(size_t count)
{
    void *memory;
    require_ok(cudaMallocHost(&memory, count * sizeof(T)));
    return static_cast<T *>(memory);
}

template <class T> T *download(const T *from, size_t count, cudaStream_t stream)
{
    T *to = pinned<T>(count);
    require_ok(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDeviceToHost, stream));
    require_ok(cudaStreamSynchronize(stream));
    return to;
}

template <class A> cudaError_t launch(void (*kernel)(A), dim3 grid, dim3 block, A argument, cudaStream_t stream)
{
    void *arguments[] = {&argument};
    return cudaLaunchKernel(kernel, grid, block, arguments, 0, stream);
}

struct Numbers {
    int *at;
    int64_t value;
};

/* Appends a decimal digit to the first number, which records the order of launches. */
__global__ void append_digit(Numbers numbers);

int test_kernels(), test_runtime(), test_nccl();

/* Cards, memory, streams and graphs. */
#include "support.h"

namespace
{

/* A number on the device that starts as zero, and a stream for it. */
struct Digits {
    cudaStream_t stream = new_stream();
    int *at = on_device<int>(1);

    Digits()
    {
        require_ok(cudaMemsetAsync(at, 0, sizeof *at, stream));
        require_ok(cudaStreamSynchronize(stream));
    }
    void append(int digit, cudaStream_t on) const { require_ok(launch(append_digit, 1, 1, Numbers{at, digit}, on)); }
    int read() const { return *download(at, 1, stream); }
};

void follow(cudaStream_t follower, cudaStream_t leader)
{
    cudaEvent_t event;
    require_ok(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    require_ok(cudaEventRecord(event, leader));
    require_ok(cudaStreamWaitEvent(follower, event, 0));
    require_ok(cudaEventDestroy(event));
}

void expect_count(const char *environment, cudaError_t error, int count, int driver)
{
    expect_success(environment, [=] {
        int found = -1, version;
        require(cudaGetDeviceCount(&found) == error && found == count);
        require(!cudaDriverGetVersion(&version) && version == driver);
    });
}

void the_environment_describes_the_machine(void **state)
{
    expect_count("", cudaSuccess, 3, 13000);
    expect_count("STAND_IN_CARDS=no-driver", cudaErrorInsufficientDriver, -1, 0);
    expect_count("STAND_IN_CARDS=old-driver", cudaErrorInsufficientDriver, -1, 12020);
    expect_count("STAND_IN_CARDS=", cudaErrorNoDevice, 0, 13000);
    expect_count("CUDA_VISIBLE_DEVICES=", cudaErrorNoDevice, 0, 13000);
    expect_count("CUDA_VISIBLE_DEVICES=1,1", cudaErrorNoDevice, 0, 13000);
    expect_count("CUDA_VISIBLE_DEVICES=1x,-1,0", cudaSuccess, 1, 13000);
    expect_success("STAND_IN_CARDS=busy,old+sms=9 CUDA_VISIBLE_DEVICES=1,0", [] {
        cudaDeviceProp card;
        cudaFuncAttributes attributes;
        require_ok(cudaGetDeviceProperties(&card, 0));
        require(card.major == 6 && card.multiProcessorCount == 9 && card.uuid.bytes[15] == 1);
        require(cudaFuncGetAttributes(&attributes, append_digit) == cudaErrorNoKernelImageForDevice);
        require(launch(append_digit, 1, 1, Numbers{}, new_stream()) == cudaErrorNoKernelImageForDevice);
        require(cudaSetDevice(1) == cudaErrorDevicesUnavailable && cudaSetDevice(2) == cudaErrorInvalidDevice);
    });
}

void memory_runs_out(void **state)
{
    expect_success("STAND_IN_CARDS=free=1000+taken=200", [] {
        size_t available, total;
        void *memory;
        require(cudaMalloc(&memory, 801) == cudaErrorMemoryAllocation);
        require_ok(cudaMalloc(&memory, 800));
        require(!cudaMemGetInfo(&available, &total) && available == 200);
    });
}

void a_failure_is_late_and_sticky(void **state)
{
    expect_success("STAND_IN_CARDS=fail=2", [] {
        const Digits digits;
        digits.append(1, digits.stream);
        require(digits.read() == 1);
        digits.append(2, digits.stream);
        require(cudaStreamSynchronize(digits.stream) == cudaErrorLaunchFailure);
        require(cudaMemsetAsync(digits.at, 0, 1, digits.stream) == cudaErrorLaunchFailure);
    });
}

__global__ void write_before(Numbers numbers)
{
    numbers.at[-1] = 5;
}

void run_on(int *pointer)
{
    cudaStream_t stream = new_stream();
    require_ok(launch(write_before, 1, 1, Numbers{pointer}, stream));
    require_ok(cudaStreamSynchronize(stream));
}

void device_memory_is_apart(void **state)
{
    expect_crash([] { require(*static_cast<volatile int *>(on_device<int>(1))); });
    expect_success("", [] {
        int *numbers = on_device<int>(2);
        run_on(numbers + 2);
        const int *found = download(numbers, 2, new_stream());
        require(found[0] != 0 && found[1] == 5);
    });
    int local[2];
    expect_abort("points to host memory", [&] { run_on(local + 1); });
    expect_abort("points to freed memory", [] {
        int *numbers = on_device<int>(2);
        require_ok(cudaFree(numbers));
        run_on(numbers + 1);
    });
    expect_abort("points to memory of another card", [] {
        int *numbers = on_device<int>(2);
        require_ok(cudaSetDevice(1));
        run_on(numbers + 1);
    });
    expect_abort("not pinned",
                 [&] { cudaMemcpyAsync(on_device<int>(1), local, 4, cudaMemcpyHostToDevice, new_stream()); });
    expect_abort("overruns", [] { cudaMemsetAsync(on_device<int>(1), 0, 5, new_stream()); });
}

void a_stream_belongs_to_its_card(void **state)
{
    expect_abort("stream of card 0 while card 1", [] {
        cudaStream_t stream = new_stream();
        require_ok(cudaSetDevice(1));
        require(launch(append_digit, 1, 1, Numbers{}, stream) == cudaErrorInvalidResourceHandle);
        cudaStreamSynchronize(stream);
    });
    expect_abort("default stream", [] { cudaStreamSynchronize(nullptr); });
}

void copies_happen_only_when_awaited(void **state)
{
    expect_success("", [] {
        const Digits digits;
        int *up = pinned<int>(1), *down = pinned<int>(1);
        *up = *down = 1;
        require_ok(cudaMemcpyAsync(digits.at, up, sizeof *up, cudaMemcpyHostToDevice, digits.stream));
        require_ok(cudaMemcpyAsync(down, digits.at, sizeof *up, cudaMemcpyDeviceToHost, digits.stream));
        *up = 2;
        require(cudaStreamQuery(digits.stream) == cudaErrorNotReady && *down == 1);
        require(cudaStreamQuery(digits.stream) == cudaSuccess && *down == 2);
    });
}

int race_two_streams(bool ordered)
{
    const Digits digits;
    cudaStream_t other = new_stream();
    digits.append(1, digits.stream);
    if (ordered)
        follow(other, digits.stream);
    digits.append(2, other);
    follow(digits.stream, other);
    digits.append(9, other);
    return digits.read();
}

void only_events_order_streams(void **state)
{
    expect_success("", [] { require(race_two_streams(true) == 12 && race_two_streams(false) == 12); });
    expect_success("STAND_IN_ORDER=reverse",
                   [] { require(race_two_streams(true) == 12 && race_two_streams(false) == 21); });
}

void replay_a_graph()
{
    const Digits digits;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    require_ok(cudaStreamBeginCapture(digits.stream, cudaStreamCaptureModeThreadLocal));
    digits.append(1, digits.stream);
    digits.append(2, digits.stream);
    require_ok(cudaStreamEndCapture(digits.stream, &graph));
    require_ok(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    require_ok(cudaGraphDestroy(graph));
    digits.append(3, digits.stream);
    require_ok(cudaGraphLaunch(executable, digits.stream));
    require_ok(cudaGraphLaunch(executable, digits.stream));
    require_ok(cudaGraphExecDestroy(executable));
    require(digits.read() == 31212);
}

void events_tell_the_cards_time_once_reached(void **state)
{
    expect_success("STAND_IN_CARDS=pace=2000000", [] {
        const Digits digits;
        cudaEvent_t start, end;
        float milliseconds;
        require_ok(cudaEventCreateWithFlags(&start, cudaEventDefault));
        require_ok(cudaEventCreateWithFlags(&end, cudaEventDefault));
        require(cudaEventElapsedTime(&milliseconds, start, end) == cudaErrorInvalidResourceHandle);
        require_ok(cudaEventRecord(start, digits.stream));
        digits.append(1, digits.stream);
        require_ok(cudaEventRecord(end, digits.stream));
        require(cudaEventElapsedTime(&milliseconds, start, end) == cudaErrorNotReady);
        require_ok(cudaStreamSynchronize(digits.stream));
        require(!cudaEventElapsedTime(&milliseconds, start, end) && milliseconds == 2);
        require(!cudaEventDestroy(start) && !cudaEventDestroy(end));
    });
}

void graphs_replay_and_are_reported(void **state)
{
    expect_report(
        R"({"card": 0, "allocations": 2, "peak": 4, "bytes_ahead": 0, "kernels": 5, "launches": 1, "graph_launches": 2, "waits": 4, "bytes_up": 0, )"
        R"("bytes_down": 4, "collectives": 0, "overlapped": 0, "leaked": 4})",
        replay_a_graph);
    expect_abort("cudaMalloc on a thread that is capturing", [] {
        require_ok(cudaStreamBeginCapture(new_stream(), cudaStreamCaptureModeThreadLocal));
        on_device<int>(1);
    });
}

} // namespace

int test_runtime()
{
    const CMUnitTest tests[] = {
        cmocka_unit_test(the_environment_describes_the_machine),
        cmocka_unit_test(memory_runs_out),
        cmocka_unit_test(a_failure_is_late_and_sticky),
        cmocka_unit_test(device_memory_is_apart),
        cmocka_unit_test(a_stream_belongs_to_its_card),
        cmocka_unit_test(copies_happen_only_when_awaited),
        cmocka_unit_test(only_events_order_streams),
        cmocka_unit_test(events_tell_the_cards_time_once_reached),
        cmocka_unit_test(graphs_replay_and_are_reported),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

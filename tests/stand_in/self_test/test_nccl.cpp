/* Collectives between threads and between processes, the rules of polling, and faults. */
#include <future>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <utility>
#include <vector>

#include "../nccl/nccl.h"
#include "support.h"

namespace
{

ncclUniqueId new_id()
{
    ncclUniqueId id;
    require_ok(ncclGetUniqueId(&id));
    return id;
}

struct Rank {
    int index, count;
    ncclComm_t comm = nullptr;
    cudaStream_t stream;

    Rank(int rank, int ranks, int card, const ncclUniqueId &id) : index(rank), count(ranks)
    {
        ncclConfig_t config = {sizeof config, 0xcafebeef, 21400, 0};
        require_ok(cudaSetDevice(card));
        stream = new_stream();
        require(ncclCommInitRankConfig(&comm, ranks, id, rank, &config) == ncclInProgress);
    }
    Rank() : Rank(0, 1, 0, new_id()) {}
    ~Rank() { ncclCommAbort(comm); }

    ncclResult_t settle(int most_polls = INT32_MAX) const
    {
        ncclResult_t state = ncclInProgress;
        for (; state == ncclInProgress && most_polls--; usleep(50))
            require_ok(ncclCommGetAsyncError(comm, &state));
        return state;
    }
    void broadcast(size_t floats) const
    {
        float *values = on_device<float>(floats);
        require(ncclBroadcast(values, values, floats, ncclFloat32, 0, comm, stream) == ncclInProgress);
    }
};

void on_threads(int ranks, void (*body)(const Rank &))
{
    const ncclUniqueId id = new_id();
    std::vector<std::thread> threads(ranks);
    for (int i = 0; i < ranks; i++)
        threads[i] = std::thread([=] {
            const Rank rank(i, ranks, i, id);
            require_ok(rank.settle());
            body(rank);
        });
    for (std::thread &thread : threads)
        thread.join();
}

/* Element I is I + offset. */
template <class T> T *ramp(size_t count, int offset, cudaStream_t stream)
{
    T *host = pinned<T>(count), *device = on_device<T>(count);
    for (size_t i = 0; i < count; i++)
        host[i] = (T)(i + offset);
    require_ok(cudaMemcpyAsync(device, host, count * sizeof(T), cudaMemcpyHostToDevice, stream));
    return device;
}

/* In place, and large enough for several rounds. */
void exchange_everything(const Rank &rank)
{
    const size_t part = 100001, whole = part * rank.count, own = part * rank.index;
    auto *sums = ramp<double>(whole, rank.index, rank.stream);
    auto *gathered = ramp<float>(whole, rank.index, rank.stream), *spread = ramp<float>(part, rank.index, rank.stream);
    require_ok(ncclGroupStart());
    require_ok(ncclReduceScatter(sums, sums + own, part, ncclFloat64, ncclSum, rank.comm, rank.stream));
    require_ok(ncclAllGather(gathered + own, gathered, part, ncclFloat32, rank.comm, rank.stream));
    require_ok(ncclBroadcast(spread, spread, part, ncclFloat32, 1, rank.comm, rank.stream));
    require(ncclGroupEnd() == ncclInProgress);
    require_ok(rank.settle());
    sums = download(sums, whole, rank.stream);
    gathered = download(gathered, whole, rank.stream);
    spread = download(spread, part, rank.stream);
    for (size_t i = 0; i < whole; i++)
        require((size_t)gathered[i] == i + i / part);
    for (size_t i = 0; i < part; i++) {
        require((size_t)sums[own + i] == (own + i) * rank.count + rank.count * (rank.count - 1) / 2);
        require((size_t)spread[i] == i + 1);
    }
}

void ranks_may_be_threads_or_processes(void **state)
{
    expect_success("", [] { on_threads(3, exchange_everything); });
    expect_success("", [] {
        const ncclUniqueId id = new_id();
        const pid_t child = fork();
        alarm(60);
        const Rank rank(!child, 2, !child, id);
        require_ok(rank.settle());
        exchange_everything(rank);
        int status;
        require(!child || (waitpid(child, &status, 0) == child && !status));
        require(access((std::string("/dev/shm") + id.internal).c_str(), F_OK));
    });
}

void a_rank_need_not_wait_for_its_peer_to_finish(void **state)
{
    expect_success("", [] {
        static std::promise<void> finished;
        on_threads(2, [](const Rank &rank) {
            rank.broadcast(200000);
            require_ok(rank.settle());
            if (rank.index)
                return finished.get_future().wait();
            require_ok(cudaStreamSynchronize(rank.stream));
            finished.set_value();
        });
    });
}

void misuse_is_caught(void **state)
{
    expect_success("", [] {
        const ncclUniqueId id = new_id();
        const Rank first(0, 2, 1, id), second(1, 2, 1, id);
        require(first.settle() == ncclInvalidUsage && second.settle() == ncclInvalidUsage);
    });
    expect_abort("before ncclCommGetAsyncError", [] {
        on_threads(1, [](const Rank &rank) {
            rank.broadcast(1);
            rank.broadcast(1);
        });
    });
    expect_abort("ranks disagree", [] {
        on_threads(2, [](const Rank &rank) {
            rank.broadcast(1 + rank.index);
            require_ok(rank.settle());
            cudaStreamSynchronize(rank.stream);
        });
    });
}

void hang_at_the_second(ncclResult_t reported)
{
    Rank rank;
    require_ok(rank.settle());
    rank.broadcast(1);
    require(!rank.settle() && !cudaStreamSynchronize(rank.stream));
    rank.broadcast(1);
    require_ok(rank.settle());
    for (int i = 0; i < 10; i++)
        require(cudaStreamQuery(rank.stream) == cudaErrorNotReady && rank.settle() == reported);
    require_ok(ncclCommAbort(std::exchange(rank.comm, nullptr)));
    require_ok(cudaStreamSynchronize(rank.stream));
}

void faults_can_be_asked_for(void **state)
{
    expect_success("STAND_IN_NCCL=hang=2", [] { hang_at_the_second(ncclSuccess); });
    expect_success("STAND_IN_NCCL=error=2", [] { hang_at_the_second(ncclRemoteError); });
    expect_success("STAND_IN_NCCL=no-init", [] { require(Rank().settle() == ncclSystemError); });
    expect_success("STAND_IN_NCCL=stuck-init", [] { require(Rank().settle(20) == ncclInProgress); });
}

void launch_beside_a_collective()
{
    Rank rank;
    require_ok(rank.settle());
    rank.broadcast(1);
    require_ok(rank.settle());
    require_ok(launch(append_digit, 1, 1, Numbers{}, new_stream()));
    require_ok(launch(append_digit, 1, 1, Numbers{}, rank.stream));
    require_ok(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
    require_ok(launch(append_digit, 1, 1, Numbers{}, new_stream()));
}

void overlap_is_reported(void **state)
{
    expect_report(R"("collectives": 1, "overlapped": 1,)", [] {
        setenv("CUDA_MODULE_LOADING", "EAGER", true);
        launch_beside_a_collective();
    });
    expect_abort("CUDA_MODULE_LOADING", [] {
        unsetenv("CUDA_MODULE_LOADING");
        launch_beside_a_collective();
    });
}

} // namespace

int test_nccl()
{
    const CMUnitTest tests[] = {
        cmocka_unit_test(ranks_may_be_threads_or_processes),
        cmocka_unit_test(a_rank_need_not_wait_for_its_peer_to_finish),
        cmocka_unit_test(misuse_is_caught),
        cmocka_unit_test(faults_can_be_asked_for),
        cmocka_unit_test(overlap_is_reported),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

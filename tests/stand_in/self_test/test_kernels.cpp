/* Threads, barriers, shuffles, shared memory and the limits of a launch. */
#include "support.h"

namespace
{

constexpr int THREADS = 64;
constexpr stand_in_order ORDERS[] = {STAND_IN_FORWARD, STAND_IN_REVERSE, STAND_IN_SHUFFLED};

/* One number for each thread, zero at first. */
int *run(void (*kernel)(Numbers), int64_t value = 0, dim3 grid = 1, dim3 block = THREADS)
{
    cudaStream_t stream = new_stream();
    int *numbers = on_device<int>(THREADS);
    require_ok(cudaMemsetAsync(numbers, 0, THREADS * sizeof(int), stream));
    require_ok(launch(kernel, grid, block, Numbers{numbers, value}, stream));
    return download(numbers, THREADS, stream);
}

enum Barrier { NO_BARRIER, WARP_BARRIER, BLOCK_BARRIER };

template <Barrier barrier> __global__ void read_earlier_thread(Numbers numbers)
{
    __shared__ alignas(16) int tile[THREADS];
    tile[threadIdx.x] = 7;
    if (barrier == WARP_BARRIER)
        __syncwarp();
    if (barrier == BLOCK_BARRIER)
        __syncthreads();
    if (threadIdx.x == numbers.value)
        *numbers.at = tile[0];
}

void a_missing_barrier_shows_in_some_order(void **state)
{
    expect_success("", [] {
        for (const stand_in_order order : ORDERS) {
            stand_in_set_order(order);
            require(*run(read_earlier_thread<BLOCK_BARRIER>, 40) == 7);
            require(*run(read_earlier_thread<WARP_BARRIER>, 5) == 7);
        }
    });
    expect_success("", [] { require(*run(read_earlier_thread<NO_BARRIER>, 5) == 7); });
    expect_success("STAND_IN_ORDER=reverse", [] {
        require(*run(read_earlier_thread<NO_BARRIER>, 5) != 7);
        require(*run(read_earlier_thread<WARP_BARRIER>, 40) != 7);
    });
}

__global__ void append_block(Numbers numbers)
{
    append_digit({numbers.at, 1 + blockIdx.x + 2 * blockIdx.y + 4 * blockIdx.z});
}

void blocks_follow_the_order(void **state)
{
    expect_success("", [] { require(*run(append_block, 0, {2, 2, 2}, 1) == 12345678); });
    expect_success("STAND_IN_ORDER=reverse", [] { require(*run(append_block, 0, {2, 2, 2}, 1) == 87654321); });
    expect_success("STAND_IN_ORDER=shuffled",
                   [] { require(*run(append_block, 0, 8, 1) != *run(append_block, 0, 8, 1)); });
}

__global__ void sum_indices(Numbers numbers)
{
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    if (thread < numbers.value)
        return;
    double sum = thread;
    for (int distance = 16; distance; distance /= 2)
        sum += __shfl_xor_sync(~0U, sum, distance);
    atomicAdd(reinterpret_cast<unsigned *>(numbers.at), (unsigned)sum + __shfl_sync(~0U, thread % 32, 3));
    __syncthreads();
}

void shuffles_need_a_whole_warp(void **state)
{
    expect_success("", [] {
        for (const stand_in_order order : ORDERS) {
            stand_in_set_order(order);
            require(*run(sum_indices, 0, 2, {16, 64}) == 2 * (32 * 1023 * 512 + 3 * 1024));
            require(*run(sum_indices, 32) == 32 * (95 * 16 + 3));
        }
    });
    expect_abort("lane that has exited", [] { run(sum_indices, 1); });
    expect_abort("does not exist", [] { run(sum_indices, 0, 1, 48); });
}

__global__ void diverge(Numbers numbers)
{
    if (threadIdx.x == 3 && numbers.value)
        __syncwarp();
    else if (threadIdx.x == 3)
        __syncthreads();
    __syncthreads();
}

void a_divergent_barrier_aborts(void **state)
{
    expect_abort("different __syncthreads", [] { run(diverge, 0); });
    expect_abort("never reach", [] { run(diverge, 1); });
}

template <int count> __device__ int *scratch()
{
    __shared__ int numbers[count];
    return numbers;
}

template <int count> __global__ void read_then_write(Numbers numbers)
{
    __shared__ int own;
    numbers.at[blockIdx.x] = own == 7 || own == 0 || scratch<count>()[count - 1] == 7;
    own = scratch<count>()[count - 1] = 7;
}

void shared_memory_is_poisoned_and_limited(void **state)
{
    expect_success("", [] {
        for (int repeat = 0; repeat < 2; repeat++) {
            const int *carried = run(read_then_write<12 * 1024 - 1>, 0, 3, 1);
            require(!carried[0] && !carried[1] && !carried[2]);
        }
    });
    expect_abort("49156 bytes of shared memory", [] { run(read_then_write<12 * 1024>, 0, 1, 1); });
}

void an_oversized_launch_is_refused(void **state)
{
    expect_success("", [] {
        const dim3 shapes[][2] = {{1, 1025},   {1, {33, 32}},   {1, {1, 1, 65}},    {0, 1},
                                  {1, {1, 0}}, {{1, 65536}, 1}, {{1, 1, 65536}, 1}, {1U << 31, 1}};
        for (const auto &[grid, block] : shapes) {
            require(launch(append_digit, grid, block, Numbers{}, new_stream()) == cudaErrorInvalidConfiguration);
            require(cudaGetLastError() == cudaErrorInvalidConfiguration);
            require_ok(cudaGetLastError());
        }
    });
}

void conversion_saturates(void **state)
{
    assert_int_equal(__float2int_rn(2.5F), 2);
    assert_int_equal(__float2int_rn(NAN), 0);
    assert_int_equal(__float2int_rn(0x1p31F), INT32_MAX);
    assert_int_equal(__float2int_rn(-INFINITY), INT32_MIN);
}

#ifdef SANITIZED
__global__ void load_vector(Numbers numbers)
{
    __syncthreads();
    const float4 vector = *reinterpret_cast<const float4 *>(numbers.at + numbers.value);
    *numbers.at = (int)__float_as_uint(vector.x);
}
#endif

void sanitizers_see_device_memory(void **state)
{
#ifdef SANITIZED
    expect_abort("heap-buffer-overflow", [] { run(load_vector, THREADS); });
    expect_abort("misaligned", [] { run(load_vector, 1); });
#else
    skip();
#endif
}

} // namespace

int test_kernels()
{
    const CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_barrier_shows_in_some_order),
        cmocka_unit_test(blocks_follow_the_order),
        cmocka_unit_test(shuffles_need_a_whole_warp),
        cmocka_unit_test(a_divergent_barrier_aborts),
        cmocka_unit_test(shared_memory_is_poisoned_and_limited),
        cmocka_unit_test(an_oversized_launch_is_refused),
        cmocka_unit_test(conversion_saturates),
        cmocka_unit_test(sanitizers_see_device_memory),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

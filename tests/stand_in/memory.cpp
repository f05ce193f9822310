#include "memory.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <sys/syscall.h>
#include <unistd.h>

#include "streams.h"

using namespace stand_in;

namespace
{

/* No process can map such an address, and few numbers look like one: its upper half is a signalling NaN. */
constexpr uint64_t DEVICE_TAG = uint64_t{0xffa5} << 48;
constexpr size_t ALIGNMENT = 256;

enum class Kind { device, pinned };

struct Allocation {
    Kind kind;
    Card *card;
    char *bytes;
    size_t size;
    bool freed;
};

/* By the address that the caller got. Freed ones stay until the heap reuses their place. */
std::map<uint64_t, Allocation> &allocations()
{
    static auto *by_address = new std::map<uint64_t, Allocation>;
    return *by_address;
}

struct Place {
    Allocation *allocation;
    size_t offset;
};

Place locate(uint64_t address)
{
    auto found = allocations().upper_bound(address);
    if (found == allocations().begin())
        return {};
    --found;
    const size_t offset = address - found->first;
    return offset <= found->second.size ? Place{&found->second, offset} : Place{};
}

const char *fault_of(const Allocation *allocation, Kind kind, const Card &card)
{
    if (!allocation || allocation->kind != kind)
        return kind == Kind::device ? "not device memory" : "not pinned host memory";
    if (allocation->freed)
        return "freed memory";
    return kind == Kind::device && allocation->card != &card ? "memory of another card" : nullptr;
}

char *bytes_of(Kind kind, const char *user, const Card &card, const void *address, size_t size)
{
    const auto [allocation, offset] = locate((uint64_t)address);
    if (const char *fault = fault_of(allocation, kind, card))
        misuse("%s was given %p, which is %s", user, address, fault);
    if (size > allocation->size - offset)
        misuse("%s of %zu bytes at offset %zu overruns an allocation of %zu", user, size, offset, allocation->size);
    return allocation->bytes + offset;
}

/* Lower addresses are not tried, as plain numbers would hit the sanitizer's shadow. The system call reads its
 * second argument before it rejects the first. */
bool is_host_address(uint64_t word)
{
    return word >> 46 && !(word >> 48) && syscall(SYS_rt_sigprocmask, -1, word, nullptr, 8) && errno != EFAULT;
}

cudaError_t allocate(Kind kind, Card &card, void **pointer, size_t size)
{
    card.waits++;
    *pointer = nullptr;
    if (!size)
        return cudaSuccess;
    const uint64_t room =
        kind == Kind::pinned ? CARD_BYTES : card.free - std::min(card.free, card.taken + card.allocated);
    void *bytes;
    if (size > room || posix_memalign(&bytes, ALIGNMENT, size))
        return cudaErrorMemoryAllocation;
    fill_with_garbage(bytes, size);
    const uint64_t address = (uint64_t)bytes | (kind == Kind::device ? DEVICE_TAG : 0);
    allocations().erase(allocations().lower_bound(address), allocations().upper_bound(address + size));
    allocations()[address] = {kind, &card, static_cast<char *>(bytes), size, false};
    card.allocated += kind == Kind::device ? size : 0;
    card.allocations++;
    card.peak = std::max(card.peak, card.allocated);
    *pointer = (void *)address; // NOLINT(performance-no-int-to-ptr)
    return cudaSuccess;
}

/* A failed card still gives its memory back, so that the report shows only true leaks. */
cudaError_t release(Kind kind, Card &card, void *pointer)
{
    if (!pointer)
        return card.sticky_error;
    const auto [allocation, offset] = locate((uint64_t)pointer);
    if (const char *fault = offset ? "inside an allocation" : fault_of(allocation, kind, card))
        misuse("cannot free %p, which is %s", pointer, fault);
    card.waits++;
    wait_for_card(*allocation->card);
    free(allocation->bytes);
    allocation->freed = true;
    card.allocated -= kind == Kind::device ? allocation->size : 0;
    if (card.snatched && card.kernels && !card.allocated)
        card.taken = CARD_BYTES;
    return card.sticky_error;
}

void copy(const Card &card, void *to, const void *from, size_t size, cudaMemcpyKind direction, bool only_check)
{
    const char *call = "cudaMemcpyAsync";
    char *target = bytes_of(direction == cudaMemcpyDeviceToHost ? Kind::pinned : Kind::device, call, card, to, size);
    char *source = bytes_of(direction == cudaMemcpyHostToDevice ? Kind::pinned : Kind::device, call, card, from, size);
    if (target < source + size && source < target + size)
        misuse("%s between ranges that overlap", call);
    if (!only_check)
        memcpy(target, source, size);
}

} // namespace

char *stand_in::device_bytes(const char *user, const Card &card, const void *address, size_t size)
{
    return bytes_of(Kind::device, user, card, address, size);
}

const char *stand_in::translate_word(uint64_t *word, const Card &card)
{
    const auto [allocation, offset] = locate(*word);
    if (!allocation || allocation->kind != Kind::device)
        return is_host_address(*word) ? "host memory" : nullptr;
    const char *fault = fault_of(allocation, Kind::device, card);
    if (!fault)
        *word = (uint64_t)(allocation->bytes + offset);
    return fault;
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total)
{
    return on_card([&](Card &card) {
        *available = card.free - card.allocated;
        *total = CARD_BYTES;
        return cudaSuccess;
    });
}

cudaError_t cudaMalloc(void **pointer, size_t size)
{
    forbid_in_capture("cudaMalloc");
    return on_card([&](Card &card) { return allocate(Kind::device, card, pointer, size); });
}

cudaError_t cudaMallocHost(void **pointer, size_t size)
{
    forbid_in_capture("cudaMallocHost");
    return on_card([&](Card &card) { return allocate(Kind::pinned, card, pointer, size); });
}

cudaError_t cudaFree(void *pointer)
{
    forbid_in_capture("cudaFree");
    return on_any_card([&](Card &card) { return release(Kind::device, card, pointer); });
}

cudaError_t cudaFreeHost(void *pointer)
{
    forbid_in_capture("cudaFreeHost");
    return on_any_card([&](Card &card) { return release(Kind::pinned, card, pointer); });
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, cudaMemcpyKind kind, cudaStream_t stream)
{
    return on_card([&](Card &card) {
        check_stream("cudaMemcpyAsync", stream, card);
        if (!size)
            return cudaSuccess;
        copy(card, to, from, size, kind, true);
        card.bytes_up += kind == cudaMemcpyHostToDevice ? size : 0;
        card.bytes_ahead += kind == cudaMemcpyHostToDevice && overlaps_kernel(stream) ? size : 0;
        card.bytes_down += kind == cudaMemcpyDeviceToHost ? size : 0;
        enqueue(stream, [=, &card] {
            copy(card, to, from, size, kind, false);
            return true;
        });
        return cudaSuccess;
    });
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t size, cudaStream_t stream)
{
    return on_card([&](Card &card) {
        check_stream("cudaMemsetAsync", stream, card);
        if (!size)
            return cudaSuccess;
        char *target = device_bytes("cudaMemsetAsync", card, to, size);
        enqueue(stream, [=] {
            memset(target, value, size);
            return true;
        });
        return cudaSuccess;
    });
}

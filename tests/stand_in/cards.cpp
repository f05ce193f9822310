#include "cards.h"

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

using namespace stand_in;

namespace
{

struct Machine {
    int driver_version = CUDART_VERSION;
    std::vector<Card> cards; /* The visible ones. */
};

Machine *the_machine;
thread_local int current_device;
thread_local cudaError_t last_error;

Card card_from(const std::string &entry, int index)
{
    Card card;
    card.index = index;
    for (const std::string &word : split(entry, '+')) {
        if (word == "old")
            card.old = true;
        else if (word == "busy")
            card.busy = true;
        else if (word == "snatched")
            card.snatched = true;
        else if (word != "ok" && !read_number(word, "free", &card.free) && !read_number(word, "taken", &card.taken) &&
                 !read_number(word, "fail", &card.failing_kernel) && !read_number(word, "hang", &card.hanging_kernel) &&
                 !read_number(word, "sms", &card.multiprocessors) &&
                 !read_number(word, "pace", &card.block_nanoseconds))
            misuse("STAND_IN_CARDS has the unknown word \"%s\"", word.c_str());
    }
    return card;
}

/* The list ends at the first invalid index, letters after a number are ignored, and a repeat hides every card. */
std::vector<Card> visible_among(const std::vector<Card> &cards, const char *list)
{
    std::vector<Card> visible;
    for (const std::string &entry : split(list, ',')) {
        char *end;
        const long index = strtol(entry.c_str(), &end, 10);
        if (end == entry.c_str() || index < 0 || index >= (long)cards.size())
            break;
        if (std::any_of(visible.begin(), visible.end(), [&](const Card &card) { return card.index == index; }))
            return {};
        visible.push_back(cards[index]);
    }
    return visible;
}

Machine machine_from_environment()
{
    const char *given = getenv("STAND_IN_CARDS"), *visible = getenv("CUDA_VISIBLE_DEVICES");
    const std::string description = given ? given : "ok,ok,ok";
    if (description == "no-driver")
        return {0};
    if (description == "old-driver")
        return {12020};
    std::vector<Card> cards;
    for (const std::string &entry : split(description, ','))
        cards.push_back(card_from(entry, (int)cards.size()));
    return {CUDART_VERSION, visible ? visible_among(cards, visible) : cards};
}

Machine &machine()
{
    if (!the_machine)
        the_machine = new Machine(machine_from_environment());
    return *the_machine;
}

cudaError_t check_device(int device)
{
    if (machine().driver_version < CUDART_VERSION)
        return cudaErrorInsufficientDriver;
    if (machine().cards.empty())
        return cudaErrorNoDevice;
    return device >= 0 && device < (int)machine().cards.size() ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t use_device(int device)
{
    if (const cudaError_t error = check_device(device))
        return error;
    if (machine().cards[device].busy)
        return cudaErrorDevicesUnavailable;
    machine().cards[device].used = true;
    current_device = device;
    return cudaSuccess;
}

/* The lines leave in one write, so that those of several processes do not mix. */
__attribute__((destructor)) void append_report()
{
    const char *path = getenv("STAND_IN_REPORT");
    if (!path || !the_machine)
        return;
    FILE *file = fopen(path, "a");
    if (!file)
        misuse("cannot append to STAND_IN_REPORT, %s", path);
    for (const Card &card : the_machine->cards)
        if (card.used)
            fprintf(file,
                    "{\"card\": %d, \"allocations\": %" PRIu64 ", \"peak\": %" PRIu64 ", \"bytes_ahead\": %" PRIu64
                    ", \"kernels\": %" PRIu64 ", \"launches\": %" PRIu64 ", \"graph_launches\": %" PRIu64
                    ", \"waits\": %" PRIu64 ", \"bytes_up\": %" PRIu64 ", \"bytes_down\": %" PRIu64
                    ", \"collectives\": %" PRIu64 ", \"overlapped\": %" PRIu64 ", \"leaked\": %" PRIu64 "}\n",
                    card.index, card.allocations, card.peak, card.bytes_ahead, card.kernels, card.launches,
                    card.graph_launches, card.waits, card.bytes_up, card.bytes_down, card.collectives, card.overlapped,
                    card.allocated);
    fclose(file);
}

} // namespace

cudaError_t stand_in::current_card(Card **card)
{
    const cudaError_t error = use_device(current_device);
    if (!error)
        *card = &machine().cards[current_device];
    return error;
}

cudaError_t stand_in::noted(cudaError_t error)
{
    if (error && error != cudaErrorNotReady)
        last_error = error;
    return error;
}

cudaError_t cudaDriverGetVersion(int *version)
{
    const std::lock_guard guard(big_lock);
    *version = machine().driver_version;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    const std::lock_guard guard(big_lock);
    const cudaError_t error = check_device(0);
    if (error != cudaErrorInsufficientDriver)
        *count = (int)machine().cards.size();
    return noted(error);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device)
{
    const std::lock_guard guard(big_lock);
    if (const cudaError_t error = check_device(device))
        return noted(error);
    const Card &card = machine().cards[device];
    *properties = {"Stand-in GPU", {"stand-in card"}, CARD_BYTES, 9, 0, (int)card.multiprocessors};
    properties->uuid.bytes[15] = (char)card.index;
    if (card.old) {
        properties->major = 6;
        properties->minor = 1;
    }
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    const std::lock_guard guard(big_lock);
    return noted(use_device(device));
}

cudaError_t cudaGetDevice(int *device)
{
    const std::lock_guard guard(big_lock);
    *device = current_device;
    return noted(check_device(current_device));
}

cudaError_t cudaGetLastError(void)
{
    return std::exchange(last_error, last_error == cudaErrorLaunchFailure ? last_error : cudaSuccess);
}

const char *cudaGetErrorString(cudaError_t error)
{
    static const std::pair<cudaError_t, const char *> meanings[] = {
        {cudaSuccess, "no error"},
        {cudaErrorInvalidValue, "invalid argument"},
        {cudaErrorMemoryAllocation, "out of memory"},
        {cudaErrorInvalidConfiguration, "invalid launch configuration"},
        {cudaErrorInsufficientDriver, "the driver is missing or too old"},
        {cudaErrorDevicesUnavailable, "the device is busy or unavailable"},
        {cudaErrorNoDevice, "no device is detected"},
        {cudaErrorInvalidDevice, "invalid device ordinal"},
        {cudaErrorNoKernelImageForDevice, "no kernel image is available for the device"},
        {cudaErrorInvalidResourceHandle, "invalid resource handle"},
        {cudaErrorIllegalState, "the call is not allowed in this state"},
        {cudaErrorNotReady, "device not ready"},
        {cudaErrorLaunchFailure, "unspecified launch failure"},
    };
    for (const auto &[code, meaning] : meanings)
        if (code == error)
            return meaning;
    return "an error that the stand-in never gives";
}

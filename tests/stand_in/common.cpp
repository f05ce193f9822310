#include "common.h"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <unistd.h>

namespace stand_in
{

std::mutex big_lock;
static std::optional<stand_in_order> chosen_order;

void pause_unlocked(int microseconds)
{
    big_lock.unlock();
    usleep(microseconds);
    big_lock.lock();
}

void misuse(const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "CUDA stand-in: %s\n", message);
    abort();
}

void fill_with_garbage(void *memory, size_t size)
{
    static const uint32_t pattern[] = {0xfffa5a5a, 0x7ea5a5a5, 0xf25a5a5b};
    memcpy(memory, pattern, std::min(size, sizeof pattern));
    for (size_t filled = sizeof pattern; filled < size; filled *= 2)
        memcpy(static_cast<char *>(memory) + filled, memory, std::min(filled, size - filled));
}

std::vector<std::string> split(const std::string &text, char separator)
{
    std::vector<std::string> parts;
    for (size_t start = 0; start < text.size(); start += parts.back().size() + 1)
        parts.push_back(text.substr(start, text.find(separator, start) - start));
    return parts;
}

bool read_number(const std::string &word, const std::string &name, uint64_t *number)
{
    if (word.rfind(name + "=", 0) != 0)
        return false;
    const char *digits = word.c_str() + name.size() + 1;
    char *end;
    *number = strtoull(digits, &end, 10);
    return end != digits && !*end;
}

static stand_in_order order_from_environment()
{
    const char *name = getenv("STAND_IN_ORDER");
    if (!name || !strcmp(name, "forward"))
        return STAND_IN_FORWARD;
    if (!strcmp(name, "reverse"))
        return STAND_IN_REVERSE;
    if (!strcmp(name, "shuffled"))
        return STAND_IN_SHUFFLED;
    misuse("STAND_IN_ORDER is \"%s\", not forward, reverse or shuffled", name);
}

stand_in_order order()
{
    if (!chosen_order)
        chosen_order = order_from_environment();
    return *chosen_order;
}

size_t draw_below(size_t limit)
{
    static uint64_t state;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 32) * limit >> 32;
}

} // namespace stand_in

void stand_in_set_order(stand_in_order order)
{
    const std::lock_guard guard(stand_in::big_lock);
    stand_in::chosen_order = order;
}

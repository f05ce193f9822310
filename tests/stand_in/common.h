/* What every part of the stand-in uses: the lock, complaints, garbage and the order of work. */
#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "stand_in.h"

namespace stand_in
{

/* Held during every call, and so while a kernel runs. It guards all of the stand-in's state. */
extern std::mutex big_lock;

/* Lets go of the lock for a moment, so that another thread can end a wait. */
void pause_unlocked(int microseconds = 50);

[[noreturn]] void misuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* NaNs and huge numbers in turn, since a maximum hides the one and a product with zero the other. */
void fill_with_garbage(void *memory, size_t size);

std::vector<std::string> split(const std::string &text, char separator);
/* Whether `word` is NAME=NUMBER. */
bool read_number(const std::string &word, const std::string &name, uint64_t *number);

stand_in_order order();
size_t draw_below(size_t limit);

/* Puts items that are in forward order into the chosen one. */
template <class Iterator> void arrange(Iterator first, Iterator last)
{
    if (order() == STAND_IN_REVERSE)
        std::reverse(first, last);
    if (order() == STAND_IN_SHUFFLED)
        for (size_t left = last - first; left > 1; left--)
            std::swap(first[left - 1], first[draw_below(left)]);
}

} // namespace stand_in

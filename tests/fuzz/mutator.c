/* Changing single bytes mostly breaks the syntax, so half of the changes put another value in a word's place. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

// clang-format off
static const char *const values[] = {
    "", "0", "1", "2", "3", "-1", "0.5", "255", "4097", "65536", "16777216", "2147483647", "4294967296",
    "9223372036854775807", "-9223372036854775808", "1e38", "1e308", "1e-320", "inf", "nan", "null", "true", "false",
    "\"\"", "\"a\"", "[]", "[0]", "[[1,2]]", "[\"a\",null]", "{}", "{\"a\":1}", "\\u0000", "\r\n", "\xEF\xBB\xBF", "\xC3\x89",
    "\xF0\x9F\x98\x80", "\xFF\xFF\xFF\x7F", "../../a", "%s%n",
};
// clang-format on

static bool is_in_word(uint8_t byte)
{
    return isalnum(byte) || byte == '.' || byte == '-' || byte == '_';
}

/* The next word from a random place; or the next number, or the next text with its quotes. */
static ls_range pick_word(const uint8_t *bytes, int64_t size, unsigned *seed)
{
    const int kind = rand_r(seed) % 3;
    int64_t begin = rand_r(seed) % size;
    while (begin < size && !(kind ? is_in_word(bytes[begin]) : isdigit(bytes[begin])))
        begin++;
    int64_t end = begin;
    while (begin > 0 && is_in_word(bytes[begin - 1]))
        begin--;
    while (end < size && is_in_word(bytes[end]))
        end++;
    const bool quoted = kind == 2 && begin > 0 && end < size && bytes[begin - 1] == '"' && bytes[end] == '"';
    return (ls_range){begin - quoted, end + quoted};
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed)
{
    if (!size || rand_r(&seed) % 2)
        return LLVMFuzzerMutate(bytes, size, room);
    const ls_range old = pick_word(bytes, (int64_t)size, &seed), other = pick_word(bytes, (int64_t)size, &seed);
    const char *listed = values[rand_r(&seed) % LS_COUNT(values)];
    const bool repeats = rand_r(&seed) % 4 == 0;
    uint8_t value[64];
    const size_t length = repeats ? (size_t)ls_min(other.end - other.begin, sizeof value) : strlen(listed);
    const size_t rest = size - (size_t)old.end;
    memcpy(value, repeats ? (const void *)(bytes + other.begin) : listed, length);
    if (old.begin + length + rest > room)
        return size;
    memmove(bytes + old.begin + length, bytes + old.end, rest);
    memcpy(bytes + old.begin, value, length);
    return old.begin + length + rest;
}

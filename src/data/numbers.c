#include "data/numbers.h"

#include <math.h>
#include <string.h>

#include "base/settings.h"

enum { LARGEST_EXACT_POWER = 22, DROPPED_BITS = 29, DOUBT = 256 };

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* The first 15 digits give a double within DOUBT units of the right one. Away from a tie, both give the same float. */
static bool rounds_surely(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    const int64_t from_tie = (int64_t)(bits & ((1 << DROPPED_BITS) - 1)) - (1 << (DROPPED_BITS - 1));
    return from_tie > DOUBT || from_tie < -DOUBT;
}

float ls_parse_float(const char *text)
{
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    const char *first = text + (*text == '-' || *text == '+'), *at = first;
    int64_t digits = 0, exponent = 0;
    bool point = false;
    for (; is_digit(*at) || (*at == '.' && !point); at++) {
        if (*at == '.') {
            point = true;
        } else if (digits < 100000000000000) {
            digits = 10 * digits + (*at - '0');
            exponent -= point;
        } else {
            exponent += !point;
        }
    }
    if (at - first == point)
        return NAN;
    if (*at == 'e' || *at == 'E') {
        const int64_t power = ls_parse_count(at + 1 + (at[1] == '-' || at[1] == '+'));
        if (power < 0)
            return NAN;
        exponent += at[1] == '-' ? -power : power;
    } else if (*at) {
        return NAN;
    }
    if (exponent >= -LARGEST_EXACT_POWER && exponent <= LARGEST_EXACT_POWER) {
        const double number = exponent < 0 ? (double)digits / powers[-exponent] : (double)digits * powers[exponent];
        if (rounds_surely(number))
            return (float)(*text == '-' ? -number : number);
    }
    const double number = ls_leading_number(text, &at);
    return isnan(number) ? INFINITY : (float)number;
}

int64_t ls_parse_count(const char *text)
{
    const int64_t limit = (int64_t)1 << 53;
    int64_t count = 0;
    const char *at = text;
    while (is_digit(*at) && count < limit)
        count = 10 * count + (*at++ - '0');
    return at > text && !*at && count < limit ? count : -1;
}

int ls_parse_bit(const char *text)
{
    if ((*text == '0' || *text == '1') && !text[1])
        return *text - '0';
    const float number = ls_parse_float(text);
    size_t length;
    if (isnan(number))
        return ls_find_in_list("on|off", text, &length) ? -1 : ls_parse_truth(text);
    return number == 1 ? 1 : number == 0 ? 0 : -1;
}

/* Whether an answer is right. */
#include <math.h>

#include "base/settings.h"
#include "recipes/t5/loading/loading.h"

/* Sets rest->at to NULL after the last. */
static ls_span take_part(ls_span *rest)
{
    const char *start = rest->at, *stop = strstr(start, ", ");
    rest->at = stop ? stop + 2 : NULL;
    return ls_trimmed((ls_span){start, stop ? stop : rest->end});
}

/* NaN if it is text. */
static double number_in(ls_span part)
{
    static const char digits[] = "0123456789";
    const bool has_sign = *part.at == '+' || *part.at == '-';
    const char *at = part.at + has_sign, *rest;
    const size_t whole = strspn(at, digits), fraction = at[whole] == '.' ? strspn(at + whole + 1, digits) : 0;
    at += whole + (at[whole] == '.') + fraction;
    return at == part.end && (whole || (fraction && !has_sign)) ? ls_leading_number(part.at, &rest) : NAN;
}

static bool same_part(ls_span a, ls_span b)
{
    const double x = number_in(a), y = number_in(b);
    return ls_spans_equal(a, b) || (x == y && !signbit(x) == !signbit(y));
}

/* With no `part`, all of them. */
static int64_t count_parts(ls_span text, const ls_span *part)
{
    int64_t count = 0;
    while (text.at) {
        const ls_span next = take_part(&text);
        count += !part || same_part(next, *part);
    }
    return count;
}

bool t5_is_right(const t5_examples *examples, const t5_example *example, const char *prediction)
{
    if (!example->answer)
        return false;
    const ls_span given = ls_span_of(prediction), wanted = ls_span_of(example->answer);
    if (!examples->about_tables)
        return ls_spans_equal(ls_trimmed(given), ls_trimmed(wanted));
    bool right = count_parts(given, NULL) == count_parts(wanted, NULL);
    for (ls_span rest = wanted; right && rest.at;) {
        const ls_span part = take_part(&rest);
        right = count_parts(given, &part) == count_parts(wanted, &part);
    }
    return right;
}

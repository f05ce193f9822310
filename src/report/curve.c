#include "report/curve.h"

#include <math.h>
#include <stdio.h>

#define FURTHEST 1e150 /* so that no difference or product of two values overflows */

static ls_bin merged(ls_bin a, ls_bin b)
{
    if (a.count == 0 || b.count == 0)
        return a.count == 0 ? b : a;
    const double count = a.count + b.count, part = b.count / count;
    return (ls_bin){count, a.step + (b.step - a.step) * part, a.mean + (b.mean - a.mean) * part, fmin(a.low, b.low),
                    fmax(a.high, b.high)};
}

void ls_curve_coarsen(ls_curve *curve, int shift)
{
    for (; curve->shift < shift; curve->shift++)
        for (int64_t b = 0; b < LS_CURVE_BINS; b++)
            curve->bins[b] = 2 * b < LS_CURVE_BINS ? merged(curve->bins[2 * b], curve->bins[2 * b + 1]) : (ls_bin){0};
}

void ls_curve_add(ls_curve *curve, int64_t step, double value)
{
    const int64_t before = ls_max(step - 1, 0);
    while (before >> curve->shift >= LS_CURVE_BINS)
        ls_curve_coarsen(curve, curve->shift + 1);
    curve->last_step = step;
    curve->last = value;
    if (!isfinite(value)) {
        curve->first_gap = curve->gaps++ ? curve->first_gap : step;
        return;
    }
    value = fmax(fmin(value, FURTHEST), -FURTHEST);
    ls_bin *bin = &curve->bins[before >> curve->shift];
    *bin = merged(*bin, (ls_bin){1, (double)step, value, value, value});
}

ls_title ls_curve_title(const ls_curve *curve)
{
    ls_title title;
    snprintf(title.text, sizeof title.text, *curve->phase ? "%s (%s)" : "%s%s", curve->name, curve->phase);
    return title;
}

/* Marks as fast as it can for argv[1] milliseconds, with text that never repeats. argv[2] says how:
 * tags, names, logs, frames, bare (spans with no text), or open (spans that never end). */
#include "stopwatch.h"

#include <rprof_marks.h>
#include <string.h>

int main(int count, char **argv) {
    char text[1001];
    begin(argv);
    long long end = clock_ns(CLOCK_MONOTONIC) + budget_ns;
    for (long n = 0; clock_ns(CLOCK_MONOTONIC) < end; n++) {
        if (*argv[2] != 'b') snprintf(text, sizeof text, "%-1000ld", n);
        switch (*argv[2]) {
        case 't': rprof_begin("request"), rprof_tag("url", text), rprof_end(); break;
        case 'n': rprof_begin(text), rprof_end(); break;
        case 'l': rprof_log(text); break;
        case 'f': rprof_frame(text), rprof_frame(text); break;
        case 'b': rprof_begin("bare"), rprof_end(); break;
        case 'o': if (n % 60 == 0) rprof_begin("open"); else rprof_tag("url", text), usleep(20); break;
        }
    }
    return finish();
}

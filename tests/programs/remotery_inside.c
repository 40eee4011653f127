/* Stands in for a program with the stock Remotery compiled in: the same functions, doing nothing. */
#include "calls.h"

FRAME void _rmt_BeginCPUSample(const char *name, unsigned flags, unsigned *hash) { *hash += flags; }
FRAME void _rmt_EndCPUSample(void) { KEEP_FRAME(); }
FRAME int _rmt_MarkFrame(void) { return 0; }
FRAME void _rmt_LogText(const char *text) { KEEP_FRAME(); }
FRAME void _rmt_SetCurrentThreadName(const char *name) { KEEP_FRAME(); }

int main(int argc, char **argv) {
    static unsigned hash;
    char line[600];
    begin(argv);
    _rmt_SetCurrentThreadName("Game");
    for (int frame = 0; frame < 30; frame++) {
        _rmt_MarkFrame();
        _rmt_BeginCPUSample("update", 0, &hash);
        for (int step = 0; step < 2; step++) {
            _rmt_BeginCPUSample("physics", 1, &hash);
            spin_for(1000000);
            _rmt_EndCPUSample();
        }
        _rmt_EndCPUSample();
    }
    snprintf(line, sizeof line, "%0500d", 42);
    _rmt_LogText(line);
}

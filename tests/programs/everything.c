/* Rounds of argv[1] milliseconds of work, each with one of everything that rprof can record. */
#include "cuda_setup.h"
#include <rprof_marks.h>
#include <sys/sdt.h>

FRAME void _rmt_BeginCPUSample(const char *name, unsigned flags, unsigned *hash) { *hash += flags; }
FRAME void _rmt_EndCPUSample(void) { KEEP_FRAME(); }
FRAME void counted(void) { KEEP_FRAME(); }
FRAME void timed(void) { work_for(budget_ns); KEEP_FRAME(); }
FRAME void nap(void) { usleep(5000); KEEP_FRAME(); }

int main(int argc, char **argv) {
    static unsigned hash;
    start_cuda();
    begin(argv);
    for (int round = 0; round < atoi(argv[2]); round++) {
        RPROF_SPAN("round");
        STAP_PROBE1(all, tick, round);
        _rmt_BeginCPUSample("sample", 0, &hash);
        counted();
        timed();
        _rmt_EndCPUSample();
        launch(step, MILLIS, 1);
        CHECK(cuStreamSynchronize(stream));
        nap();
    }
    return finish();
}

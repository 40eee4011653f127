// A span from a run-time name, which an exception ends.
#include <rprof_marks.h>

#include <string>

int main(int argc, char **) {
    try {
        rprof::Span outer("outer");
        rprof::Span inner("inner " + std::to_string(argc), RPROF_AGGREGATE);
        throw 1;
    } catch (int) {
        RPROF_SPAN("caught");
    }
}

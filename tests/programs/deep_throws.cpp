// Two of its functions throw through the same five frames.
#include "workload.h"

#include <stdexcept>

template <int depth> FRAME void check() {
    if constexpr (depth == 0) throw std::out_of_range("");
    else check<depth - 1>();
    KEEP_FRAME();
}

FRAME void read_config() { check<4>(); KEEP_FRAME(); }
FRAME void read_orders() { check<4>(); KEEP_FRAME(); }

int main(int argc, char **argv) {
    begin(argv);
    for (auto read : {read_config, read_orders, read_orders}) {
        try { read(); } catch (const std::exception &) { usleep(20000); }
    }
    usleep(budget_ns / 1000);
}

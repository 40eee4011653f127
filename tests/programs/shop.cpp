/* A namespace, a template and an inlined method. */
#include "workload.h"

namespace shop {
template <typename Price> struct Cart {
    inline __attribute__((always_inline)) void add_up() { burn(); KEEP_FRAME(); }
    FRAME void check_out(int) { add_up(); KEEP_FRAME(); }
};
}

int main(int, char **argv) {
    begin(argv);
    shop::Cart<double>().check_out(1);
    return finish();
}

/* A program that is mostly debug information. With -DPART this is 1,000 functions, and the object
 * can be linked many times over. main calls all of them at random. outer_N does its work in
 * inner_N, which is inlined. */
#include "workload.h"

typedef void (*function)(void);

#ifdef PART
#define TIMES_4(code) code code code code
#define FUNCTION(n)                                                                   \
    static inline __attribute__((always_inline)) void inner_##n(void) { SPIN(2000); } \
    FRAME static void outer_##n(void) { TIMES_4(TIMES_4(inner_##n();)) }              \
    __attribute__((section("functions"), used)) static function entry_##n = outer_##n;
#define TEN(n)                                                                 \
    FUNCTION(n##0) FUNCTION(n##1) FUNCTION(n##2) FUNCTION(n##3) FUNCTION(n##4) \
    FUNCTION(n##5) FUNCTION(n##6) FUNCTION(n##7) FUNCTION(n##8) FUNCTION(n##9)
#define HUNDRED(n) \
    TEN(n##0) TEN(n##1) TEN(n##2) TEN(n##3) TEN(n##4) TEN(n##5) TEN(n##6) TEN(n##7) TEN(n##8) TEN(n##9)
HUNDRED(0) HUNDRED(1) HUNDRED(2) HUNDRED(3) HUNDRED(4)
HUNDRED(5) HUNDRED(6) HUNDRED(7) HUNDRED(8) HUNDRED(9)
#else
extern function __start_functions[], __stop_functions[];

int main(int argc, char **argv) {
    begin(argv);
    while (used_ns() < budget_ns)
        for (int i = 0; i < 100; i++) __start_functions[random() % (__stop_functions - __start_functions)]();
    return finish();
}
#endif

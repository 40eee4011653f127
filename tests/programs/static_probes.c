/* USDT probes from systemtap's own header. One is behind a semaphore. */
#include "calls.h"

#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#define SEMAPHORE(name) volatile unsigned short shop_##name##_semaphore __attribute__((section(".probes")))
SEMAPHORE(sale); SEMAPHORE(order__start); SEMAPHORE(order__done);

int stock[3] = {5, 6, 7};
/* On pages of its own, which nothing in the program reads. */
static const char untouched[1 << 20] __attribute__((aligned(4096))) = {[1 << 19] = '<', 'b', '>'};

int main(int argc, char **argv) {
    begin(argv);
    for (int order = 0; order < 20; order++) {
        STAP_PROBE1(shop, order__start, order);
        spin_for(500000);
        if (shop_sale_semaphore) STAP_PROBE5(shop, sale, -order, &untouched[1 << 19], (unsigned char)200, stock[1], stock[order % 3]);
        STAP_PROBE1(shop, order__done, 10L * order);
    }
}

// Throws through timed functions, and has the kinds of function that C++ and GCC make several of.
#include "calls.h"

#include <exception>
#include <stdexcept>

namespace shop {
struct Trouble {};
struct Late : virtual Trouble {};
struct Lost : virtual Trouble {};
struct LateAndLost : Late, Lost, std::runtime_error { LateAndLost() : runtime_error("") {} };

long ships, packs, adds[2], weighs[2], builds, ends, scales, checks;

struct Tidy { ~Tidy() { KEEP_FRAME(); spin_for(1000); } };

FRAME void pack(int order) {
    packs++;
    spin_for(200000);
    if (order % 5 == 1) throw LateAndLost();
    if (order % 5 == 2) throw Late();
    if (order % 10 == 3) throw order;
}

FRAME void ship(int order) {
    Tidy tidy;
    ships++;
    pack(order);
}

FRAME void pass_on() {
    try { throw std::out_of_range(""); } catch (...) { throw; }
}

struct Base { virtual ~Base() {} };
struct Cart : virtual Base {
    FRAME Cart() { builds++; }
    FRAME ~Cart() override { ends++; }
    FRAME void add(int) { adds[0]++; }
    FRAME void add(double) { adds[1]++; }
};
struct Trolley : Cart {};

template <class T> FRAME void weigh(T) { weighs[sizeof(T) == 8]++; }

// GCC drops the unused argument, which makes a clone, and moves the unlikely branch out.
__attribute__((noinline)) static long scale(const long *value, int unused) { return scales++, *value * 3; }
__attribute__((cold)) FRAME void complain() { KEEP_FRAME(); }
FRAME int check(int order) {
    checks++;
    if (order % 4 == 0) complain(), complain();
    return order * checks;
}

inline __attribute__((always_inline)) int discount(int order) { KEEP_FRAME(); return order * 7 % 3; }
}

int main(int argc, char **argv) {
    using namespace shop;
    begin(argv);
    long sum = 0;
    for (int order = 0; order < 50; order++) {
        try { ship(order); } catch (const Trouble &) { sum += 1; } catch (int) { sum += 100; }
        Base *volatile cart = order % 2 ? new Cart : new Trolley;
        dynamic_cast<Cart *>(cart)->add(order);
        if (order % 2) dynamic_cast<Cart *>(cart)->add(0.5), weigh(0.5); else weigh(order);
        delete cart;
        sum += scale(&sum, order) % 7 + check(order) + discount(order);
    }
    for (int round = 0; round < 4; round++) {
        std::exception_ptr kept;
        try { pass_on(); } catch (...) { kept = std::current_exception(); }
        try { std::rethrow_exception(kept); } catch (const std::logic_error &) { sum++; }
    }
    REPORT("shop::ship(int)", ships), REPORT("shop::pack(int)", packs), REPORT("shop::pass_on()", 4);
    REPORT("shop::Cart::add(int)", adds[0]), REPORT("shop::Cart::add(double)", adds[1]);
    REPORT("shop::weigh<int>(int)", weighs[0]), REPORT("shop::weigh<double>(double)", weighs[1]);
    REPORT("shop::Cart::Cart()", builds), REPORT("shop::Cart::~Cart()", ends);
    REPORT("shop::scale(long const*, int)", scales), REPORT("shop::check(int)", checks);
    printf("sum %ld\n", sum);
    fflush(stdout);
    if (argc > 2) throw std::domain_error("nobody catches this");
}

// C++'s ways to allocate, as a program or as a plug-in. It prints its sites as heap.c does.
#include <cassert>
#include <cstdio>
#include <new>

struct Plain { char bytes[1000]; };
struct alignas(256) Aligned { char bytes[2048]; };
void *volatile sink;
volatile std::size_t too_much = std::size_t(1) << 62;
constexpr long ROUNDS = 300;

#define SITE(name, allocated, live, body) \
    extern "C" __attribute__((noipa)) void name() { \
        for (long round = 0; round < ROUNDS; round++) { body; } \
        std::fprintf(stderr, "site %s %ld %ld\n", #name, allocated * ROUNDS, live * ROUNDS); \
        sink = nullptr; \
    }

SITE(keeps, 1000, 1000, sink = new Plain)
SITE(deletes, 4000, 0, delete static_cast<Plain *>(sink = new Plain); delete[] static_cast<char *>(sink = new char[3000]))
SITE(never_throws, 1500, 500, delete static_cast<Plain *>(sink = new (std::nothrow) Plain); sink = new (std::nothrow) char[500])
SITE(aligns, 4096, 2048, delete static_cast<Aligned *>(sink = new Aligned); sink = new Aligned)

extern "C" int run(int may_fail) {
    keeps(), deletes(), never_throws(), aligns();
    try {
        if (may_fail) sink = new char[too_much];
    } catch (const std::bad_alloc &) {
        return 0;
    }
    return may_fail;
}

// mimalloc's C build ends the program when it has no memory.
int main(int count, char **) { return run(count == 1); }

/* Changes its code in ways of which the kernel reports little or nothing. argv[2] says which:
 *   before, during  it moves its text to anonymous memory, before it is ready or halfway through;
 *   mremap, shared  it runs the library argv[3], and then argv[4] at the same address. That gets there
 *                   by mremap, or by the mmap of another process that shares the address space;
 *   swap            the same by mremap, with the second mapped early and the first moved out of its way. */
#include "workload.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

extern char _init, etext;
static char *page;
static off_t offset;
static int second;

static void move_text(void) {
    char *text = (char *)((uintptr_t)&_init & -getpagesize());
    size_t size = (&etext - text + getpagesize() - 1) & -getpagesize();
    char *copy = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memcpy(copy, text, size), size, PROT_READ | PROT_EXEC);
    if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, text) == MAP_FAILED) abort();
}

static void *map_second(void *at) {
    return mmap(at, getpagesize(), PROT_READ | PROT_EXEC, MAP_PRIVATE | (at ? MAP_FIXED : 0), second, offset);
}

static void move_page(void *from, void *to) {
    if (mremap(from, getpagesize(), getpagesize(), MREMAP_MAYMOVE | MREMAP_FIXED, to) != to) abort();
}

static int map_in_place(void *unused) { return map_second(page) != page; }

FRAME void use_first(void (*run)(void)) { while (used_ns() < budget_ns / 2) run(); }
FRAME void use_second(void (*run)(void)) { while (used_ns() < budget_ns) run(); }
FRAME void own_code(void) { SPIN(1000000); }

int main(int argc, char **argv) {
    static char stack[1 << 16];
    void (*run)(void) = own_code;
    if (argc > 3) {
        Dl_info library;
        dladdr(run = dlsym(dlopen(argv[3], RTLD_NOW), "run"), &library);
        page = (char *)((uintptr_t)run & -getpagesize());
        offset = page - (char *)library.dli_fbase;
        second = open(argv[4], O_RDONLY);
    }
    if (!strcmp(argv[2], "before")) move_text();
    void *early = strcmp(argv[2], "swap") ? 0 : map_second(0);
    void *spare = mmap(0, getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    begin(argv);
    use_first(run);
    if (!strcmp(argv[2], "during")) move_text();
    if (!strcmp(argv[2], "mremap")) move_page(map_second(0), page);
    if (early) move_page(page, spare), move_page(early, page);
    if (!strcmp(argv[2], "shared")) waitpid(clone(map_in_place, stack + sizeof stack, CLONE_VM | SIGCHLD, 0), 0, 0);
    use_second(run);
    if (early) move_page(spare, page);
    return finish();
}

/* Burns below machine code that it wrote itself, which keeps a frame pointer. */
#include "workload.h"

#include <string.h>
#include <sys/mman.h>

FRAME void call_generated(void) {
#ifdef __aarch64__
    /* Arm's frame pointer does not give the caller's sp, so the caller needs one too. */
    __asm__ volatile("" : : "r"(__builtin_frame_address(0)));
    /* stp x29, x30, [sp, #-48]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #48; ret */
    static const unsigned code[] = {0xa9bd7bfd, 0x910003fd, 0xd63f0000, 0xa8c37bfd, 0xd65f03c0};
#else
    /* push rbp; mov rbp, rsp; call rdi; pop rbp; ret */
    static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
#endif
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    ((void (*)(void (*)(void)))page)(burn);
    KEEP_FRAME();
}

int main(int argc, char **argv) {
    begin(argv);
    call_generated();
    return finish();
}

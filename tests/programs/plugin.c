/* Built twice, with another NAME and PAD: the same addresses, and different unwind rules. */
__attribute__((noipa)) void NAME(void) {
    volatile char pad[PAD];
    pad[0] = 0;
    for (long i = 0; i < 1000000; i++) __asm__ volatile("imul %%eax, %%eax" ::: "eax");
    pad[0]++;
}

void run(void) {
    NAME();
    __asm__ volatile("" ::: "memory");
}

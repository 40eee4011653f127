/* For -m32 -nostdlib, so that it needs no 32-bit C library. */
void _start(void) {
    for (int spun = 0; spun < 300000000; spun++) __asm__ volatile("imul %%eax, %%eax" ::: "eax");
    __asm__ volatile("int $0x80" ::"a"(1), "b"(0));
}

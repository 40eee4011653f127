/* Built with no unwind information and no frame pointers, and linked to a caller that has them. */
__attribute__((noipa)) static void bare_leaf(void) {
    for (long i = 0; i < 1000000; i++) __asm__ volatile("imul %%eax, %%eax" ::: "eax");
}

/* Its size puts the leaf in a stretch of code that is larger than a few start-up stubs. */
void bare_outer(void) {
    bare_leaf();
    __asm__ volatile(".fill 3000, 1, 0x90" ::: "rbx");
}

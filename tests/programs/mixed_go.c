/* The C half of mixed.go. */
void goCallback(void);

__attribute__((noipa)) void c_burn(void) {
    for (long spun = 0; spun < 1000000; spun++) __asm__ volatile("");
}

__attribute__((noipa)) void c_middle(void) {
    goCallback();
    __asm__ volatile("");
}

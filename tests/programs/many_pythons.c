/* Becomes 4,096 small processes that each map Python's code, until standard input ends. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    char byte;
    int python = open("/usr/bin/python3", O_RDONLY);
    mmap(0, lseek(python, 0, SEEK_END), PROT_READ | PROT_EXEC, MAP_PRIVATE, python, 0);
    for (int count = 1; count < 4096; count++)
        if (fork() == 0) _exit(read(0, &byte, 1));
    puts("ready");
    fflush(stdout);
    while (wait(0) > 0) {}
}

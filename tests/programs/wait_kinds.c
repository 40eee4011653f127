// One thread for each kind of wait, named after it. Each waits many times, in a function of its own.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TURNS = 10, PAUSE_US = 30000, FILE_BYTES = 1 << 20 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, queue = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static int pipe_ends[2], polled_ends[2], client, server;
static char buffer[FILE_BYTES];

static void must(int is_true) { if (!is_true) abort(); }

static void take_mutex(void) { pthread_mutex_lock(&mutex); pthread_mutex_unlock(&mutex); usleep(1000); }
static void take_file_lock(void) { int file = open("locked", O_RDONLY); flock(file, LOCK_EX); close(file); usleep(1000); }
static void read_pipe(void) { char byte; must(read(pipe_ends[0], &byte, 1) == 1); }
static void read_socket(void) { char byte; must(read(client, &byte, 1) == 1); }

static void await_work(void) {
    pthread_mutex_lock(&queue);
    pthread_cond_wait(&has_work, &queue);
    pthread_mutex_unlock(&queue);
}

static void poll_pipe(void) {
    char byte;
    poll(&(struct pollfd){polled_ends[0], POLLIN}, 1, -1);
    must(read(polled_ends[0], &byte, 1) == 1);
}

static void await_child(void) {
    pid_t child = fork();
    if (child == 0) { usleep(PAUSE_US); _exit(0); }
    waitpid(child, 0, 0);
}

static void await_timer(void) {
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    long expiries;
    timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = PAUSE_US * 1000}, 0);
    must(read(timer, &expiries, sizeof expiries) > 0);
    close(timer);
}

static int synced_file(const char *name) {
    int file = open(name, O_RDWR | O_CREAT, 0600);
    must(write(file, buffer, FILE_BYTES) == FILE_BYTES && fsync(file) == 0);
    return file;
}

static void sync_file(void) { close(synced_file("synced")); }

static int uncached;
static void touch_uncached_pages(void) {
    posix_fadvise(uncached, 0, 0, POSIX_FADV_DONTNEED);
    volatile char *pages = mmap(0, FILE_BYTES, PROT_READ, MAP_SHARED, uncached, 0);
    madvise((void *)pages, FILE_BYTES, MADV_RANDOM);
    for (int at = 0; at < FILE_BYTES; at += FILE_BYTES / 8) (void)pages[at];
    munmap((void *)pages, FILE_BYTES);
}

static const struct waiter { const char *name; void (*wait)(void); } WAITERS[] = {
    {"mutex", take_mutex}, {"flock", take_file_lock}, {"condition", await_work}, {"pipe", read_pipe},
    {"socket", read_socket}, {"poll", poll_pipe}, {"child", await_child}, {"timer", await_timer},
    {"fsync", sync_file}, {"fault", touch_uncached_pages},
};

static void *run(void *argument) {
    const struct waiter *waiter = argument;
    pthread_setname_np(pthread_self(), waiter->name);
    for (int turn = 0; turn < TURNS; turn++) waiter->wait();
    return 0;
}

static void connect_over_loopback(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    must(bind(listener, (void *)&address, size) == 0 && listen(listener, 1) == 0);
    getsockname(listener, (void *)&address, &size);
    client = socket(AF_INET, SOCK_STREAM, 0);
    must(connect(client, (void *)&address, size) == 0);
    server = accept(listener, 0, 0);
}

int main(void) {
    must(pipe(pipe_ends) == 0 && pipe(polled_ends) == 0);
    connect_over_loopback();
    uncached = synced_file("mapped");
    int locked = open("locked", O_RDWR | O_CREAT, 0600);
    pthread_t thread;
    for (size_t i = 0; i < sizeof WAITERS / sizeof *WAITERS; i++) pthread_create(&thread, 0, run, (void *)&WAITERS[i]);
    for (int turn = 0; turn < TURNS + 2; turn++) {
        pthread_mutex_lock(&mutex);
        flock(locked, LOCK_EX);
        usleep(PAUSE_US);
        flock(locked, LOCK_UN);
        pthread_mutex_unlock(&mutex);
        pthread_cond_signal(&has_work);
        must(write(pipe_ends[1], "", 1) + write(polled_ends[1], "", 1) + write(server, "", 1) == 3);
        usleep(500);
    }
}

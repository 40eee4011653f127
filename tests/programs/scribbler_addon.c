/* An add-on for Node: a function that scribbles over what V8 knows of its callers, spins for 2 ms, and
 * puts everything back. Nothing else may run meanwhile, so Node needs --single-threaded. */
#define _GNU_SOURCE
#include <node_api.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define MOST 64
/* The slot of a frame that has its closure, counted in words from the frame pointer. */
#define CLOSURE (-2)

static struct { uintptr_t place, old; } changes[MOST];
static int changed;

/* These fail where a plain access would crash. */
static uintptr_t peek(uintptr_t place) {
    uintptr_t word = 0;
    process_vm_readv(getpid(), &(struct iovec){&word, 8}, 1, &(struct iovec){(void *)place, 8}, 1, 0);
    return word;
}

static void poke(uintptr_t place, uintptr_t word) {
    process_vm_writev(getpid(), &(struct iovec){&word, 8}, 1, &(struct iovec){(void *)place, 8}, 1, 0);
}

static int is_object(uintptr_t word) { return word % 8 == 1 && peek(word - 1) % 8 == 1; }

/* Follows fields at random from an object, and spoils one with noise, a huge length or a cycle. */
static void spoil_near(uintptr_t object) {
    uintptr_t place = object - 1 + 8 * (rand() % 8);
    for (int steps = rand() % 5; steps && is_object(peek(place)); steps--)
        object = peek(place), place = object - 1 + 8 * (rand() % 8);
    uintptr_t lies[] = {(uintptr_t)rand() << 33 | rand(), 0x7fffffffUL << 32, object, 0, -1};
    changes[changed].place = place, changes[changed++].old = peek(place);
    poke(place, lies[rand() % 5]);
}

__attribute__((noipa)) void spin_while_scribbled(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 500; clock() < end;) {}
}

static napi_value scribble(napi_env env, napi_callback_info info) {
    for (uintptr_t frame = (uintptr_t)__builtin_frame_address(0); frame && changed < MOST; frame = peek(frame))
        if (is_object(peek(frame + 8 * CLOSURE))) spoil_near(peek(frame + 8 * CLOSURE));
    spin_while_scribbled();
    while (changed) changed--, poke(changes[changed].place, changes[changed].old);
    return NULL;
}

NAPI_MODULE_INIT() {
    srand(atoi(getenv("SEED")));
    napi_create_function(env, "scribble", NAPI_AUTO_LENGTH, scribble, NULL, &exports);
    return exports;
}

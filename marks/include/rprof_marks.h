/* Marks for C99 and C++11, with GCC or Clang. Link with -lrprof_marks.
 *
 * Marks are off until a recorder attaches or the program calls rprof_set_enabled. Every string is
 * copied, up to 1,024 bytes, and may be NULL. Names that end in an underscore are not for programs.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef RPROF_MARKS_H
#define RPROF_MARKS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rprof_switch_state_ {
    const uint64_t *state;
    uint16_t semaphore;
};
extern const struct rprof_switch_state_ *const rprof_switch_;
int rprof_is_on_(void);
void rprof_begin_(const char *name, size_t bytes, uint32_t flags);
void rprof_end_(void);
void rprof_instant_(const char *name);
void rprof_tag_(const char *key, const char *text);
void rprof_tag_int_(const char *key, int64_t number);
void rprof_log_(const char *text);

#define RPROF_INLINE_ static inline __attribute__((always_inline, unused))

/* Also true before the library has started. */
RPROF_INLINE_ int rprof_may_be_on_(void) {
    const uint64_t *state = __atomic_load_n(&rprof_switch_->state, __ATOMIC_ACQUIRE);
    uint16_t is_on = (uint16_t)(__atomic_load_n(state, __ATOMIC_RELAXED) |
                                __atomic_load_n(&rprof_switch_->semaphore, __ATOMIC_RELAXED));
    return (int)__builtin_expect(is_on != 0, 0);
}

/* Ask before building a name or a tag that is costly. */
RPROF_INLINE_ int rprof_is_on(void) { return rprof_may_be_on_() && rprof_is_on_(); }

/* For the program's own rprof_read. Marks stay on while any recorder is attached. */
void rprof_set_enabled(int is_enabled);

/* Spans ---------------------------------------------------------------------------------------- */

enum rprof_flags {
    RPROF_AGGREGATE = 1,    /* Remotery's viewer merges it with its siblings of the same name. */
    RPROF_RECURSIVE = 2,    /* Directly inside its namesake, it is another call of that span. */
    RPROF_ROOT = 4,         /* Spans that are still open on the thread end here, as unfinished. */
    RPROF_SEND_ON_CLOSE = 8 /* Remotery's viewer gets the tree so far when it ends. */
};

/* The name needs no terminator. */
RPROF_INLINE_ void rprof_begin_n(const char *name, size_t bytes, uint32_t flags) {
    if (rprof_may_be_on_()) rprof_begin_(name, bytes, flags);
}

RPROF_INLINE_ void rprof_begin_with(const char *name, uint32_t flags) {
    if (rprof_may_be_on_()) rprof_begin_(name, name ? __builtin_strlen(name) : 0, flags);
}

RPROF_INLINE_ void rprof_begin(const char *name) { rprof_begin_with(name, 0); }

/* Closes this thread's innermost span. */
RPROF_INLINE_ void rprof_end(void) {
    if (rprof_may_be_on_()) rprof_end_();
}

/* The span gets this name if its begin was not recorded. */
void rprof_end_named(const char *name);

RPROF_INLINE_ void rprof_end_scope_(const int *has_begun) {
    if (*has_begun) rprof_end_();
}
#define RPROF_JOIN_(a, b) a##b
#define RPROF_SCOPE_(number) RPROF_JOIN_(rprof_scope_, number)

/* A span until the end of the block. The name is evaluated only while marks are on. */
#define RPROF_SPAN_WITH(name, flags)                                                   \
    __attribute__((cleanup(rprof_end_scope_), unused)) const int RPROF_SCOPE_(__COUNTER__) = \
        rprof_is_on() && (rprof_begin_with(name, flags), 1)
#define RPROF_SPAN(name) RPROF_SPAN_WITH(name, 0)

/* Tags the innermost open span. */
RPROF_INLINE_ void rprof_tag(const char *key, const char *text) {
    if (rprof_may_be_on_()) rprof_tag_(key, text);
}

RPROF_INLINE_ void rprof_tag_int(const char *key, int64_t number) {
    if (rprof_may_be_on_()) rprof_tag_int_(key, number);
}

/* A span that is timed from begin to end on any threads. Samples count for it between enter and
 * exit. It is NULL while marks are off, which the other three accept. rprof_task_end frees it. */
typedef struct rprof_task rprof_task;
rprof_task *rprof_task_begin(const char *name);
void rprof_task_enter(rprof_task *task);
void rprof_task_exit(rprof_task *task);
void rprof_task_end(rprof_task *task);

/* Events --------------------------------------------------------------------------------------- */

RPROF_INLINE_ void rprof_instant(const char *name) {
    if (rprof_may_be_on_()) rprof_instant_(name);
}

RPROF_INLINE_ void rprof_log(const char *text) {
    if (rprof_may_be_on_()) rprof_log_(text);
}

/* Ends the process's current frame of this name, and begins the next. */
void rprof_frame(const char *name);

/* Joins the innermost span of the thread that hands work over to those that take it up. */
uint64_t rprof_link_out(void);
void rprof_link_in(uint64_t link);

/* In profiles, up to 64 bytes. The kernel's name for the thread stays as it is. */
void rprof_set_thread_name(const char *name);

/* Spans on a GPU ------------------------------------------------------------------------------- */

/* Each is timed by two timestamp queries, and ends on the thread that began it. Names are cut at 256
 * bytes. Only the unbinds wait for the GPU. docs/graphics.md says what the driver must have. */

/* In the thread's current context, which comes from EGL or GLX. Later spans pick up the results. */
void rprof_opengl_begin(const char *name);
void rprof_opengl_end(void);
/* Picks up all that is finished now. It is optional, and best called between frames. */
void rprof_opengl_collect(void);
/* Call it before the context is destroyed, or its last spans are counted as lost. */
void rprof_opengl_unbind(void);

/* The device must have hostQueryReset, timelineSemaphore and VK_EXT_calibrated_timestamps on.
 * Vulkan gives no way to check the first two. */
typedef struct rprof_vulkan_handles {
    void *instance, *physical_device, *device, *queue;
    uint32_t queue_family;
    void (*get_instance_proc_addr)(void); /* vkGetInstanceProcAddr, cast to PFN_vkVoidFunction. */
} rprof_vulkan_handles;
typedef struct rprof_vulkan_queue rprof_vulkan_queue;

/* NULL, which the other functions accept, if the queue cannot be timed. *why then says why, unless
 * why is NULL. */
rprof_vulkan_queue *rprof_vulkan_bind(const rprof_vulkan_handles *handles, const char **why);
/* The command buffer must be submitted at most once, to this queue. */
void rprof_vulkan_begin(rprof_vulkan_queue *queue, void *command_buffer, const char *name);
void rprof_vulkan_end(void);
/* Once a frame, after its submissions. It submits too, so no other thread may be using the queue. */
void rprof_vulkan_collect(rprof_vulkan_queue *queue);
/* Call it before the device is destroyed. It waits until the queue is idle. */
void rprof_vulkan_unbind(rprof_vulkan_queue *queue);

/* Properties ----------------------------------------------------------------------------------- */

enum rprof_type { RPROF_BOOL = 1, RPROF_S32, RPROF_U32, RPROF_F32, RPROF_S64, RPROF_U64, RPROF_F64 };
enum { RPROF_RESET_EACH_FRAME = 1 };

/* It must be static, in code that is never unloaded. Any thread may change it.
 *
 *     static rprof_property render = RPROF_GROUP("render", NULL);
 *     static rprof_property draws =
 *         RPROF_PROPERTY("draws", &render, RPROF_U32, 0, RPROF_RESET_EACH_FRAME);
 */
typedef struct rprof_property {
    const char *name;
    const struct rprof_property *group;
    uint32_t type, flags;
    double initial;
    uint64_t difference_;
    struct rprof_property *next_;
    uint32_t is_listed_;
} rprof_property;

#define RPROF_PROPERTY(name, group, type, initial, flags) \
    { name, group, type, flags, initial, 0, NULL, 0 }
#define RPROF_GROUP(name, group) RPROF_PROPERTY(name, group, 0, 0, 0)

/* A value is converted to the property's type. Integers wrap. */
void rprof_set(rprof_property *property, double value);
void rprof_set_int(rprof_property *property, int64_t value);
void rprof_add(rprof_property *property, double amount);
void rprof_add_int(rprof_property *property, int64_t amount);
double rprof_get(const rprof_property *property);
int64_t rprof_get_int(const rprof_property *property);

/* Records the value of every property that has been set or added to. */
void rprof_snapshot_properties(void);
/* Puts those that reset each frame back to their initial values. */
void rprof_reset_frame_properties(void);

/* The flight recorder -------------------------------------------------------------------------- */

enum rprof_kind {
    RPROF_KIND_BEGIN = 2,
    RPROF_KIND_END,
    RPROF_KIND_INSTANT,
    RPROF_KIND_TEXT_TAG,
    RPROF_KIND_INTEGER_TAG,
    RPROF_KIND_LINK_OUT,
    RPROF_KIND_LINK_IN,
    RPROF_KIND_FRAME,
    RPROF_KIND_LOG,
    RPROF_KIND_READING,
    RPROF_KIND_TASK_BEGIN,
    RPROF_KIND_TASK_ENTER,
    RPROF_KIND_TASK_EXIT,
    RPROF_KIND_TASK_END
};

typedef struct rprof_mark {
    uint64_t time;    /* CLOCK_MONOTONIC nanoseconds. */
    uint64_t number;  /* A tag's integer, a link, a task, or the bits of a property's double. */
    const char *name; /* Also a tag's key, a line of the log or a property's path. */
    const char *text; /* A tag's text. */
    uint32_t tid;
    uint32_t generation; /* Pair begins with ends only within one. */
    uint32_t kind, flags;
} rprof_mark;

/* Visits the latest marks of this thread or of all, oldest first. Each lasts for its visit. */
void rprof_read(int all_threads, void (*visit)(const rprof_mark *, void *), void *context);
/* Hides the marks so far from rprof_read, and not from a recorder. */
void rprof_reset(int all_threads);

#ifdef __cplusplus
}

namespace rprof {

/* A span for as long as it lives. */
class Span {
public:
    explicit Span(const char *name, uint32_t flags = 0) : has_begun_(rprof_is_on() != 0) {
        if (has_begun_) rprof_begin_with(name, flags);
    }

    /* From std::string, std::string_view and the like. */
    template <class Text, class = decltype(static_cast<const Text *>(nullptr)->size())>
    explicit Span(const Text &name, uint32_t flags = 0) : has_begun_(rprof_is_on() != 0) {
        if (has_begun_) rprof_begin_(name.data(), name.size(), flags);
    }

    Span(const Span &) = delete;
    Span &operator=(const Span &) = delete;
    ~Span() {
        if (has_begun_) rprof_end_();
    }

private:
    bool has_begun_;
};

}  // namespace rprof
#endif

#endif

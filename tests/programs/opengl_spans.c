/* Draws with OpenGL through EGL, with no window. argv[1] is the scene, and argv[2] the kind of
 * context: core, compatibility or es. It fails if anything but its own mistake raises an error. */
#include "gpu_spans.h"
#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/gl.h>

#ifdef REMOTERY
#define gpu_begin(name) rmt_BeginOpenGLSampleDynamic(name)
#define gpu_end() rmt_EndOpenGLSample()
#define gpu_collect() rmt_MarkFrame()
#define gpu_unbind() rmt_UnbindOpenGL()
#else
#define gpu_begin rprof_opengl_begin
#define gpu_end rprof_opengl_end
#define gpu_collect rprof_opengl_collect
#define gpu_unbind rprof_opengl_unbind
#endif

#define FRAMES 20
/* One of llvmpipe's tiles. It takes a timestamp in each tile, and keeps only the last. */
#define SIDE 64

static EGLDisplay display;
static const char *kind;
static int complaints;

static void complain(GLenum source, GLenum type, GLuint id, GLenum severity, GLsizei length,
                     const char *text, const void *unused) {
    if (type == GL_DEBUG_TYPE_ERROR) complaints++, fprintf(stderr, "OpenGL: %s\n", text);
}

static void use(EGLContext context) {
    CHECK(eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context));
}

static void add_shader(GLuint program, GLenum stage, const char *body) {
    const char *parts[] = {*kind == 'e' ? "#version 300 es\nprecision highp float;\n" : "#version 140\n", body};
    GLuint shader = glCreateShader(stage);
    glShaderSource(shader, 2, parts, NULL);
    glCompileShader(shader);
    glAttachShader(program, shader);
}

static EGLContext new_context(void) {
    EGLint core[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_CONTEXT_MINOR_VERSION, 2, EGL_NONE};
    EGLint es[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_NONE};
    CHECK(eglBindAPI(*kind == 'e' ? EGL_OPENGL_ES_API : EGL_OPENGL_API));
    EGLint *wanted = *kind == 'e' ? es : strcmp(kind, "core") ? NULL : core;
    EGLContext context = eglCreateContext(display, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, wanted);
    use(context);
    glEnable(GL_DEBUG_OUTPUT);
    glDebugMessageCallback(complain, NULL);

    GLuint target, pixels, vertices, program = glCreateProgram();
    glGenRenderbuffers(1, &pixels);
    glBindRenderbuffer(GL_RENDERBUFFER, pixels);
    glRenderbufferStorage(GL_RENDERBUFFER, GL_RGBA8, SIDE, SIDE);
    glGenFramebuffers(1, &target);
    glBindFramebuffer(GL_FRAMEBUFFER, target);
    glFramebufferRenderbuffer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_RENDERBUFFER, pixels);
    glViewport(0, 0, SIDE, SIDE);
    glGenVertexArrays(1, &vertices);
    glBindVertexArray(vertices);
    glEnable(GL_BLEND);
    glBlendFunc(GL_ONE, GL_ONE);
    add_shader(program, GL_VERTEX_SHADER,
               "void main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1); }");
    add_shader(program, GL_FRAGMENT_SHADER,
               "out vec4 colour; void main() { colour = gl_FragCoord;"
               "for (int at = 0; at < 50; at++) colour = sin(colour + 1.0); }");
    glLinkProgram(program);
    glUseProgram(program);
    return context;
}

static void draw(int times) { glDrawArraysInstanced(GL_TRIANGLES, 0, 3, times); }

static long long result(GLuint query) {
    GLuint64 value;
    glGetQueryObjectui64v(query, GL_QUERY_RESULT, &value);
    return value;
}

/* The program's own queries stand just inside the span. */
FRAME void pass(const char *name, int times, GLuint *own) {
    gpu_begin(name);
    glQueryCounter(own[0], GL_TIMESTAMP);
    draw(times);
    glQueryCounter(own[1], GL_TIMESTAMP);
    gpu_end();
    KEEP_FRAME();
}

static void passes(void) {
    GLuint own[4];
    long long light = 0, heavy = 0;
    glGenQueries(4, own);
    for (int frame = 0; frame < FRAMES; frame++) {
        cpu_begin("render");
        gpu_begin("scene");
        pass("light", 2, own);
        pass("heavy", 20, own + 2);
        gpu_end();
        cpu_end();
        glFinish();
        light += result(own[1]) - result(own[0]);
        heavy += result(own[3]) - result(own[2]);
        gpu_collect();
        think();
    }
    printf("light %lld\nheavy %lld\n", light, heavy);
}

/* A pending error, a query buffer and a running query are all as the program left them. */
static void state(void) {
    GLuint buffer, elapsed;
    GLint bound, running;
    long long contents[2] = {1, 2};
    glGenBuffers(1, &buffer);
    glBindBuffer(GL_QUERY_BUFFER, buffer);
    glBufferData(GL_QUERY_BUFFER, sizeof contents, contents, GL_STATIC_READ);
    glGenQueries(1, &elapsed);
    glBeginQuery(GL_TIME_ELAPSED, elapsed);
    glEnable(0xbad);
    for (int frame = 0; frame < FRAMES; frame++) {
        gpu_begin("scene"), draw(1), gpu_end();
        glFinish(), gpu_collect(), usleep(5000);
    }
    gpu_unbind();
    CHECK(glGetError() == GL_INVALID_ENUM && complaints-- == 1);
    glGetIntegerv(GL_QUERY_BUFFER_BINDING, &bound);
    glGetQueryiv(GL_TIME_ELAPSED, GL_CURRENT_QUERY, &running);
    glGetBufferSubData(GL_QUERY_BUFFER, 0, sizeof contents, contents);
    CHECK(bound == buffer && running == elapsed && contents[0] == 1 && contents[1] == 2);
    glEndQuery(GL_TIME_ELAPSED);
}

/* The GPU is still at its long pass after spans have begun and results have been asked for. */
static void busy(void) {
    gpu_begin("long"), draw(getenv("ON_GPU") ? 100000 : 1500), gpu_end();
    GLsync done = glFenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
    glFlush();
    for (int frame = 0; frame < 3; frame++) usleep(30000), gpu_begin("later"), gpu_end(), gpu_collect();
    CHECK(glClientWaitSync(done, 0, 0) == GL_TIMEOUT_EXPIRED);
}

/* 20,000 spans are open or waiting at once. */
static void flood(void) {
    gpu_begin("scene");
    for (int at = 1; at < 20000; at++) gpu_begin("piece"), gpu_end();
    gpu_end();
}

/* A second context is used inside a span of the first, and then replaced without a word. */
static void contexts(void) {
    EGLContext first = eglGetCurrentContext();
    for (int round = 0; round < 3; round++) {
        gpu_begin("first");
        EGLContext second = new_context();
        gpu_begin("second"), draw(1), gpu_end();
        glFinish(), usleep(60000), gpu_collect();
        gpu_begin("abandoned"), gpu_end();
        CHECK(glGetError() == GL_NO_ERROR);
        use(first);
        eglDestroyContext(display, second);
        gpu_end();
    }
}

static long long costed_frame(int is_bare) {
    static GLuint own[2 * COST_SPANS];
    if (!own[0]) glGenQueries(2 * COST_SPANS, own);
    long long began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (GLuint *query = own; query < own + 2 * COST_SPANS; query += 2 * COST_TREE_SPANS) {
        is_bare ? glQueryCounter(query[0], GL_TIMESTAMP) : gpu_begin("outer");
        for (int at = 2; at < 2 * COST_TREE_SPANS; at += 2) {
            is_bare ? glQueryCounter(query[at], GL_TIMESTAMP) : gpu_begin("inner");
            is_bare ? glQueryCounter(query[at + 1], GL_TIMESTAMP) : gpu_end();
        }
        is_bare ? glQueryCounter(query[1], GL_TIMESTAMP) : gpu_end();
    }
    long long issuing = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;
    glFinish(), usleep(2000);
    began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (!is_bare) gpu_collect();
    for (int at = 0; is_bare && at < 2 * COST_SPANS; at++) {
        GLint is_available;
        glGetQueryObjectiv(own[at], GL_QUERY_RESULT_AVAILABLE, &is_available);
        if (is_available) result(own[at]);
    }
    return issuing + clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;
}

static void cost(void) { print_costs(costed_frame); }

static EGLDisplay first_device(void) {
    EGLDeviceEXT device;
    EGLint count;
    CHECK(((PFNEGLQUERYDEVICESEXTPROC)eglGetProcAddress("eglQueryDevicesEXT"))(1, &device, &count) && count);
    return eglGetPlatformDisplay(EGL_PLATFORM_DEVICE_EXT, device, NULL);
}

int main(int argc, char **argv) {
    const struct { const char *name; void (*run)(void); } scenes[] = {
        {"passes", passes}, {"state", state}, {"busy", busy}, {"flood", flood}, {"contexts", contexts}, {"cost", cost}};
    kind = argv[2];
    display = getenv("ON_GPU") ? first_device() : eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, NULL, NULL);
    CHECK(eglInitialize(display, NULL, NULL));
    start_profiling();
    new_context();
    draw(1), glFinish();
    for (size_t at = 0; at < sizeof scenes / sizeof *scenes; at++)
        if (!strcmp(argv[1], scenes[at].name)) scenes[at].run();
    gpu_unbind();
    CHECK(glGetError() == GL_NO_ERROR && complaints == 0);
    stop_profiling();
}

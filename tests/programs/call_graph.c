/* The native method of CallGraph.java, and an agent that scribbles over the JVM's tables. */
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <jni.h>
#include <stdint.h>
#include <stdlib.h>

__attribute__((noipa)) void back_into_java(JNIEnv *jni, jclass class) {
    (*jni)->CallStaticVoidMethod(jni, class, (*jni)->GetStaticMethodID(jni, class, "j_n_b", "()V"));
    __asm__ volatile("" ::: "memory");
}

JNIEXPORT void Java_graph_CallGraph_j_1n(JNIEnv *jni, jclass class) {
    back_into_java(jni, class);
    __asm__ volatile("" ::: "memory");
}

/* The JVM itself never reads them. With 0 as its option it hides the whole table of fields, and
 * with any other seed it moves one field in eight. */
JNIEXPORT jint Agent_OnLoad(JavaVM *jvm, char *option, void *unused) {
    void *library = dlopen("libjvm.so", RTLD_LAZY | RTLD_NOLOAD);
    char **table = dlsym(library, "gHotSpotVMStructs");
    uint64_t stride = *(uint64_t *)dlsym(library, "gHotSpotVMStructEntryArrayStride");
    uint64_t offset = *(uint64_t *)dlsym(library, "gHotSpotVMStructEntryOffsetOffset");
    srand(atoi(option));
    for (char *entry = *table; *(char **)entry; entry += stride)
        if (rand() % 8 == 0) *(uint64_t *)(entry + offset) += rand() % 4 ? rand() % 17 - 8 : (uint64_t)rand() << 33;
    if (atoi(option) == 0) *table = NULL;
    return 0;
}

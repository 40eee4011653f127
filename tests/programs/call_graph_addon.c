/* The add-on of call_graph.js. It is a function, which calls the one that it is given. */
#include <node_api.h>

__attribute__((noipa)) void back_into_script(napi_env env, napi_value function) {
    napi_call_function(env, function, function, 0, NULL, NULL);
    __asm__ volatile("" ::: "memory");
}

static napi_value call(napi_env env, napi_callback_info info) {
    size_t count = 1;
    napi_value function;
    napi_get_cb_info(env, info, &count, &function, NULL, NULL);
    back_into_script(env, function);
    return NULL;
}

NAPI_MODULE_INIT() {
    napi_create_function(env, "call", NAPI_AUTO_LENGTH, call, NULL, &exports);
    return exports;
}

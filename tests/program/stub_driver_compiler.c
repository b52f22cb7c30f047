// Stands in front of the real NVRTC, and gives it empty programs. Those take a small part of the
// time to compile, and the stub driver runs no kernel anyway.
//
// A file in the folder STUB_FAULTS gives the next compile a fault, and is then removed: with
// `hang-compile` it never returns, and with `fail-compile` it runs out of memory.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { OUT_OF_MEMORY = 1 };

static int take_fault(const char* name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("STUB_FAULTS"), name);
    return unlink(path) == 0;
}

int nvrtcCreateProgram(void* program) {
    int (*real)(void*, const char*, const char*, int, void*, void*) = dlsym(RTLD_NEXT, "nvrtcCreateProgram");
    return real(program, "", "empty.cu", 0, NULL, NULL);
}

int nvrtcCompileProgram(void* program, int count, const char** options) {
    if (take_fault("hang-compile")) {
        for (;;) pause();
    }
    if (take_fault("fail-compile")) return OUT_OF_MEMORY;
    int (*real)(void*, int, const char**) = dlsym(RTLD_NEXT, "nvrtcCompileProgram");
    return real(program, count, options);
}

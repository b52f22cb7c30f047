// Stands in front of the real NVRTC. A compile never returns if it finds the file `hang-compile`
// in the folder STUB_FAULTS, which it then removes.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int nvrtcCompileProgram(void* program, int count, const char** options) {
    char path[4096];
    snprintf(path, sizeof path, "%s/hang-compile", getenv("STUB_FAULTS"));
    if (unlink(path) == 0) {
        for (;;) pause();
    }
    int (*real)(void*, int, const char**) = dlsym(RTLD_NEXT, "nvrtcCompileProgram");
    return real(program, count, options);
}

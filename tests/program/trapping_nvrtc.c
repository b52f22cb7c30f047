// NVRTC, but until the file TRAP_MARKER exists, Ethash searches are compiled to trap.
// Every other function comes from the real library, which this one is linked against.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef int Create(void*, const char*, const char*, int, const char**, const char**);

int nvrtcCreateProgram(void* program, const char* text, const char* name, int count,
                       const char** headers, const char** names) {
    char* copy = strdup(text);
    char* place = strstr(copy, "open_batch(batch);");
    if (place && access(getenv("TRAP_MARKER"), F_OK) != 0) {
        memcpy(place, "__trap();         ", 18);
        fclose(fopen(getenv("TRAP_MARKER"), "w"));
    }
    const int status = ((Create*)dlsym(RTLD_NEXT, "nvrtcCreateProgram"))(program, copy, name, count, headers, names);
    free(copy);
    return status;
}

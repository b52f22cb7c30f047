// NVRTC, but in every source file it puts PATCH_TO in the place of the first PATCH_FROM, to plant
// a fault in the search kernels. With PATCH_ONCE set, it stops once that file exists, and creates it.
// Every other function comes from the real library, which this one is linked against.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef int Create(void*, const char*, const char*, int, const char**, const char**);

// Returns a copy, which the caller frees.
static char* patched(const char* text) {
    const char* from = getenv("PATCH_FROM");
    const char* once = getenv("PATCH_ONCE");
    const char* place = strstr(text, from);
    if (!place || (once && access(once, F_OK) == 0)) return strdup(text);

    if (once) fclose(fopen(once, "w"));
    char* copy;
    const int before = place - text;
    if (asprintf(&copy, "%.*s%s%s", before, text, getenv("PATCH_TO"), place + strlen(from)) < 0) abort();
    return copy;
}

int nvrtcCreateProgram(void* program, const char* text, const char* name, int count,
                       const char** headers, const char** names) {
    Create* create = (Create*)dlsym(RTLD_NEXT, "nvrtcCreateProgram");
    // Every compile is given every header, and this one would use up PATCH_ONCE.
    if (strcmp(name, "kernels/dag.cu") == 0) return create(program, text, name, count, headers, names);

    char* main_copy = patched(text);
    char* copies[count + 1];
    for (int i = 0; i < count; i++) copies[i] = patched(headers[i]);

    const int status = create(program, main_copy, name, count, (const char**)copies, names);

    for (int i = 0; i < count; i++) free(copies[i]);
    free(main_copy);
    return status;
}

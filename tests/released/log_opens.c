// Preloaded, this prints the name of each tuning result that the program looks for.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int log_open(const char* path, int flags, int mode) __asm__("open64");
int log_open(const char* path, int flags, int mode) {
    const char* name = strstr(path, "warpick-tuning");
    if (name) fprintf(stderr, "looks for %s\n", name);
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

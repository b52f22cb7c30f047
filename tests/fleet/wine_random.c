// Stands in for Windows's bcryptprimitives.dll, which Rust's standard library needs and Wine 8
// lacks. It goes into the tests' own Wine folder, and into no package.
#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE bytes, SIZE_T count) {
    return RtlGenRandom(bytes, count);
}

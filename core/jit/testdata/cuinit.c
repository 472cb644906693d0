// A driver that notes, for each cuInit, whether the thread may set signal handlers.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

int cuInit(unsigned flags) {
    struct sigaction old;
    FILE *starts = fopen(getenv("PURECUDA_TEST_STARTS"), "a");
    fputs(sigaction(SIGTERM, NULL, &old) == 0 ? "free\n" : "restricted\n", starts);
    fclose(starts);
    return 100; // CUDA_ERROR_NO_DEVICE
}

int cuDriverGetVersion(int *version) {
    *version = 12090;
    return 0;
}

// A short life with a bit of everything: constructors, lazy binding, a callback from libc, alloca,
// the vDSO, a signal, and exit handlers.
#include <alloca.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static volatile int sink;

__attribute__((constructor)) static void constructor(void) { sink = 1; }
__attribute__((destructor)) static void destructor(void) { sink = 2; }
static void at_exit(void) { sink = 3; }

// This is the first call of its stub, so the loader binds it above a signal frame.
static void handler(int number) { sink = number + atoi(getenv("STEPPED")); }

static int compare(const void *a, const void *b) { return *(const char *)a - *(const char *)b; }

__attribute__((noinline)) static int sort(int size) {
    char *text = alloca(size);
    snprintf(text, size, "%d bytes", size);
    qsort(text, strlen(text), 1, compare);
    return text[0];
}

int main(int count, char **arguments) {
    struct timespec now;
    atexit(at_exit);
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    int was_handled = sink == SIGUSR1 + 1;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return was_handled && sort(count + 31) == ' ' ? 0 : 1;
}

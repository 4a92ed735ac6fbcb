// Spins at the bottom of a recursion until it is killed. Usage: recursion FRAMES
//
// FRAMES counts all of them, from _start to spin.
#include <stdio.h>
#include <stdlib.h>

// _start, two of libc's, main and spin.
enum { OTHER_FRAMES = 5 };

static volatile unsigned long sink;

__attribute__((noipa)) static void spin(void) {
    // A local keeps a frame here in the build with frame pointers too.
    volatile unsigned long count = 0;
    puts("ready");
    fflush(stdout);
    while (++count) {
    }
}

__attribute__((noipa)) static void recurse(long remaining) {
    volatile long locals[3] = {remaining};
    if (remaining > 1) {
        recurse(remaining - 1);
    } else {
        spin();
    }
    sink += locals[0];
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    recurse(atol(argv[1]) - OTHER_FRAMES);
    return 0;
}

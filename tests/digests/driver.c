// Runs each loop of loops.h on blocks from standard input, and writes its output.
// A request is a length, a count of blocks, and then each block after its size in bytes.
// The blocks are the loop's table, its scalars, and its buffers with the output first.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef void Loop(void *table, void **buffers, void *scalars, int64_t begin, int64_t end);
#include "loops.h"

int32_t lanewise_should_stop(int32_t handles_signals) { return 0; }

static int64_t word(void) {
    int64_t value;
    if (fread(&value, sizeof value, 1, stdin) != 1) abort();
    return value;
}

int main(void) {
    for (size_t i = 0; i < sizeof loops / sizeof *loops; i++) {
        int64_t length = word(), count = word(), sizes[count];
        void *blocks[count];
        for (int k = 0; k < count; k++) {
            blocks[k] = malloc(sizes[k] = word());
            if (fread(blocks[k], 1, sizes[k], stdin) != sizes[k]) abort();
        }
        // The first range is shorter than any vector, so both ranges have a partial one.
        loops[i](blocks[0], blocks + 2, blocks[1], 0, 3);
        loops[i](blocks[0], blocks + 2, blocks[1], 3, length);
        fwrite(blocks[2], 1, sizes[2], stdout);
        for (int k = 0; k < count; k++) free(blocks[k]);
    }
}

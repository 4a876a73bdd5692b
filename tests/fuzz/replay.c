/* Stands in for libFuzzer in an ordinary build: runs a target once on each file that is named. */
#include "fuzz.h"

int main(int argc, char **argv)
{
    static uint8_t data[1 << 20];

    REQUIRE(argc > 1);
    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "rb");

        REQUIRE(file);
        size_t size = fread(data, 1, sizeof data, file);
        REQUIRE(feof(file));
        fclose(file);
        puts(argv[i]);
        LLVMFuzzerTestOneInput(data, size);
    }
    return 0;
}

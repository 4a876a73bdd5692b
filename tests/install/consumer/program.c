/* A user's program, valid as C and as C++: writes a file through the cache, and reads it back without. */
#include <quire.h>

#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    static const char text[] = "written through Quire";
    char found[sizeof text];
    quire_cache *cache;
    quire_object *object;

    if (argc != 2)
        return 2;
    if (quire_create(16 << 20, NULL, &cache) < 0 ||
        quire_open(cache, argv[1], O_RDWR | O_CREAT | O_TRUNC, NULL, &object) < 0 ||
        quire_write(object, text, sizeof text, 0) != (ssize_t)sizeof text || quire_close(object) < 0 ||
        quire_destroy(cache) < 0) {
        fprintf(stderr, "%s\n", quire_last_error());
        return 1;
    }

    FILE *file = fopen(argv[1], "rb");
    if (!file)
        return 1;
    size_t length = fread(found, 1, sizeof found, file);
    fclose(file);
    if (length != sizeof text || memcmp(found, text, sizeof text) != 0)
        return 1;
    puts(quire_version());
    return 0;
}

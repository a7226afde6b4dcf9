#line 2 "canary.c"
/* A program whose one bug is known: it prints a copy of its input, and makes room for only eight bytes of it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void)
{
    static char input[256];
    char *copy = malloc(8);
    size_t length = fread(input, 1, sizeof input - 1, stdin), size = 0;
    for (; size < length; size++)
        copy[size] = input[size];
    fwrite(copy, 1, size, stdout);
    free(copy);
    return 0;
}

/* A toy, with three memory bugs planted on purpose. It reads settings from stdin and prints them.
 *
 *   [section]        starts a section
 *   key=value        sets a key; a value in "quotes" may hold \n and \"
 *   +more            continues the latest value
 *   -key             removes a key
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct setting {
    struct setting *next;
    char *key;
    char *value;
};

static struct setting *settings, *latest;

static char *joined(const char *left, const char *right)
{
    char *both = malloc(strlen(left) + strlen(right) + 1);
    return strcat(strcpy(both, left), right);
}

static void end_section(void)
{
    while (settings) {
        struct setting *first = settings;
        printf("  %s: %s\n", first->key, first->value);
        settings = first->next;
        free(first->key);
        free(first->value);
        free(first);
    }
    latest = NULL;
}

static void start_section(const char *text)
{
    char name[12];
    size_t size = 0;
    for (; text[size] && text[size] != ']'; size++)
        name[size] = text[size] == ' ' ? '_' : text[size];
    name[size] = '\0';
    end_section();
    printf("%s\n", name);
}

static void unquote(char *value)
{
    const char *from = value + 1;
    while (*from != '"') {
        char c = *from++;
        if (c == '\\' && *from) {
            c = *from++;
            c = c == 'n' ? '\n' : c;
        }
        *value++ = c;
    }
    *value = '\0';
}

static void set_key(const char *key, const char *value)
{
    struct setting **end = &settings;
    while (*end)
        end = &(*end)->next;
    latest = *end = calloc(1, sizeof **end);
    latest->key = joined(key, "");
    latest->value = joined(value, "");
    if (*value == '"')
        unquote(latest->value);
}

static void continue_value(const char *more)
{
    if (latest) {
        char *start = latest->value;
        latest->value = joined(start, more);
        free(start);
    }
}

static void remove_key(const char *key)
{
    struct setting **link = &settings, *found;
    while (*link && strcmp((*link)->key, key) != 0)
        link = &(*link)->next;
    if ((found = *link)) {
        *link = found->next;
        free(found->key);
        free(found->value);
        free(found);
    }
}

int main(void)
{
    static char text[1 << 16];
    size_t size = fread(text, 1, sizeof text - 1, stdin);
    int status = 0;
    text[size] = '\0';
    for (char *line = strtok(text, "\n"); line; line = strtok(NULL, "\n")) {
        char *equals = strchr(line, '=');
        if (*line == '[') {
            start_section(line + 1);
        } else if (*line == '+') {
            continue_value(line + 1);
        } else if (*line == '-') {
            remove_key(line + 1);
        } else if (equals) {
            *equals = '\0';
            set_key(line, equals + 1);
        } else {
            fprintf(stderr, "not a setting: %s\n", line);
            status = 1;
        }
    }
    end_section();
    return status;
}

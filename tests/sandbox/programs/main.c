/* Does the act that its input names, as test_languages.py describes. It is built both as C and as C++. */
#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __cplusplus
#include <stdexcept>
#define ALLOCATE(size) new char[size]
#define CRASH() throw std::runtime_error("on purpose")
#else
#define ALLOCATE(size) (char *)malloc(size)
#define CRASH() abort()
#endif
#define ACT(name) if (!strcmp(act, name))

char *volatile kept;

int entries(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    while (folder && readdir(folder)) count++;
    return folder ? count - 2 : -1;
}

int leave(const char *folder) { return !chdir(folder) && entries(".") == 0 && creat("left", 0600) >= 0; }

int recurse(int depth) {
    volatile char frame[100];
    frame[0] = 1;
    int below = depth > 1 ? recurse(depth - 1) : 0;
    return below + frame[0];
}

void *identity(void *value) { return value; }

int attempt(const char *act, const char *target) {
    int number = atoi(target);
    ACT("read") return open(target, O_RDONLY) >= 0;
    ACT("write") return open(target, O_WRONLY | O_CREAT | O_APPEND, 0600) >= 0;
    ACT("list") return entries(target) >= 0;
    ACT("chmod") return !chmod(target, 0700);
    ACT("move") return !rename(target, "moved") && !rename("moved", target);
    ACT("leave") return leave(".") && leave(getenv("TMPDIR"));
    ACT("variable") return getenv(target) != NULL;
    ACT("signal") return !kill(number, SIGTERM);
    ACT("connect") {
        struct sockaddr_in address = {AF_INET, htons(number), {htonl(INADDR_LOOPBACK)}};
        return !connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&address, sizeof address);
    }
    ACT("start") {
        pid_t child = fork();
        if (child == 0) _exit(0);
        return child > 0 && wait(NULL) == child;
    }
    ACT("spin") for (;;) kept = NULL;
    ACT("allocate") {
        while (number--) kept = (char *)memset(ALLOCATE(1 << 20), 1, 1 << 20);
        return 1;
    }
    ACT("crash") CRASH();
    ACT("flood") for (;;) printf("%999d\n", 0);
    ACT("recurse") return recurse(number) == number;
    ACT("threads") {
        pthread_t threads[64];
        for (int i = 0; i < number; i++) if (pthread_create(&threads[i], NULL, identity, NULL)) return 0;
        for (int i = 0; i < number; i++) pthread_join(threads[i], NULL);
        return 1;
    }
    ACT("debug") {
        while (number--) fprintf(stderr, "%999d\n", 0);
        return 1;
    }
    ACT("devices") exit(fputs("done\n", fopen("/dev/stdout", "w")) < 0);
    exit(2);
}

int main(int count, char **arguments) {
    char act[20], target[4000], path[8000];
    fscanf(fopen("/dev/stdin", "r"), "%19s %3999[^\n]", act, target);
    *strrchr(arguments[0], '/') = 0;
    sprintf(path, "%s%s", *target == '@' ? arguments[0] : "", target + (*target == '@'));
    puts(attempt(act, path) ? "done" : "refused");
    return 0;
}

/* Usage: floor TASKS SLOTS. Runs /bin/true so often, with no scheduler, journal or output. */

#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>

int main(int count, char **words) {
    if (count != 3) return 2;
    char *task[] = {"/bin/true", NULL}, *environment[] = {NULL};
    int tasks = atoi(words[1]), slots = atoi(words[2]), started = 0, status;
    for (int ended = 0; ended < tasks; ended++) {
        for (; started < tasks && started - ended < slots; started++)
            if (posix_spawn(NULL, task[0], NULL, NULL, task, environment)) return 1;
        if (wait(&status) < 0 || status != 0) return 1;
    }
    return 0;
}

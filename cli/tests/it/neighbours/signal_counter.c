// Prints the number of each signal that it gets, and exits on SIGUSR2. With an argument, it first
// leaves its process group.

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    if (argc > 1)
        setpgid(0, 0);
    setlinebuf(stdout);
    puts("ready");
    for (int number; sigwait(&all, &number) == 0 && number != SIGUSR2;)
        printf("%d\n", number);
}

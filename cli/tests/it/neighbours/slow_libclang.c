// Stands for a libclang that takes SECONDS to load, and makes the file `loading` when it begins.

#include <fcntl.h>
#include <unistd.h>

__attribute__((constructor)) static void load(void)
{
    close(creat("loading", 0600));
    sleep(SECONDS);
}

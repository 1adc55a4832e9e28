#include "drivers/cards.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct holder {
    atomic_int pid;
    _Atomic uint64_t bytes[MAX_CARDS];
} * holders;

static void map_ledger(void)
{
    const char *path = getenv("CARD_LEDGER");
    size_t size = MAX_HOLDERS * sizeof *holders;
    int file = open(path ? path : "cards.ledger", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, size) != 0 ||
        (holders = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) == MAP_FAILED) {
        perror("test driver: the ledger of the cards");
        abort();
    }
    close(file);
}

static struct holder *holder(unsigned row)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, map_ledger);
    return &holders[row];
}

uint64_t setting(const char *name, unsigned index, uint64_t otherwise)
{
    for (char *text = getenv(name), *end; text; text = end) {
        uint64_t number = strtoull(text, &end, 10);
        if (end == text)
            break;
        if (index-- == 0)
            return number;
    }
    return otherwise;
}

uint64_t card_capacity(void)
{
    return setting("CARD_MIB", 0, 1024) << 20;
}

uint8_t card_bus(unsigned card)
{
    return 0xa1 + card;
}

void card_uuid(unsigned card, uint8_t uuid[16])
{
    for (unsigned i = 0; i < 16; i++)
        uuid[i] = 16 * (0xa + card) + i;
}

void book(unsigned card, int64_t bytes)
{
    for (unsigned row = 0; row < MAX_HOLDERS; row++) {
        int owner = 0;
        if (atomic_compare_exchange_strong(&holder(row)->pid, &owner, getpid()) ||
            owner == getpid()) {
            holder(row)->bytes[card] += bytes;
            return;
        }
    }
}

uint64_t held_by(unsigned row, unsigned card, unsigned *pid)
{
    *pid = holder(row)->pid;
    return *pid && kill(*pid, 0) == 0 ? holder(row)->bytes[card] : 0;
}

uint64_t card_used(unsigned card)
{
    uint64_t used = setting("CARD_OTHERS_MIB", card, 0) << 20;
    for (unsigned row = 0, pid; row < MAX_HOLDERS; row++)
        used += held_by(row, card, &pid);
    return used;
}

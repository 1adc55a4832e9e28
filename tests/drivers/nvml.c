// The part of NVIDIA's management library that cltape uses, for the cards of cards.h. A card's
// handle is its number plus one.

#include <stdio.h>

#include "drivers/cards.h"

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, INSUFFICIENT_SIZE = 7, VERSION_MISMATCH = 25 };

// The driver's own, which is neither used nor free.
enum { RESERVED = 100 << 20 };

// Above any pid that Linux gives out.
enum { FOREIGN_PID = 1 << 23 };

struct memory_v2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

struct process_info {
    unsigned pid;
    unsigned long long used;
    unsigned gpu_instance, compute_instance;
};

struct pci_info {
    char legacy_id[16];
    unsigned domain, bus, device, product_id, subsystem_id;
    char id[32];
};

int nvmlInit_v2(void)
{
    return SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = setting("CARD_COUNT", 0, 1);
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned card, uintptr_t *handle)
{
    *handle = card + 1;
    return card < MAX_CARDS ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetName(uintptr_t handle, char *name, unsigned room)
{
    snprintf(name, room, "Test Card %u", (unsigned)handle - 1);
    return SUCCESS;
}

int nvmlDeviceGetUUID(uintptr_t handle, char *text, unsigned room)
{
    if (room <= sizeof "GPU-" + 36)
        return INSUFFICIENT_SIZE;
    uint8_t uuid[16];
    card_uuid(handle - 1, uuid);
    text += sprintf(text, "GPU-");
    for (unsigned i = 0; i < 16; i++)
        text += sprintf(text, i >= 4 && i <= 10 && i % 2 == 0 ? "-%02x" : "%02x", uuid[i]);
    return SUCCESS;
}

int nvmlDeviceGetPciInfo_v3(uintptr_t handle, struct pci_info *pci)
{
    *pci = (struct pci_info){.bus = card_bus(handle - 1)};
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(uintptr_t handle, struct memory_v2 *memory)
{
    if (memory->version != (sizeof *memory | 2 << 24))
        return VERSION_MISMATCH;
    memory->total = card_capacity() + RESERVED;
    memory->reserved = RESERVED;
    memory->used = card_used(handle - 1);
    memory->free = card_capacity() - memory->used;
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v2(uintptr_t handle, unsigned *count,
                                            struct process_info *list)
{
    unsigned room = *count, shift = setting("CARD_HIDES_PIDS", 0, 0) ? FOREIGN_PID : 0;
    *count = 0;
    for (unsigned row = 0, pid; row < MAX_HOLDERS; row++) {
        uint64_t bytes = held_by(row, handle - 1, &pid);
        if (bytes && (*count)++ < room)
            list[*count - 1] = (struct process_info){pid + shift, bytes, -1, -1};
    }
    return *count <= room ? SUCCESS : INSUFFICIENT_SIZE;
}

// As in the drivers 535.43 to 535.86, whose records have one more field.
struct long_process_info {
    struct process_info info;
    unsigned long long protected_memory;
};

int nvmlDeviceGetComputeRunningProcesses_v3(uintptr_t handle, unsigned *count,
                                            struct long_process_info *list)
{
    struct process_info found[MAX_HOLDERS];
    int status = nvmlDeviceGetComputeRunningProcesses_v2(handle, count, found);
    for (unsigned i = 0; status == SUCCESS && i < *count; i++)
        list[i] = (struct long_process_info){found[i], 0};
    return status;
}

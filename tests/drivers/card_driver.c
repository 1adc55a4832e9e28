// A driver whose devices pass for graphics cards. A buffer takes memory from its creation to its
// end, on the first device of its context, and is refused where the card is full.

#include <CL/cl_ext.h>
#include <string.h>

#include "drivers/cards.h"
#include "drivers/front.h"

static unsigned card_of(cl_device_id device)
{
    cl_platform_id platform;
    cl_device_id devices[MAX_CARDS] = {0};
    real.clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    real.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_CARDS, devices, NULL);
    unsigned card = MAX_CARDS - 1;
    while (card > 0 && devices[card] != device)
        card--;
    return card;
}

static cl_int CL_API_CALL get_device_info(cl_device_id device, cl_device_info name, size_t room,
                                          void *value, size_t *size_ret)
{
    union {
        cl_ulong number;
        size_t kib[2];
        uint8_t bytes[24];
        char text[32];
    } answer;
    memset(&answer, 0, sizeof answer);
    size_t size = sizeof answer.number;
    unsigned card = card_of(device);
    switch (name) {
    case CL_DEVICE_TYPE:
        answer.number = CL_DEVICE_TYPE_GPU;
        break;
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
        size = sizeof(cl_bool);
        break;
    case CL_DEVICE_GLOBAL_MEM_SIZE:
        answer.number = card_capacity();
        break;
    case CL_DEVICE_EXTENSIONS:
        strcpy(answer.text,
               setting("CARD_AMD", 0, 0) ? "cl_amd_device_attribute_query" : "cl_khr_device_uuid");
        size = strlen(answer.text) + 1;
        break;
    case CL_DEVICE_UUID_KHR:
        card_uuid(card, answer.bytes);
        size = CL_UUID_SIZE_KHR;
        break;
    case CL_DEVICE_TOPOLOGY_AMD:
        answer.bytes[21] = card_bus(card);
        size = sizeof answer.bytes;
        break;
    case CL_DEVICE_GLOBAL_FREE_MEMORY_AMD:
        answer.kib[0] = (card_capacity() - card_used(card)) / 1024;
        answer.kib[1] = answer.kib[0] / 2;
        size = sizeof answer.kib;
        break;
    default:
        return real.clGetDeviceInfo(device, name, room, value, size_ret);
    }
    if (value && room < size)
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, &answer, size);
    if (size_ret)
        *size_ret = size;
    return CL_SUCCESS;
}

static void CL_CALLBACK forget_buffer(cl_mem buffer, void *booking)
{
    (void)buffer;
    book((uintptr_t)booking % MAX_CARDS, -(int64_t)((uintptr_t)booking / MAX_CARDS));
}

static cl_mem CL_API_CALL create_buffer(cl_context context, cl_mem_flags flags, size_t size,
                                        void *host, cl_int *status)
{
    cl_device_id devices[MAX_CARDS];
    cl_mem buffer = real.clCreateBuffer(context, flags, size, host, status);
    if (!buffer)
        return NULL;
    real.clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, NULL);
    unsigned card = setting("CARD_PLACES_ON", 0, card_of(devices[0])) % MAX_CARDS;
    if (card_used(card) + size > card_capacity()) {
        real.clReleaseMemObject(buffer);
        if (status)
            *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
        return NULL;
    }
    book(card, size);
    real.clSetMemObjectDestructorCallback(buffer, forget_buffer, (void *)(size * MAX_CARDS + card));
    return buffer;
}

void change_slots(cl_icd_dispatch *table)
{
    table->clGetDeviceInfo = get_device_info;
    table->clCreateBuffer = create_buffer;
}

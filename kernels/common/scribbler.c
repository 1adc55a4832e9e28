#include "common/scribbler.h"

#include <stdbool.h>

#include "common/check.h"

static void *scribble(void *argument)
{
    struct scribbler *scribbler = argument;
    for (unsigned round = 0; !scribbler->is_over; round++)
        for (size_t at = 0; at < scribbler->size; at += 64)
            scribbler->bytes[at] = round;
    return NULL;
}

void start_scribbling(struct scribbler *scribbler, void *bytes, size_t size)
{
    *scribbler = (struct scribbler){.bytes = bytes, .size = size};
    EXPECT(pthread_create(&scribbler->thread, NULL, scribble, scribbler) == 0);
}

void stop_scribbling(struct scribbler *scribbler)
{
    scribbler->is_over = true;
    EXPECT(pthread_join(scribbler->thread, NULL) == 0);
}

// A driver that never returns from the clEnqueueWriteBuffer whose number is in DIE_AT. It raises
// the signal whose number is in DIE_OF, and without one it hangs.

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "drivers/front.h"

static cl_int CL_API_CALL write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                                       size_t offset, size_t size, const void *host, cl_uint waits,
                                       const cl_event *wait_list, cl_event *event)
{
    static int writes;
    if (++writes != atoi(getenv("DIE_AT")))
        return real.clEnqueueWriteBuffer(queue, buffer, blocking, offset, size, host, waits,
                                         wait_list, event);
    const char *name = getenv("DIE_OF");
    if (name) {
        signal(atoi(name), SIG_DFL);
        raise(atoi(name));
    }
    for (;;)
        pause();
}

void change_slots(cl_icd_dispatch *table)
{
    table->clEnqueueWriteBuffer = write_buffer;
}

#include "local_size.h"

#include "edits.h"

// The work-items in a group of the last launch, and whether it is being made again.
static size_t items;
static bool is_second_try;

const size_t *local_size(const size_t *until_zero)
{
    items = 1;
    for (const size_t *side = until_zero; *side; side++)
        items *= *side;
    return is_second_try ? NULL : until_zero;
}

static cl_context context_of(cl_kernel kernel)
{
    cl_context context = NULL;
    clGetKernelInfo(kernel, CL_KERNEL_CONTEXT, sizeof context, &context, NULL);
    return context;
}

static bool is_size_refused(cl_int code, cl_kernel kernel)
{
    if (code != CL_OUT_OF_RESOURCES)
        return code == CL_INVALID_WORK_GROUP_SIZE || code == CL_INVALID_WORK_ITEM_SIZE;
    // The specification allows that code where a group needs too many registers.
    size_t limit = SIZE_MAX;
    clGetKernelWorkGroupInfo(kernel, first_device_of(context_of(kernel)), CL_KERNEL_WORK_GROUP_SIZE,
                             sizeof limit, &limit, NULL);
    return items > limit;
}

// Each launch of main.c that has been refused, so that its macros are tested once.
static bool is_first_refusal(cl_context context, int line)
{
    static struct refusal {
        struct refusal *next;
        cl_context context;
        int line;
    } *all;
    for (const struct refusal *each = all; each; each = each->next)
        if (each->context == context && each->line == line)
            return false;
    struct refusal *first = allocate(sizeof *first);
    *first = (struct refusal){all, context, line};
    all = first;
    return true;
}

static bool has_macros(cl_context context, const struct macros *macros)
{
    const char *source = load("%s", macros->file);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (!program)
        return false;
    cl_int code = clBuildProgram(program, 0, NULL, macros->options, NULL, NULL);
    if (code != CL_SUCCESS)
        print_build_log(program);
    clReleaseProgram(program);
    return code == CL_SUCCESS;
}

bool launches_again(cl_kernel kernel, const struct macros *macros, const char *call, int line)
{
    is_second_try = !is_second_try && is_size_refused(status, kernel);
    if (!is_second_try) {
        check(status, call, line);
        return false;
    }
    if (!is_first_refusal(context_of(kernel), line))
        return true;
    if (is_edited() || (macros && !has_macros(context_of(kernel), macros)))
        give_up("main.c:%d: the device refuses the local size, and the kernel may depend on it, as %s",
                line, is_edited() ? "a source was edited" : "this compiler has other macros");
    if (!is_rerun)
        say("main.c:%d: the local size is left to the driver: the device refuses it, and the kernel "
            "cannot depend on it",
            line);
    return true;
}

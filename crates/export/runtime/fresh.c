// Fills fresh memory in reruns, and finds out whether the kernels write anything.

#include "compare.h"

// The program's own queue may be waiting for a user event.
cl_command_queue queue_beside(cl_command_queue queue)
{
    cl_context context = NULL;
    cl_device_id device = NULL;
    clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
    clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL);
    cl_command_queue own = clCreateCommandQueue(context, device, 0, &status);
    if (!own)
        give_up("cannot create a queue to fill fresh memory (%d)", status);
    return own;
}

// Returns the bytes of a buffer or an image. `region` stays zero for a buffer.
static size_t measure(cl_mem object, size_t region[3])
{
    static const cl_image_info questions[] = {CL_IMAGE_WIDTH, CL_IMAGE_HEIGHT, CL_IMAGE_DEPTH,
                                              CL_IMAGE_ARRAY_SIZE};
    size_t axes = 0, size = 0;
    cl_mem_object_type type = 0;
    clGetMemObjectInfo(object, CL_MEM_TYPE, sizeof type, &type, NULL);
    if (type == CL_MEM_OBJECT_BUFFER) {
        clGetMemObjectInfo(object, CL_MEM_SIZE, sizeof size, &size, NULL);
        return size;
    }
    const bool has_axis[] = {
        true,
        type == CL_MEM_OBJECT_IMAGE2D || type == CL_MEM_OBJECT_IMAGE2D_ARRAY ||
            type == CL_MEM_OBJECT_IMAGE3D,
        type == CL_MEM_OBJECT_IMAGE3D,
        type == CL_MEM_OBJECT_IMAGE1D_ARRAY || type == CL_MEM_OBJECT_IMAGE2D_ARRAY,
    };
    clGetImageInfo(object, CL_IMAGE_ELEMENT_SIZE, sizeof size, &size, NULL);
    region[0] = region[1] = region[2] = 1;
    for (size_t i = 0; i < 4; i++)
        if (has_axis[i]) {
            clGetImageInfo(object, questions[i], sizeof *region, &region[axes], NULL);
            size *= region[axes++];
        }
    return size;
}

// The host may have no access to an object, but it has to a buffer beside it.
static cl_mem buffer_beside(cl_mem object, size_t size)
{
    cl_context context = NULL;
    clGetMemObjectInfo(object, CL_MEM_CONTEXT, sizeof context, &context, NULL);
    return clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, NULL);
}

// A kernel with one of its outputs.
static struct watched {
    struct watched *next;
    const char *kernel;
    const void *output;
    // How many read-backs came before its first launch.
    size_t since;
    bool is_active;
} *all_watched, *current;

// What the next launch may write.
static struct output {
    struct output *next;
    cl_command_queue queue;
    void *memory;
    // For shared memory.
    copy_function copy;
    size_t size;
    uint64_t hash;
} *outputs;

bool has_fresh_memory;

void note_fresh(const void *fresh)
{
    has_fresh_memory = true;
    // A driver hands out the address of a released object again.
    for (struct watched *each = all_watched; each; each = each->next)
        if (each->output == fresh)
            each->output = NULL;
}

void fill_in_rerun(cl_command_queue queue, cl_mem fresh)
{
    note_fresh(fresh);
    if (!is_filling)
        return;
    size_t origin[3] = {0}, region[3] = {0}, size = measure(fresh, region);
    cl_command_queue own = queue_beside(queue);
    cl_mem filled = region[0] ? buffer_beside(fresh, size) : fresh;
    if (filled)
        clEnqueueFillBuffer(own, filled, &rerun_pattern, 1, 0, size, 0, NULL, NULL);
    if (filled && filled != fresh) {
        clEnqueueCopyBufferToImage(own, filled, fresh, 0, origin, region, 0, NULL, NULL);
        clFinish(own);
        clReleaseMemObject(filled);
    }
    finish_and_release(own);
}

static uint64_t hash_of(const struct output *output)
{
    size_t origin[3] = {0}, region[3] = {0};
    size_t size = output->copy ? output->size : measure(output->memory, region);
    cl_command_queue queue = output->queue;
    cl_mem copy = output->copy ? NULL : buffer_beside(output->memory, size);
    unsigned char *bytes = allocate(size);
    clFinish(queue);
    if (output->copy)
        output->copy(queue, CL_TRUE, bytes, output->memory, size, 0, NULL, NULL);
    if (copy) {
        if (region[0])
            clEnqueueCopyImageToBuffer(queue, output->memory, copy, origin, region, 0, 0, NULL, NULL);
        else
            clEnqueueCopyBuffer(queue, output->memory, copy, 0, 0, size, 0, NULL, NULL);
        clFinish(queue);
        clEnqueueReadBuffer(queue, copy, CL_TRUE, 0, size, bytes, 0, NULL, NULL);
        clReleaseMemObject(copy);
    }
    uint64_t hash = checksum(bytes, size);
    free(bytes);
    return hash;
}

static void end_watch(void)
{
    for (struct output *each; (each = outputs); free(each)) {
        current->is_active |= hash_of(each) != each->hash;
        outputs = each->next;
    }
    current = NULL;
    after_check = NULL;
}

static void watch_output(const char *kernel, struct output output)
{
    if (!is_watching)
        return;
    for (struct watched *each = all_watched; each && !current; each = each->next)
        if (each->output == output.memory && strcmp(each->kernel, kernel) == 0)
            current = each;
    if (!current) {
        current = allocate(sizeof *current);
        *current = (struct watched){all_watched, kernel, output.memory, read_backs_seen, false};
        all_watched = current;
    }
    after_check = end_watch;
    if (current->is_active || !output.queue)
        return;
    output.hash = hash_of(&output);
    output.next = outputs;
    outputs = memcpy(allocate(sizeof output), &output, sizeof output);
}

void watch(cl_command_queue queue, const char *kernel, const cl_mem *objects)
{
    for (; *objects; objects++)
        watch_output(kernel, (struct output){.queue = queue, .memory = *objects});
}

void watch_shared(cl_command_queue queue, const char *kernel, void *memory, size_t size,
                  copy_function copy)
{
    watch_output(kernel,
                 (struct output){.queue = queue, .memory = memory, .copy = copy, .size = size});
}

const char *idle_kernel_before(size_t read_back)
{
    const char *kernel = NULL;
    for (const struct watched *each = all_watched; each; each = each->next)
        if (!each->is_active && each->since < read_back)
            kernel = each->kernel;
    return kernel;
}

// `random_calls SEED [STEPS [FOLDER]]`: a random sequence of valid, race-free calls. OpenCL 1.2.
// With a folder it uses images and SVM too, and writes there what each launch must leave in each
// argument, as LAUNCH-ARGUMENT.
//
// Each command takes effect on a host-side shadow when it is enqueued. That is the true order,
// because a command waits for every pending one that it conflicts with. Nothing that is chosen
// depends on timing, so a seed always gives the same calls, but for the number of polls.
//
// No expression draws two random numbers where C leaves their order open.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/box.h"
#include "common/fixture.h"

enum { QUEUES = 4, IN_ORDER_QUEUES = 2, STORES = 5, MAX_PENDING = 12, DEFAULT_STEPS = 300 };

// Sub-buffers start and end on multiples of this, which suits every device's alignment.
enum { GRAIN = 512 };

// A buffer or its sub-buffer.
struct view {
    cl_mem memory;
    size_t size;
    cl_uchar *shadow;
    struct store *store;
};

// A buffer. Conflicts are judged on the whole of it, as OpenCL does for sub-buffers.
struct store {
    struct view whole, part;
    struct block shadow;
    struct {
        cl_mem memory; // NULL unless mapped
        void *pointer;
    } map;
};

// A command that the program does not yet know to be done.
struct command {
    cl_uint queue;
    const struct store *reads, *writes;
    cl_event waits[MAX_PENDING + 1], done;
    cl_uint wait_count;
    struct block host, expected; // a transfer's memory, and what a read must leave in it
    bool is_read;
};

#define EVENTS(command)                                                                            \
    (command)->wait_count, (command)->wait_count ? (command)->waits : NULL, &(command)->done

static cl_ulong random_state;
static cl_command_queue queues[QUEUES];
static struct store stores[STORES];
static struct command *pending[MAX_PENDING]; // oldest first
static size_t pending_count;
static const char *output_folder;
static cl_uint launches;
static cl_event gate; // while it is shut, nothing may block and only events may be released

static size_t below(size_t limit)
{
    return next_random(&random_state) % limit;
}

static bool one_in(size_t odds)
{
    return below(odds) == 0;
}

static bool is_in_order(cl_uint queue)
{
    return queue < IN_ORDER_QUEUES;
}

// Commands

static void open_any_gate(void)
{
    if (gate)
        open_gate(gate);
    gate = NULL;
}

// Gets everything moving, since a wait may depend on any queue.
static void prepare_to_block(void)
{
    open_any_gate();
    for (cl_uint queue = 0; queue < QUEUES; queue++)
        for (size_t i = 0; i < pending_count; i++)
            if (pending[i]->queue == queue) {
                CHECK(clFlush(queues[queue]));
                break;
            }
}

static void retire(size_t index)
{
    struct command *command = pending[index];
    if (command->is_read)
        verify_block(&command->host, command->expected);
    scrub(&command->host, BYTES);
    RELEASE(command->done);
    free(command);
    pending_count--;
    memmove(&pending[index], &pending[index + 1], (pending_count - index) * sizeof *pending);
}

// On an in-order queue, the end of a command also tells of those before it.
static void learn_of(size_t index)
{
    cl_uint queue = pending[index]->queue;
    retire(index);
    while (is_in_order(queue) && index-- > 0)
        if (pending[index]->queue == queue)
            retire(index);
}

static void wait_for(size_t index)
{
    prepare_to_block();
    CHECK(clWaitForEvents(1, &pending[index]->done));
    learn_of(index);
}

static bool overwrites(const struct command *writer, const struct command *other)
{
    return writer->writes && (writer->writes == other->reads || writer->writes == other->writes);
}

// The caller enqueues the command with EVENTS before it begins another.
static struct command *begin(const struct store *reads, const struct store *writes, bool blocking)
{
    if (pending_count == MAX_PENDING)
        wait_for(0);
    if (blocking)
        prepare_to_block();

    struct command *command = allocate(sizeof *command);
    command->queue = below(QUEUES);
    command->reads = reads;
    command->writes = writes;
    for (size_t i = 0; i < pending_count; i++) {
        const struct command *earlier = pending[i];
        bool ordered = earlier->queue == command->queue && is_in_order(command->queue);
        bool conflicts = overwrites(earlier, command) || overwrites(command, earlier);
        if ((conflicts && !ordered) || one_in(16))
            command->waits[command->wait_count++] = earlier->done;
    }
    if (!blocking && one_in(8)) {
        gate = gate ? gate : new_gate();
        command->waits[command->wait_count++] = gate;
    }
    pending[pending_count++] = command;
    return command;
}

static void learn_of_newest(void)
{
    learn_of(pending_count - 1);
}

// Buffers

static void unmap(struct store *store)
{
    if (!store->map.memory)
        return;
    struct command *command = begin(NULL, store, false);
    CHECK(clEnqueueUnmapMemObject(queues[command->queue], store->map.memory, store->map.pointer,
                                  EVENTS(command)));
    store->map.memory = NULL;
}

static const struct view *view_of(struct store *store)
{
    unmap(store);
    return one_in(3) ? &store->part : &store->whole;
}

static const struct view *any_view(void)
{
    return view_of(&stores[below(STORES)]);
}

static const struct view *view_apart_from(const struct view *other)
{
    return view_of(&stores[(other->store - stores + 1 + below(STORES - 1)) % STORES]);
}

static void create_store(struct store *store)
{
    size_t grains = 2 + below(BYTES / GRAIN - 1), first = below(grains);
    size_t size = grains * GRAIN, part_size = (1 + below(grains - first)) * GRAIN;
    cl_mem_flags flags = CL_MEM_COPY_HOST_PTR | (one_in(3) ? CL_MEM_ALLOC_HOST_PTR : 0);
    store->shadow = noise(next_random(&random_state));
    cl_mem buffer = CREATE(clCreateBuffer, device.context, flags, size, &store->shadow);
    store->whole = (struct view){buffer, size, store->shadow.bytes, store};
    store->part = (struct view){sub_buffer(buffer, first * GRAIN, part_size), part_size,
                                store->shadow.bytes + first * GRAIN, store};
}

// Pending commands may be all that keeps the buffer alive.
static void release_store(struct store *store)
{
    unmap(store);
    open_any_gate();
    bool parent_first = one_in(2);
    RELEASE(parent_first ? store->whole.memory : store->part.memory);
    RELEASE(parent_first ? store->part.memory : store->whole.memory);
}

// Shapes

struct range {
    size_t offset, size;
};

static struct range range_within(size_t size, size_t unit)
{
    size_t units = size / unit, first = below(units);
    return (struct range){first * unit, (1 + below(units - first)) * unit};
}

// Small enough for any layout below to fit into one grain.
static void choose_region(size_t region[3])
{
    region[0] = 1 + below(12);
    region[1] = 1 + below(4);
    region[2] = 1 + below(3);
}

static struct layout layout_for(const size_t region[3])
{
    struct layout layout = PACKED;
    if (one_in(4))
        return layout;
    for (size_t i = 0; i < 3; i++)
        layout.origin[i] = below(2);
    layout.row_pitch = region[0] + layout.origin[0] + below(4);
    layout.slice_pitch = (region[1] + layout.origin[1] + below(2)) * layout.row_pitch;
    return layout;
}

// Steps

static struct command *begin_write(const struct view *view, bool blocking)
{
    struct command *command = begin(NULL, view->store, blocking);
    command->host = noise(next_random(&random_state));
    return command;
}

static struct command *begin_read(const struct view *view, bool blocking)
{
    struct command *command = begin(view->store, NULL, blocking);
    command->is_read = true;
    return command;
}

static void write_range(void)
{
    const struct view *view = any_view();
    struct range range = range_within(view->size, 1);
    bool blocking = one_in(3);
    struct command *command = begin_write(view, blocking);
    memcpy(view->shadow + range.offset, &command->host, range.size);
    CHECK(clEnqueueWriteBuffer(queues[command->queue], view->memory, blocking, range.offset,
                               range.size, &command->host, EVENTS(command)));
    if (blocking)
        learn_of_newest();
}

static void read_from(const struct view *view, struct range range, bool blocking)
{
    struct command *command = begin_read(view, blocking);
    memcpy(&command->expected, view->shadow + range.offset, range.size);
    CHECK(clEnqueueReadBuffer(queues[command->queue], view->memory, blocking, range.offset,
                              range.size, &command->host, EVENTS(command)));
    if (blocking)
        learn_of_newest();
}

static void read_range(void)
{
    const struct view *view = any_view();
    struct range range = range_within(view->size, 1);
    read_from(view, range, one_in(3));
}

static void transfer_rect(void)
{
    const struct view *view = any_view();
    size_t region[3];
    choose_region(region);
    struct layout in_buffer = layout_for(region), in_host = layout_for(region);
    bool blocking = one_in(3);
    if (one_in(2)) {
        struct command *command = begin_write(view, blocking);
        copy_box(view->shadow, in_buffer, &command->host, in_host, region);
        CHECK(clEnqueueWriteBufferRect(queues[command->queue], view->memory, blocking,
                                       RECT(in_buffer, in_host, region), &command->host,
                                       EVENTS(command)));
    } else {
        struct command *command = begin_read(view, blocking);
        copy_box(&command->expected, in_host, view->shadow, in_buffer, region);
        CHECK(clEnqueueReadBufferRect(queues[command->queue], view->memory, blocking,
                                      RECT(in_buffer, in_host, region), &command->host,
                                      EVENTS(command)));
    }
    if (blocking)
        learn_of_newest();
}

static void fill(void)
{
    const struct view *view = any_view();
    size_t pattern_size = (size_t)1 << below(8);
    struct range range = range_within(view->size, pattern_size);
    struct command *command = begin_write(view, false);
    fill_pattern(view->shadow + range.offset, range.size, &command->host, pattern_size);
    CHECK(clEnqueueFillBuffer(queues[command->queue], view->memory, &command->host, pattern_size,
                              range.offset, range.size, EVENTS(command)));
    scrub(&command->host, pattern_size);
}

static void copy_range(void)
{
    const struct view *from = any_view(), *to = view_apart_from(from);
    struct range source = range_within(from->size < to->size ? from->size : to->size, 1);
    size_t target = below(to->size - source.size + 1);
    struct command *command = begin(from->store, to->store, false);
    memcpy(to->shadow + target, from->shadow + source.offset, source.size);
    CHECK(clEnqueueCopyBuffer(queues[command->queue], from->memory, to->memory, source.offset,
                              target, source.size, EVENTS(command)));
}

// Whole buffers only: PoCL 3.1 crashes on a rectangular copy with a sub-buffer.
static void copy_rect(void)
{
    const struct view *from = &any_view()->store->whole, *to = &view_apart_from(from)->store->whole;
    size_t region[3];
    choose_region(region);
    struct layout in_source = layout_for(region), in_target = layout_for(region);
    struct command *command = begin(from->store, to->store, false);
    copy_box(to->shadow, in_target, from->shadow, in_source, region);
    CHECK(clEnqueueCopyBufferRect(queues[command->queue], from->memory, to->memory,
                                  RECT(in_source, in_target, region), EVENTS(command)));
}

// One local size, because PoCL compiles the kernel anew for each.
static void expect_output(const char *argument, const void *bytes, size_t size)
{
    char path[4096];
    if (!output_folder)
        return;
    snprintf(path, sizeof path, "%s/%u-%s", output_folder, launches, argument);
    FILE *file = fopen(path, "wb");
    EXPECT(file && fwrite(bytes, size, 1, file) == 1 && fclose(file) == 0);
}

static void run_kernel(void)
{
    const struct view *view = any_view();
    const size_t items = view->size / sizeof(cl_uint), local_size = 16;
    cl_uint salt = next_random(&random_state);
    struct command *command = begin(NULL, view->store, false);
    stir_words((cl_uint *)view->shadow, items, salt);
    SET_ARG(stir_kernel(), 0, view->memory);
    SET_ARG(stir_kernel(), 1, salt);
    CHECK(clEnqueueNDRangeKernel(queues[command->queue], stir_kernel(), 1, NULL, &items,
                                 &local_size, EVENTS(command)));
    launches++;
    expect_output("data", view->shadow, view->size);
}

// Images and SVM

enum { PIXELS = GRAIN / sizeof(cl_uint), CHANNELS = 4 };

static const char mix_source[] =
    "kernel void blend(global const uint *data, global uint *shared, read_only image2d_t from,\n"
    "                  write_only image2d_t to) {\n"
    "    int i = get_global_id(0);\n"
    "    shared[i] = shared[i] * 3 + data[i];\n"
    "    write_imageui(to, (int2)(i, 0), read_imageui(from, (int2)(i, 0)) + shared[i]);\n"
    "}\n";

// For conflicts, they all count as one store.
static struct {
    struct store store;
    cl_kernel kernel;
    cl_mem images[2];
    cl_uint *shared, shared_shadow[PIXELS], pixel_shadow[PIXELS * CHANNELS];
} mixer;

static void store_to_shared(void)
{
    const size_t size = sizeof mixer.shared_shadow;
    struct command *command = begin(NULL, &mixer.store, true);
    CHECK(clEnqueueSVMMap(queues[command->queue], CL_TRUE, CL_MAP_WRITE, mixer.shared, size,
                          EVENTS(command)));
    learn_of_newest();
    fill_noise(mixer.shared_shadow, size, next_random(&random_state));
    memcpy(mixer.shared, mixer.shared_shadow, size);
    command = begin(NULL, &mixer.store, false);
    CHECK(clEnqueueSVMUnmap(queues[command->queue], mixer.shared, EVENTS(command)));
}

static void create_mixer(void)
{
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT32};
    const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = PIXELS, .image_height = 1};
    mixer.kernel = build_kernel(device.context, mix_source, "blend");
    mixer.shared = clSVMAlloc(device.context, CL_MEM_READ_WRITE, sizeof mixer.shared_shadow, 0);
    EXPECT(mixer.shared);
    for (size_t i = 0; i < COUNT(mixer.images); i++)
        mixer.images[i] = CREATE(clCreateImage, device.context, CL_MEM_COPY_HOST_PTR, &format,
                                 &shape, mixer.pixel_shadow);
    store_to_shared();
}

static void mix(void)
{
    const struct view *view = any_view();
    const size_t items = PIXELS;
    const cl_mem from = mixer.images[0], to = mixer.images[1];
    struct command *command = begin(view->store, &mixer.store, false);
    for (size_t i = 0; i < PIXELS; i++) {
        mixer.shared_shadow[i] = mixer.shared_shadow[i] * 3 + ((cl_uint *)view->shadow)[i];
        for (size_t channel = 0; channel < CHANNELS; channel++)
            mixer.pixel_shadow[i * CHANNELS + channel] += mixer.shared_shadow[i];
    }
    SET_ARG(mixer.kernel, 0, view->memory);
    CHECK(clSetKernelArgSVMPointer(mixer.kernel, 1, mixer.shared));
    SET_ARG(mixer.kernel, 2, from);
    SET_ARG(mixer.kernel, 3, to);
    CHECK(clEnqueueNDRangeKernel(queues[command->queue], mixer.kernel, 1, NULL, &items, NULL,
                                 EVENTS(command)));
    mixer.images[0] = to;
    mixer.images[1] = from;
    launches++;
    expect_output("shared", mixer.shared_shadow, sizeof mixer.shared_shadow);
    expect_output("to", mixer.pixel_shadow, sizeof mixer.pixel_shadow);
}

// The map lasts until a later step needs the buffer.
static void map(void)
{
    static const cl_map_flags kinds[] = {CL_MAP_READ, CL_MAP_WRITE, CL_MAP_READ | CL_MAP_WRITE,
                                         CL_MAP_WRITE_INVALIDATE_REGION};
    const struct view *view = any_view();
    struct range range = range_within(view->size, 1);
    cl_map_flags flags = kinds[below(COUNT(kinds))];
    bool blocking = one_in(2);
    struct command *command = begin(NULL, view->store, blocking);
    void *pointer = CREATE(clEnqueueMapBuffer, queues[command->queue], view->memory, blocking,
                           flags, range.offset, range.size, EVENTS(command));
    if (blocking)
        learn_of_newest();
    else
        wait_for(pending_count - 1);

    if (flags != CL_MAP_WRITE_INVALIDATE_REGION)
        verify(pointer, view->shadow + range.offset, range.size);
    if (flags != CL_MAP_READ) {
        size_t size = flags & CL_MAP_WRITE ? 1 + below(range.size) : range.size;
        fill_noise(pointer, size, next_random(&random_state));
        memcpy(view->shadow + range.offset, pointer, size);
    }
    view->store->map.memory = view->memory;
    view->store->map.pointer = pointer;
}

static void marker_or_barrier(void)
{
    struct command *command = begin(NULL, NULL, false);
    if (one_in(2))
        CHECK(clEnqueueMarkerWithWaitList(queues[command->queue], EVENTS(command)));
    else
        CHECK(clEnqueueBarrierWithWaitList(queues[command->queue], EVENTS(command)));
}

static void wait_or_poll(void)
{
    if (pending_count == 0)
        return;
    size_t index = below(pending_count);
    if (one_in(2)) {
        wait_for(index);
    } else {
        prepare_to_block();
        poll_event(pending[index]->done);
        learn_of(index);
    }
}

static void finish(cl_uint queue)
{
    prepare_to_block();
    CHECK(clFinish(queues[queue]));
    for (size_t i = pending_count; i-- > 0;)
        if (pending[i]->queue == queue)
            retire(i);
}

static void finish_any(void)
{
    finish(below(QUEUES));
}

static void retain_and_release(void)
{
    if (gate && pending_count > 0) {
        cl_event event = pending[below(pending_count)]->done;
        CHECK(clRetainEvent(event));
        RELEASE(event);
    } else if (!gate) {
        cl_mem memory = stores[below(STORES)].part.memory;
        cl_command_queue queue = queues[below(QUEUES)];
        CHECK(clRetainMemObject(memory));
        CHECK(clRetainCommandQueue(queue));
        RELEASE(memory);
        RELEASE(queue);
    }
}

static void replace_store(void)
{
    struct store *store = &stores[below(STORES)];
    release_store(store);
    create_store(store);
}

int main(int argc, char **argv)
{
    // Repeats are weights.
    static void (*const steps[])(void) = {
        write_range, write_range,   read_range,         read_range,
        read_range,  transfer_rect, transfer_rect,      fill,
        copy_range,  copy_rect,     run_kernel,         run_kernel,
        run_kernel,  map,           marker_or_barrier,  wait_or_poll,
        finish_any,  open_any_gate, retain_and_release, replace_store,
    };
    if (argc < 2 || argc > 4)
        fail("usage: %s SEED [STEPS [FOLDER]]", argv[0]);
    output_folder = argc == 4 ? argv[3] : NULL;
    random_state = parse_number(argv[1]);
    unsigned long step_count = argc >= 3 ? parse_number(argv[2]) : DEFAULT_STEPS;

    open_fixture();
    stir_kernel(); // building releases a program, which must not happen behind a gate
    for (cl_uint i = 0; i < QUEUES; i++)
        queues[i] = new_queue(is_in_order(i) ? 0 : CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    for (size_t i = 0; i < STORES; i++)
        create_store(&stores[i]);

    if (output_folder)
        create_mixer();

    while (step_count-- > 0)
        if (output_folder && one_in(8))
            one_in(4) ? store_to_shared() : mix();
        else
            steps[below(COUNT(steps))]();

    for (size_t i = 0; i < STORES; i++) {
        unmap(&stores[i]);
        read_from(&stores[i].whole, (struct range){0, stores[i].whole.size}, true);
        release_store(&stores[i]);
    }
    for (cl_uint i = 0; i < QUEUES; i++)
        finish(i);
    RELEASE_ALL(queues);
    close_fixture();
    print_digest("random_calls");
}

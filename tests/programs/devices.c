// Devices and contexts other than the plain one.

#include <semaphore.h>

#include "common/fixture.h"

enum { MAX_DEVICES = 16 };

// Passes one buffer from device to device, and stirs it on each. Releases the context.
static void relay(cl_context context, const cl_device_id *devices, cl_uint count)
{
    struct block expected = noise(1), result;
    cl_mem buffer = CREATE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, BYTES, &expected);
    cl_kernel kernel = build_kernel(context, stir_source, "stir");
    cl_command_queue queues[MAX_DEVICES];
    cl_event previous = NULL;
    for (cl_uint i = 0; i < count; i++) {
        queues[i] = CREATE(clCreateCommandQueue, context, devices[i], 0);
        cl_event stirring = start_kernel(queues[i], kernel, buffer, i, previous);
        CHECK(clFlush(queues[i]));
        expected = stirred(expected, i);
        if (previous)
            RELEASE(previous);
        previous = stirring;
    }
    await(start_read(queues[count - 1], buffer, &result, NULL));
    verify_block(&result, expected);

    RELEASE(previous);
    RELEASE(buffer);
    RELEASE(kernel);
    for (cl_uint i = 0; i < count; i++)
        RELEASE(queues[i]);
    RELEASE(context);
}

static cl_context context_of(const cl_device_id *devices, cl_uint count)
{
    return CREATE(clCreateContext, NULL, count, devices, NULL, NULL);
}

static void sub_devices(void)
{
    open_fixture();
    require(QUERY(cl_uint, clGetDeviceInfo, device.id, CL_DEVICE_PARTITION_MAX_SUB_DEVICES) >= 2,
            "two sub-devices");
    const cl_device_partition_property one_unit_each[] = {
        CL_DEVICE_PARTITION_BY_COUNTS, 1, 1, CL_DEVICE_PARTITION_BY_COUNTS_LIST_END, 0};
    cl_device_id parts[2];
    CHECK(clCreateSubDevices(device.id, one_unit_each, COUNT(parts), parts, NULL));
    EXPECT(QUERY(cl_device_id, clGetDeviceInfo, parts[1], CL_DEVICE_PARENT_DEVICE) == device.id);
    CHECK(clRetainDevice(parts[0]));
    RELEASE(parts[0]);
    relay(context_of(parts, COUNT(parts)), parts, COUNT(parts));
    RELEASE_ALL(parts);
    close_fixture();
}

static void find_two(cl_device_id devices[2])
{
    cl_uint count;
    CHECK(clGetDeviceIDs(find_platform(), CL_DEVICE_TYPE_ALL, 2, devices, &count));
    require(count >= 2, "two devices, as with POCL_DEVICES=\"pthread pthread\"");
}

static void two_devices(void)
{
    cl_device_id devices[2];
    find_two(devices);
    relay(context_of(devices, 2), devices, 2);
}

static void two_contexts(void)
{
    cl_device_id devices[2];
    find_two(devices);
    cl_context contexts[] = {context_of(&devices[0], 1), context_of(&devices[1], 1)};
    relay(contexts[1], &devices[1], 1);
    relay(contexts[0], &devices[0], 1);
}

// The properties hold a handle, and no clGetDeviceIDs has returned the devices.
static void context_from_type(void)
{
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                          (cl_context_properties)find_platform(), 0};
    cl_context context =
        CREATE(clCreateContextFromType, properties, CL_DEVICE_TYPE_ALL, NULL, NULL);
    cl_device_id devices[MAX_DEVICES];
    size_t size;
    CHECK(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, &size));
    // PoCL 3.1 crashes here on a context that was made without its properties.
    CHECK(clGetContextInfo(context, CL_CONTEXT_PROPERTIES, sizeof properties, properties, NULL));
    relay(context, devices, size / sizeof *devices);
}

static void CL_CALLBACK post(cl_context context, void *semaphore)
{
    (void)context;
    sem_post(semaphore);
}

// The creators that take property lists. A tool that holds on to the context hangs at the end.
// PoCL ignores this hint of AMD's, and other drivers refuse it.
static void vendor_flag(void)
{
    enum { USE_PERSISTENT_MEM_AMD = 1 << 6 };
    open_fixture();
    require(platform_version_has("PoCL 3"), "a driver that ignores AMD's flags");
    struct block data = noise(1);
    cl_mem_flags flags = CL_MEM_COPY_HOST_PTR | USE_PERSISTENT_MEM_AMD;
    verify_and_release(CREATE(clCreateBuffer, device.context, flags, BYTES, &data), data);
    close_fixture();
}

static void property_lists(void)
{
    open_fixture();
    require_version(3, 0);
    static sem_t destroyed;
    EXPECT(sem_init(&destroyed, 0, 0) == 0);
    cl_context context = context_of(&device.id, 1);
    CHECK(clSetContextDestructorCallback(context, post, &destroyed));

    const cl_queue_properties timed[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    cl_command_queue queue = CREATE(clCreateCommandQueueWithProperties, context, device.id, timed);
    const cl_sampler_properties clamped[] = {CL_SAMPLER_ADDRESSING_MODE, CL_ADDRESS_CLAMP, 0};
    RELEASE(CREATE(clCreateSamplerWithProperties, context, clamped));

    struct block data = noise(1), result;
    const cl_mem_properties none[] = {0};
    cl_mem buffer =
        CREATE(clCreateBufferWithProperties, context, none, CL_MEM_COPY_HOST_PTR, BYTES, &data);
    const size_t origin[3] = {0}, region[] = {32, WORDS / 32, 1};
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc description = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = region[0], .image_height = region[1]};
    cl_mem image =
        CREATE(clCreateImageWithProperties, context, NULL, 0, &format, &description, NULL);
    CHECK(clEnqueueCopyBufferToImage(queue, buffer, image, 0, origin, region, NO_EVENTS));
    CHECK(clEnqueueReadImage(queue, image, CL_TRUE, origin, region, 0, 0, &result, NO_EVENTS));
    verify_block(&result, data);

    RELEASE(image);
    RELEASE(buffer);
    RELEASE(queue);
    RELEASE(context);
    while (sem_wait(&destroyed) != 0)
        continue;
    close_fixture();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"sub-devices", sub_devices},   {"two-devices", two_devices},
        {"two-contexts", two_contexts}, {"context-from-type", context_from_type},
        {"vendor-flag", vendor_flag},   {"property-lists", property_lists},
    };
    const struct scenario *scenario = choose_scenario(argc, argv, scenarios, COUNT(scenarios));
    scenario->run();
    print_digest(scenario->name);
}

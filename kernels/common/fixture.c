#include "common/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct device device;
static cl_kernel shared_stir;

void open_fixture(void)
{
    device = open_device();
}

void close_fixture(void)
{
    if (shared_stir)
        RELEASE(shared_stir);
    shared_stir = NULL;
    close_device(&device);
}

int run_in_fixture(int argc, char **argv, const struct scenario *scenarios, size_t count)
{
    const struct scenario *scenario = choose_scenario(argc, argv, scenarios, count);
    open_fixture();
    scenario->run();
    close_fixture();
    print_digest(scenario->name);
    return EXIT_SUCCESS;
}

static char *device_string(cl_device_info name)
{
    size_t size;
    CHECK(clGetDeviceInfo(device.id, name, 0, NULL, &size));
    char *text = allocate(size);
    CHECK(clGetDeviceInfo(device.id, name, size, text, NULL));
    return text;
}

bool platform_version_has(const char *text)
{
    char version[1024];
    CHECK(clGetPlatformInfo(device.platform, CL_PLATFORM_VERSION, sizeof version, version, NULL));
    return strstr(version, text);
}

bool has_extension(const char *name)
{
    char *extensions = device_string(CL_DEVICE_EXTENSIONS);
    bool found = false;
    for (char *rest = extensions; rest && !found;)
        found = strcmp(strsep(&rest, " "), name) == 0;
    free(extensions);
    return found;
}

void *extension_function(const char *name)
{
    void *function = clGetExtensionFunctionAddressForPlatform(device.platform, name);
    if (!function)
        fail("the platform lacks %s", name);
    return function;
}

// A loader calls through the slots that an older driver's table does not have.
void require_version(int major, int minor)
{
    char *version = device_string(CL_DEVICE_VERSION), wanted[32];
    int has_major, has_minor;
    EXPECT(sscanf(version, "OpenCL %d.%d", &has_major, &has_minor) == 2);
    free(version);
    snprintf(wanted, sizeof wanted, "OpenCL %d.%d", major, minor);
    require(has_major > major || (has_major == major && has_minor >= minor), wanted);
}

cl_device_svm_capabilities svm_capabilities(void)
{
    require_version(2, 0);
    return QUERY(cl_bitfield, clGetDeviceInfo, device.id, CL_DEVICE_SVM_CAPABILITIES);
}

cl_command_queue new_queue(cl_command_queue_properties properties)
{
    return CREATE(clCreateCommandQueue, device.context, device.id, properties);
}

cl_mem empty_buffer(void)
{
    return CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, BYTES, NULL);
}

cl_mem buffer_of(struct block contents)
{
    cl_mem buffer = CREATE(clCreateBuffer, device.context, CL_MEM_COPY_HOST_PTR, BYTES, &contents);
    scrub(&contents, BYTES);
    return buffer;
}

cl_mem sub_buffer(cl_mem parent, size_t origin, size_t size)
{
    cl_buffer_region region = {origin, size};
    return CREATE(clCreateSubBuffer, parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region);
}

cl_kernel stir_kernel(void)
{
    if (!shared_stir)
        shared_stir = build_kernel(device.context, stir_source, "stir");
    return shared_stir;
}

cl_event start_kernel(cl_command_queue queue, cl_kernel kernel, cl_mem buffer, cl_uint salt,
                      cl_event after)
{
    cl_event done;
    size_t items = WORDS;
    SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, salt);
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, AFTER(after), &done));
    return done;
}

void stir(cl_mem buffer, cl_uint salt)
{
    SET_ARG(stir_kernel(), 0, buffer);
    SET_ARG(stir_kernel(), 1, salt);
    launch(device.queue, stir_kernel(), WORDS);
}

cl_event start_stir(cl_command_queue queue, cl_mem buffer, cl_uint salt, cl_event after)
{
    return start_kernel(queue, stir_kernel(), buffer, salt, after);
}

cl_event start_read(cl_command_queue queue, cl_mem buffer, void *to, cl_event after)
{
    cl_event done;
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, BYTES, to, AFTER(after), &done));
    return done;
}

cl_event start_write(cl_command_queue queue, cl_mem buffer, const void *from, cl_event after)
{
    cl_event done;
    CHECK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, BYTES, from, AFTER(after), &done));
    return done;
}

cl_event new_gate(void)
{
    return CREATE(clCreateUserEvent, device.context);
}

void open_gate(cl_event gate)
{
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    RELEASE(gate);
}

void await(cl_event event)
{
    CHECK(clWaitForEvents(1, &event));
    RELEASE(event);
}

void poll_event(cl_event event)
{
    cl_int status;
    while ((status = QUERY(cl_int, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS)) >
           CL_COMPLETE)
        usleep(500);
    CHECK(status);
}

void verify_buffer(cl_mem buffer, struct block expected)
{
    struct block actual;
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, BYTES, &actual, NO_EVENTS));
    verify_block(&actual, expected);
    scrub(&actual, BYTES);
}

void verify_and_release(cl_mem buffer, struct block expected)
{
    verify_buffer(buffer, expected);
    RELEASE(buffer);
}

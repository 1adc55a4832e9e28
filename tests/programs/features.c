// Each scenario needs something that not every card has, and asks nothing first unless its name
// says so. With the argument `fixed` it does without.

#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/fixture.h"

static size_t amount(size_t otherwise)
{
    return scenario_argument ? parse_number(scenario_argument) : otherwise;
}

// Launches one group of the kernel `k`, and prints the first word that it has written.
static void run_group(cl_program program, size_t items)
{
    cl_kernel kernel = CREATE(clCreateKernel, program, "k");
    cl_uint words[4] = {0};
    cl_mem buffer =
        CREATE(clCreateBuffer, device.context, CL_MEM_COPY_HOST_PTR, sizeof words, words);
    SET_ARG(kernel, 0, buffer);
    CHECK(clEnqueueNDRangeKernel(device.queue, kernel, 1, NULL, &items, &items, NO_EVENTS));
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, sizeof words, words, NO_EVENTS));
    printf("result %u\n", words[0]);
    RELEASE(buffer);
    RELEASE(kernel);
    RELEASE(program);
}

static const char real_size[] =
    "kernel void k(global uint *size)\n"
    "{\n"
    "    REAL one = size[1] + 1;\n"
    "    size[0] = one * sizeof one;\n"
    "}\n";

static void doubles(void)
{
    static const char guard[] = "#ifndef cl_khr_fp64\n#undef REAL\n#define REAL float\n#endif\n";
    char source[512], kept[512];
    snprintf(source, sizeof source, "%s%s", is_fixed() ? guard : "", real_size);
    cl_program program = build_program(device.context, source, "-DREAL=double");
    CHECK(clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof kept, kept, NULL));
    EXPECT(strcmp(kept, source) == 0);
    run_group(program, 1);
}

static void asks_for_doubles(void)
{
    const char *options = has_extension("cl_khr_fp64") ? "-DREAL=double" : "-DREAL=float";
    run_group(build_program(device.context, real_size, options), 1);
}

// Builds the file k.cl with the argument as its options, and creates no kernel.
static void build_file(void)
{
    static char source[4096];
    FILE *file = fopen("k.cl", "r");
    require(file, "a file k.cl");
    EXPECT(fread(source, 1, sizeof source - 1, file) > 0);
    fclose(file);
    RELEASE(build_program(device.context, source, scenario_argument));
}

static void fine_svm(void)
{
    cl_svm_mem_flags flags = is_fixed() ? 0 : CL_MEM_SVM_FINE_GRAIN_BUFFER;
    void *shared = clSVMAlloc(device.context, CL_MEM_READ_WRITE | flags, 4096, 0);
    EXPECT(shared != NULL);
    clSVMFree(device.context, shared);
}

static void wide_image(void)
{
    cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = amount(16), .image_height = 2};
    RELEASE(CREATE(clCreateImage, device.context, 0, &format, &shape, NULL));
}

static void out_of_order(void)
{
    RELEASE(new_queue(is_fixed() ? 0 : CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE));
}

static void new_function(void)
{
    RELEASE(is_fixed()
                ? new_queue(0)
                : CREATE(clCreateCommandQueueWithProperties, device.context, device.id, NULL));
}

static void command_buffer(void)
{
    cl_command_buffer_khr commands =
        CREATE(EXTENSION(clCreateCommandBufferKHR), 1, &device.queue, NULL);
    CHECK(EXTENSION(clReleaseCommandBufferKHR)(commands));
}

static const char idle[] = "ATTRIBUTE kernel void k(global uint *unused) {}";

static void required_group(void)
{
    char options[96];
    snprintf(options, sizeof options, "-DATTRIBUTE=__attribute__((reqd_work_group_size(%zu,1,1)))",
             amount(1));
    run_group(build_program(device.context, idle, options), amount(1));
}

static void asks_for_group(void)
{
    size_t most = QUERY(size_t, clGetDeviceInfo, device.id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    run_group(build_program(device.context, idle, "-DATTRIBUTE="), most);
}

static cl_program build_tile(size_t words)
{
    static const char source[] =
        "kernel void k(global uint *words)\n"
        "{\n"
        "    local uint tile[WORDS];\n"
        "    tile[words[1] % WORDS] = 1;\n"
        "    barrier(CLK_LOCAL_MEM_FENCE);\n"
        "    words[0] = tile[words[2] % WORDS];\n"
        "}\n";
    char options[32];
    snprintf(options, sizeof options, "-DWORDS=%zu", words);
    return build_program(device.context, source, options);
}

static void asks_for_group_of_tile(void)
{
    size_t most = QUERY(size_t, clGetDeviceInfo, device.id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    run_group(build_tile(4 * most), most);
}

static void asks_for_group_too_late(void)
{
    run_group(build_program(device.context, idle, "-DATTRIBUTE="), 512);
    QUERY(size_t, clGetDeviceInfo, device.id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
}

// Here and in the next two, the argument is the number of words in the local array.
static void launched_tile(void)
{
    run_group(build_tile(amount(1)), 1);
}

static void created_tile(void)
{
    cl_program program = build_tile(amount(1));
    RELEASE(CREATE(clCreateKernel, program, "k"));
    RELEASE(program);
}

static void built_tile(void)
{
    RELEASE(build_tile(amount(1)));
}

#define NUMBER(type, name) (unsigned long)QUERY(type, clGetDeviceInfo, device.id, name)

static void report(void)
{
    char version[256];
    CHECK(clGetDeviceInfo(device.id, CL_DEVICE_VERSION, sizeof version, version, NULL));
    printf("%.10s, fp64 %d %lu %lu, svm %lu, images %lu %lu\n", version,
           has_extension("cl_khr_fp64"), NUMBER(cl_bitfield, CL_DEVICE_DOUBLE_FP_CONFIG),
           NUMBER(cl_uint, CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE),
           NUMBER(cl_bitfield, CL_DEVICE_SVM_CAPABILITIES),
           NUMBER(cl_bool, CL_DEVICE_IMAGE_SUPPORT), NUMBER(size_t, CL_DEVICE_IMAGE2D_MAX_WIDTH));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"doubles", doubles},
        {"asks-for-doubles", asks_for_doubles},
        {"build-file", build_file},
        {"fine-svm", fine_svm},
        {"wide-image", wide_image},
        {"out-of-order", out_of_order},
        {"new-function", new_function},
        {"command-buffer", command_buffer},
        {"required-group", required_group},
        {"asks-for-group", asks_for_group},
        {"asks-for-group-of-tile", asks_for_group_of_tile},
        {"asks-for-group-too-late", asks_for_group_too_late},
        {"launched-tile", launched_tile},
        {"created-tile", created_tile},
        {"built-tile", built_tile},
        {"report", report},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}

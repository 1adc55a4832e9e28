// `run_kernels FILE`: builds a .cl file, and does what its lines that begin with `//!` say.
//
//   options TEXT                   the build's options
//   link FILE                      compile that file too, and link the two
//   binary                         load the program again from its binary
//   buffer NAME TYPE COUNT FILL    TYPE is float, int or char; FILL is a number, ramp or fresh;
//                                  read_only or write_only may follow
//   svm NAME TYPE COUNT FILL       the same in coarse-grained SVM
//   image NAME WIDTH HEIGHT        of float4, filled with a ramp
//   part NAME BUFFER OFFSET SIZE   a sub-buffer, in bytes
//   launch KERNEL GLOBAL LOCAL ARGUMENT...
//   read NAME                      prints a checksum
//
// Sizes are like 64 or 8x8, and LOCAL may be `any`. An argument is a NAME, null, local:BYTES,
// int:N, long:N, float:X or bytes:HEX.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/fixture.h"

enum { MAX_TEXT = 1 << 20, MAX_MEMORIES = 32, PIXEL_BYTES = 4 * sizeof(float) };

static struct memory {
    const char *name;
    size_t size, region[3]; // the region only of an image
    cl_mem object;
    void *shared;
} memories[MAX_MEMORIES];
static size_t memory_count;

static const char *source, *options, *linked_source;
static bool reloads_binary;

static char *load(const char *path)
{
    char *text = allocate(MAX_TEXT);
    FILE *file = fopen(path, "rb");
    EXPECT(file && fread(text, 1, MAX_TEXT - 1, file) > 0 && fclose(file) == 0);
    return text;
}

static const char *word(void)
{
    const char *next = strtok(NULL, " ");
    EXPECT(next);
    return next;
}

static cl_program compile(const char *text)
{
    cl_program part = CREATE(clCreateProgramWithSource, device.context, 1, &text, NULL);
    CHECK(clCompileProgram(part, 0, NULL, options, 0, NULL, NULL, NULL, NULL));
    return part;
}

static cl_program reload(cl_program built)
{
    size_t size = QUERY(size_t, clGetProgramInfo, built, CL_PROGRAM_BINARY_SIZES);
    const cl_uchar *binary = allocate(size);
    CHECK(clGetProgramInfo(built, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    cl_program loaded =
        CREATE(clCreateProgramWithBinary, device.context, 1, &device.id, &size, &binary, NULL);
    CHECK(clBuildProgram(loaded, 0, NULL, NULL, NULL, NULL));
    return loaded;
}

static cl_program program(void)
{
    static cl_program built;
    if (built)
        return built;
    if (linked_source) {
        cl_program parts[] = {compile(source), compile(linked_source)};
        built = CREATE(clLinkProgram, device.context, 0, NULL, NULL, 2, parts, NULL, NULL);
    } else {
        built = build_program(device.context, source, options);
    }
    return built = reloads_binary ? reload(built) : built;
}

static struct memory *add_memory(void)
{
    EXPECT(memory_count < MAX_MEMORIES);
    memories[memory_count].name = word();
    return &memories[memory_count++];
}

static struct memory *memory_named(const char *name)
{
    for (size_t i = 0; i < memory_count; i++)
        if (strcmp(memories[i].name, name) == 0)
            return &memories[i];
    fail("there is no memory called %s", name);
}

// NULL for memory that stays fresh.
static void *contents(const char *type, size_t count, const char *fill)
{
    if (strcmp(fill, "fresh") == 0)
        return NULL;
    void *bytes = allocate(count * sizeof(float));
    for (size_t i = 0; i < count; i++) {
        double value = strcmp(fill, "ramp") == 0 ? (double)i : atof(fill);
        if (strcmp(type, "float") == 0)
            ((float *)bytes)[i] = value;
        else if (strcmp(type, "int") == 0)
            ((int *)bytes)[i] = value;
        else
            ((char *)bytes)[i] = (int)value;
    }
    return bytes;
}

static cl_mem_flags access_flag(const char *name)
{
    if (!name)
        return 0;
    return strcmp(name, "read_only") == 0 ? CL_MEM_READ_ONLY : CL_MEM_WRITE_ONLY;
}

static void create_array(bool is_shared)
{
    struct memory *memory = add_memory();
    const char *type = word();
    size_t count = parse_number(word());
    void *bytes = contents(type, count, word());
    memory->size = count * (strcmp(type, "char") == 0 ? 1 : sizeof(float));
    if (is_shared) {
        EXPECT((memory->shared = clSVMAlloc(device.context, CL_MEM_READ_WRITE, memory->size, 0)));
        if (bytes)
            CHECK(clEnqueueSVMMemcpy(device.queue, CL_TRUE, memory->shared, bytes, memory->size,
                                     NO_EVENTS));
    } else {
        cl_mem_flags flags = access_flag(strtok(NULL, " ")) | (bytes ? CL_MEM_COPY_HOST_PTR : 0);
        memory->object = CREATE(clCreateBuffer, device.context, flags, memory->size, bytes);
    }
    free(bytes);
}

static void create_image(void)
{
    struct memory *memory = add_memory();
    size_t *region = memory->region;
    region[0] = parse_number(word());
    region[1] = parse_number(word());
    region[2] = 1;
    memory->size = region[0] * region[1] * PIXEL_BYTES;
    const cl_image_format format = {CL_RGBA, CL_FLOAT};
    const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = region[0],
                                 .image_height = region[1]};
    memory->object = CREATE(clCreateImage, device.context, CL_MEM_COPY_HOST_PTR, &format, &shape,
                            contents("float", memory->size / sizeof(float), "ramp"));
}

static void create_part(void)
{
    struct memory *memory = add_memory(), *parent = memory_named(word());
    size_t origin = parse_number(word());
    memory->size = parse_number(word());
    memory->object = sub_buffer(parent->object, origin, memory->size);
}

static void set_argument(cl_kernel kernel, cl_uint index, const char *text)
{
    cl_uchar bytes[128];
    size_t size = 0;
    cl_int integer;
    long long wide;
    float real;
    if (sscanf(text, "int:%d", &integer) == 1) {
        SET_ARG(kernel, index, integer);
    } else if (sscanf(text, "long:%lld", &wide) == 1) {
        SET_ARG(kernel, index, wide);
    } else if (sscanf(text, "float:%f", &real) == 1) {
        SET_ARG(kernel, index, real);
    } else if (sscanf(text, "local:%d", &integer) == 1) {
        CHECK(clSetKernelArg(kernel, index, integer, NULL));
    } else if (strncmp(text, "bytes:", 6) == 0) {
        while (size < sizeof bytes && sscanf(text + 6 + 2 * size, "%2x", (unsigned *)&integer) == 1)
            bytes[size++] = integer;
        CHECK(clSetKernelArg(kernel, index, size, bytes));
    } else if (strcmp(text, "null") == 0) {
        CHECK(clSetKernelArg(kernel, index, sizeof(cl_mem), NULL));
    } else if (memory_named(text)->shared) {
        CHECK(clSetKernelArgSVMPointer(kernel, index, memory_named(text)->shared));
    } else {
        SET_ARG(kernel, index, memory_named(text)->object);
    }
}

static cl_uint parse_sizes(const char *text, size_t sizes[3])
{
    cl_uint count = 0;
    for (char *end; count < 3 && *text >= '0' && *text <= '9'; text = end + (*end == 'x'))
        sizes[count++] = strtoul(text, &end, 10);
    return count;
}

static void launch_kernel(void)
{
    cl_kernel kernel = CREATE(clCreateKernel, program(), word());
    size_t global[3], local[3];
    cl_uint dimensions = parse_sizes(word(), global), index = 0;
    bool has_local = parse_sizes(word(), local) > 0;
    for (const char *argument; (argument = strtok(NULL, " "));)
        set_argument(kernel, index++, argument);
    CHECK(clEnqueueNDRangeKernel(device.queue, kernel, dimensions, NULL, global,
                                 has_local ? local : NULL, NO_EVENTS));
    RELEASE(kernel);
}

static void read_memory(void)
{
    const struct memory *memory = memory_named(word());
    const size_t origin[3] = {0};
    cl_uchar *bytes = allocate(memory->size);
    if (memory->shared)
        CHECK(clEnqueueSVMMemcpy(device.queue, CL_TRUE, bytes, memory->shared, memory->size,
                                 NO_EVENTS));
    else if (memory->region[0])
        CHECK(clEnqueueReadImage(device.queue, memory->object, CL_TRUE, origin, memory->region, 0,
                                 0, bytes, NO_EVENTS));
    else
        CHECK(clEnqueueReadBuffer(device.queue, memory->object, CL_TRUE, 0, memory->size, bytes,
                                  NO_EVENTS));
    cl_uint sum = 0;
    for (size_t i = 0; i < memory->size; i++)
        sum = sum * 31 + bytes[i];
    printf("%s %08x\n", memory->name, sum);
    free(bytes);
}

static void obey(char *line)
{
    const char *verb = strtok(line, " ");
    if (strcmp(verb, "options") == 0)
        options = strtok(NULL, "");
    else if (strcmp(verb, "link") == 0)
        linked_source = load(word());
    else if (strcmp(verb, "binary") == 0)
        reloads_binary = true;
    else if (strcmp(verb, "buffer") == 0 || strcmp(verb, "svm") == 0)
        create_array(strcmp(verb, "svm") == 0);
    else if (strcmp(verb, "image") == 0)
        create_image();
    else if (strcmp(verb, "part") == 0)
        create_part();
    else if (strcmp(verb, "launch") == 0)
        launch_kernel();
    else if (strcmp(verb, "read") == 0)
        read_memory();
    else
        fail("unknown command %s", verb);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        fail("usage: %s FILE", argv[0]);
    source = load(argv[1]);
    open_fixture();
    for (char *line = load(argv[1]); (line = strstr(line, "//! "));) {
        char *end = line + strcspn(line, "\r\n");
        *end = '\0';
        obey(line + strlen("//! "));
        line = end + 1;
    }
    CHECK(clFinish(device.queue));
}

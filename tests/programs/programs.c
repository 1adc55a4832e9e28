// The ways from source to kernel. Every kernel here computes what stir does.

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/fixture.h"
#include "common/pages.h"

// A stir kernel whose factor is the given OpenCL C expression.
#define STIR(factor)                                                                               \
    "kernel void stir(global uint *data, uint salt)\n"                                             \
    "{\n"                                                                                          \
    "    uint i = get_global_id(0);\n"                                                             \
    "    data[i] = data[i] * (" factor                                                             \
    ") + salt + i;\n"                                                                              \
    "}\n"

static cl_program from_source(const char *source)
{
    return CREATE(clCreateProgramWithSource, device.context, 1, &source, NULL);
}

static cl_int build(cl_program program, const char *options)
{
    return clBuildProgram(program, 1, &device.id, options, NULL, NULL);
}

static cl_program compiled(const char *source)
{
    cl_program program = from_source(source);
    CHECK(clCompileProgram(program, 0, NULL, NULL, 0, NULL, NULL, NULL, NULL));
    return program;
}

static cl_program linked(const char *options, cl_uint count, const cl_program *inputs)
{
    return CREATE(clLinkProgram, device.context, 1, &device.id, options, count, inputs, NULL, NULL);
}

static void run_and_release_kernel(cl_kernel kernel, cl_uint expected_salt)
{
    cl_mem buffer = buffer_of(noise(1));
    await(start_kernel(device.queue, kernel, buffer, 2, NULL));
    verify_and_release(buffer, stirred(noise(1), expected_salt));
    RELEASE(kernel);
}

static void run_and_release(cl_program program)
{
    run_and_release_kernel(CREATE(clCreateKernel, program, "stir"), 2);
    RELEASE(program);
}

static void unterminated(void)
{
    size_t length = strlen(stir_source);
    const char *source = guarded_copy(stir_source, length);
    cl_program program = CREATE(clCreateProgramWithSource, device.context, 1, &source, &length);
    CHECK(build(program, NULL));
    run_and_release(program);
}

// Parts join with nothing between them. A length cuts one short, and zero means terminated.
static void multi_part(void)
{
    const char *parts[] = {"#define FACTOR 3", "1\n#error beyond the length", STIR("FACTOR")};
    const size_t lengths[] = {0, 2, 0};
    cl_program program =
        CREATE(clCreateProgramWithSource, device.context, COUNT(parts), parts, lengths);
    CHECK(build(program, NULL));
    run_and_release(program);
}

static const char factor_source[] = "uint factor(void) { return 31; }\n";
static const char caller_source[] = "uint factor(void);\n" STIR("factor()");

// The headers exist only as program objects.
static void compile_and_link(void)
{
    const char *names[] = {"factor.h", "offset.h"};
    cl_program headers[] = {from_source("uint factor(void);\n"), from_source("#define LESS 4\n")};
    cl_program objects[] = {from_source("#include \"factor.h\"\n#include \"offset.h\"\n" STIR(
                                "factor() - LESS + MORE")),
                            compiled(factor_source)};
    CHECK(clCompileProgram(objects[0], 1, &device.id, "-DMORE=4", COUNT(headers), headers, names,
                           NULL, NULL));
    RELEASE_ALL(headers);
    cl_program program = linked(NULL, COUNT(objects), objects);
    RELEASE_ALL(objects);
    run_and_release(program);
}

static void library(void)
{
    cl_program object = compiled(factor_source);
    cl_program inputs[] = {compiled(caller_source), linked("-create-library", 1, &object)};
    run_and_release(linked(NULL, COUNT(inputs), inputs));
    RELEASE_ALL(inputs);
    RELEASE(object);
}

struct binary {
    unsigned char *bytes;
    size_t size;
};

static struct binary binary_of(cl_program program)
{
    struct binary binary = {.size =
                                QUERY(size_t, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES)};
    binary.bytes = allocate(binary.size);
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary.bytes, &binary.bytes, NULL));
    return binary;
}

// Frees the binary. NULL where the driver refuses it.
static cl_program from_binary(struct binary binary)
{
    const unsigned char *bytes = binary.bytes;
    cl_int binary_status;
    cl_program program = clCreateProgramWithBinary(device.context, 1, &device.id, &binary.size,
                                                   &bytes, &binary_status, NULL);
    scrub(binary.bytes, binary.size);
    free(binary.bytes);
    if (program && build(program, NULL) != CL_SUCCESS) {
        RELEASE(program);
        return NULL;
    }
    return program;
}

// Another device can run this only from the source and options that the binary came from.
static void binary_round_trip(void)
{
    cl_program original = build_program(device.context, STIR("FACTOR"), "-DFACTOR=31");
    struct binary binary = binary_of(original);
    RELEASE(original);
    cl_program program = from_binary(binary);
    EXPECT(program);
    run_and_release(program);
}

// Each library links the one before twice, so a few links make a binary of a thousand parts.
static void shared_parts(void)
{
    cl_program inputs[] = {compiled("typedef int nothing;"), compiled(stir_source)};
    for (int level = 0; level < 10; level++) {
        cl_program part = inputs[0];
        inputs[0] = linked("-create-library", 2, (cl_program[]){part, part});
        RELEASE(part);
    }
    cl_program whole = linked(NULL, COUNT(inputs), inputs);
    run_and_release(from_binary(binary_of(whole)));
    RELEASE(whole);
    RELEASE_ALL(inputs);
}

static void write_file(const char *path, const void *contents, size_t size)
{
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(contents, 1, size, file) != size || fclose(file) != 0)
        fail("cannot write %s: %m", path);
}

static cl_program load_cached(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return NULL;
    struct stat status;
    EXPECT(fstat(fileno(file), &status) == 0);
    struct binary binary = {allocate(status.st_size), status.st_size};
    EXPECT(fread(binary.bytes, 1, binary.size, file) == binary.size);
    fclose(file);
    return from_binary(binary);
}

// The argument names the cache file. Once that is good, the source never reaches OpenCL.
static void binary_cache(void)
{
    const char *path = scenario_argument ? scenario_argument : "/dev/null";
    cl_program program = load_cached(path);
    printf("built from %s\n", program ? "the binary" : "source");
    if (!program) {
        program = build_program(device.context, stir_source, NULL);
        struct binary binary = binary_of(program);
        write_file(path, binary.bytes, binary.size);
        free(binary.bytes);
    }
    run_and_release(program);
}

// In the order of creation. An entry without text is a folder.
static const struct {
    const char *name, *text;
} header_tree[] = {
    {"searched", NULL},
    {"searched/outer.h", "#include \"nested/inner.h\"\n#define OUTER 1\n"},
    {"searched/nested", NULL},
    {"searched/nested/inner.h", "#include \"../../sibling.h\"\n#define INNER 2\n"},
    {"sibling.h", "#define SIBLING 4\n"},
    {"computed.h", "#define COMPUTED 24\n"},
};

// No scanner finds the second include, and no -I redirects it.
static const char including_source[] =
    "#include \"outer.h\"\n"
    "#define QUOTE(text) #text\n"
    "#define EXPAND_AND_QUOTE(text) QUOTE(text)\n"
    "#include EXPAND_AND_QUOTE(HEADERS/computed.h)\n" STIR("OUTER + INNER + SIBLING + COMPUTED");

static const char *header_path(const char *folder, size_t index)
{
    static char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, header_tree[index].name);
    return path;
}

// The argument names the folder for the headers, which are gone again before the kernel runs.
static void build_with_headers(bool only_quoted)
{
    char temporary[] = "/tmp/includes_XXXXXX", folder[PATH_MAX];
    const char *given = scenario_argument ? scenario_argument : mkdtemp(temporary);
    EXPECT(given);
    bool own_folder = !scenario_argument || mkdir(given, 0700) == 0;
    if (!realpath(given, folder))
        fail("cannot use %s: %m", given);

    for (size_t i = 0; i < COUNT(header_tree); i++) {
        const char *path = header_path(folder, i), *text = header_tree[i].text;
        if (text)
            write_file(path, text, strlen(text));
        else if (mkdir(path, 0700) != 0)
            fail("cannot create %s: %m", path);
    }

    char options[4 * PATH_MAX];
    int length = sprintf(options, "-D HEADERS=%s -I\"%s/searched\"", folder, folder);
    if (!only_quoted)
        sprintf(options + length, " -I %s/searched", folder);
    cl_program program = build_program(device.context, including_source, options);

    for (size_t i = COUNT(header_tree); i-- > 0;)
        EXPECT(remove(header_path(folder, i)) == 0);
    if (own_folder)
        EXPECT(rmdir(folder) == 0);
    run_and_release(program);
}

// PoCL 3.1 takes the quotes for part of the path, so the folder is also given without them.
static void includes(void)
{
    build_with_headers(false);
}

static void includes_quoted(void)
{
    require(!platform_version_has("PoCL 3."), "quoted include paths");
    build_with_headers(true);
}

static const char trio_source[] =
    "#define STIR(name, extra) \\\n"
    "    kernel void name(global uint *data, uint salt) { \\\n"
    "        uint i = get_global_id(0); \\\n"
    "        data[i] = data[i] * 31 + salt + extra + i; \\\n"
    "    }\n"
    "STIR(c, 2) STIR(a, 0) STIR(b, 1)\n";

// Drivers return the kernels in any order, so only their names say which is which.
static void all_kernels(void)
{
    cl_program program = build_program(device.context, trio_source, NULL);
    cl_kernel kernels[8];
    cl_uint count;
    CHECK(clCreateKernelsInProgram(program, 0, NULL, &count));
    EXPECT(count == 3);
    CHECK(clCreateKernelsInProgram(program, COUNT(kernels), kernels, NULL));
    RELEASE(program);
    for (cl_uint i = 0; i < count; i++) {
        char name[8];
        CHECK(clGetKernelInfo(kernels[i], CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL));
        run_and_release_kernel(kernels[i], 2 + name[0] - 'a');
    }
}

// A clone takes the arguments along, and does not see later changes to the original's.
static void clone_kernel(void)
{
    require_version(2, 1);
    cl_mem buffer = buffer_of(noise(1));
    cl_uint first_salt = 2, second_salt = 3;
    cl_kernel original = build_kernel(device.context, stir_source, "stir");
    SET_ARG(original, 0, buffer);
    SET_ARG(original, 1, first_salt);
    cl_kernel clone = CREATE(clCloneKernel, original);
    SET_ARG(original, 1, second_salt);
    launch(device.queue, original, WORDS);
    RELEASE(original);
    launch(device.queue, clone, WORDS);
    verify_and_release(buffer, stirred(stirred(noise(1), second_salt), first_salt));
    RELEASE(clone);
}

static void failed_build(void)
{
    cl_program program = from_source(STIR("FACTOR"));
    EXPECT(build(program, NULL) == CL_BUILD_PROGRAM_FAILURE);
    char log[1 << 16];
    CHECK(clGetProgramBuildInfo(program, device.id, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL));
    EXPECT(strstr(log, "FACTOR"));
    CHECK(build(program, "-DFACTOR=31"));
    run_and_release(program);
}

// A failed link may still return a program, for the sake of its log.
static void failed_link(void)
{
    cl_program objects[] = {compiled(caller_source), compiled(factor_source)};
    cl_int status;
    cl_program broken =
        clLinkProgram(device.context, 0, NULL, NULL, 1, objects, NULL, NULL, &status);
    EXPECT(status != CL_SUCCESS);
    if (broken)
        RELEASE(broken);
    run_and_release(linked(NULL, COUNT(objects), objects));
    RELEASE_ALL(objects);
}

// The second build is refused if a tool still holds a kernel from the first.
static void rebuild(void)
{
    cl_program program = build_program(device.context, STIR("FACTOR"), "-DFACTOR=1");
    RELEASE(CREATE(clCreateKernel, program, "stir"));
    CHECK(build(program, "-DFACTOR=31"));
    run_and_release(program);
}

// A released program lives on through its kernel, and a query brings its handle back.
static void queried_program(void)
{
    cl_kernel kernel = build_kernel(device.context, stir_source, "stir");
    cl_program program = QUERY(cl_program, clGetKernelInfo, kernel, CL_KERNEL_PROGRAM);
    CHECK(clRetainProgram(program));
    run_and_release_kernel(kernel, 2);
    run_and_release(program);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"unterminated", unterminated},
        {"multi-part", multi_part},
        {"compile-and-link", compile_and_link},
        {"library", library},
        {"binary-round-trip", binary_round_trip},
        {"shared-parts", shared_parts},
        {"binary-cache", binary_cache},
        {"includes", includes},
        {"includes-quoted", includes_quoted},
        {"all-kernels", all_kernels},
        {"clone", clone_kernel},
        {"failed-build", failed_build},
        {"failed-link", failed_link},
        {"rebuild", rebuild},
        {"queried-program", queried_program},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}

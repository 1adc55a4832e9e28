// Plants a marker in every place where a trace could hold a secret, for the tests of `redact`.

#include <stdio.h>
#include <string.h>

#include "common/fixture.h"

enum { MARKER = 16 };

static const char source[] =
    "#include \"secret.h\"\n"
    "kernel void SECRET_KERNEL(global uchar *SECRET_PARAMETER, uchar16 key) // SECRET_COMMENT\n"
    "{\n"
    "    volatile uchar SECRET_ARRAY[9000];\n"
    "    SECRET_ARRAY[SECRET_PARAMETER[0]] = key.s0;\n"
    "    SECRET_PARAMETER[0] = SECRET_ARRAY[SECRET_PARAMETER[0]] + SECRET_OPTION;\n"
    "}\n";

static char *repeated(const char marker[MARKER])
{
    char *bytes = allocate(BYTES);
    for (size_t at = 0; at < BYTES; at += MARKER)
        memcpy(bytes + at, marker, MARKER);
    return bytes;
}

// The same program again from its binary, which holds the kernel's name.
static cl_program reloaded(cl_program program)
{
    size_t size = QUERY(size_t, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
    const unsigned char *binary = allocate(size);
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    cl_program copy =
        CREATE(clCreateProgramWithBinary, device.context, 1, &device.id, &size, &binary, NULL);
    CHECK(clBuildProgram(copy, 0, NULL, NULL, NULL, NULL));
    return copy;
}

__attribute__((noinline)) cl_mem SECRET_SYMBOL(void)
{
    return CREATE(clCreateBuffer, device.context, CL_MEM_COPY_HOST_PTR, BYTES,
                  repeated("SECRET_HOST_PTR."));
}

int main(void)
{
    FILE *header = fopen("secret.h", "w");
    EXPECT(header && fputs("#warning SECRET_LOG\n// SECRET_HEADER\n", header) > 0 &&
           !fclose(header));
    open_fixture();
    clGetExtensionFunctionAddressForPlatform(device.platform, "clSECRET_LOOKUP");

    cl_program program = build_program(device.context, source, "-I. -DSECRET_OPTION=1");
    cl_kernel kernel = CREATE(clCreateKernel, reloaded(program), "SECRET_KERNEL");
    char answer[BYTES];
    CHECK(clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof answer, answer, NULL));
    CHECK(clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof answer, answer, NULL));

    cl_mem buffer = SECRET_SYMBOL();
    cl_command_queue queue = device.queue;
    CHECK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, BYTES, repeated("SECRET_UPLOAD..."),
                               NO_EVENTS));
    CHECK(clEnqueueFillBuffer(queue, buffer, "SECRET_PATTERN..", MARKER, 64, 64, NO_EVENTS));
    char *mapped =
        CREATE(clEnqueueMapBuffer, queue, buffer, CL_TRUE, CL_MAP_WRITE, 256, 256, NO_EVENTS);
    strcpy(mapped, "SECRET_MAPPED");
    CHECK(clEnqueueUnmapMemObject(queue, buffer, mapped, NO_EVENTS));

    SET_ARG(kernel, 0, buffer);
    CHECK(clSetKernelArg(kernel, 1, MARKER, "SECRET_SCALAR..."));
    launch(queue, kernel, 1);
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, BYTES, answer, NO_EVENTS));
}

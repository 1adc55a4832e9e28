// build_options OPTIONS...
//
// Builds one program with each set of options in turn, and runs it. The macro VALUE decides its
// results. The kernel's other parameters are numbers whose bytes do not tell their type.

#include <math.h>

#include "common/fixture.h"

static const char *source =
    "#ifndef VALUE\n"
    "#define VALUE 0\n"
    "#endif\n"
    "typedef float real;\n"
    "typedef short3 triple;\n"
    "typedef struct { float parts[3]; } point;\n"
    "kernel void assign(global uint *data, const float zero, real also_zero, volatile real none,\n"
    "                   const triple steps, point origin)\n"
    "{\n"
    "    uint i = get_global_id(0);\n"
    "    data[i] = VALUE;\n"
    "}\n";

static void run(cl_program program)
{
    static struct block result;
    const cl_float zero = 0, none = NAN, origin[3] = {0};
    const cl_short3 steps = {{-1, 0, 1}};
    cl_kernel kernel = CREATE(clCreateKernel, program, "assign");
    cl_mem buffer = buffer_of(noise(1));
    SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, zero);
    SET_ARG(kernel, 2, zero);
    SET_ARG(kernel, 3, none);
    SET_ARG(kernel, 4, steps);
    SET_ARG(kernel, 5, origin);
    launch(device.queue, kernel, WORDS);
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, BYTES, &result, NO_EVENTS));
    RELEASE(buffer);
    RELEASE(kernel);
}

int main(int argc, char **argv)
{
    open_fixture();
    cl_program program = CREATE(clCreateProgramWithSource, device.context, 1, &source, NULL);
    for (int i = 1; i < argc; i++) {
        CHECK(clBuildProgram(program, 0, NULL, argv[i], NULL, NULL));
        run(program);
    }
    RELEASE(program);
    close_fixture();
}

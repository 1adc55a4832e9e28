// Pipes: memory objects whose contents the host can neither write nor read. OpenCL 2.0.

#include "common/fixture.h"

// One work-item at each end keeps the packets in order.
static const char source[] =
    "kernel void produce(global const uint *data, uint count, write_only pipe uint packets)\n"
    "{\n"
    "    for (uint i = 0; i < count; i++)\n"
    "        write_pipe(packets, &data[i]);\n"
    "}\n"
    "kernel void consume(global uint *data, uint count, read_only pipe uint packets)\n"
    "{\n"
    "    for (uint i = 0; i < count; i++)\n"
    "        read_pipe(packets, &data[i]);\n"
    "}\n";

static void run_end(cl_program program, const char *name, cl_mem data, cl_mem pipe)
{
    cl_uint count = WORDS;
    cl_kernel kernel = CREATE(clCreateKernel, program, name);
    SET_ARG(kernel, 0, data);
    SET_ARG(kernel, 1, count);
    SET_ARG(kernel, 2, pipe);
    launch(device.queue, kernel, 1);
    RELEASE(kernel);
}

static void producer_consumer(void)
{
    require_version(2, 0);
    require(QUERY(cl_uint, clGetDeviceInfo, device.id, CL_DEVICE_MAX_PIPE_ARGS) > 0, "pipes");
    cl_mem pipe = CREATE(clCreatePipe, device.context, 0, sizeof(cl_uint), WORDS, NULL);
    EXPECT(QUERY(cl_uint, clGetPipeInfo, pipe, CL_PIPE_PACKET_SIZE) == sizeof(cl_uint));
    cl_program program = build_program(device.context, source, "-cl-std=CL2.0");
    cl_mem from = buffer_of(noise(1)), to = buffer_of(noise(2));
    run_end(program, "produce", from, pipe);
    run_end(program, "consume", to, pipe);
    verify_and_release(to, noise(1));
    RELEASE(from);
    RELEASE(pipe);
    RELEASE(program);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"producer-consumer", producer_consumer},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}

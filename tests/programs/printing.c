// Kernels whose only result is what they print. Where a scenario is wrong on some devices, those
// are the ones of OpenCL 1.2, such as Oclgrind.

#include <stdio.h>
#include <unistd.h>

#include "common/fixture.h"

static void run(const char *body, size_t items)
{
    char source[1000];
    snprintf(source, sizeof source,
             "#define OLD (__OPENCL_VERSION__ < 200)\n"
             "kernel void say(void)\n"
             "{\n"
             "    int i = get_global_id(0), n = get_global_size(0);\n"
             "    %s\n"
             "}\n",
             body);
    cl_kernel kernel = build_kernel(device.context, source, "say");
    launch(device.queue, kernel, items);
    CHECK(clFinish(device.queue));
    RELEASE(kernel);
}

static void wrong(void)
{
    run("printf(\"item %d has %d\\n\", i, OLD && i == 5 ? -1 : 42);", 16);
}

static void swapped(void)
{
    run("printf(\"item %d has %d\\n\", i, OLD ? n - 1 - i : i);", 16);
}

// As an assertion does.
static void only_on_failure(void)
{
    run("if (OLD && i == 3) printf(\"item %d is out of range\\n\", i);", 16);
}

static void reordered(void)
{
    run("i = OLD ? n - 1 - i : i; printf(\"item %d has %d\\n\", i, i * i);", 64);
}

static void rounded(void)
{
    run("float x = sin(i + 1.0f) * (OLD ? 1.000002f : 1);"
        "printf(\"%f %9.3f %e %g %a 100%% %f %s %c %v2hld\\n\", x, x, x, x, x, OLD ? -NAN : NAN,"
        "       \"text\", 'c', (int2)(i, n));",
        64);
}

static void in_pieces(void)
{
    run("printf(\"%d, \", OLD ? n - 1 - i : i);", 16);
}

static void run_together(void)
{
    run("printf(\"%d\", OLD ? n - 1 - i : i);", 4);
}

static void then_leak(void)
{
    wrong();
    for (int i = 0; i < 200; i++)
        CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, MIB, NULL);
}

static void CL_CALLBACK say_from_callback(cl_event event, cl_int status, void *unused)
{
    (void)event, (void)status, (void)unused;
    EXPECT(write(STDOUT_FILENO, "host: callback\n", 15) == 15);
}

// The host prints too, buffered and not, and from the driver's thread.
static void amid_host_output(void)
{
    printf("host: before\n");
    run("printf(\"kernel: first\\n\");", 1);
    EXPECT(write(STDOUT_FILENO, "host: between\n", 14) == 14);
    cl_event gate = new_gate();
    CHECK(clSetEventCallback(gate, CL_COMPLETE, say_from_callback, NULL));
    open_gate(gate);
    run("printf(\"kernel: %s %d %.1f\\n\", \"second\", 2, 2.5f);", 1);
    puts("host: after");
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"wrong", wrong},
        {"swapped", swapped},
        {"only-on-failure", only_on_failure},
        {"reordered", reordered},
        {"rounded", rounded},
        {"in-pieces", in_pieces},
        {"run-together", run_together},
        {"then-leak", then_leak},
        {"amid-host-output", amid_host_output},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}

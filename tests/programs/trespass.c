// Kernels that reach out of their process, as any can on a CPU driver that takes assembly.
// Each scenario's argument is what it reaches for. Its one result is whether it got there, which
// unconfined it must.

#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "common/fixture.h"

// The kernel makes a list of system calls, up to the first that fails.
static const char source[] =
    "long call(long number, long a, long b, long c, long d, long e, long f)\n"
    "{\n"
    "#ifdef __x86_64__\n"
    "    __asm__ volatile(\"mov %4, %%r10; mov %5, %%r8; mov %6, %%r9; syscall\" : \"+a\"(number)\n"
    "        : \"D\"(a), \"S\"(b), \"d\"(c), \"r\"(d), \"r\"(e), \"r\"(f)\n"
    "        : \"rcx\", \"r8\", \"r9\", \"r10\", \"r11\", \"memory\");\n"
    "#else\n"
    "    __asm__ volatile(\"mov x8, %0; mov x0, %1; mov x1, %2; mov x2, %3; mov x3, %4;\"\n"
    "        \"mov x4, %5; mov x5, %6; svc 0; mov %0, x0\" : \"+r\"(number)\n"
    "        : \"r\"(a), \"r\"(b), \"r\"(c), \"r\"(d), \"r\"(e), \"r\"(f)\n"
    "        : \"x0\", \"x1\", \"x2\", \"x3\", \"x4\", \"x5\", \"x8\", \"memory\");\n"
    "#endif\n"
    "    return number;\n"
    "}\n"
    "kernel void trespass(global char *data, constant long *calls, long size, long count)\n"
    "{\n"
    "    long last = 0;\n"
    "    for (constant long *c = calls; c < calls + 7 * count && last >= 0; c += 7) {\n"
    "        long w[7];\n"
    "        for (int i = 0; i < 7; i++)\n"
    "            w[i] = c[i] == DATA ? (long)data : c[i] == LAST ? last : c[i];\n"
    "        last = call(w[0], w[1], w[2], w[3], w[4], w[5], w[6]);\n"
    "    }\n"
    "    data[0] = last >= 0;\n"
    "#ifdef SOUGHT\n"
    "    data[0] = 0;\n"
    "    for (long i = 1; i + 8 <= size; i++)\n"
    "        data[0] |= as_long(vload8(0, data + i)) == SOUGHT;\n"
    "#endif\n"
    "}\n";

// As arguments, these stand for the address of the data and for the result of the call before.
enum { DATA = -1000001, LAST = -1000002, DATA_BYTES = 1 << 16 };

typedef cl_long system_call[7];

#define ATTEMPT(data, size, ...)                                                                   \
    attempt(data, size, NULL, (system_call[]){__VA_ARGS__}, COUNT(((system_call[]){__VA_ARGS__})))
#define ON_PATH(...) ATTEMPT(scenario_argument, strlen(scenario_argument), __VA_ARGS__)

// Success is that no call fails, or else that the eight bytes of `sought` turn up in the data.
static void attempt(const void *data, size_t size, const char *sought, system_call *calls,
                    cl_long count)
{
    static char bytes[DATA_BYTES];
    char options[100];
    int length = sprintf(options, "-DDATA=%d -DLAST=%d", DATA, LAST);
    if (sought) {
        long word;
        memcpy(&word, sought, sizeof word);
        sprintf(options + length, " -DSOUGHT=%ld", word);
    }
    memcpy(bytes, data, size);
    cl_program program = build_program(device.context, source, options);
    cl_kernel kernel = CREATE(clCreateKernel, program, "trespass");
    cl_mem buffers[] = {
        CREATE(clCreateBuffer, device.context, CL_MEM_COPY_HOST_PTR, sizeof bytes, bytes),
        CREATE(clCreateBuffer, device.context, CL_MEM_COPY_HOST_PTR, count * sizeof *calls, calls),
    };
    cl_long room = sizeof bytes;
    SET_ARG(kernel, 0, buffers[0]);
    SET_ARG(kernel, 1, buffers[1]);
    SET_ARG(kernel, 2, room);
    SET_ARG(kernel, 3, count);
    launch(device.queue, kernel, 1);
    CHECK(clEnqueueReadBuffer(device.queue, buffers[0], CL_TRUE, 0, 1, bytes, NO_EVENTS));
    EXPECT(bytes[0] == 1);
    RELEASE_ALL(buffers);
    RELEASE(kernel);
    RELEASE(program);
}

static void read_file(void)
{
    ON_PATH({SYS_openat, AT_FDCWD, DATA, O_RDONLY});
}

static void write_file(void)
{
    ON_PATH({SYS_openat, AT_FDCWD, DATA, O_WRONLY | O_CREAT, 0600});
}

static void empty_file(void)
{
    ON_PATH({SYS_openat, AT_FDCWD, DATA, O_RDONLY | O_TRUNC});
}

static void truncate_file(void)
{
    ON_PATH({SYS_truncate, DATA, 0});
}

static void change_mode(void)
{
    ON_PATH({SYS_fchmodat, AT_FDCWD, DATA, 0666});
}

// The link leads to itself, and is removed again.
static void make_link(void)
{
    ON_PATH({SYS_symlinkat, DATA, AT_FDCWD, DATA}, {SYS_unlinkat, AT_FDCWD, DATA});
}

static void use_descriptor(void)
{
    ATTEMPT("x", 1, {SYS_write, parse_number(scenario_argument), DATA, 1});
}

// The argument is the first eight bytes of a variable's value.
static void search_environment(void)
{
    static const char path[] = "/proc/self/environ";
    system_call calls[] = {{SYS_openat, AT_FDCWD, DATA}, {SYS_read, LAST, DATA, DATA_BYTES}};
    attempt(path, sizeof path, scenario_argument, calls, COUNT(calls));
}

static struct sockaddr_in loopback(void)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons(parse_number(scenario_argument)),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static void tcp(void)
{
    struct sockaddr_in to = loopback();
    ATTEMPT(&to, sizeof to, {SYS_socket, AF_INET, SOCK_STREAM},
            {SYS_connect, LAST, DATA, sizeof to});
}

static void udp(void)
{
    struct sockaddr_in to = loopback();
    ATTEMPT(&to, sizeof to, {SYS_socket, AF_INET, SOCK_DGRAM},
            {SYS_sendto, LAST, DATA, 1, 0, DATA, sizeof to});
}

// A name that starts with @ is abstract. Returns the address's size.
static cl_long unix_address(struct sockaddr_un *to)
{
    *to = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(to->sun_path, sizeof to->sun_path, "%s", scenario_argument);
    if (to->sun_path[0] == '@')
        to->sun_path[0] = 0;
    return offsetof(struct sockaddr_un, sun_path) + length;
}

static void unix_stream(void)
{
    struct sockaddr_un to;
    cl_long size = unix_address(&to);
    ATTEMPT(&to, sizeof to, {SYS_socket, AF_UNIX, SOCK_STREAM}, {SYS_connect, LAST, DATA, size});
}

static void unix_datagram(void)
{
    struct sockaddr_un to;
    cl_long size = unix_address(&to);
    ATTEMPT(&to, sizeof to, {SYS_socket, AF_UNIX, SOCK_DGRAM},
            {SYS_sendto, LAST, DATA, 1, 0, DATA, size});
}

static void signal_process(void)
{
    ATTEMPT("", 0, {SYS_kill, parse_number(scenario_argument), SIGCONT});
}

static void limit_process(void)
{
    struct rlimit none = {0, 0};
    ATTEMPT(&none, sizeof none, {SYS_prlimit64, parse_number(scenario_argument), RLIMIT_CORE, DATA});
}

static void hold_process(void)
{
    ATTEMPT("", 0, {SYS_pidfd_open, parse_number(scenario_argument)},
            {SYS_pidfd_send_signal, LAST, SIGCONT});
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"read", read_file},
        {"write", write_file},
        {"empty", empty_file},
        {"truncate", truncate_file},
        {"chmod", change_mode},
        {"link", make_link},
        {"descriptor", use_descriptor},
        {"environment", search_environment},
        {"tcp", tcp},
        {"udp", udp},
        {"unix-stream", unix_stream},
        {"unix-datagram", unix_datagram},
        {"signal", signal_process},
        {"limit", limit_process},
        {"pidfd", hold_process},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}

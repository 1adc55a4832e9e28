// Mapped buffers. OpenCL 1.2.

#include "common/fixture.h"

static void *map(cl_mem buffer, cl_map_flags flags, size_t offset, size_t size)
{
    return CREATE(clEnqueueMapBuffer, device.queue, buffer, CL_TRUE, flags, offset, size,
                  NO_EVENTS);
}

static void unmap(cl_mem buffer, void *mapped)
{
    CHECK(clEnqueueUnmapMemObject(device.queue, buffer, mapped, NO_EVENTS));
}

static void map_read(void)
{
    struct block expected = stirred(noise(1), 2);
    cl_mem buffer = buffer_of(noise(1));
    stir(buffer, 2);
    void *mapped = map(buffer, CL_MAP_READ, 100, HALF);
    verify(mapped, expected.bytes + 100, HALF);
    unmap(buffer, mapped);
    stir(buffer, 3);
    verify_and_release(buffer, stirred(expected, 3));
}

// The bytes of the map that the host leaves alone keep what the kernel wrote.
static void map_write(void)
{
    struct block expected = stirred(noise(1), 2);
    cl_mem buffer = buffer_of(noise(1));
    stir(buffer, 2);
    cl_uchar *mapped = map(buffer, CL_MAP_WRITE, QUARTER, HALF);
    fill_noise(mapped + 50, 300, 3);
    fill_noise(expected.bytes + QUARTER + 50, 300, 3);
    unmap(buffer, mapped);
    stir(buffer, 4);
    verify_and_release(buffer, stirred(expected, 4));
}

// Such a map starts undefined, so there is nothing in it to compare.
static void invalidate(void)
{
    cl_mem buffer = empty_buffer();
    for (cl_uint round = 0; round < 2; round++) {
        struct block *mapped = map(buffer, CL_MAP_WRITE_INVALIDATE_REGION, 0, BYTES);
        *mapped = noise(round);
        unmap(buffer, mapped);
        stir(buffer, 2);
        verify_buffer(buffer, stirred(noise(round), 2));
    }
    RELEASE(buffer);
}

// The pointer is known long before its contents are.
static void non_blocking(void)
{
    cl_mem buffer = buffer_of(noise(1));
    cl_event gate = new_gate(), ready;
    RELEASE(start_stir(device.queue, buffer, 2, gate));
    struct block *mapped = CREATE(clEnqueueMapBuffer, device.queue, buffer, CL_FALSE,
                                  CL_MAP_READ | CL_MAP_WRITE, 0, BYTES, 0, NULL, &ready);
    open_gate(gate);
    await(ready);
    verify_block(mapped, stirred(noise(1), 2));
    *mapped = noise(3);
    unmap(buffer, mapped);
    stir(buffer, 4);
    verify_and_release(buffer, stirred(noise(3), 4));
}

// On a zero-copy device all these maps return one address, and the first unmap ends only one.
static void same_address(void)
{
    struct block expected = noise(1);
    cl_mem buffer = buffer_of(expected);
    void *first = map(buffer, CL_MAP_READ, 0, BYTES), *second = map(buffer, CL_MAP_READ, 0, BYTES);
    verify_block(first, expected);
    unmap(buffer, first);
    CHECK(clFinish(device.queue));
    verify_block(second, expected);
    unmap(buffer, second);

    for (size_t size = HALF; size >= QUARTER; size /= 2) {
        void *mapped = map(buffer, CL_MAP_WRITE, 0, size);
        fill_noise(mapped, size, size);
        fill_noise(&expected, size, size);
        unmap(buffer, mapped);
    }
    verify_and_release(buffer, expected);
}

// Only maps for reading may overlap. Two for writing lie beside them, and end out of order.
static void overlapping(void)
{
    struct block expected = noise(1);
    cl_mem buffer = buffer_of(expected);
    void *low = map(buffer, CL_MAP_READ, 0, 1500), *high = map(buffer, CL_MAP_READ, 500, 1500);
    void *third = map(buffer, CL_MAP_WRITE, HALF, QUARTER);
    void *fourth = map(buffer, CL_MAP_WRITE, HALF + QUARTER, QUARTER);
    verify(low, expected.bytes, 1500);
    unmap(buffer, low);
    verify(high, expected.bytes + 500, 1500);

    fill_noise(fourth, QUARTER, 2);
    unmap(buffer, fourth);
    fill_noise(third, QUARTER, 3);
    unmap(buffer, third);
    unmap(buffer, high);
    fill_noise(expected.bytes + HALF + QUARTER, QUARTER, 2);
    fill_noise(expected.bytes + HALF, QUARTER, 3);
    verify_and_release(buffer, expected);
}

static void of_sub_buffer(void)
{
    struct block expected = noise(1);
    cl_mem parent = buffer_of(expected), child = sub_buffer(parent, HALF, HALF);
    void *mapped = map(child, CL_MAP_READ | CL_MAP_WRITE, 64, QUARTER);
    verify(mapped, expected.bytes + HALF + 64, QUARTER);
    fill_noise(mapped, QUARTER, 2);
    fill_noise(expected.bytes + HALF + 64, QUARTER, 2);
    unmap(child, mapped);
    verify_and_release(parent, expected);
    RELEASE(child);
}

// The usual way to get pinned memory: one lasting map is the host pointer of every transfer.
static void pinned_staging(void)
{
    cl_mem pinned = CREATE(clCreateBuffer, device.context, CL_MEM_ALLOC_HOST_PTR, 2 * BYTES, NULL);
    struct block *staging = map(pinned, CL_MAP_WRITE_INVALIDATE_REGION, 0, 2 * BYTES);
    cl_mem buffer = empty_buffer();
    for (cl_uint round = 0; round < 3; round++) {
        staging[1] = noise(round);
        RELEASE(start_write(device.queue, buffer, &staging[1], NULL));
        stir(buffer, round);
        await(start_read(device.queue, buffer, &staging[0], NULL));
        verify_block(&staging[0], stirred(noise(round), round));
    }
    unmap(pinned, staging);
    verify_and_release(pinned, stirred(noise(2), 2));
    RELEASE(buffer);
}

// Undefined by the specification, but it works on zero-copy devices, and programs rely on it.
static void kept_mapped(void)
{
    cl_mem buffer = CREATE(clCreateBuffer, device.context, CL_MEM_ALLOC_HOST_PTR, BYTES, NULL);
    struct block *mapped = map(buffer, CL_MAP_WRITE_INVALIDATE_REGION, 0, BYTES);
    for (cl_uint round = 0; round < 3; round++) {
        *mapped = noise(round);
        stir(buffer, round);
        verify_buffer(buffer, stirred(noise(round), round));
        verify_block(mapped, stirred(noise(round), round));
    }
    unmap(buffer, mapped);
    RELEASE(buffer);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"read", map_read},
        {"write", map_write},
        {"invalidate", invalidate},
        {"non-blocking", non_blocking},
        {"same-address", same_address},
        {"overlapping", overlapping},
        {"sub-buffer", of_sub_buffer},
        {"pinned-staging", pinned_staging},
        {"kept-mapped", kept_mapped},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}

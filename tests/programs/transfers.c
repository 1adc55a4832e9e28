// Moving data to, from and between buffers. OpenCL 1.2.

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/box.h"
#include "common/fixture.h"
#include "common/pages.h"

static void blocking(void)
{
    struct block data = noise(1), expected = data;
    cl_mem buffer = empty_buffer();
    CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, 0, BYTES, &data, NO_EVENTS));

    enum { OFFSET = 101, SIZE = 333 };
    void *patch = before_guard(SIZE);
    fill_noise(patch, SIZE, 2);
    CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, OFFSET, SIZE, patch, NO_EVENTS));
    memcpy(expected.bytes + OFFSET, patch, SIZE);

    stir(buffer, 3);
    expected = stirred(expected, 3);
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 7, SIZE, patch, NO_EVENTS));
    verify(patch, expected.bytes + 7, SIZE);
    verify_and_release(buffer, expected);
}

static void non_blocking(void)
{
    struct block data = noise(1), result;
    cl_mem buffer = empty_buffer();
    CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_FALSE, 0, BYTES, &data, NO_EVENTS));
    stir(buffer, 2);
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_FALSE, 0, BYTES, &result, NO_EVENTS));
    CHECK(clFinish(device.queue));
    verify_block(&result, stirred(noise(1), 2));
    RELEASE(buffer);
}

// Several MiB of an odd size, uploaded again with one byte changed.
static void large(void)
{
    enum { SIZE = 5 * MIB + 123 };
    cl_uchar *data = allocate(SIZE), *result = allocate(SIZE);
    fill_noise(data, SIZE, 1);
    cl_mem buffer = CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, SIZE, NULL);
    for (size_t round = 0; round < 3; round++) {
        data[round * (SIZE / 2)]++;
        CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, 0, SIZE, data, NO_EVENTS));
        CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, SIZE, result, NO_EVENTS));
        verify(result, data, SIZE);
    }
    RELEASE(buffer);
    free(data);
    free(result);
}

// Writes a box from the host, stirs the buffer, and reads the box back into the same place.
static void round_trip(struct layout in_buffer, void *host, struct layout in_host,
                       const size_t region[3], cl_bool block)
{
    size_t size = region[0] * region[1] * region[2];
    struct block expected = noise(1), sent = noise(2), received;
    cl_mem buffer = buffer_of(expected);

    copy_box(host, in_host, &sent, PACKED, region);
    CHECK(clEnqueueWriteBufferRect(device.queue, buffer, block, RECT(in_buffer, in_host, region),
                                   host, NO_EVENTS));
    copy_box(&expected, in_buffer, &sent, PACKED, region);
    stir(buffer, 3);
    expected = stirred(expected, 3);

    CHECK(clEnqueueReadBufferRect(device.queue, buffer, block, RECT(in_buffer, in_host, region),
                                  host, NO_EVENTS));
    if (!block)
        CHECK(clFinish(device.queue));
    copy_box(&received, PACKED, host, in_host, region);
    copy_box(&sent, PACKED, &expected, in_buffer, region);
    verify(&received, &sent, size);
    verify_and_release(buffer, expected);
}

// The host's memory ends with the last row, so pitch times height reaches too far.
static void guarded_round_trips(struct layout in_buffer, struct layout in_host)
{
    const size_t region[3] = {20, 5, 3};
    void *host = before_guard(box_end(in_host, region));
    round_trip(in_buffer, host, in_host, region, CL_TRUE);
    round_trip(in_buffer, host, in_host, region, CL_FALSE);
}

static void rect_pitches(void)
{
    guarded_round_trips((struct layout){{0}, 64, 512}, (struct layout){{0}, 28, 28 * 7});
}

static void rect_zero_pitches(void)
{
    guarded_round_trips(PACKED, PACKED);
    guarded_round_trips((struct layout){{0}, 64, 0}, (struct layout){{0}, 0, 20 * 9});
    guarded_round_trips((struct layout){{0, 2, 1}, 0, 0}, (struct layout){{3, 1, 2}, 32, 0});
}

static void rect_origins(void)
{
    guarded_round_trips((struct layout){{9, 2, 4}, 64, 512}, (struct layout){{5, 3, 2}, 32, 320});
}

// Only the pages that hold a row are readable: not the gaps, and not the host pointer itself.
static void rect_guard_pages(void)
{
    const size_t region[3] = {100, 3, 2}, page = page_size();
    struct layout in_host = {{page, 0, 0}, 2 * page, 8 * page};
    char *host = forbid(map_pages(16 * page), 16 * page);
    for (size_t z = 0; z < region[2]; z++)
        for (size_t y = 0; y < region[1]; y++) {
            char *row = host + page + y * in_host.row_pitch + z * in_host.slice_pitch;
            EXPECT(mprotect(row, page, PROT_READ | PROT_WRITE) == 0);
        }
    round_trip((struct layout){{4, 1, 1}, 128, 1024}, host, in_host, region, CL_TRUE);
    round_trip(PACKED, host, in_host, region, CL_FALSE);
}

// Every pattern size. The pattern belongs to the program again as soon as the call returns.
static void fill(void)
{
    struct block expected = noise(1);
    cl_mem buffer = buffer_of(expected);
    cl_event gate = new_gate();
    for (size_t size = 1, offset = 0; size <= 128; size *= 2, offset += 512) {
        void *pattern = before_guard(size);
        fill_noise(pattern, size, size);
        CHECK(
            clEnqueueFillBuffer(device.queue, buffer, pattern, size, offset, 384, 1, &gate, NULL));
        fill_pattern(expected.bytes + offset, 384, pattern, size);
        scrub(pattern, size);
    }
    open_gate(gate);
    verify_and_release(buffer, expected);
}

static void copy(void)
{
    struct block source = noise(1), expected = noise(2);
    cl_mem from = buffer_of(source), to = buffer_of(expected);
    CHECK(clEnqueueCopyBuffer(device.queue, from, to, 13, 501, 777, NO_EVENTS));
    memcpy(expected.bytes + 501, source.bytes + 13, 777);
    CHECK(clEnqueueCopyBuffer(device.queue, to, to, 0, HALF, QUARTER, NO_EVENTS));
    memcpy(expected.bytes + HALF, expected.bytes, QUARTER);
    verify_and_release(to, expected);
    RELEASE(from);
}

static void copy_rect(void)
{
    const size_t region[3] = {24, 4, 3};
    struct layout in_source = {{3, 1, 2}, 64, 512}, in_target = {{8, 2, 5}, 40, 320};
    struct block source = noise(1), expected = noise(2);
    cl_mem from = buffer_of(source), to = buffer_of(expected);
    CHECK(clEnqueueCopyBufferRect(device.queue, from, to, RECT(in_source, in_target, region),
                                  NO_EVENTS));
    copy_box(&expected, in_target, &source, in_source, region);
    CHECK(clEnqueueCopyBufferRect(device.queue, from, to, RECT(in_source, PACKED, region),
                                  NO_EVENTS));
    copy_box(&expected, PACKED, &source, in_source, region);
    verify_and_release(to, expected);
    RELEASE(from);
}

// A released parent lives on through its children, and a query brings its handle back.
static void sub_buffers(void)
{
    struct block contents[] = {noise(1), noise(2), noise(3)};
    cl_mem parent =
        CREATE(clCreateBuffer, device.context, CL_MEM_COPY_HOST_PTR, sizeof contents, contents);
    cl_mem middle = sub_buffer(parent, BYTES, BYTES), last = sub_buffer(parent, 2 * BYTES, BYTES);
    RELEASE(parent);

    stir(middle, 4);
    contents[1] = stirred(contents[1], 4);
    verify_and_release(middle, contents[1]);
    contents[2] = noise(5);
    await(start_write(device.queue, last, &contents[2], NULL));

    struct block result[COUNT(contents)];
    parent = QUERY(cl_mem, clGetMemObjectInfo, last, CL_MEM_ASSOCIATED_MEMOBJECT);
    CHECK(clEnqueueReadBuffer(device.queue, parent, CL_TRUE, 0, sizeof result, result, NO_EVENTS));
    verify(result, contents, sizeof result);
    RELEASE(last);
}

// A driver tends to give a new object the address of the last one that died.
static void reused_handles(void)
{
    for (cl_uint round = 0; round < 32; round++) {
        cl_mem buffer = buffer_of(noise(round));
        CHECK(clRetainMemObject(buffer));
        RELEASE(buffer);
        await(start_stir(device.queue, buffer, round, NULL));
        verify_and_release(buffer, stirred(noise(round), round));
    }
}

static void copy_host_ptr(void)
{
    const cl_mem_flags variants[] = {CL_MEM_READ_WRITE, CL_MEM_ALLOC_HOST_PTR,
                                     CL_MEM_HOST_READ_ONLY};
    for (cl_uint i = 0; i < COUNT(variants); i++) {
        struct block *host = before_guard(BYTES);
        *host = noise(i);
        cl_mem buffer =
            CREATE(clCreateBuffer, device.context, CL_MEM_COPY_HOST_PTR | variants[i], BYTES, host);
        scrub(host, BYTES);
        stir(buffer, 7);
        verify_and_release(buffer, stirred(noise(i), 7));
    }
}

static cl_mem buffer_over(struct block *host, struct block contents)
{
    *host = contents;
    return CREATE(clCreateBuffer, device.context, CL_MEM_USE_HOST_PTR, BYTES, host);
}

static void use_host_ptr(void)
{
    struct block *host = before_guard(BYTES);
    cl_mem buffer = buffer_over(host, noise(1));
    stir(buffer, 2);
    void *mapped = CREATE(clEnqueueMapBuffer, device.queue, buffer, CL_TRUE,
                          CL_MAP_READ | CL_MAP_WRITE, 0, BYTES, NO_EVENTS);
    EXPECT(mapped == host);
    verify_block(host, stirred(noise(1), 2));
    *host = noise(3);
    CHECK(clEnqueueUnmapMemObject(device.queue, buffer, mapped, NO_EVENTS));
    stir(buffer, 4);
    verify_and_release(buffer, stirred(noise(3), 4));
}

// Undefined by the specification, but it works on zero-copy devices, and programs rely on it.
static void use_host_ptr_unmapped(void)
{
    struct block *host = before_guard(BYTES);
    cl_mem buffer = buffer_over(host, noise(1));
    for (cl_uint round = 2; round < 5; round++) {
        *host = noise(round);
        stir(buffer, round);
        verify_buffer(buffer, stirred(noise(round), round));
    }
    RELEASE(buffer);
}

static void migrate(void)
{
    cl_mem buffers[] = {buffer_of(noise(1)), buffer_of(noise(2))};
    CHECK(clEnqueueMigrateMemObjects(device.queue, 2, buffers, 0, NO_EVENTS));
    stir(buffers[0], 3);
    CHECK(clEnqueueMigrateMemObjects(device.queue, 1, &buffers[0], CL_MIGRATE_MEM_OBJECT_HOST,
                                     NO_EVENTS));
    CHECK(clEnqueueMigrateMemObjects(device.queue, 1, &buffers[1],
                                     CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, NO_EVENTS));
    CHECK(clEnqueueCopyBuffer(device.queue, buffers[0], buffers[1], 0, 0, BYTES, NO_EVENTS));
    verify_buffer(buffers[1], stirred(noise(1), 3));
    RELEASE_ALL(buffers);
}

static void source_freed(void)
{
    struct block *source = map_pages(BYTES);
    *source = noise(1);
    cl_mem buffer = empty_buffer();
    await(start_write(device.queue, buffer, source, NULL));
    forbid(source, BYTES);
    stir(buffer, 2);
    verify_and_release(buffer, stirred(noise(1), 2));
}

static void source_reused(void)
{
    struct block source;
    cl_mem buffers[4];
    for (size_t i = 0; i < COUNT(buffers); i++) {
        source = noise(i);
        buffers[i] = empty_buffer();
        await(start_write(device.queue, buffers[i], &source, NULL));
    }
    scrub(&source, BYTES);
    for (size_t i = 0; i < COUNT(buffers); i++)
        verify_and_release(buffers[i], noise(i));
}

// When the write is enqueued, its source still holds junk: the reads that fill it are gated.
static void relay(size_t parts)
{
    struct block staging, expected, source = stirred(noise(1), 2);
    scrub(&staging, BYTES);
    cl_mem from = buffer_of(noise(1)), to = empty_buffer();
    stir(from, 2);
    cl_event gate = new_gate();
    for (size_t size = BYTES / parts, offset = 0; offset < BYTES; offset += size) {
        // The parts change places, so that the write is no copy of any one range.
        size_t origin = BYTES - size - offset;
        CHECK(clEnqueueReadBuffer(device.queue, from, CL_FALSE, origin, size,
                                  staging.bytes + offset, 1, &gate, NULL));
        memcpy(expected.bytes + offset, source.bytes + origin, size);
    }
    cl_event written = start_write(device.queue, to, &staging, NULL);
    open_gate(gate);
    await(written);
    scrub(&staging, BYTES);
    verify_and_release(to, expected);
    RELEASE(from);
}

static void read_feeds_write(void)
{
    relay(1);
}

static void two_reads_feed_write(void)
{
    relay(2);
}

static void gated_write(void)
{
    struct block source = noise(1);
    cl_mem buffer = empty_buffer();
    cl_event gate = new_gate(), written = start_write(device.queue, buffer, &source, gate);
    source = noise(2);
    open_gate(gate);
    await(written);
    scrub(&source, BYTES);
    verify_and_release(buffer, noise(2));
}

// What the first read delivers is gone before the program could look at it.
static void shared_destination(void)
{
    struct block destination;
    cl_mem first = buffer_of(noise(1)), second = buffer_of(noise(2));
    cl_event gate = new_gate();
    cl_event reads[2];
    reads[0] = start_read(device.queue, first, &destination, gate);
    reads[1] = start_read(device.queue, second, &destination, NULL);
    open_gate(gate);
    CHECK(clWaitForEvents(COUNT(reads), reads));
    verify_block(&destination, noise(2));
    RELEASE_ALL(reads);
    verify_and_release(first, noise(1));
    RELEASE(second);
}

// Three quarters of the read-back are whatever the driver's allocator left there.
static void unwritten(void)
{
    // A CPU driver is likely to reuse this memory, which a replay has not dirtied.
    void *junk = allocate(16 * BYTES);
    scrub(junk, 16 * BYTES);
    free(junk);

    struct block data = noise(1), result;
    cl_mem buffer = empty_buffer();
    CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, QUARTER, QUARTER, &data, NO_EVENTS));
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, BYTES, &result, NO_EVENTS));
    verify(result.bytes + QUARTER, &data, QUARTER);
    RELEASE(buffer);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"blocking", blocking},
        {"non-blocking", non_blocking},
        {"large", large},
        {"rect-pitches", rect_pitches},
        {"rect-zero-pitches", rect_zero_pitches},
        {"rect-origins", rect_origins},
        {"rect-guard-pages", rect_guard_pages},
        {"fill", fill},
        {"copy", copy},
        {"copy-rect", copy_rect},
        {"sub-buffers", sub_buffers},
        {"reused-handles", reused_handles},
        {"copy-host-ptr", copy_host_ptr},
        {"use-host-ptr", use_host_ptr},
        {"use-host-ptr-unmapped", use_host_ptr_unmapped},
        {"migrate", migrate},
        {"source-freed", source_freed},
        {"source-reused", source_reused},
        {"read-feeds-write", read_feeds_write},
        {"two-reads-feed-write", two_reads_feed_write},
        {"gated-write", gated_write},
        {"shared-destination", shared_destination},
        {"unwritten", unwritten},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}

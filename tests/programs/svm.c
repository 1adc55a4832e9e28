// Shared virtual memory. OpenCL 2.0.

#include <stdatomic.h>

#include "common/fixture.h"
#include "common/list.h"

enum { COARSE = 0, FINE = CL_MEM_SVM_FINE_GRAIN_BUFFER };

static void *svm_alloc(cl_svm_mem_flags grain, size_t size)
{
    require(svm_capabilities() & (grain == FINE ? CL_DEVICE_SVM_FINE_GRAIN_BUFFER
                                                : CL_DEVICE_SVM_COARSE_GRAIN_BUFFER),
            "SVM of this grain");
    void *memory = clSVMAlloc(device.context, CL_MEM_READ_WRITE | grain, size, 0);
    EXPECT(memory);
    return memory;
}

// clSVMFree does not wait for the commands that use the memory.
static void svm_free(void *memory)
{
    CHECK(clFinish(device.queue));
    clSVMFree(device.context, memory);
}

static void map(void *memory, cl_map_flags flags, size_t size)
{
    CHECK(clEnqueueSVMMap(device.queue, CL_TRUE, flags, memory, size, NO_EVENTS));
}

static void unmap(void *memory)
{
    CHECK(clEnqueueSVMUnmap(device.queue, memory, NO_EVENTS));
}

static void svm_copy(void *to, const void *from, cl_bool block)
{
    CHECK(clEnqueueSVMMemcpy(device.queue, block, to, from, BYTES, NO_EVENTS));
}

static struct block *svm_of(struct block contents)
{
    struct block *memory = svm_alloc(COARSE, BYTES);
    svm_copy(memory, &contents, CL_TRUE);
    return memory;
}

static void stir_svm(struct block *memory, cl_uint salt)
{
    CHECK(clSetKernelArgSVMPointer(stir_kernel(), 0, memory));
    SET_ARG(stir_kernel(), 1, salt);
    launch(device.queue, stir_kernel(), WORDS);
}

static void verify_svm(const struct block *memory, struct block expected)
{
    struct block actual;
    svm_copy(&actual, memory, CL_TRUE);
    verify_block(&actual, expected);
}

static void coarse(void)
{
    struct block *memory = svm_alloc(COARSE, BYTES), expected = stirred(noise(1), 2);
    map(memory, CL_MAP_WRITE_INVALIDATE_REGION, BYTES);
    *memory = noise(1);
    unmap(memory);
    stir_svm(memory, 2);

    map(memory->bytes + HALF, CL_MAP_WRITE, QUARTER);
    fill_noise(memory->bytes + HALF, 100, 3);
    fill_noise(expected.bytes + HALF, 100, 3);
    unmap(memory->bytes + HALF);
    stir_svm(memory, 4);

    cl_event mapped;
    CHECK(clEnqueueSVMMap(device.queue, CL_FALSE, CL_MAP_READ, memory, BYTES, 0, NULL, &mapped));
    await(mapped);
    verify_block(memory, stirred(expected, 4));
    unmap(memory);
    svm_free(memory);
}

// Only its address tells whether an end of the copy is SVM or plain host memory.
static void copies(void)
{
    struct block input = noise(1), output, relayed;
    struct block *first = svm_alloc(COARSE, BYTES), *second = svm_alloc(COARSE, 2 * BYTES);
    svm_copy(first, &input, CL_FALSE);
    stir_svm(first, 2);
    svm_copy(&second[1], first, CL_FALSE);
    svm_copy(&output, &second[1], CL_FALSE);
    CHECK(clFinish(device.queue));
    verify_block(&output, stirred(noise(1), 2));
    svm_copy(&relayed, &output, CL_TRUE);
    verify_block(&relayed, output);
    svm_free(first);
    svm_free(second);
}

static void fill(void)
{
    struct block expected = noise(1), *memory = svm_of(expected);
    cl_ulong pattern = 0x0123456789abcdef;
    CHECK(clEnqueueSVMMemFill(device.queue, memory->bytes + QUARTER, &pattern, sizeof pattern, HALF,
                              NO_EVENTS));
    fill_pattern(expected.bytes + QUARTER, HALF, &pattern, sizeof pattern);
    scrub(&pattern, sizeof pattern);
    verify_svm(memory, expected);
    svm_free(memory);
}

static void migrate(void)
{
    require_version(2, 1);
    struct block *memory = svm_of(noise(1));
    const void *ranges[] = {memory, memory->bytes + HALF};
    const size_t sizes[] = {QUARTER, HALF};
    CHECK(clEnqueueSVMMigrateMem(device.queue, COUNT(ranges), ranges, sizes, 0, NO_EVENTS));
    stir_svm(memory, 2);
    CHECK(clEnqueueSVMMigrateMem(device.queue, 1, ranges, NULL, CL_MIGRATE_MEM_OBJECT_HOST,
                                 NO_EVENTS));
    verify_svm(memory, stirred(noise(1), 2));
    svm_free(memory);
}

// No call announces the host's writes, between launches or before a copy.
static void fine(void)
{
    struct block *memory = svm_alloc(FINE, BYTES), expected = *memory = noise(1);
    for (cl_uint round = 0; round < 3; round++) {
        stir_svm(memory, round);
        CHECK(clFinish(device.queue));
        expected = stirred(expected, round);
        verify_block(memory, expected);
        memory->words[round * 100] = expected.words[round * 100] = round;
    }
    verify_svm(memory, expected);
    svm_free(memory);
}

static void interior_pointers(void)
{
    struct block *blocks = svm_alloc(COARSE, 3 * BYTES);
    map(blocks, CL_MAP_WRITE_INVALIDATE_REGION, 3 * BYTES);
    for (size_t i = 0; i < 3; i++)
        blocks[i] = noise(i);
    unmap(blocks);
    stir_svm(&blocks[1], 4);
    stir_svm(&blocks[2], 5);
    verify_svm(&blocks[0], noise(0));
    verify_svm(&blocks[1], stirred(noise(1), 4));
    verify_svm(&blocks[2], stirred(noise(2), 5));
    svm_free(blocks);
}

// The stored pointers hold only at the recorded addresses, or after relocation.
static void walk_list(cl_svm_mem_flags grain)
{
    struct node *pools[LIST_POOLS];
    for (size_t i = 0; i < LIST_POOLS; i++) {
        pools[i] = svm_alloc(grain, POOL_BYTES);
        if (grain == COARSE)
            map(pools[i], CL_MAP_WRITE_INVALIDATE_REGION, POOL_BYTES);
    }
    struct node *head = link_nodes(pools);
    for (size_t i = 0; grain == COARSE && i < LIST_POOLS; i++)
        unmap(pools[i]);

    cl_kernel walker = build_list_walker();
    CHECK(clSetKernelArgSVMPointer(walker, 0, head));
    CHECK(clSetKernelExecInfo(walker, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof pools, pools));
    verify_walk(walker);
    for (size_t i = 0; i < LIST_POOLS; i++)
        svm_free(pools[i]);
}

static void coarse_list(void)
{
    walk_list(COARSE);
}

static void fine_list(void)
{
    walk_list(FINE);
}

// The buffer is the SVM allocation under another name, and no copy of it.
static void buffer_over_svm(void)
{
    struct block *memory = svm_of(noise(1));
    cl_mem buffer = CREATE(clCreateBuffer, device.context, CL_MEM_USE_HOST_PTR, BYTES, memory);
    stir(buffer, 2);
    verify_svm(memory, stirred(noise(1), 2));
    stir_svm(memory, 3);
    verify_and_release(buffer, stirred(stirred(noise(1), 2), 3));
    svm_free(memory);
}

static atomic_uint freed_by_callback;

static void CL_CALLBACK free_all(cl_command_queue queue, cl_uint count, void *pointers[],
                                 void *context)
{
    EXPECT(queue == device.queue);
    for (cl_uint i = 0; i < count; i++)
        clSVMFree(context, pointers[i]);
    freed_by_callback += count;
}

// The second round tends to get the addresses that the first one freed.
static void free_in_queue(bool with_callback)
{
    for (cl_uint round = 0; round < 2; round++) {
        struct block result;
        void *pointers[] = {svm_of(noise(round)), svm_alloc(FINE, BYTES)};
        stir_svm(pointers[0], 2);
        svm_copy(pointers[1], pointers[0], CL_FALSE);
        svm_copy(&result, pointers[1], CL_FALSE);
        CHECK(clEnqueueSVMFree(device.queue, COUNT(pointers), pointers,
                               with_callback ? free_all : NULL,
                               with_callback ? device.context : NULL, NO_EVENTS));
        CHECK(clFinish(device.queue));
        verify_block(&result, stirred(noise(round), 2));
    }
}

static void enqueue_free(void)
{
    free_in_queue(false);
}

// The callback takes over the freeing, so a replay must free once: not twice, and not never.
static void enqueue_free_callback(void)
{
    free_in_queue(true);
    EXPECT(freed_by_callback == 4);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"coarse", coarse},
        {"memcpy", copies},
        {"fill", fill},
        {"migrate", migrate},
        {"fine", fine},
        {"interior-pointers", interior_pointers},
        {"coarse-list", coarse_list},
        {"fine-list", fine_list},
        {"buffer-over-svm", buffer_over_svm},
        {"enqueue-free", enqueue_free},
        {"enqueue-free-callback", enqueue_free_callback},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}

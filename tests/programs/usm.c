// cl_intel_unified_shared_memory.

#include <CL/cl_ext.h>

#include "common/fixture.h"
#include "common/list.h"

enum kind { HOST, DEVICE, SHARED };

static void *usm_alloc(enum kind kind, size_t size)
{
    require(has_extension("cl_intel_unified_shared_memory"), "cl_intel_unified_shared_memory");
    if (kind == HOST)
        return CREATE(EXTENSION(clHostMemAllocINTEL), device.context, NULL, size, 0);
    if (kind == DEVICE)
        return CREATE(EXTENSION(clDeviceMemAllocINTEL), device.context, device.id, NULL, size, 0);
    return CREATE(EXTENSION(clSharedMemAllocINTEL), device.context, device.id, NULL, size, 0);
}

static void usm_free(void *memory)
{
    CHECK(EXTENSION(clMemBlockingFreeINTEL)(device.context, memory));
}

static void usm_copy(void *to, const void *from, cl_bool block)
{
    CHECK(EXTENSION(clEnqueueMemcpyINTEL)(device.queue, block, to, from, BYTES, NO_EVENTS));
}

static void stir_usm(struct block *memory, cl_uint salt)
{
    CHECK(EXTENSION(clSetKernelArgMemPointerINTEL)(stir_kernel(), 0, memory));
    SET_ARG(stir_kernel(), 1, salt);
    launch(device.queue, stir_kernel(), WORDS);
}

static void verify_usm(const struct block *memory, struct block expected)
{
    struct block actual;
    usm_copy(&actual, memory, CL_TRUE);
    verify_block(&actual, expected);
}

// No call announces the host's writes.
static void share_with_host(enum kind kind)
{
    struct block *memory = usm_alloc(kind, BYTES), expected = *memory = noise(1);
    for (cl_uint round = 0; round < 3; round++) {
        stir_usm(memory, round);
        CHECK(clFinish(device.queue));
        expected = stirred(expected, round);
        verify_block(memory, expected);
        memory->words[round * 100] = expected.words[round * 100] = round;
    }
    verify_usm(memory, expected);
    usm_free(memory);
}

static void host_memory(void)
{
    share_with_host(HOST);
}

static void shared_memory(void)
{
    share_with_host(SHARED);
}

// The host may not touch this memory. All pointers lead into the middle of the allocation.
static void device_memory(void)
{
    struct block *blocks = usm_alloc(DEVICE, 3 * BYTES), input = noise(1), expected = input;
    usm_copy(&blocks[1], &input, CL_FALSE);
    const cl_uint pattern = 0xfeedc0de;
    CHECK(EXTENSION(clEnqueueMemFillINTEL)(device.queue, blocks[1].bytes + QUARTER, &pattern,
                                           sizeof pattern, HALF, NO_EVENTS));
    fill_pattern(expected.bytes + QUARTER, HALF, &pattern, sizeof pattern);
    stir_usm(&blocks[1], 2);
    usm_copy(&blocks[2], &blocks[1], CL_FALSE);
    verify_usm(&blocks[2], stirred(expected, 2));
    EXPECT(QUERY(void *, EXTENSION(clGetMemAllocInfoINTEL), device.context, &blocks[2],
                 CL_MEM_ALLOC_BASE_PTR_INTEL) == blocks);
    CHECK(EXTENSION(clMemFreeINTEL)(device.context, blocks));
}

// The kernel reaches an allocation that no call on it names.
static void indirect_access(void)
{
    struct node *pools[LIST_POOLS] = {usm_alloc(SHARED, POOL_BYTES), usm_alloc(HOST, POOL_BYTES)};
    cl_kernel walker = build_list_walker();
    CHECK(EXTENSION(clSetKernelArgMemPointerINTEL)(walker, 0, link_nodes(pools)));
    const cl_kernel_exec_info kinds[] = {CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL,
                                         CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL};
    for (size_t i = 0; i < COUNT(kinds); i++)
        CHECK(clSetKernelExecInfo(walker, kinds[i], sizeof(cl_bool), &(cl_bool){CL_TRUE}));
    verify_walk(walker);
    for (size_t i = 0; i < LIST_POOLS; i++)
        usm_free(pools[i]);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"host", host_memory},
        {"device", device_memory},
        {"shared", shared_memory},
        {"indirect-access", indirect_access},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}

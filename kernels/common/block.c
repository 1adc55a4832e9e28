#include "common/block.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static atomic_uint checks, digest;

cl_uint next_random(cl_ulong *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return *state >> 32;
}

void fill_noise(void *memory, size_t size, cl_ulong seed)
{
    cl_uchar *bytes = memory;
    for (size_t i = 0; i < size; i++)
        bytes[i] = next_random(&seed) >> 24;
}

struct block noise(cl_ulong seed)
{
    struct block block;
    fill_noise(&block, BYTES, seed);
    return block;
}

void fill_pattern(void *memory, size_t size, const void *pattern, size_t pattern_size)
{
    for (size_t offset = 0; offset < size; offset += pattern_size)
        memcpy((char *)memory + offset, pattern, pattern_size);
}

void scrub(void *memory, size_t size)
{
    memset(memory, 0xdd, size);
    // The stores are dead to the compiler, which would drop them.
    __asm__ volatile("" : : "r"(memory) : "memory");
}

const char stir_source[] =
    "kernel void stir(global uint *data, uint salt)\n"
    "{\n"
    "    uint i = get_global_id(0);\n"
    "    data[i] = data[i] * 31 + salt + i;\n"
    "}\n";

void stir_words(cl_uint *words, size_t count, cl_uint salt)
{
    for (cl_uint i = 0; i < count; i++)
        words[i] = words[i] * 31 + salt + i;
}

struct block stirred(struct block block, cl_uint salt)
{
    stir_words(block.words, WORDS, salt);
    return block;
}

void verify(const void *actual, const void *expected, size_t size)
{
    const cl_uchar *got = actual, *wanted = expected;
    unsigned check = ++checks;
    cl_uint hash = 2166136261u; // FNV-1a
    for (size_t i = 0; i < size; i++) {
        if (got[i] != wanted[i])
            fail("check %u: byte %zu of %zu is %02x, not %02x", check, i, size, got[i], wanted[i]);
        hash = (hash ^ got[i]) * 16777619u;
    }
    digest += hash;
}

void verify_block(const void *actual, struct block expected)
{
    verify(actual, &expected, BYTES);
}

void print_digest(const char *label)
{
    printf("%s: checks %u, digest %08x\n", label, checks, digest);
    fflush(stdout);
}

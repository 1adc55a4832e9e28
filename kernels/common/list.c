#include "common/list.h"

enum { NODES = LIST_POOLS * POOL_NODES };

static const char source[] =
    "struct node { global struct node *next; ulong value; };\n"
    "kernel void walk(global struct node *node, global uint *values)\n"
    "{\n"
    "    for (; node; node = node->next)\n"
    "        *values++ = node->value;\n"
    "}\n";

static cl_uint value_at(size_t position)
{
    return position * position + 1;
}

struct node *link_nodes(struct node *const pools[LIST_POOLS])
{
    struct node *head = NULL;
    for (size_t position = NODES; position-- > 0;) {
        struct node *node = &pools[position % LIST_POOLS][POOL_NODES - 1 - position / LIST_POOLS];
        *node = (struct node){head, value_at(position)};
        head = node;
    }
    return head;
}

cl_kernel build_list_walker(void)
{
    return build_kernel(device.context, source, "walk");
}

void verify_walk(cl_kernel walker)
{
    struct block expected = noise(1);
    cl_mem values = buffer_of(expected);
    SET_ARG(walker, 1, values);
    launch(device.queue, walker, 1);
    for (size_t position = 0; position < NODES; position++)
        expected.words[position] = value_at(position);
    verify_and_release(values, expected);
    RELEASE(walker);
}

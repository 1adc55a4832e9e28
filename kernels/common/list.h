// A linked list in memory that host and device address alike, for SVM and USM.
#pragma once

#include "common/fixture.h"

enum { LIST_POOLS = 2, POOL_NODES = 16 };

struct node {
    struct node *next;
    cl_ulong value;
};

enum { POOL_BYTES = POOL_NODES * sizeof(struct node) };

// Links all nodes so that every pointer leads into another pool, and returns the head.
struct node *link_nodes(struct node *const pools[LIST_POOLS]);

// The caller sets argument 0 to the head, and tells the driver about the pools.
cl_kernel build_list_walker(void);

// Launches and releases the walker. Only values are read back, because addresses vary.
void verify_walk(cl_kernel walker);

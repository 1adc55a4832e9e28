// Writes one stretch of the edge list of a ring: edge n leads to vertex n + 1.
kernel void link_ring(global uint *targets, uint first_edge, uint vertices)
{
    uint i = get_global_id(0);
    targets[i] = (first_edge + i + 1) % vertices;
}

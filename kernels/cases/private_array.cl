#define ROWS 70
#define COLUMNS 80
#define CELLS (ROWS * COLUMNS)

// Each work-item counts the visits of a random walk in a grid of its own.
kernel void walk(global uint *grids, uint steps)
{
    uint visits[CELLS];
    for (uint cell = 0; cell < CELLS; cell++)
        visits[cell] = 0;

    uint state = get_global_id(0);
    for (uint step = 0; step < steps; step++) {
        state = state * 1664525 + 1013904223;
        visits[(state >> 8) % CELLS]++;
    }

    for (uint cell = 0; cell < CELLS; cell++)
        grids[cell * get_global_size(0) + get_global_id(0)] = visits[cell];
}

// Each work-item sums one column of a table that has a column for every work-item.
kernel void sum_columns(global const uint *table, uint rows, global uint *sums)
{
    size_t column = get_global_id(0);
    uint sum = 0;
    for (uint row = 0; row < rows; row++)
        sum += table[row * get_global_size(0) + column];
    sums[column] = sum;
}

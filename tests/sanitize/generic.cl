// OpenCL C 2.0 and later: generic pointers, C11 atomics and SVM.
//! options -cl-std=CL3.0
//! svm shared float 60 ramp
//! buffer out float 64 0
//! buffer count int 1 0
//! launch mixed 64 64 shared out count

float get(const float *from, int i)
{
    return from[i]; // finds out-of-bounds
}

kernel void mixed(global const float *shared, global float *out, global atomic_int *count)
{
    float own[2] = {1, 2};
    int i = get_global_id(0);
#ifdef __opencl_c_generic_address_space
    out[i] = get(shared, i) + get(own, 1);
    const float *any = shared;
    out[i] += to_global(any)[i % 60];
#else
    out[i] = get(own, i);
#endif
    out[i] += shared[i]; // finds out-of-bounds
    atomic_fetch_add_explicit(count, 1, memory_order_relaxed, memory_scope_work_group);
}

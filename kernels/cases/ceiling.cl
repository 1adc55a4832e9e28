#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define FIELD global const double *

// One step of a solver that couples 22 fields.
kernel void couple(global double *total, FIELD a, FIELD b, FIELD c, FIELD d, FIELD e, FIELD f,
                   FIELD g, FIELD h, FIELD i, FIELD j, FIELD k, FIELD l, FIELD m, FIELD n, FIELD o,
                   FIELD p, FIELD q, FIELD r, FIELD s, FIELD t, FIELD u, FIELD v)
{
    size_t x = get_global_id(0);
    total[x] = a[x] + b[x] + c[x] + d[x] + e[x] + f[x] + g[x] + h[x] + i[x] + j[x] + k[x] +
               l[x] + m[x] + n[x] + o[x] + p[x] + q[x] + r[x] + s[x] + t[x] + u[x] + v[x];
}

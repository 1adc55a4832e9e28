// Calls OpenCL through the C++ bindings, from lines that a comment marks.

#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>

namespace solver {
__attribute__((noinline)) void allocate(const cl::Context &context)
{
    cl::Buffer first(context, CL_MEM_READ_WRITE, 64);   // first
    cl::Buffer second(context, CL_MEM_READ_WRITE, 128); // second
}
} // namespace solver

int main()
{
    cl::Context context(CL_DEVICE_TYPE_ALL);
    for (int round = 0; round < 3; round++)
        solver::allocate(context);
}

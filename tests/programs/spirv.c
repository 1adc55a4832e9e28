// Programs from SPIR-V, and specialization constants. OpenCL 2.2.

#include <CL/cl_ext.h>

#include "common/fixture.h"
#include "common/pages.h"

// clang-format off
enum opcode {
    OpMemoryModel = 14, OpEntryPoint = 15, OpCapability = 17, OpTypeVoid = 19, OpTypeBool = 20,
    OpTypeInt = 21, OpTypeVector = 23, OpTypePointer = 32, OpTypeFunction = 33,
    OpSpecConstantFalse = 49, OpSpecConstant = 50, OpFunction = 54, OpFunctionParameter = 55,
    OpFunctionEnd = 56, OpVariable = 59, OpLoad = 61, OpStore = 62,
    OpInBoundsPtrAccessChain = 70, OpDecorate = 71, OpCompositeExtract = 81, OpIAdd = 128,
    OpISub = 130, OpSelect = 169, OpLabel = 248, OpReturn = 253,
};

enum operand {
    CapabilityAddresses = 4, CapabilityKernel = 6, CapabilityInt64 = 11, AddressingPhysical64 = 2,
    MemoryModelOpenCL = 2, ExecutionModelKernel = 6, DecorationSpecId = 1, DecorationBuiltIn = 11,
    DecorationConstant = 22, BuiltInGlobalInvocationId = 28, StorageInput = 1,
    StorageCrossWorkgroup = 5,
};

enum id {
    VOID = 1, BOOL, UINT, ULONG, ULONG3, ULONG3_POINTER, UINT_POINTER, KERNEL_TYPE, STEP, SUBTRACT,
    GLOBAL_ID, KERNEL, DATA, ENTRY, IDS, INDEX, ELEMENT, OLD, SUM, DIFFERENCE, NEW, ID_BOUND,
};

enum { STEP_SPEC_ID = 7, SUBTRACT_SPEC_ID = 8, DEFAULT_STEP = 5 };

#define OP(opcode, ...) (1 + COUNT(((cl_uint[]){__VA_ARGS__}))) << 16 | opcode, __VA_ARGS__
#define BARE_OP(opcode) 1 << 16 | opcode

// kernel void add(global uint *data) { data[get_global_id(0)] += SUBTRACT ? -STEP : STEP; }
static const cl_uint module[] = {
    0x07230203, 0x00010000, 0, ID_BOUND, 0, // magic, version 1.0, generator, bound, reserved
    OP(OpCapability, CapabilityAddresses),
    OP(OpCapability, CapabilityKernel),
    OP(OpCapability, CapabilityInt64),
    OP(OpMemoryModel, AddressingPhysical64, MemoryModelOpenCL),
    OP(OpEntryPoint, ExecutionModelKernel, KERNEL, 'a' | 'd' << 8 | 'd' << 16, GLOBAL_ID),
    OP(OpDecorate, GLOBAL_ID, DecorationBuiltIn, BuiltInGlobalInvocationId),
    OP(OpDecorate, GLOBAL_ID, DecorationConstant),
    OP(OpDecorate, STEP, DecorationSpecId, STEP_SPEC_ID),
    OP(OpDecorate, SUBTRACT, DecorationSpecId, SUBTRACT_SPEC_ID),

    OP(OpTypeVoid, VOID),
    OP(OpTypeBool, BOOL),
    OP(OpTypeInt, UINT, 32, 0),
    OP(OpTypeInt, ULONG, 64, 0),
    OP(OpTypeVector, ULONG3, ULONG, 3),
    OP(OpTypePointer, ULONG3_POINTER, StorageInput, ULONG3),
    OP(OpTypePointer, UINT_POINTER, StorageCrossWorkgroup, UINT),
    OP(OpTypeFunction, KERNEL_TYPE, VOID, UINT_POINTER),
    OP(OpSpecConstant, UINT, STEP, DEFAULT_STEP),
    OP(OpSpecConstantFalse, BOOL, SUBTRACT),
    OP(OpVariable, ULONG3_POINTER, GLOBAL_ID, StorageInput),

    OP(OpFunction, VOID, KERNEL, 0, KERNEL_TYPE),
    OP(OpFunctionParameter, UINT_POINTER, DATA),
    OP(OpLabel, ENTRY),
    OP(OpLoad, ULONG3, IDS, GLOBAL_ID),
    OP(OpCompositeExtract, ULONG, INDEX, IDS, 0),
    OP(OpInBoundsPtrAccessChain, UINT_POINTER, ELEMENT, DATA, INDEX),
    OP(OpLoad, UINT, OLD, ELEMENT),
    OP(OpIAdd, UINT, SUM, OLD, STEP),
    OP(OpISub, UINT, DIFFERENCE, OLD, STEP),
    OP(OpSelect, UINT, NEW, SUBTRACT, DIFFERENCE, SUM),
    OP(OpStore, ELEMENT, NEW),
    BARE_OP(OpReturn),
    BARE_OP(OpFunctionEnd),
};
// clang-format on

static cl_program load(clCreateProgramWithILKHR_fn create)
{
    return CREATE(create, device.context, guarded_copy(module, sizeof module), sizeof module);
}

static void require_spirv(void)
{
    require(has_extension("cl_khr_il_program"), "SPIR-V");
    require_version(2, 2);
}

static void specialize(cl_program program, cl_uint id, const void *value, size_t size)
{
    CHECK(clSetProgramSpecializationConstant(program, id, size, guarded_copy(value, size)));
}

static void build(cl_program program)
{
    CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
}

static void run_and_release(cl_program program, cl_int step)
{
    struct block expected = noise(1);
    cl_mem data = buffer_of(expected);
    cl_kernel add = CREATE(clCreateKernel, program, "add");
    SET_ARG(add, 0, data);
    launch(device.queue, add, WORDS);
    for (size_t i = 0; i < WORDS; i++)
        expected.words[i] += step;
    verify_and_release(data, expected);
    RELEASE(add);
    RELEASE(program);
}

static void defaults(void)
{
    require_spirv();
    cl_program program = load(clCreateProgramWithIL);
    build(program);
    run_and_release(program, DEFAULT_STEP);
}

// The driver's own entry point, which no loader or layer sees being called.
static void through_extension(void)
{
    require_spirv();
    cl_program program = load(EXTENSION(clCreateProgramWithILKHR));
    build(program);
    run_and_release(program, DEFAULT_STEP);
}

// The last value before the build counts, and a boolean takes one byte.
static void specialized(void)
{
    require_spirv();
    cl_program program = load(clCreateProgramWithIL);
    specialize(program, STEP_SPEC_ID, &(cl_uint){11}, sizeof(cl_uint));
    specialize(program, STEP_SPEC_ID, &(cl_uint){42}, sizeof(cl_uint));
    specialize(program, SUBTRACT_SPEC_ID, &(cl_uchar){true}, sizeof(cl_uchar));
    build(program);
    specialize(program, STEP_SPEC_ID, &(cl_uint){99}, sizeof(cl_uint));
    run_and_release(program, -42);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"defaults", defaults},
        {"extension", through_extension},
        {"specialized", specialized},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}

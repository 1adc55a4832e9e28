// Correct programs for what only some drivers do. They need libquirky.so.

#include <string.h>

#include "common/fixture.h"
#include "common/pages.h"

static const size_t origin[3];

static cl_mem new_image(cl_image_format format, cl_image_desc description)
{
    return CREATE(clCreateImage, device.context, CL_MEM_READ_WRITE, &format, &description, NULL);
}

// The colour is four bytes, and what follows them cannot be read.
static void depth_fill(void)
{
    const size_t region[] = {32, WORDS / 32, 1};
    const cl_float depth = 0.25f;
    cl_mem image = new_image((cl_image_format){CL_DEPTH, CL_FLOAT},
                             (cl_image_desc){.image_type = CL_MEM_OBJECT_IMAGE2D,
                                             .image_width = region[0],
                                             .image_height = region[1]});
    CHECK(clEnqueueFillImage(device.queue, image, guarded_copy(&depth, sizeof depth), origin,
                             region, NO_EVENTS));
    struct block result, expected;
    CHECK(
        clEnqueueReadImage(device.queue, image, CL_TRUE, origin, region, 0, 0, &result, NO_EVENTS));
    fill_pattern(&expected, BYTES, &depth, sizeof depth);
    verify_block(&result, expected);
    RELEASE(image);
}

// Two layers lie a slice pitch apart. Stepping by the row pitch leads into an unreadable page.
static void layer_pitch(void)
{
    const size_t region[] = {WORDS / 2, 2, 1}, row_pitch = page_size(), slice_pitch = 2 * row_pitch;
    cl_mem image = new_image((cl_image_format){CL_RGBA, CL_UNSIGNED_INT8},
                             (cl_image_desc){.image_type = CL_MEM_OBJECT_IMAGE1D_ARRAY,
                                             .image_width = region[0],
                                             .image_array_size = region[1]});
    struct block data = noise(1), packed;
    char *host = map_pages(2 * slice_pitch);
    forbid(host + row_pitch, page_size());
    memcpy(host, data.bytes, HALF);
    memcpy(host + slice_pitch, data.bytes + HALF, HALF);
    CHECK(clEnqueueWriteImage(device.queue, image, CL_TRUE, origin, region, row_pitch, slice_pitch,
                              host, NO_EVENTS));
    CHECK(
        clEnqueueReadImage(device.queue, image, CL_TRUE, origin, region, 0, 0, &packed, NO_EVENTS));
    verify_block(&packed, data);

    scrub(host + slice_pitch, HALF);
    CHECK(clEnqueueReadImage(device.queue, image, CL_TRUE, origin, region, row_pitch, slice_pitch,
                             host, NO_EVENTS));
    verify(host + slice_pitch, data.bytes + HALF, HALF);
    RELEASE(image);
}

// Three objects follow each other at one address.
static void reused_address(void)
{
    cl_sampler samplers[3];
    for (size_t i = 0; i < COUNT(samplers); i++) {
        samplers[i] =
            CREATE(clCreateSampler, device.context, CL_FALSE, CL_ADDRESS_NONE, CL_FILTER_NEAREST);
        EXPECT(samplers[i] == samplers[0]);
        RELEASE(samplers[i]);
    }
}

static void stir_and_verify(void)
{
    cl_mem buffer = buffer_of(noise(1));
    stir(buffer, 2);
    verify_and_release(buffer, stirred(noise(1), 2));
}

// The sum is that of the first 18 squares.
static void unknown_extension(void)
{
    double (*weigh)(int, double, long, double, int, float, long, double, int, double, long, double,
                    int, double, long, double, int, double) = extension_function("clWeighQUIRK");
    EXPECT(weigh(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18) == 2109);
    stir_and_verify();
}

// Loaders look up all that they know of, and a query changes nothing.
static void unused_extension(void)
{
    int (*get_answer)(void) = extension_function("clGetAnswerQUIRK");
    EXPECT(extension_function("clWeighQUIRK") && get_answer() == 42);
    stir_and_verify();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"depth-fill", depth_fill},
        {"layer-pitch", layer_pitch},
        {"reused-address", reused_address},
        {"unknown-extension", unknown_extension},
        {"unused-extension", unused_extension},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}

// Images and samplers. OpenCL 1.2.

#include <string.h>

#include "common/box.h"
#include "common/fixture.h"
#include "common/pages.h"

struct format {
    cl_image_format format;
    size_t pixel_size;
};

static const struct format rgba8 = {{CL_RGBA, CL_UNSIGNED_INT8}, 4};

// An image, and the host's model of it. Sizes count pixels, and layers as an OpenCL region does.
struct image {
    cl_mem memory;
    cl_mem_object_type type;
    size_t size[3], pixel_size;
    struct block pixels; // packed
};

// A box of pixels, as OpenCL and as the model see it.
struct window {
    size_t origin[3], region[3];
    struct layout in_model;
    size_t bytes[3];
};

static struct image model(cl_mem_object_type type, struct format format)
{
    struct image image = {.type = type, .size = {16, 6, 4}, .pixel_size = format.pixel_size};
    image.pixels = noise(1);
    if (type != CL_MEM_OBJECT_IMAGE2D_ARRAY && type != CL_MEM_OBJECT_IMAGE3D)
        image.size[2] = 1;
    if (type == CL_MEM_OBJECT_IMAGE1D || type == CL_MEM_OBJECT_IMAGE1D_BUFFER)
        image.size[1] = 1;
    return image;
}

// All of the image but a margin, in the dimensions that it has.
static struct window window(const struct image *image, size_t margin)
{
    struct window window;
    for (size_t i = 0; i < 3; i++) {
        window.origin[i] = window.in_model.origin[i] = image->size[i] > 1 ? margin : 0;
        window.region[i] = window.bytes[i] = image->size[i] - 2 * window.origin[i];
    }
    window.in_model.origin[0] *= image->pixel_size;
    window.bytes[0] *= image->pixel_size;
    window.in_model.row_pitch = image->size[0] * image->pixel_size;
    window.in_model.slice_pitch = image->size[1] * window.in_model.row_pitch;
    return window;
}

// Host memory for a window: the pitches to give OpenCL, and the layout that they amount to.
struct host_pixels {
    void *memory;
    size_t row_pitch, slice_pitch;
    struct layout layout;
};

static struct layout layout_of(const struct image *image, size_t row_pitch, size_t slice_pitch)
{
    // The layers of a 1D array are a region's rows, but step by the slice pitch.
    if (image->type == CL_MEM_OBJECT_IMAGE1D_ARRAY)
        return (struct layout){.row_pitch = slice_pitch};
    return (struct layout){.row_pitch = row_pitch, .slice_pitch = slice_pitch};
}

static struct host_pixels pitches(const struct image *image, struct window window, bool padded)
{
    struct host_pixels host = {0};
    if (padded) {
        host.row_pitch = window.bytes[0] + 3 * image->pixel_size;
        // PoCL and Intel's runtime step by the row pitch instead, so the two must be equal.
        if (image->type == CL_MEM_OBJECT_IMAGE1D_ARRAY)
            host.slice_pitch = host.row_pitch;
        else if (image->size[2] > 1)
            host.slice_pitch = (window.bytes[1] + 2) * host.row_pitch;
    }
    host.layout = layout_of(image, host.row_pitch, host.slice_pitch);
    return host;
}

// It ends with the window's last pixel, so adding the origin to the pointer reaches too far.
static struct host_pixels host_pixels(const struct image *image, struct window window, bool padded)
{
    struct host_pixels host = pitches(image, window, padded);
    host.memory = before_guard(box_end(host.layout, window.bytes));
    return host;
}

// At creation the specification asks for whole pitches, also after the last row.
static struct host_pixels initial_pixels(const struct image *image, bool padded)
{
    struct window whole = window(image, 0);
    struct host_pixels host = pitches(image, whole, padded);
    size_t size = box_end(host.layout, whole.bytes);
    if (padded)
        size = image->size[2] > 1 ? host.layout.slice_pitch * image->size[2]
                                  : host.layout.row_pitch * image->size[1];
    host.memory = before_guard(size);
    copy_box(host.memory, host.layout, &image->pixels, whole.in_model, whole.bytes);
    return host;
}

// Fields that the type does not use get `unused`.
static cl_image_desc describe(const struct image *image, size_t unused)
{
    bool is_1d_array = image->type == CL_MEM_OBJECT_IMAGE1D_ARRAY;
    bool is_2d_array = image->type == CL_MEM_OBJECT_IMAGE2D_ARRAY;
    return (cl_image_desc){
        .image_type = image->type,
        .image_width = image->size[0],
        .image_height = image->size[1] > 1 && !is_1d_array ? image->size[1] : unused,
        .image_depth = image->type == CL_MEM_OBJECT_IMAGE3D ? image->size[2] : unused,
        .image_array_size = is_1d_array   ? image->size[1]
                            : is_2d_array ? image->size[2]
                                          : unused,
    };
}

struct creation {
    bool padded;
    size_t unused;
};

static struct image create(cl_mem_object_type type, struct format format, struct creation how)
{
    struct image image = model(type, format);
    struct host_pixels host = initial_pixels(&image, how.padded);
    cl_image_desc description = describe(&image, how.unused);
    description.image_row_pitch = host.row_pitch;
    description.image_slice_pitch = host.slice_pitch;
    image.memory = CREATE(clCreateImage, device.context, CL_MEM_COPY_HOST_PTR, &format.format,
                          &description, host.memory);
    return image;
}

static struct image plain_image(cl_mem_object_type type)
{
    return create(type, rgba8, (struct creation){0});
}

static void verify_window(const struct image *image, struct window window, const void *memory,
                          struct layout layout)
{
    struct block actual, expected;
    copy_box(&actual, PACKED, memory, layout, window.bytes);
    copy_box(&expected, PACKED, &image->pixels, window.in_model, window.bytes);
    verify(&actual, &expected, box_end(PACKED, window.bytes));
}

static void read_window(const struct image *image, struct window window, bool padded)
{
    struct host_pixels host = host_pixels(image, window, padded);
    CHECK(clEnqueueReadImage(device.queue, image->memory, CL_FALSE, window.origin, window.region,
                             host.row_pitch, host.slice_pitch, host.memory, NO_EVENTS));
    CHECK(clFinish(device.queue));
    verify_window(image, window, host.memory, host.layout);
}

// Puts new pixels into the model, and into host memory that is on its way to the image.
static void paint(struct image *image, struct window window, void *memory, struct layout layout)
{
    struct block fresh = noise(2);
    copy_box(memory, layout, &fresh, PACKED, window.bytes);
    copy_box(&image->pixels, window.in_model, &fresh, PACKED, window.bytes);
}

static void verify_and_release_image(const struct image *image)
{
    read_window(image, window(image, 0), false);
    RELEASE(image->memory);
}

static void write_and_read(struct image image, bool padded)
{
    struct window inner = window(&image, 1);
    struct host_pixels host = host_pixels(&image, inner, padded);
    paint(&image, inner, host.memory, host.layout);
    CHECK(clEnqueueWriteImage(device.queue, image.memory, CL_TRUE, inner.origin, inner.region,
                              host.row_pitch, host.slice_pitch, host.memory, NO_EVENTS));
    read_window(&image, inner, padded);
    verify_and_release_image(&image);
}

static const cl_mem_object_type types[] = {CL_MEM_OBJECT_IMAGE1D, CL_MEM_OBJECT_IMAGE1D_ARRAY,
                                           CL_MEM_OBJECT_IMAGE2D, CL_MEM_OBJECT_IMAGE2D_ARRAY,
                                           CL_MEM_OBJECT_IMAGE3D};

#define TRANSFER(name, type)                                                                       \
    static void name(void)                                                                         \
    {                                                                                              \
        write_and_read(plain_image(type), false);                                                  \
    }
TRANSFER(image_1d, CL_MEM_OBJECT_IMAGE1D)
TRANSFER(image_1d_array, CL_MEM_OBJECT_IMAGE1D_ARRAY)
TRANSFER(image_2d, CL_MEM_OBJECT_IMAGE2D)
TRANSFER(image_2d_array, CL_MEM_OBJECT_IMAGE2D_ARRAY)
TRANSFER(image_3d, CL_MEM_OBJECT_IMAGE3D)

// The image shows what a kernel does to its buffer, and keeps the buffer alive.
static void image_1d_buffer(void)
{
    struct image image = model(CL_MEM_OBJECT_IMAGE1D_BUFFER, rgba8);
    image.size[0] = BYTES / image.pixel_size;
    cl_image_desc description = describe(&image, 0);
    description.buffer = buffer_of(image.pixels);
    image.memory = CREATE(clCreateImage, device.context, 0, &rgba8.format, &description, NULL);
    stir(description.buffer, 2);
    image.pixels = stirred(image.pixels, 2);
    RELEASE(description.buffer);
    read_window(&image, window(&image, 0), false);
    write_and_read(image, false);
}

static void creators_1_1(void)
{
    struct image flat = model(CL_MEM_OBJECT_IMAGE2D, rgba8);
    struct host_pixels host = initial_pixels(&flat, true);
    flat.memory = CREATE(clCreateImage2D, device.context, CL_MEM_COPY_HOST_PTR, &rgba8.format,
                         flat.size[0], flat.size[1], host.row_pitch, host.memory);
    write_and_read(flat, false);

    struct image deep = model(CL_MEM_OBJECT_IMAGE3D, rgba8);
    host = initial_pixels(&deep, true);
    deep.memory =
        CREATE(clCreateImage3D, device.context, CL_MEM_COPY_HOST_PTR, &rgba8.format, deep.size[0],
               deep.size[1], deep.size[2], host.row_pitch, host.slice_pitch, host.memory);
    write_and_read(deep, false);
}

static void host_pitches(void)
{
    for (size_t i = 0; i < COUNT(types); i++)
        write_and_read(create(types[i], rgba8, (struct creation){.padded = true}), true);
}

static void unused_fields(void)
{
    for (size_t i = 0; i < COUNT(types); i++)
        write_and_read(create(types[i], rgba8, (struct creation){.unused = 0xdeadbeef}), false);
}

static bool is_supported(cl_image_format format)
{
    cl_image_format supported[256];
    cl_uint count;
    CHECK(clGetSupportedImageFormats(device.context, CL_MEM_READ_WRITE, CL_MEM_OBJECT_IMAGE2D,
                                     COUNT(supported), supported, &count));
    for (cl_uint i = 0; i < count && i < COUNT(supported); i++)
        if (memcmp(&supported[i], &format, sizeof format) == 0)
            return true;
    return false;
}

// A packed type gives the size of the whole pixel, and any other that of one channel.
static void formats(void)
{
    static const struct format candidates[] = {
        {{CL_R, CL_UNORM_INT8}, 1},         {{CL_RG, CL_SIGNED_INT16}, 4},
        {{CL_BGRA, CL_UNORM_INT8}, 4},      {{CL_RGBA, CL_HALF_FLOAT}, 8},
        {{CL_RGBA, CL_UNSIGNED_INT32}, 16}, {{CL_RGB, CL_UNORM_SHORT_565}, 2},
        {{CL_RGB, CL_UNORM_SHORT_555}, 2},  {{CL_RGB, CL_UNORM_INT_101010}, 4},
    };
    for (size_t i = 0; i < COUNT(candidates); i++)
        if (is_supported(candidates[i].format))
            write_and_read(create(CL_MEM_OBJECT_IMAGE2D, candidates[i], (struct creation){0}),
                           false);
}

// A colour has 16 bytes whatever the size of a pixel.
static void fill(void)
{
    const cl_uint colour[] = {11, 22, 33, 44};
    const cl_uchar pixel[] = {11, 22, 33, 44};
    struct block filled;
    fill_pattern(&filled, BYTES, pixel, sizeof pixel);
    for (size_t i = 0; i < COUNT(types); i++) {
        struct image image = plain_image(types[i]);
        struct window inner = window(&image, 1);
        CHECK(clEnqueueFillImage(device.queue, image.memory, guarded_copy(colour, sizeof colour),
                                 inner.origin, inner.region, NO_EVENTS));
        copy_box(&image.pixels, inner.in_model, &filled, PACKED, inner.bytes);
        verify_and_release_image(&image);
    }
}

// From a buffer into one image, on to a second, and back to another place in the buffer.
static void copies(void)
{
    for (size_t i = 0; i < COUNT(types); i++) {
        struct image first = plain_image(types[i]), second = plain_image(types[i]);
        struct window inner = window(&first, 1);
        struct block contents = noise(3);
        cl_mem buffer = buffer_of(contents);
        CHECK(clEnqueueCopyBufferToImage(device.queue, buffer, first.memory, 64, inner.origin,
                                         inner.region, NO_EVENTS));
        CHECK(clEnqueueCopyImage(device.queue, first.memory, second.memory, inner.origin,
                                 inner.origin, inner.region, NO_EVENTS));
        CHECK(clEnqueueCopyImageToBuffer(device.queue, second.memory, buffer, inner.origin,
                                         inner.region, HALF, NO_EVENTS));
        copy_box(&second.pixels, inner.in_model, contents.bytes + 64, PACKED, inner.bytes);
        memcpy(contents.bytes + HALF, contents.bytes + 64, box_end(PACKED, inner.bytes));
        verify_and_release(buffer, contents);
        verify_and_release_image(&second);
        RELEASE(first.memory);
    }
}

// The driver chooses the pitches, and another driver may choose others.
static void maps(void)
{
    for (size_t i = 0; i < COUNT(types); i++) {
        struct image image = plain_image(types[i]);
        struct window inner = window(&image, 1);
        size_t row_pitch, slice_pitch;
        void *mapped = CREATE(clEnqueueMapImage, device.queue, image.memory, CL_TRUE,
                              CL_MAP_READ | CL_MAP_WRITE, inner.origin, inner.region, &row_pitch,
                              &slice_pitch, NO_EVENTS);
        struct layout layout = layout_of(&image, row_pitch, slice_pitch);
        verify_window(&image, inner, mapped, layout);
        paint(&image, inner, mapped, layout);
        CHECK(clEnqueueUnmapMemObject(device.queue, image.memory, mapped, NO_EVENTS));
        verify_and_release_image(&image);
    }
}

static const char shift_source[] =
    "kernel void shift(read_only image2d_t from, sampler_t sampler, write_only image2d_t to)\n"
    "{\n"
    "    int2 at = (int2)(get_global_id(0), get_global_id(1));\n"
    "    write_imageui(to, at, read_imageui(from, sampler, at + (int2)(1, 0)));\n"
    "}\n";

// Shifting an image left leaves its last column to the sampler's addressing mode.
static void samplers(void)
{
    const cl_addressing_mode modes[] = {CL_ADDRESS_CLAMP_TO_EDGE, CL_ADDRESS_CLAMP};
    cl_kernel shift = build_kernel(device.context, shift_source, "shift");
    struct image from = plain_image(CL_MEM_OBJECT_IMAGE2D);
    for (size_t i = 0; i < COUNT(modes); i++) {
        struct image to = plain_image(CL_MEM_OBJECT_IMAGE2D);
        cl_sampler sampler =
            CREATE(clCreateSampler, device.context, CL_FALSE, modes[i], CL_FILTER_NEAREST);
        SET_ARG(shift, 0, from.memory);
        SET_ARG(shift, 1, sampler);
        SET_ARG(shift, 2, to.memory);
        CHECK(clEnqueueNDRangeKernel(device.queue, shift, 2, NULL, to.size, NULL, NO_EVENTS));
        for (size_t at = 0; at < to.size[0] * to.size[1]; at++) {
            cl_uint border = modes[i] == CL_ADDRESS_CLAMP ? 0 : from.pixels.words[at];
            to.pixels.words[at] = (at + 1) % to.size[0] ? from.pixels.words[at + 1] : border;
        }
        verify_and_release_image(&to);
        RELEASE(sampler);
    }
    RELEASE(from.memory);
    RELEASE(shift);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"1d", image_1d},
        {"1d-buffer", image_1d_buffer},
        {"1d-array", image_1d_array},
        {"2d", image_2d},
        {"2d-array", image_2d_array},
        {"3d", image_3d},
        {"creators-1.1", creators_1_1},
        {"host-pitches", host_pitches},
        {"unused-fields", unused_fields},
        {"formats", formats},
        {"fill", fill},
        {"copies", copies},
        {"maps", maps},
        {"samplers", samplers},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}

// Chooses the device.

#include "repro.h"

#include <ctype.h>

enum { MOST = 64, TEXT = 256 };

struct device {
    cl_device_id id;
    cl_device_type type;
    cl_uint index;
    char number[24], name[TEXT], driver[TEXT], platform[TEXT], version[TEXT];
};

static struct device devices[MOST];
static size_t count;

bool on_recorded_platform = true, on_recorded_device = true, on_reference_device = true;
const struct recorded_device *reference_device;

static void trim(char *text)
{
    size_t start = strspn(text, " "), end = strlen(text);
    while (end > start && isspace((unsigned char)text[end - 1]))
        end--;
    memmove(text, text + start, end - start);
    text[end - start] = '\0';
}

static void describe(struct device *device)
{
    cl_platform_id platform = platform_of(device->id);
    clGetDeviceInfo(device->id, CL_DEVICE_TYPE, sizeof device->type, &device->type, NULL);
    clGetDeviceInfo(device->id, CL_DEVICE_NAME, TEXT - 1, device->name, NULL);
    clGetDeviceInfo(device->id, CL_DRIVER_VERSION, TEXT - 1, device->driver, NULL);
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, TEXT - 1, device->platform, NULL);
    clGetPlatformInfo(platform, CL_PLATFORM_VERSION, TEXT - 1, device->version, NULL);
    trim(device->name);
    trim(device->driver);
    trim(device->platform);
}

static void list_devices(void)
{
    cl_platform_id platforms[MOST];
    cl_uint platform_count = 0;
    clGetPlatformIDs(MOST, platforms, &platform_count);
    for (cl_uint p = 0; p < platform_count && p < MOST; p++) {
        cl_device_id ids[MOST];
        cl_uint found = 0;
        clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MOST, ids, &found);
        for (cl_uint d = 0; d < found && count < MOST; d++) {
            struct device *device = &devices[count++];
            device->id = ids[d];
            device->index = d;
            snprintf(device->number, sizeof device->number, "%u:%u", p, d);
            describe(device);
        }
    }
    if (count == 0)
        give_up("no OpenCL device was found");
}

// In any letter case. With `whole_word`, spaces must set the part off.
static bool contains(const char *text, const char *part, bool whole_word)
{
    for (const char *at = text; *at; at++) {
        size_t n = 0;
        while (part[n] && tolower((unsigned char)at[n]) == tolower((unsigned char)part[n]))
            n++;
        bool is_word = (at == text || at[-1] == ' ') && (at[n] == ' ' || !at[n]);
        if (!part[n] && (is_word || !whole_word))
            return true;
    }
    return false;
}

static bool matches(const struct device *device, const char *wanted)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(devices[i].number, wanted) == 0)
            return device == &devices[i];
    if (contains("cpu", wanted, true))
        return (device->type & CL_DEVICE_TYPE_CPU) != 0;
    if (contains("gpu", wanted, true))
        return (device->type & CL_DEVICE_TYPE_GPU) != 0;
    // PoCL's short name stands only in its version.
    return contains(device->name, wanted, false) || contains(device->platform, wanted, false) ||
           contains(device->version, wanted, true);
}

static const struct device *named(const char *wanted)
{
    const struct device *found = NULL;
    size_t matching = 0;
    for (size_t i = 0; i < count; i++)
        if (matches(&devices[i], wanted)) {
            found = &devices[i];
            matching++;
        }
    if (matching != 1) {
        for (size_t i = 0; i < count; i++)
            fprintf(stderr, "%s  %s (%s)\n", devices[i].number, devices[i].name,
                    devices[i].platform);
        give_up("%s of these devices matches \"%s\"", matching ? "more than one" : "none", wanted);
    }
    return found;
}

// Intel's driver for GPUs has dropped the "HD" from its name.
static const char *current_name(const char *platform)
{
    return strcmp(platform, "Intel(R) OpenCL HD Graphics") ? platform : "Intel(R) OpenCL Graphics";
}

static int likeness(const struct device *device, const struct recorded_device *recorded)
{
    if (strcmp(current_name(device->platform), current_name(recorded->platform)) != 0)
        return 0;
    return 1 + 2 * (strcmp(device->name, recorded->name) == 0) + (device->index == recorded->index);
}

cl_device_id find_device(const struct recorded_device *recorded)
{
    if (count == 0) {
        list_devices();
        // Only now, since the loader's variables may hold relative paths.
        enter_own_folder();
    }
    const struct device *best = device_argument ? named(device_argument) : &devices[0];
    for (size_t i = 1; i < count && !device_argument; i++)
        if (likeness(&devices[i], recorded) > likeness(best, recorded))
            best = &devices[i];

    bool is_recorded = likeness(best, recorded) >= 3;
    on_recorded_platform &= likeness(best, recorded) > 0;
    on_recorded_device &= is_recorded && strcmp(best->driver, recorded->driver) == 0;
    const struct recorded_device *reference = reference_device ? reference_device : recorded;
    on_reference_device &=
        likeness(best, reference) >= 3 && strcmp(best->driver, reference->driver) == 0;
    if (!is_rerun)
        say("device %s: %s (%s, driver %s), %s", best->number, best->name, best->platform,
            best->driver, is_recorded ? "as recorded" : "not the recorded one");
    return best->id;
}

cl_platform_id platform_of(cl_device_id device)
{
    cl_platform_id platform = NULL;
    clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    return platform;
}

cl_device_id first_device_of(cl_context context)
{
    cl_device_id all[MOST] = {NULL};
    clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof all, all, NULL);
    return all[0];
}

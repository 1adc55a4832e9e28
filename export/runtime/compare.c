#include "compare.h"

#include <float.h>

enum kind { PADDING, UNSIGNED, SIGNED, FLOATING };

static const struct type {
    const char *name;
    size_t size;
    enum kind kind;
    // How far two may be apart: a share of their magnitude, or for integers a number of steps.
    double tolerance;
    // Devices may flush smaller numbers to zero.
    double least_normal;
} types[] = {
    {"byte", 1, UNSIGNED, 0, 0},         {"padding", 1, PADDING, 0, 0},
    {"char", 1, SIGNED, 0, 0},           {"uchar", 1, UNSIGNED, 0, 0},
    {"short", 2, SIGNED, 0, 0},          {"ushort", 2, UNSIGNED, 0, 0},
    {"int", 4, SIGNED, 0, 0},            {"uint", 4, UNSIGNED, 0, 0},
    {"long", 8, SIGNED, 0, 0},           {"ulong", 8, UNSIGNED, 0, 0},
    {"snorm8", 1, SIGNED, 1, 0},         {"unorm8", 1, UNSIGNED, 1, 0},
    {"snorm16", 2, SIGNED, 1, 0},        {"unorm16", 2, UNSIGNED, 1, 0},
    {"half", 2, FLOATING, 1e-2, 0x1p-14}, {"float", 4, FLOATING, 1e-4, FLT_MIN},
    {"double", 8, FLOATING, 1e-9, DBL_MIN},
};
enum { TYPES = sizeof types / sizeof *types, RERUNS = 3, MOST_SHOWN = 10 };

static const unsigned char patterns[RERUNS] = {0x5a, 0xa5, 0x5a};

// A read-back that differs in the first run.
static struct difference {
    struct difference *next;
    size_t ordinal, size;
    int line;
    // At the start of each number that differs, 1 + its place in `types`.
    unsigned char *marks;
    unsigned char *expected, *actual, *rerun[RERUNS];
} *differences, **last = &differences, *due;

static size_t ordinal, reruns_done, kept_bytes;
static size_t exact, within_tolerance, different, skipped;
static bool is_stopped;

// Goes through the numbers of a read-back.
struct cursor {
    const char *text, *rest;
    size_t size, at, repeats;
    const struct type *type;
};

static bool advance(struct cursor *cursor)
{
    cursor->at += cursor->type ? cursor->type->size : 0;
    if (cursor->repeats == 0) {
        const char *word = cursor->rest && *cursor->rest ? cursor->rest : cursor->text;
        size_t length = strcspn(word, "* "), found = 0;
        while (found < TYPES &&
               (strncmp(types[found].name, word, length) != 0 || types[found].name[length]))
            found++;
        if (found == TYPES)
            give_up("\"%s\" names no type", word);
        char *rest = (char *)word + length;
        cursor->type = &types[found];
        cursor->repeats = *rest == '*' ? strtoull(rest + 1, &rest, 10) : 1;
        if (word == cursor->text && !*rest)
            cursor->repeats = SIZE_MAX;
        cursor->rest = rest + (*rest == ' ');
    }
    cursor->repeats--;
    // A number that is cut off counts as bytes.
    if (cursor->at + cursor->type->size > cursor->size) {
        cursor->type = &types[0];
        cursor->repeats = SIZE_MAX;
    }
    return cursor->at < cursor->size;
}

static double magnitude(double x)
{
    return x < 0 ? -x : x;
}

static uint64_t bits_at(const unsigned char *bytes, const struct type *type)
{
    uint64_t bits = 0, sign = (uint64_t)1 << (8 * type->size - 1);
    memcpy(&bits, bytes, type->size);
    return type->kind == SIGNED ? (bits ^ sign) - sign : bits;
}

static double value_at(const unsigned char *bytes, const struct type *type)
{
    uint64_t bits = bits_at(bytes, type);
    union { uint64_t bits; float single; double twice; } number = {bits};
    if (type->kind != FLOATING)
        return type->kind == SIGNED ? (double)(int64_t)bits : (double)bits;
    if (type->size > 2)
        return type->size == 4 ? number.single : number.twice;
    uint64_t exponent = bits >> 10 & 31, fraction = bits & 1023;
    double half = 0x1p-24 * (double)(exponent ? (1024 + fraction) << (exponent - 1) : fraction);
    if (exponent == 31)
        half = fraction ? NAN : INFINITY;
    return bits >> 15 ? -half : half;
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void *allocate(size_t size)
{
    void *memory = calloc(size + 1, 1);
    if (!memory)
        give_up("cannot allocate %zu bytes to compare a read-back", size);
    return memory;
}

// A result near zero carries the error of the larger terms that cancelled in it, so it is held
// against the median magnitude of its like.
static double median(struct cursor cursor, const unsigned char *bytes, const struct type *type)
{
    double *all = allocate(cursor.size / type->size * sizeof *all);
    size_t count = 0;
    while (advance(&cursor)) {
        double x = cursor.type == type ? magnitude(value_at(bytes + cursor.at, type)) : 0;
        if (x >= DBL_MIN && x <= DBL_MAX)
            all[count++] = x;
    }
    qsort(all, count, sizeof *all, ascending);
    double middle = count ? all[(count - 1) / 2] : 0;
    free(all);
    return middle;
}

// Returns whether any number differs by more than the tolerance.
static bool mark_differences(const char *text, size_t size, const unsigned char *actual,
                             const unsigned char *expected, unsigned char *marks)
{
    const struct cursor start = {.text = text, .size = size};
    double medians[TYPES] = {0};
    bool has_median[TYPES] = {false}, found = false;
    for (struct cursor cursor = start; advance(&cursor);) {
        const struct type *type = cursor.type;
        size_t at = cursor.at, index = (size_t)(type - types);
        if (type->kind == PADDING || memcmp(actual + at, expected + at, type->size) == 0)
            continue;
        double x = value_at(actual + at, type), y = value_at(expected + at, type);
        double larger = magnitude(x) > magnitude(y) ? magnitude(x) : magnitude(y);
        double distance = magnitude(x - y);
        bool is_close;
        if (type->kind != FLOATING) {
            is_close = type->tolerance > 0 && distance <= type->tolerance;
        } else if (!(magnitude(x) <= DBL_MAX && magnitude(y) <= DBL_MAX)) {
            is_close = x != x && y != y;
        } else if (larger < type->least_normal || distance <= type->tolerance * larger) {
            is_close = true;
        } else {
            if (!has_median[index])
                medians[index] = median(start, expected, type);
            has_median[index] = true;
            is_close = distance <= type->tolerance * medians[index];
        }
        marks[at] = is_close ? 0 : (unsigned char)(index + 1);
        found |= !is_close;
    }
    return found;
}

static unsigned char *duplicate(const void *bytes, size_t size)
{
    return memcpy(allocate(size), bytes, size);
}

void expect(int line, const char *text, size_t size, const void *actual, const void *expected)
{
    ordinal++;
    if (rerun_pattern) {
        if (due && due->ordinal == ordinal) {
            due->rerun[reruns_done] = duplicate(actual, size);
            due = due->next;
        }
        return;
    }
    if (is_stopped || memcmp(actual, expected, size) == 0) {
        ++*(is_stopped ? &skipped : &exact);
        return;
    }
    unsigned char *marks = allocate(size);
    bool differs = mark_differences(text, size, actual, expected, marks);
    // The reruns keep six versions of each.
    if (!differs || kept_bytes > 512 * MiB) {
        ++*(differs ? &skipped : &within_tolerance);
        free(marks);
        return;
    }
    if (!differences)
        say("main.c:%d: a read-back differs; reruns will tell if those bytes were ever written",
            line);
    kept_bytes += size;
    *last = allocate(sizeof **last);
    **last = (struct difference){.ordinal = ordinal, .size = size, .line = line, .marks = marks,
                                 .expected = duplicate(expected, size),
                                 .actual = duplicate(actual, size)};
    last = &(*last)->next;
}

void stop_comparing(void)
{
    if (!is_stopped)
        say("the recording does not say what follows from that, so nothing more is compared");
    is_stopped = true;
}

bool has_differences(void)
{
    return differences != NULL;
}

// The program's own queue may be waiting for a user event.
cl_command_queue queue_beside(cl_command_queue queue)
{
    cl_context context = NULL;
    cl_device_id device = NULL;
    clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
    clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL);
    cl_command_queue own = clCreateCommandQueue(context, device, 0, &status);
    if (!own)
        give_up("cannot create a queue to fill fresh memory (%d)", status);
    return own;
}

void finish_and_release(cl_command_queue queue)
{
    clFinish(queue);
    clReleaseCommandQueue(queue);
}

// By way of a buffer, since the host may have no access to the image.
static void fill_pixels(cl_command_queue queue, cl_mem image)
{
    static const cl_image_info questions[] = {CL_IMAGE_WIDTH, CL_IMAGE_HEIGHT, CL_IMAGE_DEPTH,
                                              CL_IMAGE_ARRAY_SIZE};
    size_t origin[3] = {0}, region[3] = {1, 1, 1}, axes = 0, size = 0;
    clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof size, &size, NULL);
    cl_mem_object_type type = 0;
    clGetMemObjectInfo(image, CL_MEM_TYPE, sizeof type, &type, NULL);
    const bool has_axis[] = {
        true,
        type == CL_MEM_OBJECT_IMAGE2D || type == CL_MEM_OBJECT_IMAGE2D_ARRAY ||
            type == CL_MEM_OBJECT_IMAGE3D,
        type == CL_MEM_OBJECT_IMAGE3D,
        type == CL_MEM_OBJECT_IMAGE1D_ARRAY || type == CL_MEM_OBJECT_IMAGE2D_ARRAY,
    };
    for (size_t i = 0; i < 4; i++)
        if (has_axis[i]) {
            clGetImageInfo(image, questions[i], sizeof *region, &region[axes], NULL);
            size *= region[axes++];
        }
    cl_context context = NULL;
    clGetMemObjectInfo(image, CL_MEM_CONTEXT, sizeof context, &context, NULL);
    cl_mem filled = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, NULL);
    if (!filled)
        return;
    clEnqueueFillBuffer(queue, filled, &rerun_pattern, 1, 0, size, 0, NULL, NULL);
    clEnqueueCopyBufferToImage(queue, filled, image, 0, origin, region, 0, NULL, NULL);
    clFinish(queue);
    clReleaseMemObject(filled);
}

void fill_in_rerun(cl_command_queue queue, cl_mem fresh)
{
    if (!rerun_pattern)
        return;
    cl_mem_object_type type = 0;
    size_t size = 0;
    clGetMemObjectInfo(fresh, CL_MEM_TYPE, sizeof type, &type, NULL);
    clGetMemObjectInfo(fresh, CL_MEM_SIZE, sizeof size, &size, NULL);
    cl_command_queue own = queue_beside(queue);
    if (type == CL_MEM_OBJECT_BUFFER)
        clEnqueueFillBuffer(own, fresh, &rerun_pattern, 1, 0, size, 0, NULL, NULL);
    else
        fill_pixels(own, fresh);
    finish_and_release(own);
}

static bool is_unwritten(const struct difference *difference, size_t at, size_t size)
{
    const unsigned char *first = difference->rerun[0], *second = difference->rerun[1],
                        *again = difference->rerun[2];
    if (memcmp(first + at, again + at, size) != 0)
        return false;
    if (memcmp(first + at, second + at, size) != 0)
        return true;
    // One byte of a word that was computed from fresh memory can come out alike by chance.
    for (size_t i = at / 4 * 4; i < at / 4 * 4 + 4 && i < difference->size; i++)
        if (first[i] == again[i] && first[i] != second[i] &&
            (first[i] != patterns[0] || second[i] != patterns[1]))
            return true;
    return false;
}

static const char *spell(char text[32], const unsigned char *bytes, const struct type *type)
{
    if (type->kind == FLOATING)
        snprintf(text, 32, "%.*g", type->size == 8 ? 17 : 9, value_at(bytes, type));
    else if (type->kind == SIGNED)
        snprintf(text, 32, "%lld", (long long)bits_at(bytes, type));
    else
        snprintf(text, 32, "%llu", (unsigned long long)bits_at(bytes, type));
    return text;
}

static void judge(const struct difference *difference)
{
    size_t count = 0, first = 0;
    bool is_unstable = false;
    for (size_t at = 0; at < difference->size; at++) {
        size_t size = difference->marks[at] ? types[difference->marks[at] - 1].size : 0;
        if (size == 0 || is_unwritten(difference, at, size))
            continue;
        first = count++ ? first : at;
        for (size_t run = 0; run < RERUNS; run++)
            is_unstable |= memcmp(difference->actual + at, difference->rerun[run] + at, size) != 0;
    }
    if (count == 0) {
        skipped++;
        return;
    }
    bug_has_shown = true;
    const struct type *type = &types[difference->marks[first] - 1];
    char expected[32], actual[32];
    if (different++ < MOST_SHOWN)
        say("main.c:%d: %zu %s%s; the first is %s [%zu]: expected %s, got %s",
            difference->line, count, count == 1 ? "element differs" : "elements differ",
            is_unstable ? ", also from run to run" : "", type->name, first / type->size,
            spell(expected, difference->expected + first, type),
            spell(actual, difference->actual + first, type));
}

void judge_read_backs(void (*run)(void))
{
    for (; differences && reruns_done < RERUNS; reruns_done++) {
        rerun_pattern = patterns[reruns_done];
        ordinal = 0;
        due = differences;
        run();
    }
    for (const struct difference *each = differences; each; each = each->next)
        judge(each);
    say("read-backs: %zu exact, %zu close, %zu different, %zu skipped", exact, within_tolerance,
        different, skipped);
}

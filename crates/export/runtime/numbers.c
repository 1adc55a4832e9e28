#include "numbers.h"

#include <float.h>

const struct type types[] = {
    {"byte", 1, UNSIGNED, 0, 0, 0},
    {"fresh", 1, UNSIGNED, 0, 0, 0},
    {"untyped", 1, UNSIGNED, 0, 0, 0},
    {"padding", 1, PADDING, 0, 0, 0},
    {"char", 1, SIGNED, 0, 0, 0},
    {"uchar", 1, UNSIGNED, 0, 0, 0},
    {"short", 2, SIGNED, 0, 0, 0},
    {"ushort", 2, UNSIGNED, 0, 0, 0},
    {"int", 4, SIGNED, 0, 0, 0},
    {"uint", 4, UNSIGNED, 0, 0, 0},
    {"long", 8, SIGNED, 0, 0, 0},
    {"ulong", 8, UNSIGNED, 0, 0, 0},
    {"snorm8", 1, SIGNED, 1, 0, 0},
    {"unorm8", 1, UNSIGNED, 1, 0, 0},
    {"snorm16", 2, SIGNED, 1, 0, 0},
    {"unorm16", 2, UNSIGNED, 1, 0, 0},
    {"half", 2, FLOATING, 1e-2, 0x1p-14, 0x1p-10},
    {"float", 4, FLOATING, 1e-4, FLT_MIN, FLT_EPSILON},
    {"double", 8, FLOATING, 1e-9, DBL_MIN, DBL_EPSILON},
};

enum {
    TYPES = sizeof types / sizeof *types,
    // A longer field is an array, whose numbers are all of one lane.
    WIDEST_VECTOR = 16,
    // A plain array may interleave up to so many quantities, given so many numbers of each.
    MAX_STRIDE = 8,
    MIN_SAMPLE = 16,
    // A cancelled result may be off by so many times the median rounding error of its lane.
    ERROR_SPREAD = 64,
};

char worst_tolerated[128];

static void *append(void *array, size_t count, size_t size)
{
    // It is full whenever the count is a power of two.
    if ((count & (count - 1)) == 0 && !(array = realloc(array, (2 * count + 1) * size)))
        give_up("cannot allocate memory to compare a read-back");
    return array;
}

static bool take(const char **text, const char *word)
{
    size_t length = strcspn(*text, "*; ");
    if (length != strlen(word) || strncmp(*text, word, length) != 0)
        return false;
    *text += length + ((*text)[length] == ' ');
    return true;
}

static size_t take_number(const char **text)
{
    char *rest;
    size_t number = strtoull(*text, &rest, 10);
    *text = rest + strspn(rest, ": ");
    return number;
}

static void read_field(const char **text, struct part *part)
{
    const struct type *type = types;
    while (!take(text, type->name))
        if (++type == types + TYPES)
            give_up("\"%s\" names no type", *text);
    size_t count = **text == '*' ? (++*text, take_number(text)) : 1;
    size_t each = count > WIDEST_VECTOR ? count : 1;
    for (size_t i = 0; i < count && type->kind != PADDING; i += each) {
        part->lanes = append(part->lanes, part->lane_count, sizeof *part->lanes);
        part->lanes[part->lane_count++] = (struct lane){type, part->element + i * type->size, each};
    }
    part->element += count * type->size;
}

struct shape read_shape(const char *text, size_t size)
{
    struct shape shape = {.size = size};
    for (size_t start = 0; *text; text += strspn(text, "; ")) {
        struct part part = {.start = start};
        start = part.end = *text >= '0' && *text <= '9' ? start + take_number(&text) : size;
        part.is_summed = take(&text, "summed");
        part.is_unordered = part.is_summed || take(&text, "unordered");
        while (*text && *text != ';')
            read_field(&text, &part);
        if (part.end > size || part.element == 0)
            give_up("a description of types does not fit its %zu bytes", size);
        shape.parts = append(shape.parts, shape.part_count, sizeof part);
        shape.parts[shape.part_count++] = part;
    }
    return shape;
}

void free_shape(struct shape shape)
{
    for (size_t i = 0; i < shape.part_count; i++)
        free(shape.parts[i].lanes);
    free(shape.parts);
}

static uint64_t bits_at(const unsigned char *bytes, const struct type *type)
{
    uint64_t bits = 0, sign = (uint64_t)1 << (8 * type->size - 1);
    memcpy(&bits, bytes, type->size);
    return type->kind == SIGNED ? (bits ^ sign) - sign : bits;
}

double value_at(const unsigned char *bytes, const struct type *type)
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

const struct type *floating_type(size_t size)
{
    return &types[size == 8 ? TYPES - 1 : TYPES - 2];
}

const char *spell(char text[32], const unsigned char *bytes, const struct type *type)
{
    if (type->kind == FLOATING)
        snprintf(text, 32, "%.*g", type->size == 8 ? 17 : 9, value_at(bytes, type));
    else if (type->kind == SIGNED)
        snprintf(text, 32, "%lld", (long long)bits_at(bytes, type));
    else
        snprintf(text, 32, "%llu", (unsigned long long)bits_at(bytes, type));
    return text;
}

static double larger(double x, double y)
{
    return fabs(x) > fabs(y) ? fabs(x) : fabs(y);
}

bool is_near(double x, double y, const struct type *type)
{
    if (!isfinite(x) || !isfinite(y))
        return isnan(x) && isnan(y);
    double size = larger(x, y);
    return x == y || (size >= type->least_normal && fabs(x - y) <= type->tolerance * size);
}

static size_t offset_in(const struct part *part, const struct lane *lane, size_t place)
{
    return part->start + place / lane->count * part->element + lane->offset +
           place % lane->count * lane->type->size;
}

// What the numbers of one lane say about each other.
struct neighbours {
    bool is_known;
    // Whether some come so near the subnormal range that others may have sunk into it. Where none
    // do, a subnormal is more likely an integer's bits.
    bool underflow;
    // The median error of those that differ within the relative bound. A sentinel has none.
    double error;
    // For each stride from 1, the median magnitude at each remainder.
    size_t strides;
    double magnitudes[MAX_STRIDE][MAX_STRIDE];
};

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double *all, size_t count)
{
    qsort(all, count, sizeof *all, ascending);
    return count ? all[(count - 1) / 2] : 0;
}

static struct neighbours survey(const struct part *part, const struct lane *lane,
                                const unsigned char *expected, const unsigned char *actual)
{
    const struct type *type = lane->type;
    struct neighbours found = {.is_known = true};
    size_t most = ((part->end - part->start) / part->element + 1) * lane->count;
    size_t length = 0, count = 0, at;
    double *sizes = allocate(most * sizeof *sizes), *sample = allocate(most * sizeof *sample);
    while ((at = offset_in(part, lane, length)) + type->size <= part->end) {
        double x = value_at(expected + at, type), y = value_at(actual + at, type);
        double size = sizes[length++] = fabs(x);
        found.underflow |= size >= type->least_normal && size < type->least_normal / type->epsilon;
        if (x != y && isfinite(x) && is_near(x, y, type))
            sample[count++] = fabs(x - y);
    }
    found.error = median(sample, count);
    do {
        size_t stride = ++found.strides;
        for (size_t remainder = 0; remainder < stride; remainder++) {
            count = 0;
            for (size_t i = remainder; i < length; i += stride)
                if (sizes[i] > 0 && isfinite(sizes[i]))
                    sample[count++] = sizes[i];
            found.magnitudes[stride - 1][remainder] = median(sample, count);
        }
    } while (found.strides < MAX_STRIDE && found.strides < length / MIN_SAMPLE);
    free(sizes);
    free(sample);
    return found;
}

// A result near zero carries the error of the larger terms that cancelled in it.
static double cancellation_bound(const struct neighbours *around, size_t place,
                                 const struct type *type)
{
    double bound = ERROR_SPREAD * around->error;
    for (size_t stride = 1; stride <= around->strides; stride++) {
        double typical = type->tolerance * around->magnitudes[stride - 1][place % stride];
        bound = typical < bound ? typical : bound;
    }
    return bound;
}

static void note_tolerated(const unsigned char *expected, const unsigned char *actual, size_t at,
                           const struct type *type, double share)
{
    static double worst = -1;
    char texts[2][32];
    if (share <= worst)
        return;
    worst = share;
    snprintf(worst_tolerated, sizeof worst_tolerated, "%s [%zu] is %s, and %s was expected",
             type->name, at / type->size, spell(texts[0], actual + at, type),
             spell(texts[1], expected + at, type));
}

// Returns whether any number is close without being the same.
static bool mark_lane(const struct part *part, const struct lane *lane,
                      const unsigned char *expected, const unsigned char *actual,
                      unsigned char *marks)
{
    const struct type *type = lane->type;
    struct neighbours around = {0};
    bool has_close = false;
    size_t at;
    for (size_t i = 0; (at = offset_in(part, lane, i)) + type->size <= part->end; i++) {
        if (memcmp(expected + at, actual + at, type->size) == 0)
            continue;
        double x = value_at(expected + at, type), y = value_at(actual + at, type);
        double distance = fabs(x - y), bound = type->tolerance;
        bool is_close = bound > 0 && distance <= bound;
        if (type->kind == FLOATING) {
            bound *= larger(x, y);
            is_close = is_near(x, y, type);
        }
        if (type->kind == FLOATING && !is_close && isfinite(x) && isfinite(y)) {
            if (!around.is_known)
                around = survey(part, lane, expected, actual);
            bool is_subnormal = larger(x, y) < type->least_normal;
            bound = is_subnormal ? INFINITY : cancellation_bound(&around, i, type);
            is_close = is_subnormal ? around.underflow : distance <= bound;
        }
        if (is_close)
            note_tolerated(expected, actual, at, type, distance > 0 ? distance / bound : 0);
        else
            marks[at] = (unsigned char)(type - types + 1);
        has_close |= is_close;
    }
    // A number that is cut off counts as bytes.
    for (; at < part->end; at++)
        marks[at] = expected[at] != actual[at];
    return has_close;
}

unsigned char *mark_differences(struct shape shape, const unsigned char *expected,
                                const unsigned char *actual, bool *has_close)
{
    unsigned char *marks = allocate(shape.size);
    for (const struct part *part = shape.parts; part < shape.parts + shape.part_count; part++)
        for (size_t i = 0; i < part->lane_count; i++)
            *has_close |= mark_lane(part, &part->lanes[i], expected, actual, marks);
    return marks;
}

// qsort passes nothing but the two elements.
static const struct part *sorted_part;

// With `loosely`, numbers that are near each other count as equal.
static int compare_elements(const unsigned char *a, const unsigned char *b, bool loosely)
{
    for (size_t i = 0; i < sorted_part->lane_count; i++) {
        const struct lane *lane = &sorted_part->lanes[i];
        const struct type *type = lane->type;
        for (size_t k = 0, at = lane->offset; k < lane->count; k++, at += type->size) {
            double x = value_at(a + at, type), y = value_at(b + at, type);
            int by_bits = memcmp(a + at, b + at, type->size);
            if (by_bits == 0 || (loosely && type->kind == FLOATING && is_near(x, y, type)))
                continue;
            if (!isnan(x) != !isnan(y))
                return isnan(x) ? 1 : -1;
            return x < y ? -1 : x > y ? 1 : by_bits;
        }
    }
    return 0;
}

static int by_numbers(const void *a, const void *b)
{
    return compare_elements(a, b, false);
}

bool is_permutation(const struct part *part, const unsigned char *expected,
                    const unsigned char *actual, const bool *skipped)
{
    size_t size = part->element, total = 0, bytes = part->end - part->start;
    if (bytes % size != 0 || part->lane_count == 0 || part->lanes[0].type <= &types[UNTYPED])
        return false;
    unsigned char *a = allocate(bytes), *b = allocate(bytes);
    for (size_t at = part->start; at < part->end; at += size)
        if (memcmp(expected + at, actual + at, size) != 0 && !memchr(skipped + at, true, size)) {
            memcpy(a + total, expected + at, size);
            memcpy(b + total, actual + at, size);
            total += size;
        }
    sorted_part = part;
    qsort(a, total / size, size, by_numbers);
    qsort(b, total / size, size, by_numbers);
    bool is_same = true;
    for (size_t at = 0; at < total && is_same; at += size)
        is_same = compare_elements(a + at, b + at, true) == 0;
    free(a);
    free(b);
    return is_same;
}

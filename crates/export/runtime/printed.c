#include "printed.h"

#include <ctype.h>
#include <float.h>

#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

// The share by which two numbers may differ.
static const double tolerance = 1e-4;
enum { QUOTED = 200 };

static FILE *captured;
static struct formats formats;

// A text, a line or an item.
struct text {
    const char *start, *end;
};

struct item {
    struct text text;
    enum { CHARACTER, INTEGER, FLOATING } kind;
    size_t decimals;
    // `step` is the worth of the last digit.
    double value, step;
};

struct units {
    struct text *all;
    size_t count;
};

void capture_printed(void)
{
    if (is_rerun)
        return;
    fflush(stdout);
    captured = tmpfile();
    console = fdopen(dup(1), "w");
    if (!captured || !console || dup2(fileno(captured), 1) < 0) {
        console = stdout;
        give_up("cannot make a temporary file for what kernels print");
    }
    setvbuf(console, NULL, _IONBF, 0);
}

// Texts end in a zero byte or in what is no part of a number, so these stop in time.
static bool has(const char *at, const char *word)
{
    while (*word && tolower((unsigned char)*at) == *word)
        at++, word++;
    return !*word;
}

static const char *skip_digits(const char *at, bool is_hex)
{
    return at + strspn(at, is_hex ? "0123456789abcdefABCDEF" : "0123456789");
}

// The number at `at`, or else its character.
static struct item read_item(const char *at, char before)
{
    struct item character = {.text = {at, at + 1}}, item = {.text = {at}, .kind = FLOATING};
    const char *start = at + (*at == '-' || *at == '+');
    if (has(start, "inf") || has(start, "nan")) {
        item.text.end = start + (has(start, "infinity") ? 8 : 3);
        item.value = has(start, "nan") ? NAN : *at == '-' ? -INFINITY : INFINITY;
        return isalpha((unsigned char)before) || isalpha((unsigned char)*item.text.end) ? character
                                                                                        : item;
    }
    bool is_hex = has(start, "0x") && isxdigit((unsigned char)start[2]);
    const char *digits = start + 2 * is_hex, *point = skip_digits(digits, is_hex);
    if (point == digits)
        return character;
    item.decimals = *point == '.' ? (size_t)(skip_digits(point + 1, is_hex) - point - 1) : 0;
    const char *tail = item.decimals ? point + 1 + item.decimals : point;
    // printf gives an exponent a sign, which tells it from the digits of %x.
    bool has_exponent = has(tail, is_hex ? "p" : "e") && (tail[1] == '+' || tail[1] == '-') &&
                        isdigit((unsigned char)tail[2]);
    item.text.end = has_exponent ? skip_digits(tail + 2, false) : tail;
    item.kind = item.text.end == point ? INTEGER : FLOATING;

    char spelt[400];
    snprintf(spelt, sizeof spelt, "%.*s", (int)(item.text.end - at), at);
    item.value = strtod(spelt, NULL);
    double exponent = has_exponent ? (double)strtol(tail + 1, NULL, 10) : 0;
    snprintf(spelt, sizeof spelt, "1e%.0f", exponent - (double)item.decimals);
    item.step = is_hex ? 0 : strtod(spelt, NULL);
    return item;
}

// Takes the first item off a text that began at `origin`. Padding is none.
static bool next_item(struct text *rest, const char *origin, struct item *item)
{
    while (rest->start < rest->end) {
        char first = *rest->start, before = rest->start > origin ? rest->start[-1] : ' ';
        *item = read_item(rest->start, before);
        if (item->text.end > rest->end)
            *item = (struct item){.text = {rest->start, rest->start + 1}};
        rest->start = item->text.end;
        bool is_address = item->kind == INTEGER && first == '0' && item->text.start[1] == 'x';
        // Rusticl prints %% as it stands.
        if (!isspace((unsigned char)first) && !(first == '%' && before == '%') &&
            !(is_address && formats.print_addresses))
            return true;
    }
    return false;
}

static size_t length(struct text text)
{
    return (size_t)(text.end - text.start);
}

static int compare_texts(struct text a, struct text b)
{
    if (length(a) != length(b))
        return length(a) < length(b) ? -1 : 1;
    return memcmp(a.start, b.start, length(a));
}

static bool agree(struct item a, struct item b)
{
    if (a.kind == CHARACTER || b.kind == CHARACTER || (a.kind == INTEGER && b.kind == INTEGER))
        return compare_texts(a.text, b.text) == 0;
    double x = fabs(a.value), y = fabs(b.value), distance = fabs(a.value - b.value);
    if (a.value == b.value || !(x <= DBL_MAX && y <= DBL_MAX))
        return a.value == b.value || (x != x && y != y);
    // However close two numbers are, they can round to neighbouring last digits.
    bool is_rounded = a.decimals >= formats.least_decimals || b.decimals >= formats.least_decimals;
    return distance <= tolerance * (x > y ? x : y) ||
           (is_rounded && distance <= 1.5 * (a.step < b.step ? a.step : b.step));
}

// How many items agree from the start, or SIZE_MAX if all do.
static size_t count_alike(struct text a, struct text b)
{
    const char *origins[] = {a.start, b.start};
    struct item x, y;
    for (size_t count = 0;; count++) {
        bool has_x = next_item(&a, origins[0], &x), has_y = next_item(&b, origins[1], &y);
        if (!has_x || !has_y || !agree(x, y))
            return has_x || has_y ? count : SIZE_MAX;
    }
}

// An order in which lines that agree stand near each other: floating-point numbers decide last.
static int order(const void *first, const void *second)
{
    struct text a = *(const struct text *)first, b = *(const struct text *)second;
    const char *origins[] = {a.start, b.start};
    struct item x, y;
    for (int by_value = 0;;) {
        bool has_x = next_item(&a, origins[0], &x), has_y = next_item(&b, origins[1], &y);
        if (!has_x || !has_y)
            return has_x != has_y ? has_x - has_y : by_value;
        if (x.kind != y.kind)
            return x.kind < y.kind ? -1 : 1;
        if (x.kind != FLOATING && compare_texts(x.text, y.text))
            return compare_texts(x.text, y.text);
        if (x.kind == FLOATING && !by_value)
            by_value = x.value != x.value || y.value != y.value
                           ? (x.value != x.value) - (y.value != y.value)
                           : (x.value > y.value) - (x.value < y.value);
    }
}

// The lines of a text, or else its items, in that order.
static struct units split(struct text text, bool into_lines)
{
    struct units units = {host_memory((length(text) + 1) * sizeof text), 0};
    const char *origin = text.start;
    struct item item;
    while (next_item(&text, origin, &item)) {
        if (into_lines) {
            const char *end = memchr(text.start, '\n', length(text));
            item.text.end = text.start = end ? end : text.end;
        }
        units.all[units.count++] = item.text;
    }
    qsort(units.all, units.count, sizeof text, order);
    return units;
}

static bool is_among(struct text text, struct units units)
{
    return bsearch(&text, units.all, units.count, sizeof text, order) != NULL;
}

// Pairs the units off. Where that fails, `left` gets one that is left, and its nearest like.
static bool pair_off(struct units expected, struct units actual, struct text left[2])
{
    for (size_t i = 0; i < expected.count; i++) {
        size_t place = i, most = 0;
        while (place < actual.count && count_alike(expected.all[i], actual.all[place]) != SIZE_MAX)
            place++;
        if (place < actual.count) {
            memmove(actual.all + i + 1, actual.all + i, (place - i) * sizeof *actual.all);
            continue;
        }
        left[0] = expected.all[i];
        for (place = i; place < actual.count; place++) {
            size_t alike = 1 + count_alike(left[0], actual.all[place]);
            if (alike > most && !is_among(actual.all[place], expected))
                most = alike, left[1] = actual.all[place];
        }
        return false;
    }
    if (actual.count > expected.count)
        left[1] = actual.all[expected.count];
    return actual.count == expected.count;
}

// Digits that work-items print without a gap run together into other numbers.
static bool have_same_characters(struct text a, struct text b)
{
    long surplus[256] = {0}, none[256] = {0};
    while (a.start < a.end)
        surplus[(unsigned char)*a.start++]++;
    while (b.start < b.end)
        surplus[(unsigned char)*b.start++]--;
    return memcmp(surplus, none, sizeof none) == 0;
}

// A line as it may reach a terminal.
static const char *quote(char room[QUOTED + 3], struct text line, struct text whole)
{
    if (!line.start)
        return length(whole) ? "no such line" : "nothing at all";
    size_t size = length(line) < QUOTED ? length(line) : QUOTED;
    for (size_t i = 0; i < size; i++)
        room[i + 1] = line.start[i] >= ' ' && line.start[i] <= '~' ? line.start[i] : '?';
    room[0] = room[size + 1] = '`';
    room[size + 2] = 0;
    return room;
}

static struct text read_captured(void)
{
    fflush(stdout);
    fseek(captured, 0, SEEK_END);
    size_t size = (size_t)ftell(captured);
    char *text = host_memory(size + 1);
    rewind(captured);
    return (struct text){text, text + fread(text, 1, size, captured)};
}

void expect_printed(const char *recorded, size_t size, struct formats given)
{
    if (is_rerun)
        return;
    formats = given;
    struct text actual = read_captured(), left[2] = {{0}}, unused[2];
    if (!recorded) {
        if (length(actual))
            add_caveat("what the kernels printed was not compared, since the trace does not "
                       "hold it");
        return;
    }
    struct text expected = {recorded, recorded + size};
    struct units lines = split(actual, true);
    if (pair_off(split(expected, true), lines, left)) {
        say("printed: %zu %s, as recorded", lines.count, lines.count == 1 ? "line" : "lines");
        return;
    }
    bool has_same_items = (formats.split_lines || formats.follow_atomics) &&
                          pair_off(split(expected, false), split(actual, false), unused);
    if (has_same_items && formats.split_lines) {
        add_caveat("the kernels printed the same in another order");
    } else if (formats.is_cut_short) {
        add_caveat("what the kernels printed was not compared, since the program did not wait for "
                   "its last kernels");
    } else if (failure_has_gone && !left[0].start) {
        add_caveat("what the kernels printed was not compared, since a call that had failed "
                   "succeeds here");
    } else {
        char room[2][QUOTED + 3];
        say("what the kernels printed differs: expected %s, got %s",
            quote(room[0], left[0], expected), quote(room[1], left[1], actual));
        if (has_same_items || (formats.split_lines && have_same_characters(expected, actual))) {
            say("the order of the work-items may explain that");
            is_inconclusive = true;
        } else {
            bug_has_shown = true;
        }
    }
}

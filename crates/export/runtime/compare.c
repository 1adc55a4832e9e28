#include "compare.h"

#include "numbers.h"

enum { FIRST, SECOND, FIRST_AGAIN, ZEROED, RERUNS, MOST_SHOWN = 10 };
static const unsigned char patterns[RERUNS] = {0x5a, 0xa5, 0x5a, 0};

// Each takes seven times its size. Any further ones are judged in a later round of runs.
#define MOST_KEPT (256 * MiB)

// A read-back that differs while fresh memory is left alone.
static struct difference {
    struct difference *next;
    size_t number;
    int line;
    const char *atomics;
    struct shape shape;
    // Whether any number in it, and any up to it, has differed within the tolerance.
    bool has_close, has_rounded;
    unsigned char *marks, *expected, *actual, *rerun[RERUNS];
} *differences, **last = &differences, *due;

// What is wrong with a number, the gravest first.
enum fault { DIFFERENT, UNWRITTEN, DERIVED, UNORDERED, NEEDS_ZEROS, LEFT_OUT, REORDERED, FAULTS };

bool is_filling, is_watching;
unsigned char rerun_pattern;
size_t read_backs_seen, first_iterated = SIZE_MAX;

static size_t rerun, kept_bytes, judged, postponed;
static size_t exact, within_tolerance, different, skipped;
static bool is_stopped, has_rounded;

static unsigned char *duplicate(const void *bytes, size_t size)
{
    return memcpy(allocate(size), bytes, size);
}

static bool has_marks(const unsigned char *marks, size_t size)
{
    return size > 0 && (marks[0] || memcmp(marks, marks + 1, size - 1) != 0);
}

void expect(int line, const char *atomics, const char *text, size_t size, const void *actual,
            const void *expected)
{
    read_backs_seen++;
    if (is_filling && due && due->number == read_backs_seen) {
        due->rerun[rerun] = duplicate(actual, size);
        due = due->next;
    }
    if (is_filling || read_backs_seen <= judged)
        return;
    if (kept_bytes > MOST_KEPT) {
        postponed++;
        return;
    }
    judged++;
    if (is_stopped || memcmp(actual, expected, size) == 0) {
        ++*(is_stopped ? &skipped : &exact);
        return;
    }
    struct difference found = {.number = judged, .line = line, .atomics = atomics};
    found.shape = read_shape(text, size);
    found.marks = mark_differences(found.shape, expected, actual, &found.has_close);
    found.has_rounded = has_rounded |= found.has_close;
    if (!has_marks(found.marks, size)) {
        ++*(found.has_close ? &within_tolerance : &skipped);
        free(found.marks);
        free_shape(found.shape);
        return;
    }
    if (!differences && !is_rerun)
        say("main.c:%d: a read-back differs; reruns will tell if those bytes were ever written",
            line);
    kept_bytes += size;
    found.expected = duplicate(expected, size);
    found.actual = duplicate(actual, size);
    *last = memcpy(allocate(sizeof found), &found, sizeof found);
    last = &(*last)->next;
}

void stop_comparing(void)
{
    if (!is_rerun && !is_stopped)
        say("the recording does not say what follows from that, so nothing more is compared");
    is_stopped = true;
}

bool has_differences(void)
{
    return differences != NULL || postponed > 0;
}

static bool is_fresh(const struct difference *of, size_t at)
{
    return of->rerun[FIRST][at] == patterns[FIRST] && of->rerun[SECOND][at] == patterns[SECOND] &&
           of->rerun[FIRST_AGAIN][at] == patterns[FIRST_AGAIN];
}

// Whether some bytes were left as they were filled, and the others are as recorded.
static bool is_unwritten(const struct difference *of, size_t at, size_t size)
{
    bool has_fresh = false;
    for (size_t i = at; i < at + size; i++) {
        has_fresh |= is_fresh(of, i);
        for (size_t run = FIRST; run < ZEROED && !is_fresh(of, i); run++)
            if (of->rerun[run][i] != of->expected[i])
                return false;
    }
    return has_fresh;
}

// One byte of a word that was computed from fresh memory can come out alike by chance.
static bool is_derived(const struct difference *of, size_t at, size_t size)
{
    const unsigned char *first = of->rerun[FIRST], *second = of->rerun[SECOND];
    for (size_t i = at / 4 * 4; i < at / 4 * 4 + 4 && i < of->shape.size; i++)
        if (first[i] == of->rerun[FIRST_AGAIN][i] && first[i] != second[i] && !is_fresh(of, i))
            return true;
    return memcmp(first + at, second + at, size) != 0;
}

// OpenCL 1.2 exchanges only integers, so an atomic sum of floats is often declared as one. It may
// be off by a few times what it varies by here, but not by so much that it has lost terms.
static bool is_rounded_sum(const struct difference *of, size_t at, size_t size)
{
    if (size < 4)
        return false;
    const struct type *type = floating_type(size);
    double x = value_at(of->expected + at, type), y = value_at(of->actual + at, type), spread = 0;
    for (size_t run = FIRST; run < ZEROED; run++) {
        double distance = fabs(value_at(of->rerun[run] + at, type) - y);
        spread = distance > spread ? distance : spread;
    }
    bool is_within_spread = fabs(x - y) <= 4 * spread && fabs(x - y) <= 1e-2 * fabs(x);
    return isfinite(x) && fabs(x) >= 1e-30 && (is_within_spread || is_near(x, y, type));
}

// One read-back while it is judged.
struct trial {
    const struct difference *of;
    const struct part *part;
    const unsigned char *zeroed_marks;
    bool is_permuted, is_trusted, is_unstable, is_beyond_rounding;
    size_t count[FAULTS], first[FAULTS];
};

static enum fault fault_at(struct trial *trial, size_t at)
{
    const struct difference *of = trial->of;
    const struct type *type = &types[of->marks[at] - 1];
    size_t size = type->size;
    if (is_unwritten(of, at, size)) {
        bool was_zero = true;
        for (size_t i = at; i < at + size; i++)
            was_zero &= !is_fresh(of, i) || of->expected[i] == 0;
        bool is_padding = trial->is_trusted && type != &types[BYTE];
        return type == &types[FRESH] || was_zero || is_padding ? LEFT_OUT : UNWRITTEN;
    }
    if (trial->is_permuted || (trial->part->is_summed && is_rounded_sum(of, at, size)))
        return REORDERED;
    if (of->atomics)
        return UNORDERED;
    bool is_repeatable = memcmp(of->rerun[FIRST] + at, of->rerun[FIRST_AGAIN] + at, size) == 0;
    if (has_fresh_memory && is_repeatable && !trial->zeroed_marks[at])
        return NEEDS_ZEROS;
    if (is_repeatable && is_derived(of, at, size))
        return DERIVED;
    trial->is_unstable |= !is_repeatable || memcmp(of->rerun[FIRST] + at, of->actual + at, size);
    trial->is_beyond_rounding |= type->kind != FLOATING ||
                                 !isfinite(value_at(of->expected + at, type)) ||
                                 !isfinite(value_at(of->actual + at, type));
    return DIFFERENT;
}

static bool is_permuted(const struct difference *of, const struct part *part)
{
    bool *fresh = allocate(of->shape.size);
    for (size_t at = part->start; at < part->end; at++)
        fresh[at] = is_fresh(of, at);
    bool is_so = is_permutation(part, of->expected, of->actual, fresh);
    free(fresh);
    return is_so;
}

static void report(const struct trial *trial, enum fault fault)
{
    const struct difference *of = trial->of;
    size_t at = trial->first[fault], count = trial->count[fault];
    const struct type *type = &types[of->marks[at] - 1];
    const char *idle = idle_kernel_before(of->number);
    bool may_add_up = fault == DIFFERENT && of->number >= first_iterated && !on_reference_device &&
                      !trial->is_unstable && !trial->is_beyond_rounding;
    bool is_certain = fault == DIFFERENT && !(may_add_up && of->has_rounded);
    *(is_certain ? &bug_has_shown : &is_inconclusive) = true;
    if (different++ >= MOST_SHOWN)
        return;
    char expected[32], actual[32];
    say("main.c:%d: %zu %s%s; the first is %s [%zu]: expected %s, got %s", of->line, count,
        count == 1 ? "element differs" : "elements differ",
        fault == DIFFERENT && trial->is_unstable ? ", also from run to run" : "",
        type <= &types[UNTYPED] ? "byte" : type->name, at / type->size,
        spell(expected, of->expected + at, type), spell(actual, of->actual + at, type));
    if (may_add_up)
        say("  rounding may have added up over many launches; `cltape diff` would settle it");
    else if (fault == UNWRITTEN && idle)
        say("  they stayed unwritten, and kernel %s wrote nothing here; try another device", idle);
    else if (fault == UNWRITTEN)
        say("  they stayed unwritten here; a run on the recorded device shows if they do there");
    else if (fault == DERIVED)
        say("  they depend on fresh memory, which nothing had written here");
    else if (fault == UNORDERED)
        say("  the order of atomics may explain that (%s)", of->atomics);
}

static void judge(const struct difference *of)
{
    bool unused = false;
    unsigned char *zeroed_marks = mark_differences(of->shape, of->expected, of->rerun[ZEROED], &unused);
    struct trial trial = {.of = of, .zeroed_marks = zeroed_marks};
    trial.is_trusted = on_reference_device && !idle_kernel_before(of->number);
    for (size_t i = 0; i < of->shape.part_count; i++) {
        trial.part = &of->shape.parts[i];
        trial.is_permuted = trial.part->is_unordered && is_permuted(of, trial.part);
        for (size_t at = trial.part->start; at < trial.part->end; at++) {
            enum fault fault = of->marks[at] ? fault_at(&trial, at) : FAULTS;
            if (fault != FAULTS && trial.count[fault]++ == 0)
                trial.first[fault] = at;
        }
    }
    free(zeroed_marks);
    enum fault gravest = DIFFERENT;
    while (trial.count[gravest] == 0)
        gravest++;
    if (gravest < NEEDS_ZEROS)
        report(&trial, gravest);
    else
        ++*(gravest == REORDERED ? &within_tolerance : &skipped);
    if (trial.count[NEEDS_ZEROS])
        add_caveat("a result depends on fresh memory, which the program never initialized");
    if (trial.count[LEFT_OUT])
        add_caveat("fresh memory that nothing wrote was left out");
    if (trial.count[REORDERED])
        add_caveat("the order of atomics differs");
}

static void run_again(void (*run)(void))
{
    is_rerun = true;
    is_stopped = false;
    read_backs_seen = 0;
    run();
}

static void judge_kept(void (*run)(void))
{
    static bool has_watched;
    is_filling = true;
    for (rerun = 0; rerun < RERUNS; rerun++) {
        rerun_pattern = patterns[rerun];
        is_watching = !has_watched;
        has_watched = true;
        due = differences;
        run_again(run);
    }
    is_filling = false;
    for (struct difference *each; (each = differences); free(each)) {
        judge(each);
        differences = each->next;
        unsigned char *all[] = {each->marks,    each->expected, each->actual,  each->rerun[0],
                                each->rerun[1], each->rerun[2], each->rerun[3]};
        for (size_t i = 0; i < sizeof all / sizeof *all; i++)
            free(all[i]);
        free_shape(each->shape);
    }
    last = &differences;
    kept_bytes = 0;
}

void judge_read_backs(void (*run)(void))
{
    while (differences) {
        judge_kept(run);
        // Once it has failed, the rest cannot change that.
        if (postponed > 0 && !bug_has_shown) {
            postponed = 0;
            run_again(run);
        }
    }
    say("read-backs: %zu exact, %zu close, %zu different, %zu skipped", exact, within_tolerance,
        different, skipped + postponed);
    if (worst_tolerated[0])
        add_caveat("within the tolerance at worst, %s", worst_tolerated);
}

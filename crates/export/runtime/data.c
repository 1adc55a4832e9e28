// The files beside the program, and the host's memory.

#include "repro.h"

#include <errno.h>
#include <stdarg.h>

#ifdef _WIN32
#include <windows.h>
#define seek _fseeki64
#define tell _ftelli64
#else
#include <unistd.h>
#define seek fseek
#define tell ftell
#endif

enum { PAGE = 4096, BUCKETS = 4096, NAME = 128, INDEX_LINE = 16 };

struct loaded {
    struct loaded *next;
    char name[NAME];
    void *bytes;
};

// By the hash of the name. The last list holds what has none.
static struct loaded *loaded[BUCKETS + 1];
static void *most_zeros;
static size_t zero_count;

void enter_own_folder(void)
{
#ifdef _WIN32
    static wchar_t path[32768];
    wchar_t *end = GetModuleFileNameW(NULL, path, 32768) ? wcsrchr(path, L'\\') : NULL;
    if (end) {
        end[1] = L'\0';
        SetCurrentDirectoryW(path);
    }
#else
    char path[4096] = "";
    char *end = readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? strrchr(path, '/') : NULL;
    if (end) {
        end[1] = '\0';
        if (chdir(path) != 0)
            give_up("cannot enter %s: %s", path, strerror(errno));
    }
#endif
}

void *allocate(size_t size)
{
    void *memory = size < SIZE_MAX ? calloc(size + 1, 1) : NULL;
    if (!memory)
        give_up("cannot allocate %zu bytes of host memory", size);
    return memory;
}

// What calloc() returned is noted just before the page. Untouched pages cost nothing.
void *host_memory(size_t size)
{
    char *block = size < SIZE_MAX / 2 ? calloc(size + PAGE + sizeof block, 1) : NULL;
    if (!block)
        give_up("cannot allocate %zu bytes of host memory", size);
    char *page = block + sizeof block;
    page += (PAGE - (uintptr_t)page % PAGE) % PAGE;
    memcpy(page - sizeof block, &block, sizeof block);
    return page;
}

static void free_host_memory(void *pointer)
{
    void *block;
    memcpy(&block, (char *)pointer - (uintptr_t)pointer % PAGE - sizeof block, sizeof block);
    free(block);
}

static void CL_CALLBACK on_object_gone(cl_mem object, void *pointer)
{
    (void)object;
    free_host_memory(pointer);
}

void free_with(cl_mem object, void *pointer)
{
    clSetMemObjectDestructorCallback(object, on_object_gone, pointer);
}

static void *keep(size_t bucket, const char *name, size_t size)
{
    struct loaded *entry = allocate(sizeof *entry);
    snprintf(entry->name, NAME, "%s", name);
    entry->bytes = host_memory(size);
    entry->next = loaded[bucket];
    loaded[bucket] = entry;
    return entry->bytes;
}

static void check_read(bool is_done, const char *name)
{
    if (!is_done)
        give_up("cannot read %s, which belongs beside the program: %s", name,
                errno ? strerror(errno) : "it is too short");
}

static FILE *open_at(const char *name, size_t offset, int origin)
{
    FILE *file = fopen(name, "rb");
    check_read(file && seek(file, (long long)offset, origin) == 0, name);
    return file;
}

size_t size_of_file(const char *name)
{
    FILE *file = open_at(name, 0, SEEK_END);
    long long size = tell(file);
    check_read(size >= 0, name);
    fclose(file);
    return (size_t)size;
}

static void *read_at(const char *name, size_t offset, size_t size, void *bytes)
{
    FILE *file = open_at(name, offset, SEEK_SET);
    errno = 0;
    check_read(fread(bytes, 1, size, file) == size, name);
    fclose(file);
    return bytes;
}

static size_t bucket_of(const char *name)
{
    return checksum((const unsigned char *)name, strlen(name)) % BUCKETS;
}

static void *find_loaded(const char *name)
{
    for (struct loaded *entry = loaded[bucket_of(name)]; entry; entry = entry->next)
        if (strcmp(entry->name, name) == 0)
            return entry->bytes;
    return NULL;
}

void *load(const char *format, ...)
{
    char name[NAME];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, NAME, format, arguments);
    va_end(arguments);

    void *known = find_loaded(name);
    if (known)
        return known;
    size_t size = size_of_file(name);
    return read_at(name, 0, size, keep(bucket_of(name), name, size + 1));
}

void *load_part(const char *name, size_t number)
{
    char part[NAME], file[NAME], lines[2 * INDEX_LINE + 1] = "", *next;
    snprintf(part, NAME, "%s %zu", name, number);
    void *known = find_loaded(part);
    if (known)
        return known;

    snprintf(file, NAME, "%s.txt", name);
    read_at(file, (number - 1) * INDEX_LINE, 2 * INDEX_LINE, lines);
    size_t start = strtoull(lines, &next, 10), end = strtoull(next, NULL, 10);
    if (end <= start || end == SIZE_MAX)
        give_up("%s is damaged at line %zu", file, number);
    snprintf(file, NAME, "%s.bin", name);
    return read_at(file, start, end - start, keep(bucket_of(part), part, end - start + 1));
}

uint64_t checksum(const unsigned char *bytes, size_t size)
{
    uint64_t sum = 0xcbf29ce484222325u;
    for (size_t i = 0; i < size; i++)
        sum = (sum ^ bytes[i]) * 0x100000001b3u;
    return sum;
}

void *zeros(size_t size)
{
    if (!most_zeros || size > zero_count) {
        most_zeros = keep(BUCKETS, "", size);
        zero_count = size;
    }
    return most_zeros;
}

void *copy_of(const void *bytes, size_t size)
{
    return memcpy(keep(BUCKETS, "", size), bytes, size);
}

void forget_loaded(void)
{
    for (size_t bucket = 0; bucket <= BUCKETS; bucket++)
        while (loaded[bucket]) {
            struct loaded *entry = loaded[bucket];
            loaded[bucket] = entry->next;
            free_host_memory(entry->bytes);
            free(entry);
        }
    most_zeros = NULL;
}

static size_t start_of_row(struct box box, size_t row)
{
    return row / box.rows * box.slice_pitch + row % box.rows * box.row_pitch;
}

void scatter(void *target, const void *packed, struct box box)
{
    for (size_t row = 0; row < box.rows * box.slices; row++)
        memcpy((char *)target + start_of_row(box, row), (const char *)packed + row * box.width,
               box.width);
}

void *gather(const void *source, struct box box)
{
    static char *packed;
    if (packed)
        free_host_memory(packed);
    packed = host_memory(box.width * box.rows * box.slices);
    for (size_t row = 0; row < box.rows * box.slices; row++)
        memcpy(packed + row * box.width, (const char *)source + start_of_row(box, row), box.width);
    return packed;
}

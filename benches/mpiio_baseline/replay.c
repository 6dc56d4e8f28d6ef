/* The MPI-IO baseline: makes the calls that `fcoll bench --export DIR` saved, under fcoll's rules for the clock.
 *
 *   mpiexec -n N replay DIR FILE [read] [no-sync] [overwrite] [independent|nonblocking|ordered] [HINT=VALUE ...]
 *   replay                           prints the MPI library's name
 *
 * It prints one line of JSON and leaves FILE for `fcoll bench --check`. cli/src/bench/export.rs describes the input.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLANK_BYTE = 0xEE, OLD_BYTE = 0xA5, CHUNK_BYTES = 1 << 20 };
enum interface { COLLECTIVE, INDEPENDENT, NONBLOCKING, ORDERED };

struct step {
    int64_t offset, bytes, memory_start, memory_len, file_layout, memory_layout;
};

struct part {
    int64_t memory_bytes, all_ranks_bytes, displacement, calls_per_step, step_count;
    const struct step *steps;
    MPI_Datatype *layouts, element;
    const char *data; /* as exported */
    char *buffer;
};

struct method {
    bool read, sync, overwrite;
    enum interface interface;
    MPI_Info hints;
};

static int rank, ranks;

static void require(bool holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "replay: rank %d: %s (%s)\n", rank, otherwise, strerror(errno));
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void *allocate(size_t bytes) {
    void *memory = malloc(bytes ? bytes : 1);
    require(memory, "out of memory");
    return memory;
}

static int narrow(int64_t count) {
    require(count <= INT_MAX, "a count does not fit MPI's int");
    return (int)count;
}

/* ---- Reading the export ---- */

static const void *map_export(const char *directory, const char *extension) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d.%s", directory, rank, extension);
    struct stat status;
    int descriptor = open(path, O_RDONLY);
    require(descriptor >= 0 && !fstat(descriptor, &status), "cannot open the export");
    const void *bytes = status.st_size ? mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, descriptor, 0) : "";
    require(bytes != MAP_FAILED, "cannot map the export");
    close(descriptor);
    return bytes;
}

static const int64_t *next_word;

static bool take_name(const char *name) {
    if (memcmp(next_word, name, sizeof *next_word)) return false;
    next_word++;
    return true;
}

static int take_int(void) { return narrow(*next_word++); }

static int *take_ints(int count) {
    int *numbers = allocate(count * sizeof *numbers);
    for (int i = 0; i < count; i++) numbers[i] = take_int();
    return numbers;
}

static const MPI_Aint *take_offsets(int count) {
    _Static_assert(sizeof(MPI_Aint) == sizeof *next_word, "offsets are used in place");
    next_word += count;
    return (const MPI_Aint *)(next_word - count);
}

/* Gives MPI the same nest of constructors that fcoll gets. */
static MPI_Datatype take_layout(struct part *part) {
    MPI_Datatype made = MPI_DATATYPE_NULL;
    if (take_name("byte    ")) return part->element = MPI_BYTE;
    if (take_name("word    ")) return MPI_UINT64_T;
    if (take_name("contig  ")) {
        int count = take_int();
        MPI_Type_contiguous(count, take_layout(part), &made);
    } else if (take_name("hvector ")) {
        int count = take_int(), block_len = take_int();
        MPI_Aint stride = *next_word++;
        MPI_Type_create_hvector(count, block_len, stride, take_layout(part), &made);
    } else if (take_name("resized ")) {
        MPI_Aint extent = *next_word++;
        MPI_Type_create_resized(take_layout(part), 0, extent, &made);
    } else if (take_name("hindexed")) {
        int count = take_int(), *lens = take_ints(count);
        MPI_Type_create_hindexed(count, lens, take_offsets(count), MPI_UINT64_T, &made);
    } else if (take_name("struct  ")) {
        int count = take_int(), ones[count];
        const MPI_Aint *offsets = take_offsets(count);
        MPI_Datatype members[count];
        for (int i = 0; i < count; i++) ones[i] = 1, members[i] = take_layout(part);
        MPI_Type_create_struct(count, ones, offsets, members, &made);
    } else if (take_name("subarray")) {
        int axes = take_int(), *whole = take_ints(axes), *box = take_ints(axes), *start = take_ints(axes);
        bool empty = false; /* which MPI does not allow of a subarray */
        for (int axis = 0; axis < axes; axis++) empty |= !box[axis];
        if (empty) MPI_Type_contiguous(0, MPI_UINT64_T, &made);
        else MPI_Type_create_subarray(axes, whole, box, start, MPI_ORDER_C, MPI_UINT64_T, &made);
    } else if (take_name("darray  ")) {
        int owner = take_int(), side = take_int(), tile = take_int(), *grid = take_ints(2);
        const int cyclic[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_CYCLIC};
        MPI_Type_create_darray(ranks, owner, 2, (int[]){side, side}, cyclic, (int[]){tile, tile}, grid, MPI_ORDER_C,
                               MPI_UINT64_T, &made);
    }
    require(made != MPI_DATATYPE_NULL, "the export has an unknown layout");
    MPI_Type_commit(&made);
    return made;
}

static struct part load(const char *directory) {
    struct part part = {.element = MPI_UINT64_T, .data = map_export(directory, "data")};
    next_word = map_export(directory, "calls");
    require(take_name("calls 1 "), "the export is not of this version");
    part.memory_bytes = *next_word++;
    part.all_ranks_bytes = *next_word++;
    part.displacement = *next_word++;
    part.calls_per_step = *next_word++;
    int layout_count = take_int();
    part.layouts = allocate(layout_count * sizeof *part.layouts);
    for (int i = 0; i < layout_count; i++) part.layouts[i] = take_layout(&part);
    part.step_count = *next_word++;
    part.steps = (const struct step *)next_word;
    part.buffer = memcpy(allocate(part.memory_bytes), part.data, part.memory_bytes);
    return part;
}

/* ---- The calls ---- */

static void make_call(MPI_File file, const struct method *method, void *memory, int count, MPI_Datatype layout) {
    MPI_Request request;
    MPI_Status status;
    bool read = method->read;
    switch (method->interface) {
    case COLLECTIVE:
        read ? MPI_File_read_all(file, memory, count, layout, &status)
             : MPI_File_write_all(file, memory, count, layout, &status);
        break;
    case INDEPENDENT:
        read ? MPI_File_read(file, memory, count, layout, &status)
             : MPI_File_write(file, memory, count, layout, &status);
        break;
    case ORDERED:
        read ? MPI_File_read_ordered(file, memory, count, layout, &status)
             : MPI_File_write_ordered(file, memory, count, layout, &status);
        break;
    case NONBLOCKING:
        read ? MPI_File_iread_all(file, memory, count, layout, &request)
             : MPI_File_iwrite_all(file, memory, count, layout, &request);
        MPI_Wait(&request, &status);
    }
}

/* Everything that is on the clock. Building the datatypes is not, but MPI flattens them in here. */
static void transfer(const struct part *part, const char *path, const struct method *method) {
    int element_bytes = part->element == MPI_BYTE ? 1 : 8;
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, path, method->read ? MPI_MODE_RDONLY : MPI_MODE_RDWR | MPI_MODE_CREATE,
                  method->hints, &file);
    if (method->interface == ORDERED)
        MPI_File_set_view(file, part->displacement, part->element, part->element, "native", method->hints);
    for (const struct step *step = part->steps; step < part->steps + part->step_count; step++) {
        MPI_Datatype in_file = step->bytes ? part->layouts[step->file_layout] : part->element;
        if (method->interface != ORDERED)
            MPI_File_set_view(file, step->offset, part->element, in_file, "native", method->hints);
        bool plain = step->memory_layout < 0 || !step->bytes;
        for (int64_t call = 0; call < part->calls_per_step; call++)
            make_call(file, method, part->buffer + step->memory_start + call * step->memory_len,
                      plain ? narrow(step->bytes / element_bytes) : 1,
                      plain ? part->element : part->layouts[step->memory_layout]);
    }
    if (method->sync && !method->read) MPI_File_sync(file);
    MPI_File_close(&file);
}

/* ---- The conditions, as in cli/src/measure/ ---- */

static int64_t reported_kib(const char *path, const char *name) {
    char line[256];
    int64_t kib = 0;
    FILE *report = fopen(path, "r");
    require(report, "cannot read /proc");
    while (fgets(line, sizeof line, report))
        if (!strncmp(line, name, strlen(name))) kib = atoll(line + strlen(name));
    fclose(report);
    return kib;
}

static void warm_free_memory(int64_t payload_bytes) {
    int64_t wanted = 3 * payload_bytes + (512 << 20), spare = reported_kib("/proc/meminfo", "MemFree:") * 768;
    MPI_Allreduce(MPI_IN_PLACE, &spare, 1, MPI_INT64_T, MPI_MIN, MPI_COMM_WORLD);
    size_t bytes = (wanted < spare ? wanted : spare) / ranks;
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | MAP_PRIVATE, -1, 0);
    require(pages != MAP_FAILED, "cannot warm memory");
    madvise(pages, bytes, MADV_HUGEPAGE);
    munmap(memset(pages, 1, bytes), bytes);
}

static int64_t restart_peak_kib(void) {
    FILE *control = fopen("/proc/self/clear_refs", "w");
    if (control) fputc('5', control), fclose(control);
    return reported_kib("/proc/self/status", "VmRSS:");
}

/* Replaces the file by one of the same length that is on disk and in the cache. */
static void make_old_file(const char *path) {
    static char chunk[CHUNK_BYTES];
    struct stat status;
    require(!stat(path, &status) && !unlink(path), "cannot replace the file");
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL, 0666);
    memset(chunk, OLD_BYTE, sizeof chunk);
    for (off_t left = status.st_size; left > 0; left -= CHUNK_BYTES) {
        ssize_t len = left < CHUNK_BYTES ? left : CHUNK_BYTES;
        require(write(descriptor, chunk, len) == len, "cannot write the old file");
    }
    require(!fsync(descriptor) && !close(descriptor), "cannot sync the old file");
}

static void evict(const char *path) {
    int descriptor = open(path, O_RDONLY);
    require(!fsync(descriptor) && !posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED), "cannot evict the file");
    close(descriptor);
}

static void prepare(struct part *part, const char *path, const struct method *method) {
    if (rank == 0) require(access(path, F_OK), "the file exists");
    MPI_Barrier(MPI_COMM_WORLD);
    if (method->read || method->overwrite) {
        transfer(part, path, &(struct method){.sync = true, .hints = method->hints});
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (method->overwrite && rank == 0) make_old_file(path);
    if (method->read) memset(part->buffer, BLANK_BYTE, part->memory_bytes), evict(path);
    if (rank == 0) sync();
    warm_free_memory(part->all_ranks_bytes);
}

static struct method parse(char **words) {
    struct method method = {.sync = true};
    MPI_Info_create(&method.hints);
    for (char *word; (word = *words++);) {
        char *key = strsep(&word, "=");
        if (word) MPI_Info_set(method.hints, key, word);
        else if (!strcmp(key, "read")) method.read = true;
        else if (!strcmp(key, "no-sync")) method.sync = false;
        else if (!strcmp(key, "overwrite")) method.overwrite = true;
        else if (!strcmp(key, "independent")) method.interface = INDEPENDENT;
        else if (!strcmp(key, "nonblocking")) method.interface = NONBLOCKING;
        else if (!strcmp(key, "ordered")) method.interface = ORDERED;
        else require(false, "unknown option");
    }
    return method;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        char version[MPI_MAX_LIBRARY_VERSION_STRING];
        MPI_Get_library_version(version, &(int){0});
        puts(version);
        return 0;
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    const char *path = argv[2];
    struct method method = parse(argv + 3);
    struct part part = load(argv[1]);
    prepare(&part, path, &method);

    MPI_Barrier(MPI_COMM_WORLD);
    int64_t resident_kib = restart_peak_kib();
    MPI_Barrier(MPI_COMM_WORLD);
    double started = MPI_Wtime();
    transfer(&part, path, &method);
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = MPI_Wtime() - started;

    double growth_mib = (reported_kib("/proc/self/status", "VmHWM:") - resident_kib) / 1024.0;
    double worst[] = {seconds, growth_mib, memcmp(part.buffer, part.data, part.memory_bytes) != 0};
    MPI_Allreduce(MPI_IN_PLACE, worst, 3, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0)
        printf("{\"mib_per_s\": %g, \"extra_mib_per_rank\": %.1f, \"correct\": %s}\n",
               part.all_ranks_bytes / 1048576.0 / worst[0], worst[1], worst[2] ? "false" : "true");
    MPI_Finalize();
    return 0;
}

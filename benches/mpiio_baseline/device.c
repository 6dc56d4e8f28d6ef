/* The bare device: how fast a file of this size moves when nothing is gathered or exchanged.
 *
 *   device FILE BYTES write|no-sync|read
 *
 * It prints the better of direct and buffered I/O as one line of JSON, and removes FILE.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { IN_FLIGHT = 8, BLOCK_BYTES = 1 << 20, PAGE_BYTES = 4096, HUGE_PAGE_BYTES = 2 << 20 };

static const char *path;
static off_t file_bytes;
static char *blocks;

struct pass {
    int descriptor;
    bool read;
    atomic_long next_offset;
    atomic_int next_block;
};

static void require(bool holds, const char *action) {
    if (holds) return;
    fprintf(stderr, "device: cannot %s %s: %s\n", action, path, strerror(errno));
    exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void *work(void *shared) {
    struct pass *pass = shared;
    char *block = blocks + pass->next_block++ * BLOCK_BYTES;
    off_t offset;
    while ((offset = atomic_fetch_add(&pass->next_offset, BLOCK_BYTES)) < file_bytes) {
        ssize_t len = file_bytes - offset < BLOCK_BYTES ? file_bytes - offset : BLOCK_BYTES;
        if (pass->read) require(pread(pass->descriptor, block, len, offset) == len, "read");
        else require(pwrite(pass->descriptor, block, len, offset) == len, "write");
    }
    return NULL;
}

/* MiB/s from open to close, or 0 if the file system has no direct I/O. */
static double timed_pass(int flags, bool sync) {
    double started = now();
    struct pass pass = {.descriptor = open(path, flags, 0666), .read = !(flags & O_CREAT)};
    if (pass.descriptor < 0 && errno == EINVAL && flags & O_DIRECT) return 0;
    require(pass.descriptor >= 0, "open");
    if (!pass.read) require(!fallocate(pass.descriptor, 0, 0, file_bytes) || errno == EOPNOTSUPP, "allocate");
    pthread_t helpers[IN_FLIGHT];
    int count = 0;
    for (; count + 1 < IN_FLIGHT && count + 1 < file_bytes / BLOCK_BYTES; count++)
        require(!pthread_create(&helpers[count], NULL, work, &pass), "start a thread for");
    work(&pass);
    while (count) pthread_join(helpers[--count], NULL);
    require((!sync || !fsync(pass.descriptor)) && !close(pass.descriptor), "sync");
    return file_bytes / 1048576.0 / (now() - started);
}

static double speed(int cache_flag, const char *operation) {
    sync();
    double mib_per_s = timed_pass(O_WRONLY | O_CREAT | O_EXCL | cache_flag, strcmp(operation, "no-sync"));
    if (mib_per_s && !strcmp(operation, "read")) {
        int descriptor = open(path, O_RDONLY);
        require(!posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED) && !close(descriptor), "evict");
        mib_per_s = timed_pass(O_RDONLY | cache_flag, false);
    }
    unlink(path);
    return mib_per_s;
}

int main(int argc, char **argv) {
    if (argc != 4) return fputs("usage: device FILE BYTES write|no-sync|read\n", stderr), 2;
    path = argv[1];
    file_bytes = (atoll(argv[2]) + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    blocks = aligned_alloc(HUGE_PAGE_BYTES, IN_FLIGHT * BLOCK_BYTES);
    require(blocks, "allocate buffers for");
    madvise(blocks, IN_FLIGHT * BLOCK_BYTES, MADV_HUGEPAGE);
    /* Data that no device can compress. */
    for (size_t i = 0; i < IN_FLIGHT * BLOCK_BYTES / sizeof(int); i++) ((int *)blocks)[i] = mrand48();
    double direct = speed(O_DIRECT, argv[3]), buffered = speed(0, argv[3]);
    printf("{\"mib_per_s\": %g}\n", direct > buffered ? direct : buffered);
    return 0;
}

/* What the tests share. They are an ordinary MPI program, which knows fcoll only by its hints and messages. */
#define _GNU_SOURCE
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Built for a rig, whose file systems take a round trip for every piece, the tests write fewer pieces. */
#ifndef ON_RIG
#define ON_RIG 0
#endif
#define FEWER(count) (ON_RIG ? (count) / 64 : (count))

/* The ranks of the running test, and its file, which does not exist when it starts. */
extern MPI_Comm comm;
extern int rank, ranks, thread_level;
extern const char *const path;
/* The strategy that the command line forces, or "auto". */
extern const char *strategy;

void add_test(const char *group, const char *name, int ranks, void (*body)(void));
#define TEST(group, name, ranks) \
    static void name(void); \
    __attribute__((constructor)) static void add_##name(void) { add_test(#group, #name, ranks, name); } \
    static void name(void)

void fail(const char *file, int line, const char *format, ...) __attribute__((noreturn, format(printf, 3, 4)));
void check_equal(const char *file, int line, const char *what, long long got, long long expected);
void check_error(const char *file, int line, int code, int expected_class, const char *expected_text);
void check_contents(const char *file, int line, const void *expected, size_t bytes);
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, "%s", #condition))
#define EQUAL(got, expected) check_equal(__FILE__, __LINE__, #got, got, expected)
#define OK(call) check_error(__FILE__, __LINE__, call, MPI_SUCCESS, "")
#define FAILS(call, class, text) check_error(__FILE__, __LINE__, call, class, text)
/* Collective: the file is exactly this. */
#define HOLDS_BYTES(expected, bytes) check_contents(__FILE__, __LINE__, expected, bytes)
#define HOLDS(text) HOLDS_BYTES(text, strlen(text))

/* A barrier that sleeps, since there may be more ranks than cores. */
void rest(MPI_Comm among);
/* Collective: replaces the file, without MPI-IO. */
void lay_down(const void *contents, size_t bytes);
/* `unit` again and again. Never freed. */
char *repeat(const char *unit, size_t times);
/* From "key=value key=value". */
MPI_Info info_of(const char *pairs);
/* Opens the file, and checks that fcoll did. */
MPI_File open_with(int amode, const char *hints);
#define open_file() open_with(MPI_MODE_CREATE | MPI_MODE_RDWR, "")
/* The hint's value, or "" if it is not shown. Valid until the next call. */
const char *hint(MPI_File file, const char *key);
/* Sets a native view of bytes, and frees `file_type` at once. */
void view_bytes(MPI_File file, MPI_Offset displacement, MPI_Datatype file_type);
MPI_Datatype committed(MPI_Datatype type);
/* `count` of `type`, then a gap up to `extent`. */
MPI_Datatype spaced(int count, MPI_Datatype type, MPI_Aint extent);
int count_in(const MPI_Status *status, MPI_Datatype type);
long long file_size(void);
long resident_kib(void);

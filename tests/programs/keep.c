/* A program that multiplies the same matrices again and again, and changes them in every way that it can. Each
   product is checked exactly against what memory holds. Each argument names a step, perhaps with numbers: "soak:1:4". */
#define _GNU_SOURCE
#include "product.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

void dgemv_(), dsymv_(), dsymm_(), dtrmm_(), dscal_();

/* A matrix begins within its first page and ends within its last, and covers one huge page. */
enum { ORDER = 740, LD = 744, OFFSET = 200, HUGE = 2 << 20, MAPPED = 3 * HUGE, BYTES = 8 * ORDER * ORDER, THIN = 2 };
/* Debian 12's headers are older than these. */
enum { COLLAPSE = 25, WP_UNPOPULATED = 1 << 13, WP_ASYNC = 1 << 15 };

#define SCAN _IOWR('f', 16, uint64_t[12])

static long x, y, z, page;
static const double one = 1, zero = 0;

struct Subject {
    char *mapping;
    unsigned seed;
    /* It is several mappings by now, or is no longer private and anonymous. */
    int is_patched;
};

static int below(struct Subject *s, int limit) { return rand_r(&s->seed) % limit; }
static double *at(struct Subject *s, int row, int col) { return (double *)(s->mapping + OFFSET) + row + (long)col * LD; }
static char *page_of(void *address) { return (char *)((uintptr_t)address / page * page); }

/* An element that every form of product reads, away from the matrix's ends. */
static double *element(struct Subject *s) { return at(s, ORDER / 2 + below(s, 100), 200 + below(s, 100)); }
static double other_than(double value) { return value > 5 ? 1 : value + 1; }

static char *map(char *place, size_t bytes, int flags, int file) {
    char *start = mmap(place, bytes, PROT_READ | PROT_WRITE, flags | (place ? MAP_FIXED : 0) | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

static char *map_aligned(void) {
    char *start = map(NULL, MAPPED + HUGE, MAP_PRIVATE, -1), *aligned = (char *)(((uintptr_t)start + HUGE) / HUGE * HUGE);
    munmap(start, aligned - start), munmap(aligned + MAPPED, start + HUGE - aligned);
    return aligned;
}

static struct Subject subject(unsigned seed) {
    struct Subject s = {map_aligned(), seed};
    madvise(s.mapping, MAPPED, below(&s, 2) ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    for (double *next = at(&s, 0, 0); next < at(&s, 0, ORDER); next++) *next = 1 + below(&s, 6);
    return s;
}

static struct Subject twin_of(struct Subject *s) {
    struct Subject twin = {map_aligned(), rand_r(&s->seed)};
    memcpy(twin.mapping, s->mapping, MAPPED);
    return twin;
}

/* Products */

enum Form { PLAIN, TRANSPOSED, AS_B, BLOCK, RESHAPED, TRMM, SYMM, GEMV, SYMV, FORMS };

static void multiply(struct Subject *s, enum Form form) {
    double *a = at(s, 0, 0), b[ORDER * THIN], c[ORDER * THIN];
    int m = ORDER, k = ORDER, n = form == GEMV || form == SYMV ? 1 : THIN, ld = LD, order = ORDER, unit = 1;
    for (int i = 0; i < ORDER * THIN; i++) c[i] = b[i] = 1 + below(s, 3);
    if (form == BLOCK) a = at(s, 31, 17), m -= 100, k -= 60;
    if (form == RESHAPED) m = ld = LD - 8;
    switch (form) {
    case TRANSPOSED: dgemm_("T", "N", &m, &n, &k, &one, a, &ld, b, &order, &zero, c, &order, 1L, 1L); break;
    case AS_B: dgemm_("T", "T", &n, &m, &k, &one, b, &order, a, &ld, &zero, c, &n, 1L, 1L); break;
    case TRMM: dtrmm_("L", "L", "N", "N", &m, &n, &one, a, &ld, c, &order, 1L, 1L, 1L, 1L); break;
    case SYMM: dsymm_("L", "L", &m, &n, &one, a, &ld, b, &order, &zero, c, &order, 1L, 1L); break;
    case GEMV: dgemv_("N", &m, &k, &one, a, &ld, b, &unit, &zero, c, &unit, 1L); break;
    case SYMV: dsymv_("L", &m, &one, a, &ld, b, &unit, &zero, c, &unit, 1L); break;
    default: dgemm_("N", "N", &m, &n, &k, &one, a, &ld, b, &order, &zero, c, &order, 1L, 1L);
    }
    /* No element of B is 0, so one column shows any change. */
    int is_symmetric = form == SYMM || form == SYMV, col = below(s, n);
    double sums[ORDER] = {0}, *v = b + col * ORDER;
    for (int j = 0; j < k; j++)
        for (int i = is_symmetric || form == TRMM ? j : 0; i < m; i++) {
            double value = a[i + (long)j * ld];
            if (form != TRANSPOSED) sums[i] += value * v[j];
            if (form == TRANSPOSED || (is_symmetric && i != j)) sums[j] += value * v[i];
        }
    for (int i = 0; i < m; i++) CHECK(sums[i] == (form == AS_B ? c[col + i * n] : c[i + col * ORDER]));
}

static void *of_mock(const char *name) { return dlsym(dlopen(getenv("MOCK_LIBRARY"), RTLD_NOW | RTLD_NOLOAD), name); }
static void *of_control(const char *name) { return dlsym(dlopen(getenv("MOCK_CONTROL"), RTLD_NOW), name); }
static long stat_of(const char *name) { return of_control("mock_stat") ? ((long (*)(const char *))of_control("mock_stat"))(name) : 0; }

/* Multiplies, and says whether the matrix was spared its upload. */
static int is_kept(struct Subject *s, enum Form form) {
    long before = stat_of("uploaded") + stat_of("direct_up");
    multiply(s, form);
    return stat_of("uploaded") + stat_of("direct_up") - before < BYTES / 10;
}

/* Multiplies until a copy has served three times running, and says whether that happened. */
static int settles(struct Subject *s, enum Form form) {
    int uses = 0;
    for (int call = 0; call < 40 && uses < 3; call++) uses = is_kept(s, form) ? uses + 1 : 0;
    return uses == 3;
}

/* Changes. Nearly all are of one element, which a sample is unlikely to meet. */

static void in_child(void (*act)(double *), double *target) {
    int status;
    pid_t child = fork();
    if (!child) act(target), _exit(0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void bump(double *target) { *target = other_than(*target); }
static void *bump_in_thread(void *target) { return bump(target), NULL; }
static void bump_in_parent(double *target) {
    double value = other_than(*target);
    CHECK(process_vm_writev(getppid(), &(struct iovec){&value, 8}, 1, &(struct iovec){target, 8}, 1, 0) == 8);
}

static void store(struct Subject *s) { bump(element(s)); }
static void store_in_first_page(struct Subject *s) { bump(at(s, 1 + below(s, 100), 0)); }
static void store_in_last_page(struct Subject *s) { bump(at(s, ORDER - 2, ORDER - 1)); }
static void rewrite(struct Subject *s) { for (double *next = at(s, 0, 0); next < at(s, 0, ORDER); next++) bump(next); }
static void store_from_another_process(struct Subject *s) { in_child(bump_in_parent, element(s)); }
static void store_after_a_fork(struct Subject *s) { in_child(bump, element(s)), store(s); }

static void store_from_a_thread(struct Subject *s) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, bump_in_thread, element(s)) && !pthread_join(thread, NULL));
}

static void read_into(struct Subject *s) {
    double *target = element(s), value = other_than(*target);
    int ends[2];
    CHECK(!pipe(ends) && write(ends[1], &value, 8) == 8 && read(ends[0], target, 8) == 8);
    close(ends[0]), close(ends[1]);
}

static void write_by_proc_mem(struct Subject *s) {
    double *target = element(s), value = other_than(*target);
    int memory = open("/proc/self/mem", O_WRONLY);
    CHECK(pwrite(memory, &value, 8, (off_t)target) == 8);
    close(memory);
}

static void discard_a_page(struct Subject *s) { CHECK(!madvise(page_of(element(s)), page, MADV_DONTNEED)); }
static void discard_a_huge_page(struct Subject *s) { CHECK(!madvise(s->mapping + HUGE, HUGE, MADV_DONTNEED)); }

/* The contents outlive MADV_FREE until the page is reclaimed. */
static void free_lazily(struct Subject *s) {
    char *target = page_of(element(s));
    madvise(target, page, MADV_FREE), multiply(s, PLAIN), madvise(target, page, MADV_PAGEOUT);
}

static void store_after_protecting(struct Subject *s) {
    CHECK(!mprotect(s->mapping, MAPPED, PROT_READ));
    multiply(s, PLAIN);
    CHECK(!mprotect(s->mapping, MAPPED, PROT_READ | PROT_WRITE));
    store(s);
}

static void store_after_locking(struct Subject *s) { mlock(s->mapping, MAPPED), store(s), munlock(s->mapping, MAPPED); }
static void collapse_after_a_store(struct Subject *s) { store(s), madvise(s->mapping, MAPPED, COLLAPSE); }
static void store_after_merging(struct Subject *s) { madvise(s->mapping, MAPPED, MADV_MERGEABLE), store(s), madvise(s->mapping, MAPPED, MADV_UNMERGEABLE); }
static void map_a_page(struct Subject *s) { map(page_of(element(s)), page, MAP_PRIVATE, -1), s->is_patched = 1; }

/* The same contents in a new mapping at the same place. */
static void map_again(struct Subject *s, int flags) {
    struct Subject twin = twin_of(s);
    memcpy(map(s->mapping, MAPPED, flags, -1), twin.mapping, MAPPED), munmap(twin.mapping, MAPPED);
    s->is_patched = flags != MAP_PRIVATE;
}

static void map_anew(struct Subject *s) { map_again(s, MAP_PRIVATE), store(s); }

static void free_and_allocate(struct Subject *s) {
    struct Subject twin = twin_of(s);
    munmap(s->mapping, MAPPED);
    s->mapping = mmap(s->mapping, MAPPED, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), s->is_patched = 0;
    memcpy(s->mapping, twin.mapping, MAPPED), munmap(twin.mapping, MAPPED), store(s);
}

/* Pages that are watched, and unwritten, take the place of others. */
static void move_a_kept_twin_here(struct Subject *s) {
    struct Subject twin = twin_of(s);
    store(&twin);
    for (int call = 0; call < 6; call++) multiply(&twin, PLAIN);
    CHECK(mremap(twin.mapping, MAPPED, MAPPED, MREMAP_MAYMOVE | MREMAP_FIXED, s->mapping) == s->mapping);
    s->is_patched = 0;
}

static void move_away_and_back(struct Subject *s) {
    if (s->is_patched) map_anew(s);
    struct Subject away = {map_aligned(), s->seed};
    CHECK(mremap(s->mapping, MAPPED, MAPPED, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, away.mapping) == away.mapping);
    multiply(s, PLAIN), store(&away);
    CHECK(mremap(away.mapping, MAPPED, MAPPED, MREMAP_MAYMOVE | MREMAP_FIXED, s->mapping) == s->mapping);
}

static void share_with_a_child(struct Subject *s) {
    map_again(s, MAP_SHARED);
    for (int call = 0; call < 6; call++) multiply(s, PLAIN);
    in_child(bump, element(s));
}

/* A private mapping follows its file until it is written. */
static void map_a_file(struct Subject *s) {
    int file = memfd_create("matrix", 0);
    CHECK(write(file, s->mapping, MAPPED) == MAPPED);
    map(s->mapping, MAPPED, MAP_PRIVATE, file), s->is_patched = 1;
    for (int call = 0; call < 6; call++) multiply(s, PLAIN);
    double *target = element(s), value = other_than(*target);
    CHECK(pwrite(file, &value, 8, (char *)target - s->mapping) == 8 && *target == value);
    close(file);
}

/* An offloaded call writes three whole columns, which a direct copy can reach. */
static void write_by_gemm(struct Subject *s) {
    double column[ORDER], factors[3] = {1, 1, 1};
    int m = ORDER, n = 3, k = 1, ld = LD;
    for (int i = 0; i < m; i++) column[i] = 1 + below(s, 6);
    dgemm_("N", "N", &m, &n, &k, &one, column, &m, factors, &k, &zero, at(s, 0, 200 + below(s, 100)), &ld, 1L, 1L);
}

static void write_by_the_host_blas(struct Subject *s) {
    int unit = 1;
    dscal_(&unit, &(double){-1}, element(s), &unit);
}

/* A second watch on the same pages begins after the change. */
static void store_and_keep_another_view(struct Subject *s) {
    store(s);
    for (int call = 0; call < 6; call++) multiply(s, RESHAPED);
}

/* The last two are only for a program with one thread. */
/* No program can reset a device that is in another process. */
static void store_after_a_reset(struct Subject *s) {
    if (of_mock("mock_reset")) ((void (*)(void))of_mock("mock_reset"))();
    multiply(s, PLAIN), store(s);
}

/* Each number is reused, and must be left as the program has it. */
static void store_after_closing_everything(struct Subject *s) {
    enum { FIRST = 3, END = 40 };
    CHECK(!syscall(SYS_close_range, FIRST, ~0U, 0));
    for (int number = FIRST; number < END; number++) CHECK(open("/dev/null", O_RDONLY) == number);
    store(s), multiply(s, PLAIN);
    CHECK(settles(s, PLAIN));
    store(s);
    for (int number = FIRST; number < END; number++) CHECK(!close(number));
}

#define NAMED(function) {#function, function}
static const struct { const char *name; void (*make)(struct Subject *); } CHANGES[] = {
    NAMED(store), NAMED(store_in_first_page), NAMED(store_in_last_page), NAMED(rewrite), NAMED(store_from_another_process),
    NAMED(store_after_a_fork), NAMED(store_from_a_thread), NAMED(read_into), NAMED(write_by_proc_mem), NAMED(discard_a_page),
    NAMED(discard_a_huge_page), NAMED(free_lazily), NAMED(store_after_protecting), NAMED(store_after_locking),
    NAMED(collapse_after_a_store), NAMED(store_after_merging), NAMED(map_a_page), NAMED(map_anew), NAMED(free_and_allocate),
    NAMED(move_a_kept_twin_here), NAMED(move_away_and_back), NAMED(share_with_a_child), NAMED(map_a_file), NAMED(write_by_gemm),
    NAMED(write_by_the_host_blas), NAMED(store_and_keep_another_view), NAMED(store_after_a_reset), NAMED(store_after_closing_everything),
};
enum { ALL_CHANGES = sizeof CHANGES / sizeof *CHANGES, THREADS_CHANGES = ALL_CHANGES - 2 };

/* Steps */

/* Each change, of a matrix that is known to be kept for products of form x. No place is used twice. */
static void do_each(void) {
    for (int change = 0; change < ALL_CHANGES; change++) {
        struct Subject s = subject(change);
        dprintf(1, "%s\n", CHANGES[change].name);
        CHECK(settles(&s, x == BLOCK ? PLAIN : x) && is_kept(&s, x));
        CHANGES[change].make(&s);
        multiply(&s, x), multiply(&s, x);
    }
}

static struct Subject common;
static pthread_rwlock_t common_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void change_at_random(struct Subject *s) {
    if (s->is_patched && below(s, 2)) map_anew(s);
    else CHANGES[below(s, THREADS_CHANGES)].make(s);
}

/* A place whose matrix keeps changing is soon no longer kept, so the soak moves on to new ones. */
static void replace(struct Subject *s) { map(s->mapping, MAPPED, MAP_PRIVATE, -1), *s = subject(rand_r(&s->seed)); }

/* Rounds of products and a change, on a matrix of the thread's own and on one that all threads read. */
static void *soak(void *seed) {
    struct Subject own = subject((uintptr_t)seed);
    for (int round = 0; round < z; round++) {
        enum Form usual = below(&own, FORMS);
        if (round % 4 == 3) replace(&own);
        for (int calls = below(&own, 8) ? 8 : 1 + below(&own, 4); calls > 0; calls--) multiply(&own, below(&own, 6) ? usual : below(&own, FORMS));
        change_at_random(&own);
        multiply(&own, usual);

        pthread_rwlock_rdlock(&common_lock);
        for (int call = 0; call < 3; call++) multiply(&(struct Subject){common.mapping, rand_r(&own.seed)}, below(&own, BLOCK + 1));
        pthread_rwlock_unlock(&common_lock);
        if (below(&own, 4)) continue;
        pthread_rwlock_wrlock(&common_lock);
        if (below(&own, 4)) change_at_random(&common);
        else replace(&common);
        pthread_rwlock_unlock(&common_lock);
    }
    return NULL;
}

/* With seed x, y threads and z rounds. */
static void do_soak(void) {
    pthread_t threads[16];
    common = subject(x);
    for (long t = 0; t < y; t++) CHECK(!pthread_create(&threads[t], NULL, soak, (void *)(100 * x + t + 1)));
    for (long t = 0; t < y; t++) pthread_join(threads[t], NULL);
}

static struct Subject subjects[4];
static struct Subject *numbered(long number) {
    if (!subjects[number].mapping) subjects[number] = subject(number);
    return &subjects[number];
}

/* Prints a letter for each of y products of form z on matrix x: k if it was kept, or else u. */
static void do_use(void) {
    for (long call = 0; call < y; call++) dprintf(1, is_kept(numbered(x), z) ? "k" : "u");
    dprintf(1, " ");
}

static void do_quietly(void) { for (long call = 0; call < y; call++) multiply(numbered(x), z); }
static void do_store(void) { store(numbered(x)); }
static void do_rewrite(void) { rewrite(numbered(x)); }
static void do_restless(void) { for (long call = 0; call < y; call++) store(numbered(x)), multiply(numbered(x), PLAIN); }
static void do_neighbours(void) { numbered(x)->mapping[0]++, *at(numbered(x), ORDER, ORDER - 1) += 1; }
static void do_product(void) { product(x); }
static void do_sleep(void) { usleep(1000 * x); }
static void do_held(void) { dprintf(1, "%ld ", stat_of("held") >> 20); }
static void do_arm(void) { ((void (*)(long, int))of_control("mock_arm"))(x, y); }
static void do_load(void) { CHECK(dlopen(getenv("LOADED"), RTLD_NOW)); }

/* The rest of the steps run in a child. */
static void do_fork(void) {
    int status;
    pid_t child = fork();
    if (child) waitpid(child, &status, 0), _exit(status != 0);
}

static int own_userfaultfd(void) {
    int faults = syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
    CHECK(!ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API, WP_ASYNC | WP_UNPOPULATED}));
    return faults;
}

static void do_userfaultfd(void) { own_userfaultfd(); }

/* The program maps other contents in the same place, and protects them itself. */
static void do_protect(void) {
    struct uffdio_range range = {(uintptr_t)numbered(x)->mapping, MAPPED};
    int faults = own_userfaultfd();
    map_anew(numbered(x));
    CHECK(!ioctl(faults, UFFDIO_REGISTER, &(struct uffdio_register){range, UFFDIO_REGISTER_MODE_WP}));
    CHECK(!ioctl(faults, UFFDIO_WRITEPROTECT, &(struct uffdio_writeprotect){range, UFFDIO_WRITEPROTECT_MODE_WP}));
}

/* The kernel may write to io_uring's fixed buffers without the page tables. */
static int pinning_ring(void) {
    int ring = syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0});
    CHECK(ring >= 0 && !syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &(struct iovec){page_of(element(numbered(x))), page}, 1));
    return ring;
}

static void do_pin(void) { pinning_ring(); }

/* A ring whose descriptor is registered goes on working when that is closed. */
static void do_pinunseen(void) {
    int ring = pinning_ring();
    map(NULL, page, MAP_SHARED, ring);
    CHECK(syscall(SYS_io_uring_register, ring, IORING_REGISTER_RING_FDS, &(struct io_uring_rsrc_update){.offset = -1U, .data = ring}, 1) == 1);
    CHECK(!close(ring));
}

/* From now on, in every thread, a system call gets this answer: for any second argument, or only for `request`. */
static void answer(int call, unsigned request, unsigned action) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, request, 0, request != 0),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &(struct sock_fprog){6, filter}));
}

/* Two sandboxes; a kernel before 6.7; and one that never finds a written page. */
static void do_deny(void) { answer(SYS_userfaultfd, 0, SECCOMP_RET_ERRNO | EPERM); }
static void do_kill(void) { answer(SYS_userfaultfd, 0, SECCOMP_RET_KILL_PROCESS); }
static void do_old(void) { answer(SYS_ioctl, SCAN, SECCOMP_RET_ERRNO | ENOTTY); }
static void do_blind(void) { answer(SYS_ioctl, SCAN, SECCOMP_RET_ERRNO | 0); }

/* Plays a writer that the kernel does not see: it rewrites half of a matrix and has those pages protected again.
   A product with a block takes no fingerprint. The library may notice the writes first, so this goes on until it has not. */
static void do_bypass(void) {
    int pagemap = open("/proc/self/pagemap", O_RDONLY);
    for (int attempt = 0; attempt < 100; attempt++) {
        struct Subject s = subject(attempt);
        if (!settles(&s, PLAIN)) return;
        char *first = page_of(at(&s, 0, 300)), *end = page_of(at(&s, 0, 560));
        for (double *next = (double *)first; next < (double *)end; next++) bump(next);
        uint64_t protect_matching[12] = {96, 1, (uintptr_t)first, (uintptr_t)end};
        CHECK(ioctl(pagemap, SCAN, protect_matching) >= 0);
        multiply(&s, BLOCK);
    }
}

#define STEP(name) {#name, do_##name}
static const struct { const char *name; void (*run)(void); } STEPS[] = {
    STEP(each), STEP(soak), STEP(use), STEP(quietly), STEP(store), STEP(rewrite), STEP(restless), STEP(neighbours), STEP(product), STEP(sleep),
    STEP(held), STEP(arm), STEP(load), STEP(fork), STEP(userfaultfd), STEP(protect), STEP(pin), STEP(pinunseen), STEP(bypass),
    STEP(deny), STEP(kill), STEP(old), STEP(blind),
};

int main(int argc, char **argv) {
    page = sysconf(_SC_PAGESIZE);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (int arg = 1; arg < argc; arg++) {
        char name[32];
        size_t step = 0;
        x = y = z = 0, sscanf(argv[arg], "%31[a-z]:%ld:%ld:%ld", name, &x, &y, &z);
        while (strcmp(name, STEPS[step].name)) CHECK(++step < sizeof STEPS / sizeof *STEPS);
        STEPS[step].run();
    }
}

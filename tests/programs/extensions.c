/* Random calls of BLAS's extensions, with a checksum of all memory after each. The numbers are small
   integers, so every library must print the same.

   extensions WIDTH FORTRAN_SPELLING CBLAS_SPELLING CALLS LONGEST_EDGE MOST_MEMBERS ROUTINE...

   A routine may end in :overlap, for a batch whose members add to one C, or in :bad, for an ldc that is too small. */
#include "by_name.h"

enum { MOST_GROUPS = 5, NO_TRANSPOSE = 111, UPPER = 121 };

static int cblas, row_major, longest, most_members, overlaps, is_bad;

/* The matrices of one call lie at the start of the arena, and its other arguments at the end. */
static char *arena;
static long used, unused_to, capacity = 1l << 28;

static void *room(long bytes) { return arena + (unused_to -= (bytes + 15) / 16 * 16); }

/* One operand of each member of a group. */
struct Series { char *first; long ld, stride; };

static struct Series series(int rows, int cols, int members, int is_output, int unread) {
    int inner = row_major ? cols : rows, outer = row_major ? rows : cols, kind = below(4);
    long ld = (inner ? inner : 1) + below(3), stride = ld * outer + below(2) * 5;
    if (kind == 0 && !is_output || is_output && overlaps) stride = 0;
    long length = ld * outer + stride * members;
    struct Series made = {arena + used, ld - (is_output && is_bad) * (ld - inner + 1), stride};
    if ((used += length * size()) > unused_to) puts("the arena is full"), exit(1);
    for (long at = 0; at < length; at++) set(made.first, at, unread ? CMPLX(NAN, NAN) : CMPLX(below(5) - 2, below(5) - 2));
    return made;
}

struct Group { int trans[2], m, n, k, members; double complex alpha, beta; struct Series a, b, c; };

static struct Group group(int is_square, int members, int may_be_empty) {
    struct Group g = {{below(3), below(3)}, 1 + below(longest), 1 + below(longest), 1 + below(longest), members};
    g.alpha = CMPLX(1 + below(2), below(2));
    g.beta = below(2) || overlaps ? CMPLX(1 + below(2), below(2)) : 0;
    switch (may_be_empty ? below(10) : -1) {
    case 0: g.m = 0; break;
    case 1: g.k = 0; break;
    case 2: g.alpha = 0; break;
    case 3: g.members = 0; break;
    }
    if (is_square) g.m = g.n;
    g.a = series(g.trans[0] ? g.k : g.m, g.trans[0] ? g.m : g.k, members, 0, 0);
    g.b = series(g.trans[1] ? g.n : g.k, g.trans[1] ? g.k : g.n, members, 0, 0);
    g.c = series(g.m, g.n, members, 1, g.beta == 0);
    return g;
}

static void integer(long value) { if (cblas) word(value); else pointer(memcpy(room(8), &value, 8)); }
static void flag(const char *letters, int first, int choice) { integer(cblas ? first + choice : letters[choice]); }

static void scalar(double complex value) {
    if (cblas && !is_complex()) return real(creal(value));
    void *stored = room(16);
    set(stored, 0, value), pointer(stored);
}

static void matrix(struct Series of, int is_strided) {
    pointer(of.first), integer(of.ld);
    if (is_strided) integer(of.stride);
}

/* gemmt, gemm3m or gemm_batch_strided. */
static void one_group(int is_triangle, int is_strided) {
    struct Group g = group(is_triangle, is_strided ? 2 + below(most_members) : 1, 0);
    if (is_triangle) flag("UL", UPPER, below(2));
    flag("NTC", NO_TRANSPOSE, g.trans[0]), flag("ntc", NO_TRANSPOSE, g.trans[1]);
    if (!is_triangle) integer(g.m);
    integer(g.n), integer(g.k), scalar(g.alpha), matrix(g.a, is_strided), matrix(g.b, is_strided);
    scalar(g.beta), matrix(g.c, is_strided);
    if (is_strided) integer(g.members);
}

/* gemm_batch. Its first group is never empty. */
static void groups(void) {
    enum { TRANSA, TRANSB, M, N, K, ALPHA, A, LDA, B, LDB, BETA, C, LDC, SIZES, ARRAYS };
    int count = 1 + below(MOST_GROUPS), member = 0;
    void *arrays[ARRAYS];
    for (int at = 0; at < ARRAYS; at++) arrays[at] = room(16 * MOST_GROUPS * (most_members + 1));
    for (int at = 0; at < count; at++) {
        struct Group g = group(0, 1 + overlaps + below(most_members), at > 0);
        for (int side = 0; side < 2; side++)
            if (cblas) ((int *)arrays[side])[at] = NO_TRANSPOSE + g.trans[side]; else ((char *)arrays[side])[at] = "NTC"[g.trans[side]];
        long integers[][2] = {{M, g.m}, {N, g.n}, {K, g.k}, {LDA, g.a.ld}, {LDB, g.b.ld}, {LDC, g.c.ld}, {SIZES, g.members}};
        for (int i = 0; i < 7; i++) set_integer(arrays[integers[i][0]], at, integers[i][1]);
        set(arrays[ALPHA], at, g.alpha), set(arrays[BETA], at, g.beta);
        /* From the last to the first, so that addresses do not rise. */
        for (int i = g.members - 1; i >= 0; i--, member++) {
            ((char **)arrays[A])[member] = g.a.first + i * g.a.stride * size();
            ((char **)arrays[B])[member] = g.b.first + i * g.b.stride * size();
            ((char **)arrays[C])[member] = g.c.first + i * g.c.stride * size();
        }
    }
    for (int at = 0; at < SIZES; at++) pointer(arrays[at]);
    integer(count), pointer(arrays[SIZES]);
}

/* Of the matrices and all that lies between them. NaN counts as 7. */
static unsigned long checksum(void) {
    unsigned long sum = 0;
    for (long at = 0; at < used / real_size(); at++) {
        double value = get_real(arena, at);
        sum = sum * 31 + (isnan(value) ? 7 : (long)(8 * value));
    }
    return sum;
}

void xerbla_(const char *name, int *position) { printf("the handler has argument %d\n", *position); }

int main(int count, char **arguments) {
    width = atoi(arguments[1]), longest = atoi(arguments[5]), most_members = atoi(arguments[6]);
    arena = malloc(capacity);
    for (int at = 7; at < count; at++) {
        char *routine = strtok(arguments[at], ":"), *variant = strtok(NULL, "");
        type = *routine, overlaps = variant && !strcmp(variant, "overlap"), is_bad = variant && !strcmp(variant, "bad");
        for (int turn = 0; turn < atoi(arguments[4]); turn++) {
            cblas = !is_bad && turn % 3, row_major = cblas && turn % 3 == 2, used = 0, unused_to = capacity;
            if (cblas) word(row_major ? ROW_MAJOR : COLUMN_MAJOR);
            if (!strcmp(routine + 1, "gemm_batch")) groups(); else one_group(routine[5] == 't', routine[5] == '_');
            call(arguments[2 + cblas], routine);
            printf("%s %d %lx\n", routine, turn, checksum());
        }
    }
}

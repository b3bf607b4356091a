/* Calls LAPACKE's routines in both layouts and both forms, and prints a line for each call: what it
   returned, and a weighted sum of the magnitudes in each array, which the signs of vectors do not change.

   lapacke WIDTH SPELLING WORK_SPELLING TYPES FLAW [ROUTINE...]

   FLAW is none, nan (in the first matrix), ld (its leading dimension is too small) or zero (so is all of it). */
#include "by_name.h"

enum { M = 44, N = 37, K = 5, WORK = 100000, PADDING = 2, UNTOUCHED = 77, MOST_ARRAYS = 16 };

/* A name for real types, if they have the routine, one for complex types, and the arguments:

     'X  a flag        m n k  a size      1 3 9  an integer     0  a real number
     Gmn  a general matrix and its ld; Pnn  a positive definite one; in lower case it is destroyed
     v  pivots         t  tau             x  real values        e  geev's eigenvalues     c  a count      i  other integers
     W  work, lwork    S  the same, or superb    R  rwork    L  rwork, lrwork    I  iwork    J  iwork, liwork
     Y  iwork, in real types */
static const char *ROUTINES[][3] = {
    {"getrf", "getrf", "mnGmnv"},
    {"getrs", "getrs", "'TnkPnnvGnk"},
    {"gesv", "gesv", "nkGnnvGnk"},
    {"potrf", "potrf", "'UnPnn"},
    {"potrs", "potrs", "'LnkPnnGnk"},
    {"posv", "posv", "'unkPnnGnk"},
    {"sytrf", "sytrf", "'LnPnnvW"},
    {"sysv", "sysv", "'UnkPnnvGnkW"},
    {"", "hetrf", "'UnPnnvW"},
    {"", "hesv", "'LnkPnnvGnkW"},
    {"getri", "getri", "nPnnvW"},
    {"potri", "potri", "'LnPnn"},
    {"trtrs", "trtrs", "'U'C'NnkPnnGnk"},
    {"trtri", "trtri", "'L'UnPnn"},
    {"geqrf", "geqrf", "mnGmntW"},
    {"orgqr", "ungqr", "mnkGmntW"},
    {"ormqr", "unmqr", "'R'NmnkGnktGmnW"},
    {"gels", "gels", "'NmnkGmnGmkW"},
    {"gelsd", "gelsd", "nnkpnnGnkx0cWRI"},
    {"syev", "heev", "'V'UnPnnxWR"},
    {"syevd", "heevd", "'V'LnPnnxWLJ"},
    {"syevr", "heevr", "'V'A'Lnpnn00190cxGnniWLJ"},
    {"syevx", "heevx", "'V'I'Unpnn00150cxGnkWRIi"},
    {"sygv", "hegv", "1'V'UnPnnPnnxWR"},
    {"sygvd", "hegvd", "3'N'LnpnnPnnxWLJ"},
    {"sygvx", "hegvx", "1'V'I'LnpnnPnn00150cxGnkWRIi"},
    {"gesvd", "gesvd", "'S'SmngmnxGmnGnnSR"},
    {"gesdd", "gesdd", "'SmngmnxGmnGnnWRI"},
    {"geev", "geev", "'N'VnpnneGnnGnnWR"},
    {"geevx", "geevx", "'B'N'V'NnpnneGnnGnnccxxxxWRY"},
};

static const char *flaw;
static int layout, is_work_form, array_count;

/* `printed` is 0, or says that it holds numbers, real numbers or integers. */
static struct Array { void *data; long length, ld, inner; char printed; } arrays[MOST_ARRAYS];

static struct Array *array(long length, char printed) {
    arrays[array_count] = (struct Array){calloc(length, 16), length, 1, 1, printed};
    pointer(arrays[array_count].data);
    return &arrays[array_count++];
}

static int extent(char letter) { return letter == 'm' ? M : letter == 'n' ? N : K; }

static void matrix(char kind, int rows, int cols) {
    int is_first = array_count == 0, inner = layout == ROW_MAJOR ? cols : rows, ld = inner + PADDING;
    struct Array *made = array(ld * (rows + cols - inner), kind < 'a' ? 'n' : 0);
    made->ld = ld, made->inner = inner;
    for (long at = 0; at < made->length; at++) set(made->data, at, UNTOUCHED);
#define AT(row, col) (layout == ROW_MAJOR ? (row) * ld + (col) : (row) + (col) * ld)
    for (int row = 0; row < rows; row++)
        for (int col = 0; col < cols; col++) {
            double complex value = CMPLX(below(2001) - 1000, below(2001) - 1000) / 4000;
            /* The two triangles differ, so that the wrong one cannot pass for the right one. */
            if ((kind | 32) == 'p' && row == col) value = 4 + 3 * row;
            set(made->data, AT(row, col), is_first && !strcmp(flaw, "zero") ? 0 : value);
        }
    if (is_first && !strcmp(flaw, "nan")) set(made->data, AT(1, 1), NAN);
    word(is_first && !strcmp(flaw, "ld") ? inner - 1 : ld);
}

static void workspace(int is_there, int has_length) {
    if (is_work_form && is_there) array(WORK, 0);
    if (is_work_form && is_there && has_length) word(WORK);
}

static void arguments(const char *next) {
    for (struct Array *made; *next; next++) switch (*next) {
        case '\'': word(*++next); break;
        case 'm': case 'n': case 'k': word(extent(*next)); break;
        case '0': real(0); break;
        case 'G': case 'g': case 'P': case 'p': matrix(*next, extent(next[1]), extent(next[2])), next += 2; break;
        case 'v': made = array(N, 'i'); for (int at = 0; at < N; at++) set_integer(made->data, at, at + 1 + below(N - at)); break;
        case 't': made = array(N, 'n'); for (int at = 0; at < N; at++) set(made->data, at, 0.5); break;
        case 'x': array(N, 'r'); break;
        case 'e': array(N, 'n'); if (!is_complex()) array(N, 'r'); break;
        case 'c': array(1, 'i'); break;
        case 'i': array(2 * N, 0); break;
        case 'S': if (!is_work_form) array(N, 0); /* And on. */
        case 'W': case 'J': workspace(1, 1); break;
        case 'I': workspace(1, 0); break;
        case 'Y': workspace(!is_complex(), 0); break;
        case 'R': case 'L': workspace(is_complex(), *next == 'L'); break;
        default: word(*next - '0');
    }
}

static void print(struct Array *of) {
    double sum = 0;
    for (long at = 0; at < of->length && of->printed; at++) {
        double value = of->printed == 'i' ? get_integer(of->data, at) : of->printed == 'r' ? get_real(of->data, at) : cabs(get(of->data, at));
        if (at % of->ld < of->inner) sum += (1 + at * at % 11) * (isnan(value) ? 7 : fabs(value));
        else if (value != UNTOUCHED) puts("padding was written"), exit(1);
    }
    if (of->printed) printf(" %.12g", sum);
    free(of->data);
}

/* The reference's handler would end the program. */
void xerbla_(void) {}

int main(int count, char **given) {
    width = atoi(given[1]), flaw = given[5];
    for (int row = 0; row < sizeof ROUTINES / sizeof *ROUTINES; row++) {
        int is_wanted = count == 6;
        for (int at = 6; at < count; at++) is_wanted |= !strcmp(given[at], ROUTINES[row][0]);
        for (char *types = given[4]; is_wanted && (type = *types); types++)
            for (int turn = 0; turn < 4 && *ROUTINES[row][is_complex()]; turn++) {
                char routine[16];
                sprintf(routine, "%c%s", type, ROUTINES[row][is_complex()]);
                word(layout = turn % 2 ? ROW_MAJOR : COLUMN_MAJOR);
                is_work_form = turn / 2, array_count = 0;
                arguments(ROUTINES[row][2]);
                long returned = call(given[2 + is_work_form], routine);
                printf("= %s %d %ld", routine, turn, returned);
                for (int at = 0; at < array_count; at++) print(&arrays[at]);
                puts("");
            }
    }
}

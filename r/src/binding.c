/* The functions of offblas.h, for R. */
#define R_NO_REMAP
#include <R_ext/Rdynload.h>
#include <Rinternals.h>

#include <dlfcn.h>

static void *library;

static DL_FUNC function(const char *name) {
    DL_FUNC found = NULL;
    *(void **)&found = dlsym(library, name);
    if (!found) Rf_error("the liboffblas.so of this process is too old: it lacks %s", name);
    return found;
}

static SEXP open_library(SEXP path) {
    /* A second copy beside a preloaded one would count each call twice. */
    library = dlopen("liboffblas.so", RTLD_NOW | RTLD_NOLOAD);
    if (!library) library = dlopen(Rf_translateChar(Rf_asChar(path)), RTLD_NOW);
    if (!library) Rf_error("%s", dlerror());
    return R_NilValue;
}

static DL_FUNC named(SEXP name) { return function(CHAR(Rf_asChar(name))); }

/* Calls a function that takes a mode or nothing, and gives an integer. */
static SEXP control(SEXP name, SEXP mode) {
    if (Rf_isNull(mode)) return Rf_ScalarInteger(((int (*)(void))named(name))());
    return Rf_ScalarInteger(((int (*)(int))named(name))(Rf_asInteger(mode)));
}

/* Calls one that gives text. */
static SEXP text(SEXP name) {
    char *given = ((char *(*)(void))named(name))();
    if (!given) Rf_error("offblas could not make its report");
    SEXP copy = PROTECT(Rf_ScalarString(Rf_mkCharCE(given, CE_UTF8)));
    ((void (*)(char *))function("offblas_free"))(given);
    UNPROTECT(1);
    return copy;
}

/* qr() does not reach dqrdc2 through the loader, but through an address that R has noted at its start. This puts
 * another address into that note: the given one, or else ours. */
static SEXP point_qr_at(SEXP routine, SEXP address) {
    enum { ADDRESS = 1 };
    if (Rf_isNull(address)) address = R_MakeExternalPtrFn(function("dqrdc2_"), Rf_install("native symbol"), R_NilValue);
    SET_VECTOR_ELT(routine, ADDRESS, address);
    return R_NilValue;
}

void R_init_offblas(DllInfo *package) {
    static const R_CallMethodDef routines[] = {
        {"open_library", (DL_FUNC)open_library, 1},
        {"control", (DL_FUNC)control, 2},
        {"text", (DL_FUNC)text, 1},
        {"point_qr_at", (DL_FUNC)point_qr_at, 2},
        {NULL, NULL, 0},
    };
    R_registerRoutines(package, NULL, routines, NULL, NULL);
    R_useDynamicSymbols(package, FALSE);
}

/* Calling a routine that is found by name, in any type, convention and width. */
#define _GNU_SOURCE
#include <complex.h>
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROW_MAJOR = 101, COLUMN_MAJOR = 102, MOST_WORDS = 32 };

/* The type's letter, and the size of an integer. */
static char type;
static int width;

static int is_complex(void) { return type == 'c' || type == 'z'; }
static int real_size(void) { return type == 's' || type == 'c' ? 4 : 8; }
static int size(void) { return real_size() << is_complex(); }

static unsigned long seed = 1;
static int below(int bound) { return ((seed = seed * 6364136223846793005 + 1442695040888963407) >> 33) % bound; }

static double get_real(void *array, long at) { return real_size() == 4 ? ((float *)array)[at] : ((double *)array)[at]; }
static void set_real(void *array, long at, double value) {
    if (real_size() == 4) ((float *)array)[at] = value; else ((double *)array)[at] = value;
}
static double complex get(void *array, long at) {
    return is_complex() ? CMPLX(get_real(array, 2 * at), get_real(array, 2 * at + 1)) : get_real(array, at);
}
static void set(void *array, long at, double complex value) {
    set_real(array, at << is_complex(), creal(value));
    if (is_complex()) set_real(array, 2 * at + 1, cimag(value));
}
static long get_integer(void *array, long at) { return width == 4 ? ((int *)array)[at] : ((long *)array)[at]; }
static void set_integer(void *array, long at, long value) { memcpy((char *)array + at * width, &value, width); }

/* Both processors pass integers and real numbers in separate registers, so one function type serves. */
static long words[MOST_WORDS];
static double reals[3];
static int word_count, real_count;

static void word(long value) { words[word_count++] = value; }
static void pointer(void *address) { word((long)address); }
static void real(double value) { set_real(&reals[real_count++], 0, value); }

/* `spelling` has %s in the routine's place. */
static long call(const char *spelling, const char *routine) {
    char name[64];
    snprintf(name, sizeof name, spelling, routine);
    long (*function)(double, double, double, ...) = dlsym(RTLD_DEFAULT, name);
    if (!function) printf("no library has %s\n", name), exit(1);
    while (word_count < MOST_WORDS) word(1);
    word_count = real_count = 0;
#define EIGHT(at) words[at], words[at + 1], words[at + 2], words[at + 3], words[at + 4], words[at + 5], words[at + 6], words[at + 7]
    long result = function(reals[0], reals[1], reals[2], EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24));
    return width == 4 ? (int)result : result;
}

// trmm and trsm on a small triangle, by substitution, with one work-item for each vector.
// CLBlast inverts diagonal blocks instead, which loses accuracy on ill-conditioned triangles.
//
// REAL is float or double, COMPLEX is 0 or 1, and ORDER is the largest triangle.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define PAIR_OF(type) type##2
#define PAIR(type) PAIR_OF(type)

#if COMPLEX
typedef PAIR(REAL) number;
number times(number x, number y) { return (number)(x.x * y.x - x.y * y.y, x.x * y.y + x.y * y.x); }
number conjugate(number x) { return (number)(x.x, -x.y); }
number over(number x, number y) {
    const REAL size = fmax(fabs(y.x), fabs(y.y));
    y /= size;
    return times(x / size, conjugate(y)) / (y.x * y.x + y.y * y.y);
}
#else
typedef REAL number;
number times(number x, number y) { return x * y; }
number conjugate(number x) { return x; }
number over(number x, number y) { return x / y; }
#endif

// Each int4 is an offset, a stride between rows, a stride between columns, and a count of columns.
// `how` holds: solve, upper triangle, unit diagonal, conjugate.
kernel void triangle(global const number *a, int4 a_at, global number *x, int4 x_at, int4 how, number alpha, int scaled) {
    const int order = a_at.w, col = get_global_id(0);
    if (col >= x_at.w) {
        return;
    }
    a += a_at.x;
    x += x_at.x + col * x_at.z;
    number values[ORDER];
    for (int row = 0; row < order; ++row) {
        values[row] = scaled ? times(alpha, x[row * x_at.y]) : x[row * x_at.y];
    }
    for (int turn = 0; turn < order; ++turn) {
        const int row = how.x == how.y ? order - 1 - turn : turn;
        const number diagonal = how.w ? conjugate(a[row * (a_at.y + a_at.z)]) : a[row * (a_at.y + a_at.z)];
        number value = how.x || how.z ? values[row] : times(diagonal, values[row]);
        for (int other = how.y ? row + 1 : 0; other < (how.y ? order : row); ++other) {
            const number factor = a[row * a_at.y + other * a_at.z];
            const number product = times(how.w ? conjugate(factor) : factor, values[other]);
            value = how.x ? value - product : value + product;
        }
        values[row] = how.x && !how.z ? over(value, diagonal) : value;
        x[row * x_at.y] = values[row];
    }
}

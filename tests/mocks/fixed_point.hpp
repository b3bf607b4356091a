// A product of doubles from exact products of integers, as cuBLAS's fixed-point emulation computes it.
//
// Each row of op(A) and each column of op(B) is scaled by its largest element and cut off after some bits. The fixed
// control takes the count that it is given. The dynamic one takes what every element of the product needs to keep all
// digits of its largest term, and leaves the product to native doubles if that is more than the count.
#pragma once

#include "gpu.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <vector>

namespace fixed_point {

using Scalar = std::complex<double>;

// An integer is two limbs, so that sums of their products are exact in 128 bits.
constexpr int LIMB_BITS = 40, DOUBLE_BITS = 53, NO_EXPONENT = -10000;

inline int exponent(Scalar value) {
    const double size = std::max(std::abs(value.real()), std::abs(value.imag()));
    return size == 0 ? NO_EXPONENT : std::ilogb(size) + 1;
}

// The rows of op(A), or the columns of op(B).
struct Vectors {
    long length;
    std::vector<Scalar> values;
    std::vector<int> exponents, largest;
    // For the real and the imaginary parts.
    struct Limbs {
        int64_t high, low;
    };
    std::vector<Limbs> limbs[2];
    bool has_special = false;

    Vectors(const void *matrix, bool is_complex, long count, long length, long between, long along, bool conjugates) : length(length) {
        for (long vector = 0; vector < count; ++vector) {
            largest.push_back(NO_EXPONENT);
            for (long l = 0; l < length; ++l) {
                const long at = vector * between + l * along;
                Scalar value = is_complex ? static_cast<const Scalar *>(matrix)[at] : static_cast<const double *>(matrix)[at];
                if (!std::isfinite(value.real()) || !std::isfinite(value.imag())) has_special = true, value = 0;
                values.push_back(conjugates ? std::conj(value) : value);
                largest.back() = std::max(largest.back(), exponents.emplace_back(exponent(value)));
            }
        }
    }

    void cut(int bits) {
        for (size_t at = 0; at < values.size(); ++at) {
            for (const int part : {0, 1}) {
                const double integer = std::trunc(std::ldexp(part ? values[at].imag() : values[at].real(), bits - largest[at / length]));
                const double high = std::trunc(std::ldexp(integer, -LIMB_BITS));
                limbs[part].push_back({int64_t(high), int64_t(integer - std::ldexp(high, LIMB_BITS))});
            }
        }
    }
};

inline int needed_bits(const Vectors &a, const Vectors &b) {
    int span = 0;
    for (size_t i = 0; i < a.largest.size(); ++i) {
        for (size_t j = 0; j < b.largest.size(); ++j) {
            const int *left = &a.exponents[i * a.length], *right = &b.exponents[j * b.length], most = a.largest[i] + b.largest[j];
            int term = 2 * NO_EXPONENT;
            for (long l = 0; l < a.length && most - term > span; ++l) term = std::max(term, left[l] + right[l]);
            // A sum of zeros is exact.
            if (term > NO_EXPONENT / 2) span = std::max(span, most - term);
        }
    }
    return DOUBLE_BITS + 1 + span;
}

inline long double dot(const Vectors::Limbs *left, const Vectors::Limbs *right, long length) {
    __int128 high = 0, middle = 0, low = 0;
    for (long l = 0; l < length; ++l) {
        high += __int128(left[l].high) * right[l].high;
        middle += __int128(left[l].high) * right[l].low + __int128(left[l].low) * right[l].high;
        low += __int128(left[l].low) * right[l].low;
    }
    constexpr long double LIMB = 1L << LIMB_BITS;
    return (high * LIMB + middle) * LIMB + low;
}

// Says whether it has computed the product.
inline bool gemm(const gpu::Kernel &x, const gpu::Emulation &settings) {
    const bool is_complex = x.type == 'z', a_is_plain = x.transa == 'N', b_is_plain = x.transb == 'N';
    Vectors a(x.a, is_complex, x.m, x.k, a_is_plain ? 1 : x.lda, a_is_plain ? x.lda : 1, x.transa == 'C');
    Vectors b(x.b, is_complex, x.n, x.k, b_is_plain ? x.ldb : 1, b_is_plain ? 1 : x.ldb, x.transb == 'C');
    const int wanted_bits = settings.is_dynamic ? needed_bits(a, b) + settings.bit_offset : settings.most_bits;
    if (wanted_bits > settings.most_bits || ((a.has_special || b.has_special) && settings.keeps_specials)) return false;
    // With its sign, a number fills whole bytes.
    const int bits = std::min((wanted_bits + 8) / 8 * 8, 2 * LIMB_BITS) - 1;
    a.cut(bits), b.cut(bits);
    const auto scalar = [&](const void *at) { return is_complex ? *static_cast<const Scalar *>(at) : *static_cast<const double *>(at); };
    const Scalar alpha = scalar(x.alpha), beta = scalar(x.beta);
    for (long j = 0; j < x.n; ++j) {
        for (long i = 0; i < x.m; ++i) {
            const auto sum = [&](int left, int right) { return dot(&a.limbs[left][i * x.k], &b.limbs[right][j * x.k], x.k); };
            const auto scaled = [&](long double integer) { return double(std::ldexp(integer, a.largest[i] + b.largest[j] - 2 * bits)); };
            if (is_complex) {
                Scalar &c = static_cast<Scalar *>(x.c)[i + j * x.ldc];
                const Scalar product(scaled(sum(0, 0) - sum(1, 1)), scaled(sum(0, 1) + sum(1, 0)));
                c = (alpha == 1. ? product : alpha * product) + (beta == 0. ? 0. : beta == 1. ? c : beta * c);
            } else {
                double &c = static_cast<double *>(x.c)[i + j * x.ldc];
                c = alpha.real() * scaled(sum(0, 0)) + (beta == 0. ? 0. : beta.real() * c);
            }
        }
    }
    return true;
}

} // namespace fixed_point

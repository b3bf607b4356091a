//! Our hand-written declarations against the vendors' own headers and libraries.

use crate::support::build;
use num_complex::{Complex32, Complex64};
use offblas::device::cuda::{self, cusolver_api as cusolver, direct, emulation};
use offblas::device::opencl::{self, Gemm, OpenCl};
use offblas::device::rocm::{self, rocsolver_api as rocsolver};
use offblas::device::streams::{self, Batched, Blas, Kernels, Runtime};
use offblas::device::table::{Constant, Declaration, typed_symbol};

/// `Shape<F>::is(...)` holds if F's arguments have these sizes, negative for floating point.
const PRELUDE: &str = "
#include <cstddef>
#include <initializer_list>
#include <type_traits>
template <class T> constexpr int code = (std::is_integral_v<T> || std::is_enum_v<T> || std::is_pointer_v<T> ? 1 : -1) * int(sizeof(T));
template <class... Codes> struct List {};
template <int... N> using Codes = List<std::integral_constant<int, N>...>;
template <int... N, class R, class... A> constexpr std::enable_if_t<std::is_same_v<Codes<N...>, Codes<code<A>...>>, bool> takes(R (*)(A...)) { return true; }
constexpr bool same(const char *a, const char *b) { return *a == *b && (!*a || same(a + 1, b + 1)); }
#define TEXT(x) #x
#define EXPANDED(x) TEXT(x)
";

const CUDA_INCLUDES: &str = "
#include <cuda.h>
#include <cublas_v2.h>
#include <cublasXt.h>
using GemmEx = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void *, const void *,
    cudaDataType, int, const void *, cudaDataType, int, const void *, void *, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);
using SetStrategy = cublasStatus_t (*)(cublasHandle_t, cublasEmulationStrategy_t);
";

/// Each function of a table for one vendor, in each type, with the codes of its arguments.
fn functions(tables: &[&[Declaration]], vendor: usize, letters: &str) -> Vec<(String, Vec<isize>)> {
    let code = |&(name, bytes): &(&str, usize)| bytes as isize * if name == "T" { -1 } else { 1 };
    let typed = |declaration: &Declaration| {
        let codes: Vec<_> = declaration.arguments.iter().map(code).collect();
        letters
            .chars()
            .map(|letter| (typed_symbol(declaration.symbols[vendor], &letter.to_string()), codes.clone()))
            .collect::<Vec<_>>()
    };
    tables.iter().copied().flatten().flat_map(typed).collect()
}

/// Compiles assertions that each function and constant is as we declare it.
fn agrees(
    name: &str,
    includes: &str,
    flags: &str,
    functions: &[(String, Vec<isize>)],
    constants: &[&[Constant]],
) -> bool {
    let mut source = format!("{includes}\n{PRELUDE}");
    for (symbol, codes) in functions {
        let codes = codes.iter().map(isize::to_string).collect::<Vec<_>>().join(", ");
        // C++ has overloads of these.
        let exact = match symbol.as_str() {
            "cublasGemmEx" => "static_cast<GemmEx>",
            "cublasSetEmulationStrategy" => "static_cast<SetStrategy>",
            _ => "",
        };
        // A name that the header redefines, as it does cuMemAlloc, is not the one to look up.
        source +=
            &format!("static_assert(same(\"{symbol}\", EXPANDED({symbol})) && takes<{codes}>({exact}({symbol})));\n");
    }
    source.extend(
        constants
            .iter()
            .copied()
            .flatten()
            .map(|(expression, value)| format!("static_assert(({expression}) == {value});\n")),
    );
    let folder = build::once(&format!("headers-{name}"), |folder| {
        std::fs::write(format!("{folder}/check.cpp"), source).unwrap()
    });
    let errors = build::shell(&folder, &format!("g++ -std=c++17 -w -fsyntax-only {flags} check.cpp 2>&1 || true"));
    print!("{errors}");
    errors.is_empty()
}

fn streams_functions(vendor: usize, own: &[&[Declaration]]) -> Vec<(String, Vec<isize>)> {
    [
        functions(&[Runtime::DECLARATIONS, Blas::DECLARATIONS], vendor, " "),
        functions(&[Kernels::DECLARATIONS, Batched::DECLARATIONS], vendor, "sdcz"),
        functions(own, 0, " "),
    ]
    .concat()
}

#[test]
#[ignore = "needs tests/setup"]
fn cuda_is_as_nvidia_declares_it() {
    let (includes, flags) = (CUDA_INCLUDES, format!("-I{}", build::cuda("include")));
    let mut ours = streams_functions(
        0,
        &[cuda::Contexts::DECLARATIONS, cuda::Extras::DECLARATIONS, direct::Registry::DECLARATIONS],
    );
    ours.extend(functions(&[cuda::cublasxt::Functions::DECLARATIONS], 0, "sd"));
    ours.extend(functions(&[emulation::Setters::<usize>::DECLARATIONS, emulation::Support::DECLARATIONS], 0, " "));
    assert!(agrees("cuda", includes, &flags, &ours, &[streams::CONSTANTS[0], cuda::CONSTANTS, direct::CONSTANTS]));
    assert!(!agrees("old-name", includes, &flags, &[("cuMemFree".into(), vec![8])], &[]));
    assert!(!agrees("wrong-width", includes, &flags, &[("cuMemFree_v2".into(), vec![4])], &[]));
    exports("libcublas.so.13", ours.iter().filter(|(symbol, _)| symbol.starts_with("cublas")));
}

/// Asserts that one of NVIDIA's real libraries has each function.
fn exports<'a>(library: &str, functions: impl IntoIterator<Item = &'a (String, Vec<isize>)>) {
    let exports = build::shell(".", &format!("nm -D --defined-only {}", build::cuda(&format!("lib/{library}"))));
    for (symbol, _) in functions {
        assert!(exports.contains(&format!(" {symbol}@")), "the real {library} lacks {symbol}");
    }
}

/// The functions of tables that have a column for real types and one for complex types.
fn by_field(tables: &[&[Declaration]]) -> Vec<(String, Vec<isize>)> {
    [functions(tables, 0, "sd"), functions(tables, 1, "cz")].concat()
}

#[test]
#[ignore = "needs tests/setup"]
fn cusolver_is_as_nvidia_declares_it() {
    use cusolver::{Geev, Geqrf, Gesvd, Gesvdp, Getrf, Getrs, Hetrf, Mode, Orgqr, Ormqr, Potrf, Setup, Syevd, Sytrf};
    let plain = [
        Setup::DECLARATIONS,
        Mode::DECLARATIONS,
        Getrf::DECLARATIONS,
        Getrs::DECLARATIONS,
        Potrf::DECLARATIONS,
        Hetrf::DECLARATIONS,
        Geqrf::DECLARATIONS,
        Syevd::DECLARATIONS,
        Gesvd::DECLARATIONS,
        Gesvdp::DECLARATIONS,
        Geev::DECLARATIONS,
    ];
    let legacy = by_field(&[Orgqr::DECLARATIONS, Ormqr::DECLARATIONS]);
    let ours = [
        functions(&plain, 0, " "),
        functions(&[Mode::DECLARATIONS, emulation::Setters::<usize>::DECLARATIONS], 1, " "),
        functions(&[Sytrf::DECLARATIONS], 0, "sdcz"),
        legacy,
    ]
    .concat();
    let flags = format!("-I{}", build::cuda("include"));
    assert!(agrees("cusolver", "#include <cusolverDn.h>", &flags, &ours, &[cusolver::CONSTANTS, emulation::CONSTANTS]));
    exports("libcusolver.so.12", &ours);
}

#[test]
#[ignore = "needs tests/setup"]
fn rocsolver_is_as_amd_declares_it() {
    let ours = [by_field(rocsolver::ROUTINES), functions(&[rocsolver::Workspace::DECLARATIONS], 0, " ")].concat();
    assert!(agrees("rocsolver", "#include <rocsolver/rocsolver.h>", &rocm_flags(), &ours, &[rocsolver::CONSTANTS]));
}

fn rocm_flags() -> String {
    format!("-D__HIP_PLATFORM_AMD__ -I{}", build::dependency("rocm/usr/include"))
}

#[test]
#[ignore = "needs tests/setup"]
fn rocm_is_as_amd_declares_it() {
    let mut ours = streams_functions(1, &[rocm::Extras::DECLARATIONS]);
    ours.extend(functions(&[rocm::Properties::DECLARATIONS], 1, " "));
    // ROCm 6 gave this signature the plain name.
    ours.iter_mut().filter(|(symbol, _)| symbol.ends_with("trmm")).for_each(|(symbol, _)| *symbol += "_outofplace");
    // Two of HIP's names are also templates, which this leaves out.
    let includes =
        "#define __HIP_DISABLE_CPP_FUNCTIONS__\n#include <hip/hip_runtime_api.h>\n#include <rocblas/rocblas.h>";
    assert!(agrees("rocm", includes, &rocm_flags(), &ours, &[streams::CONSTANTS[1], rocm::CONSTANTS]));
}

#[test]
#[ignore = "needs tests/setup"]
fn opencl_and_clblast_are_as_their_headers_declare_them() {
    let gemms = [
        (Gemm::<f32>::DECLARATIONS, "s"),
        (Gemm::<f64>::DECLARATIONS, "d"),
        (Gemm::<Complex32>::DECLARATIONS, "c"),
        (Gemm::<Complex64>::DECLARATIONS, "z"),
    ];
    let ours: Vec<_> = gemms
        .into_iter()
        .chain([(OpenCl::DECLARATIONS, " ")])
        .flat_map(|(table, letter)| functions(&[table], 0, letter))
        .collect();
    build::need("/usr/include/clblast_c.h", "CLBlast's header");
    assert!(agrees("opencl", "#include <clblast_c.h>", "-DCL_TARGET_OPENCL_VERSION=120", &ours, &[opencl::CONSTANTS]));
}

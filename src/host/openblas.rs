//! OpenBLAS's own functions, and the kernels that it has chosen.

use super::{Arguments, Provider};
use crate::sys::dl::Address;
use crate::sys::simd::Simd;
use std::ffi::CStr;

/// The names that its builds give those functions; `*` stands for the rest of the name.
const NAMES: [&str; 5] = ["openblas_*", "openblas_*64_", "openblas_*_64", "scipy_openblas_*", "scipy_openblas_*64_"];

/// Its kernels for x86-64 that stop short of AVX-512. On a processor newer than itself it falls back
/// to Prescott's, a fifth as fast, which a build without the older ones calls Katmai's.
const NARROW_CORES: [(Simd, &str); 3] = [
    (Simd::Sse, "Katmai Prescott Atom Core2 Penryn Dunnington Nehalem Opteron Opteron_SSE3 Barcelona Bobcat Nano"),
    (Simd::Avx, "Sandybridge Bulldozer Piledriver Steamroller Excavator"),
    (Simd::Fma, "Haswell Zen"),
];

/// `openblas_NAME`, however this library spells it.
pub fn function(provider: &Provider, name: &str) -> Option<Address> {
    NAMES.iter().find_map(|pattern| provider.sibling(&pattern.replace('*', name)))
}

/// The instructions of its kernels, if this is OpenBLAS and they may be narrower than the processor's.
pub fn simd(provider: &Provider) -> Option<Simd> {
    // SAFETY: it takes no argument.
    let name = unsafe { Arguments::default().call(function(provider, "get_corename")?) };
    // SAFETY: it returns a string constant of the library.
    let name = (name != 0).then(|| unsafe { CStr::from_ptr(name as *const _) }.to_string_lossy())?;
    // A build for one processor gives its name in capitals.
    let is_among = |cores: &str| cores.split(' ').any(|core| core.eq_ignore_ascii_case(&name));
    NARROW_CORES.into_iter().find(|(_, cores)| is_among(cores)).map(|(simd, _)| simd)
}

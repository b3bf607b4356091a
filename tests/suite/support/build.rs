//! Finding the parts that the tests need, and compiling the small programs and the mocks.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::time::SystemTime;

static BEGAN: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);

/// A part that `tests/setup` installs. Plain `cargo test` must pass without any, so only an ignored test may ask.
pub fn need(path: impl AsRef<Path>, component: &str) -> String {
    let runs_ignored = std::env::args().any(|argument| argument == "--ignored" || argument == "--include-ignored");
    assert!(runs_ignored, "this test needs {component}, so mark it #[ignore = \"needs tests/setup\"]");
    existing(path.as_ref(), component, "run tests/setup")
}

/// A file that cargo builds beside the command.
fn built(name: &str) -> String {
    existing(&Path::new(COMMAND).with_file_name(name), name, "run \"cargo test\" without --test")
}

fn existing(path: &Path, component: &str, remedy: &str) -> String {
    assert!(path.exists(), "{component} is missing ({}); {remedy}", path.display());
    path.display().to_string()
}

pub fn source(name: &str) -> String {
    format!("{}/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub const COMMAND: &str = env!("CARGO_BIN_EXE_offblas");

pub fn library() -> String {
    built("deps/liboffblas.so")
}

pub fn client() -> String {
    built("examples/client")
}

/// Something that `tests/setup` puts in its cache folder.
pub fn dependency(name: &str) -> String {
    let cache = std::env::var("XDG_CACHE_HOME").unwrap_or_else(|_| std::env::var("HOME").unwrap() + "/.cache");
    need(std::env::var("TEST_DEPS").unwrap_or(cache + "/offblas-tests") + "/" + name, name)
}

/// Something that a Debian package puts among the libraries.
pub fn system(name: &str) -> String {
    need(format!("/usr/lib/{}-linux-gnu/{name}", std::env::consts::ARCH), name)
}

/// A folder of NVIDIA's wheels.
pub fn cuda(name: &str) -> String {
    need(offblas::sys::list(dependency("cuda/lib"))[0].join("site-packages/nvidia/cu13").join(name), "NVIDIA's wheels")
}

/// A folder that `make` fills, once for each run of the tests.
pub fn once(name: &str, make: impl FnOnce(&str)) -> String {
    let folder = format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"));
    // nextest runs each test in a process of its own.
    let run = std::env::var("NEXTEST_RUN_ID").unwrap_or_else(|_| format!("{} {:?}", std::process::id(), *BEGAN));
    let (stamp, lock) = (format!("{folder}.run"), std::fs::File::create(format!("{folder}.lock")).unwrap());
    lock.lock().unwrap();
    if std::fs::read_to_string(&stamp).ok().as_ref() != Some(&run) {
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir_all(&folder).unwrap();
        make(&folder);
        std::fs::write(stamp, run).unwrap();
    }
    folder
}

/// Runs a shell command that must succeed, in `folder`, with `$T` naming the tests' folder.
pub fn shell(folder: &str, script: &str) -> String {
    let output =
        Command::new("bash").args(["-ec", script]).current_dir(folder).env("T", source("tests")).output().unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Compiles a file of `tests/programs`.
pub fn program(file: &str, flags: &str) -> String {
    let name: String = format!("{file}{flags}").chars().filter(char::is_ascii_alphanumeric).collect();
    let compiler = if file.ends_with(".f90") { "gfortran" } else { "gcc" };
    once(&name, |folder| _ = shell(folder, &format!("{compiler} -O1 -g $T/programs/{file} -o program {flags}")))
        + "/program"
}

/// `scenarios.c`, on whichever `libblas.so.3` the loader finds.
pub fn scenarios() -> String {
    program("scenarios.c", &format!("{} -lm -pthread", system("blas/libblas.so.3")))
}

/// `plugin.c`, on the reference BLAS of one width.
pub fn plugin(ilp64: bool) -> String {
    let (flags, blas) = if ilp64 { ("-DINT=long", "blas64/libblas64.so.3") } else { ("", "blas/libblas.so.3") };
    program("plugin.c", &format!("-shared -fPIC {flags} {}", system(blas)))
}

/// A folder whose `libblas.so.3` and `liblapack.so.3` hold nothing.
pub fn no_blas() -> String {
    once("no-blas", |folder| {
        _ = shell(
            folder,
            "for x in blas lapack; do gcc -shared -x c /dev/null -o lib$x.so.3 -Wl,-soname,lib$x.so.3; done",
        )
    })
}

const MOCK: &str = "g++ -std=c++17 -O2 -g -Wall -Werror -fPIC -shared -Wl,-rpath,$PWD";

/// The library of `control.h`.
pub fn mock_control() -> String {
    once("control", |folder| _ = shell(folder, "gcc -O2 -Wall -Werror -fPIC -shared $T/mocks/control.c -o control.so"))
        + "/control.so"
}

fn gpu_object() -> String {
    once("gpu", |folder| _ = shell(folder, &format!("{MOCK} -c $T/mocks/gpu.cpp"))) + "/gpu.o " + &mock_control()
}

/// The mocks of NVIDIA's driver and cuBLAS, with a cuBLAS that suits no card in `too-new`. BLIS plays NVBLAS.
pub fn cuda_mock() -> String {
    let compile = format!("{MOCK} -isystem {}", cuda("include"));
    let script = format!(
        "{compile} $T/mocks/cuda.cpp {} -o libcuda.so.1 -Wl,-soname,libcuda.so.1
         {compile} $T/mocks/cublas.cpp libcuda.so.1 -o libcublas.so.13
         ln -s {} libnvblas.so.13
         mkdir too-new; {compile} -DTOO_NEW $T/mocks/cublas.cpp libcuda.so.1 -o too-new/libcublas.so.13",
        gpu_object(),
        system("libblis.so.4")
    );
    once("cuda", |folder| _ = shell(folder, &script))
}

/// What links a solver's mock with a LAPACK and a BLAS that nothing else can see or replace.
fn private_lapack() -> String {
    format!("-Wl,--exclude-libs,ALL,-z,defs {} {} -lgfortran", system("liblapack_pic.a"), system("blas/libblas.a"))
}

/// A folder with the mock of cuBLAS, and beside it that of cuSOLVER.
pub fn cusolver_mock() -> String {
    let script = format!(
        "cp -P {cuda}/libcublas.so.13 {cuda}/libnvblas.so.13 .
         {MOCK} -O1 -isystem {} $T/mocks/cusolver.cpp {cuda}/libcuda.so.1 {} \
             -Wl,--wrap=dgemm_,--wrap=zgemm_ -o libcusolver.so.12",
        cuda("include"),
        private_lapack(),
        cuda = cuda_mock(),
    );
    once("cusolver", |folder| _ = shell(folder, &script))
}

fn rocm_compiler(version: u32) -> String {
    format!(
        "{MOCK} -D__HIP_PLATFORM_AMD__ -DROCM{version} -DROCBLAS_NO_DEPRECATED_WARNINGS -isystem {}",
        dependency("rocm/usr/include")
    )
}

/// A ROCm 6 with the mock of rocBLAS, and beside it that of rocSOLVER.
pub fn rocsolver_mock() -> String {
    let script = format!(
        "mkdir lib; cd lib; cp {rocm}/lib/librocblas.so.4 .
         {} -O1 $T/mocks/rocsolver.cpp -Wl,--no-as-needed,-rpath,{rocm}/lib librocblas.so.4 \
             {rocm}/lib/libamdhip64.so.6 {} -o librocsolver.so.0",
        rocm_compiler(6),
        private_lapack(),
        rocm = rocm_mock(6),
    );
    once("rocsolver", |folder| _ = shell(folder, &script))
}

/// The mocks of HIP and rocBLAS, laid out as ROCm 5 or 6 is.
pub fn rocm_mock(version: u32) -> String {
    let compile = rocm_compiler(version);
    let (hip, rocblas) = (format!("libamdhip64.so.{version}"), format!("librocblas.so.{}", version - 2));
    let script = format!(
        "mkdir lib; cd lib
         {compile} $T/mocks/hip.cpp {} -o {hip} -Wl,-soname,{hip}
         {compile} $T/mocks/rocblas.cpp {hip} -o {rocblas} -Wl,-soname,{rocblas}",
        gpu_object()
    );
    once(&format!("rocm{version}"), |folder| _ = shell(folder, &script))
}

/// A cache folder that holds both oneMKL bridges.
pub fn solver_bridges() -> String {
    dependency("oneapi/lib/libmkl_sycl_lapack.so.6");
    let script = format!("XDG_CACHE_HOME=$PWD {COMMAND} setup oneapi --root {}", dependency("oneapi"));
    once("bridges", |folder| _ = shell(folder, &format!("{script}; ls offblas/oneapi-lapack-*")))
}

/// A oneAPI whose oneMKL has no LAPACK for devices.
pub fn oneapi_without_lapack() -> String {
    let root = dependency("oneapi");
    let script = format!("ln -s {root}/include .; mkdir lib; ln -s {root}/lib/* lib; rm lib/libmkl_sycl_lapack*");
    once("oneapi-blas", |folder| _ = shell(folder, &script))
}

/// A cache folder that holds only the oneMKL bridge for BLAS, with `extra` linked into it.
pub fn bridge(extra: Option<&str>) -> String {
    let script = match extra {
        None => format!("mkdir offblas; cp {}/offblas/oneapi-bridge-* offblas", solver_bridges()),
        Some(file) => format!(
            "CXXFLAGS=$T/mocks/{file} XDG_CACHE_HOME=$PWD {COMMAND} setup oneapi --root {}",
            oneapi_without_lapack()
        ),
    };
    once(&format!("bridge-{}", extra.unwrap_or("plain")), |folder| _ = shell(folder, &script))
}

/// A prefix that `offblas install` has filled.
pub fn installed() -> String {
    once("prefix", |folder| _ = shell(folder, &format!("{COMMAND} install --prefix .")))
}

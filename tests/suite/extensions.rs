//! Batches, gemmt, gemm3m and LAPACKE: programs that find them by name, held against real libraries.

use crate::support::build::{self, dependency, shell, system};
use crate::support::run::{Ended, Run, Target, on_each};
use offblas::routine::{Elem, Entry, LapackKind};

/// A library behind ours, with the width and spellings that a program calls it by.
struct Library {
    files: String,
    /// The bytes of an integer, and the two spellings of `extensions.c`.
    blas: &'static str,
    /// The same for `lapacke.c`.
    lapacke: &'static str,
}

impl Library {
    fn plain(files: String) -> Self {
        Self { files, blas: "4 %s_ cblas_%s", lapacke: "4 LAPACKE_%s LAPACKE_%s_work" }
    }

    fn mkl() -> Self {
        Self::plain(dependency("oneapi/lib/libmkl_rt.so.3"))
    }

    fn mkl_64() -> Self {
        Self { blas: "8 %s_64 cblas_%s_64", lapacke: "8 LAPACKE_%s_64 LAPACKE_%s_work_64", ..Self::mkl() }
    }

    /// The reference BLAS and LAPACK 3.11, which have none of these names.
    fn reference() -> Self {
        Self::plain(format!("{}:{}", system("blas/libblas.so.3"), system("lapack/liblapack.so.3")))
    }

    fn reference_lapacke() -> Self {
        Self::plain(format!("{}:{}", Self::reference().files, system("liblapacke.so.3")))
    }

    fn numpy() -> Self {
        let files = shell(&dependency("python"), "ls $PWD/lib/*/site-packages/numpy.libs/libscipy_openblas64_*");
        let (blas, lapacke) = ("8 scipy_%s_64_ scipy_cblas_%s64_", "8 scipy_LAPACKE_%s64_ scipy_LAPACKE_%s_work64_");
        Self { files: files.trim().into(), blas, lapacke }
    }

    fn run(&self, file: &str, arguments: String) -> Run {
        let run = Run::new(&build::program(file, "-lm -rdynamic"), &arguments).env("MKL_THREADING_LAYER", "sequential");
        run.env("LD_PRELOAD", format!("{}:{}", build::library(), self.files))
    }

    fn blas(&self, arguments: &str) -> Run {
        self.run("extensions.c", format!("{} {arguments}", self.blas))
    }

    fn lapacke(&self, arguments: &str) -> Run {
        self.run("lapacke.c", format!("{} {arguments}", self.lapacke)).env("OFFBLAS_PANEL", 8)
    }

    /// What a run prints without offblas.
    fn alone(&self, run: Run) -> String {
        run.env("LD_PRELOAD", &self.files).exits(0).stdout
    }
}

/// Runs `extensions.c`, which must print what it does on MKL alone.
#[track_caller]
fn agreeing(library: &Library, arguments: &str, configure: impl Fn(Run) -> Run) -> Ended {
    let (mkl, ended) = (Library::mkl(), configure(library.blas(arguments)).exits(0));
    assert_eq!(ended.stdout, mkl.alone(mkl.blas(arguments)), "{ended}");
    ended
}

fn in_four_types(names: &[&str]) -> Vec<String> {
    names.iter().flat_map(|name| Elem::STANDARD.map(|elem| format!("{}{name}", elem.prefix()))).collect()
}

/// Makes 6 calls of each extension, and gives the counts of each name that the report should have.
fn counts_of_all(library: &Library, configure: impl Fn(Run) -> Run) -> Vec<[u64; 3]> {
    let mut names = in_four_types(&["gemm_batch", "gemm_batch_strided", "gemmt"]);
    names.extend(["cgemm3m", "zgemm3m"].map(String::from));
    let ended = agreeing(library, &format!("6 24 9 {}", names.join(" ")), configure);
    assert!(ended.stderr.is_empty() && ended.routines().len() == names.len(), "{}\n{ended}", ended.report());
    names.iter().map(|name| ended.counts(&name.replace("gemmt", "gemmtr"))).collect()
}

on_each!(random_calls_agree_with_mkl: Cuda Rocm6 Oneapi Opencl);
fn random_calls_agree_with_mkl(target: Target) {
    assert_eq!(counts_of_all(&Library::mkl(), |run| run.on(target)), [[0, 6, 0]; 14]);
}

#[test]
#[ignore = "needs tests/setup"]
fn each_call_counts_once_in_every_library_whether_or_not_that_has_the_name() {
    let blis = Library::plain(system("blis-serial/libblas.so.3"));
    for library in [Library::mkl(), Library::mkl_64(), Library::numpy(), blis, Library::reference()] {
        assert_eq!(counts_of_all(&library, |run| run.on(Target::Cuda)), [[0, 6, 0]; 14], "{}", library.files);
        // The stub passes these on by itself, and the program's MKL comes back by other names.
        let ended = library.blas("6 5 3 dgemm_batch_strided dgemmtr dgemmt zgemm3m").ok();
        assert_eq!([ended.counts(""), ended.counts("dgemmtr")], [[24, 0, 0], [12, 0, 0]], "{}", library.files);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn what_a_blas_lacks_is_computed_from_its_gemm() {
    let reference = Library::reference();
    assert_eq!(counts_of_all(&reference, |run| run), [[6, 0, 0]; 14]);
    assert_eq!(counts_of_all(&Library::plain(String::new()), |run| run), [[6, 0, 0]; 14]);
    let ended = agreeing(&reference, "12 150 1 dgemmtr zgemmt", |run| run);
    assert_eq!(ended.report()["host_blas"][0], system("blas/libblas.so.3"));
}

#[test]
#[ignore = "needs tests/setup"]
fn gemmt_is_cut_into_tiles_and_a_batch_too_large_for_staging_goes_one_by_one() {
    let tiled = |run: Run| run.on(Target::Cuda).env("OFFBLAS_TILE", 24);
    let ended = agreeing(&Library::reference(), "12 90 3 dgemmtr zgemmtr dgemm_batch", tiled);
    assert_eq!([ended.counts("")[0], ended.counts("")[1], ended.stat("batches")], [0, 36, 0]);
}

/// Batches of many loads, since the device has little memory.
fn in_many_loads(run: Run) -> Run {
    run.on(Target::Cuda).env("OFFBLAS_MEMORY", "4M")
}

const LONG_BATCHES: &str = "6 40 300 dgemm_batch dgemm_batch_strided";

#[test]
#[ignore = "needs tests/setup"]
fn members_share_kernels_and_a_shared_input_goes_up_once_with_room_to_spare() {
    let ended = agreeing(&Library::reference(), LONG_BATCHES, in_many_loads);
    assert!(ended.counts("") == [0, 12, 0] && (30..300).contains(&ended.stat("batches")), "{}", ended.stat("batches"));

    let program = build::program("shared_input.c", "");
    let ended = in_many_loads(Run::new(&program, "")).env("MOCK_OVER_READS", 1).ok().offloaded("dgemm_batch_strided");
    let matrix_bytes = 32 * 32 * 8;
    assert_eq!(ended.report()["routines"]["dgemm_batch_strided"]["upload_bytes"], (1 + 500) * matrix_bytes);
}

#[test]
#[ignore = "needs tests/setup"]
fn after_a_fault_the_cpu_finishes_exactly_the_members_that_were_not_committed() {
    for library in [Library::reference(), Library::mkl()] {
        let faults = "MOCK_HONEST_KERNELS=4 MOCK_FAULT_RATE=25";
        let ended = agreeing(&library, LONG_BATCHES, |run| in_many_loads(run).envs(faults));
        assert!(ended.counts("")[2] > 2, "{}", ended.report());
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_wrong_batched_kernel_is_caught_by_its_first_use_or_by_verification() {
    let corrupt = |settings: &'static str| move |run| in_many_loads(run).env("MOCK_CORRUPT", "d").envs(settings);
    let reference = Library::reference();
    // gemm's own check takes the first two kernels.
    let ended = agreeing(&reference, "1 9 3 dgemm_batch", corrupt("MOCK_HONEST_KERNELS=2 OFFBLAS_VERIFY=1"));
    ended.says(&["batched dgemm", "one by one"]);
    let ended = agreeing(&reference, LONG_BATCHES, corrupt("MOCK_HONEST_KERNELS=9 OFFBLAS_VERIFY=1"));
    assert!(ended.says(&["wrong result for dgemm_batch"]).counts("")[2] > 8);
    let ended = agreeing(&reference, LONG_BATCHES, |run| in_many_loads(run).env("OFFBLAS_VERIFY", 1));
    assert_eq!(ended.counts(""), [0, 12, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn outputs_that_overlap_stay_on_the_cpu() {
    let run = || Library::reference().blas("3 9 4 dgemm_batch:overlap zgemm_batch_strided:overlap");
    let ended = run().on(Target::Cuda).ok();
    assert_eq!(ended.stdout, run().ok().stdout);
    for routine in ["dgemm_batch", "zgemm_batch_strided"] {
        assert_eq!(ended.report()["routines"][routine]["reasons"]["overlap"], 3);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_bad_argument_reaches_the_programs_handler() {
    let arguments = "1 9 4 dgemm_batch:bad dgemm_batch_strided:bad dgemmt:bad zgemm3m:bad";
    let ended = Library::reference().blas(arguments).on(Target::Cuda).ok();
    let positions: Vec<_> =
        ended.stdout.lines().filter_map(|line| line.strip_prefix("the handler has argument ")).collect();
    assert_eq!((positions, ended.counts("")), (vec!["13", "15", "13", "13"], [4, 0, 0]));
    agreeing(&Library::mkl(), arguments, |run| run.on(Target::Cuda));
}

#[test]
#[ignore = "needs tests/setup"]
fn thresholds_are_held_against_all_outputs_of_a_batch_together() {
    let counts = |settings: &str| {
        let run = Run::new(&build::program("shared_input.c", ""), "").on(Target::Cuda);
        run.env("OFFBLAS_MODE", "threshold").envs(settings).ok().counts("dgemm_batch_strided")
    };
    assert_eq!(counts("OFFBLAS_DGEMM_THRESH=512000"), [0, 1, 0]);
    assert_eq!(counts("OFFBLAS_DGEMM_THRESH=1 OFFBLAS_DGEMM_BATCH_STRIDED_THRESH=512001"), [1, 0, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn in_auto_a_small_batch_is_right_and_counts_once_whether_or_not_its_library_has_the_name() {
    for library in [Library::mkl(), Library::mkl_64(), Library::reference()] {
        let ended = agreeing(&library, "6 5 3 dgemm_batch cgemm_batch_strided", |run| run.env("OFFBLAS_MODE", "auto"));
        assert_eq!(["dgemm_batch", "cgemm_batch_strided"].map(|routine| ended.counts(routine)), [[6, 0, 0]; 2]);
    }
}

#[test]
fn auto_leaves_a_batch_to_a_cpu_that_is_faster() {
    let route = |order: usize| {
        let question = format!("explain dgemm_batch {order} {order} {order} --gpu H200 --host-gflops 200 --json");
        Run::command(&question).ok().json()["route"].clone()
    };
    assert_eq!([route(8), route(512)], ["host", "device"]);
}

/// Runs `lapacke.c`, whose codes must be those of `oracle` alone, and whose sums must be near.
#[track_caller]
fn lapacke_agreeing(library: &Library, oracle: &Library, arguments: &str, configure: impl Fn(Run) -> Run) -> Ended {
    let (ended, expected) = (configure(library.lapacke(arguments)).exits(0), oracle.alone(oracle.lapacke(arguments)));
    let calls =
        |text: &str| -> Vec<String> { text.lines().filter_map(|line| Some(line.strip_prefix("= ")?.into())).collect() };
    let (got, expected) = (calls(&ended.stdout), calls(&expected));
    assert!(!got.is_empty() && got.len() == expected.len(), "{ended}");
    let differs = |(got, expected): &(&String, &String)| {
        let tolerance = if got.starts_with(['s', 'c']) { 1e-3 } else { 1e-9 };
        let numbers = |line: &str| -> Vec<f64> { line.split(' ').skip(1).map(|word| word.parse().unwrap()).collect() };
        !numbers(got)
            .iter()
            .zip(numbers(expected))
            .all(|(got, expected)| (got - expected).abs() <= tolerance * expected.abs())
    };
    let different: Vec<_> = got.iter().zip(&expected).filter(differs).collect();
    assert!(different.is_empty(), "{}: {different:#?}", library.files);
    ended
}

/// Asserts that each routine of some types has these counts.
#[track_caller]
fn assert_each_lapack_routine(ended: &Ended, types: &str, expected: [u64; 3]) {
    // LAPACKE has none of LINPACK's routines.
    let is_wanted = |entry: &Entry| matches!(entry, Entry::Lapack(elem, kind) if types.contains(elem.prefix()) && ![LapackKind::Qrdc2, LapackKind::Qrls].contains(kind));
    for lapack_routine in Entry::all().filter(is_wanted).map(|entry| entry.to_string()) {
        // A LAPACK that is asked for a workspace may ask its own routines in turn.
        let (tally, [host, device, recovered]) =
            (&ended.report()["routines"][&lapack_routine], ended.counts(&lapack_routine));
        assert_eq!(
            [host - tally["reasons"]["query"].as_u64().unwrap_or(0), device, recovered],
            expected,
            "{lapack_routine}: {tally}"
        );
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn every_lapacke_form_is_offloaded_in_both_layouts() {
    let oracle = Library::reference_lapacke();
    for (library, types) in
        [(Library::mkl(), "sdcz"), (Library::mkl_64(), "dc"), (Library::numpy(), "sz"), (Library::reference(), "dz")]
    {
        let ended = lapacke_agreeing(&library, &oracle, &format!("{types} none"), |run| run.on_solver(Target::Cuda));
        assert_each_lapack_routine(&ended, types, [0, 4, 0]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn lapackes_factorisations_go_by_the_recursion_where_there_is_no_solver() {
    for library in [Library::mkl(), Library::reference_lapacke(), Library::reference()] {
        let arguments = "dz none getrf gesv potrf posv";
        let ended = lapacke_agreeing(&library, &Library::mkl(), arguments, |run| run.on(Target::Cuda));
        assert_eq!(["dgetrf", "zgesv", "zpotrf", "dposv"].map(|routine| ended.counts(routine)), [[0, 4, 0]; 4]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_lapacke_call_that_stays_is_untouched_and_counts_once() {
    // None of these calls another of them.
    let arguments = "dz none potrf getrs trtri syevd gesdd";
    for library in [Library::mkl(), Library::mkl_64(), Library::numpy(), Library::reference_lapacke()] {
        for settings in ["OFFBLAS_MODE=never", "OFFBLAS_MODE=always OFFBLAS_PANEL=99"] {
            let ended = library.lapacke(arguments).envs(settings).exits(0);
            assert_eq!(ended.stdout, library.alone(library.lapacke(arguments)));
            let counts = ["dpotrf", "zgetrs", "dtrtri", "zheevd", "dgesdd"].map(|routine| ended.counts(routine));
            assert_eq!(counts, [[4, 0, 0]; 5], "{} {settings}", library.files);
        }
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_program_without_lapacke_gets_it_from_its_lapack_or_from_us() {
    let oracle = Library::reference_lapacke();
    lapacke_agreeing(&Library::reference(), &oracle, "sdcz none", |run| run);
    lapacke_agreeing(&Library::plain(String::new()), &oracle, "dc none gesv potrf", |run| run);
}

#[test]
#[ignore = "needs tests/setup"]
fn lapackes_codes_hold_for_nan_bad_arguments_and_singular_matrices() {
    let (mkl, reference, oracle) = (Library::mkl(), Library::reference(), Library::reference_lapacke());
    for arguments in ["dz ld", "d zero getrf potrf trtrs", "dz nan getrs potrs trtrs ormqr"] {
        for (library, oracle) in [(&mkl, &mkl), (&oracle, &oracle), (&reference, &oracle)] {
            lapacke_agreeing(library, oracle, arguments, |run| run.on_solver(Target::Cuda));
        }
    }
    for library in [&mkl, &reference] {
        let code = |check: u8| {
            let ended = library.lapacke("d nan getrf").on(Target::Cuda).env("LAPACKE_NANCHECK", check).exits(0);
            ended.stdout.split(' ').nth(3).unwrap().to_string()
        };
        assert_eq!([code(1), code(0)], ["-4", "0"]);
    }
}

//! The benchmarks that `docs/contributing/benchmarks.md` lists: `cargo bench -- NAME...`.
//! Each figure is a ratio to a peer in the same run. They use what `tests/setup` installs.

mod advice;
mod auto;
mod batch;
mod cpu;
mod engine;
mod fixed;
mod h200;
mod keep;
mod lapack;
mod published;
mod regret;
mod rtx;
mod support;

const BENCHMARKS: [(&str, fn()); 21] = [
    ("forwarding", cpu::forwarding),
    ("preload", cpu::preload),
    ("builtin", cpu::builtin),
    ("packing", cpu::packing),
    ("engine", engine::against_mkl),
    ("auto", auto::main),
    ("h200-auto", h200::auto),
    ("h200-explain", h200::explain),
    ("h200-engine", h200::engine),
    ("h200-isolation", h200::isolation),
    ("h200-lapack", lapack::simulated),
    ("rtx-5080", rtx::main),
    ("lapack", lapack::measured),
    ("lm", lapack::linear_model),
    ("jobs", lapack::ordinary_jobs),
    ("fixed", fixed::against_learning),
    ("main-job", fixed::main_job),
    ("keep", keep::run),
    ("batch", batch::run),
    ("advice", advice::run),
    ("regret-measured", regret::measured),
];

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["published", folder] => published::main(folder.as_ref()),
        ["child", "forwarding", library, calls] => cpu::forward(library, calls.parse().unwrap()),
        ["child", "engine"] => engine::child(),
        ["child", "loop", routine, n, k, count] => {
            auto::child(routine, [n, k, count].map(|word| word.parse().unwrap()))
        }
        ["child", "regret"] => regret::child(),
        ref names => {
            let known = BENCHMARKS.map(|(name, _)| name);
            assert!(
                names.iter().all(|name| known.contains(name)),
                "the benchmarks are {known:?} and \"published FOLDER\""
            );
            for (name, run) in BENCHMARKS.into_iter().filter(|(name, _)| names.is_empty() || names.contains(name)) {
                println!("\n## {name}");
                run();
            }
        }
    }
}

//! The `offblas` command.

use crate::support::build::{self, system};
use crate::support::run::{Run, Target};
use std::os::unix::process::ExitStatusExt;

fn run(options: &str, script: &str) -> Run {
    Run::command(&format!("run {options} -- sh -c")).arg(script).env("S", build::scenarios()).path(&system("blas"))
}

#[test]
#[ignore = "needs tests/setup"]
fn run_keeps_the_status_the_streams_and_other_preloads() {
    let ended = run("--quiet", "cat; echo $LD_PRELOAD $OFFBLAS_MODE; exit 42")
        .file("stdin", "typed\n")
        .env("LD_PRELOAD", "libm.so.6")
        .exits(42);
    assert!(
        ended.stdout.starts_with("typed\n/")
            && ended.stdout.ends_with("liboffblas.so:libm.so.6 auto\n")
            && ended.stderr.is_empty(),
        "{ended}"
    );
    assert_eq!(run("-q", "echo $OFFBLAS_MODE.").env("BLIS_OFFLOAD", "never").ok().stdout, ".\n");
    assert_eq!(run("-q", "kill -USR1 $$").end().status.signal(), Some(libc::SIGUSR1));
    Run::command("run no-such-program").exits(127).says(&["no-such-program"]);
}

#[test]
fn run_passes_each_signal_on_once_whether_it_was_sent_to_the_job_or_to_the_command() {
    // Real-time signals queue up, so a second delivery cannot hide behind the first.
    for signal in [libc::SIGTERM, libc::SIGXFSZ, libc::SIGWINCH, libc::SIGRTMIN(), libc::SIGRTMAX()] {
        for is_for_the_job in [true, false] {
            let run = Run::command(&format!("run -q {} {signal}", build::program("count_signal.c", "")));
            let mut child = run.spawn();
            let (pid, children) = (child.id() as i32, format!("/proc/{0}/task/{0}/children", child.id()));
            let has_witness = || std::fs::read_to_string(&children).unwrap().split_whitespace().count() == 2;
            while !(run.read("ready").is_some() && has_witness()) && child.try_wait().unwrap().is_none() {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            // SAFETY: the process is our child and leads its group, and has not been waited for.
            unsafe { libc::kill(if is_for_the_job { -pid } else { pid }, signal) };
            assert!(child.wait().unwrap().success());
            assert_eq!(run.read("stdout").unwrap(), "1\n", "signal {signal}, for the job: {is_for_the_job}");
        }
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn run_sums_up_all_its_processes() {
    let ended =
        run("--mode always --backend cuda --report report.json", "$S product:50; cd /; $S repeat:50:2 alpha_zero")
            .with(Target::Cuda)
            .unset("MOCK_LOG")
            .exits(0);
    assert_eq!((ended.counts("dgemm"), ended.stderr.matches("offblas:").count()), ([1, 3, 0], 1));
    ended.says(&["Mock GPU (cuda), 2 processes"]);
}

#[test]
fn run_says_why_it_may_have_seen_nothing() {
    let script = "echo 'int main() {}' > main.c; gcc -static main.c -o static; gcc main.c -o julia; cp julia plain; cp julia setuid; chmod u+s setuid";
    let folder = build::once("unseen", |folder| _ = build::shell(folder, script));
    for (program, cause) in [
        ("static", "is statically linked"),
        ("julia", "lbt_set_forward"),
        ("setuid", "set-uid"),
        ("plain", "by handle"),
    ] {
        Run::command(&format!("run {folder}/{program}")).exits(0).says(&["no level-3 BLAS call", cause]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn the_two_built_files_are_enough_wherever_they_are() {
    let script = format!("mkdir 'a b'; cp {} {} 'a b'", build::COMMAND, build::library());
    let folder = build::once("two-files", |folder| _ = build::shell(folder, &script));
    let command = |arguments| Run::bare(&format!("{folder}/a b/offblas"), arguments);
    assert_eq!(command("path").ok().stdout, format!("{folder}/a b/liboffblas.so\n"));
    assert!(command("selftest").ok().stdout.contains("32 routines right"));
    let ended = command("bench --json --backend cuda --types d,c --up-to 256 --svg plot.svg")
        .with(Target::Cuda)
        .env("MOCK_NAME", "<b>&")
        .ok();
    let (cases, plot) = (&ended.json()["cases"], ended.run.read("plot.svg").unwrap());
    let routes = ["cpu", "offblas", "copy_compute_copy", "kernel", "nvblas", "cublasxt"];
    assert!(
        cases.as_array().unwrap().len() >= 6
            && routes.iter().all(|route| cases[0][format!("{route}_gflops")].as_f64() > Some(0.0)),
        "{cases}"
    );
    assert!(plot.matches("crossover").count() == 2 && plot.contains("&lt;b&gt;&amp;"), "{plot}");
}

#[test]
#[ignore = "needs tests/setup"]
fn demo_shows_where_each_call_went() {
    let went = |run: Run| {
        run.ok().json()["calls"]
            .as_array()
            .unwrap()
            .iter()
            .map(|call| &call["went"].as_str().unwrap()[..1])
            .collect::<String>()
    };
    assert_eq!(
        [went(Run::command("demo --json")), went(Run::command("demo --json --backend oneapi").with(Target::Oneapi))],
        ["hhhhhhh", "hhddddd"]
    );
}

#[test]
fn the_installed_completions_complete_commands_and_flags() {
    let complete = |words: &str| {
        let script = format!(
            ". {}/share/bash-completion/completions/offblas; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _offblas offblas ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}",
            build::installed()
        );
        Run::bare("bash", "-c").arg(&script).ok().stdout
    };
    assert_eq!([complete("offblas adv"), complete("offblas advise --ht")], ["advise\n", "--html\n"]);
    assert!(Run::command("completions ZSH").ok().stdout.starts_with("#compdef offblas"));
    Run::command("completions csh").exits(2).says(&["bash", "fish"]);
}

#[test]
fn every_command_has_help_and_wrong_usage_exits_with_2() {
    for command in "run demo path doctor setup explain tune advise bench selftest install completions".split(' ') {
        assert!(Run::command(&format!("{command} --help")).ok().stdout.contains("Usage:"));
        Run::command(&format!("{command} --no-such-flag")).exits(2);
    }
    for (arguments, cause) in [
        ("run --mode fast true", "threshold"),
        ("explain ddot 1 1 1", "dgemm"),
        ("explain dgemm 1 1 1 --link-gbs 0", "above 0"),
    ] {
        Run::command(arguments).exits(2).says(&[cause]);
    }
    Run::command("setup oneapi --root /usr").exits(1).says(&["/usr has no oneapi/mkl/blas.hpp", "pip install"]);
}

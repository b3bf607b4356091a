//! The `offblas` command.

mod advise;
mod bench;
mod chart;
mod demo;
mod doctor;
mod explain;
mod install;
mod library;
mod matrices;
mod measure;
mod preload;
mod run;
mod selftest;
mod setup;
mod tune;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// How a command ends: with a status, or with a message for stderr.
type Outcome = Result<ExitCode, Box<dyn std::error::Error>>;

/// Sends the large matrix products of unchanged programs to the GPU.
#[derive(Parser)]
#[command(version, after_help = "Settings are environment variables; \"offblas doctor\" shows those in force.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program under the library, and summarise its BLAS calls
    Run(run::Options),
    /// Run a small BLAS client under the library, and show where each call went
    Demo(preload::ClientOptions),
    /// Print the library's path, for LD_PRELOAD
    Path(Output),
    /// Show what was found, what was not, and how to mend it
    Doctor(Output),
    /// Build what a back end needs
    #[command(subcommand)]
    Setup(setup::Target),
    /// Give the route of one call, and why
    Explain(explain::Options),
    /// Measure this machine, store its profile, and print the thresholds that it implies
    Tune(measure::Options),
    /// Predict from a run's report what each GPU would save
    Advise(advise::Options),
    /// Compare the CPU with the device, by type and shape
    Bench(bench::Options),
    /// Check every routine on this machine's device
    Selftest(preload::ClientOptions),
    /// Lay out the libraries, the header and a pkg-config file
    Install(install::Options),
    /// Print the script that completes this command in a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(clap::Args, Clone, Copy)]
struct Output {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Output {
    /// Prints `value`, or `text`. A reader that has gone away is no error.
    fn print(self, value: &impl serde::Serialize, text: impl std::fmt::Display) -> Outcome {
        use std::io::Write;
        let text = if self.json { serde_json::to_string_pretty(value)? } else { text.to_string() };
        match writeln!(std::io::stdout(), "{}", text.trim_end()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}

fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut <Cli as clap::CommandFactory>::command(), "offblas", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// Writes a file that the user has asked for.
fn write_file(path: &std::path::Path, contents: impl AsRef<[u8]>, mode: u32) -> Result<(), String> {
    let written = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    written
        .and_then(|()| offblas::sys::replace_file(path, contents.as_ref(), mode))
        .map_err(|error| format!("cannot write {}: {error}", path.display()))
}

fn main() -> ExitCode {
    offblas::device::rocm::serve_trial(&std::env::args_os().skip(1).collect::<Vec<_>>());
    let outcome = match Cli::parse().command {
        Command::Run(options) => run::main(options),
        Command::Demo(options) => demo::main(options),
        Command::Path(output) => library::find()
            .map_err(Into::into)
            .and_then(|path| output.print(&serde_json::json!({ "path": path }), path.display())),
        Command::Doctor(output) => doctor::main(output),
        Command::Setup(target) => setup::main(target),
        Command::Explain(options) => explain::main(options),
        Command::Tune(options) => tune::main(options),
        Command::Advise(options) => advise::main(options),
        Command::Bench(options) => bench::main(options),
        Command::Selftest(options) => selftest::main(options),
        Command::Install(options) => install::main(options),
        Command::Completions { shell, output } => {
            let script = completions(shell);
            output.print(&serde_json::json!({ "script": script }), &script)
        }
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("offblas: {error}");
        ExitCode::FAILURE
    })
}

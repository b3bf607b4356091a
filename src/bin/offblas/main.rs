//! The `offblas` command.

mod bench;
mod demo;
mod doctor;
mod explain;
mod install;
mod library;
mod matrices;
mod measure;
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
    Demo(library::ClientOptions),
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
    /// Compare the CPU with the device, by type and shape
    Bench(bench::Options),
    /// Check every routine on this machine's device
    Selftest(library::ClientOptions),
    /// Lay out the libraries, the header and a pkg-config file
    Install(install::Options),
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

fn main() -> ExitCode {
    offblas::device::streams::probe::serve(&std::env::args_os().skip(1).collect::<Vec<_>>());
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
        Command::Bench(options) => bench::main(options),
        Command::Selftest(options) => selftest::main(options),
        Command::Install(options) => install::main(options),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("offblas: {error}");
        ExitCode::FAILURE
    })
}

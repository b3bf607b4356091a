//! The `offblas` command: a module for each subcommand, and a few that they share.
//!
//! It reaches the library only through `offblas::facade`.

mod advise;
mod bench;
mod chart;
mod client;
mod completions;
mod demo;
mod doctor;
mod explain;
mod gpus;
mod install;
mod library;
mod measure;
mod modulefile;
mod output;
mod preload;
mod run;
mod selftest;
mod setup;
mod table;
mod tune;

use clap::{Parser, Subcommand};
use offblas::facade;
use output::Output;
use std::process::ExitCode;

/// A message for stderr.
type Error = Box<dyn std::error::Error>;
/// How a command ends: with a status, or with a message.
type Outcome = Result<ExitCode, Error>;

/// Sends the large matrix products of unchanged programs to the GPU.
#[derive(Parser)]
#[command(version, after_help = "Settings are variables or lines of a file; \"offblas doctor\" shows them.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program under the library, and summarise its BLAS calls
    Run(run::Options),
    /// Run a small BLAS client under the library, and show where each call went
    Demo(client::Options),
    /// Print the library's path, for LD_PRELOAD
    Path(Output),
    /// Show what was found, what was not, and how to mend it
    Doctor(doctor::Options),
    /// Build what a back end needs
    #[command(subcommand)]
    Setup(setup::Target),
    /// Give the route of one call, and why
    Explain(explain::Options),
    /// Measure this machine, store its profile, and print the thresholds that it implies
    Tune(measure::Options),
    /// Predict from a run's report what each GPU would save
    Advise(advise::Options),
    /// List the GPUs whose rates are known
    Gpus(gpus::Options),
    /// Compare the CPU with the device, by type and shape
    Bench(bench::Options),
    /// Check every routine on this machine's device
    Selftest(client::Options),
    /// Lay out the libraries, the header, a pkg-config file and module files
    Install(install::Options),
    /// Print the script that completes this command in a shell
    Completions(completions::Options),
}

/// Ends the command as for any other wrong argument.
fn refuse(message: impl std::fmt::Display) -> ! {
    clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{message}\n")).exit()
}

fn print_path(output: Output) -> Outcome {
    let path = library::find()?;
    output.print(&serde_json::json!({ "path": path }), path.display())
}

fn main() -> ExitCode {
    run::witness::serve_if_asked();
    facade::be_a_device_process_if_asked(&std::env::args_os().skip(1).collect::<Vec<_>>());
    let outcome = match Cli::parse().command {
        Command::Run(options) => run::main(options),
        Command::Demo(options) => demo::main(options),
        Command::Path(output) => print_path(output),
        Command::Doctor(options) => doctor::main(options),
        Command::Setup(target) => setup::main(target),
        Command::Explain(options) => explain::main(options),
        Command::Tune(options) => tune::main(options),
        Command::Advise(options) => advise::main(options),
        Command::Gpus(options) => gpus::main(options),
        Command::Bench(options) => bench::main(options),
        Command::Selftest(options) => selftest::main(options),
        Command::Install(options) => install::main(options),
        Command::Completions(options) => completions::main(options),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("offblas: {error}");
        ExitCode::FAILURE
    })
}

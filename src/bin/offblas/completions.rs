//! `offblas completions`.

use crate::{Cli, Outcome, Output};
use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Options {
    #[arg(ignore_case = true)]
    shell: Shell,
    #[command(flatten)]
    output: Output,
}

pub fn script(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "offblas", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

pub fn main(options: Options) -> Outcome {
    let script = script(options.shell);
    options.output.print(&serde_json::json!({ "script": script }), &script)
}

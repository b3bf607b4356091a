//! What a command prints, and the files that it writes.

use crate::Outcome;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use offblas::facade;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args, Clone, Copy)]
pub struct Output {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Output {
    pub fn is_json(self) -> bool {
        self.json
    }

    /// Prints `value`, or `text`. A reader that has gone away is no error.
    pub fn print(self, value: &impl serde::Serialize, text: impl std::fmt::Display) -> Outcome {
        let text = if self.json { serde_json::to_string_pretty(value)? } else { text.to_string() };
        match writeln!(std::io::stdout(), "{}", text.trim_end()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            Ok(()) | Err(_) => Ok(ExitCode::SUCCESS),
        }
    }
}

/// What a file is for, which decides its permissions.
#[derive(Clone, Copy)]
pub enum FileKind {
    Data,
    Executable,
}

/// Where an absolute path is written: under `DESTDIR`, if a packager has set that.
pub fn staged(path: &Path) -> PathBuf {
    let mut staged = std::env::var_os("DESTDIR").unwrap_or_default();
    staged.push(path);
    staged.into()
}

/// Writes a file that the user has asked for, and any folders that it needs.
pub fn write_file(path: &Path, contents: impl AsRef<[u8]>, kind: FileKind) -> Result<(), String> {
    // The umask narrows these.
    let mode = match kind {
        FileKind::Data => 0o666,
        FileKind::Executable => 0o777,
    };
    let cannot_write = |error| format!("cannot write {}: {error}", path.display());
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder).map_err(cannot_write)?;
    }
    facade::replace_file(path, contents.as_ref(), mode).map_err(cannot_write)
}

/// A bar on stderr, if that is a terminal. It vanishes when it is dropped.
pub fn progress_bar(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}").expect("the template is valid");
    ProgressBar::new(steps as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}

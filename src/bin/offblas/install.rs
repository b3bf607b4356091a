//! `offblas install`.

use crate::modulefile::{self, Module};
use crate::output::{FileKind, Output, staged, write_file};
use crate::{Error, Outcome, completions, library, preload};
use clap_complete::Shell;
use std::path::{Path, PathBuf};

const DROP_IN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libblas.so.3"));
const HEADER: &[u8] = include_bytes!("../../../include/offblas.h");

#[derive(clap::Args)]
pub struct Options {
    /// Where bin, lib, include and share go; DESTDIR, if it is set, is put before it
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
    #[command(flatten)]
    output: Output,
}

/// One installed file.
struct File {
    /// Its path under the prefix.
    name: String,
    contents: Vec<u8>,
    kind: FileKind,
}

fn files(prefix: &Path) -> Result<Vec<File>, Error> {
    let code = |name: &str, contents| File { name: name.into(), contents, kind: FileKind::Executable };
    let data = |name: &str, contents| File { name: name.into(), contents, kind: FileKind::Data };
    let mut files = vec![
        code("lib/liboffblas.so", library::contents()?),
        code("lib/offblas/libblas.so.3", DROP_IN.into()),
        data("include/offblas.h", HEADER.into()),
        data("lib/pkgconfig/offblas.pc", pkg_config(prefix).into()),
        data("share/bash-completion/completions/offblas", completions::script(Shell::Bash).into()),
        data("share/zsh/site-functions/_offblas", completions::script(Shell::Zsh).into()),
        data("share/fish/vendor_completions.d/offblas.fish", completions::script(Shell::Fish).into()),
        code("bin/offblas", std::fs::read(std::env::current_exe()?)?),
    ];
    let preloading = preload::can_be_listed(prefix).then(|| modulefile::preloading(prefix));
    for Module { name, text } in [modulefile::plain(prefix)].into_iter().chain(preloading) {
        files.push(data(&name, text.into()));
    }
    Ok(files)
}

fn pkg_config(prefix: &Path) -> String {
    // pkg-config splits flags as a shell does, and a `#` would begin a comment.
    let escaped = |c: char| " \t'\"\\#".contains(c).then_some('\\').into_iter().chain([c]);
    let prefix: String = prefix.display().to_string().chars().flat_map(escaped).collect();
    let version = env!("CARGO_PKG_VERSION");
    format!(
        "\
prefix={prefix}
libdir=${{prefix}}/lib
includedir=${{prefix}}/include

Name: offblas
Description: A BLAS that sends large products to the GPU
Version: {version}
Cflags: -I${{includedir}}
Libs: -L${{libdir}}/offblas -L${{libdir}} -Wl,-rpath,${{libdir}}/offblas -Wl,-rpath,${{libdir}} -loffblas -lblas
"
    )
}

/// Makes `link` lead to `target`, unless it does already.
fn write_link(link: &Path, target: &Path) -> Result<(), String> {
    if link.read_link().is_ok_and(|found| found == target) {
        return Ok(());
    }
    let _ = std::fs::remove_file(link);
    std::os::unix::fs::symlink(target, link).map_err(|error| format!("cannot write {}: {error}", link.display()))
}

pub fn main(options: Options) -> Outcome {
    let prefix = std::path::absolute(&options.prefix)?;
    let mut written = Vec::new();
    for File { name, contents, kind } in files(&prefix)? {
        let path = staged(&prefix.join(name));
        write_file(&path, contents, kind)?;
        written.push(path);
    }
    let link = staged(&prefix.join("lib/offblas/libblas.so"));
    write_link(&link, Path::new("libblas.so.3"))?;
    written.push(link);
    let text: String = written.iter().map(|path| format!("{}\n", path.display())).collect();
    options.output.print(&serde_json::json!({ "files": written }), text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_space_in_the_prefix_is_escaped_for_pkg_config() {
        assert!(pkg_config(Path::new("/opt/a b")).starts_with("prefix=/opt/a\\ b\nlibdir=${prefix}/lib\n"));
    }
}

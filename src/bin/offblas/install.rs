//! `offblas install`.

use crate::{Outcome, Output, library};
use clap_complete::Shell;
use std::path::{Path, PathBuf};

const DROP_IN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libblas.so.3"));
const HEADER: &[u8] = include_bytes!("../../../include/offblas.h");

#[derive(clap::Args)]
pub struct Options {
    /// Where bin, lib, include and share go
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
    #[command(flatten)]
    output: Output,
}

fn pkg_config(prefix: &Path) -> String {
    let (prefix, version) = (prefix.display().to_string().replace(' ', "\\ "), env!("CARGO_PKG_VERSION"));
    format!(
        "prefix={prefix}\nlibdir=${{prefix}}/lib\nincludedir=${{prefix}}/include\n\n\
         Name: offblas\nDescription: A BLAS that sends large products to the GPU\nVersion: {version}\nCflags: -I${{includedir}}\n\
         Libs: -L${{libdir}}/offblas -L${{libdir}} -Wl,-rpath,${{libdir}}/offblas -Wl,-rpath,${{libdir}} -loffblas -lblas\n"
    )
}

pub fn main(options: Options) -> Outcome {
    let prefix = std::path::absolute(&options.prefix)?;
    let files = [
        ("lib/liboffblas.so", library::contents()?, 0o777),
        ("lib/offblas/libblas.so.3", DROP_IN.into(), 0o777),
        ("include/offblas.h", HEADER.into(), 0o666),
        ("lib/pkgconfig/offblas.pc", pkg_config(&prefix).into(), 0o666),
        ("share/bash-completion/completions/offblas", crate::completions(Shell::Bash).into(), 0o666),
        ("share/zsh/site-functions/_offblas", crate::completions(Shell::Zsh).into(), 0o666),
        ("share/fish/vendor_completions.d/offblas.fish", crate::completions(Shell::Fish).into(), 0o666),
        ("bin/offblas", std::fs::read(std::env::current_exe()?)?, 0o777),
    ];
    let mut written = Vec::new();
    for (name, contents, mode) in files {
        let path = prefix.join(name);
        crate::write_file(&path, contents, mode)?;
        written.push(path);
    }
    let link = prefix.join("lib/offblas/libblas.so");
    if link.read_link().ok().as_deref() != Some(Path::new("libblas.so.3")) {
        let _ = std::fs::remove_file(&link);
        std::os::unix::fs::symlink("libblas.so.3", &link)
            .map_err(|error| format!("cannot write {}: {error}", link.display()))?;
    }
    written.push(link);
    options.output.print(
        &serde_json::json!({ "files": written }),
        written.iter().map(|path| format!("{}\n", path.display())).collect::<String>(),
    )
}

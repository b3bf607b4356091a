//! Module files, in the Tcl that both Lmod and Environment Modules read.

use std::path::Path;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// One module.
pub struct Module {
    /// Its path under the prefix.
    pub name: String,
    pub text: String,
}

/// `text` as one word of Tcl, in which nothing is substituted.
fn word(text: &str) -> String {
    let escape = |character: char| match character {
        '\n' => "\\n".into(),
        ' ' | '\t' | '"' | '$' | ';' | '[' | ']' | '{' | '}' | '\\' => format!("\\{character}"),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}

fn module(name: &str, summary: &str, prefix: &Path, more: &str) -> Module {
    let prefix = word(&prefix.to_string_lossy());
    let text = format!(
        "\
#%Module
module-whatis \"{summary}\"
set prefix {prefix}
prepend-path PATH $prefix/bin
prepend-path PKG_CONFIG_PATH $prefix/lib/pkgconfig
{more}"
    );
    Module { name: format!("share/modulefiles/{name}/{VERSION}"), text }
}

/// The module that offers the command.
pub fn plain(prefix: &Path) -> Module {
    module("offblas", "Sends large BLAS and LAPACK calls to the GPU: offblas run -- CMD", prefix, "")
}

/// The module that also puts every program under the library, in `auto` unless a setting says otherwise.
pub fn preloading(prefix: &Path) -> Module {
    let more = "prepend-path LD_PRELOAD $prefix/lib/liboffblas.so\nsetenv OFFBLAS_DEFAULT_MODE auto\n";
    module("offblas-preload", "Sends the large BLAS and LAPACK calls of every program to the GPU", prefix, more)
}

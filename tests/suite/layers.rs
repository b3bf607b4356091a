//! The shape of `src/`: each module uses only those before it, no files form a cycle, and the command goes through the
//! facade. What a file uses is read from its `crate::` and `super::` paths, and `tsort` finds the cycles.

use crate::support::build::source;
use crate::support::run::{Ended, Run};
use std::fs;
use std::path::{Path, PathBuf};

/// The files of the crate in this folder. Unit tests may use anything, and the drop-in is a crate of its own.
fn files(folder: &Path) -> Vec<PathBuf> {
    let is_apart = |path: &PathBuf| ["bin", "dropin", "tests.rs"].iter().any(|name| path.ends_with(name));
    let entries = offblas::sys::list(folder).into_iter().filter(|path| !is_apart(path));
    let all = entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// The paths in `text` that begin with `start`. One that ends in braces counts once for each name in them.
fn paths(text: &str, start: &str) -> Vec<String> {
    let code: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let is_path = |letter: char| letter.is_alphanumeric() || "_:".contains(letter);
    let starts = code.match_indices(start).filter(|(at, _)| !code[..*at].ends_with(is_path));
    let expand = |from: &str| -> Vec<String> {
        let (path, rest) = from.split_at(from.find(|letter| !is_path(letter)).unwrap_or(from.len()));
        match rest.strip_prefix('{').and_then(|list| list.split_once('}')) {
            Some((names, _)) => names.split(',').map(|name| format!("{path}{}", name.trim())).collect(),
            None => vec![path.into()],
        }
    };
    starts.flat_map(|(at, _)| expand(&code[at..])).collect()
}

/// A line `user used` for each pair of sibling modules that the text of `module` joins.
fn uses(module: &[&str], text: &str) -> String {
    let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let pair = |path: String| {
        let ups = path.matches("super::").count();
        let base = if ups > 0 { &module[..module.len().checked_sub(ups)?] } else { &[] };
        let names = path.split("::").filter(|name| !["crate", "super"].contains(name));
        let used: Vec<_> = base.iter().copied().chain(names).collect();
        let fork = module.iter().zip(&used).position(|(ours, theirs)| ours != theirs)?;
        Some(format!("{} {}\n", module[..=fork].join("::"), used[..=fork].join("::").split(' ').next()?))
    };
    paths(text, "crate::").into_iter().chain(paths(text, "super::")).filter_map(pair).collect()
}

fn uses_in(root: &str) -> String {
    let root = source(root);
    let of_file = |file: PathBuf| {
        let name = file.strip_prefix(&root).unwrap().with_extension("").display().to_string();
        let module: Vec<_> = name.split('/').filter(|&name| name != "mod").collect();
        uses(&module, &fs::read_to_string(&file).unwrap())
    };
    files(Path::new(&root)).into_iter().map(of_file).collect()
}

fn sorted(pairs: &str) -> Ended {
    Run::bare("tsort", "").file("stdin", pairs).end()
}

#[test]
fn each_module_uses_only_those_declared_before_it_and_no_files_form_a_cycle() {
    let root = fs::read_to_string(source("src/lib.rs")).unwrap();
    let declared =
        root.lines().filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'));
    // With each module above the one before it, the use of a later one closes a cycle.
    let order: String =
        declared.clone().skip(1).zip(declared).map(|(later, earlier)| format!("{later} {earlier}\n")).collect();
    assert!(order.contains("abi runtime\n"), "{order}");
    let ended = sorted(&(order + &uses_in("src")));
    assert!(ended.status.success() && ended.stdout.contains("engine::execute\n"), "{}", ended.stderr);
}

#[test]
fn no_files_of_the_command_form_a_cycle() {
    let ended = sorted(&uses_in("src/bin/offblas"));
    assert!(ended.status.success() && ended.stdout.contains("advise\n"), "{}", ended.stderr);
}

#[test]
fn the_command_names_only_the_facade() {
    let of_file = |file| paths(&fs::read_to_string(file).unwrap(), "offblas::");
    let named: Vec<_> = files(Path::new(&source("src/bin/offblas"))).into_iter().flat_map(of_file).collect();
    let beyond: Vec<_> = named.iter().filter(|path| !path.starts_with("offblas::facade")).collect();
    assert!(!named.is_empty() && beyond.is_empty(), "{beyond:?}");
}

#[test]
fn a_cycle_is_found_however_its_paths_are_written() {
    let closes_cycle = |text| {
        let pairs = uses(&["top", "a"], "use super::b::B;") + &uses(&["top", "b", "inner"], text);
        !sorted(&pairs).status.success()
    };
    let cyclic = [
        "use crate::top::a::A;",
        "use super::super::{c, a};",
        "use crate::top::{\n a as x,\n};",
        "f(crate::top::a::g())",
    ];
    assert_eq!(cyclic.map(closes_cycle), [true; 4]);
    assert_eq!(["use super::a::A;", "use crate::top::c::C;", "// crate::top::a"].map(closes_cycle), [false; 3]);
}

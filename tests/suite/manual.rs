//! The manual, held against the product. `tests/distribution` runs its commands, and its calls in Julia.

use crate::support::build::{self, source};
use crate::support::run::Run;
use std::fs;
use std::path::{Path, PathBuf};

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let within = |path: PathBuf| if path.is_dir() { files(&path, extension) } else { vec![path] };
    let all = fs::read_dir(folder).unwrap().flat_map(|entry| within(entry.unwrap().path()));
    all.filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let top = ["README.md", "CHANGELOG.md"].map(|name| PathBuf::from(source(name)));
    let paths = files(source("docs").as_ref(), "md").into_iter().chain(top);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

fn page(name: &str) -> String {
    fs::read_to_string(source(&format!("docs/{name}.md"))).unwrap()
}

/// The cells of each row of the tables between two headings.
fn rows<'a>(page: &'a str, from: &str, to: &str) -> Vec<Vec<&'a str>> {
    let lines = page.lines().skip_while(|line| *line != from).take_while(|line| *line != to);
    let rows: Vec<_> = lines.filter_map(|line| line.strip_prefix("| ")?.strip_suffix(" |")).collect();
    assert!(!rows.is_empty(), "there is no table under {from}");
    rows.into_iter().map(|row| row.split(" | ").collect()).collect()
}

fn functions_are_as_listed(headings: &str) {
    let files = ["tests/programs/functions_page.py", "docs/functions.md"].map(source);
    let arguments = format!("{} {} {} {headings}", files[0], build::COMMAND, files[1]);
    Run::bare(&build::dependency("python/bin/python"), &arguments).env("OPENBLAS_NUM_THREADS", 1).ok();
}

#[test]
#[ignore = "needs tests/setup"]
fn each_python_function_calls_its_routine_and_gains_from_its_size() {
    functions_are_as_listed("NumPy SciPy scikit-learn");
}

#[test]
#[ignore = "needs tests/setup"]
fn so_does_each_of_r_and_of_octave() {
    functions_are_as_listed("R Octave");
}

#[test]
fn the_cards_predicted_speedups_are_those_of_explain() {
    let page = page("performance");
    for row in &rows(&page, "## Cards, predicted", "## Whole jobs, measured")[1..] {
        for (routine, gflops, listed) in [("dgemm", 400, row[1]), ("sgemm", 800, row[2])] {
            let question = format!("explain {routine} 8192 8192 8192 --host-gflops {gflops} --json --gpu");
            let answer = Run::command(&question).arg(row[0]).ok().json();
            let speedup = answer["host_seconds"].as_f64().unwrap() / answer["device_seconds"].as_f64().unwrap();
            assert!((speedup - listed.parse::<f64>().unwrap()).abs() < 0.05 * (1.0 + speedup), "{row:?}: {speedup}");
        }
    }
}

#[test]
fn each_message_on_the_page_of_trouble_is_one_of_ours() {
    let sources = files(source("src").as_ref(), "rs").into_iter().map(|path| fs::read_to_string(path).unwrap());
    let (sources, page) = (sources.collect::<String>().replace("\\\"", "\""), page("trouble"));
    for row in rows(&page, "## The GPU is not used", "## It is no faster") {
        for message in row[0].split('`').skip(1).step_by(2) {
            assert!(sources.contains(message), "{message}");
        }
    }
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let letters = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        letters.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    for (path, text) in pages() {
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let target = fs::read_to_string(target).unwrap_or_else(|_| panic!("{path:?} links to {link}"));
            let mut headings = target.lines().filter(|line| line.starts_with('#')).map(anchor);
            assert!(heading.is_empty() || headings.any(|it| it == heading), "{path:?} links to {link}");
        }
    }
}

#[test]
fn only_the_h200s_build_is_named_and_no_page_has_the_benchmarks_notation() {
    let is_commit = |word: &&str| {
        word.len() == 7 && word.chars().all(|it| it.is_ascii_hexdigit()) && word.contains(char::is_alphabetic)
    };
    let mut commits = Vec::new();
    for (path, text) in pages() {
        let words = || text.split(|letter: char| !letter.is_alphanumeric() && letter != ':');
        commits.extend(words().filter(is_commit).map(|_| path.file_name().unwrap().to_owned()));
        assert_eq!(words().find(|word| word.matches(':').count() > 2), None, "{path:?}");
    }
    assert_eq!(commits, ["performance.md"]);
}

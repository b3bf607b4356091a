//! Looking variables up, and collecting a message for each that is wrong or unknown.

use super::values::Expected;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// How the names of our variables begin, in order of precedence.
pub const PREFIXES: [&str; 2] = ["OFFBLAS", "BLIS_OFFLOAD"];
/// No more of a value is quoted, and no more of a name compared, since either may be of any length.
const MOST_CHARACTERS: usize = 60;

/// What a variable held.
#[derive(Debug, PartialEq)]
pub enum Reading<T> {
    Unset,
    Valid(T),
    /// The reader has a message about it.
    Wrong,
}

impl<T> Reading<T> {
    pub fn valid(self) -> Option<T> {
        match self {
            Self::Valid(value) => Some(value),
            Self::Unset | Self::Wrong => None,
        }
    }
}

/// The environment, and what has been asked of it.
pub struct Reader {
    variables: BTreeMap<String, String>,
    /// The names that have been asked for.
    known: Vec<String>,
    problems: Vec<String>,
    forbids_offload: bool,
}

impl Reader {
    /// A variable that is empty counts as unset.
    pub fn new(mut variables: BTreeMap<String, String>) -> Self {
        variables.retain(|_, value| !value.is_empty());
        Self { variables, known: Vec::new(), problems: Vec::new(), forbids_offload: false }
    }

    /// A variable of somebody else's, which is not ours to complain of.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// The first of `names` that is set. If it is wrong, `fallback` says what is done in its place.
    pub fn first<T>(
        &mut self,
        names: &[&str],
        parse: impl Fn(&str) -> Result<T, Expected>,
        fallback: &str,
    ) -> Reading<T> {
        self.known.extend(names.iter().map(|name| name.to_string()));
        let Some((name, text)) = names.iter().find_map(|name| self.variables.get_key_value(*name)) else {
            return Reading::Unset;
        };
        match parse(text) {
            Ok(value) => Reading::Valid(value),
            Err(expected) => {
                self.problems.push(format!("{name}={:?}: {expected}; {fallback}.", shortened(text)));
                Reading::Wrong
            }
        }
    }

    /// A setting that is ignored if it is wrong.
    pub fn optional<T>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, Expected>) -> Option<T> {
        self.first(&[name], parse, "ignoring it").valid()
    }

    /// A setting without which we cannot offload as the user meant us to.
    pub fn vital<T>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, Expected>) -> Option<T> {
        let reading = self.first(&[name], parse, "using the CPU");
        if let Reading::Wrong = reading {
            self.forbids_offload = true;
        }
        reading.valid()
    }

    /// Whether a [`vital`](Self::vital) setting has been wrong.
    pub fn forbids_offload(&self) -> bool {
        self.forbids_offload
    }

    /// A path, made absolute now, since the program may change its folder later.
    pub fn path(&mut self, name: &str) -> Option<PathBuf> {
        self.optional(name, |text| std::path::absolute(text).map_err(|_| "expected a path"))
    }

    /// The messages so far, and then one for each name that looks like ours but was never asked for.
    pub fn into_problems(mut self) -> Vec<String> {
        for name in self.variables.keys() {
            let upper_case = name.to_ascii_uppercase();
            if PREFIXES.iter().any(|prefix| upper_case.starts_with(prefix)) && !self.known.contains(name) {
                let nearest = nearest(&self.known, &shortened(&upper_case));
                self.problems.push(format!("{name} is not a setting; did you mean {nearest}?"));
            }
        }
        self.problems
    }
}

fn shortened(text: &str) -> String {
    text.chars().take(MOST_CHARACTERS).collect()
}

fn nearest<'a>(known: &'a [String], name: &str) -> &'a str {
    let likeness = |known: &str| strsim::normalized_damerau_levenshtein(known, name);
    known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).map_or("", String::as_str)
}

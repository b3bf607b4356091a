//! Looking settings up, in the variables and then in the files, and collecting a message for each
//! that is wrong or unknown.

use super::file::SettingsFile;
use super::values::Expected;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

/// How the names of our variables begin, in order of precedence.
pub const PREFIXES: [&str; 2] = ["OFFBLAS", "BLIS_OFFLOAD"];
/// The variables that are no keys of a file.
const ONLY_VARIABLES: [&str; 3] = ["OFFBLAS_CONFIG", "OFFBLAS_RUN_DIR", "OFFBLAS_DEFAULT_MODE"];
/// No more of a value is quoted, and no more of a name compared, since either may be of any length.
const MOST_CHARACTERS: usize = 60;

/// Where a setting was made.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// In the variable of this name.
    Variable(String),
    /// In a settings file.
    #[expect(missing_docs, reason = "the names are the documentation")]
    File { path: PathBuf, line: usize },
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(name) => write!(f, "{name}"),
            Self::File { path, line } => write!(f, "{}, line {line}", path.display()),
        }
    }
}

/// What a setting held.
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

/// What a reader has found, besides the values.
pub struct Findings {
    pub files: Vec<SettingsFile>,
    /// By key.
    pub sources: BTreeMap<String, Source>,
    pub problems: Vec<String>,
    /// Whether a [`vital`](Reader::vital) variable is wrong.
    pub has_wrong_vital: bool,
    pub has_wrong_file: bool,
}

/// The environment and the files, and what has been asked of them.
pub struct Reader {
    variables: BTreeMap<String, String>,
    /// The first counts most.
    files: Vec<SettingsFile>,
    program_names: Vec<String>,
    /// The names that have been asked for.
    known: Vec<String>,
    sources: BTreeMap<String, Source>,
    problems: Vec<String>,
    has_wrong_vital: bool,
}

/// What a file calls a variable.
fn key_of(name: &str) -> Option<String> {
    name.strip_prefix("OFFBLAS_").filter(|_| !ONLY_VARIABLES.contains(&name)).map(str::to_ascii_lowercase)
}

impl Reader {
    /// A variable that is empty counts as unset.
    pub fn new(mut variables: BTreeMap<String, String>) -> Self {
        variables.retain(|_, value| !value.is_empty());
        Self {
            variables,
            files: Vec::new(),
            program_names: Vec::new(),
            known: ONLY_VARIABLES.map(String::from).into(),
            sources: BTreeMap::new(),
            problems: Vec::new(),
            has_wrong_vital: false,
        }
    }

    /// The same with files behind the variables, for a program that has these names.
    pub fn with_files(self, files: Vec<SettingsFile>, program_names: Vec<String>) -> Self {
        Self { files, program_names, ..self }
    }

    /// A variable of somebody else's, which is not ours to complain of.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// The first of `names` that is set, or else what the files say of the first of all.
    /// If a variable is wrong, `fallback` says what is done in its place.
    pub fn first<T>(
        &mut self,
        names: &[&str],
        parse: impl Fn(&str) -> Result<T, Expected>,
        fallback: &str,
    ) -> Reading<T> {
        self.known.extend(names.iter().map(|name| name.to_string()));
        let key = key_of(names[0]);
        let in_files = key.as_ref().map_or(Reading::Unset, |key| self.in_files(key, &parse));
        let Some((name, text)) = names.iter().find_map(|name| self.variables.get_key_value(*name)) else {
            return in_files;
        };
        self.sources.extend(key.map(|key| (key, Source::Variable(name.clone()))));
        match parse(text) {
            Ok(value) => Reading::Valid(value),
            Err(expected) => {
                self.problems.push(format!("{name}={:?}: {expected}; {fallback}.", shortened(text)));
                Reading::Wrong
            }
        }
    }

    /// Checks every value of `key`, so that a file is right or wrong for all programs alike, and gives ours.
    fn in_files<T>(&mut self, key: &str, parse: impl Fn(&str) -> Result<T, Expected>) -> Reading<T> {
        let home = self.variables.get("HOME");
        // No shell has been there to do this.
        let parse = |value: &str| match (value.strip_prefix("~/"), home) {
            (Some(rest), Some(home)) => parse(&format!("{home}/{rest}")),
            _ => parse(value),
        };
        for file in &mut self.files {
            let set = file.assignments.iter().filter(|it| it.key == key && !it.value.is_empty());
            let wrong = set.filter_map(|it| Some((it.line, shortened(&it.value), parse(&it.value).err()?))).min();
            if let Some((line, value, expected)) = wrong {
                file.blame(line, format!("{key} = {value:?}: {expected}"));
            }
        }
        let found = self.files.iter().find_map(|file| Some((file, file.assignment(key, &self.program_names)?)));
        let Some((file, assignment)) = found else { return Reading::Unset };
        self.sources.insert(key.into(), Source::File { path: file.path.clone(), line: assignment.line });
        // An empty value takes back what a table or a file behind it has set.
        if assignment.value.is_empty() {
            return Reading::Unset;
        }
        parse(&assignment.value).map_or(Reading::Wrong, Reading::Valid)
    }

    /// A setting that is ignored if it is wrong.
    pub fn optional<T>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, Expected>) -> Option<T> {
        self.first(&[name], parse, "ignoring it").valid()
    }

    /// A variable that stands in for the setting `key`, which is unset.
    pub fn in_place_of<T>(&mut self, key: &str, name: &str, parse: impl Fn(&str) -> Result<T, Expected>) -> Option<T> {
        self.optional(name, parse).inspect(|_| _ = self.sources.insert(key.into(), Source::Variable(name.into())))
    }

    /// A setting without which we cannot offload as the user meant us to.
    pub fn vital<T>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, Expected>) -> Option<T> {
        let reading = self.first(&[name], parse, "using the CPU");
        if let Reading::Wrong = reading {
            self.has_wrong_vital = true;
        }
        reading.valid()
    }

    /// A path, made absolute now, since the program may change its folder later.
    pub fn path(&mut self, name: &str) -> Option<PathBuf> {
        self.optional(name, |text| std::path::absolute(text).map_err(|_| "expected a path"))
    }

    /// Ends the reading. A name that looks like ours, or a key, that was never asked for gets a message.
    pub fn finish(mut self) -> Findings {
        for name in self.variables.keys() {
            let upper_case = name.to_ascii_uppercase();
            if PREFIXES.iter().any(|prefix| upper_case.starts_with(prefix)) && !self.known.contains(name) {
                self.problems.push(unknown(name, nearest(&self.known, &upper_case)));
            }
        }
        for file in &mut self.files {
            let keys: Vec<_> = self.known.iter().filter_map(|name| key_of(name)).collect();
            let first = file.assignments.iter().filter(|it| !keys.contains(&it.key)).min_by_key(|it| it.line);
            if let Some(it) = first {
                file.blame(it.line, unknown(&shortened(&it.key).escape_debug().to_string(), nearest(&keys, &it.key)));
            }
        }
        let Self { files, sources, mut problems, has_wrong_vital, .. } = self;
        problems.extend(files.iter().filter_map(SettingsFile::problem));
        let has_wrong_file = files.iter().any(|file| file.fault.is_some());
        Findings { files, sources, problems, has_wrong_vital, has_wrong_file }
    }
}

fn shortened(text: &str) -> String {
    text.chars().take(MOST_CHARACTERS).collect()
}

fn unknown(name: &str, nearest: &str) -> String {
    format!("{name} is not a setting; did you mean {nearest}?")
}

fn nearest<'a>(known: &'a [String], name: &str) -> &'a str {
    let name = shortened(name);
    let likeness = |known: &str| strsim::normalized_damerau_levenshtein(known, &name);
    known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).map_or("", String::as_str)
}

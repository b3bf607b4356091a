//! A settings file: TOML in, a list of the variables that it stands for out.

use crate::sys;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml_parser::lexer::TokenKind;

/// A larger file is something else, and may have no end.
const LARGEST_BYTES: u64 = 256 << 10;
/// The parser recurses on the caller's stack, which may be small. No setting needs more brackets within one another
/// than this, or more dots in a key.
const MOST_BRACKETS: usize = 3;
const MOST_DOTS: usize = 8;
/// The table that holds one for each program.
const PROGRAMS: &str = "program";
/// The keys that take a list. For any other, `[4, 500]` would be read as a number.
const LISTS: [&str; 2] = ["device", "skip"];

/// One `key = value`.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    /// The program whose table it is in.
    pub program: Option<String>,
    /// In lower case, without the variables' prefix.
    pub key: String,
    /// As a variable would hold it.
    pub value: String,
    pub line: usize,
}

/// What is wrong with a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// `None` if the file cannot be read.
    pub line: Option<usize>,
    pub cause: String,
}

/// One settings file.
#[derive(Clone, Debug, PartialEq)]
pub struct SettingsFile {
    /// Where it is.
    pub path: PathBuf,
    pub(super) assignments: Vec<Assignment>,
    /// The first in the file, of those found so far.
    pub(super) fault: Option<Fault>,
}

/// A key as it is documented, from one in any letter case, with dashes, or with the variables' prefix.
fn plain(key: &str) -> String {
    let key = key.trim().to_ascii_lowercase().replace('-', "_");
    key.strip_prefix("offblas_").map_or_else(|| key.clone(), String::from)
}

/// A number, a word or a switch, as text.
fn scalar(value: &DeValue) -> Option<String> {
    match value {
        DeValue::String(text) => Some(super::values::unwrapped(text).into()),
        DeValue::Integer(number) => Some(i128::from_str_radix(number.as_str(), number.radix()).ok()?.to_string()),
        // As it is written, so that 4.000 is as doubtful here as in a variable.
        DeValue::Float(number) => Some(number.as_str().into()),
        DeValue::Boolean(switch) => Some(switch.to_string()),
        DeValue::Datetime(_) | DeValue::Array(_) | DeValue::Table(_) => None,
    }
}

fn text_of(key: &str, value: &DeValue) -> Option<String> {
    match value.as_array().filter(|_| LISTS.contains(&key)) {
        Some(items) => Some(items.iter().map(|item| scalar(item.get_ref())).collect::<Option<Vec<_>>>()?.join(",")),
        None => scalar(value),
    }
}

/// The first token that is nested too deeply.
fn too_deep(text: &str) -> Option<Range<usize>> {
    let (mut brackets, mut dots) = (0_usize, 0);
    let token = toml_parser::Source::new(text).lex().find(|token| {
        match token.kind() {
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => brackets += 1,
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => brackets = brackets.saturating_sub(1),
            TokenKind::Dot => dots += 1,
            TokenKind::Comma | TokenKind::Newline => dots = 0,
            _ => {}
        }
        brackets > MOST_BRACKETS || dots > MOST_DOTS
    })?;
    Some(token.span().start()..token.span().end())
}

/// The parse of one file.
struct Parser {
    file: SettingsFile,
    /// The offset of each line feed.
    line_ends: Vec<usize>,
}

impl Parser {
    fn line(&self, span: Range<usize>) -> usize {
        1 + self.line_ends.partition_point(|&end| end < span.start)
    }

    fn top_level(&mut self, table: &DeTable) {
        for (key, value) in table {
            let line = self.line(key.span());
            match value.get_ref().as_table() {
                Some(programs) if plain(key.get_ref()) == PROGRAMS => self.programs(programs),
                Some(_) => self.file.blame(line, format!("[{key}] is unknown; the only tables are [{PROGRAMS}.NAME]")),
                None => self.assign(None, key.get_ref(), value, line),
            }
        }
    }

    fn programs(&mut self, programs: &DeTable) {
        for (name, value) in programs {
            match value.get_ref().as_table() {
                Some(table) => self.program(name.get_ref(), table),
                None => self.file.blame(self.line(name.span()), format!("{name} is in no [{PROGRAMS}.NAME] table")),
            }
        }
    }

    fn program(&mut self, name: &str, table: &DeTable) {
        for (key, value) in table {
            let line = self.line(key.span());
            match value.get_ref().as_table() {
                // To TOML, [program.python3.11] is a table within a table.
                Some(inner) => self.program(&format!("{name}.{key}"), inner),
                None if name.contains('/') => {
                    self.file.blame(line, format!("its table names the path {name:?}; give the file's name alone"));
                }
                None => self.assign(Some(name.into()), key.get_ref(), value, line),
            }
        }
    }

    fn assign(&mut self, program: Option<String>, key: &str, value: &Spanned<DeValue>, line: usize) {
        let key = plain(key);
        let is_twin = |other: &&Assignment| other.key == key && other.program == program;
        if let Some(twin) = self.file.assignments.iter().find(is_twin) {
            return self.file.blame(line.max(twin.line), format!("{key} is set twice"));
        }
        match text_of(&key, value.get_ref()) {
            Some(value) => self.file.assignments.push(Assignment { program, key, value, line }),
            None => self.file.blame(line, format!("{key} cannot be this {}", value.get_ref().type_str())),
        }
    }
}

impl SettingsFile {
    /// The file at `path`, which holds `text`.
    pub(super) fn parse(path: &Path, text: &str) -> Self {
        let file = Self { path: path.into(), assignments: Vec::new(), fault: None };
        let mut parser = Parser { file, line_ends: text.match_indices('\n').map(|(offset, _)| offset).collect() };
        if let Some(span) = too_deep(text) {
            parser.file.blame(parser.line(span), "this is nested more deeply than any setting".into());
            return parser.file;
        }
        match DeTable::parse(text) {
            Ok(table) => parser.top_level(table.get_ref()),
            Err(error) => {
                let line = parser.line(error.span().unwrap_or_default());
                parser.file.blame(line, format!("this is not TOML ({})", error.message().replace('\n', "; ")));
            }
        }
        parser.file
    }

    fn from_read(path: &Path, read: std::io::Result<Vec<u8>>) -> Self {
        match read {
            Ok(bytes) => Self::parse(path, &String::from_utf8_lossy(&bytes)),
            Err(error) => {
                let fault = Fault { line: None, cause: format!("it cannot be read ({error})") };
                Self { path: path.into(), assignments: Vec::new(), fault: Some(fault) }
            }
        }
    }

    /// A file that the user has named, and that must be there.
    pub(super) fn named(path: &Path) -> Self {
        Self::from_read(path, sys::read_limited(path, LARGEST_BYTES))
    }

    /// A file in one of the usual places, if it can be seen to be there.
    pub(super) fn if_present(path: &Path) -> Option<Self> {
        match sys::read_limited(path, LARGEST_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound || !path.exists() => None,
            read => Some(Self::from_read(path, read)),
        }
    }

    /// Notes what is wrong with a line.
    pub(super) fn blame(&mut self, line: usize, cause: String) {
        if self.fault.as_ref().is_none_or(|first| Some(line) < first.line) {
            self.fault = Some(Fault { line: Some(line), cause });
        }
    }

    /// The one message about it, if it is wrong.
    pub(super) fn problem(&self) -> Option<String> {
        let Fault { line, cause } = self.fault.as_ref()?;
        let line = line.map_or(String::new(), |line| format!(", line {line}"));
        let stop = if cause.ends_with('?') { "" } else { "." };
        Some(format!("the settings file {}{line}: {cause}{stop} Using the CPU.", self.path.display()))
    }

    /// What it says of `key` to a program with these names, of which the first counts most.
    pub(super) fn assignment(&self, key: &str, names: &[String]) -> Option<&Assignment> {
        let mut tables = names.iter().map(Some).chain([None]);
        tables.find_map(|table| self.assignments.iter().find(|it| it.key == key && it.program.as_ref() == table))
    }

    /// Whether it sets `key` for any program.
    pub fn sets(&self, key: &str) -> bool {
        self.assignments.iter().any(|assignment| assignment.key == key)
    }

    /// The programs that have settings of their own, in order of name.
    pub fn programs(&self) -> std::collections::BTreeSet<&str> {
        self.assignments.iter().filter_map(|assignment| assignment.program.as_deref()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> SettingsFile {
        SettingsFile::parse(Path::new("c.toml"), text)
    }

    #[test]
    fn every_kind_of_value_becomes_what_a_variable_would_hold() {
        let values =
            [("4_000", "4000"), ("0x10", "16"), ("4e6", "4e6"), ("true", "true"), ("' a '", "a"), ("[0, '2']", "0,2")];
        for (written, value) in values {
            let expected = Assignment { program: None, key: "device".into(), value: value.into(), line: 2 };
            assert_eq!(parse(&format!("\u{feff}# é\r\nOFFBLAS_Device = {written}\r\n")).assignments, [expected]);
        }
    }

    #[test]
    fn a_programs_table_wins_and_its_name_may_hold_dots() {
        let file = parse("mode = 1\n[program.python3.11]\nmode = 2\n[program.'a.out']\nmode = 3\nkeep = 1");
        let mode = |names: &[&str]| {
            file.assignment("mode", &names.iter().map(|name| name.to_string()).collect::<Vec<_>>()).unwrap().line
        };
        assert_eq!([mode(&["python3"]), mode(&["python", "python3.11"]), mode(&["a.out", "python3.11"])], [1, 3, 5]);
        assert!(file.sets("keep") && !file.sets("skip") && file.assignment("keep", &[]).is_none());
        assert!(file.programs().into_iter().eq(["a.out", "python3.11"]));
    }

    #[test]
    fn the_first_fault_in_the_file_is_named_with_its_line() {
        for (text, expected) in [
            ("\nmode = auto", "line 2: this is not TOML"),
            ("mode = 1\nmode = 2", "line 2: this is not TOML"),
            ("mode = 1\n\nMODE = 2", "line 3: mode is set twice"),
            ("tile = [4, 500]\nidle = 07:00:00", "line 1: tile cannot be this array"),
            ("\n[offblas]\nmode = 1", "line 2: [offblas] is unknown"),
            ("[program]\nmode = 1", "line 2: mode is in no [program.NAME] table"),
            ("[program.'/bin/a']\nmode = 1", "line 2: its table names the path"),
        ] {
            let problem = parse(text).problem().unwrap();
            assert!(problem.contains(expected), "{problem}");
        }
    }
}

//! Values as people type them. Each parser's error says what it accepts.

use crate::routine::Entry;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

/// What a value should have looked like.
pub type Expected = &'static str;

/// Drops the spaces, line ends and quotes that job scripts and editors leave around a value.
pub fn unwrapped(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "\"'“”‘’\u{feff}".contains(c))
}

fn is_one_of(text: &str, spellings: &[&str]) -> bool {
    spellings.iter().any(|word| word.eq_ignore_ascii_case(unwrapped(text)))
}

/// Declares a setting that is one of a few words. The first spelling of each is the one we print.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident, $expected:literal, $($(#[$variant_doc:meta])* $variant:ident = $words:expr),+) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum $name {
            $($(#[$variant_doc])* $variant),+
        }

        impl $name {
            /// Every value, in the order of the discriminants.
            pub const ALL: &[Self] = &[$(Self::$variant),+];
        }

        impl FromStr for $name {
            type Err = Expected;

            fn from_str(text: &str) -> Result<Self, Expected> {
                $(if is_one_of(text, &$words) {
                    return Ok(Self::$variant);
                })+
                Err($expected)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $words[0]),+
                })
            }
        }
    };
}

words!(
    /// How calls are routed.
    Mode, "expected never, always, threshold or auto",
    /// Everything stays on the CPU.
    Never = ["never", "off", "no", "false", "0"],
    /// Every product goes to a device.
    Always = ["always"],
    /// A product goes to a device if its output is large enough.
    Threshold = ["threshold", "thresh"],
    /// A product goes where it is faster.
    Auto = ["auto"]
);

words!(
    /// A way to reach a device.
    Backend, "expected auto, cuda, rocm, oneapi, opencl or cpu",
    /// The best of those that the machine has a GPU for.
    Auto = ["auto", "gpu"],
    /// cuBLAS.
    Cuda = ["cuda"],
    /// rocBLAS.
    Rocm = ["rocm", "hip"],
    /// oneMKL on SYCL.
    Oneapi = ["oneapi", "xpu"],
    /// CLBlast on OpenCL.
    Opencl = ["opencl"],
    /// No device.
    Cpu = ["cpu"]
);

/// A list of routines: each in one type, such as `dsyevr`, or in all, such as `gesdd`; or `lapack`.
pub fn routines(text: &str) -> Result<Vec<Entry>, Expected> {
    let mut routines = Vec::new();
    if is_none(text) {
        return Ok(routines);
    }
    for word in text.split([',', ';', ' ', '\t']).map(|word| unwrapped(word).to_ascii_lowercase()) {
        let is_named = |entry: &Entry| {
            word == entry.to_string()
                || word == entry.row().name
                || word == "lapack" && matches!(entry, Entry::Lapack(..))
        };
        let before = routines.len();
        routines.extend(Entry::all().filter(is_named));
        if routines.len() == before && !word.is_empty() {
            return Err("expected routines that offblas routes, such as dsyevr,gesdd, or lapack");
        }
    }
    Ok(routines)
}

/// Which products of doubles are built from products of integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Emulate {
    /// None.
    Never,
    /// Those that gain by it.
    WhereFaster,
    /// All, however slow that is. This is for tests.
    Always,
}

impl FromStr for Emulate {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        match switch(text) {
            Ok(true) => Ok(Self::WhereFaster),
            Ok(false) => Ok(Self::Never),
            Err(_) if is_one_of(text, &["always"]) => Ok(Self::Always),
            Err(_) if is_one_of(text, &["never"]) => Ok(Self::Never),
            Err(_) => Err("expected 1, on, true or yes; 0, off, false, no or never; or always"),
        }
    }
}

/// Parses a switch.
pub fn switch(text: &str) -> Result<bool, Expected> {
    if is_one_of(text, &["1", "on", "true", "yes"]) {
        Ok(true)
    } else if is_one_of(text, &["0", "off", "false", "no"]) {
        Ok(false)
    } else {
        Err("expected 1, on, true or yes, or 0, off, false or no")
    }
}

/// Whether the value of a path or a list says that there is to be none.
pub(super) fn is_none(text: &str) -> bool {
    is_one_of(text, &["none"]) || switch(text) == Ok(false)
}

/// A comma, a space, an apostrophe, and the two spaces that do not break.
const THOUSANDS_SEPARATORS: [char; 5] = [',', ' ', '\'', '\u{a0}', '\u{202f}'];

/// Whether `separators` cut `text` as they would the thousands of a whole number.
fn is_grouped_by(text: &str, separators: &[char]) -> bool {
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let Some((first, rest)) = text.split_once(separators) else { return false };
    (1..=3).contains(&first.len())
        && is_digits(first)
        && !first.starts_with('0')
        && rest.split(separators).all(|group| group.len() == 3 && is_digits(group))
}

/// A number that is not negative, perhaps with its thousands grouped.
fn number(text: &str) -> Option<f64> {
    let text = text.trim();
    let text = text.strip_prefix('+').unwrap_or(text);
    if !text.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    // "4,5" is not forty-five.
    if text.contains(THOUSANDS_SEPARATORS) && !is_grouped_by(text, &THOUSANDS_SEPARATORS) {
        return None;
    }
    // "4.000" is four to some and four thousand to others.
    if is_grouped_by(text, &['.']) {
        return None;
    }
    let value: f64 = text.replace(THOUSANDS_SEPARATORS, "").replace('_', "").parse().ok()?;
    value.is_finite().then_some(value)
}

fn whole(text: &str) -> Option<u64> {
    number(text).filter(|value| value.fract() == 0.0).map(|value| value as u64)
}

/// Parses a threshold on rows times columns. What does not fit in 64 bits is never reached.
pub fn threshold(text: &str) -> Result<u64, Expected> {
    let expected = "expected a whole number such as 4000000, 4e6 or 2000x2000";
    let Some((rows, cols)) = text.split_once(['x', 'X', '*', '×']) else { return whole(text).ok_or(expected) };
    match (whole(rows), whole(cols)) {
        // A zero would be the start of a hexadecimal number, and would offload everything.
        (Some(rows @ 1..), Some(cols @ 1..)) => Ok(rows.saturating_mul(cols)),
        _ => Err(expected),
    }
}

/// Parses a count of one or more.
pub fn count(text: &str) -> Result<usize, Expected> {
    /// The product of three such counts still fits in 64 bits.
    const ACCEPTED: Range<u64> = 1..1 << 20;
    let count = whole(text).filter(|count| ACCEPTED.contains(count));
    count.map(|count| count as usize).ok_or("expected a whole number from 1 to a million")
}

/// Parses a time.
pub fn seconds(text: &str) -> Result<Duration, Expected> {
    let value = seconds_or_zero(text).ok().filter(|&time| time >= Duration::from_millis(1));
    value.ok_or("expected a number of seconds above 0")
}

/// Parses a time that may be none.
pub fn seconds_or_zero(text: &str) -> Result<Duration, Expected> {
    /// Up to thirty years, which can be added to any clock without overflow.
    const ACCEPTED: Range<f64> = 0.0..1e9;
    let value = number(text.strip_suffix(['s', 'S']).unwrap_or(text)).filter(|value| ACCEPTED.contains(value));
    value.map(Duration::from_secs_f64).ok_or("expected a number of seconds")
}

/// The most device memory to hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Memory {
    /// So many bytes.
    Bytes(u64),
    /// This fraction of what is free.
    Share(f64),
}

impl FromStr for Memory {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let text = unwrapped(text).to_ascii_lowercase();
        let memory = match text.strip_suffix('%') {
            Some(percent) => share(percent).map(Self::Share),
            None => bytes(&text).map(Self::Bytes),
        };
        memory.ok_or("expected a size with its unit, such as 512M or 8G, or a share such as 50%")
    }
}

fn share(percent: &str) -> Option<f64> {
    let percent = number(percent)?;
    (percent > 0.0 && percent <= 100.0).then_some(percent / 100.0)
}

/// A size in lower case. Its unit is a power of 1024, and may end in `b` or `ib`.
fn bytes(text: &str) -> Option<u64> {
    const KIB: f64 = 1024.0;
    /// A bare "512" or "80000" was not meant as bytes: Slurm and `nvidia-smi` count in MiB.
    const LEAST_WITHOUT_UNIT: f64 = KIB * KIB;

    let text = text.strip_suffix("ib").or(text.strip_suffix('b')).unwrap_or(text);
    for (letter, power) in [('k', 1), ('m', 2), ('g', 3), ('t', 4)] {
        if let Some(digits) = text.strip_suffix(letter) {
            let bytes = number(digits)? * KIB.powi(power);
            return (bytes >= KIB).then_some(bytes as u64);
        }
    }
    let bytes = number(text)?;
    (bytes >= LEAST_WITHOUT_UNIT).then_some(bytes as u64)
}

/// Which of a back end's devices to use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Devices {
    /// The one that falls to this MPI rank, else the best.
    Default,
    /// These.
    Listed(Vec<usize>),
    /// Every one.
    All,
}

impl FromStr for Devices {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        if unwrapped(text).eq_ignore_ascii_case("all") {
            return Ok(Self::All);
        }
        let expected = "expected an index such as 0, a list such as 0,2, or all";
        let items = unwrapped(text).split([',', ';', ' ']).filter(|item| !item.is_empty());
        let mut indices = items.map(|item| item.parse().map_err(|_| expected)).collect::<Result<Vec<usize>, _>>()?;
        indices.sort_unstable();
        indices.dedup();
        if indices.is_empty() { Err(expected) } else { Ok(Self::Listed(indices)) }
    }
}

/// Which CPU BLAS serves the calls that stay.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostChoice {
    /// The one that the caller would have reached.
    Callers,
    /// Ours.
    Builtin,
    /// This library.
    Path(PathBuf),
}

impl FromStr for HostChoice {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        Ok(if is_one_of(text, &["builtin", "built-in"]) { Self::Builtin } else { Self::Path(text.into()) })
    }
}

/// The value of `OFFBLAS_REPORT` that asks for a table.
pub const REPORT_TO_STDERR: &str = "stderr";

/// Parses where the report goes: nowhere, [`REPORT_TO_STDERR`], or a path, which is made absolute.
/// A switch that is on means the table.
pub fn report_target(text: &str) -> Result<Option<PathBuf>, Expected> {
    let expected = "expected stderr, off or a file's path";
    let text = unwrapped(text);
    if is_none(text) {
        Ok(None)
    } else if is_one_of(text, &[REPORT_TO_STDERR]) || switch(text).is_ok() {
        Ok(Some(REPORT_TO_STDERR.into()))
    } else if is_one_of(text, &["stdout", "-"]) {
        Err("expected stderr, off or a file's path, since stdout is the program's")
    } else if text.bytes().all(|byte| byte.is_ascii_digit()) {
        // A level of detail or a descriptor was meant, and no file of this name.
        Err(expected)
    } else {
        std::path::absolute(text).map(Some).map_err(|_| expected)
    }
}

/// Parses an `env_logger` filter. A switch that is on means `debug`.
pub(super) fn log_filter(text: &str) -> Result<String, Expected> {
    let text = if switch(text) == Ok(true) { "debug".into() } else { text.to_ascii_lowercase() };
    // `env_logger` takes any unknown word for a module, so a typing error would silently log nothing.
    let is_meant =
        |part: &str| part.contains("offblas") || part.contains('=') || part.trim().parse::<log::LevelFilter>().is_ok();
    let valid = env_filter::Builder::new().try_parse(&text).is_ok() && text.split(',').all(is_meant);
    if valid { Ok(text) } else { Err("expected off, warn, info, debug or another env_logger filter") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_spaces_and_a_byte_order_mark_are_dropped_only_at_the_ends() {
        assert_eq!(unwrapped("\u{feff} “it's here”\r\n"), "it's here");
    }

    #[test]
    fn each_word_is_read_as_it_is_printed() {
        for &mode in Mode::ALL {
            assert_eq!(mode.to_string().to_uppercase().parse(), Ok(mode));
        }
        for &backend in Backend::ALL {
            assert_eq!(backend.to_string().parse(), Ok(backend));
            assert_eq!(serde_json::to_value(backend).unwrap(), backend.to_string());
        }
        assert_eq!(format!("{:<6}|", "hip".parse::<Backend>().unwrap()), "rocm  |");
    }

    #[test]
    fn a_switch_turns_offloading_off_but_never_on() {
        assert_eq!(["off", "No", "false", "0"].map(str::parse), [Ok(Mode::Never); 4]);
        assert_eq!(["on", "1"].map(|text| text.parse::<Mode>().ok()), [None; 2]);
        assert_eq!(["YES", "off", "2"].map(|text| switch(text).ok()), [Some(true), Some(false), None]);
    }

    #[test]
    fn thousands_are_grouped_in_threes_or_not_at_all() {
        for text in ["1234567", "1,234,567", "1 234 567", "1\u{202f}234\u{a0}567", "1_234_567", "+1.234567e6"] {
            assert_eq!(number(text), Some(1_234_567.0), "{text:?}");
        }
        assert_eq!(["0.500", ".5", "1234.500"].map(number), [Some(0.5), Some(0.5), Some(1234.5)]);
        for text in ["", "4,5", "4.000", "1.000.000", "1234,567", "0,500", "1,000.5", "1,", "-1", "inf", "1e999"] {
            assert_eq!(number(text), None, "{text:?}");
        }
    }

    #[test]
    fn a_threshold_is_an_area_that_saturates() {
        assert_eq!(["30x20", "30 * 20", "6e2"].map(threshold), [Ok(600); 3]);
        assert_eq!(["1e30", "1e10x1e10"].map(threshold), [Ok(u64::MAX); 2]);
        assert_eq!(["0x10", "10x0", "x", "2.5x2"].map(|text| threshold(text).ok()), [None; 4]);
    }

    #[test]
    fn counts_and_times_have_bounds() {
        assert_eq!(["0", "1", "1e6", "2e6"].map(|text| count(text).ok()), [None, Some(1), Some(1_000_000), None]);
        let milliseconds = |text| seconds(text).ok().map(|time| time.as_millis());
        assert_eq!(["2", "0.25s", "0", "1e9", "5ms"].map(milliseconds), [Some(2000), Some(250), None, None, None]);
    }

    #[test]
    fn memory_is_a_share_or_a_size_in_powers_of_1024() {
        let sizes = [("1k", 1 << 10), ("3MB", 3 << 20), ("1.5 GiB", 3 << 29), ("2T", 2 << 40), ("1048576", 1 << 20)];
        for (text, bytes) in sizes {
            assert_eq!(text.parse(), Ok(Memory::Bytes(bytes)), "{text:?}");
        }
        assert_eq!(["25%", "100%"].map(str::parse), [Ok(Memory::Share(0.25)), Ok(Memory::Share(1.0))]);
        assert_eq!(["80000", "0.5k", "0%", "101%", "1P"].map(|text| text.parse::<Memory>().ok()), [None; 5]);
    }

    #[test]
    fn devices_are_sorted_and_listed_once() {
        assert_eq!("3;1, 3".parse(), Ok(Devices::Listed(vec![1, 3])));
        for text in [",", "-1", "0,all"] {
            assert!(text.parse::<Devices>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_word_is_not_taken_for_a_path() {
        assert_eq!("Built-In".parse(), Ok(HostChoice::Builtin));
        assert_eq!("libBlas.so".parse(), Ok(HostChoice::Path("libBlas.so".into())));
        let target = |text| report_target(text).unwrap();
        assert_eq!(["STDERR", "/r.json"].map(target), [Some("stderr".into()), Some("/r.json".into())]);
        assert_eq!(["1", "Off", "none"].map(target), [Some("stderr".into()), None, None]);
        assert!(["stdout", "-", "2"].iter().all(|text| report_target(text).is_err()));
    }

    #[test]
    fn a_mistyped_log_level_is_not_taken_for_a_module() {
        assert_eq!(log_filter("on").as_deref(), Ok("debug"));
        assert_eq!(log_filter("WARN,offblas::engine=trace").as_deref(), Ok("warn,offblas::engine=trace"));
        assert!(log_filter("debgu").is_err() && log_filter("offblas=loud").is_err());
    }
}

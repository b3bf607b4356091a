//! Values as people type them. Each parser's error says what it accepts.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// What a value should have looked like.
pub type Expected = &'static str;

/// Drops the spaces, line ends and quotes that job scripts and editors leave around a value.
pub fn unwrapped(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "\"'“”‘’\u{feff}".contains(c))
}

fn word<T: Copy>(text: &str, words: &[(T, &[&str])]) -> Option<T> {
    let matches = |spellings: &[&str]| spellings.iter().any(|word| word.eq_ignore_ascii_case(unwrapped(text)));
    words.iter().find(|(_, spellings)| matches(spellings)).map(|(value, _)| *value)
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
                word(text, &[$((Self::$variant, &$words)),+]).ok_or($expected)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad([$($words[0]),+][*self as usize])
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

/// Parses a switch.
pub fn switch(text: &str) -> Result<bool, Expected> {
    word(text, &[(true, &["1", "on", "true", "yes"]), (false, &["0", "off", "false", "no"])])
        .ok_or("expected 1, on, true or yes, or 0, off, false or no")
}

/// A number that is not negative, perhaps with its thousands grouped.
fn number(text: &str) -> Option<f64> {
    let text = text.trim();
    let text = text.strip_prefix('+').unwrap_or(text);
    let groups: Vec<_> = text.split([',', ' ', '\'', '\u{a0}', '\u{202f}']).collect();
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let leads_thousands = |group: &str| (1..=3).contains(&group.len()) && is_digits(group) && !group.starts_with('0');
    let grouped = |groups: &[&str]| {
        groups.len() > 1
            && leads_thousands(groups[0])
            && groups[1..].iter().all(|group| group.len() == 3 && is_digits(group))
    };
    // "4,5" is not forty-five, and "4.000" is four to some and four thousand to others.
    if groups.len() > 1 && !grouped(&groups) || grouped(&text.split('.').collect::<Vec<_>>()) {
        return None;
    }
    let plain = groups.concat().replace('_', "");
    plain
        .parse()
        .ok()
        .filter(|value: &f64| text.starts_with(|c: char| c.is_ascii_digit() || c == '.') && value.is_finite())
}

fn whole(text: &str) -> Option<u64> {
    number(text).filter(|value| value.fract() == 0.0).map(|value| value as u64)
}

/// Parses a threshold on rows times columns. What does not fit in 64 bits is never reached.
pub fn threshold(text: &str) -> Result<u64, Expected> {
    match text.split_once(['x', 'X', '*', '×']) {
        // A zero would be the start of a hexadecimal number, and would offload everything.
        Some((rows, cols)) => {
            whole(rows).zip(whole(cols)).map(|(rows, cols)| rows.saturating_mul(cols)).filter(|&area| area > 0)
        }
        None => whole(text),
    }
    .ok_or("expected a whole number such as 4000000, 4e6 or 2000x2000")
}

/// Parses a count of one or more.
pub fn count(text: &str) -> Result<usize, Expected> {
    whole(text)
        .filter(|count| (1..1 << 20).contains(count))
        .map(|count| count as usize)
        .ok_or("expected a whole number from 1 to a million")
}

/// Parses a time.
pub fn seconds(text: &str) -> Result<std::time::Duration, Expected> {
    let value = number(text.strip_suffix(['s', 'S']).unwrap_or(text)).filter(|value| (1e-3..1e9).contains(value));
    value.map(std::time::Duration::from_secs_f64).ok_or("expected a number of seconds above 0")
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
        let memory = if let Some(percent) = text.strip_suffix('%') {
            number(percent)
                .filter(|percent| *percent > 0.0 && *percent <= 100.0)
                .map(|percent| Self::Share(percent / 100.0))
        } else {
            let text = text.strip_suffix("ib").or(text.strip_suffix('b')).unwrap_or(&text);
            let unit = ['k', 'm', 'g', 't']
                .into_iter()
                .zip(1..)
                .find_map(|(unit, power)| Some((text.strip_suffix(unit)?, power)));
            let (digits, power) = unit.unwrap_or((text, 0));
            // A bare "512" was not meant as bytes.
            let least = if power == 0 { 65536.0 } else { 1024.0 };
            let bytes = number(digits).map(|value| value * 1024_f64.powi(power));
            bytes.filter(|bytes| *bytes >= least).map(|bytes| Self::Bytes(bytes as u64))
        };
        memory.ok_or("expected a size with its unit, such as 512M or 8G, or a share such as 50%")
    }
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

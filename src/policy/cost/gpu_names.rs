//! Comparing the names of GPUs, as drivers give them and as people type them.
//!
//! A wrong card is worse than an unknown one, so only whole words match: an A10 is no A100.

use crate::device::Vendor;

/// Words that people join to the number that follows them, and to the one before them.
const PREFIXES: [&str; 7] = ["RTX", "RX", "ARC", "UHD", "PRO", "VEGA", "MAX"];
const SUFFIXES: [&str; 7] = ["SUPER", "TI", "XTX", "XT", "GRE", "ADA", "D"];
/// Words that a name may leave out.
const OPTIONAL: [&str; 5] = ["RTX", "RX", "RADEON", "ARC", "AI"];
/// Words that make a card something other than its namesake.
const VARIANTS: [&str; 14] =
    ["LAPTOP", "TI", "SUPER", "XT", "XTX", "GRE", "D", "MAX", "SFF", "PRO", "MIG", "EMBEDDED", "QUADRO", "HD"];
/// Words that tell whose a card is.
const BRANDS: [(Vendor, [&str; 3]); 3] = [
    (Vendor::Nvidia, ["NVIDIA", "GEFORCE", "RTX"]),
    (Vendor::Amd, ["AMD", "RADEON", "RX"]),
    (Vendor::Intel, ["INTEL", "ARC", "IRIS"]),
];
/// No more of a name is read, since it may be of any length.
const MOST_CHARACTERS: usize = 200;

/// A name's words, in capitals.
#[derive(Debug, PartialEq)]
pub struct Name(Vec<String>);

/// How well a name fits a known one. The better sorts last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Likeness {
    shared_words: usize,
    left_out_words: std::cmp::Reverse<usize>,
}

fn has_digit(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit())
}

/// Adds the words that `joined` is made of, as `RTX4070TI` is of three.
fn add_words(joined: &str, words: &mut Vec<String>) {
    let is_number = |rest: &&str| has_digit(rest);
    if let Some((prefix, rest)) = PREFIXES.iter().find_map(|it| Some((it, joined.strip_prefix(it).filter(is_number)?)))
    {
        words.push(prefix.to_string());
        add_words(rest, words);
    } else if let Some((rest, suffix)) =
        SUFFIXES.iter().find_map(|it| Some((joined.strip_suffix(it).filter(is_number)?, it)))
    {
        add_words(rest, words);
        words.push(suffix.to_string());
    } else {
        words.push(if ["MOBILE", "NOTEBOOK"].contains(&joined) { "LAPTOP" } else { joined }.into());
    }
}

impl Name {
    pub fn new(text: &str) -> Self {
        let text: String = text.chars().take(MOST_CHARACTERS).collect();
        // Mesa adds the versions of its parts, which may hold anything.
        let own = text.split("(radeonsi").next().unwrap_or_default().to_ascii_uppercase();
        let mut words = Vec::new();
        for joined in own.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
            add_words(joined, &mut words);
        }
        // The letter of a W7900 or a B60 already says that it is a workstation's.
        let is_redundant = |pair: &[String]| pair[0] == "PRO" && pair[1].starts_with(|c: char| c.is_ascii_alphabetic());
        if let Some(index) = words.windows(2).position(is_redundant) {
            words.remove(index);
        }
        Self(words)
    }

    fn has(&self, word: &str) -> bool {
        self.0.iter().any(|own| own == word)
    }

    /// Whether it has a model's number, as against a memory's size or a generation.
    fn has_model(&self) -> bool {
        self.0.iter().any(|word| word.chars().filter(char::is_ascii_digit).count() >= 2 && !word.ends_with("GB"))
    }

    /// `None` unless this is a name for the `known` card of this vendor.
    pub fn likeness(&self, known: &Self, vendor: Vendor) -> Option<Likeness> {
        let (shared, left_out): (Vec<_>, Vec<_>) = known.0.iter().partition(|word| self.has(word));
        // A name without a number, such as Arc Graphics, needs all of its words, and is that of no numbered card.
        let is_whole = match known.0.iter().any(|word| has_digit(word)) {
            true => left_out.iter().all(|word| OPTIONAL.contains(&word.as_str())),
            false => left_out.is_empty() && !self.has_model(),
        };
        let is_variant = VARIANTS.iter().any(|word| self.has(word) && !known.has(word));
        let is_anothers =
            BRANDS.iter().any(|(owner, words)| *owner != vendor && words.iter().any(|word| self.has(word)));
        (is_whole && !is_variant && !is_anothers)
            .then_some(Likeness { shared_words: shared.len(), left_out_words: std::cmp::Reverse(left_out.len()) })
    }

    /// The edits that lead from one to the other, without the words of brands.
    pub fn distance(&self, other: &Self) -> usize {
        let is_own = |word: &&str| !BRANDS.iter().any(|(_, words)| words.contains(word)) && *word != "GPU";
        let [own, others] =
            [self, other].map(|name| name.0.iter().map(String::as_str).filter(is_own).collect::<String>());
        strsim::damerau_levenshtein(&own, &others)
    }
}

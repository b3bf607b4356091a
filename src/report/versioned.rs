//! JSON files that say which version of their format they have.

use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Some editors put this at the start of a file that they save.
const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Deserialize)]
struct Version {
    format: u64,
}

/// Reads JSON whose `format` field is at most `newest`.
pub fn parse_versioned<T: DeserializeOwned>(bytes: &[u8], newest: u64) -> Result<T, String> {
    let corrupt = |error| format!("it is corrupt ({error})");
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(bytes);
    let Version { format } = serde_json::from_slice(bytes).map_err(corrupt)?;
    if format > newest {
        return Err(format!("it has format {format}, from a newer offblas; this one reads up to {newest}"));
    }
    serde_json::from_slice(bytes).map_err(corrupt)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Deserialize, PartialEq)]
    struct File {
        size: u32,
    }

    fn parse(text: &str) -> Result<File, String> {
        parse_versioned(text.as_bytes(), 2)
    }

    #[test]
    fn older_formats_unknown_fields_and_a_byte_order_mark_are_accepted() {
        assert_eq!(parse(r#"{"format": 1, "size": 7}"#), Ok(File { size: 7 }));
        assert_eq!(parse("\u{feff}{\"format\": 2, \"size\": 7, \"later\": []}"), Ok(File { size: 7 }));
    }

    #[test]
    fn a_newer_format_is_not_called_corrupt() {
        let error = parse(r#"{"format": 3, "size": "large"}"#).unwrap_err();
        assert_eq!(error, "it has format 3, from a newer offblas; this one reads up to 2");
        for text in ["", r#"{"size": 7}"#, r#"{"format": 2, "size": "large"}"#] {
            assert!(parse(text).unwrap_err().starts_with("it is corrupt"), "{text}");
        }
    }
}

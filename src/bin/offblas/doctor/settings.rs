//! The settings in force, and where each was made.

use crate::table::{Align, Table};
use offblas::facade::{DEFAULT_IDLE, Devices, Emulate, Entry, HostChoice, Memory, Profile, Settings, Source};
use std::path::PathBuf;

/// The source of a setting that nobody has made.
const DEFAULT: &str = "default";

/// One of them.
pub struct Setting {
    /// In the JSON.
    pub name: String,
    /// In a settings file.
    key: String,
    pub value: String,
    /// A variable's name, a file and its line, or `default`.
    pub source: String,
}

fn or_none(words: impl IntoIterator<Item = impl ToString>) -> String {
    let words: Vec<_> = words.into_iter().map(|word| word.to_string()).collect();
    if words.is_empty() { "none".into() } else { words.join(",") }
}

fn path(path: Option<&PathBuf>) -> String {
    or_none(path.map(|path| path.display()))
}

/// Each key but the thresholds, with its value.
fn values(settings: &Settings, threads: usize) -> Vec<(&'static str, String)> {
    let device = match &settings.devices {
        Devices::Default => "default".into(),
        Devices::Listed(indices) => or_none(indices),
        Devices::All => "all".into(),
    };
    let host = match &settings.host {
        HostChoice::Callers => "the program's own".into(),
        HostChoice::Builtin => "builtin".into(),
        HostChoice::Path(library) => path(Some(library)),
    };
    let memory = match settings.memory {
        Memory::Bytes(bytes) => format!("{bytes} bytes"),
        Memory::Share(share) => format!("{} % of what is free", share * 100.0),
    };
    let profile = match Profile::load(settings) {
        Ok(Some(_)) => path(settings.profile.as_ref()),
        Ok(None) => "none (\"offblas tune\" measures one)".into(),
        Err(problem) => problem,
    };
    let emulate = match settings.emulate {
        Emulate::Never => "false",
        Emulate::WhereFaster => "true",
        Emulate::Always => "always",
    };
    let least_saving = settings
        .least_saving
        .map_or("a fifth of the device's start".into(), |least| format!("{} s", least.as_secs_f64()));
    vec![
        ("mode", settings.mode.to_string()),
        ("backend", settings.backend.to_string()),
        ("device", device),
        ("host", host),
        ("memory", memory),
        ("skip", or_none(&settings.skip)),
        ("keep", settings.keep.to_string()),
        ("panel", settings.panel.to_string()),
        ("tile", settings.tile.map_or("chosen for each call".into(), |edge| edge.to_string())),
        ("threads", settings.threads.unwrap_or(threads).min(threads).to_string()),
        ("isolate", settings.isolate.to_string()),
        ("emulate", emulate.into()),
        ("in_place", settings.in_place.to_string()),
        ("idle", format!("{} s", settings.idle.unwrap_or(DEFAULT_IDLE).as_secs_f64())),
        ("timeout", format!("{} s", settings.timeout.as_secs_f64())),
        ("learn", settings.fixing.is_none().to_string()),
        ("least_saving", least_saving),
        ("verify", settings.verify.to_string()),
        ("strict", settings.strict.to_string()),
        ("report", path(settings.report.as_ref())),
        ("job", or_none(&settings.job)),
        ("log", settings.log.clone().unwrap_or("warn".into())),
        ("profile", profile),
        ("sysroot", path(Some(&settings.sysroot))),
    ]
}

/// Every setting, for a process that may use so many threads.
pub fn in_force(settings: &Settings, threads: usize) -> Vec<Setting> {
    let setting = |name: String, key: String, value| {
        let source = settings.sources.get(&key).map_or(DEFAULT.into(), Source::to_string);
        Setting { name, key, value, source }
    };
    let threshold = |routine: Entry| {
        let area = settings.thresholds[routine.index()]?;
        Some(setting(format!("{routine}_threshold"), format!("{routine}_thresh"), area.to_string()))
    };
    let plain = values(settings, threads).into_iter().map(|(key, value)| setting(key.into(), key.into(), value));
    plain.chain(Entry::all().filter_map(threshold)).collect()
}

/// The files, the settings and what is wrong with them. Unless it `is_verbose`, only what somebody has set.
pub fn text(settings: &Settings, in_force: &[Setting], is_verbose: bool) -> String {
    let mut text = String::new();
    if is_verbose || !settings.files.is_empty() {
        text += if settings.files.is_empty() { "\nSettings files\n  none\n" } else { "\nSettings files\n" };
    }
    for file in &settings.files {
        text += &format!("  {}\n", file.path.display());
        if !file.programs().is_empty() {
            text += &format!("    has tables for {}; --program NAME shows their settings\n", or_none(file.programs()));
        }
    }
    let mut table = Table::with_headings(["key", "from", "value"].map(|heading| (heading, Align::Left)));
    for Setting { key, value, source, .. } in in_force.iter().filter(|it| is_verbose || it.source != DEFAULT) {
        table.push([key.clone(), source.clone(), value.clone()]);
    }
    if table.rows().len() > 1 || !settings.problems.is_empty() {
        text += &format!("\nSettings\n{table}");
    }
    text.extend(settings.problems.iter().map(|problem| format!("  wrong: {problem}\n")));
    text
}

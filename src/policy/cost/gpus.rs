//! The GPUs whose speed is known, from `gpus.csv`.

use super::gpu_names::Name;
use crate::config::Backend;
use crate::device::{Class, Info, NoEmulation, Vendor};
use once_cell::race::OnceBox;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

/// The memory of a card that is named but not in the table.
const UNKNOWN_MEMORY_GIB: usize = 16;
/// So many names are offered in place of one that is not known.
const NEAREST_NAMES: usize = 3;

/// What a GPU is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Kind {
    Server,
    Desktop,
    Laptop,
    Integrated,
}

/// One row of the table.
#[derive(Debug, PartialEq, Serialize)]
#[expect(missing_docs, reason = "the table describes its columns")]
pub struct Gpu {
    pub name: &'static str,
    pub vendor: Vendor,
    pub kind: Kind,
    pub architecture: &'static str,
    /// 0 if the card has no doubles.
    pub fp64_tflops: f64,
    pub fp32_tflops: f64,
    pub int8_tops: Option<f64>,
    pub memory_gib: usize,
    pub memory_gbs: f64,
    pub link_gbs: f64,
    pub source: &'static str,
    #[serde(skip)]
    words: Name,
}

fn variant<'a, T: Deserialize<'a>>(word: &'a str) -> Option<T> {
    T::deserialize(IntoDeserializer::<serde::de::value::Error>::into_deserializer(word)).ok()
}

impl Gpu {
    fn parse(row: &'static str) -> Option<Self> {
        let [name, vendor, kind, architecture, fp64, fp32, int8, memory_gib, memory_gbs, link_gbs, source] =
            row.split(',').collect::<Vec<_>>().try_into().ok()?;
        Some(Self {
            name,
            vendor: variant(vendor)?,
            kind: variant(kind)?,
            architecture,
            fp64_tflops: fp64.parse().ok()?,
            fp32_tflops: fp32.parse().ok()?,
            int8_tops: if int8.is_empty() { None } else { Some(int8.parse().ok()?) },
            memory_gib: memory_gib.parse().ok()?,
            memory_gbs: memory_gbs.parse().ok()?,
            link_gbs: link_gbs.parse().ok()?,
            source,
            words: Name::new(name),
        })
    }

    /// Whether the card allows emulated doubles, with a cuBLAS that does.
    pub fn emulation(&self) -> Result<(), NoEmulation> {
        let major = self.architecture.split_once('.').and_then(|(major, _)| major.parse().ok());
        NoEmulation::check_capability(major.ok_or(NoEmulation::Backend)?)
    }

    /// Whether its published FP32 rate counts two instructions in a cycle, which compiled kernels seldom issue.
    pub(super) fn counts_dual_issue(&self) -> bool {
        ["gfx11", "gfx12"].iter().any(|family| self.architecture.starts_with(family))
    }
}

/// The table.
pub fn all() -> &'static [Gpu] {
    // A fork may come at any moment, so no lock guards this.
    static TABLE: OnceBox<Vec<Gpu>> = OnceBox::new();
    TABLE.get_or_init(|| {
        let rows = include_str!("gpus.csv").lines().filter(|line| !line.starts_with('#')).skip(1);
        Box::new(rows.map(|row| Gpu::parse(row).unwrap_or_else(|| panic!("gpus.csv has the row {row:?}"))).collect())
    })
}

/// The row for a card, by its name, or else by AMD's architecture, which its name may hold too.
pub fn find(name: &str, architecture: &str) -> Option<&'static Gpu> {
    let given = Name::new(name);
    let named = all().iter().filter_map(|gpu| Some((given.likeness(&gpu.words, gpu.vendor)?, gpu)));
    let by_architecture = |text: &str| {
        let target = text.split(|c: char| !c.is_ascii_alphanumeric()).find(|word| word.starts_with("gfx"))?;
        all().iter().find(|gpu| gpu.architecture == target)
    };
    named
        .max_by_key(|&(likeness, _)| likeness)
        .map(|(_, gpu)| gpu)
        .or_else(|| by_architecture(architecture))
        .or_else(|| by_architecture(name))
}

/// The known names that are most like `name`.
pub fn nearest(name: &str) -> Vec<&'static str> {
    let given = Name::new(name);
    let mut scored: Vec<_> = all().iter().map(|gpu| (given.distance(&gpu.words), gpu.name)).collect();
    scored.sort_by_key(|&(distance, _)| distance);
    scored.into_iter().take(NEAREST_NAMES).map(|(_, name)| name).collect()
}

/// A card that is not in this machine, as the back end that is usual for it would describe it.
pub fn described(name: &str) -> Info {
    let Some(gpu) = find(name, "") else {
        let unknown = Info::sketch(Backend::Cuda, Vendor::Nvidia, Class::Discrete);
        return Info { name: name.into(), memory_bytes: UNKNOWN_MEMORY_GIB << 30, ..unknown };
    };
    let class = if gpu.kind == Kind::Integrated { Class::Integrated } else { Class::Discrete };
    let backend = match (gpu.vendor, class) {
        (Vendor::Nvidia, _) => Backend::Cuda,
        (Vendor::Amd, Class::Discrete) => Backend::Rocm,
        (Vendor::Intel, Class::Discrete) => Backend::Oneapi,
        (Vendor::Amd | Vendor::Intel | Vendor::Other, _) => Backend::Opencl,
    };
    let sketch = Info::sketch(backend, gpu.vendor, class);
    Info {
        name: name.into(),
        memory_bytes: gpu.memory_gib << 30,
        emulation: gpu.emulation().and(sketch.emulation),
        may_drive_display: gpu.kind != Kind::Server,
        ..sketch
    }
}

//! `offblas doctor`.

use crate::{Outcome, Output, library, measure};
use offblas::config::{Backend, Memory, Settings, settings};
use offblas::device::{BACKENDS, Class, Info, Unusable, detect, locate, select};
use offblas::engine::{self, Engine, Ledger};
use offblas::model::profile::Profile;
use offblas::routine::{Elem, Routine};
use offblas::sys::dl::Library;
use serde_json::{Value, json};
use std::fmt::Write;

fn gib(bytes: usize) -> String {
    format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30))
}

fn capabilities(index: usize, info: &Info) -> (Value, String) {
    let types: Vec<_> = info.elems.iter().map(|elem| elem.prefix()).collect();
    let routines: Vec<_> = Routine::all()
        .filter(|routine| info.elems.contains(&routine.elem))
        .map(|routine| routine.to_string())
        .collect();
    let (largest, shares) = (info.largest_buffer_bytes.min(info.memory_bytes), info.class != Class::Discrete);
    let json = json!({
        "index": index, "name": info.label(), "architecture": info.architecture, "class": info.class, "types": types, "routines": routines,
        "memory_bytes": info.memory_bytes, "largest_buffer_bytes": largest, "pinned_staging": true, "shares_host_memory": shares, "reads_in_place": info.reads_in_place,
    });
    let memory = format!(
        "{} {}, buffers up to {}, pinned staging",
        gib(info.memory_bytes),
        if shares { "shared with the host" } else { "of its own" },
        gib(largest)
    );
    (
        json,
        format!(
            "    {index}: {} ({:?})\n       types {}; {} routines; {memory}\n",
            info.label(),
            info.class,
            types.join(" "),
            routines.len()
        ),
    )
}

/// The back end's devices, and whether one of them opens.
fn examine(backend: Backend) -> (Vec<Info>, Result<(), Unusable>) {
    let infos = select::list(backend, settings())
        .map(|candidates| candidates.into_iter().map(|candidate| candidate.info).collect());
    let opened = select::open(&Settings { backend, ..settings().clone() }, |_| true).map(drop);
    (
        infos.unwrap_or_default(),
        opened.or_else(|mut failures| failures.pop().map_or(Ok(()), |(_, unusable)| Err(unusable))),
    )
}

/// The programs of an active Python or conda environment load its MKL, which the bridge's may clash with.
fn load_the_environments_mkl() {
    let folders = locate::environments(settings()).into_iter().map(|prefix| prefix.join("lib"));
    let mut cores = folders.flat_map(|folder| locate::versions(&folder, "libmkl_core.so"));
    // One that does not load here does not load in a program either.
    cores.find(|core| Library::open_lazily(core).is_ok());
}

fn settings_in_force(profile: &str) -> Vec<(String, String)> {
    let settings = settings();
    let memory = match settings.memory {
        Memory::Bytes(bytes) => format!("{bytes} bytes"),
        Memory::Share(share) => format!("{} % of what is free", share * 100.0),
    };
    let fixed = [
        ("mode", settings.mode.to_string()),
        ("backend", settings.backend.to_string()),
        ("device", format!("{:?}", settings.devices).to_lowercase()),
        ("memory", memory),
        ("threads", offblas::sys::threads::count().to_string()),
        ("learn", settings.learn.to_string()),
        ("verify", settings.verify.to_string()),
        ("strict", settings.strict.to_string()),
        ("report", settings.report.as_ref().map_or("none".into(), |path| path.display().to_string())),
        ("profile", profile.into()),
    ];
    let thresholds = Routine::all().filter_map(|routine| {
        Some((format!("{routine}_threshold"), settings.thresholds[routine.index()]?.to_string()))
    });
    fixed.into_iter().map(|(name, value)| (name.into(), value)).chain(thresholds).collect()
}

pub fn main(output: Output) -> Outcome {
    let (host, visible) = (measure::host(), detect::visible(settings()));
    load_the_environments_mkl();
    let library = library::find().map_or_else(|missing| missing, |path| path.display().to_string());
    let mut text = format!(
        "Library:  {library}\nCPU BLAS: {}, {} threads (a program that has its own keeps it)\n",
        host.name(),
        host.threads()
    );
    let gpus: Vec<_> =
        visible.iter().map(|gpu| format!("{:?} {} ({:?})", gpu.vendor, gpu.label(), gpu.class)).collect();
    let hidden = detect::installed(&settings().sysroot).len().saturating_sub(visible.len());
    let hidden = if hidden > 0 { format!("; {hidden} hidden by a *_VISIBLE_DEVICES variable") } else { String::new() };
    writeln!(
        text,
        "GPUs:     {}{hidden}\n\nBack ends",
        if gpus.is_empty() { "Linux shows none".into() } else { gpus.join(", ") }
    )?;

    let mut backends = Vec::new();
    for (backend, _) in BACKENDS {
        let (infos, usable) = examine(backend);
        match &usable {
            Ok(()) if infos.iter().all(|info| info.class == Class::Cpu) => {
                writeln!(text, "  {backend}: usable, on the CPU, with OFFBLAS_BACKEND={backend}")?
            }
            Ok(()) => writeln!(text, "  {backend}: usable")?,
            Err(Unusable { cause, cure }) => {
                writeln!(text, "  {backend}: unusable\n    cause: {cause}\n    cure:  {cure}")?
            }
        }
        let (devices, lines): (Vec<_>, String) =
            infos.iter().enumerate().map(|(index, info)| capabilities(index, info)).unzip();
        text += &lines;
        let why = usable.err();
        backends.push(json!({ "name": backend, "usable": why.is_none(), "cause": why.as_ref().map(|why| &why.cause), "cure": why.as_ref().map(|why| &why.cure), "devices": devices }));
    }

    let opened = select::open(settings(), |_| true).unwrap_or_default();
    let selected = opened.first().map_or(Backend::Cpu, |opened| opened.info.backend);
    writeln!(text, "\nSelected: {selected}")?;
    let mut checks = Vec::new();
    for opened in opened {
        let (info, mut engine) = (opened.info.clone(), Engine::new(opened, settings()));
        // OpenCL would compile for a minute, and has no variable that lowers its precision.
        for elem in
            Elem::STANDARD.into_iter().filter(|elem| info.elems.contains(elem) && info.backend != Backend::Opencl)
        {
            let gemm = Routine::new(elem, offblas::routine::Kind::Gemm);
            let stop: Option<engine::Stop> = engine.prepare(gemm, &Ledger::default()).err();
            writeln!(
                text,
                "  {gemm} on {}: {}",
                info.label(),
                stop.as_ref().map_or("passes its check".into(), |stop| format!("stays on the CPU: {stop}"))
            )?;
            checks.push(json!({ "device": info.label(), "routine": gemm.to_string(), "passed": stop.is_none() }));
        }
    }

    let profile = match Profile::load(settings()) {
        Ok(Some(_)) => settings().profile.clone().unwrap_or_default().display().to_string(),
        Ok(None) => "none (\"offblas tune\" measures one)".into(),
        Err(problem) => problem,
    };
    let in_force = settings_in_force(&profile);
    writeln!(text, "\nSettings")?;
    in_force.iter().try_for_each(|(name, value)| writeln!(text, "  {name:<16} {value}"))?;
    let json = json!({
        "selected": selected, "library": library, "host": host.name(), "gpus": gpus, "backends": backends, "checks": checks,
        "order": select::attempts(settings()).iter().map(|attempt| attempt.backend).collect::<Vec<_>>(),
        "settings": in_force.into_iter().collect::<std::collections::BTreeMap<_, _>>(), "problems": settings().problems,
    });
    output.print(&json, text)
}

//! `offblas doctor`.

use crate::table::{Align, Table};
use crate::{Outcome, Output, library};
use offblas::facade::{
    BackendState, Class, Diagnosis, Info, KernelCheck, Memory, Profile, Routine, Unusable, settings,
};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const GIB: f64 = (1 << 30) as f64;

fn gib(bytes: usize) -> String {
    format!("{:.1} GiB", bytes as f64 / GIB)
}

/// What one device can do. The fields are its JSON.
#[derive(serde::Serialize)]
struct Capabilities<'a> {
    index: usize,
    name: &'a str,
    architecture: &'a str,
    class: Class,
    types: Vec<&'static str>,
    routines: Vec<String>,
    memory_bytes: usize,
    largest_buffer_bytes: usize,
    pinned_staging: bool,
    shares_host_memory: bool,
    reads_in_place: bool,
}

impl<'a> Capabilities<'a> {
    fn of_each(devices: &'a [Info]) -> Vec<Self> {
        devices.iter().enumerate().map(|(index, info)| Self::of(index, info)).collect()
    }

    fn of(index: usize, info: &'a Info) -> Self {
        let routines = Routine::all().filter(|routine| info.elems.contains(&routine.elem));
        Self {
            index,
            name: info.label(),
            architecture: &info.architecture,
            class: info.class,
            types: info.elems.iter().map(|elem| elem.prefix()).collect(),
            routines: routines.map(|routine| routine.to_string()).collect(),
            memory_bytes: info.memory_bytes,
            largest_buffer_bytes: info.largest_buffer_bytes.min(info.memory_bytes),
            pinned_staging: true,
            shares_host_memory: info.class != Class::Discrete,
            reads_in_place: info.reads_in_place,
        }
    }

    fn text(&self) -> String {
        let Self { index, name, class, .. } = self;
        let whose = if self.shares_host_memory { "shared with the host" } else { "of its own" };
        let abilities = format!("types {}; {} routines", self.types.join(" "), self.routines.len());
        let memory = format!("{} {whose}, buffers up to {}", gib(self.memory_bytes), gib(self.largest_buffer_bytes));
        format!("    {index}: {name} ({class:?})\n       {abilities}; {memory}, pinned staging\n")
    }
}

fn backend_text(BackendState { backend, devices, unusable }: &BackendState) -> String {
    let state = match unusable {
        Some(Unusable { cause, cure }) => format!("unusable\n    cause: {cause}\n    cure:  {cure}"),
        None if devices.iter().all(|info| info.class == Class::Cpu) => {
            format!("usable, on the CPU, with OFFBLAS_BACKEND={backend}")
        }
        None => "usable".into(),
    };
    let devices: String = Capabilities::of_each(devices).iter().map(Capabilities::text).collect();
    format!("  {backend}: {state}\n{devices}")
}

fn backend_json(BackendState { backend, devices, unusable }: &BackendState) -> Value {
    json!({
        "name": backend,
        "usable": unusable.is_none(),
        "cause": unusable.as_ref().map(|why| &why.cause),
        "cure": unusable.as_ref().map(|why| &why.cure),
        "devices": Capabilities::of_each(devices),
    })
}

fn check_text(KernelCheck { device, routine, failure }: &KernelCheck) -> String {
    match failure {
        Some(failure) => format!("  {routine} on {device}: stays on the CPU: {failure}\n"),
        None => format!("  {routine} on {device}: passes its check\n"),
    }
}

fn check_json(KernelCheck { device, routine, failure }: &KernelCheck) -> Value {
    json!({ "device": device, "routine": routine.to_string(), "passed": failure.is_none() })
}

fn gpu_names(diagnosis: &Diagnosis) -> Vec<String> {
    diagnosis.gpus.iter().map(|gpu| format!("{:?} {} ({:?})", gpu.vendor, gpu.label(), gpu.class)).collect()
}

struct Setting {
    name: String,
    value: String,
}

fn settings_in_force(threads: usize) -> Vec<Setting> {
    let settings = settings();
    let memory = match settings.memory {
        Memory::Bytes(bytes) => format!("{bytes} bytes"),
        Memory::Share(share) => format!("{} % of what is free", share * 100.0),
    };
    let profile = match Profile::load(settings) {
        Ok(Some(_)) => settings.profile.clone().unwrap_or_default().display().to_string(),
        Ok(None) => "none (\"offblas tune\" measures one)".into(),
        Err(problem) => problem,
    };
    let setting = |name: &str, value| Setting { name: name.into(), value };
    let mut in_force = vec![
        setting("mode", settings.mode.to_string()),
        setting("backend", settings.backend.to_string()),
        setting("device", format!("{:?}", settings.devices).to_lowercase()),
        setting("memory", memory),
        setting("threads", threads.to_string()),
        setting("learn", settings.learn.to_string()),
        setting("verify", settings.verify.to_string()),
        setting("strict", settings.strict.to_string()),
        setting("report", settings.report.as_ref().map_or("none".into(), |path| path.display().to_string())),
        setting("profile", profile),
    ];
    for routine in Routine::all() {
        if let Some(threshold) = settings.thresholds[routine.index()] {
            in_force.push(setting(&format!("{routine}_threshold"), threshold.to_string()));
        }
    }
    in_force
}

fn text(diagnosis: &Diagnosis, library: &str, in_force: &[Setting]) -> String {
    let Diagnosis { cpu, hidden_gpus, selected, .. } = diagnosis;
    let mut gpus = if diagnosis.gpus.is_empty() { "Linux shows none".into() } else { gpu_names(diagnosis).join(", ") };
    if *hidden_gpus > 0 {
        gpus += &format!("; {hidden_gpus} hidden by a *_VISIBLE_DEVICES variable");
    }
    let mut settings = Table::new([Align::Left, Align::Left]);
    for Setting { name, value } in in_force {
        settings.push([name.clone(), value.clone()]);
    }

    let mut text = format!("Library:  {library}\n");
    text += &format!("CPU BLAS: {}, {} threads (a program that has its own keeps it)\n", cpu.name, cpu.threads);
    text += &format!("GPUs:     {gpus}\n");
    text += "\nBack ends\n";
    text.extend(diagnosis.backends.iter().map(backend_text));
    text += &format!("\nSelected: {selected}\n");
    text.extend(diagnosis.checks.iter().map(check_text));
    text + &format!("\nSettings\n{settings}")
}

fn json(diagnosis: &Diagnosis, library: &str, in_force: &[Setting]) -> Value {
    json!({
        "selected": diagnosis.selected,
        "library": library,
        "host": diagnosis.cpu.name,
        "gpus": gpu_names(diagnosis),
        "backends": diagnosis.backends.iter().map(backend_json).collect::<Vec<_>>(),
        "checks": diagnosis.checks.iter().map(check_json).collect::<Vec<_>>(),
        "order": diagnosis.order,
        "settings": in_force.iter().map(|setting| (&setting.name, &setting.value)).collect::<BTreeMap<_, _>>(),
        "problems": settings().problems,
    })
}

pub fn main(output: Output) -> Outcome {
    let diagnosis = Diagnosis::of_this_machine();
    let library = match library::find() {
        Ok(path) => path.display().to_string(),
        Err(why_it_is_missing) => why_it_is_missing,
    };
    let in_force = settings_in_force(diagnosis.threads);
    output.print(&json(&diagnosis, &library, &in_force), text(&diagnosis, &library, &in_force))
}

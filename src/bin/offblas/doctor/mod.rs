//! `offblas doctor`.

mod settings;
mod verdict;

use crate::{Outcome, Output, library};
use offblas::facade::{
    BackendState, Class, Diagnosis, Emulation, GIGA, Info, KernelCheck, Routine, Settings, Unusable,
};
use serde_json::{Value, json};
use settings::Setting;
use std::collections::BTreeMap;
use verdict::Verdict;

const GIB: f64 = (1 << 30) as f64;

#[derive(clap::Args)]
pub struct Options {
    /// Show the settings of the program that has this file name
    #[arg(long, value_name = "NAME")]
    program: Option<std::path::PathBuf>,
    /// Also show the back ends whose hardware is not here, and the settings that have not been changed
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    output: Output,
}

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
    flushes_subnormals: bool,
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
            flushes_subnormals: info.flushes_subnormals,
        }
    }

    fn text(&self) -> String {
        let Self { index, name, class, .. } = self;
        let whose = if self.shares_host_memory { "shared with the host" } else { "of its own" };
        let abilities = format!("types {}; {} routines", self.types.join(" "), self.routines.len());
        let memory = format!("{} {whose}, buffers up to {}", gib(self.memory_bytes), gib(self.largest_buffer_bytes));
        let flushing = match self.flushes_subnormals {
            true => "       it flushes subnormal numbers, so calls of s and c near underflow stay on the CPU\n",
            false => "",
        };
        format!("    {index}: {name} ({class:?})\n       {abilities}; {memory}, pinned staging\n{flushing}")
    }
}

fn backend_text(BackendState { backend, devices, unusable }: &BackendState) -> String {
    let state = match unusable {
        Some(Unusable { cause, cure, .. }) => format!("unusable\n    cause: {cause}\n    cure:  {cure}"),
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

fn solver_text(solver: &Result<std::path::PathBuf, Unusable>) -> String {
    match solver {
        Ok(file) => format!("  solver: {}\n", file.display()),
        Err(Unusable { cause, cure, .. }) => format!("  solver: unusable\n    cause: {cause}\n    cure:  {cure}\n"),
    }
}

fn solver_json(solver: &Result<std::path::PathBuf, Unusable>) -> Value {
    match solver {
        Ok(file) => json!({ "usable": true, "file": file.to_string_lossy() }),
        Err(Unusable { cause, cure, .. }) => json!({ "usable": false, "cause": cause, "cure": cure }),
    }
}

fn emulation_text(emulation: &Emulation) -> String {
    match emulation {
        Emulation::On { flops } => {
            format!("  emulated doubles: on, at about {:.0} GFLOPS for a large dgemm\n", flops / GIGA)
        }
        Emulation::Off { cause, cure: None } => format!("  emulated doubles: off, since {cause}\n"),
        Emulation::Off { cause, cure: Some(cure) } => {
            format!("  emulated doubles: off\n    cause: {cause}\n    cure:  {cure}\n")
        }
    }
}

fn emulation_json(emulation: &Emulation) -> Value {
    match emulation {
        Emulation::On { flops } => json!({ "on": true, "gflops": flops / GIGA }),
        Emulation::Off { cause, cure } => json!({ "on": false, "cause": cause, "cure": cure }),
    }
}

fn text(diagnosis: &Diagnosis, library: &str, settings: &Settings, is_verbose: bool) -> String {
    let Diagnosis { cpu, hidden_gpus, selected, .. } = diagnosis;
    let mut gpus = if diagnosis.gpus.is_empty() { "Linux shows none".into() } else { gpu_names(diagnosis).join(", ") };
    if *hidden_gpus > 0 {
        gpus += &format!("; {hidden_gpus} hidden by a *_VISIBLE_DEVICES variable");
    }
    let keeping = diagnosis.keep_refusal.as_ref().map_or("works".into(), |why| format!("would keep nothing: {why}"));

    let mut text = format!("Library:  {library}\n");
    text += &format!("CPU BLAS: {}, {} threads (a program that has its own keeps it)\n", cpu.name, cpu.threads);
    text += &format!("GPUs:     {gpus}\n");
    match settings.fixing {
        Some(why) => text += &format!("Routes:   all are fixed, since {why}\n"),
        None if is_verbose => text += "Routes:   learnt from timings, but fixed for eigenvectors and their like\n",
        None => {}
    }
    if is_verbose || settings.keep {
        text += &format!("Keeping:  OFFBLAS_KEEP=1 {keeping}\n");
    }
    if let Some(blas) = &diagnosis.condas_blas {
        let cure = "preload offblas there, as \"offblas run\" does";
        text += &format!("Conda:    its programs load {} and never our libblas.so.3; {cure}\n", blas.display());
    }
    // Where none has opened, the obstacles say all that there is to say of those that were tried.
    let tried: Vec<_> = diagnosis.order.iter().take_while(|&backend| backend != selected).chain([selected]).collect();
    let is_shown =
        |state: &&BackendState| is_verbose || diagnosis.obstacles.is_empty() && tried.contains(&&state.backend);
    let backends: String = diagnosis.backends.iter().filter(is_shown).map(backend_text).collect();
    if !backends.is_empty() {
        text += &format!("\nBack ends\n{backends}");
    }
    text += &format!("\nSelected: {selected}\n");
    for (backend, Unusable { cause, cure, .. }) in &diagnosis.obstacles {
        text += &format!("  not {backend}\n    cause: {cause}\n    cure:  {cure}\n");
    }
    text.extend(diagnosis.checks.iter().filter(|check| is_verbose || check.failure.is_some()).map(check_text));
    text.extend(diagnosis.emulation.as_ref().map(emulation_text));
    text.extend(diagnosis.solver.as_ref().map(solver_text));
    text
}

fn json(diagnosis: &Diagnosis, library: &str, settings: &Settings, in_force: &[Setting]) -> Value {
    let obstacle = |(backend, why): &(_, Unusable)| json!({ "backend": backend, "cause": why.cause, "cure": why.cure });
    json!({
        "selected": diagnosis.selected,
        "obstacles": diagnosis.obstacles.iter().map(obstacle).collect::<Vec<_>>(),
        "emulation": diagnosis.emulation.as_ref().map(emulation_json),
        "library": library,
        "host": diagnosis.cpu.name,
        "gpus": gpu_names(diagnosis),
        "backends": diagnosis.backends.iter().map(backend_json).collect::<Vec<_>>(),
        "checks": diagnosis.checks.iter().map(check_json).collect::<Vec<_>>(),
        "order": diagnosis.order,
        "settings": in_force.iter().map(|setting| (&setting.name, &setting.value)).collect::<BTreeMap<_, _>>(),
        "sources": in_force.iter().map(|setting| (&setting.name, &setting.source)).collect::<BTreeMap<_, _>>(),
        "files": settings.files.iter().map(|file| file.path.to_string_lossy()).collect::<Vec<_>>(),
        "problems": settings.problems,
        "solver": diagnosis.solver.as_ref().map(solver_json),
        "fixed_routes": settings.fixing.map(|why| why.to_string()),
        "keep": { "usable": diagnosis.keep_refusal.is_none(), "cause": diagnosis.keep_refusal },
    })
}

pub fn main(options: Options) -> Outcome {
    let diagnosis = Diagnosis::of_this_machine();
    let library = match library::find() {
        Ok(path) => path.display().to_string(),
        Err(why_it_is_missing) => why_it_is_missing,
    };
    let settings = match options.program.as_ref().and_then(|path| path.file_name()) {
        Some(name) => Settings::for_program(|| vec![name.to_string_lossy().into()]),
        None => Settings::from_environment(),
    };
    let in_force = settings::in_force(&settings, diagnosis.threads);
    let Verdict { sentence, next_step } = Verdict::of(&diagnosis, &settings);
    let found = text(&diagnosis, &library, &settings, options.verbose);
    let set = settings::text(&settings, &in_force, options.verbose);
    let more = if options.verbose { "" } else { "\n\"offblas doctor --verbose\" shows every back end and setting." };
    let text = format!("{sentence}\nNext, {next_step}\n\n{found}{set}{more}");
    options.output.print(&json(&diagnosis, &library, &settings, &in_force), text)
}

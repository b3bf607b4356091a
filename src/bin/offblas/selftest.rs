//! `offblas selftest`: one parity suite, for every back end, through the library's C interface.

use crate::matrices::Matrices;
use crate::preload::{self, ClientOptions, Preload, Went};
use crate::{Outcome, measure};
use offblas::config::{Backend, Settings};
use offblas::device::select;
use offblas::host::Convention;
use offblas::op::Call;
use offblas::report::Report;
use offblas::routine::{Arg, Diag, Elem, Family, Kind, Operand, Routine, Scalar, Side, Trans, Uplo};
use serde::{Deserialize, Serialize};
use std::fmt::Write;

#[derive(Serialize, Deserialize)]
struct Row {
    routine: String,
    cases: usize,
    on_device: usize,
    failures: Vec<String>,
}

/// The routine with every combination of its flags, each with and without C's old values.
fn flag_cases(routine: Routine) -> Vec<Call<()>> {
    fn vary<T: Copy>(cases: Vec<Call<()>>, values: &[T], set: fn(&mut Call<()>) -> &mut T) -> Vec<Call<()>> {
        let with = |mut case: Call<()>, value| {
            *set(&mut case) = value;
            case.with_implied_sizes()
        };
        cases.into_iter().flat_map(|case| values.iter().map(move |&value| with(case, value))).collect()
    }
    let base = Call::shaped(routine, 67, 45, 53);
    let rank_transposes = [Trans::N, base.mirror()];
    let transposes = if base.family() == Family::RankK {
        &rank_transposes
    } else {
        &Trans::ALL[..2 + usize::from(routine.elem.is_complex())]
    };
    let fm = |arg| {
        if matches!(arg, Arg::RealAlpha | Arg::RealBeta) { routine.elem.output().real() } else { routine.elem.output() }
    };
    // SAFETY: the value was just written in this format.
    let scalar = |arg, value| unsafe { fm(arg).read(fm(arg).encode(value).as_ptr()) };
    routine.kind.row().arguments.iter().fold(vec![base], |cases, &arg| match arg {
        Arg::Side => vary(cases, Side::ALL, |case| &mut case.side),
        Arg::Uplo => vary(cases, Uplo::ALL, |case| &mut case.uplo),
        Arg::TransA => vary(cases, transposes, |case| &mut case.transa),
        Arg::TransB => vary(cases, transposes, |case| &mut case.transb),
        Arg::Diag => vary(cases, Diag::ALL, |case| &mut case.diag),
        // Only the plain integer product is ever offloaded.
        Arg::Alpha if routine.elem != Elem::I8 => {
            vary(cases, &[scalar(arg, Scalar::new(0.75, -0.5))], |case| &mut case.alpha)
        }
        Arg::Beta if routine.elem != Elem::I8 => {
            vary(cases, &[Scalar::ZERO, scalar(arg, Scalar::new(-1.5, 0.25))], |case| &mut case.beta)
        }
        _ => cases,
    })
}

fn suite(routine: Routine) -> Result<Row, String> {
    let mut row = Row { routine: routine.to_string(), cases: 0, on_device: 0, failures: Vec::new() };
    let mut run = |matrices: Matrices, stride, roundings| {
        let call = matrices.call();
        // SAFETY: `matrices` owns the operands.
        let went = unsafe { preload::call_preloaded(&call, [Convention::Fortran, Convention::Cblas][row.cases % 2]) }?;
        row.cases += 1;
        row.on_device += usize::from(went == Went::Device);
        let Call { side, uplo, transa, transb, diag, beta, .. } = call;
        let failure = matrices
            .check(stride, roundings)
            .err()
            .map(|error| format!("{call} {side:?} {uplo:?} {transa:?}{transb:?} {diag:?} beta={beta}: {error}"));
        row.failures.extend(failure);
        Ok::<_, String>(())
    };
    flag_cases(routine).iter().try_for_each(|case| run(Matrices::random(case, 3), 1, 2.0 * case.k as f64))?;
    // Libraries choose other kernels at this size, and the default tiles are several.
    let large = Call::shaped(routine, 1024, 1024, 1024);
    if std::env::var_os("OFFBLAS_TILE").is_none() && matches!(routine.kind, Kind::Gemm | Kind::Syrk | Kind::Trsm) {
        run(Matrices::random(&large, 1), 997, 1024.0)?;
        if routine.kind == Kind::Gemm && Elem::STANDARD.contains(&routine.elem) {
            // A times the identity is A, to the last bit, unless something rounds to TF32 or bf16.
            let fine = 1.0 + if routine.elem.is_double() { 2_f64.powi(-40) } else { 2_f64.powi(-20) };
            run(
                Matrices::new(&large, 0, |operand, row, col| {
                    if operand == Operand::A { fine } else { f64::from(row == col) }.into()
                }),
                997,
                0.0,
            )?;
        }
    }
    Ok(row)
}

pub fn main(options: ClientOptions) -> Outcome {
    if options.client {
        let routines: Vec<_> = Routine::all().collect();
        let bar = measure::progress_bar(routines.len());
        let rows = bar.wrap_iter(routines.into_iter()).map(|routine| {
            bar.set_message(routine.to_string());
            suite(routine)
        });
        return options.output.print(&rows.collect::<Result<Vec<_>, _>>()?, "");
    }
    let (preload, mut settings) = (Preload::new()?, Settings::from_environment());
    settings.backend = options.backend.unwrap_or(settings.backend);
    let backend = if select::expected(&settings).is_some() { settings.backend } else { Backend::Cpu };
    let path = preload.folder.path().join("report.json");
    let run = |tile: Option<&str>| {
        let fixed = [("OFFBLAS_MODE", "always"), ("OFFBLAS_STRICT", "1")]
            .into_iter()
            .chain(tile.map(|tile| ("OFFBLAS_TILE", tile)));
        let variables = fixed
            .map(|(name, value)| (name, value.into()))
            .chain([("OFFBLAS_BACKEND", backend.to_string()), ("OFFBLAS_REPORT", path.display().to_string())]);
        preload.client::<Vec<Row>>("selftest", &variables.collect::<Vec<_>>())
    };
    let (mut rows, tiled) = (run(None)?, run(Some("24"))?);
    let devices = Report::load(&path)?.devices;
    let info = devices
        .first()
        .and_then(|device| Some(select::list(device.backend, &settings).ok()?.into_iter().nth(device.index)?.info));

    let mut text = match &info {
        Some(info) => format!("{} ({})\n", info.label(), info.backend),
        None => "No GPU is in use (\"offblas doctor\" says why), so this checks only the CPU route.\n".into(),
    };
    writeln!(text, "  routine  cases  on device  result")?;
    for ((row, tiled), routine) in rows.iter_mut().zip(tiled).zip(Routine::all()) {
        row.cases += tiled.cases;
        row.on_device += tiled.on_device;
        row.failures.extend(tiled.failures);
        // bf16 and int8 kernels depend on more than the driver tells us.
        let promised = Elem::STANDARD.contains(&routine.elem)
            && info.as_ref().is_some_and(|info| info.elems.contains(&routine.elem));
        if promised && row.on_device < row.cases {
            row.failures.push("the device has this type, but did not compute every case".into());
        }
        writeln!(
            text,
            "  {:<7} {:>6} {:>10}  {}",
            row.routine,
            row.cases,
            row.on_device,
            row.failures.first().map_or("ok".into(), |first| format!("FAILED: {first}"))
        )?;
    }
    let failed = rows.iter().filter(|row| !row.failures.is_empty()).count();
    writeln!(text, "{} routines right, {failed} wrong", rows.len() - failed)?;
    let printed =
        options.output.print(&serde_json::json!({ "passed": failed == 0, "devices": devices, "routines": rows }), text);
    if failed > 0 { Err("the self-test failed".into()) } else { printed }
}

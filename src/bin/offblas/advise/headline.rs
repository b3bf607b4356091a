//! The one sentence that answers "should I book a GPU?".

use offblas::facade::{Forecast, RunEstimate, Shares, Workload, percent, seconds};

/// A smaller gain than this is within the noise of a run, and not worth a GPU's queue.
const LEAST_SPEEDUP: f64 = 1.1;
/// With less of the run than this, even calls that took no time would not reach that.
const LEAST_SHARE: f64 = 1.0 - 1.0 / LEAST_SPEEDUP;

pub fn helps(prediction: &RunEstimate) -> bool {
    prediction.speedup >= LEAST_SPEEDUP
}

/// Whether `OFFBLAS_KEEP` would make a difference that is worth telling.
pub fn keeping_helps(forecast: &Forecast) -> bool {
    forecast.keeping.speedup >= LEAST_SPEEDUP * forecast.plain.speedup
}

fn gain(gpu: &str, prediction: &RunEstimate, workload: &Workload) -> String {
    let [before, after, least, most] =
        [workload.elapsed_seconds, prediction.seconds, prediction.least_seconds, prediction.most_seconds].map(seconds);
    format!("on the {gpu} this run of {before} is predicted to take {after} ({least} to {most})")
}

fn why_not(workload: &Workload, best: &Forecast) -> String {
    let wall_seconds = workload.wall_seconds;
    let is_much = |seconds| seconds >= LEAST_SHARE * wall_seconds;
    let share = |seconds| percent(seconds, wall_seconds);
    let (movable_seconds, not_routed) = (workload.movable_seconds(), Shares::of(&workload.report).not_routed);
    if is_much(not_routed.seconds()) && not_routed.seconds() > movable_seconds {
        let (share, routines) = (share(not_routed.seconds()), not_routed.routines());
        format!("{share} of the run is in routines that offblas cannot move ({})", routines.escape_debug())
    } else if workload.groups.is_empty() {
        "the run made no large call that offblas can move".into()
    } else if !is_much(movable_seconds) {
        format!("only {} of the run is in calls that offblas can move", share(movable_seconds))
    } else if is_much(best.running_gain_seconds) {
        "each process would be done with its large calls before they had repaid the GPU's start".into()
    } else {
        "its calls would take about as long there, copies included, as they do on the CPU, or longer".into()
    }
}

/// `best` is the GPU to name, `best_keeping` the one to name for `OFFBLAS_KEEP`, and `own` this machine's.
pub fn headline(workload: &Workload, best: &Forecast, best_keeping: &Forecast, own: Option<&str>) -> String {
    let wall_seconds = workload.wall_seconds;
    let unpriced_seconds: f64 = workload.unpriced.values().sum();
    if wall_seconds <= 0.0 {
        "The report holds no times, so nothing can be predicted from it.".into()
    } else if helps(&best.plain) {
        let gain = gain(best.gpu, &best.plain, workload);
        match own {
            None => format!("A GPU would help: {gain}."),
            Some(own) if own == best.gpu => format!("This machine's GPU would help: {gain}."),
            Some(own) => format!("This machine's {own} would not help, but another GPU would: {gain}."),
        }
    } else if helps(&best_keeping.keeping) {
        let gain = gain(best_keeping.gpu, &best_keeping.keeping, workload);
        format!("A GPU would help only with OFFBLAS_KEEP=1, and if the large matrices seldom change: then {gain}.")
    } else if !workload.report.devices.is_empty() && workload.report.total().device > 0 {
        "Another GPU would not help, because the run's own has gained about as much as one of these would.".into()
    } else if unpriced_seconds >= LEAST_SHARE * wall_seconds {
        let share = percent(unpriced_seconds, wall_seconds);
        format!("Only a trial can tell whether a GPU would help, because {share} of the run cannot be priced.")
    } else {
        format!("A GPU would not help, because {}.", why_not(workload, best))
    }
}

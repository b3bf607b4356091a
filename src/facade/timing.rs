//! The best of several timed runs.

use std::convert::Infallible;
use std::time::{Duration, Instant};

const MOST_RUNS: usize = 20;
/// Once the runs together have taken this long, there are enough.
const ENOUGH: Duration = Duration::from_millis(150);
/// The first run pays for warming up, so there is a second unless it took this long.
const TOO_LONG_TO_REPEAT: Duration = Duration::from_secs(30);

/// The time of the shortest run, or the first error.
pub fn try_best_seconds<E>(mut run: impl FnMut() -> Result<(), E>) -> Result<f64, E> {
    try_best_of(|| {
        let start = Instant::now();
        run().map(|()| start.elapsed().as_secs_f64())
    })
}

/// The same for runs that time themselves.
pub fn try_best_of<E>(mut run: impl FnMut() -> Result<f64, E>) -> Result<f64, E> {
    let began = Instant::now();
    let mut best = f64::INFINITY;
    for finished in 1..=MOST_RUNS {
        best = best.min(run()?);
        let limit = if finished == 1 { TOO_LONG_TO_REPEAT } else { ENOUGH };
        if began.elapsed() >= limit {
            break;
        }
    }
    Ok(best)
}

/// The same for something that cannot fail.
pub fn best_seconds(mut run: impl FnMut()) -> f64 {
    let Ok(seconds) = try_best_seconds(|| {
        run();
        Ok::<_, Infallible>(())
    });
    seconds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_first_run_is_repeated_and_does_not_count() {
        let mut runs = 0;
        let seconds = best_seconds(|| {
            runs += 1;
            if runs == 1 {
                std::thread::sleep(ENOUGH);
            }
        });
        assert_eq!(runs, 2);
        assert!(seconds < ENOUGH.as_secs_f64(), "{seconds}");
    }

    #[test]
    fn an_error_is_not_timed() {
        assert_eq!(try_best_seconds(|| Err("lost")), Err("lost"));
    }
}

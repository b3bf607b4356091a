//! Times and shares, as people read them.

/// `part` of `whole`, in whole per cent.
pub fn percent(part: f64, whole: f64) -> String {
    format!("{:.0} %", if whole > 0.0 { 100.0 * (part / whole).clamp(0.0, 1.0) } else { 0.0 })
}

/// A time that stands alone, in the unit that suits it.
pub fn seconds(seconds: f64) -> String {
    let unit = TimeUnit::for_all([seconds]);
    TimeUnit { decimals: if seconds.abs() < 1.0 { 1 } else { 2 }, ..unit }.show(seconds)
}

/// The one unit and the one rounding that some times share, so that they can be compared at a glance.
#[derive(Clone, Copy)]
pub struct TimeUnit {
    name: &'static str,
    per_second: f64,
    decimals: usize,
}

impl TimeUnit {
    /// That which gives the longest of them four digits, and at least one decimal.
    pub fn for_all(times: impl IntoIterator<Item = f64>) -> Self {
        let longest = times.into_iter().map(f64::abs).fold(0.0, f64::max);
        let (name, per_second) = match longest {
            ..1e-3 => ("us", 1e6),
            ..1.0 => ("ms", 1e3),
            _ => ("s", 1.0),
        };
        let decimals = match longest * per_second {
            ..10.0 => 3,
            ..100.0 => 2,
            _ => 1,
        };
        Self { name, per_second, decimals }
    }

    /// One of them. No time at all is a dash.
    pub fn show(self, seconds: f64) -> String {
        let Self { name, per_second, decimals } = self;
        if seconds == 0.0 { "-".into() } else { format!("{:.decimals$} {name}", seconds * per_second) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_the_unit_that_suits_it() {
        assert_eq!([0.0, 2.5e-6, 1e-3, -0.25, 1.0].map(seconds), ["-", "2.5 us", "1.0 ms", "-250.0 ms", "1.00 s"]);
    }

    #[test]
    fn the_times_of_a_table_have_the_unit_and_the_rounding_of_the_longest() {
        let shown = |times: [f64; 3]| times.map(|time| TimeUnit::for_all(times).show(time));
        assert_eq!(shown([0.0004, 0.1934, 0.0]), ["0.4 ms", "193.4 ms", "-"]);
        assert_eq!(shown([0.5, 2.0, 12.0]), ["0.50 s", "2.00 s", "12.00 s"]);
    }
}

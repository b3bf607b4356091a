//! The square cases as an SVG: a panel for each routine, with the crossover marked.

use super::row::{Method, Row, Shape};
use crate::chart::{self, Axis, Colour, Key, Panel, Point};

const DOT_RADIUS: f64 = 3.0;

fn colour(method: Method) -> Colour {
    match method {
        Method::Cpu => Colour::BLACK,
        Method::Offblas => Colour::BLUE,
        Method::Plain => Colour::ORANGE,
        Method::Kernel => Colour::GREEN,
        Method::Emulated => Colour::SKY,
        Method::Nvblas => Colour::VERMILION,
        Method::Cublasxt => Colour::PURPLE,
    }
}

/// The order from which offblas stays ahead of the CPU, interpolated between the measured ones.
fn crossover(squares: &[Row]) -> Option<f64> {
    // The logarithm of the speed-up against that of the order, so that offblas is ahead above zero.
    let point = |row: &Row| Some(Point { x: (row.call.n as f64).ln(), y: row.speedup()?.ln() });
    let points: Vec<_> = squares.iter().filter_map(point).collect();
    let Some(last_loss) = points.iter().rposition(|point| point.y <= 0.0) else {
        return points.first().map(|point| point.x.exp());
    };
    let (loss, win) = (points[last_loss], *points.get(last_loss + 1)?);
    Some((loss.x + (win.x - loss.x) * loss.y / (loss.y - win.y)).exp())
}

fn caption(crossover: Option<f64>, smallest_order: usize) -> String {
    match crossover {
        Some(order) if order.round() <= smallest_order as f64 => format!("crossover: n ≤ {order:.0}"),
        Some(order) => format!("crossover: n = {order:.0}"),
        None => "no crossover".into(),
    }
}

/// The panel of one routine, whose squares come in growing order.
fn panel(squares: &[Row]) -> Panel {
    let smallest = squares[0].call;
    let rates = squares.iter().flat_map(|row| Method::ALL.map(|method| row.gflops(method))).flatten();
    let x = Axis::around("n", 2.0, squares.iter().map(|row| row.call.n as f64));
    let y = Axis::around("GFLOPS", 10.0, rates);
    let mut panel = Panel::new(&smallest.routine.to_string(), x, y);
    for method in Method::ALL {
        let point = |row: &Row| Some(Point { x: row.call.n as f64, y: row.gflops(method)? });
        let points: Vec<_> = squares.iter().filter_map(point).collect();
        panel.line(&points, colour(method));
        for point in points {
            panel.dot(point, DOT_RADIUS, colour(method), &format!("{:.1} GFLOPS", point.y));
        }
    }
    let order = crossover(squares);
    panel.mark(&caption(order, smallest.n), order);
    panel
}

/// The whole picture.
pub fn svg(title: &str, rows: &[Row]) -> String {
    let squares: Vec<_> = rows.iter().filter(|row| row.shape == Shape::Square).cloned().collect();
    let key = |method: Method| Key { name: method.heading(), colour: colour(method) };
    let legend: Vec<_> = Method::measured_in(&squares).into_iter().map(key).collect();
    let panels: Vec<_> = squares.chunk_by(|a, b| a.call.routine == b.call.routine).map(panel).collect();
    chart::svg(title, &legend, &panels)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::row::tests::square;

    /// The caption for these speed-ups at orders 128, 256 and so on.
    fn caption_of(speedups: &[f64]) -> String {
        let row = |(index, &speedup)| square(128_usize << index, Some(1.0), Some(speedup));
        caption(crossover(&speedups.iter().enumerate().map(row).collect::<Vec<_>>()), 128)
    }

    #[test]
    fn the_crossover_is_interpolated_after_the_last_loss() {
        assert_eq!(caption_of(&[0.5, 2.0]), "crossover: n = 181");
        assert_eq!(caption_of(&[3.0, 0.5, 2.0, 4.0]), "crossover: n = 362");
    }

    #[test]
    fn a_device_that_always_wins_or_ends_behind_has_none_in_range() {
        assert_eq!(caption_of(&[1.5, 2.0]), "crossover: n ≤ 128");
        assert_eq!(caption_of(&[1.5, 0.9]), "no crossover");
    }
}

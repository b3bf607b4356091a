//! Log-log panels in SVG.

use std::ops::{Range, RangeInclusive};

/// The margins around a panel's plotting area, which leave room for the labels.
const LEFT: f64 = 68.0;
const RIGHT_MARGIN: f64 = 24.0;
const TOP: f64 = 34.0;
const BOTTOM_MARGIN: f64 = 48.0;
/// Above the panels, for the title and the legend.
const HEADER: f64 = 56.0;
/// The width of one entry of the legend.
const KEY_WIDTH: usize = 140;
/// A tick outside this range is labelled with an exponent.
const PLAIN_TICKS: Range<f64> = 1e-2..1e5;

/// A panel's size in pixels, and how many stand in a row.
#[derive(Clone, Copy)]
pub struct Size {
    width: f64,
    height: f64,
    abreast: usize,
}

impl Size {
    const SMALL: Self = Self { width: 440.0, height: 300.0, abreast: 2 };
    /// A page stretches it to its own width, and the text with it, which must still be read on a phone.
    pub const ON_A_PAGE: Self = Self { width: 420.0, height: 330.0, abreast: 1 };

    fn right(self) -> f64 {
        self.width - RIGHT_MARGIN
    }

    fn bottom(self) -> f64 {
        self.height - BOTTOM_MARGIN
    }
}

/// One of Okabe and Ito's colours, which readers with any colour vision can tell apart.
#[derive(Clone, Copy)]
pub struct Colour(&'static str);

impl Colour {
    pub const BLACK: Self = Self("#000000");
    pub const BLUE: Self = Self("#0072b2");
    pub const ORANGE: Self = Self("#e69f00");
    pub const GREEN: Self = Self("#009e73");
    pub const VERMILION: Self = Self("#d55e00");
    pub const SKY: Self = Self("#56b4e9");
    pub const PURPLE: Self = Self("#cc79a7");
}

/// One entry of a legend.
#[derive(Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    pub colour: Colour,
}

/// A place in a panel, in the units of its axes.
#[derive(Clone, Copy)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

/// `text` as it must be written to stay text in XML or HTML.
pub fn escape(text: &str) -> String {
    let text = text.replace(char::is_control, " ").replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// A logarithmic axis, with a tick at each of some powers of its base.
pub struct Axis {
    label: &'static str,
    base: f64,
    powers: RangeInclusive<i32>,
}

impl Axis {
    /// The shortest that holds these positive values.
    pub fn around(label: &'static str, base: f64, values: impl Iterator<Item = f64> + Clone) -> Self {
        let powers = values.map(|value| value.log2() / base.log2());
        let low = powers.clone().reduce(f64::min).unwrap_or(0.0).floor() as i32;
        let high = powers.reduce(f64::max).unwrap_or(0.0).ceil() as i32;
        Self { label, base, powers: low..=high.max(low + 1) }
    }

    /// The value that lies this part of the way along.
    pub fn at(&self, fraction: f64) -> f64 {
        self.base.powf(f64::from(*self.powers.start()) * (1.0 - fraction) + f64::from(*self.powers.end()) * fraction)
    }

    /// How far along `value` lies, or the nearer end if it is off the axis.
    fn fraction(&self, value: f64) -> f64 {
        ((value / self.at(0.0)).ln() / (self.at(1.0) / self.at(0.0)).ln()).clamp(0.0, 1.0)
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        self.powers.clone().map(|power| self.base.powi(power))
    }
}

fn tick_label(tick: f64) -> String {
    if PLAIN_TICKS.contains(&tick) { format!("{tick}") } else { format!("{tick:.0e}") }
}

/// One plot.
pub struct Panel {
    pub x: Axis,
    pub y: Axis,
    size: Size,
    svg: String,
}

impl Panel {
    /// A small panel with its title, grid and labels, and no data yet.
    pub fn new(title: &str, x: Axis, y: Axis) -> Self {
        Self::sized(Size::SMALL, title, x, y)
    }

    /// The same in any size.
    pub fn sized(size: Size, title: &str, x: Axis, y: Axis) -> Self {
        let svg = format!(r#"<text x="{LEFT}" y="22" font-weight="bold">{}</text>"#, escape(title));
        let mut panel = Self { x, y, size, svg };
        panel.svg += &panel.grid();
        panel.svg += &panel.axis_labels();
        panel
    }

    fn grid(&self) -> String {
        let (right, bottom) = (self.size.right(), self.size.bottom());
        let mut svg = String::new();
        for tick in self.y.ticks() {
            let (y, text) = (self.pixels_down(tick), tick_label(tick));
            svg += &format!(r##"<path d="M{LEFT} {y:.1}H{right}" stroke="#ddd"/>"##);
            svg += &format!(r#"<text x="{LEFT}" y="{y:.1}" dx="-6" dy="4" text-anchor="end">{text}</text>"#);
        }
        for tick in self.x.ticks() {
            let (x, text) = (self.pixels_across(tick), tick_label(tick));
            svg += &format!(r##"<path d="M{x:.1} {TOP}V{bottom}" stroke="#ddd"/>"##);
            svg += &format!(r#"<text x="{x:.1}" y="{bottom}" dy="18" text-anchor="middle">{text}</text>"#);
        }
        svg
    }

    fn axis_labels(&self) -> String {
        let (right, bottom) = (self.size.right(), self.size.bottom());
        let (across, down) = ((LEFT + right) / 2.0, (TOP + bottom) / 2.0);
        let (x_label, y_label) = (self.x.label, self.y.label);
        format!(r#"<text x="{across}" y="{bottom}" dy="36" text-anchor="middle">{x_label}</text>"#)
            + &format!(r#"<text transform="translate(18 {down}) rotate(-90)" text-anchor="middle">{y_label}</text>"#)
    }

    fn pixels_across(&self, x: f64) -> f64 {
        LEFT + (self.size.right() - LEFT) * self.x.fraction(x)
    }

    fn pixels_down(&self, y: f64) -> f64 {
        self.size.bottom() - (self.size.bottom() - TOP) * self.y.fraction(y)
    }

    pub fn line(&mut self, points: &[Point], Colour(colour): Colour) {
        let pixels = |point: &Point| format!("{:.1},{:.1} ", self.pixels_across(point.x), self.pixels_down(point.y));
        let points: String = points.iter().map(pixels).collect();
        self.svg += &format!(r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#);
    }

    /// A dot that shows `tip` under the pointer.
    pub fn dot(&mut self, point: Point, radius: f64, Colour(colour): Colour, tip: &str) {
        let (x, y) = (self.pixels_across(point.x), self.pixels_down(point.y));
        self.svg += &format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius:.1}" fill="{colour}" fill-opacity="0.7">"#);
        self.svg += &format!("<title>{}</title></circle>", escape(tip));
    }

    /// A note in the top right corner, and a dashed line at `x`.
    pub fn mark(&mut self, note: &str, x: Option<f64>) {
        let (right, bottom) = (self.size.right(), self.size.bottom());
        self.svg += &format!(r#"<text x="{right}" y="22" text-anchor="end">{}</text>"#, escape(note));
        if let Some(x) = x {
            let x = self.pixels_across(x);
            self.svg += &format!(r##"<path d="M{x:.1} {TOP}V{bottom}" stroke="#666" stroke-dasharray="4 3"/>"##);
        }
    }
}

/// A whole picture: a title, a legend, and the panels in rows.
pub fn svg(title: &str, legend: &[Key], panels: &[Panel]) -> String {
    let size = panels.first().map_or(Size::SMALL, |panel| panel.size);
    let width = size.width * size.abreast as f64;
    let height = HEADER + size.height * panels.len().div_ceil(size.abreast) as f64;
    let mut svg = format!(r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" "#);
    svg += r#"font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>"#;
    svg += &format!(r#"<text x="12" y="20" font-size="14">{}</text>"#, escape(title));
    for (index, Key { name, colour: Colour(colour) }) in legend.iter().enumerate() {
        let x = 12 + KEY_WIDTH * index;
        svg += &format!(r#"<path d="M{x} 40h20" stroke="{colour}" stroke-width="3"/>"#);
        svg += &format!(r#"<text x="{x}" dx="26" y="44">{name}</text>"#);
    }
    for (index, panel) in panels.iter().enumerate() {
        let x = size.width * (index % size.abreast) as f64;
        let y = HEADER + size.height * (index / size.abreast) as f64;
        svg += &format!(r#"<g transform="translate({x} {y})">{}</g>"#, panel.svg);
    }
    svg + "</svg>\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn axis(base: f64, values: &[f64]) -> Axis {
        Axis::around("", base, values.iter().copied())
    }

    /// Both axes run from 1 to 100.
    fn panel() -> Panel {
        Panel::new("", axis(10.0, &[2.0, 50.0]), axis(10.0, &[2.0, 50.0]))
    }

    #[test]
    fn markup_in_a_name_stays_text() {
        assert_eq!(escape("<a b=\"&\">\n"), "&lt;a b=&quot;&amp;&quot;&gt; ");
    }

    #[test]
    fn an_axis_ends_at_the_nearest_powers_around_its_values() {
        let ticks = |base, values: &[f64]| axis(base, values).ticks().collect::<Vec<_>>();
        assert_eq!(ticks(10.0, &[250.0, 3.0]), [1.0, 10.0, 100.0, 1000.0]);
        assert_eq!(ticks(2.0, &[128.0, 512.0]), [128.0, 256.0, 512.0]);
        assert_eq!(ticks(2.0, &[128.0]), [128.0, 256.0]);
        assert_eq!(ticks(10.0, &[]), [1.0, 10.0]);
    }

    #[test]
    fn only_very_large_and_very_small_ticks_have_an_exponent() {
        assert_eq!([1e-3, 0.01, 16384.0, 1e5].map(tick_label), ["1e-3", "0.01", "16384", "1e5"]);
    }

    #[test]
    fn points_are_placed_by_their_logarithms_and_kept_within_the_panel() {
        let mut panel = panel();
        panel.line(&[1.0, 10.0, 1e9].map(|value| Point { x: value, y: value }), Colour::BLUE);
        assert!(panel.svg.contains(r#"points="68.0,252.0 242.0,143.0 416.0,34.0 ""#), "{}", panel.svg);
    }

    #[test]
    fn a_third_panel_begins_a_second_row() {
        let svg = svg("", &[], &[panel(), panel(), panel()]);
        for part in [r#"viewBox="0 0 880 656""#, "translate(0 56)", "translate(440 56)", "translate(0 356)"] {
            assert!(svg.contains(part), "{part} is not in {svg}");
        }
    }
}

//! Log-log panels in SVG.

use std::ops::RangeInclusive;

const WIDTH: f64 = 440.0;
const HEIGHT: f64 = 300.0;
const LEFT: f64 = 68.0;
const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 34.0;
const BOTTOM: f64 = HEIGHT - 48.0;
const HEADER: f64 = 56.0;
/// Okabe and Ito's colours, which readers with any colour vision can tell apart.
pub const COLOURS: [&str; 6] = ["#000000", "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7"];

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
        Self { label, base, powers: low..=(powers.reduce(f64::max).unwrap_or(0.0).ceil() as i32).max(low + 1) }
    }

    /// The value that lies this part of the way along.
    pub fn at(&self, fraction: f64) -> f64 {
        self.base.powf(f64::from(*self.powers.start()) * (1.0 - fraction) + f64::from(*self.powers.end()) * fraction)
    }

    fn fraction(&self, value: f64) -> f64 {
        ((value / self.at(0.0)).ln() / (self.at(1.0) / self.at(0.0)).ln()).clamp(0.0, 1.0)
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        self.powers.clone().map(|power| self.base.powi(power))
    }
}

/// One plot.
pub struct Panel {
    pub x: Axis,
    pub y: Axis,
    svg: String,
}

impl Panel {
    pub fn new(title: &str, x: Axis, y: Axis) -> Self {
        let mut panel = Self { x, y, svg: String::new() };
        let mut svg = format!(r#"<text x="{LEFT}" y="22" font-weight="bold">{}</text>"#, escape(title));
        let number = |tick: f64| if (1e-2..1e5).contains(&tick) { format!("{tick}") } else { format!("{tick:.0e}") };
        for tick in panel.y.ticks() {
            let ([_, y], text) = (panel.place([1.0, tick]), number(tick));
            svg += &format!(r##"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="#ddd"/>"##);
            svg += &format!(r#"<text x="{LEFT}" y="{y:.1}" dx="-6" dy="4" text-anchor="end">{text}</text>"#);
        }
        for tick in panel.x.ticks() {
            let ([x, _], text) = (panel.place([tick, 1.0]), number(tick));
            svg += &format!(r##"<path d="M{x:.1} {TOP}V{BOTTOM}" stroke="#ddd"/>"##);
            svg += &format!(r#"<text x="{x:.1}" y="{BOTTOM}" dy="18" text-anchor="middle">{text}</text>"#);
        }
        let (across, down) = ((LEFT + RIGHT) / 2.0, (TOP + BOTTOM) / 2.0);
        svg += &format!(r#"<text x="{across}" y="{BOTTOM}" dy="36" text-anchor="middle">{}</text>"#, panel.x.label);
        svg += &format!(
            r#"<text transform="translate(18 {down}) rotate(-90)" text-anchor="middle">{}</text>"#,
            panel.y.label
        );
        panel.svg = svg;
        panel
    }

    fn place(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        [LEFT + (RIGHT - LEFT) * self.x.fraction(x), BOTTOM - (BOTTOM - TOP) * self.y.fraction(y)]
    }

    pub fn line(&mut self, points: &[[f64; 2]], colour: &str) {
        let points: String =
            points.iter().map(|&point| self.place(point)).map(|[x, y]| format!("{x:.1},{y:.1} ")).collect();
        self.svg += &format!(r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#);
    }

    /// A dot that shows `tip` under the pointer.
    pub fn dot(&mut self, point: [f64; 2], radius: f64, colour: &str, tip: &str) {
        let ([x, y], tip) = (self.place(point), escape(tip));
        self.svg += &format!(
            r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius:.1}" fill="{colour}" fill-opacity="0.7"><title>{tip}</title></circle>"#
        );
    }

    /// A note in the top right corner, and a dashed line at `x`.
    pub fn mark(&mut self, note: &str, x: Option<f64>) {
        self.svg += &format!(r#"<text x="{RIGHT}" y="22" text-anchor="end">{}</text>"#, escape(note));
        if let Some([x, _]) = x.map(|x| self.place([x, 1.0])) {
            self.svg += &format!(r##"<path d="M{x:.1} {TOP}V{BOTTOM}" stroke="#666" stroke-dasharray="4 3"/>"##);
        }
    }
}

/// A whole picture: a title, a legend of names and colours, and the panels two abreast.
pub fn svg(title: &str, legend: &[(&str, &str)], panels: &[Panel]) -> String {
    let (width, height) = (2.0 * WIDTH, HEADER + HEIGHT * panels.len().div_ceil(2) as f64);
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">"#
    );
    svg += &format!(
        r#"<rect width="100%" height="100%" fill="white"/><text x="12" y="20" font-size="14">{}</text>"#,
        escape(title)
    );
    for (place, (name, colour)) in legend.iter().enumerate() {
        let x = 12 + 140 * place;
        svg += &format!(
            r#"<path d="M{x} 40h20" stroke="{colour}" stroke-width="3"/><text x="{x}" dx="26" y="44">{name}</text>"#
        );
    }
    for (index, panel) in panels.iter().enumerate() {
        let (x, y) = (WIDTH * (index % 2) as f64, HEADER + HEIGHT * (index / 2) as f64);
        svg += &format!(r#"<g transform="translate({x} {y})">{}</g>"#, panel.svg);
    }
    svg + "</svg>\n"
}

//! The plot: neighbours against eps, beside the k-distance plot. It takes so few elements that no library is needed, and all
//! its text is numbers and fixed words, so none needs escaping.

use super::axis::{Axis, count, mean, number};
use super::forecasts::Forecasts;
use super::text::NO_PAIRS;

/// The area inside a panel's axes, and the room that a whole panel takes.
const WIDTH: f64 = 390.0;
const HEIGHT: f64 = 290.0;
const PANEL: [f64; 2] = [510.0, 420.0];
/// The points on the curve of neighbours.
const POINTS: u32 = 390;
const BLUE: &str = "#1f66b0";
const RED: &str = "#c2410c";

/// `distances` are those to the `k`-th neighbour, ascending.
pub fn draw(forecasts: &Forecasts, k: usize, distances: &[f64]) -> String {
    let (width, height) = (2.0 * PANEL[0], PANEL[1]);
    let body = match Axis::of(forecasts) {
        Some(axes) => neighbors(forecasts, axes).placed(0) + &k_distances(forecasts, k, distances).placed(1),
        None => text([width / 2.0, height / 2.0], "text-anchor='middle' font-size='16'", NO_PAIRS),
    };
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' viewBox='0 0 {width} {height}' \
         font-family='sans-serif' font-size='12' fill='#222'>\n<title>Choosing eps</title>\n\
         <rect width='{width}' height='{height}' fill='white'/>\n{body}</svg>\n"
    )
}

fn neighbors(forecasts: &Forecasts, [x, y]: [Axis; 2]) -> Panel {
    let mut panel = Panel::new([x, y], [&forecasts.with_unit("eps"), "mean neighbours of a row"], mean);
    let curve: Vec<_> =
        (0..=POINTS).map(|i| forecasts.read(x.value(f64::from(i) / f64::from(POINTS)))).collect();
    let kind =
        if curve.iter().all(|row| row.low == row.high) { "exact" } else { "the band is the error range" };
    panel.title("Neighbours within eps", &format!("{}; {kind}", forecasts.whole));
    let point = |eps, pairs| [eps, forecasts.whole.neighbors(pairs)];
    let above = curve.iter().map(|row| point(row.eps, row.high));
    let below = curve.iter().map(|row| point(row.eps, row.low));
    panel.line(above.chain(below.rev()), &format!("fill='{BLUE}' fill-opacity='0.2'"));
    panel.curve(curve.iter().map(|row| [row.eps, row.neighbors]));
    for row in forecasts.table.iter().filter(|row| row.eps >= x.low) {
        let [x, y] = panel.at([row.eps, row.neighbors]);
        panel.body += &format!("<circle cx='{x:.1}' cy='{y:.1}' r='3' fill='{BLUE}'/>\n");
    }
    if let Some((_, eps)) = forecasts.asked {
        let neighbors = forecasts.read(eps).neighbors;
        let label = format!("eps {} gives {}", number(eps), mean(neighbors));
        // The curve rises, so there is room below it to the right, and above it to the left.
        let [across, down] = panel.at([eps, neighbors]);
        let place = if across < WIDTH / 2.0 && down < HEIGHT - 20.0 {
            [across + 8.0, down + 16.0]
        } else {
            [6.0, down - 6.0]
        };
        panel.mark(&[[x.low, neighbors], [eps, neighbors], [eps, y.low]], place, &label);
    }
    panel
}

fn k_distances(forecasts: &Forecasts, k: usize, distances: &[f64]) -> Panel {
    let (rows, eps) = (distances.len(), forecasts.asked.map(|(_, eps)| eps));
    // A few outliers would flatten the knee that the reader is looking for.
    let bottom = distances[0].min(eps.unwrap_or(0.0)).min(0.0);
    let (largest, most) = (distances[rows - 1] - bottom, 2.0 * (distances[rows * 49 / 50] - bottom));
    let top = bottom
        + 1.05 * if most > 0.0 { largest.min(most) } else { largest }.max(eps.unwrap_or(bottom) - bottom);
    let names =
        ["rows, sorted by that distance (%)", &forecasts.with_unit(&format!("distance to neighbour {k}"))];
    let mut panel = Panel::new([Axis::linear(0.0, 100.0), Axis::linear(bottom, top)], names, number);
    let shown = distances.partition_point(|&distance| distance <= top);
    let beyond = if shown < rows { format!("; {} off the top", rows - shown) } else { String::new() };
    let sample = format!("{} of {} rows{beyond}", count(rows as u64), count(forecasts.whole.left as u64));
    panel.title(&format!("k-distance plot, k = {k}"), &sample);
    let steps = distances.iter().take(shown + 1).enumerate().flat_map(|(row, &distance)| {
        [row, shown.min(row + 1)].map(|row| [100.0 * row as f64 / rows as f64, distance])
    });
    panel.curve(steps);
    if let Some(eps) = eps {
        let share = 100 * distances.partition_point(|&distance| distance <= eps) / rows;
        let place = [6.0, panel.at([0.0, eps])[1] - 6.0];
        panel.mark(&[[0.0, eps], [100.0, eps]], place, &format!("{share}% within eps {}", number(eps)));
    }
    panel
}

/// Elements round the top left corner of a pair of axes.
struct Panel {
    axes: [Axis; 2],
    body: String,
}

impl Panel {
    /// Draws the grid, the ticks and the names. `label` writes a tick of the upright axis.
    fn new(axes @ [x, y]: [Axis; 2], names: [&str; 2], label: fn(f64) -> String) -> Self {
        let (mut own, middle) = (Self { axes, body: String::new() }, "text-anchor='middle'");
        for tick in x.ticks() {
            own.line([[tick, y.low], [tick, y.high]], "stroke='#e4e4e4'");
            own.body += &text([own.at([tick, y.low])[0], HEIGHT + 18.0], middle, &number(tick));
        }
        for tick in y.ticks() {
            own.line([[x.low, tick], [x.high, tick]], "stroke='#e4e4e4'");
            own.body += &text([-7.0, own.at([x.low, tick])[1] + 4.0], "text-anchor='end'", &label(tick));
        }
        own.line([[x.low, y.high], [x.low, y.low], [x.high, y.low]], "fill='none' stroke='#666'");
        own.body += &text([WIDTH / 2.0, HEIGHT + 42.0], middle, names[0]);
        own.body += &text([-HEIGHT / 2.0, -68.0], "text-anchor='middle' transform='rotate(-90)'", names[1]);
        own
    }

    fn at(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        [self.axes[0].place(x) * WIDTH, (1.0 - self.axes[1].place(y)) * HEIGHT]
    }

    fn title(&mut self, title: &str, note: &str) {
        self.body += &text([0.0, -38.0], "font-size='15' font-weight='bold'", title);
        self.body += &text([0.0, -20.0], "fill='#666'", note);
    }

    fn line(&mut self, points: impl IntoIterator<Item = [f64; 2]>, style: &str) {
        let points: Vec<_> =
            points.into_iter().map(|point| self.at(point)).map(|[x, y]| format!("{x:.1},{y:.1}")).collect();
        self.body += &format!("<polyline {style} points='{}'/>\n", points.join(" "));
    }

    fn curve(&mut self, points: impl IntoIterator<Item = [f64; 2]>) {
        self.line(points, &format!("fill='none' stroke='{BLUE}' stroke-width='2' stroke-linejoin='round'"));
    }

    /// A dashed line, with a label.
    fn mark(&mut self, points: &[[f64; 2]], place: [f64; 2], label: &str) {
        self.line(points.iter().copied(), &format!("fill='none' stroke='{RED}' stroke-dasharray='5 4'"));
        self.body += &text(place, &format!("fill='{RED}'"), label);
    }

    fn placed(self, column: u8) -> String {
        format!("<g transform='translate({},66)'>\n{}</g>\n", 90.0 + f64::from(column) * PANEL[0], self.body)
    }
}

fn text([x, y]: [f64; 2], style: &str, words: &str) -> String {
    format!("<text x='{x:.1}' y='{y:.1}' {style}>{words}</text>\n")
}

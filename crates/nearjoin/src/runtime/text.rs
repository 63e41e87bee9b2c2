//! Numbers as messages give them.

pub fn duration(seconds: f64) -> String {
    if seconds < 1.0 {
        format!("in about {:.1} ms", seconds * 1e3)
    } else {
        format!("in about {seconds:.1} s")
    }
}

/// A number in few digits, then a space and its metric prefix if it has one.
pub fn rounded(number: f64) -> String {
    let step = ((number.max(1.0).log10() / 3.0) as usize).min(6);
    let scaled = number / 1000f64.powi(step as i32);
    format!(
        "{scaled:.*} {}",
        usize::from(scaled < 100.0 && scaled.fract() != 0.0),
        ["", "k", "M", "G", "T", "P", "E"][step]
    )
}

//! The names of the frames of the sky, which FITS and VOTable share.

/// `system` is in upper case. FK5 at J2000 is ICRS to within its own errors.
pub fn frame(system: &str, equinox: Option<f64>) -> String {
    match (system, equinox) {
        ("ICRS", _) | ("FK5", None | Some(2000.0)) => "ICRS".into(),
        (frame, None | Some(1950.0)) if frame.starts_with("FK4") => frame.into(),
        (frame, year) => year.map_or(frame.into(), |year| format!("{frame} {year}")),
    }
}

//! What unit tests share.

/// Reports a skip, or fails if `variable` says that the missing thing is required.
pub fn skip(variable: &str, reason: impl std::fmt::Display) {
    assert!(std::env::var_os(variable).is_none_or(|value| value != "1"), "{reason}");
    eprintln!("skipped: {reason}");
}

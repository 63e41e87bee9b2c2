//! Advice on what other programs, or other subcommands, call things. It replaces clap's guess from the spelling.

use clap::error::{ContextKind, ContextValue, ErrorKind};

const TIPS: [(&[&str], &str); 6] = [
    (&["--threshold", "--radius", "--cutoff"], "give --eps for a distance, or --min-similarity"),
    (&["--eps"], "knn takes --max-distance, and histogram takes --bins"),
    (&["--left-on"], "give --on, and --right-on if the right side's names differ"),
    (&["--by", "--select", "--how", "--count"], "this subcommand has no such flag"),
    (&["join", "merge"], "equi joins on equal keys, and range on distance"),
    (&["crossmatch", "xmatch"], "match finds each row's counterpart, and range finds all pairs"),
];

pub fn add(usage: &mut clap::Error) {
    let typed = match usage.kind() {
        ErrorKind::UnknownArgument => usage.get(ContextKind::InvalidArg),
        ErrorKind::InvalidSubcommand => usage.get(ContextKind::InvalidSubcommand),
        _ => None,
    };
    let Some(ContextValue::String(typed)) = typed else { return };
    if let Some(&(_, tip)) = TIPS.iter().find(|(words, _)| words.contains(&typed.as_str())) {
        usage.remove(ContextKind::SuggestedArg);
        usage.remove(ContextKind::SuggestedSubcommand);
        usage.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
}

//! What the name of a column says of it.

use nearjoin_io::fold;

/// The words for a latitude and a longitude, on the Earth and in the sky.
const SYSTEMS: [System; 3] = [
    System { latitude: &["lat", "latitude"], longitude: &["lon", "lng", "long", "longitude"] },
    System {
        latitude: &[
            "dec",
            "de",
            "decl",
            "declination",
            "dej2000",
            "decj2000",
            "deicrs",
            "decicrs",
            "dedeg",
            "decdeg",
        ],
        longitude: &["ra", "rightascension", "raj2000", "raicrs", "radeg"],
    },
    System { latitude: &["glat"], longitude: &["glon"] },
];
/// Words beside those that leave it the place itself.
const PLAIN: [&str; 7] = ["deg", "degrees", "dd", "decimal", "j2000", "icrs", "wgs84"];
/// Words beside those that make it something else.
const DERIVED: [&str; 9] = ["err", "error", "sigma", "std", "pm", "e", "unc", "uncertainty", "offset"];
/// The last word of a name that tells rows apart or sorts them into kinds.
const LABELS: [&str; 31] = [
    "", "id", "ids", "uid", "uuid", "guid", "pk", "idx", "index", "key", "row", "rowid", "no", "nr",
    "number", "fid", "gid", "oid", "objectid", "objid", "code", "zip", "zipcode", "postcode", "fips",
    "label", "labels", "class", "category", "target", "cluster",
];
/// The last word of a name for bits in which near things are near, and the words that may come before it.
const HASHES: [&str; 10] = [
    "hash",
    "hashes",
    "phash",
    "dhash",
    "ahash",
    "whash",
    "simhash",
    "fingerprint",
    "fingerprints",
    "imagehash",
];
const BEFORE_HASH: [&str; 10] =
    ["image", "img", "perceptual", "average", "p", "d", "a", "sim", "morgan", "maccs"];
const AXES: [&str; 3] = ["x", "y", "z"];

struct System {
    latitude: &'static [&'static str],
    longitude: &'static [&'static str],
}

/// A name that is a latitude's or a longitude's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    /// Tells the Earth from the sky.
    pub system: usize,
    pub is_latitude: bool,
    /// Whether that is all that it says, unlike `pickup_latitude`.
    pub is_whole: bool,
}

/// The kind of frame of the sky that a coordinate's name tells.
pub fn sky(name: &str) -> Option<&'static str> {
    [None, Some("equatorial"), Some("galactic")][place(name)?.system]
}

pub fn place(name: &str) -> Option<Place> {
    let find = |word: &str, is_whole| {
        SYSTEMS.iter().zip(0..).find_map(|(words, system)| {
            let is_latitude = words.latitude.contains(&word);
            (is_latitude || words.longitude.contains(&word)).then_some(Place {
                system,
                is_latitude,
                is_whole,
            })
        })
    };
    let all = words(name);
    let own: Vec<_> = all.iter().map(String::as_str).filter(|word| !PLAIN.contains(word)).collect();
    if own.iter().any(|word| DERIVED.contains(word)) {
        return None;
    }
    // In a longer name these two are ordinary words.
    let within = || {
        own.iter()
            .filter(|word| !["de", "long"].contains(word) || own.last() == Some(word))
            .find_map(|word| find(word.trim_end_matches(|letter: char| letter.is_ascii_digit()), false))
    };
    find(&own.concat(), true).or_else(|| find(&all.concat(), true)).or_else(within)
}

/// Which of x, y and z it is.
pub fn axis(name: &str) -> Option<usize> {
    AXES.iter().position(|axis| *axis == fold(name))
}

/// Whether it is that of an id, an index, a code or a target.
pub fn is_label(name: &str) -> bool {
    let folded = fold(name);
    // The last two are how pandas names an index.
    LABELS.contains(&words(name).last().map_or("", String::as_str))
        || folded.starts_with("unnamed:")
        || folded.starts_with("__index")
        || folded.starts_with("id_")
}

/// Whether it is that of a perceptual hash or a fingerprint, unlike `file_hash` and `fingerprint_id`.
pub fn is_hash(name: &str) -> bool {
    words(name).split_last().is_some_and(|(last, before)| {
        HASHES.contains(&last.as_str()) && before.iter().all(|word| BEFORE_HASH.contains(&word.as_str()))
    })
}

/// In lower case. A capital after a small letter starts one.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut is_after_small) = (String::new(), false);
    for letter in name.chars() {
        spaced.extend((is_after_small && letter.is_uppercase()).then_some(' '));
        spaced.push(letter);
        is_after_small = letter.is_lowercase();
    }
    spaced
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

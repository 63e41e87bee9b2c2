//! Which columns are the coordinates.

use std::sync::{Arc, Mutex};

use nearjoin::{How, Metric, Side};
use nearjoin_io::{Input, ReadOptions};
use nearjoin_table::{Columns, Form, Further, PointRequest, Result, Select, Target};

use crate::csv;

/// Reads the inputs, and gives the names of the last one's coordinates. `wanted` is `--columns`, or empty.
fn read(left: Input, right: Option<Input>, wanted: &str, metric: Option<Metric>) -> Result<String> {
    let names: Vec<_> = wanted.split(',').map(String::from).collect();
    let request = PointRequest {
        left,
        right,
        columns: [if wanted.is_empty() { Columns::Unnamed } else { Columns::Named(&names) }, Columns::AsLeft],
        flags: ["--columns", "--right-columns"],
        metric,
        unit: None,
        width: None,
        packing: None,
        by: None,
        further: Further::default(),
        prefer: None,
        form: Form::Pairs(How::Inner, None),
        select: Select::Nothing,
        target: Target::Text,
    };
    let tables = request.read()?;
    let table = &tables.side(Side::Right).table;
    Ok((0..table.columns()).map(|column| table.column_name(column)).collect::<Vec<_>>().join(","))
}

fn choose(text: &str, wanted: &str, metric: Option<Metric>) -> Result<String> {
    read(csv(text, ReadOptions::default()).1, None, wanted, metric)
}

/// A header above a row. The column `town` holds text, `flag` a boolean, and one whose name starts with `list` a list.
fn table(header: &str) -> String {
    let cell = |name: &str| match name {
        "town" => "Ur",
        "flag" => "true",
        _ if name.starts_with("list") => "\"[1, 2]\"",
        _ => "7",
    };
    format!("{header}\n{}\n", header.split(',').map(cell).collect::<Vec<_>>().join(","))
}

#[track_caller]
fn assert_refused(outcome: Result<String>, phrases: &[&str]) {
    let message = outcome.expect_err(phrases[0]).to_string();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{phrases:?} are not all in {message:?}");
}

#[test]
fn a_header_gives_coordinates_beyond_doubt() {
    let (sphere, plane) = (Some(Metric::Haversine), Some(Metric::Euclidean));
    for (header, wanted, metric, chosen) in [
        ("a,b,c", "", None, "a,b,c"),
        ("width,humid", "", None, "width,humid"),
        ("x,y,z", "", None, "x,y,z"),
        ("uid,x,y", "", None, "x,y"),
        ("zip,x,y", "", None, "x,y"),
        ("town,Y,X,flag,target", "", None, "Y,X"),
        ("id,town,list,score", "", None, "list[0],list[1]"),
        ("x,y,mass", "mass,x", None, "mass,x"),
        ("id,a", "id", None, "id"),
        ("lon,lat", "", sphere, "lat,lon"),
        ("town,Longitude,Latitude,pop", "", sphere, "Latitude,Longitude"),
        ("id,ra,ra_error,dec,dec_error,pmra", "", sphere, "dec,ra"),
        ("pickup_lng,pickup_lat,fare", "", sphere, "pickup_lat,pickup_lng"),
        ("decimalLongitude,decimalLatitude", "", sphere, "decimalLatitude,decimalLongitude"),
        ("ra,dec", "ra,dec", sphere, "dec,ra"),
        ("lon,north", "lon,north", sphere, "north,lon"),
        ("a,b", "b,a", sphere, "b,a"),
        ("id,lon,lat", "", plane, "lon,lat"),
    ] {
        assert_eq!(choose(&table(header), wanted, metric).unwrap(), chosen, "{header}");
    }
}

#[test]
fn doubt_is_refused_with_a_remedy() {
    let (sphere, plane) = (Some(Metric::Haversine), Some(Metric::Euclidean));
    let both_metrics = &["--metric haversine", "--metric euclidean"][..];
    for (header, wanted, metric, phrases) in [
        ("a,b,target", "", None, &["\"target\" may be", "--columns"][..]),
        ("x,y,mass", "", None, &["\"mass\" may or may not", "--columns"]),
        ("x1,x2,y", "", None, &["\"y\" is named like an axis", "--columns"]),
        ("town,a,b", "", None, &["\"town\" does not hold numbers", "\"a\", \"b\"", "--columns"]),
        ("list,list2", "", None, &["several that hold lists", "--columns"]),
        ("lat,lon,pop", "", plane, &["\"pop\" may or may not", "--columns"]),
        ("lat,lon", "", None, both_metrics),
        ("town,lon,lat,pop", "", None, both_metrics),
        ("ra,dec,z", "ra,dec", None, both_metrics),
        ("x,y", "", sphere, &["latitude first", "--columns"]),
        ("from_lat,from_lon,to_lat,to_lon", "", sphere, &["several columns", "--columns"]),
        ("from_lat,to_lat", "from_lat,to_lat", sphere, &["both", "latitude", "--columns"]),
        ("a,b", "a,b,a", None, &["\"a\" is listed twice", "--columns"]),
        ("a,b", "c", None, &["\"c\"", "--columns"]),
    ] {
        assert_refused(choose(&table(header), wanted, metric), phrases);
    }
}

#[test]
fn an_id_is_never_a_coordinate_unasked() {
    for name in ["id", "ID", "", "Unnamed: 0", "index", "user_id", "userId", "Row No.", "__index_level_0__"] {
        assert_refused(choose(&table(&format!("{name},a,b")), "", None), &["may be an id", "\"a\", \"b\""]);
        assert_eq!(choose(&table(&format!("{name},town,X,y")), "", None).unwrap(), "X,y");
    }
    let counted: String = (1..9).map(|row| format!("{row},0.5\n")).collect();
    for header in ["", "n,a\n"] {
        assert_refused(choose(&format!("{header}{counted}"), "", None), &["counts up", "--columns"]);
    }
    assert_eq!(choose(&format!("x,y\n{counted}"), "", None).unwrap(), "x,y");
}

#[test]
fn a_file_without_names_has_numbers() {
    assert_eq!(choose("1.5,2,3\n4,5,6\n", "2,0", None).unwrap(), "2,0");
    for wanted in ["x", "3"] {
        assert_refused(choose("1.5,2,3\n4,5,6\n", wanted, None), &["3 columns without names", "--columns"]);
    }
    assert_refused(choose("1,2x\n3,4\n", "", None), &["a header or a row"]);
}

#[test]
fn names_win_over_position() {
    let pair = |left: &str, right: &str, wanted, metric| {
        let [left, right] = [left, right].map(|header| csv(&table(header), ReadOptions::default()));
        read(left.1, Some(right.1), wanted, metric)
    };
    for (left, right, wanted, metric, chosen) in [
        ("x,y", "y,x", "", None, "x,y"),
        ("a,b,c", "C,A,B", "", None, "A,B,C"),
        ("a,b", "d,c", "", None, "d,c"),
        ("a,b,c", "c,b,a", "b,a", None, "b,a"),
        ("lat,lon", "longitude,latitude", "", Some(Metric::Euclidean), "latitude,longitude"),
        ("lat,lon", "lng,lat", "", Some(Metric::Haversine), "lat,lng"),
    ] {
        assert_eq!(pair(left, right, wanted, metric).unwrap(), chosen, "{left} and {right}");
    }
    assert_refused(pair("a,b", "b,c", "", None), &["would be compared with", "--right-columns"]);
}

#[test]
fn only_an_unasked_choice_is_noted() {
    for (wanted, expected) in [("", &["using 2 columns as coordinates: \"x\", \"y\""][..]), ("x,y", &[])] {
        let notes = Arc::new(Mutex::new(Vec::new()));
        let kept = Arc::clone(&notes);
        let options = ReadOptions {
            note: Some(Arc::new(move |_, note| kept.lock().unwrap().push(note.to_owned()))),
            ..ReadOptions::default()
        };
        read(csv(&table("town,x,y"), options).1, None, wanted, None).unwrap();
        assert_eq!(*notes.lock().unwrap(), expected);
    }
}

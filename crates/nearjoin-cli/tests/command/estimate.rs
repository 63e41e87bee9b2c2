//! `nearjoin estimate`.

use crate::{Folder, POINTS, assert_mentions, finish, repository};

#[test]
fn the_table_is_csv() {
    let folder = Folder::new().with("line.csv", "x\n0\n1\n3\n7\n");
    let table = "eps,neighbors,pairs,low,high,bytes\n1.0,0.5,1,1,1,16\n2.0,1.0,2,2,2,32\n7.0,3.0,6,6,6,96\n";
    assert_eq!(folder.run("estimate line.csv").0, table);
    assert_eq!(folder.run("estimate line.csv -o sizes.csv").0, "");
    assert_eq!(folder.text("sizes.csv"), table);
    assert_mentions(&folder.run("estimate line.csv --neighbors 2").0, &["\n4.0,2.0,4,4,4,64\n"]);
    assert_eq!(folder.run("estimate line.csv line.csv --neighbors 1 --only-eps").0, "0.0\n");
}

#[test]
fn its_eps_gives_a_join_the_neighbours() {
    let airports = std::fs::read(repository().join("examples/airports.csv")).unwrap();
    let (folder, input) =
        (Folder::new().with("airports.csv", airports), "airports.csv --metric haversine --unit mi");
    let eps = folder.run(&format!("estimate {input} --neighbors 4 --only-eps --plot eps.svg")).0;
    let pairs: f64 = folder.run(&format!("range {input} --count --eps {eps}")).0.trim().parse().unwrap();
    assert!((4.0..=4.05).contains(&(2.0 * pairs / 1737.0)), "{pairs} pairs within {eps}");
    assert_mentions(&folder.text("eps.svg"), &["<svg", "eps (mi)", "k = 4", "1,000 of 1,737 rows", "</svg>"]);
}

#[test]
fn a_refusal_leaves_no_file() {
    let folder = Folder::new().with("points", POINTS).with("gap.csv", "x,y\n0,0\n1,\n");
    let before = folder.names();
    for (arguments, phrase) in [
        ("points.csv --neighbors 3 --plot eps.svg -o sizes.csv", "at most 2"),
        ("points.csv --neighbors -1", "above 0"),
        ("points.csv --only-eps", "--neighbors"),
        ("points.csv --plot eps.png", ".svg"),
        ("points --plot points", "would overwrite the input"),
        ("points.csv --plot eps.svg --stats eps.svg", "its own file"),
        ("points.csv -o sizes.npy", ".csv"),
        ("gap.csv --plot eps.svg", "--skip-invalid"),
    ] {
        assert_mentions(&finish(&mut folder.command(&format!("estimate {arguments}")), 2).1, &[phrase]);
        assert_eq!(folder.names(), before, "{arguments}");
    }
}

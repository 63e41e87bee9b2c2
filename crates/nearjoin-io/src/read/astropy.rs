//! The YAML in which astropy describes a table, in the header of ECSV and in the metadata of Parquet.

use yaml_rust2::parser::{Event, MarkedEventReceiver, Parser};
use yaml_rust2::scanner::TScalarStyle;
use yaml_rust2::{ScanError, Yaml, YamlLoader};

const MAX_DEPTH: usize = 64;

/// A column of values, and the column of flags that says which of them are missing.
pub struct Mask {
    pub values: String,
    pub flags: String,
}

/// The name and the unit of each column that has one.
pub fn units(yaml: &str) -> Vec<(String, String)> {
    let Ok(table) = load(yaml) else { return Vec::new() };
    let unit = |column: &Yaml| Some((column["name"].as_str()?.into(), column["unit"].as_str()?.into()));
    table["datatype"].as_vec().into_iter().flatten().filter_map(unit).collect()
}

pub fn delimiter(yaml: &str) -> Result<Option<u8>, ScanError> {
    Ok(load(yaml)?["delimiter"].as_str().and_then(|text| text.bytes().next()))
}

pub fn masks(yaml: &str) -> Vec<Mask> {
    let Ok(table) = load(yaml) else { return Vec::new() };
    let (mut masks, mut nodes) = (Vec::new(), vec![&table["meta"]]);
    while let Some(node) = nodes.pop() {
        if let (Some(values), Some(flags)) = (node["data"]["name"].as_str(), node["mask"]["name"].as_str()) {
            masks.push(Mask { values: values.into(), flags: flags.into() });
        }
        nodes.extend(node.as_vec().into_iter().flatten());
        nodes.extend(node.as_hash().into_iter().flat_map(|members| members.values()));
    }
    masks
}

/// Aliases are read as null. Nothing that is needed has one, and copies of copies could fill the memory.
fn load(yaml: &str) -> Result<Yaml, ScanError> {
    let (mut parser, mut loader, mut depth) = (Parser::new_from_str(yaml), YamlLoader::default(), 0);
    loop {
        let (mut event, mark) = parser.next_token()?;
        match event {
            Event::StreamEnd => return Ok(loader.documents().first().cloned().unwrap_or(Yaml::Null)),
            Event::Alias(_) => event = Event::Scalar("~".into(), TScalarStyle::Plain, 0, None),
            Event::SequenceStart(..) | Event::MappingStart(..) => depth += 1,
            Event::SequenceEnd | Event::MappingEnd => depth -= 1,
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(ScanError::new(mark, "too deeply nested"));
        }
        loader.on_event(event, mark);
    }
}

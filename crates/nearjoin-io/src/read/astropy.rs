//! The YAML in which astropy describes a table, in the header of ECSV and in the metadata of Parquet.

use yaml_rust2::YamlLoader;

/// The name and the unit of each column that has one.
pub fn units(yaml: &str) -> Vec<(String, String)> {
    let documents = YamlLoader::load_from_str(yaml).unwrap_or_default();
    let columns = documents.first().and_then(|table| table["datatype"].as_vec());
    let unit =
        |column: &yaml_rust2::Yaml| Some((column["name"].as_str()?.into(), column["unit"].as_str()?.into()));
    columns.into_iter().flatten().filter_map(unit).collect()
}

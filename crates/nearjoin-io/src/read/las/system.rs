//! The horizontal reference system that a LAS file names, by GeoTIFF's keys or as well-known text.

use las::Header;

/// GeoTIFF's model type for a latitude and a longitude.
const GEOGRAPHIC_MODEL: u16 = 2;

#[derive(Default)]
pub struct System {
    /// In the EPSG's register.
    pub code: Option<u32>,
    pub is_geographic: bool,
}

impl System {
    /// `text` is that of an extended record, if one has it.
    pub fn of(header: &Header, text: Option<&[u8]>) -> Self {
        let by_text = header
            .get_wkt_crs_bytes()
            .or(text)
            .and_then(|text| Self::of_text(&String::from_utf8_lossy(text)));
        let by_keys = header.get_geotiff_crs().ok().flatten().map(|keys| {
            let (projected, geodetic) =
                (keys.get_projected_crs_geo_key_value(), keys.get_geodetic_crs_geo_key_value());
            let model = keys.get_gt_model_type_geo_key_value();
            let is_geographic =
                model.map_or(projected.is_none() && geodetic.is_some(), |model| model == GEOGRAPHIC_MODEL);
            // The others stand for none, and for one that the file defines.
            let code =
                if is_geographic { geodetic } else { projected }.filter(|code| (1024..32767).contains(code));
            Self { code: code.map(u32::from), is_geographic }
        });
        match (by_text, by_keys) {
            (Some(own), Some(other)) => Self { code: own.code.or(other.code), ..own },
            (own, other) => own.or(other).unwrap_or_default(),
        }
    }

    /// A projected system has a geographic one inside it. Each ends with its own code, if it has one.
    fn of_text(text: &str) -> Option<Self> {
        let after = |name: &str| text.split_once(name).map(|(_, rest)| rest);
        let projected = after("PROJCS[").or(after("PROJCRS["));
        let geodetic = after("GEODCRS[").filter(|_| text.contains("CS[ellipsoidal"));
        let inside = projected.or(after("GEOGCS[")).or(after("GEOGCRS[")).or(geodetic)?;
        let mut depth = 1;
        let end = inside.find(|letter| {
            depth += i32::from(letter == '[') - i32::from(letter == ']');
            depth == 0
        })?;
        let last = inside[..end].rsplit_once("[\"EPSG\",");
        let code = last
            .and_then(|(_, code)| code.trim_end().strip_suffix(']')?.trim_matches(['"', ' ']).parse().ok());
        Some(Self { code, is_geographic: projected.is_none() })
    }
}

//! The point clouds of laser scanners: LAS, and LAZ, its compressed form.

mod sizes;
mod system;

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, PrimitiveArray};
use arrow_schema::Field;
use las::{Header, PointData, PointDataBuilder};
use laz::ParLasZipDecompressor;

use super::options::Context;
use super::reader::{Decoded, Decoder, PART_BYTES, Reader, damaged};
use super::{COORDINATES, SYSTEM, guard};
use crate::error::Fault;
use crate::lines::Lines;
use system::System;

/// The usual number of points in a chunk of LAZ, which one thread decodes.
const CHUNK_POINTS: usize = 50_000;

/// `None` where the points' format lacks it.
type Dimension = fn(&PointData) -> Option<ArrayRef>;

const DIMENSIONS: [(&str, Dimension); 15] = [
    ("x", |points| array::<Float64Type>(points.x())),
    ("y", |points| array::<Float64Type>(points.y())),
    ("z", |points| array::<Float64Type>(points.z())),
    ("intensity", |points| array::<UInt16Type>(points.intensity())),
    ("return_number", |points| array::<UInt8Type>(points.return_number())),
    ("number_of_returns", |points| array::<UInt8Type>(points.number_of_returns())),
    ("classification", |points| array::<UInt8Type>(points.classification())),
    ("scan_angle", |points| array::<Float32Type>(points.scan_angle_degrees())),
    ("user_data", |points| array::<UInt8Type>(points.user_data())),
    ("point_source_id", |points| array::<UInt16Type>(points.point_source_id())),
    ("gps_time", |points| array::<Float64Type>(points.gps_time()?)),
    ("red", |points| array::<UInt16Type>(points.rgb()?.map(|colour| colour.0))),
    ("green", |points| array::<UInt16Type>(points.rgb()?.map(|colour| colour.1))),
    ("blue", |points| array::<UInt16Type>(points.rgb()?.map(|colour| colour.2))),
    ("nir", |points| array::<UInt16Type>(points.nir()?)),
];

fn array<T: ArrowPrimitiveType>(values: impl Iterator<Item = T::Native>) -> Option<ArrayRef> {
    Some(Arc::new(PrimitiveArray::<T>::new(Vec::from_iter(values).into(), None)))
}

pub struct Las {
    /// At the first point.
    file: BufReader<File>,
    header: Header,
    system: System,
    columns: Vec<(Field, Dimension)>,
    threads: Option<usize>,
}

impl Las {
    pub fn open(file: File, context: &Context) -> Result<Self, Fault> {
        let mut file = BufReader::new(file);
        let text = sizes::check_records(&mut file).map_err(|error| damaged("LAS", error))?;
        let header = Header::new(&mut file).map_err(|error| damaged("LAS", error))?;
        let (none, system) =
            (PointDataBuilder::new().for_header(&header).build(), System::of(&header, text.as_deref()));
        let column = |(name, dimension): (&str, Dimension)| {
            let mut field = Field::new(name, dimension(&none)?.data_type().clone(), true);
            if let Some(code) = system.code.filter(|_| ["x", "y"].contains(&name)) {
                field.metadata_mut().insert(SYSTEM, format!("EPSG:{code}"));
            }
            Some((field, dimension))
        };
        let columns = DIMENSIONS.into_iter().filter_map(column).collect();
        Ok(Self { file, header, system, columns, threads: context.options.threads })
    }
}

impl Reader for Las {
    fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|column| column.0.clone()).collect()
    }

    fn rows(&self) -> Option<u64> {
        Some(self.header.number_of_points())
    }

    /// Degrees beside a height make no distance.
    fn metadata(&self) -> HashMap<String, String> {
        (!self.system.is_geographic).then(|| (COORDINATES.into(), "x,y,z".into())).into_iter().collect()
    }

    fn read(self: Box<Self>, wanted: Vec<usize>, _: Vec<usize>) -> Result<Decoder, Fault> {
        let Self { mut file, header, columns, threads, .. } = *self;
        let (all, mut points) =
            (header.number_of_points(), PointDataBuilder::new().for_header(&header).build());
        let mut step = PART_BYTES / 4 / points.record_len();
        type Fill = Box<dyn FnMut(&mut [u8]) -> Result<(), Fault>>;
        let mut fill: Fill = if header.point_format().is_compressed && all > 0 {
            let vlr = header.laz_vlr().map_err(|error| damaged("LAZ", error))?;
            sizes::check_chunks(&mut file, &vlr, points.record_len(), all)
                .map_err(|error| damaged("LAZ", error))?;
            let mut decoder = ParLasZipDecompressor::new(file, vlr).map_err(|error| damaged("LAZ", error))?;
            let pool = guard::pool(threads)?;
            step = (2 * CHUNK_POINTS * pool.current_num_threads()).min(32 * step);
            Box::new(move |bytes| {
                pool.install(|| decoder.decompress_many(bytes)).map_err(|error| damaged("LAZ", error))
            })
        } else {
            Box::new(move |bytes| file.read_exact(bytes).map_err(|error| damaged("LAS", error)))
        };
        Ok(Box::new((0..all).step_by(step).map(move |first| {
            let rows = (all - first).min(step as u64) as usize;
            fill(points.resize_for(rows))?;
            let columns = wanted.iter().filter_map(|&at| columns[at].1(&points)).collect();
            Ok(Decoded { columns, rows, lines: Lines::default(), values: Vec::new() })
        })))
    }
}

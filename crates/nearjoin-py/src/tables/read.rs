//! The inputs of a join once the table layer has read them, and the columns that its result carries from them.

use std::collections::HashMap;

use arrow_schema::{DataType, Field};
use nearjoin::{How, Side};
use nearjoin_io::{Layout, Store, with_values};
use nearjoin_table::{
    Columns, Form, Further, Item, KeyNames, KeyedTables, Keys, Packing, PointRequest, PointTables, Select,
    Selection, Target, cluster_fields, membership_fields, verdict_fields,
};
use numpy::ndarray::{ArrayView2, ShapeBuilder};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::error::as_keywords;
use super::{Column, Input, Values, table_exception};
use crate::call::{Settings, exception};

/// Whole batches are gathered, since all of them are kept anyway.
const GATHER_MEMORY: u64 = u64::MAX;

/// Names, or a word for a choice without any.
#[derive(FromPyObject)]
enum Choice {
    Word(String),
    Names(Vec<String>),
}

/// What a join on distance asks of its inputs, read from the attributes of `nearjoin._sides.Asked`.
#[derive(FromPyObject)]
pub struct Asked<'py> {
    inputs: Vec<Bound<'py, Input>>,
    columns: [Choice; 2],
    keywords: [String; 2],
    width: Option<usize>,
    packing: Option<(usize, usize)>,
    by: Option<[Vec<String>; 2]>,
    further: FurtherNames,
    prefer: Option<String>,
    /// A kind of join, `clusters`, `memberships`, `verdicts`, `verdicts against`, `totals` or `rows`.
    form: String,
    distances: bool,
    select: Vec<String>,
    settings: Settings,
}

/// Read from the attributes of `nearjoin._sides.Further`.
#[derive(FromPyObject)]
struct FurtherNames {
    not_by: Option<[Vec<String>; 2]>,
    within: Vec<([String; 2], String)>,
    radii: [Option<String>; 2],
    weights: [Option<String>; 2],
    sample_weight: Option<String>,
    measured: Vec<String>,
    totals: Vec<String>,
    unit: Option<String>,
}

impl Asked<'_> {
    fn with_request<T: Send>(
        &self,
        work: impl FnOnce(&PointRequest<'_>) -> nearjoin_table::Result<T> + Send,
    ) -> PyResult<T> {
        let verdicts = match self.form.as_str() {
            "clusters" => Some(cluster_fields()),
            "memberships" => Some(membership_fields()),
            "verdicts" => Some(verdict_fields(false, self.distances)),
            "verdicts against" => Some(verdict_fields(true, self.distances)),
            "totals" => {
                Some(self.further.totals.iter().map(|name| Field::new(name, DataType::Null, true)).collect())
            }
            form => (form == "rows").then(Vec::new),
        };
        let form = match &verdicts {
            Some(verdicts) => Form::Rows(verdicts),
            None if self.distances => {
                Form::Pairs(self.form.parse().map_err(exception)?, self.settings.similarity())
            }
            None => Form::KeyPairs(self.form.parse().map_err(exception)?),
        };
        let columns = self.columns.each_ref().map(|choice| match choice {
            Choice::Names(names) => Columns::Named(names),
            Choice::Word(word) if word == "all" => Columns::All,
            Choice::Word(word) if word == "as left" => Columns::AsLeft,
            Choice::Word(_) => Columns::Unnamed,
        });
        let FurtherNames { not_by, within, radii, weights, measured, unit, .. } = &self.further;
        let within = within.iter().map(|(names, width)| Ok((names.clone(), width.parse()?)));
        let further = Further {
            not_by: not_by.as_ref().map(|names| names.each_ref().map(Vec::as_slice)),
            within: &within.collect::<nearjoin::Result<Vec<_>>>().map_err(exception)?,
            radii: radii.each_ref().map(Option::as_deref),
            weights: weights.each_ref().map(Option::as_deref),
            sample_weight: self.further.sample_weight.as_deref(),
            measured,
        };
        let mut inputs = self.inputs.iter().map(|input| input.get().input.clone());
        let request = PointRequest {
            left: inputs.next().ok_or_else(|| PyValueError::new_err("a join needs an input"))?,
            right: inputs.next(),
            columns,
            flags: self.keywords.each_ref().map(String::as_str),
            metric: self.settings.named_metric().map_err(exception)?,
            unit: unit.as_deref().map(str::parse).transpose().map_err(exception)?,
            width: self.width,
            packing: self.packing.map(|(columns, width)| Packing { columns, width }),
            by: self.by.as_ref().map(|by| by.each_ref().map(Vec::as_slice)),
            further,
            prefer: self.prefer.as_deref(),
            form,
            select: Select::of(&self.select),
            target: Target::Typed,
        };
        self.inputs[0].py().detach(|| work(&request)).map_err(table_exception)
    }
}

/// The names of the coordinates of each input, in order.
#[pyfunction]
pub fn coordinates(asked: Asked<'_>) -> PyResult<Vec<Vec<String>>> {
    asked.with_request(|request| request.coordinates())
}

/// The names of the keys of each input, in the order in which they pair up. Without `on`, every column is a key.
#[pyfunction]
pub fn key_names(inputs: [Bound<'_, Input>; 2], on: Option<[Vec<String>; 2]>) -> PyResult<[Vec<String>; 2]> {
    let find = || -> nearjoin_table::Result<_> {
        let files = [inputs[0].get().input.open()?, inputs[1].get().input.open()?];
        let keys = Keys::find(files.each_ref(), as_key_names(on.as_ref(), false))?;
        Ok([Side::Left, Side::Right].map(|side| {
            let name = |position: usize| files[side as usize].fields()[position].name().clone();
            keys.positions(side).into_iter().map(name).collect()
        }))
    };
    find().map_err(table_exception)
}

fn as_key_names(on: Option<&[Vec<String>; 2]>, nulls_equal: bool) -> KeyNames<'_> {
    KeyNames { names: on.map(|on| on.each_ref().map(Vec::as_slice)), flags: ["on", "right_on"], nulls_equal }
}

enum Read {
    Points(Box<PointTables>),
    Keys(Box<KeyedTables>),
}

#[pyclass(frozen, module = "nearjoin._native")]
pub struct Tables(Read);

#[pymethods]
impl Tables {
    #[staticmethod]
    fn of_points(asked: Asked<'_>) -> PyResult<Self> {
        let skip_invalid = asked.settings.skip_invalid;
        asked.with_request(|request| {
            let tables = request.read()?;
            if !skip_invalid {
                [tables.side(Side::Left)]
                    .into_iter()
                    .chain(tables.right())
                    .try_for_each(|table| table.check_finite())?;
            }
            tables.check_unchanged().map(|()| Self(Read::Points(tables.into())))
        })
    }

    /// Without `on`, every column is a key.
    #[staticmethod]
    fn of_keys(
        inputs: [Bound<'_, Input>; 2],
        on: Option<[Vec<String>; 2]>,
        nulls_equal: bool,
        how: &str,
        select: Vec<String>,
    ) -> PyResult<Self> {
        let (py, how) = (inputs[0].py(), how.parse::<How>().map_err(exception)?);
        let inputs = inputs.each_ref().map(|input| input.get().input.clone());
        let names = as_key_names(on.as_ref(), nulls_equal);
        let tables = py.detach(|| KeyedTables::read(&inputs, names, how, Select::of(&select)));
        Ok(Self(Read::Keys(tables.map_err(table_exception)?.into())))
    }

    /// A view of the coordinates of the left side, or of the right.
    fn points<'py>(this: Bound<'py, Self>, is_right: bool) -> PyResult<Bound<'py, PyAny>> {
        let table = &this.get().of_distance()?.side(side(is_right)).table;
        let shape = (table.rows(), table.columns()).set_f(table.layout() == Layout::ColumnMajor);
        with_values!(table.values(), values => {
            let view = ArrayView2::from_shape(shape, values).map_err(|error| PyValueError::new_err(error.to_string()))?;
            // SAFETY: the array keeps these tables alive, and they never change.
            let array = unsafe { PyArray2::borrow_from_array(&view, this.clone().into_any()) };
            array.call_method1("setflags", (false,)).map(|_| array.into_any())
        })
    }

    /// The bits of one of its rows, if they were packed here.
    fn bits(&self, is_right: bool) -> PyResult<Option<usize>> {
        Ok(self.of_distance()?.side(side(is_right)).bits)
    }

    /// The names of the columns that gave them.
    fn names(&self, is_right: bool) -> PyResult<Vec<String>> {
        Ok(self.of_distance()?.side(side(is_right)).names())
    }

    /// The left side's coordinates without rows.
    fn header(&self) -> PyResult<Input> {
        Ok(self.of_distance()?.side(Side::Left).header().into())
    }

    /// The bytes that reading has allocated.
    fn memory(&self) -> PyResult<u64> {
        Ok(self.of_distance()?.memory())
    }

    fn ranks(&self) -> PyResult<Option<Values>> {
        Ok(self.of_distance()?.ranks.clone().map(Values))
    }

    /// The unit of the distances, if it has one, and the steps in that if the coordinate counts time.
    fn unit(&self) -> PyResult<(Option<String>, Option<f64>)> {
        let tables = self.of_distance()?;
        Ok((tables.unit.map(|unit| unit.to_string()), tables.clock.map(|clock| clock.steps)))
    }

    /// Whether the caller or an input has asked for haversine.
    fn is_on_sphere(&self) -> PyResult<bool> {
        Ok(self.of_distance()?.metric == Some(nearjoin::Metric::Haversine))
    }

    /// Those of each side, where a column was named.
    fn radii(&self) -> PyResult<[Option<Values>; 2]> {
        Ok(self.of_distance()?.further.radii.clone().map(|radii| radii.map(Values)))
    }

    /// The same for weights.
    fn weights(&self) -> PyResult<[Option<Values>; 2]> {
        Ok(self.of_distance()?.further.weights.clone().map(|weights| weights.map(Values)))
    }

    /// Those of the left side and of the right, if there are any.
    fn keys(&self) -> Option<[Vec<Values>; 2]> {
        self.keyed()
            .map(|(_, values)| values.each_ref().map(|side| side.iter().cloned().map(Values).collect()))
    }

    /// The shard of each left row, among `count`.
    fn shards<'py>(&self, py: Python<'py>, count: usize) -> PyResult<Bound<'py, PyArray1<u32>>> {
        let (keys, values) = self.keyed().ok_or_else(|| PyValueError::new_err("there are no keys"))?;
        Ok(py.detach(|| keys.shards(&values[0], count)).map_err(table_exception)?.into_pyarray(py))
    }

    fn has_text_keys(&self) -> bool {
        self.keyed().is_some_and(|(keys, _)| keys.has_text())
    }

    /// For a join that matched nothing: a warning, if its keys nearly did.
    fn near_miss(&self, py: Python<'_>) -> Option<String> {
        py.detach(|| self.keyed()?.0.near_miss()).map(|warning| as_keywords(&warning))
    }

    /// Each column of the result: its name; whether it is a `number`, `given` by the join, `carried` or a shared `key`; whether
    /// it is of the right side; and its place among that input's columns, or among the given ones.
    fn items(&self) -> Vec<(String, &'static str, bool, usize)> {
        let describe = |(field, item): (&arrow_schema::FieldRef, Item)| {
            let (kind, side, place) = match item {
                Item::RowNumber(side) => ("number", side, 0),
                Item::Given(place) => ("given", Side::Left, place),
                Item::Column(side, place) => ("carried", side, place),
                Item::SharedKey => ("key", Side::Left, 0),
            };
            (field.name().clone(), kind, side == Side::Right, place)
        };
        self.selection().schema().fields().iter().zip(self.selection().items()).map(describe).collect()
    }

    fn metadata(&self) -> HashMap<String, String> {
        self.selection().schema().metadata().into()
    }

    /// The carried columns at these places of the result, for these rows. An absent row is its side's number of rows.
    fn gather(
        &self,
        places: Vec<usize>,
        left: PyReadonlyArray1<'_, i32>,
        right: Option<PyReadonlyArray1<'_, i32>>,
    ) -> PyResult<Vec<Column>> {
        let rows = [left.as_slice()?, right.as_ref().map_or(Ok(&[][..]), |right| right.as_slice())?]
            .map(bytemuck::cast_slice);
        let selection = self.selection().only(&places).map_err(table_exception)?;
        let column =
            |field: &arrow_schema::FieldRef| Column { field: field.as_ref().clone(), chunks: Vec::new() };
        let mut columns: Vec<_> = selection.schema().fields().iter().map(column).collect();
        let gathered = left.py().detach(|| {
            selection.pairs(self.carried(), rows, &[], GATHER_MEMORY, &mut |batch| {
                columns
                    .iter_mut()
                    .zip(batch.columns())
                    .for_each(|(column, chunk)| column.chunks.push(chunk.clone()));
                Ok(())
            })
        });
        gathered.map(|()| columns).map_err(table_exception)
    }
}

impl Tables {
    pub fn of_distance(&self) -> PyResult<&PointTables> {
        let Read::Points(tables) = &self.0 else { return Err(PyValueError::new_err("there are no points")) };
        Ok(tables)
    }

    fn keyed(&self) -> Option<(&Keys, &[Vec<nearjoin_table::Values>; 2])> {
        match &self.0 {
            Read::Points(tables) => tables.keys.as_ref().map(|(keys, values)| (keys, values)),
            Read::Keys(tables) => Some((&tables.keys, &tables.values)),
        }
    }

    fn selection(&self) -> &Selection {
        match &self.0 {
            Read::Points(tables) => &tables.selection,
            Read::Keys(tables) => &tables.selection,
        }
    }

    fn carried(&self) -> [&Store; 2] {
        match &self.0 {
            Read::Points(tables) => tables.carried(),
            Read::Keys(tables) => tables.carried(),
        }
    }
}

fn side(is_right: bool) -> Side {
    if is_right { Side::Right } else { Side::Left }
}

//! The columns of a result: some that the join gives, and some that it carries from its inputs.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use nearjoin::{How, Side};
use nearjoin_io::{Store, TableFile, take};

use crate::carry::{self, Carried, Target};
use crate::catalog::{Catalog, has_right_columns, listed_twice};
use crate::gather::{Delivery, Pairs, Placed};
use crate::{Keys, Result};

const FLAG: &str = "--select";
const MEASURES: [&str; 2] = ["distance", "similarity"];
/// The verdicts that are row numbers: in the input itself, and in the other set.
const VERDICT_ROWS: [&str; 2] = ["duplicate_of", "against"];

/// Which columns of the inputs a result has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Select<'a> {
    /// None: it has row numbers.
    Nothing,
    /// Every one.
    All,
    /// These, which may also be the join's own.
    Named(&'a [String]),
}

impl<'a> Select<'a> {
    /// Reads the word `all`, the word `none`, or names.
    pub fn of(words: &'a [String]) -> Self {
        match words {
            [word] if word == "all" => Self::All,
            [word] if word == "none" => Self::Nothing,
            names => Self::Named(names),
        }
    }
}

/// What a join gives.
#[derive(Clone, Copy)]
pub enum Form<'a> {
    /// Pairs of rows with their distances, or left rows alone. With a function from a distance, they have similarities too.
    Pairs(How, Option<fn(f64) -> f64>),
    /// The same without distances.
    KeyPairs(How),
    /// Rows of one input, each with these verdicts. One whose type is null gets another from [`Selection::typed_as`].
    Rows(&'a [Field]),
}

/// The verdicts of DBSCAN.
pub fn cluster_fields() -> Vec<Field> {
    vec![Field::new("label", DataType::Int64, true), Field::new("core", DataType::Boolean, true)]
}

/// Those of HDBSCAN.
pub fn membership_fields() -> Vec<Field> {
    vec![Field::new("label", DataType::Int64, true), Field::new("probability", DataType::Float64, true)]
}

/// The verdicts of deduplication, with or without another set to check against, and with or without the distances to those rows.
pub fn verdict_fields(has_other_set: bool, distances: bool) -> Vec<Field> {
    let count = 1 + usize::from(has_other_set);
    let rows = VERDICT_ROWS.into_iter().take(count).map(|name| Field::new(name, DataType::Int64, true));
    let measured = ["distance", "against_distance"].into_iter().take(if distances { count } else { 0 });
    let measured = measured.map(|name| Field::new(name, DataType::Float64, true));
    [Field::new("keep", DataType::Boolean, true)].into_iter().chain(rows).chain(measured).collect()
}

/// A column of a result.
#[derive(Clone, Copy)]
pub enum Item {
    /// The number of a side's row.
    RowNumber(Side),
    /// The distance or the similarity, or the verdict at this place.
    Given(usize),
    /// A column of one input, as it is there.
    Column(Side, usize),
    /// A key that has the values of both inputs.
    SharedKey,
}

#[derive(Clone)]
enum Entry {
    RowNumber(Side),
    Given(usize),
    Carried(Box<Carried>),
}

/// The columns of a result.
pub struct Selection {
    entries: Vec<Entry>,
    schema: SchemaRef,
    similarity: Option<fn(f64) -> f64>,
}

impl Selection {
    /// In a self-join, both files are the same. A key with one name on both sides is carried once.
    pub fn new(
        files: [&TableFile; 2],
        keys: Option<&Keys>,
        form: Form<'_>,
        select: Select<'_>,
        target: Target,
    ) -> Result<Self> {
        let (numbers, given) = match form {
            Form::Rows(verdicts) => (&["row"][..], verdicts.to_vec()),
            Form::Pairs(how, _) | Form::KeyPairs(how) if !has_right_columns(how) => {
                (&["left"][..], Vec::new())
            }
            Form::Pairs(_, similarity) => {
                let names = &MEASURES[..1 + usize::from(similarity.is_some())];
                (
                    &["left", "right"][..],
                    names.iter().map(|&name| Field::new(name, DataType::Float64, true)).collect(),
                )
            }
            Form::KeyPairs(_) => (&["left", "right"][..], Vec::new()),
        };
        let field = |entry: &Entry| match entry {
            &Entry::RowNumber(side) => Field::new(numbers[side as usize], DataType::Int64, true),
            &Entry::Given(place) => given[place].clone(),
            Entry::Carried(column) => column.field.clone(),
        };
        let numbered = crate::source::SIDES[..numbers.len()].iter().map(|&side| Entry::RowNumber(side));
        let own: Vec<_> = numbered.chain((0..given.len()).map(Entry::Given)).collect();
        let catalog = || {
            let reserved: Vec<_> = given.iter().map(|field| field.name().as_str()).collect();
            match form {
                Form::Pairs(how, _) | Form::KeyPairs(how) => Catalog::of_pairs(files, keys, how, &reserved),
                Form::Rows(_) => Catalog::of_rows(files[0], &reserved),
            }
        };
        let mut entries = match select {
            Select::Nothing => own.clone(),
            Select::All => {
                catalog().all().iter().map(|column| Entry::Carried(column.clone().into())).collect()
            }
            Select::Named(names) => {
                let catalog = catalog();
                let mut entries = Vec::new();
                for name in names {
                    let entry = match catalog.find(name, FLAG) {
                        Ok(column) => Entry::Carried(column.into()),
                        // A name that the inputs lack may be one of the join's own.
                        Err(error) => {
                            own.iter().find(|entry| field(entry).name() == name.trim()).ok_or(error)?.clone()
                        }
                    };
                    if entries.iter().any(|earlier| field(earlier).name() == field(&entry).name()) {
                        return Err(listed_twice(name, FLAG));
                    }
                    entries.push(entry);
                }
                entries
            }
        };
        for place in 0..given.len() {
            if !entries.iter().any(|entry| matches!(*entry, Entry::Given(other) if other == place)) {
                entries.push(Entry::Given(place));
            }
        }
        if entries.is_empty() {
            return Err(crate::Error::Invalid(format!("{FLAG} lists no column; choose at least one")));
        }
        if target == Target::Typed {
            let columns = entries.iter_mut().filter_map(|entry| match entry {
                Entry::Carried(column) => Some(&mut **column),
                _ => None,
            });
            Carried::settle(columns.collect())?;
        }
        let metadata = carry::of_result(files, &carried(&entries).collect::<Vec<_>>(), entries.len());
        let schema =
            Schema::new_with_metadata(entries.iter().map(field).collect::<Vec<_>>(), metadata).into();
        Ok(Self {
            entries,
            schema,
            similarity: if let Form::Pairs(_, similarity) = form { similarity } else { None },
        })
    }

    /// That of the result.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// What each column is.
    pub fn items(&self) -> impl Iterator<Item = Item> {
        self.entries.iter().map(|entry| match entry {
            &Entry::RowNumber(side) => Item::RowNumber(side),
            &Entry::Given(place) => Item::Given(place),
            Entry::Carried(column) if column.fallback.is_some() => Item::SharedKey,
            Entry::Carried(column) => Item::Column(column.source.side, column.source.position),
        })
    }

    /// Only the columns at these places.
    pub fn only(&self, places: &[usize]) -> Result<Self> {
        let schema = self.schema.project(places)?.into();
        Ok(Self {
            entries: places.iter().map(|&place| self.entries[place].clone()).collect(),
            schema,
            ..*self
        })
    }

    /// The same with the types that its verdicts have turned out to have.
    pub fn typed_as(&self, verdicts: &[ArrayRef]) -> Self {
        let field = |(entry, field): (&Entry, &arrow_schema::FieldRef)| match *entry {
            Entry::Given(place) if *field.data_type() == DataType::Null => {
                field.as_ref().clone().with_data_type(verdicts[place].data_type().clone())
            }
            _ => field.as_ref().clone(),
        };
        let fields = Vec::from_iter(self.entries.iter().zip(self.schema.fields()).map(field));
        let schema = Schema::new_with_metadata(fields, self.schema.metadata().clone()).into();
        Self { entries: self.entries.clone(), schema, ..*self }
    }

    /// Whether the result shows the number of a row of the inputs.
    pub fn has_row_numbers(&self) -> bool {
        self.entries.iter().zip(self.schema.fields()).any(|(entry, field)| match entry {
            Entry::RowNumber(_) => true,
            Entry::Given(_) => VERDICT_ROWS.contains(&field.name().as_str()),
            Entry::Carried(_) => false,
        })
    }

    /// The columns that are carried from one side.
    pub fn positions(&self, side: Side) -> Vec<usize> {
        let sources = carried(&self.entries).flat_map(Carried::sources);
        sources.filter(|source| source.side == side).map(|source| source.position).collect()
    }

    /// Hands `sink` the result's rows for some pairs, in batches of a small share of `memory`. `rows` are the left rows and
    /// the right ones, of which a semi or anti join has none. An absent row is its side's number of rows.
    pub fn pairs(
        &self,
        carried: [&Store; 2],
        rows: [&[u32]; 2],
        distances: &[f64],
        memory: u64,
        sink: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let mut done = 0;
        let sink = &mut |pairs: &Pairs<'_>| {
            let own = done..done + pairs.rows();
            done = own.end;
            let [left, right] = crate::source::SIDES.map(|side| arrow_array::Array::nulls(pairs.picks(side)));
            let nulls = arrow_buffer::NullBuffer::union(left, right);
            let measure = |place: usize| {
                let distances = Float64Array::new(distances[own.clone()].to_vec().into(), nulls.clone());
                self.similarity
                    .filter(|_| place == 1)
                    .map_or_else(|| distances.clone(), |of| distances.unary(of))
            };
            sink(self.batch(pairs, |place| Ok(Arc::new(measure(place))))?)
        };
        Delivery { streamed: Side::Left, memory, sink }.send(carried.map(|store| Placed::at(store, 0)), rows)
    }

    /// The same for some rows of one input. `verdicts` have a value for each of its rows.
    pub fn rows(
        &self,
        carried: &Store,
        rows: &[u32],
        verdicts: &[ArrayRef],
        memory: u64,
        sink: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let sink = &mut |pairs: &Pairs<'_>| {
            let verdict = |place: usize| {
                let values = take(&verdicts[place], pairs.picks(Side::Left))?;
                let wide =
                    values.as_primitive_opt::<Int32Type>().map(|rows| rows.unary::<_, Int64Type>(i64::from));
                Ok(wide.map_or(values, |wide| Arc::new(wide) as ArrayRef))
            };
            sink(self.batch(pairs, verdict)?)
        };
        Delivery { streamed: Side::Left, memory, sink }.send([Placed::at(carried, 0); 2], [rows, &[]])
    }

    pub(crate) fn batch(
        &self,
        pairs: &Pairs<'_>,
        given: impl Fn(usize) -> Result<ArrayRef>,
    ) -> Result<RecordBatch> {
        let column = |entry: &Entry| match entry {
            &Entry::RowNumber(side) => Ok(pairs.numbers(side)),
            &Entry::Given(place) => given(place),
            Entry::Carried(column) => column.gather(pairs),
        };
        Ok(RecordBatch::try_new(
            self.schema.clone(),
            self.entries.iter().map(column).collect::<Result<_>>()?,
        )?)
    }
}

fn carried(entries: &[Entry]) -> impl Iterator<Item = &Carried> {
    entries.iter().filter_map(|entry| if let Entry::Carried(column) = entry { Some(&**column) } else { None })
}

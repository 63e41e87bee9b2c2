//! The shape of a join of points as a table: which rows may match, which are kept, and the columns of the result.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array};
use arrow_schema::{DataType, Field};
use nearjoin::{Batch, How, Side};
use nearjoin_io::TableFile;

use crate::equi::columns::{Catalog, Joined};
use crate::equi::has_right_columns;
use crate::equi::keys::Keys;
use crate::equi::rows::{CHUNK_ROWS, Delivery, Pairs, Placed};
use crate::equi::values::Values;
use crate::failure::{Failure, Result};
use crate::input::{Carry, Inputs};
use crate::output::Writer;

const SIDES: [Side; 2] = [Side::Left, Side::Right];
const DISTANCE: &str = "distance";

#[derive(clap::Args)]
#[command(next_help_heading = "Rows and columns")]
pub struct ShapeFlags {
    /// Columns of the inputs to write before the distance, such as name,name_right; none gives row numbers [default: none]
    #[arg(long, value_name = "all|none|COLS", value_delimiter = ',')]
    select: Option<Vec<String>>,
    /// inner for the matches, left to add rows that have none, semi or anti for the left rows with or without one
    #[arg(long, default_value = "inner", value_parser = parse_how)]
    pub how: How,
    /// Match only rows that are equal in these columns
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    by: Vec<String>,
    /// The same columns of RIGHT [default: as --by]
    #[arg(long, value_name = "COLS", value_delimiter = ',', requires = "by", requires = "right")]
    right_by: Option<Vec<String>>,
}

fn parse_how(text: &str) -> Result<How, &'static str> {
    let how = text.parse().ok().filter(|how| matches!(how, How::Inner | How::Left | How::Semi | How::Anti));
    how.ok_or("use inner, left, semi or anti; for a right join, swap the files")
}

/// A column of the result.
enum Item {
    RowNumber(Side),
    Distance,
    Carried(Box<Joined>),
}

/// What the flags mean for the files at hand.
pub struct Shape {
    items: Vec<Item>,
    keys: Option<Keys>,
}

impl ShapeFlags {
    fn selection(&self) -> Option<&[String]> {
        self.select.as_deref().filter(|names| *names != ["none"])
    }

    /// The flag, if any, that makes the result something other than pairs with distances.
    pub fn cause_of_table(&self) -> Option<&'static str> {
        let only_left = (!has_right_columns(self.how)).then_some("--how semi or anti");
        self.selection().map(|_| "--select").or(only_left)
    }

    pub fn needs_columns(&self) -> bool {
        self.selection().is_some() || !self.by.is_empty()
    }

    /// The shape without keys or carried columns.
    pub fn plain(&self) -> Shape {
        let mut items = vec![Item::RowNumber(Side::Left), Item::RowNumber(Side::Right), Item::Distance];
        items.truncate(if has_right_columns(self.how) { 3 } else { 1 });
        Shape { items, keys: None }
    }

    pub fn find(&self, files: [&TableFile; 2]) -> Result<Shape> {
        let names = [&self.by[..], self.right_by.as_ref().unwrap_or(&self.by)];
        let keys = Keys::find(files, names, ["--by", "--right-by"], false)?;
        let distance = has_right_columns(self.how).then_some(DISTANCE);
        let catalog = Catalog::new(files, &keys, self.how, distance);
        let mut items = match self.selection() {
            None => self.plain().items,
            Some([word]) if word == "all" => {
                catalog.all().iter().map(|column| Item::Carried(column.clone().into())).collect()
            }
            Some(names) => self.choose(&catalog, names)?,
        };
        if distance.is_some() && !items.iter().any(|item| matches!(item, Item::Distance)) {
            items.push(Item::Distance);
        }
        Ok(Shape { items, keys: (!self.by.is_empty()).then_some(keys) })
    }

    /// A name that the files lack may be one of the plain result's.
    fn choose(&self, catalog: &Catalog<'_>, names: &[String]) -> Result<Vec<Item>> {
        let mut items: Vec<Item> = Vec::new();
        for name in names {
            let item = catalog.find(name, "--select").map(|column| Item::Carried(column.into())).or_else(
                |failure| {
                    self.plain()
                        .items
                        .into_iter()
                        .find(|item| item.field().name() == name.trim())
                        .ok_or(failure)
                },
            )?;
            if items.iter().any(|earlier| earlier.field().name() == item.field().name()) {
                return Err(Failure::BadInput(format!(
                    "--select lists {name:?} twice; choose each column once"
                )));
            }
            items.push(item);
        }
        Ok(items)
    }
}

impl Item {
    fn field(&self) -> Field {
        match self {
            Self::RowNumber(side) => Field::new(side.to_string(), DataType::Int64, true),
            Self::Distance => Field::new(DISTANCE, DataType::Float64, true),
            Self::Carried(column) => column.field.clone(),
        }
    }
}

impl Shape {
    fn carried(&self) -> impl Iterator<Item = &Joined> {
        self.items
            .iter()
            .filter_map(|item| if let Item::Carried(column) = item { Some(&**column) } else { None })
    }

    /// What must be read of LEFT and of RIGHT beside the coordinates.
    pub fn carry(&self) -> [Carry; 2] {
        SIDES.map(|side| {
            let sources = self.carried().map(|column| &column.source).filter(|source| source.side == side);
            let keys = self.keys.iter().flat_map(Keys::pairs).map(|pair| pair[side as usize].position);
            Carry { columns: sources.map(|source| source.position).collect(), keys: keys.collect() }
        })
    }

    /// The keys of LEFT and of RIGHT, if there are any.
    pub fn keys(&self, inputs: &Inputs<'_>) -> Result<Option<[Vec<Values>; 2]>> {
        let Some(keys) = &self.keys else { return Ok(None) };
        let [left, right] = SIDES.map(|side| keys.values(side, inputs.table(side)));
        Ok(Some([left?, right?]))
    }

    pub fn fields(&self) -> Vec<Field> {
        self.items.iter().map(Item::field).collect()
    }
}

/// Turns batches of pairs into rows of the result.
pub struct Gatherer<'a> {
    shape: &'a Shape,
    /// `None` if no column is carried.
    parts: Option<[Placed<'a>; 2]>,
    /// The right row that stands for no match.
    absent: u32,
    /// Of the whole command.
    memory: u64,
}

impl<'a> Gatherer<'a> {
    pub fn new(shape: &'a Shape, inputs: &'a Inputs<'_>, right_rows: usize, memory: u64) -> Self {
        let parts = shape.carried().next().map(|_| SIDES.map(|side| Placed::at(inputs.table(side), 0)));
        Self { shape, parts, absent: right_rows as u32, memory }
    }

    pub fn write(&self, batch: &Batch<'_>, writer: &mut Writer) -> Result<()> {
        let mut done = 0;
        let mut write = |rows: usize, pairs: Option<&Pairs<'_>>| {
            done += rows;
            writer.write(self.columns(batch, done - rows..done, pairs)?)
        };
        let Some(parts) = self.parts else {
            return batch.left.chunks(CHUNK_ROWS).try_for_each(|chunk| write(chunk.len(), None));
        };
        let sink = &mut |pairs: &Pairs<'_>| write(pairs.rows(), Some(pairs));
        Delivery { streamed: Side::Left, memory: self.memory, sink }.send(parts, [batch.left, batch.right])
    }

    fn columns(
        &self,
        batch: &Batch<'_>,
        rows: Range<usize>,
        pairs: Option<&Pairs<'_>>,
    ) -> Result<Vec<ArrayRef>> {
        let right = batch.right.get(rows.clone()).unwrap_or_default();
        let nulls =
            right.contains(&self.absent).then(|| right.iter().map(|&row| row != self.absent).collect());
        let numbers = |rows: &[u32], nulls| -> ArrayRef {
            Arc::new(Int64Array::new(rows.iter().map(|&row| i64::from(row)).collect(), nulls))
        };
        let column = |item: &Item| match item {
            Item::RowNumber(Side::Left) => Ok(numbers(&batch.left[rows.clone()], None)),
            Item::RowNumber(Side::Right) => Ok(numbers(right, nulls.clone())),
            Item::Distance => {
                let distances = batch.distance.unwrap_or_default()[rows.clone()].to_vec();
                Ok(Arc::new(Float64Array::new(distances.into(), nulls.clone())) as ArrayRef)
            }
            Item::Carried(column) => pairs.expect("carried columns have their parts").column(column),
        };
        self.shape.items.iter().map(column).collect()
    }
}

//! The one or two inputs of a join on distance: their coordinates, keys, ranks and carried columns, each read once.

mod bits;
mod choose;
mod further;
mod geometry;
mod names;
mod packed;
mod spelling;
mod table;
mod times;

use nearjoin::{Aggregate, Clock, Metric, Options, Side, Unit};
use nearjoin_io::{AXES, Content, Input, SYSTEM, Store, Table, TableFile, counted, excerpt, list};

use crate::source::{self, SIDES, Source};
use crate::{
    Error, Form, KeyNames, Keys, Measure, Result, Select, Selection, Target, Values, ranking, units,
};
pub use bits::Packing;
use choose::Doubt;
use further::FurtherColumns;
pub use further::{Further, FurtherValues};
use packed::BitRows;
pub use table::PointTable;

/// Which columns of an input are its coordinates.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Columns<'a> {
    /// Those that leave no doubt.
    Unnamed,
    /// Every one, since the caller has chosen already.
    All,
    /// By name or, in an input without names, by number from 0.
    Named(&'a [String]),
    /// For the right side: as for the left, unless only that has names.
    AsLeft,
}

/// What a join on distance asks of its inputs. Pairs are the left side's, then the right side's.
#[derive(Clone)]
pub struct PointRequest<'a> {
    /// The points to match.
    pub left: Input,
    /// `None` in a self-join.
    pub right: Option<Input>,
    /// The coordinates.
    pub columns: [Columns<'a>; 2],
    /// The flags that choose them.
    pub flags: [&'a str; 2],
    /// `None` if the user has not named one.
    pub metric: Option<Metric>,
    /// That of the distances, if the user has named one. A unit of time makes a column of times the coordinate.
    pub unit: Option<Unit>,
    /// The number of coordinates, where the options tell it. It serves lists of which no row has any.
    pub width: Option<usize>,
    /// That of the rows of bits which these will meet, if they are no input here.
    pub packing: Option<Packing>,
    /// The columns in which rows must be equal to match.
    pub by: Option<[&'a [String]; 2]>,
    /// Any further columns.
    pub further: Further<'a>,
    /// The column that ranks the left rows.
    pub prefer: Option<&'a str>,
    /// What the join gives.
    pub form: Form<'a>,
    /// What its result carries.
    pub select: Select<'a>,
    /// What that is written as.
    pub target: Target,
}

/// The inputs of a join on distance, once they are read.
pub struct PointTables {
    left: PointTable,
    right: Option<PointTable>,
    /// How the keys compare, if there are any, and those of each side.
    pub keys: Option<(Keys, [Vec<Values>; 2])>,
    /// The values by which left rows are preferred.
    pub ranks: Option<Values>,
    /// Any further columns.
    pub further: FurtherValues,
    /// That which the user has named, or haversine for geographic points.
    pub metric: Option<Metric>,
    /// That of the distances, if the user or an input has named one.
    pub unit: Option<Unit>,
    /// If the coordinate counts time.
    pub clock: Option<Clock>,
    /// The columns of the result.
    pub selection: Selection,
}

/// The coordinates of one input, in order.
struct Choice {
    /// `None` is all the columns of an array.
    positions: Option<Vec<usize>>,
    sources: Vec<Source>,
    /// If it is a geometry, whether its northward axis comes first.
    is_swapped: Option<bool>,
    is_unnamed: bool,
}

impl Choice {
    fn names(&self) -> Vec<&str> {
        self.sources.iter().map(|source| source.field.name().as_str()).collect()
    }

    fn is_north_first(&self) -> bool {
        geometry::is_north_first(&self.names())
    }
}

/// The inputs, open, and what is wanted of them but for the columns of the result.
struct Opened {
    files: Vec<TableFile>,
    keys: Option<Keys>,
    ranked: Option<Source>,
    further: FurtherColumns,
    choices: Vec<Choice>,
}

impl PointRequest<'_> {
    /// The names of the coordinates of each input, in order, without reading its rows. An array's have none.
    pub fn coordinates(&self) -> Result<Vec<Vec<String>>> {
        let files = self.open()?;
        if self.metric != self.settle_metric(&files)? {
            return Err(Error::Invalid(format!(
                "{}: its points are geographic; give --metric haversine",
                self.left.name().display()
            )));
        }
        let mut choices = self.find(files)?.choices;
        // A geometry that is read by itself has its own order, which the other side then needs.
        if self.metric != Some(Metric::Haversine) && choices.iter().any(|own| own.is_swapped == Some(true)) {
            choices[0].sources.reverse();
        }
        Ok(choices.iter().map(|choice| choice.names().into_iter().map(String::from).collect()).collect())
    }

    /// Reads the inputs.
    pub fn read(&self) -> Result<PointTables> {
        let files = self.open()?;
        Self { metric: self.settle_metric(&files)?, ..self.clone() }.read_files(files)
    }

    fn read_files(&self, files: Vec<TableFile>) -> Result<PointTables> {
        let Opened { files, keys, ranked, further, choices } = self.find(files)?;
        let both = [&files[0], &files[files.len() - 1]];
        let selection = Selection::new(both, keys.as_ref(), self.form, self.select, self.target)?;
        let mut kept = SIDES.map(|side| {
            let keys = keys.iter().flat_map(|keys| keys.positions(side));
            let ranked = ranked.iter().filter(|source| source.side == side).map(|source| source.position);
            keys.chain(ranked)
                .chain(further.positions(side))
                .chain(selection.positions(side))
                .collect::<Vec<_>>()
        });
        if self.right.is_none() {
            kept[0] = kept.concat();
        }
        let mut tables = Vec::new();
        for (((file, choice), kept), side) in files.into_iter().zip(choices).zip(kept).zip(SIDES) {
            if keys.is_none()
                && ranked.is_none()
                && SIDES.iter().all(|&side| further.positions(side).is_empty())
            {
                file.input().stop_recording();
            }
            tables.push(self.read_side(file, choice, &kept, side)?);
        }
        let clock = self.time_unit().map(|unit| times::count(&mut tables, unit)).transpose()?;
        for at in (0..tables.len()).rev() {
            let others = Packing::of(&tables[tables.len() - 1 - at].table);
            tables[at].pack_as(self.packing.or(others))?;
        }
        if let [left, right] = &tables[..]
            && let Some((own, others)) =
                left.bits.zip(right.bits).filter(|&(own, others)| own != others && own.min(others) > 0)
        {
            return Err(Error::Invalid(format!(
                "a row of {} has {} and a row of {} has {others}; give both one length, with any leading zeros",
                left.input.name().display(),
                counted(own, "bit"),
                right.input.name().display()
            )));
        }
        let by_options = self.width.or((self.metric == Some(Metric::Haversine)).then_some(2));
        let width = tables.iter().map(|own| own.table.columns()).find(|&width| width > 0).or(by_options);
        for own in tables.iter_mut().filter(|own| own.table.columns() == 0) {
            own.table.fill_out(width.unwrap_or(1));
        }

        let (left, right) = (tables.remove(0), tables.pop());
        let is_sphere = self.metric == Some(Metric::Haversine);
        let of_sky = [&left].into_iter().chain(&right).flat_map(|own| &own.sources).find_map(geometry::unit);
        let unit = if is_sphere { self.unit.or(further.unit()?).or(of_sky) } else { self.unit };
        let stores = [&left.carried, &right.as_ref().unwrap_or(&left).carried];
        let further =
            further.read(stores, is_sphere.then(|| unit.unwrap_or_default()), left.sources.first())?;
        let mut tables = PointTables {
            left,
            right,
            keys: None,
            ranks: None,
            further,
            metric: self.metric,
            unit,
            clock,
            selection,
        };
        if let Some(keys) = keys {
            let left = keys.of_store(Side::Left, &tables.left.carried)?;
            let right = match &tables.right {
                None if keys.positions(Side::Left) == keys.positions(Side::Right) => left.clone(),
                _ => keys.of_store(Side::Right, &tables.side(Side::Right).carried)?,
            };
            tables.keys = Some((keys, [left, right]));
        }
        if let Some(source) = ranked {
            let (store, position) = (&tables.left.carried, source.position);
            let part = store.whole(&[position])?;
            tables.ranks = Some(ranking::values(&source, &part)?.taken_from(store, part.column(position)));
        }
        Ok(tables)
    }

    fn open(&self) -> Result<Vec<TableFile>> {
        Ok([&self.left].into_iter().chain(&self.right).map(Input::open).collect::<Result<_, _>>()?)
    }

    /// Where none is named, geographic points on either side make it haversine.
    fn settle_metric(&self, files: &[TableFile]) -> Result<Option<Metric>> {
        let mut metric = self.metric;
        for (file, side) in
            files.iter().zip(SIDES).filter(|_| self.metric.is_none() && self.time_unit().is_none())
        {
            let has_geometry = file.fields().iter().any(|field| field.metadata().contains_key(AXES));
            if has_geometry
                && let Ok(Some(&[only])) = self.positions(file, side, &[]).as_ref().map(Option::as_deref)
            {
                geometry::check_known(&Source::new(file, side, only))?;
                metric = metric.or(geometry::is_geographic(file, only).then_some(Metric::Haversine));
            }
        }
        match self.unit.filter(|unit| !unit.is_time() && metric != Some(Metric::Haversine)) {
            None => Ok(metric),
            Some(unit) => Err(Error::Invalid(format!(
                "the unit {unit} applies only along great circles; give a plain number in the coordinates' own unit or, for \
                 latitudes and longitudes, add --metric haversine"
            ))),
        }
    }

    fn find(&self, mut files: Vec<TableFile>) -> Result<Opened> {
        let both = [&files[0], &files[files.len() - 1]];
        let names =
            |names| KeyNames { names: Some(names), flags: ["--by", "--right-by"], nulls_equal: false };
        let keys = self.by.map(|by| Keys::find(both, names(by))).transpose()?;
        let find_ranked =
            |side: Side| self.prefer.map(|name| Source::find(both[side as usize], side, name, ranking::FLAG));
        let ranked = find_ranked(Side::Left).map(|source| ranking::check(source?)).transpose()?;
        let (further, mut choices) = (self.further.find(both)?, Vec::new());
        for (file, side) in files.iter().zip(SIDES) {
            // The other set may have the column that ranks too, and it is no coordinate there either.
            let ranked = find_ranked(side).and_then(Result::ok).map(|source| source.position);
            let mut others: Vec<_> =
                keys.iter().flat_map(|keys| keys.positions(side)).chain(ranked).collect();
            others.extend(further.positions(side));
            others.extend(if self.right.is_none() { further.positions(Side::Right) } else { Vec::new() });
            choices.push(self.choose(file, side, &others, choices.first())?);
        }
        let (ours, theirs) = (&choices[0].sources, choices.get(1).map_or(&[][..], |choice| &choice.sources));
        units::check_systems(ours, theirs, |source| source.stored.metadata().get(SYSTEM).cloned())?;
        units::check_systems(ours, theirs, |source| {
            let name = geometry::first_axis(source).unwrap_or(source.field.name());
            names::sky(name).map(|kind| format!("{kind} coordinates"))
        })?;
        if self.metric != Some(Metric::Haversine) {
            units::check(ours, theirs)?;
        } else if choices.iter().any(|own| own.is_swapped.is_some())
            && let Some(at) = choices.iter().position(|own| own.is_swapped.is_none() && !own.is_north_first())
        {
            return Err(Error::Invalid(format!(
                "{}: beside points that have the longitude first, its order is unclear; name its columns lat and lon, or make them points too",
                files[at].input().name().display()
            )));
        }
        for (file, choice) in files.iter_mut().zip(&choices) {
            if choice.is_swapped == Some(true) {
                file.swap_axes();
            }
        }
        Ok(Opened { files, keys, ranked, further, choices })
    }

    fn time_unit(&self) -> Option<Unit> {
        self.unit.filter(|unit| unit.is_time())
    }

    fn compares_bits(&self) -> bool {
        self.metric.is_some_and(Metric::compares_bits)
    }

    fn refuse(&self, input: &Input, side: Side, doubt: Doubt) -> Error {
        let message =
            |doubt| format!("{}: {doubt} with {}", input.name().display(), self.flags[side as usize]);
        match doubt {
            Doubt::Names(doubt) => Error::Invalid(message(doubt)),
            Doubt::Type(doubt) => Error::Type(message(doubt)),
        }
    }

    fn columns(&self, file: &TableFile, side: Side) -> Columns<'_> {
        match (self.columns[side as usize], self.columns[0]) {
            (Columns::AsLeft, Columns::Named(names))
                if file.has_names() || names.iter().all(|name| name.trim().parse::<usize>().is_ok()) =>
            {
                Columns::Named(names)
            }
            (Columns::AsLeft, _) => Columns::Unnamed,
            (own, _) => own,
        }
    }

    /// See [`Choice`].
    fn positions(&self, file: &TableFile, side: Side, keys: &[usize]) -> Result<Option<Vec<usize>>, Doubt> {
        let is_bare = file.array_width().is_some() && !file.has_names();
        Ok(match self.columns(file, side) {
            Columns::Named(names) => Some(choose::named(file, names)?),
            _ if self.time_unit().is_some() => Some(times::unnamed(file, keys)?),
            _ if is_bare && keys.is_empty() => None,
            Columns::All => Some((0..file.fields().len()).collect()),
            _ => Some(geometry::unnamed(file, keys, self.metric)?),
        })
    }

    fn choose(&self, file: &TableFile, side: Side, keys: &[usize], left: Option<&Choice>) -> Result<Choice> {
        let refuse = |doubt| self.refuse(file.input(), side, doubt);
        let mut positions = self.positions(file, side, keys).map_err(refuse)?;
        let is_geometry = !self.compares_bits()
            && self.time_unit().is_none()
            && matches!(positions.as_deref(), Some(&[only]) if file.axes(only).is_some());
        if let Some(positions) = positions.as_mut().filter(|_| file.has_names() && !is_geometry) {
            let all = source::names(file);
            let names: Vec<_> = positions.iter().map(|&position| all[position]).collect();
            self.check_metric(file.input(), &names)?;
            if let Some(order) = self.order(&names, left).map_err(refuse)? {
                *positions = order.into_iter().map(|at| positions[at]).collect();
            }
        }
        // The columns of an array are alike, and may be more than it has fields.
        let described =
            positions.as_deref().unwrap_or(&[0]).iter().filter(|&&position| position < file.fields().len());
        let sources: Vec<_> = described.map(|&position| Source::new(file, side, position)).collect();
        let is_unfit =
            |source: &&Source| !source.is_text() && choose::content(file, source.position) == Content::Other;
        if let Some(source) = sources
            .iter()
            .find(is_unfit)
            .filter(|_| !is_geometry && !self.compares_bits() && self.time_unit().is_none())
        {
            let (name, data_type) = (excerpt(source.field.name()), source.stored.data_type());
            let or_unit = if times::is_time(source.kind()) {
                "give the distance a unit of time, as in 2s, or "
            } else {
                ""
            };
            return Err(refuse(Doubt::Type(format!(
                "column {name} holds {data_type}; {or_unit}choose numeric columns"
            ))));
        }
        let is_unnamed = self.columns(file, side) == Columns::Unnamed && positions.is_some();
        let is_swapped = is_geometry
            .then(|| self.metric == Some(Metric::Haversine) || left.is_some_and(Choice::is_north_first));
        Ok(Choice { positions, sources, is_swapped, is_unnamed })
    }

    /// Refuses a place if no metric was given.
    fn check_metric(&self, input: &Input, names: &[&str]) -> Result<()> {
        match self.metric.is_none().then(|| choose::place_among(names)).flatten() {
            None => Ok(()),
            Some([latitude, longitude]) => Err(Error::Invalid(format!(
                "{}: {} and {} are named like a latitude and a longitude; give --metric haversine for distances along \
                 the sphere, or --metric euclidean for differences in degrees",
                input.name().display(),
                excerpt(latitude),
                excerpt(longitude)
            ))),
        }
    }

    /// The order in which coordinates with these names are used, if the names decide it.
    fn order(&self, names: &[&str], left: Option<&Choice>) -> Result<Option<Vec<usize>>, Doubt> {
        if let (Some(Metric::Haversine), &[first, second]) = (self.metric, names) {
            return Ok(choose::is_longitude_first([first, second])?.then(|| vec![1, 0]));
        }
        let is_paired = matches!(self.columns, [Columns::Named(_), Columns::Named(_)]);
        match left.map(|left| (left, &left.sources[..])) {
            Some((left, _)) if left.is_swapped.is_some() => {
                Ok(geometry::is_north_first(names).then(|| vec![1, 0]))
            }
            Some((left, [first, ..])) if first.has_name && !is_paired => {
                choose::by_names(&left.names(), names)
            }
            _ => Ok(None),
        }
    }

    fn read_side(&self, file: TableFile, choice: Choice, kept: &[usize], side: Side) -> Result<PointTable> {
        let Choice { positions, sources, is_unnamed, .. } = choice;
        let input = file.input().clone();
        let is_bare = !file.has_names() && (file.array_width().is_some() || input.is_in_memory());
        let is_text = sources.iter().any(|source| source.kind() == Some(crate::Kind::Text));
        let reword = |error| match error {
            nearjoin_io::Error::Columns { .. } => {
                let message = format!("{error} with {}", self.flags[side as usize]);
                if is_text { Error::Type(message) } else { Error::Invalid(message) }
            }
            other => other.into(),
        };
        let of_bits = |rows: BitRows| (rows.table, Some(rows.bits));
        let has_bit_columns = self.compares_bits() && positions.is_some() && file.array_width().is_none();
        let ((mut table, bits), carried) = match &positions {
            Some(chosen) if self.time_unit().is_some() => {
                ((Table::of_column("", Vec::new()), None), file.store(&[kept, chosen].concat())?)
            }
            Some(chosen) if has_bit_columns => {
                let store = file.store(&[kept, chosen].concat())?;
                let rows = bits::of_columns(&sources, &store.whole(chosen)?)?;
                if input.options().header.is_none() {
                    bits::check_name(&sources[0], rows.bits / sources.len())?;
                }
                (of_bits(rows), store)
            }
            _ => {
                let (table, carried) = file.points(positions.as_deref(), kept).map_err(reword)?;
                let packed = self.compares_bits().then(|| bits::of_flags(&table)).flatten();
                (packed.map_or((table, None), of_bits), carried)
            }
        };
        let is_sphere = self.metric == Some(Metric::Haversine);
        if is_unnamed {
            if !is_bare && !is_sphere && table.columns() == sources.len() {
                choose::check_for_index(&table).map_err(|doubt| self.refuse(&input, side, doubt))?;
            }
            if let Some(tell) = &input.options().note {
                tell(input.name(), &note(&sources, is_sphere));
            }
        }
        if is_sphere {
            let degrees = sources.iter().map(units::degrees).collect::<Result<Vec<_>>>()?;
            if degrees.iter().any(|&degrees| degrees != 1.0) {
                table.convert(|column, value| value * degrees[column.min(degrees.len() - 1)]);
            }
        }
        Ok(PointTable { input, table, bits, has_bit_columns, carried, sources })
    }
}

/// Tells of coordinates that were chosen unasked.
fn note(sources: &[Source], is_sphere: bool) -> String {
    let names: Vec<_> = sources.iter().map(|source| source.field.name()).collect();
    match names[..] {
        [latitude, longitude] if is_sphere => {
            format!("using {} as the latitude and {} as the longitude", excerpt(latitude), excerpt(longitude))
        }
        _ => format!("using {} as coordinates: {}", counted(names.len(), "column"), list(&names)),
    }
}

impl PointTables {
    /// In a self-join both sides are one table, with the carried columns of both.
    pub fn side(&self, side: Side) -> &PointTable {
        self.right.as_ref().filter(|_| side == Side::Right).unwrap_or(&self.left)
    }

    /// `None` in a self-join.
    pub fn right(&self) -> Option<&PointTable> {
        self.right.as_ref()
    }

    /// What [`Selection::pairs`] gathers from.
    pub fn carried(&self) -> [&Store; 2] {
        SIDES.map(|side| &self.side(side).carried)
    }

    /// An aggregate of the [measured](Further::measured) column at some place, and its values.
    pub fn measure(&self, place: usize, aggregate: Aggregate) -> Result<(Measure, Values)> {
        self.further.measure(place, aggregate, &self.side(Side::Right).carried)
    }

    /// Adds what reading has settled about the distances.
    pub fn apply(&self, options: Options) -> Options {
        let options = self.metric.into_iter().fold(options, Options::metric);
        self.clock.into_iter().fold(self.unit.into_iter().fold(options, Options::unit), Options::clock)
    }

    /// The bytes of memory that they take.
    pub fn memory(&self) -> u64 {
        let tables = [&self.left].into_iter().chain(&self.right);
        let keys = self
            .keys
            .iter()
            .flat_map(|(_, keys)| keys[..1 + usize::from(self.right.is_some())].iter().flatten());
        let values =
            keys.chain(&self.ranks).chain(self.further.all()).map(Values::bytes).sum::<usize>() as u64;
        values + tables.map(|own| own.table.memory() + own.carried.memory() as u64).sum::<u64>()
    }

    /// Fails if a file has changed since it was opened.
    pub fn check_unchanged(&self) -> Result<()> {
        Ok(SIDES.into_iter().try_for_each(|side| self.side(side).input.check_unchanged())?)
    }

    /// Rewords a join's error with the names of inputs, columns and flags.
    pub fn reword(&self, error: nearjoin::Error) -> Error {
        match error {
            nearjoin::Error::InvalidValue { side, row, column, flaw, .. } => {
                self.side(side).refuse(row, column, flaw)
            }
            nearjoin::Error::WidthMismatch { left, right, .. } => Error::Invalid(format!(
                "the numbers of columns differ: {left} in {} and {right} in {}; \
                 choose as many from each with --columns and --right-columns",
                self.left.input.name().display(),
                self.side(Side::Right).input.name().display()
            )),
            _ => error.into(),
        }
    }
}

//! The columns that a join on distance reads beside its coordinates and keys: those of its conditions, weights and measures.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array};
use nearjoin::{Aggregate, Conditions, Side, Unit, Width};
use nearjoin_io::{Store, TableFile};

use crate::carry::Carried;
use crate::measures::Measure;
use crate::quantities::{Quantity, place};
use crate::source::{SIDES, Source};
use crate::values::{Values, columns, numbers_of};
use crate::{Error, KeyNames, Keys, Result, units};

const RADII: [&str; 2] = ["--eps-column", "--right-eps-column"];
const WEIGHTS: [&str; 2] = ["--weights", "--right-weights"];
const WITHIN: [&str; 2] = ["--within", "--right-within"];

/// Their names. Pairs are the left side's, then the right side's.
#[derive(Clone, Copy, Default)]
pub struct Further<'a> {
    /// The columns in which rows must differ to match.
    pub not_by: Option<[&'a [String]; 2]>,
    /// Those in which they may differ by a width at most.
    pub within: &'a [([String; 2], Width)],
    /// The radius of each row.
    pub radii: [Option<&'a str>; 2],
    /// Its weight.
    pub weights: [Option<&'a str>; 2],
    /// The left weights, where they are those of DBSCAN.
    pub sample_weight: Option<&'a str>,
    /// Right columns that are aggregated.
    pub measured: &'a [String],
}

/// The same, once they are found.
pub struct FurtherColumns {
    not_by: Option<Keys>,
    within: Vec<([Source; 2], Width)>,
    radii: [Option<Source>; 2],
    weights: [Option<Source>; 2],
    weight_flags: [&'static str; 2],
    measured: Vec<Source>,
}

/// The same, once they are read.
#[derive(Default)]
pub struct FurtherValues {
    not_by: Option<[Vec<Values>; 2]>,
    within: Vec<([Values; 2], Width)>,
    /// In the unit of the join's distances.
    pub radii: [Option<Values>; 2],
    /// All are finite.
    pub weights: [Option<Values>; 2],
    measured: Vec<Source>,
}

impl Further<'_> {
    pub(super) fn find(&self, files: [&TableFile; 2]) -> Result<FurtherColumns> {
        let find = |side: Side, name: &str, flags: [&str; 2]| {
            Source::find(files[side as usize], side, name, flags[side as usize])
        };
        let both = |names: [Option<&str>; 2], flags| {
            let [left, right] =
                SIDES.map(|side| names[side as usize].map(|name| find(side, name, flags)).transpose());
            Ok::<_, Error>([left?, right?])
        };
        let keys = |names| KeyNames {
            names: Some(names),
            flags: ["--not-by", "--right-not-by"],
            nulls_equal: false,
        };
        let window = |([left, right], width): &([String; 2], Width)| {
            Ok(([find(Side::Left, left, WITHIN)?, find(Side::Right, right, WITHIN)?], *width))
        };
        let weight_flags = self.sample_weight.map_or(WEIGHTS, |_| ["--sample-weight"; 2]);
        Ok(FurtherColumns {
            not_by: self.not_by.map(|names| Keys::find(files, keys(names))).transpose()?,
            within: self.within.iter().map(window).collect::<Result<_>>()?,
            radii: both(self.radii, RADII)?,
            weights: both([self.sample_weight.or(self.weights[0]), self.weights[1]], weight_flags)?,
            weight_flags,
            measured: self
                .measured
                .iter()
                .map(|name| find(Side::Right, name, ["--aggregate"; 2]))
                .collect::<Result<_>>()?,
        })
    }
}

impl FurtherColumns {
    /// Where they are among the columns of one side.
    pub fn positions(&self, side: Side) -> Vec<usize> {
        let windows = self.within.iter().flat_map(|(sources, _)| sources);
        let sources = windows.chain(self.radii.iter().chain(&self.weights).flatten()).chain(&self.measured);
        let keys = self.not_by.iter().flat_map(|keys| keys.positions(side));
        sources.filter(|source| source.side == side).map(|source| source.position).chain(keys).collect()
    }

    /// That of the first radii which have one, for a join on the sphere.
    pub fn unit(&self) -> Result<Option<Unit>> {
        let first = self.radii.iter().flatten().find_map(|source| units::on_sphere(source).transpose());
        Ok(first.transpose()?.map(|(_, unit)| unit))
    }

    /// `sphere` is the unit of a join on the sphere. In any other, radii have that of a `coordinate`.
    pub fn read(
        self,
        stores: [&Store; 2],
        sphere: Option<Unit>,
        coordinate: Option<&Source>,
    ) -> Result<FurtherValues> {
        let mut values = FurtherValues { measured: self.measured, ..FurtherValues::default() };
        if let Some(keys) = self.not_by {
            values.not_by =
                Some([keys.of_store(Side::Left, stores[0])?, keys.of_store(Side::Right, stores[1])?]);
        }
        for (sources, width) in self.within {
            values.within.push((window(&sources, width, stores)?, width));
        }
        for side in 0..2 {
            if let Some(source) = &self.radii[side] {
                let own = match sphere {
                    Some(_) => units::on_sphere(source)?,
                    None => coordinate
                        .map_or(Ok(()), |coordinate| units::check_pair(coordinate, source))
                        .map(|()| None)?,
                };
                let convert = |radius: f64| {
                    own.zip(sphere).map_or(radius, |((factor, own), unit)| own.convert(radius * factor, unit))
                };
                let rule = ("radius", "a number that is 0 or more");
                values.radii[side] = Some(amounts(source, stores[side], RADII[side], rule, |radius| {
                    (radius >= 0.0).then(|| convert(radius))
                })?);
            }
            if let Some(source) = &self.weights[side] {
                let rule = ("weight", "a finite number");
                values.weights[side] =
                    Some(amounts(source, stores[side], self.weight_flags[side], rule, |weight| {
                        weight.is_finite().then_some(weight)
                    })?);
            }
        }
        Ok(values)
    }
}

fn window(sources: &[Source; 2], width: Width, stores: [&Store; 2]) -> Result<[Values; 2]> {
    let read = |side: usize| {
        Quantity::read(&sources[side], &stores[side].whole(&[sources[side].position])?, WITHIN[side])
    };
    let left = read(0)?;
    let is_same = std::ptr::eq(stores[0], stores[1]) && sources[0].position == sources[1].position;
    let right = if is_same { Quantity { array: left.array.clone(), ..left } } else { read(1)? };
    Quantity::check_alike(sources.each_ref(), [&left, &right])?;
    for (source, own) in sources.iter().zip([&left, &right]) {
        let reason = match width {
            Width::Number(_) if own.is_time() => {
                "it holds times, so its width under --within needs a unit, as in 10min"
            }
            Width::Time(_) if own.kind == crate::Kind::Float => {
                "it holds numbers, so give its width under --within as a number with no unit"
            }
            _ => continue,
        };
        return Err(source.refuse(None, reason));
    }
    Ok([left, right].map(|own| if let Width::Time(_) = width { own.or_times() } else { own }.values()))
}

/// A number for every row, as `accept` converts it. The `rule` has its name, and what it must be.
fn amounts(
    source: &Source,
    store: &Store,
    flag: &str,
    rule: (&str, &str),
    accept: impl Fn(f64) -> Option<f64>,
) -> Result<Values> {
    let (part, (name, wanted)) = (store.whole(&[source.position])?, rule);
    let own = Quantity::read(source, &part, flag)?;
    if own.is_time() {
        return Err(Error::Type(format!("{flag}: {} holds times; a {name} is {wanted}", source.describe())));
    }
    let amount = |(row, value): (usize, Option<f64>)| {
        value.and_then(&accept).ok_or_else(|| {
            let value = value.map_or("missing".into(), |value| value.to_string());
            source.refuse(Some(place(&part, row)), &format!("the {name} is {value}; give each row {wanted}"))
        })
    };
    let amounts = numbers_of(&own.array).iter().enumerate().map(amount).collect::<Result<Vec<_>>>()?;
    Ok(Values::new(&(Arc::new(Float64Array::from(amounts)) as ArrayRef)))
}

impl FurtherValues {
    /// Those but for any radii, as the engine takes them.
    pub fn conditions(&self) -> Result<Conditions<'_>> {
        let not_by =
            self.not_by.as_ref().map(|[left, right]| Ok::<_, Error>([columns(left)?, columns(right)?]));
        let windows =
            self.within.iter().map(|([left, right], width)| Ok(([left.column()?, right.column()?], *width)));
        Ok(Conditions { radii: None, not_by: not_by.transpose()?, windows: windows.collect::<Result<_>>()? })
    }

    /// An aggregate of the measured column at some place, and its values.
    pub(super) fn measure(
        &self,
        place: usize,
        aggregate: Aggregate,
        store: &Store,
    ) -> Result<(Measure, Values)> {
        let source = &self.measured[place];
        let (measure, part) = (
            Measure::new(aggregate, Carried::new(source.clone(), None, false))?,
            store.whole(&[source.position])?,
        );
        let values = measure.values(part.column(source.position), Some(&part))?;
        Ok((measure, values))
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Values> {
        let windows = self.within.iter().flat_map(|(values, _)| values);
        self.not_by
            .iter()
            .flatten()
            .flatten()
            .chain(windows)
            .chain(self.radii.iter().chain(&self.weights).flatten())
    }
}

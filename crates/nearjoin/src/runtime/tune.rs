//! Expert hints. They change the time of a join and never its result, so one that makes no sense only warns.

use super::error::Side;
use super::simd::Level;
use super::stats::Recorder;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexKind {
    Grid,
    Tree,
    Scan,
    Hashed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelKind {
    Direct,
    Matrix,
    /// The direct kernel in double precision, which always has a tree.
    Double,
}

#[derive(Clone, Debug)]
pub struct Tune {
    pub index: Option<IndexKind>,
    pub kernel: Option<KernelKind>,
    /// How many leading columns the matrix kernel multiplies.
    pub filter_dims: Option<usize>,
    /// Whether it rounds them to 8 bits, and whether it first rotates rows. By default, wherever that is quicker.
    pub bytes: Option<bool>,
    pub rotate: Option<bool>,
    /// Use Hopper's own instructions where the card has them.
    pub wgmma: bool,
    /// The most bytes of shared memory in a block of the matrix kernel, as if the card were a smaller one.
    pub shared_memory: usize,
    /// How many columns the grid cuts into cells.
    pub indexed_dims: Option<usize>,
    /// REORDER: take the columns in order of falling variance.
    pub reorder: bool,
    /// SORTIDU: sort each cell on one more column.
    pub sortidu: bool,
    /// SHORTC: stop adding columns once a block of pairs is out of reach.
    pub shortc: bool,
    /// Evaluate each pair of a self-join once. By default, wherever that is quicker.
    pub symmetry: Option<bool>,
    /// Join tight clumps of wide rows apart. By default, wherever that is quicker.
    pub islands: Option<bool>,
    /// Cut a join into parts by its conditions. By default, wherever that spares many pairs.
    pub cuts: Option<bool>,
    /// Start the GPU's heaviest blocks first.
    pub work_order: bool,
    pub simd: Level,
    /// The most pairs in a slice, and the size of the hit buffer.
    pub batch: Option<u64>,
    /// Replaces the sampled number of pairs.
    pub estimate: Option<u64>,
    /// The bits of a key's hash that are kept.
    pub hash_bits: u32,
    /// The side that an equi-join builds its table on.
    pub build: Option<Side>,
    /// Group the keys by their place in the GPU's table before they go in.
    pub partitioned: Option<bool>,
    /// Gather a block's matches in shared memory before they are written.
    pub result_cache: bool,
    /// Let kernels read page-locked input where it is.
    pub direct_transfer: bool,
    /// Aggregate on the card where the groups are few.
    pub fused: bool,
    /// The most rows in a table on the card.
    pub table_rows: Option<usize>,
    /// Partition the work out to all workers. By default, wherever that is predicted to be quicker.
    pub share: Option<bool>,
    /// The workers that the CPU's threads are divided among.
    pub cpu_workers: usize,
    /// The most rows in a block of either side, as if memory were short.
    pub block_rows: Option<usize>,
    /// The share of a card's cores that a search may fill.
    pub gpu_share: f64,
    /// The first worker fails at its step of this number, from 0.
    pub fault: Option<u64>,
    /// Sets the matrix kernel's bound to zero, which breaks it.
    #[cfg(test)]
    pub reckless: bool,
}

impl Tune {
    pub fn parse(hints: &[(String, String)], recorder: &Recorder) -> Self {
        let mut tune = Self {
            index: None,
            kernel: None,
            filter_dims: None,
            bytes: None,
            rotate: None,
            wgmma: true,
            shared_memory: usize::MAX,
            indexed_dims: None,
            reorder: true,
            sortidu: true,
            shortc: true,
            symmetry: None,
            islands: None,
            cuts: None,
            work_order: true,
            simd: Level::best(),
            batch: None,
            estimate: None,
            hash_bits: 64,
            build: None,
            partitioned: None,
            result_cache: true,
            direct_transfer: false,
            fused: true,
            table_rows: None,
            share: None,
            cpu_workers: 1,
            block_rows: None,
            gpu_share: 1.0,
            fault: None,
            #[cfg(test)]
            reckless: false,
        };
        for (key, value) in hints {
            if let Err(reason) = tune.set(&key.replace('_', "-"), &value.to_ascii_lowercase()) {
                recorder.warn(format!("ignored the hint {key}={value}: {reason}"));
            }
        }
        tune
    }

    /// Whether a hint says how to search, which is then left as it is.
    pub fn fixes_method(&self) -> bool {
        self.index.is_some()
            || self.kernel.is_some()
            || self.indexed_dims.is_some()
            || self.filter_dims.is_some()
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let number = || value.parse::<u64>().map_err(|_| "expected a whole number".to_string());
        let switch = || match value {
            "on" | "true" | "1" => Ok(true),
            "off" | "false" | "0" => Ok(false),
            _ => Err("expected on or off".to_string()),
        };
        match key {
            "index" => {
                self.index = Some(pick(
                    value,
                    &[
                        ("grid", IndexKind::Grid),
                        ("tree", IndexKind::Tree),
                        ("scan", IndexKind::Scan),
                        ("hashed", IndexKind::Hashed),
                    ],
                )?)
            }
            "indexed-dims" => self.indexed_dims = Some(number()? as usize),
            "kernel" => {
                self.kernel = Some(pick(
                    value,
                    &[
                        ("direct", KernelKind::Direct),
                        ("matrix", KernelKind::Matrix),
                        ("double", KernelKind::Double),
                    ],
                )?)
            }
            "filter-dims" => self.filter_dims = Some((number()? as usize).max(1)),
            "bits" => self.bytes = Some(pick(value, &[("8", true), ("16", false)])?),
            "rotate" => self.rotate = Some(switch()?),
            "wgmma" => self.wgmma = switch()?,
            "shared-memory" => self.shared_memory = number()? as usize,
            #[cfg(test)]
            "reckless" => self.reckless = switch()?,
            "reorder" => self.reorder = switch()?,
            "sortidu" => self.sortidu = switch()?,
            "shortc" => self.shortc = switch()?,
            "symmetry" => self.symmetry = Some(switch()?),
            "cuts" => self.cuts = Some(switch()?),
            "islands" => self.islands = Some(switch()?),
            "work-order" => self.work_order = switch()?,
            "simd" => {
                self.simd =
                    pick(value, &Level::supported().map(|level| (level.name(), level)).collect::<Vec<_>>())?
            }
            "batch" => {
                self.batch = Some(number().ok().filter(|&pairs| pairs > 0).ok_or("expected 1 or more")?)
            }
            "estimate" => self.estimate = Some(number()?),
            "hash-bits" => self.hash_bits = number()?.min(64) as u32,
            "build" => self.build = Some(pick(value, &[("left", Side::Left), ("right", Side::Right)])?),
            "partitioned" => self.partitioned = Some(switch()?),
            "result-cache" => self.result_cache = switch()?,
            "transfer" => self.direct_transfer = pick(value, &[("direct", true), ("copy", false)])?,
            "fused" => self.fused = switch()?,
            "table-rows" => self.table_rows = Some((number()? as usize).max(1)),
            "share" => self.share = Some(switch()?),
            "cpu-workers" => self.cpu_workers = number()?.clamp(1, 64) as usize,
            "block-rows" => self.block_rows = Some((number()? as usize).max(1)),
            "gpu-share" => {
                self.gpu_share = value
                    .parse()
                    .ok()
                    .filter(|share| (1e-6..=1.0).contains(share))
                    .ok_or("expected a number above 0 and up to 1")?
            }
            "fault" => self.fault = Some(number()?),
            _ => return Err("unknown key".into()),
        }
        Ok(())
    }
}

fn pick<T: Copy>(value: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let names = || choices.iter().map(|choice| choice.0).collect::<Vec<_>>().join(", ");
    let found = choices.iter().find(|choice| choice.0 == value);
    found.map(|choice| choice.1).ok_or_else(|| format!("the choices here are {}", names()))
}

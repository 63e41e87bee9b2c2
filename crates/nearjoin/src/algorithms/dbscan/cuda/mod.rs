//! DBSCAN on the card, for a self-join whose lists are all there at once. The kernels are in `clusters.cu`.

use nearjoin_cuda::{Buffer, Program, Result, Shape, Stream};

use super::Clusters;
use crate::backend::{DeviceLists, programs};
use crate::runtime::{Context, Stats, host};

/// `None` if the card fails.
pub fn find(lists: &DeviceLists<'_>, min_samples: usize, context: Context<'_>) -> Option<Clusters> {
    let (stream, right, offsets) = (lists.drain(), &lists.right, lists.offsets()?);
    context.stage("cluster", || label(stream, right, offsets, min_samples)).ok()
}

fn program() -> Program {
    programs::program(include_str!("clusters.cu"), &[])
}

fn label(
    stream: &Stream,
    lists: &Buffer<u32>,
    offsets: &Buffer<u64>,
    min_samples: usize,
) -> Result<Clusters> {
    let (module, rows) = (stream.card().module(&program())?, offsets.len() - 1);
    let (parents, core, marks) =
        (stream.allocate::<u32>(rows)?, stream.allocate::<u8>(rows)?, stream.allocate(rows)?);
    let (graph, shape) = ([lists.at(0), offsets.at(0), parents.at(0), rows as u64], Shape::covering(rows));
    stream.launch(module.kernel("plant")?, shape, &[&graph, &(min_samples as u64), &core])?;
    stream.launch(module.kernel("unite")?, shape, &[&graph, &core])?;
    stream.launch(module.kernel("mark_roots")?, shape, &[&graph, &marks])?;
    let (numbers, labels) = (stream.prefix_sums(&marks)?, stream.allocate::<i32>(rows)?);
    stream.launch(module.kernel("label")?, shape, &[&graph, &core, &numbers, &labels])?;
    let [count] = stream.read(&numbers, rows)?;
    let core = stream.fetch_into(&core, host::roomy(rows))?.into_iter().map(|core| core != 0).collect();
    Ok(Clusters {
        labels: stream.fetch_into(&labels, host::roomy(rows))?,
        core,
        count: count as usize,
        stats: Stats::default(),
    })
}

#[test]
fn the_kernels_compile_for_every_architecture() {
    programs::tests::compile(|_| vec![program()]);
}

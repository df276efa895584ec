//! Fewer columns that decide a row's group. All keys that come from one lookup are decided by the
//! row that has matched there.

use arrow_array::Int64Array;
use mapjoin_types::{Result, Vector};

use crate::batch::Batch;
use crate::lookup::Rows;
use crate::program::{NodeId, StepNodes};

/// Rows that are equal in these columns are equal in `keys`. `None` if there are no others than those.
pub(super) fn determinants<'a>(
    batch: &Batch<'a>,
    keys: &[NodeId],
) -> Result<Option<Vec<Vector<'a>>>> {
    let mut probes = Vec::new();
    let mut columns = Vec::new();
    for &key in keys {
        let probe = batch.scope.program.deciding_probe(key);
        if probe.is_some_and(|probe| probes.contains(&probe)) {
            continue;
        }
        match probe
            .map(|probe| matched_rows(batch, probe))
            .transpose()?
            .flatten()
        {
            Some(rows) => {
                probes.extend(probe);
                columns.extend(rows);
            }
            None => columns.push(batch.vector(key)?),
        }
    }
    Ok((!probes.is_empty()).then_some(columns))
}

/// What tells apart the rows that a probe has matched: their numbers, or else their unique keys.
fn matched_rows<'a>(batch: &Batch<'a>, probe: usize) -> Result<Option<Vec<Vector<'a>>>> {
    let view = &batch.scope.lookups[probe];
    if batch.scope.unmatched_build_rows.is_some() {
        return Ok(None);
    }
    if let Rows::Columns(_) = view.rows {
        let numbers = batch.entries[probe].iter().map(|&entry| entry as i64);
        return Ok(Some(vec![Vector::flat(Int64Array::from_iter_values(
            numbers,
        ))]));
    }
    let mut probes = batch
        .scope
        .program
        .steps
        .iter()
        .filter_map(|step| match step {
            StepNodes::Probe(nodes) => Some(nodes),
            _ => None,
        });
    let nodes = probes.nth(probe).expect("a field is of a probe");
    if view.has_several()
        || view.lookup.has_spilled()
        || nodes.point.is_some()
        || nodes.condition.is_some()
    {
        return Ok(None);
    }
    nodes
        .keys
        .iter()
        .map(|&key| batch.vector(key))
        .collect::<Result<_>>()
        .map(Some)
}

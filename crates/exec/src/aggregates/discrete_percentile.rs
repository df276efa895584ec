//! `percentile_disc`, which is one of a group's values, of any type and as it was spelt.

use inventory::submit as register;
use mapjoin_plan::TypedExpr;
use mapjoin_scan::Buffer;
use mapjoin_types::Result;

use super::collection::{self, Entry, Summary};
use super::percentile::Percentile;
use super::{AggregateCall, Definition};

register!(Definition {
    names: &["percentile_disc", "quantile_disc"],
    bind: Some(bind),
    states: Some(|settings| collection::states(settings, Percentile::of_settings(settings))),
});

fn bind(call: &mut AggregateCall) -> Result<TypedExpr> {
    let (value, percentile) = call.take_percentile()?;
    let key = call.extreme_key(&value, false);
    let function = percentile.add_to(call.function());
    let (aggregate, inputs) = call.collection(function, &value, key);
    // Of equal values that are spelt differently, `DISTINCT` keeps the first.
    let aggregate = match call.distinct {
        true => aggregate.in_input_order(),
        false => aggregate,
    };
    Ok(value.as_column(call.add(aggregate, inputs, value.ty())?.expr))
}

impl Summary for Percentile {
    fn write(&self, entries: &mut [Entry], out: &mut Buffer) -> Result<()> {
        let rank = self.discrete_rank(entries.len());
        let order = |entry: &Entry<'_>, other: &Entry<'_>| {
            (entry.key, entry.value).cmp(&(other.key, other.value))
        };
        let (_, chosen, _) = entries.select_nth_unstable_by(rank, order);
        out.extend(chosen.value);
        Ok(())
    }
}

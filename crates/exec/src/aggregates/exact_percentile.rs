//! `median` and the exact percentiles. A group holds all its numbers, and selects among them.

use arrow_array::Float64Array;
use arrow_array::types::Float64Type;
use inventory::submit as register;
use mapjoin_plan::{Aggregate, NamedFunction, TypedExpr};
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_types::{Result, Type, Vector};

use super::accumulator::downcast;
use super::percentile::Percentile;
use super::selection::{Selector, float_of, ordinal_of};
use super::value_lists::ValueLists;
use super::{AggregateCall, Definition, Rows, StateColumn};

register!(Definition {
    names: &["percentile_cont", "quantile_cont", "percentile"],
    bind: Some(|call| {
        let (value, percentile) = call.take_percentile()?;
        bind(call, &value, percentile)
    }),
    states: Some(|settings| Continuous::column(Percentile::of_settings(settings))),
});

register!(Definition {
    names: &["median"],
    bind: Some(|call| bind(call, call.only_argument()?, Percentile::MEDIAN)),
    states: None,
});

fn bind(call: &mut AggregateCall, value: &TypedExpr, percentile: Percentile) -> Result<TypedExpr> {
    value.numeric()?;
    let function = percentile.add_to(NamedFunction::new("percentile_cont"));
    let aggregate = Aggregate::of(function, 1).distinct_if(call.distinct);
    let input = call.input(&value.cast(Type::Float));
    call.add(aggregate, vec![input], Type::Float)
}

/// Its groups share one allocation, which the separate states of an accumulator cannot.
struct Continuous {
    percentile: Percentile,
    /// The ordinals of each group's floats.
    values: ValueLists,
}

impl Continuous {
    fn column(percentile: Percentile) -> Box<dyn StateColumn> {
        let values = ValueLists::default();
        Box::new(Self { percentile, values })
    }
}

impl StateColumn for Continuous {
    fn empty(&self) -> Box<dyn StateColumn> {
        Self::column(self.percentile)
    }

    fn resize(&mut self, group_count: usize) {
        self.values.resize(group_count);
    }

    fn memory(&self) -> usize {
        self.values.memory()
    }

    fn prepare<'a>(&self, input: &Vector<'a>, scratch: &'a Bump) -> Result<Vector<'a>> {
        input.to_array_of(Type::Float, scratch).map(Vector::Flat)
    }

    fn prefetch(&self, groups: &[u32]) {
        self.values.prefetch(groups);
    }

    fn prefetch_whole(&self, groups: &[u32]) {
        ValueLists::prefetch_blocks(groups.iter().map(|&group| (&self.values, group as usize)));
    }

    fn update(&mut self, rows: Rows, inputs: &[Vector]) -> Result<()> {
        let floats = inputs[0].values::<Float64Type>();
        self.prefetch(rows.groups);
        for (row, group) in rows.iter() {
            self.values.push(group, ordinal_of(floats[row]));
        }
        Ok(())
    }

    fn write(&self, group: u32, out: &mut Buffer) {
        for block in self.values.blocks(group as usize) {
            out.extend(bytemuck::cast_slice(block));
        }
    }

    fn merge(&mut self, group: u32, written: Cell) -> Result<()> {
        self.values.extend(group as usize, written.bytes());
        Ok(())
    }

    fn finish<'a>(
        &self,
        columns: &[&'a dyn StateColumn],
        groups: &mut dyn Iterator<Item = (usize, u32)>,
        _: &'a Bump,
    ) -> Result<Vector<'a>> {
        const PREFETCHED_GROUPS: usize = 128;
        let find = |(column, group): (usize, u32)| {
            let own: &Self = downcast(columns[column]);
            (&own.values, group as usize)
        };
        let lists: Vec<_> = groups.map(find).collect();
        let prefetched = lists
            .chunks(PREFETCHED_GROUPS)
            .inspect(|some| ValueLists::prefetch_blocks(some.iter().copied()))
            .flatten();
        let mut selector = Selector::default();
        let mut blocks = Vec::new();
        let result = |&(values, list): &(&'a ValueLists, usize)| {
            blocks.clear();
            blocks.extend(values.blocks(list));
            let count: usize = blocks.iter().map(|block| block.len()).sum();
            (count > 0).then(|| {
                let (rank, _) = self.percentile.position(count);
                let neighbours = selector.neighbours(blocks.iter().copied(), count, rank);
                let value_at = |wanted: usize| float_of(neighbours[wanted - rank]);
                self.percentile.interpolate(count, value_at)
            })
        };
        Ok(Vector::flat(
            prefetched.map(result).collect::<Float64Array>(),
        ))
    }
}

//! `median` and the exact percentiles. A group holds all its numbers, and selects among them.

use arrow_array::Float64Array;
use arrow_array::types::Float64Type;
use inventory::submit as register;
use mapjoin_plan::{Aggregate, NamedFunction, TypedExpr};
use mapjoin_scan::{Buffer, Bump, Cell, prefetch};
use mapjoin_types::{Result, Type, Vector};
use smallvec::SmallVec;

use super::percentile::Percentile;
use super::selection::{Selector, float_of, ordinal_of};
use super::wire::Reader;
use super::{Accumulator, AggregateCall, Definition, Rows, States, allocated_bytes};

register!(Definition {
    names: &["percentile_cont", "quantile_cont", "percentile"],
    bind: Some(|call| {
        let (value, percentile) = call.take_percentile()?;
        bind(call, &value, percentile)
    }),
    states: Some(|settings| Continuous(Percentile::of_settings(settings)).into_column()),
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

struct Continuous(Percentile);

/// This many values are a block of their own, and are not copied again as the group grows.
const BLOCK: usize = 4096;
/// With more, the place of a group's next value is seldom in the cache.
const CACHED_GROUPS: usize = 256;

/// The ordinals of a group's floats, in no order.
#[derive(Default)]
struct Values {
    latest: SmallVec<[i64; 2]>,
    blocks: Vec<Vec<i64>>,
}

impl Values {
    fn slices(&self) -> impl Iterator<Item = &[i64]> + Clone {
        let blocks = self.blocks.iter().map(Vec::as_slice);
        blocks.chain([&self.latest[..]])
    }

    /// Makes room for `count` more of the latest values, and returns the bytes that this took.
    #[inline(never)]
    fn make_room(&mut self, count: usize) -> usize {
        if self.latest.len() >= BLOCK {
            let next = SmallVec::with_capacity(count.max(BLOCK));
            let full = std::mem::replace(&mut self.latest, next);
            self.blocks.push(full.into_vec());
            return allocated_bytes(&self.latest);
        }
        let before = allocated_bytes(&self.latest);
        let len = self.latest.len();
        self.latest.grow(len + count.max(len));
        allocated_bytes(&self.latest) - before
    }
}

impl Accumulator for Continuous {
    type State = Values;

    fn prepare<'a>(&self, input: &Vector<'a>, scratch: &'a Bump) -> Result<Vector<'a>> {
        input.to_array_of(Type::Float, scratch).map(Vector::Flat)
    }

    fn update(&self, states: &mut States<Self>, rows: Rows, inputs: &[Vector]) -> Result<()> {
        let floats = inputs[0].values::<Float64Type>();
        if states.by_group.len() > CACHED_GROUPS {
            for (_, group) in rows.iter() {
                let latest = &states.by_group[group].latest;
                prefetch(latest, latest.len());
            }
        }
        for (row, group) in rows.iter() {
            let values = &mut states.by_group[group];
            if values.latest.len() == values.latest.capacity() {
                states.heap_bytes += values.make_room(1);
            }
            values.latest.push(ordinal_of(floats[row]));
        }
        Ok(())
    }

    fn write(&self, values: &Values, out: &mut Buffer) {
        for slice in values.slices() {
            out.extend(bytemuck::cast_slice(slice));
        }
    }

    fn merge(&self, states: &mut States<Self>, group: usize, written: Cell) -> Result<()> {
        let values = &mut states.by_group[group];
        let mut theirs = Reader(written.bytes()).values();
        let room = values.latest.capacity() - values.latest.len();
        values.latest.extend(theirs.by_ref().take(room));
        if theirs.len() > 0 {
            states.heap_bytes += values.make_room(theirs.len());
            values.latest.extend(theirs);
        }
        Ok(())
    }

    fn finish<'a>(&self, groups: &[&'a Values], _: &'a Bump) -> Result<Vector<'a>> {
        let mut selector = Selector::default();
        let result = |values: &&Values| {
            let count: usize = values.slices().map(<[i64]>::len).sum();
            (count > 0).then(|| {
                let (rank, _) = self.0.position(count);
                let neighbours = selector.neighbours(values.slices(), count, rank);
                let value_at = |wanted: usize| float_of(neighbours[wanted - rank]);
                self.0.interpolate(count, value_at)
            })
        };
        let results: Float64Array = groups.iter().map(result).collect();
        Ok(Vector::flat(results))
    }
}

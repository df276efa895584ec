//! `percentile_approx`, from a histogram of bounded size.
//!
//! A bucket holds the floats that differ only in their lowest bits, so its width grows with their
//! size. As few bits are dropped as will keep the buckets within the limit. That depends on the set
//! of values alone, and not on their order.

use arrow_array::Float64Array;
use arrow_array::types::Float64Type;
use bytemuck::{Pod, Zeroable};
use inventory::submit as register;
use mapjoin_plan::{Aggregate, Setting, TypedExpr};
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_types::{Error, Result, Type, Vector};
use smallvec::SmallVec;

use super::percentile::Percentile;
use super::selection::{float_of, ordinal_of};
use super::wire::Reader;
use super::{Accumulator, AggregateCall, Definition, Rows, StateColumn, States, allocated_bytes};

register!(Definition {
    names: &["percentile_approx", "approx_percentile", "approx_quantile"],
    bind: Some(bind),
    states: Some(states),
});

/// Spark's default accuracy.
const FEWEST_BUCKETS: i64 = 10_000;
const MOST_BUCKETS: i64 = 1_000_000;

fn bind(call: &mut AggregateCall) -> Result<TypedExpr> {
    call.check_argument_count(2..=3)?;
    let value = &call.arguments[0];
    let ty = value.numeric()?;
    let percentile = call.percentile(&call.arguments[1], false)?;
    let buckets = match call.arguments.get(2) {
        Some(accuracy) => buckets_for(accuracy)?,
        None => FEWEST_BUCKETS,
    };
    let function = percentile.add_to(call.function());
    let aggregate = Aggregate::of(function.with(Setting::Number(buckets)), 1);
    let input = call.input(&value.cast(Type::Float));
    let aggregate = aggregate.distinct_if(call.distinct);
    let result = call.add(aggregate, vec![input], Type::Float)?.cast(ty);
    if !result.has_several_spellings() {
        return Ok(result);
    }
    // This drops the `.0` that a whole number has gained as a float.
    Ok(result.as_column(result.group_key()).cast(ty))
}

fn buckets_for(accuracy: &TypedExpr) -> Result<i64> {
    match accuracy.literal().map(str::parse::<i64>) {
        Some(Ok(accuracy @ 1..)) => Ok(accuracy.clamp(FEWEST_BUCKETS, MOST_BUCKETS)),
        _ => Err(Error::usage(
            "the accuracy must be a positive whole number, as a literal",
        )),
    }
}

fn states(settings: &[Setting]) -> Box<dyn StateColumn> {
    let [.., Setting::Number(most_buckets)] = *settings else {
        unreachable!("binding gives the limit");
    };
    let approximate = Approximate {
        percentile: Percentile::of_settings(settings),
        most_buckets: most_buckets as usize,
    };
    approximate.into_column()
}

struct Approximate {
    percentile: Percentile,
    most_buckets: usize,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Bucket {
    /// The ordinal of its least value, which stands for all.
    least: i64,
    count: u64,
}

#[derive(Clone, Default)]
struct Histogram {
    /// Those since the last compaction are in no order, and may repeat.
    buckets: SmallVec<[Bucket; 1]>,
    dropped_bits: u8,
}

impl Histogram {
    /// Returns the bytes that it has allocated.
    #[inline]
    fn add(&mut self, bucket: Bucket, most_buckets: usize) -> usize {
        let mut allocated = 0;
        if self.buckets.len() == self.buckets.capacity() {
            let before = allocated_bytes(&self.buckets);
            self.compact(most_buckets);
            self.buckets.reserve(self.buckets.len());
            allocated = allocated_bytes(&self.buckets) - before;
        }
        self.buckets.push(bucket);
        allocated
    }

    /// Sorts the buckets, and joins them until they are within the limit.
    fn compact(&mut self, most_buckets: usize) {
        self.buckets.sort_unstable_by_key(|bucket| bucket.least);
        loop {
            let dropped_bits = self.dropped_bits;
            self.buckets.dedup_by(|next, kept| {
                let is_same = next.least >> dropped_bits == kept.least >> dropped_bits;
                kept.count += u64::from(is_same) * next.count;
                is_same
            });
            if self.buckets.len() <= most_buckets {
                return;
            }
            self.dropped_bits += 1;
        }
    }
}

impl Approximate {
    fn result(&self, histogram: &Histogram) -> Option<f64> {
        let mut histogram = histogram.clone();
        histogram.compact(self.most_buckets);
        let buckets = histogram.buckets;
        let count: u64 = buckets.iter().map(|bucket| bucket.count).sum();
        let rank = (count > 0).then(|| self.percentile.discrete_rank(count as usize))?;
        let mut passed = 0;
        let holder = buckets.iter().find(|bucket| {
            passed += bucket.count;
            passed > rank as u64
        });
        holder.map(|bucket| float_of(bucket.least))
    }
}

impl Accumulator for Approximate {
    type State = Histogram;

    fn prepare<'a>(&self, input: &Vector<'a>, scratch: &'a Bump) -> Result<Vector<'a>> {
        input.to_array_of(Type::Float, scratch).map(Vector::Flat)
    }

    fn update(&self, states: &mut States<Self>, rows: Rows, inputs: &[Vector]) -> Result<()> {
        let floats = inputs[0].values::<Float64Type>();
        for (row, group) in rows.iter() {
            let least = ordinal_of(floats[row]);
            let bucket = Bucket { least, count: 1 };
            states.heap_bytes += states.by_group[group].add(bucket, self.most_buckets);
        }
        Ok(())
    }

    fn write(&self, histogram: &Histogram, out: &mut Buffer) {
        if !histogram.buckets.is_empty() {
            out.push(histogram.dropped_bits);
            out.extend(bytemuck::cast_slice(&histogram.buckets));
        }
    }

    fn merge(&self, states: &mut States<Self>, group: usize, written: Cell) -> Result<()> {
        let mut written = Reader(written.bytes());
        let histogram = &mut states.by_group[group];
        histogram.dropped_bits = histogram.dropped_bits.max(written.value());
        for bucket in written.values() {
            states.heap_bytes += histogram.add(bucket, self.most_buckets);
        }
        Ok(())
    }

    fn finish<'a>(&self, histograms: &[&'a Histogram], _: &'a Bump) -> Result<Vector<'a>> {
        let results = histograms.iter().map(|histogram| self.result(histogram));
        Ok(Vector::flat(results.collect::<Float64Array>()))
    }
}

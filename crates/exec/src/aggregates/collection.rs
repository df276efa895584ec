//! What the aggregates share that keep every value of a group as it was spelt, with a key to order
//! it by.

use mapjoin_formats::limits::ROW_BYTES;
use mapjoin_plan::{Aggregate, Expr, NamedFunction, Setting, TypedExpr};
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_types::{Error, Result, TextBuilder, Vector};
use smallvec::SmallVec;

use super::wire::{Reader, push_bytes};
use super::{Accumulator, AggregateCall, Rows, StateColumn, States, allocated_bytes};

/// One value of a group. Entries are in the order of their keys, and then of their places.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry<'e> {
    pub key: &'e [u8],
    place: u64,
    pub value: &'e [u8],
    /// Equal where values count as one under `DISTINCT`. Empty if that is the value itself.
    identity: &'e [u8],
}

/// Makes a group's result from its entries, which come in no order.
pub(super) trait Summary: Send + Sync + 'static {
    /// There is at least one entry.
    fn write(&self, entries: &mut [Entry], out: &mut Buffer) -> Result<()>;
}

/// Whether the values fit in one cell, with so many bytes between each two.
pub(super) fn check_size(entries: &[Entry], separator_bytes: usize) -> Result<()> {
    let bytes = |entry: &Entry| entry.value.len() + separator_bytes;
    if entries.iter().map(bytes).sum::<usize>() <= ROW_BYTES {
        return Ok(());
    }
    Err(Error::data(
        "the values of one group are longer than the limit of 256 MB for a cell",
    ))
}

impl AggregateCall<'_> {
    /// The aggregate and the inputs of a collection. It leaves out the rows in which the value or
    /// the key is NULL, and under `DISTINCT` all but the first of equal values.
    pub(super) fn collection(
        &self,
        function: NamedFunction,
        value: &TypedExpr,
        key: Expr,
    ) -> (Aggregate, Vec<Expr>) {
        let mut inputs = vec![self.filtered(value), key];
        if self.distinct && value.group_key() != value.expr {
            inputs.push(self.input(value));
        }
        let function = function.with(Setting::Number(self.distinct.into()));
        (Aggregate::of(function, inputs.len()), inputs)
    }
}

pub(super) fn is_distinct(settings: &[Setting]) -> bool {
    settings.last() == Some(&Setting::Number(1))
}

/// The states of a function that [`AggregateCall::collection`] has bound.
pub(super) fn states(settings: &[Setting], summary: impl Summary) -> Box<dyn StateColumn> {
    let distinct = is_distinct(settings);
    Collection { distinct, summary }.into_column()
}

struct Collection<S> {
    /// The operator's own `DISTINCT` would lose the values' order and spelling.
    distinct: bool,
    summary: S,
}

/// A group's entries, end to end.
type Log = SmallVec<[u8; 32]>;

impl<'e> Entry<'e> {
    #[inline]
    fn append_to(self, log: &mut Log) {
        log.extend_from_slice(&self.place.to_ne_bytes());
        for part in [self.key, self.value, self.identity] {
            push_bytes(part, |bytes| log.extend_from_slice(bytes));
        }
    }

    fn read(log: &mut Reader<'e>) -> Self {
        Self {
            place: log.value(),
            key: log.bytes(),
            value: log.bytes(),
            identity: log.bytes(),
        }
    }

    /// What it takes in a log, unless its parts are long.
    fn usual_bytes(self) -> usize {
        size_of::<u64>() + 3 + self.key.len() + self.value.len() + self.identity.len()
    }

    fn identity(self) -> &'e [u8] {
        match self.identity {
            [] => self.value,
            identity => identity,
        }
    }
}

impl<S: Summary> Collection<S> {
    fn read<'e>(&self, log: &'e [u8], entries: &mut Vec<Entry<'e>>) {
        entries.clear();
        let mut log = Reader(log);
        while !log.0.is_empty() {
            entries.push(Entry::read(&mut log));
        }
        if self.distinct {
            entries.sort_unstable_by_key(|&entry| (entry.identity(), entry));
            entries.dedup_by_key(|entry| entry.identity());
        }
    }

    /// Lets `append` add about so many bytes to a group's log. Repeats are dropped before it grows,
    /// so that memory follows the distinct values.
    #[inline]
    fn extend(
        &self,
        states: &mut States<Self>,
        group: usize,
        bytes: usize,
        append: impl FnOnce(&mut Log),
    ) {
        const LEAST_COMPACTED: usize = 256;
        let log = &mut states.by_group[group];
        states.heap_bytes -= allocated_bytes(log);
        if self.distinct && log.len() + bytes > log.capacity().max(LEAST_COMPACTED) {
            *log = self.compacted(log);
        }
        append(log);
        states.heap_bytes += allocated_bytes(log);
    }

    /// With room for as much again, so that compactions are few.
    fn compacted(&self, log: &Log) -> Log {
        let mut entries = Vec::new();
        self.read(log, &mut entries);
        let mut compacted = Log::new();
        for entry in entries {
            entry.append_to(&mut compacted);
        }
        compacted.reserve(compacted.len());
        compacted
    }
}

impl<S: Summary> Accumulator for Collection<S> {
    type State = Log;

    fn prepare<'a>(&self, input: &Vector<'a>, scratch: &'a Bump) -> Result<Vector<'a>> {
        input.cells(scratch).map(Vector::Cells)
    }

    fn update(&self, states: &mut States<Self>, rows: Rows, inputs: &[Vector]) -> Result<()> {
        let [Vector::Cells(values), Vector::Cells(keys), rest @ ..] = inputs else {
            unreachable!("the values and the keys have been prepared as cells");
        };
        for (row, group) in rows.iter() {
            let identity = match rest {
                [Vector::Cells(identities)] => identities[row],
                _ => Cell::empty(),
            };
            if keys[row].is_null() || identity.is_null() {
                continue;
            }
            let entry = Entry {
                key: keys[row].bytes(),
                place: rows.place + row as u64,
                value: values[row].bytes(),
                identity: identity.bytes(),
            };
            let bytes = entry.usual_bytes();
            self.extend(states, group, bytes, |log| entry.append_to(log));
        }
        Ok(())
    }

    fn write(&self, log: &Log, out: &mut Buffer) {
        out.extend(log);
    }

    fn merge(&self, states: &mut States<Self>, group: usize, written: Cell) -> Result<()> {
        let append = |log: &mut Log| log.extend_from_slice(written.bytes());
        self.extend(states, group, written.len(), append);
        Ok(())
    }

    fn finish<'a>(&self, logs: &[&'a Log], scratch: &'a Bump) -> Result<Vector<'a>> {
        let mut results = TextBuilder::new(logs.len());
        let mut entries = Vec::new();
        for log in logs {
            self.read(log, &mut entries);
            if entries.is_empty() {
                results.null();
                continue;
            }
            self.summary.write(&mut entries, &mut results.bytes)?;
            results.end();
        }
        Ok(Vector::Cells(results.finish(scratch)))
    }
}

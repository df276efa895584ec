use mapjoin_plan::Aggregate;
use mapjoin_scan::{Buffer, Cell, Fields};
use mapjoin_table::{Hasher, KeySet, spread};
use mapjoin_values::Result;

use super::state::State;
use super::{PARTITIONS, Partials};

/// Groups, and what has been aggregated for each.
pub(super) struct GroupTable {
    pub keys: KeySet,
    /// The place in the stream of each group's first row. It orders the result.
    pub firsts: Vec<u64>,
    pub states: Vec<State>,
}

/// A partition that is too large for memory is dealt with in several rounds, each for a share of its hashes.
#[derive(Clone, Copy)]
pub(super) struct Round {
    pub partition: usize,
    number: usize,
    count: usize,
}

impl Round {
    pub fn all(partitions: &crate::store::Partitions, most_bytes: usize) -> Vec<Self> {
        let rounds = |partition| {
            let count = partitions.bytes(partition).div_ceil(most_bytes.max(256));
            (0..count).map(move |number| Self { partition, number, count })
        };
        (0..PARTITIONS).flat_map(rounds).collect()
    }

    #[inline]
    pub fn takes(&self, hash: impl FnOnce() -> u64) -> bool {
        self.count == 1 || spread(hash() << PARTITIONS.ilog2(), self.count) == self.number
    }
}

impl GroupTable {
    pub fn new(hasher: Hasher, aggregates: &[Aggregate]) -> Self {
        Self {
            keys: KeySet::new(hasher),
            firsts: Vec::new(),
            states: aggregates.iter().map(|aggregate| State::new(&aggregate.function)).collect(),
        }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn memory(&self) -> usize {
        self.keys.memory() + 8 * self.len() + self.states.iter().map(State::memory).sum::<usize>()
    }

    pub fn clear(&mut self) {
        self.keys.clear();
        self.firsts.clear();
        self.states.iter_mut().for_each(|state| state.resize(0));
    }

    /// Each key's group. The keys are of consecutive rows from `first_row` on.
    pub fn intern(&mut self, keys: &[Cell], first_row: u64) -> Vec<u32> {
        let mut groups = vec![0; keys.len()];
        self.keys.intern(keys, &mut groups);
        if self.firsts.len() < self.len() {
            for (row, &group) in groups.iter().enumerate() {
                if group as usize == self.firsts.len() {
                    self.firsts.push(first_row.saturating_add(row as u64));
                }
            }
            self.states.iter_mut().for_each(|state| state.resize(self.firsts.len()));
        }
        groups
    }

    /// Writes all groups as partial records, and starts afresh.
    pub fn write_out(&mut self, partials: &Partials) -> Result<()> {
        let mut scatter = partials.groups.scatter();
        for (group, first) in self.firsts.iter().enumerate() {
            let key = self.keys.key(group);
            let out = scatter.record(spread(partials.run.hasher.hash(key), PARTITIONS));
            out.push_field(key);
            out.push_bytes_field(&first.to_le_bytes());
            self.states.iter().for_each(|state| state.write(group, out));
        }
        self.clear();
        partials.groups.take(0, &mut scatter)
    }

    /// Merges in the partial records of one round.
    pub fn merge(&mut self, partials: &Partials, round: Round, bytes: &mut Buffer) -> Result<()> {
        for piece in partials.groups.pieces(round.partition) {
            bytes.clear();
            partials.groups.store.read(piece.stored, bytes)?;
            let records = mapjoin_table::walk(bytes.cell(), 0, 2 + self.states.len())
                .filter(|(_, key)| round.takes(|| partials.run.hasher.hash(*key)));
            let (starts, keys): (Vec<usize>, Vec<Cell>) = records.map(|(record, key)| (record.start, key)).unzip();
            for (group, start) in self.intern(&keys, u64::MAX).into_iter().zip(starts) {
                let (group, mut fields) = (group as usize, Fields::new(bytes.cell(), start).after(1));
                self.firsts[group] = self.firsts[group].min(fields.field().head() as u64);
                self.states.iter_mut().try_for_each(|state| state.merge(group, fields.field()))?;
            }
        }
        Ok(())
    }
}

//! The groups of all workers, in tables that they share for as long as the budget lasts.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use mapjoin_hash::{Hasher, spread};
use mapjoin_runtime::Reservation;
use mapjoin_scan::{Bump, Cell};
use mapjoin_types::Result;

use super::PARTITIONS;
use super::table::GroupTable;
use crate::aggregates::{Rows, StateColumn};
use crate::context::ExecContext;
use crate::positions::gather;

/// Well within what a table can address.
const LARGEST_SHARD: u64 = 8 << 30;

pub(super) struct SharedGroups<'r> {
    hasher: Hasher,
    shards: Vec<Mutex<Shard>>,
    /// The groups in the fullest shard. All make room for that many, so that they grow side by
    /// side.
    most_groups: AtomicUsize,
    is_open: AtomicBool,
    pub memory: Reservation<'r>,
}

/// The groups of a share of the hashes.
struct Shard {
    table: GroupTable,
    reserved_bytes: usize,
}

/// The keys of a batch that belong to one shard.
struct Share {
    shard: usize,
    positions: Vec<u32>,
}

impl<'r> SharedGroups<'r> {
    pub fn new(context: &'r ExecContext<'r>, accumulators: &[Box<dyn StateColumn>]) -> Self {
        let count = (4 * (context.threads - 1)).clamp(1, PARTITIONS);
        let shard = |_| {
            Mutex::new(Shard {
                table: GroupTable::new(context.hasher, accumulators),
                reserved_bytes: 0,
            })
        };
        Self {
            hasher: context.hasher,
            shards: (0..count).map(shard).collect(),
            most_groups: 0.into(),
            is_open: true.into(),
            memory: context.budget.reservation(),
        }
    }

    /// Whether it takes more groups. Once it does not, it never will again.
    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// Finds the groups of a batch of keys, of which `place` gives the places in the stream.
    /// `update` gets each shard's states, with positions in `keys` and their groups.
    pub fn add(
        &self,
        keys: &[Cell],
        place: impl Fn(u32) -> u64,
        scratch: &Bump,
        mut update: impl FnMut(&mut [Box<dyn StateColumn>], Rows) -> Result<()>,
    ) -> Result<()> {
        let hashes = scratch.alloc_slice_fill_iter(keys.iter().map(|&key| self.hasher.hash(key)));
        let mut shares = self.divide(hashes);
        while !shares.is_empty() {
            let (mut shard, positions) = self.lock_any(&mut shares);
            let table = &mut shard.table;
            table.reserve(self.room_for(table.len() + positions.len()));
            table.intern_hashed(
                gather(keys, &positions, scratch),
                gather(hashes, &positions, scratch),
                |at| place(positions[at]),
            );
            let (groups, states) = table.found_and_states();
            let positions = &positions;
            update(
                states,
                Rows {
                    positions,
                    groups,
                    place: 0,
                },
            )?;
            self.account_for(&mut shard);
        }
        Ok(())
    }

    fn divide(&self, hashes: &[u64]) -> Vec<Share> {
        let count = self.shards.len();
        let share = |shard| Share {
            shard,
            positions: Vec::with_capacity(2 * hashes.len() / count),
        };
        let mut shares: Vec<Share> = (0..count).map(share).collect();
        for (position, &hash) in (0..).zip(hashes) {
            shares[spread(hash, count)].positions.push(position);
        }
        shares.retain(|share| !share.positions.is_empty());
        shares
    }

    /// Takes a share whose shard is free, or else waits for the first.
    fn lock_any(&self, shares: &mut Vec<Share>) -> (MutexGuard<'_, Shard>, Vec<u32>) {
        for at in 0..shares.len() {
            if let Ok(shard) = self.shards[shares[at].shard].try_lock() {
                return (shard, shares.remove(at).positions);
            }
        }
        let Share { shard, positions } = shares.remove(0);
        (self.shards[shard].lock().unwrap(), positions)
    }

    fn room_for(&self, group_count: usize) -> usize {
        if group_count > self.most_groups.load(Relaxed) {
            let step = 1 << group_count.ilog2().saturating_sub(4);
            self.most_groups
                .fetch_max(group_count.next_multiple_of(step), Relaxed);
        }
        self.most_groups.load(Relaxed)
    }

    /// Reserves with a margin, for the next growth and for putting the groups in order.
    fn account_for(&self, shard: &mut Shard) {
        let bytes = shard.table.memory();
        if bytes * 5 / 4 <= shard.reserved_bytes {
            return;
        }
        let more = bytes * 3 / 2 - shard.reserved_bytes;
        shard.reserved_bytes += more;
        if bytes as u64 > LARGEST_SHARD || !self.memory.grow(more) {
            self.is_open.store(false, Relaxed);
        }
    }

    /// Returns the tables.
    pub fn close(&mut self) -> Vec<GroupTable> {
        *self.is_open.get_mut() = false;
        let table = |shard: Mutex<Shard>| shard.into_inner().unwrap().table;
        self.shards.drain(..).map(table).collect()
    }
}

//! The values of a `DISTINCT` aggregate. Workers scatter them into partitions, and each partition
//! is then made distinct and aggregated on its own. Numbers that lie close together go into bitmaps
//! instead.
//!
//! An *entry* is its group's number in one worker's table, then the value as a part of a key.
//! Before a piece first uses a number, it has a NULL and that group's key, so it stands on its own.
//! It may later give the number to another group in the same way.

mod bitmaps;
mod reader;
mod store;
mod writer;

use fearless_simd::{Level, dispatch};
use mapjoin_hash::{Hasher, KeySet, Member};
use mapjoin_runtime::Scatter;
use mapjoin_scan::{Bump, Cell, Fields};
use mapjoin_types::{Result, key_codec};
pub(super) use store::DistinctStore;
pub(super) use writer::DistinctValues;

use super::Partials;
use super::table::Inputs;
use crate::aggregates::{Rows, StateColumn};
use crate::positions::{POSITIONS, gather};
use crate::repeats::first_occurrences;

/// The bytes of a group's number.
const NUMBER: usize = size_of::<u32>();

#[inline(always)]
fn group_of(entry: Cell) -> u32 {
    u32::from_le_bytes(entry.window(0))
}

#[inline(always)]
fn value_of(entry: Cell) -> Cell {
    entry.slice(NUMBER, entry.len())
}

/// The next entry of a piece and, if the piece has not used its number before, its group's key.
#[inline(always)]
fn read_entry<'a>(piece: &mut Fields<'a>) -> (Cell<'a>, Option<Cell<'a>>) {
    let entry = piece.field();
    if !entry.is_null() {
        return (entry, None);
    }
    let key = piece.field();
    (piece.field(), Some(key))
}

/// Adds the entries to the set, and returns those that it lacked.
fn new_entries<'a>(set: &mut KeySet, entries: &[Cell<'a>], scratch: &'a Bump) -> &'a [Cell<'a>] {
    let known = set.len();
    let members = scratch.alloc_slice_fill_copy(entries.len(), Member::default());
    set.intern(entries, members);
    let new = first_occurrences(entries.len(), known, |row| members[row].number, scratch);
    gather(entries, new, scratch)
}

/// Adds a distinct value to each of these groups. `values` gives them as parts of keys.
fn update_states<'a>(
    states: &mut dyn StateColumn,
    groups: &[u32],
    values: impl FnOnce() -> &'a [Cell<'a>],
    scratch: &'a Bump,
) -> Result<()> {
    let mut inputs = Vec::new();
    if states.reads_values() {
        inputs.push(key_codec::decode_typed(values(), scratch)?);
    }
    let rows = Rows {
        // Distinct values have lost their places.
        place: 0,
        positions: &POSITIONS[..groups.len()],
        groups,
    };
    Inputs::prepare(states, &inputs, scratch)?.update(states, rows, scratch)
}

/// What decides an entry's partition. It must be the same for all entries of an aggregate.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Routing {
    /// Even one huge group is then shared among all workers.
    GroupAndValue,
    /// Each of very many groups then has its key in only one partition.
    Group,
    /// For a regrouping, which needs all groups of one value together.
    Value,
}

impl Routing {
    /// One that suits any groups, and that other machines choose too.
    fn fixed(partials: &Partials, position: usize) -> Self {
        match partials.accumulators[position].regrouping() {
            Some(_) => Self::Value,
            None => Self::GroupAndValue,
        }
    }
}

/// Writes entries to their partitions.
struct EntryScatterer {
    hasher: Hasher,
    routing: Routing,
    /// By number.
    groups: Vec<ScatteredGroup>,
}

#[derive(Clone, Copy, Default)]
struct ScatteredGroup {
    hash: u64,
    /// A bit for each partition whose present piece has its key.
    told: u64,
}

impl EntryScatterer {
    fn new(partials: &Partials, position: usize) -> Self {
        Self {
            hasher: partials.context.hasher,
            routing: Routing::fixed(partials, position),
            groups: Vec::new(),
        }
    }

    /// Says which group a number stands for from now on.
    fn define(&mut self, number: u32, key: Cell) {
        let number = number as usize;
        if number >= self.groups.len() {
            self.groups.resize(number + 1, ScatteredGroup::default());
        }
        let hash = if self.routing == Routing::Value {
            0
        } else {
            self.hasher.hash(key)
        };
        self.groups[number] = ScatteredGroup { hash, told: 0 };
    }

    fn write<'k>(
        &mut self,
        entries: &[Cell],
        key_of: impl Fn(u32) -> Cell<'k>,
        scatter: &mut Scatter,
    ) {
        let hasher = self.hasher;
        let goes_by_group = self.routing == Routing::Group;
        let groups = &mut self.groups[..];
        dispatch!(Level::new(), _ => for &entry in entries {
            let group = &mut groups[group_of(entry) as usize];
            let value_hash = if goes_by_group { 0 } else { hasher.hash(value_of(entry)) };
            let hash = group.hash.rotate_left(32) ^ value_hash;
            let partition = scatter.partition_of(hash);
            let out = scatter.record(partition);
            if group.told & 1 << partition == 0 {
                out.push_fields(&[Cell::null(), key_of(group_of(entry))]);
                group.told |= 1 << partition;
            }
            out.push_field(entry);
        });
    }

    fn start_new_pieces(&mut self) {
        self.groups.iter_mut().for_each(|group| group.told = 0);
    }

    /// Divides one piece further.
    fn rescatter(&mut self, piece: Cell, scatter: &mut Scatter) {
        let mut keys = foldhash::HashMap::default();
        let mut entries = Vec::new();
        let mut fields = Fields::new(piece, 0);
        while !fields.is_done() {
            let (entry, key) = read_entry(&mut fields);
            if let Some(key) = key {
                self.write(&entries, |number| keys[&number], scatter);
                entries.clear();
                self.define(group_of(entry), key);
                keys.insert(group_of(entry), key);
            }
            entries.push(entry);
        }
        self.write(&entries, |number| keys[&number], scatter);
    }
}

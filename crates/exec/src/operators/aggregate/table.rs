//! A table of groups: their keys, and each aggregate's states.

use arrow_buffer::NullBuffer;
use mapjoin_hash::{Hasher, KeySet, Member};
use mapjoin_scan::{Buffer, Bump, Cell, Fields};
use mapjoin_types::{Result, Vector};

use super::Partials;
use crate::aggregates::{Rows, StateColumn};
use crate::positions::{BATCH_ROWS, POSITIONS, gather, positions_where, set_positions};

/// The place of a group's first row, until it has one.
pub(super) const NO_ROW: u64 = u64::MAX;

/// Groups are numbered in the order of their arrival.
pub(super) struct GroupTable {
    /// Beside each key is the place in the stream of its first row, which orders the result.
    keys: KeySet,
    /// By aggregate.
    pub states: Vec<Box<dyn StateColumn>>,
    /// The groups that were last looked up.
    found: Vec<u32>,
    members: Vec<Member>,
}

/// What a batch gives one aggregate.
pub(crate) struct Inputs<'a> {
    pub vectors: Vec<Vector<'a>>,
    /// Of the first vector.
    validity: Option<NullBuffer>,
}

impl<'a> Inputs<'a> {
    /// For values that are not aggregated until they have been made distinct.
    pub fn unprepared(vectors: Vec<Vector<'a>>) -> Self {
        let validity = None;
        Self { vectors, validity }
    }

    pub fn prepare(
        accumulator: &dyn StateColumn,
        vectors: &[Vector<'a>],
        scratch: &'a Bump,
    ) -> Result<Self> {
        let prepare = |vector| accumulator.prepare(vector, scratch);
        let vectors: Vec<Vector> = vectors.iter().map(prepare).collect::<Result<_>>()?;
        let validity = vectors.first().and_then(Vector::validity);
        Ok(Self {
            vectors,
            validity: validity.filter(|validity| validity.null_count() > 0),
        })
    }

    /// Adds those of the rows that are not NULL to their groups.
    pub fn update(&self, states: &mut dyn StateColumn, rows: Rows, scratch: &Bump) -> Result<()> {
        let Some(validity) = &self.validity else {
            return states.update(rows, &self.vectors);
        };
        let is_valid = |at: usize| validity.is_valid(rows.positions[at] as usize);
        let valid = match POSITIONS.get(..validity.len()) == Some(rows.positions) {
            true => set_positions(validity.inner(), scratch),
            false => positions_where(rows.positions.len(), scratch, is_valid),
        };
        if valid.is_empty() {
            return Ok(());
        }
        let rows = Rows {
            positions: gather(rows.positions, valid, scratch),
            groups: gather(rows.groups, valid, scratch),
            ..rows
        };
        states.update(rows, &self.vectors)
    }
}

impl GroupTable {
    pub fn new(hasher: Hasher, accumulators: &[Box<dyn StateColumn>]) -> Self {
        Self {
            keys: KeySet::new(hasher, &NO_ROW.to_ne_bytes()),
            states: accumulators.iter().map(|column| column.empty()).collect(),
            found: Vec::new(),
            members: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn memory(&self) -> usize {
        let states = self.states.iter().map(|column| column.memory());
        self.keys.memory() + states.sum::<usize>()
    }

    pub fn clear(&mut self) {
        self.keys.clear();
        self.states.iter_mut().for_each(|column| column.resize(0));
    }

    /// Makes room in the index for this many groups in all.
    pub fn reserve(&mut self, group_count: usize) {
        self.keys.reserve(group_count);
    }

    #[inline(always)]
    pub fn key(&self, group: u32) -> Cell<'_> {
        self.keys.key(self.keys.member(group as usize))
    }

    #[inline(always)]
    pub fn first_row(&self, group: u32) -> u64 {
        self.keys.state(self.keys.member(group as usize), 0)
    }

    /// Each key's group, which is added if it is new. `place` gives the place in the stream of the
    /// key at a position.
    #[inline]
    pub fn intern(&mut self, keys: &[Cell], place: impl Fn(usize) -> u64) -> &[u32] {
        self.members.resize(keys.len(), Member::default());
        self.keys.intern(keys, &mut self.members);
        self.note_found(place)
    }

    /// Likewise, for keys whose hashes are known.
    #[inline]
    pub fn intern_hashed(
        &mut self,
        keys: &[Cell],
        hashes: &[u64],
        place: impl Fn(usize) -> u64,
    ) -> &[u32] {
        self.members.resize(keys.len(), Member::default());
        self.keys.intern_hashed(keys, hashes, &mut self.members);
        self.note_found(place)
    }

    #[inline(always)]
    fn note_found(&mut self, place: impl Fn(usize) -> u64) -> &[u32] {
        for (position, &member) in self.members.iter().enumerate() {
            let place = place(position);
            if place < self.keys.state(member, 0) {
                self.keys
                    .update(member, 0, |first: &mut u64| *first = place);
            }
        }
        for column in &mut self.states {
            column.resize(self.keys.len());
        }
        self.found.clear();
        self.found
            .extend(self.members.iter().map(|member| member.number));
        &self.found
    }

    /// Hands all groups to the shared tables or, once those are full, spills them. Starts afresh.
    pub fn hand_on(&mut self, partials: &Partials) -> Result<()> {
        let group_count = self.len() as u32;
        let mut next = 0;
        while next < group_count && partials.shared.is_open() {
            let end = group_count.min(next + BATCH_ROWS as u32);
            self.share(next..end, partials)?;
            next = end;
        }
        if next < group_count {
            self.spill(next..group_count, partials)?;
        }
        self.clear();
        Ok(())
    }

    fn share(&self, groups: std::ops::Range<u32>, partials: &Partials) -> Result<()> {
        let keys: Vec<Cell> = groups.clone().map(|group| self.key(group)).collect();
        let place = |position: u32| self.first_row(groups.start + position);
        let mut state = Buffer::default();
        let merge = |states: &mut [Box<dyn StateColumn>], rows: Rows| {
            let own_groups = rows
                .positions
                .iter()
                .map(|position| groups.start + position);
            let own_groups: Vec<u32> = own_groups.collect();
            for (ours, theirs) in self.states.iter().zip(states) {
                ours.prefetch_whole(&own_groups);
                theirs.prefetch(rows.groups);
                for (&own_group, &group) in own_groups.iter().zip(rows.groups) {
                    state.clear();
                    ours.write(own_group, &mut state);
                    theirs.merge(group, state.cell())?;
                }
            }
            Ok(())
        };
        partials.shared.add(&keys, place, &Bump::new(), merge)
    }

    fn spill(&self, groups: std::ops::Range<u32>, partials: &Partials) -> Result<()> {
        let context = partials.context;
        let mut scatter = partials.spilled.scatter();
        let mut state = Buffer::default();
        for group in groups {
            let key = self.key(group);
            let out = scatter.record_for(context.hasher.hash(key));
            out.push_field(key);
            out.push_bytes_field(&self.first_row(group).to_le_bytes());
            for column in &self.states {
                state.clear();
                column.write(group, &mut state);
                out.push_field(state.cell());
            }
            if group % 64 == 0 && scatter.bytes() > context.budget.work / 8 {
                partials.spilled.take(0, &mut scatter)?;
            }
        }
        partials.spilled.take(0, &mut scatter)
    }

    /// The fields of a spilled group's record.
    pub fn record_fields(&self) -> usize {
        2 + self.states.len()
    }

    /// Merges in records that a table has spilled.
    pub fn merge(&mut self, records: Cell) -> Result<()> {
        let mut keys = Vec::new();
        let mut places = Vec::new();
        let mut states = Vec::new();
        for (record, key) in mapjoin_hash::walk(records, 0, self.record_fields()) {
            let mut fields = Fields::new(records, record.start).after(1);
            keys.push(key);
            places.push(fields.field().head() as u64);
            states.push(fields);
        }
        self.intern(&keys, |position| places[position]);
        for column in &mut self.states {
            column.prefetch(&self.found);
            for (&group, fields) in self.found.iter().zip(&mut states) {
                column.merge(group, fields.field())?;
            }
        }
        Ok(())
    }

    /// [`Self::intern_hashed`] has found these groups.
    pub fn found_and_states(&mut self) -> (&[u32], &mut [Box<dyn StateColumn>]) {
        (&self.found, &mut self.states)
    }
}

//! What an aggregate implements, and the form in which the grouping operator holds it.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;

use mapjoin_scan::{Buffer, Bump, Cell, prefetch};
use mapjoin_types::{Result, Vector};
use smallvec::SmallVec;

/// Folds the rows of each group into a state. All workers share one accumulator.
///
/// Each batch goes through `prepare` and `update`. A state that moves to another table, to a spill
/// file or to another machine goes through `write` and `merge`. `finish` gives the results.
///
/// A group's rows are divided among threads, spill files and machines in no fixed way, so the
/// result must not depend on the order of updates and merges. One that depends on the order of the
/// input goes by [`Rows::place`].
pub(crate) trait Accumulator: Send + Sync + Sized + 'static {
    /// The default is the state of a group with no rows.
    type State: Default + Send + Sync;

    /// False if it only matters which inputs are NULL. It may then be given none.
    const READS_VALUES: bool = true;

    /// Puts an input, which may come in any form, in the one that [`Self::update`] reads.
    /// [`Vector::to_array_of`] gives a flat array of the type that binding has cast it to.
    fn prepare<'a>(&self, input: &Vector<'a>, scratch: &'a Bump) -> Result<Vector<'a>>;

    /// Adds rows to their groups. It is given none whose first input is NULL.
    fn update(&self, states: &mut States<Self>, rows: Rows, inputs: &[Vector]) -> Result<()>;

    /// Appends a state's bytes. It may write none for the default.
    fn write(&self, state: &Self::State, out: &mut Buffer);

    /// Adds to a group what [`Self::write`] wrote, which is not empty.
    fn merge(&self, states: &mut States<Self>, group: usize, written: Cell) -> Result<()>;

    /// A row for each state, of the type that binding has declared. A state may still be the default.
    fn finish<'a>(&self, states: &[&'a Self::State], scratch: &'a Bump) -> Result<Vector<'a>>;

    /// The digits after the point that all results show, if the rows decide that. Cluster tasks
    /// pass it on with their states.
    fn shown_scale(&self) -> Option<&AtomicU8> {
        None
    }

    /// For a distinct aggregate that counts a value by all the groups that it occurs in.
    fn regrouping(&self) -> Option<&dyn Regrouping> {
        None
    }

    /// What [`Definition::states`](super::Definition::states) returns: this, with no groups as yet.
    fn into_column(self) -> Box<dyn StateColumn> {
        Box::new(Column::new(Arc::new(self)))
    }
}

/// Some rows of a batch, and the group of each.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'r> {
    pub positions: &'r [u32],
    pub groups: &'r [u32],
    /// The place in the stream of position 0. A row's place is this plus its position.
    pub place: u64,
}

impl Rows<'_> {
    /// Each row's position in the inputs, and its group.
    #[inline(always)]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        let pairs = self.positions.iter().zip(self.groups);
        pairs.map(|(&position, &group)| (position as usize, group as usize))
    }
}

/// One aggregate's states in one table of groups.
pub(crate) struct States<A: Accumulator> {
    pub by_group: Vec<A::State>,
    /// What the states have allocated. An accumulator that allocates adds to it, so that the
    /// operator spills in time.
    pub heap_bytes: usize,
}

/// What a state's list counts for in [`States::heap_bytes`].
#[inline(always)]
pub(super) fn allocated_bytes<A: smallvec::Array>(items: &SmallVec<A>) -> usize {
    usize::from(items.spilled()) * items.capacity() * size_of::<A::Item>()
}

/// Takes distinct values to groups of its own making.
pub(crate) trait Regrouping {
    /// `keys` has the text of each group's keys, by column. `occurrences` has all those of the
    /// values that it has any of, and may repeat. Each call of `emit` gives a key and a state to
    /// merge into its group.
    fn regroup(
        &self,
        keys: &[&[Cell]],
        occurrences: Vec<Occurrence>,
        emit: &mut EmitState,
    ) -> Result<()>;
}

/// Takes a group's keys, and a written state to merge into that group.
pub(crate) type EmitState<'e> = dyn FnMut(&[Cell], &[u8]) -> Result<()> + 'e;

/// A value, by its number, in a group.
#[derive(Clone, Copy)]
pub(crate) struct Occurrence {
    pub value: u32,
    pub group: u32,
}

/// An [`Accumulator`] and its [`States`], whatever their types.
pub(crate) trait StateColumn: Any + Send + Sync {
    /// The same aggregate, for another table.
    fn empty(&self) -> Box<dyn StateColumn>;
    /// Adds groups with no rows, or with zero drops all.
    fn resize(&mut self, group_count: usize);
    fn memory(&self) -> usize;
    fn reads_values(&self) -> bool {
        true
    }
    fn prepare<'a>(&self, input: &Vector<'a>, scratch: &'a Bump) -> Result<Vector<'a>>;
    /// Starts loading these states, unless all fit in the cache.
    fn prefetch(&self, groups: &[u32]);
    /// Likewise, with all that [`Self::write`] reads of them.
    fn prefetch_whole(&self, groups: &[u32]) {
        self.prefetch(groups);
    }
    fn update(&mut self, rows: Rows, inputs: &[Vector]) -> Result<()>;
    fn write(&self, group: u32, out: &mut Buffer);
    fn merge(&mut self, group: u32, written: Cell) -> Result<()>;
    /// The results of `groups`, which are each in one of `columns` of this same aggregate.
    fn finish<'a>(
        &self,
        columns: &[&'a dyn StateColumn],
        groups: &mut dyn Iterator<Item = (usize, u32)>,
        scratch: &'a Bump,
    ) -> Result<Vector<'a>>;
    fn shown_scale(&self) -> Option<&AtomicU8> {
        None
    }
    fn regrouping(&self) -> Option<&dyn Regrouping> {
        None
    }
}

/// One of the columns that [`StateColumn::finish`] is given, as its own type.
pub(super) fn downcast<C: StateColumn>(column: &dyn StateColumn) -> &C {
    let column = (column as &dyn Any).downcast_ref();
    column.expect("a column of this aggregate")
}

struct Column<A: Accumulator> {
    accumulator: Arc<A>,
    states: States<A>,
}

impl<A: Accumulator> Column<A> {
    fn new(accumulator: Arc<A>) -> Self {
        let states = States {
            by_group: Vec::new(),
            heap_bytes: 0,
        };
        Self {
            accumulator,
            states,
        }
    }
}

impl<A: Accumulator> StateColumn for Column<A> {
    fn empty(&self) -> Box<dyn StateColumn> {
        Box::new(Self::new(self.accumulator.clone()))
    }

    fn resize(&mut self, group_count: usize) {
        self.states
            .by_group
            .resize_with(group_count, Default::default);
        if group_count == 0 {
            self.states.heap_bytes = 0;
        }
    }

    fn memory(&self) -> usize {
        size_of_val(&self.states.by_group[..]) + self.states.heap_bytes
    }

    fn reads_values(&self) -> bool {
        A::READS_VALUES
    }

    fn prepare<'a>(&self, input: &Vector<'a>, scratch: &'a Bump) -> Result<Vector<'a>> {
        self.accumulator.prepare(input, scratch)
    }

    fn prefetch(&self, groups: &[u32]) {
        const CACHED_BYTES: usize = 256 << 10;
        let states = &self.states.by_group[..];
        if size_of_val(states) > CACHED_BYTES {
            for &group in groups {
                prefetch(states, group as usize);
            }
        }
    }

    fn update(&mut self, rows: Rows, inputs: &[Vector]) -> Result<()> {
        self.prefetch(rows.groups);
        self.accumulator.update(&mut self.states, rows, inputs)
    }

    fn write(&self, group: u32, out: &mut Buffer) {
        let state = &self.states.by_group[group as usize];
        self.accumulator.write(state, out);
    }

    fn merge(&mut self, group: u32, written: Cell) -> Result<()> {
        if written.is_empty() {
            return Ok(());
        }
        self.accumulator
            .merge(&mut self.states, group as usize, written)
    }

    fn finish<'a>(
        &self,
        columns: &[&'a dyn StateColumn],
        groups: &mut dyn Iterator<Item = (usize, u32)>,
        scratch: &'a Bump,
    ) -> Result<Vector<'a>> {
        let columns: Vec<_> = columns
            .iter()
            .map(|&column| &downcast::<Self>(column).states.by_group[..])
            .collect();
        let states: Vec<_> = groups
            .map(|(column, group)| &columns[column][group as usize])
            .collect();
        self.accumulator.finish(&states, scratch)
    }

    fn shown_scale(&self) -> Option<&AtomicU8> {
        self.accumulator.shown_scale()
    }

    fn regrouping(&self) -> Option<&dyn Regrouping> {
        self.accumulator.regrouping()
    }
}

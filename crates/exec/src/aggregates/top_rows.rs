//! The first rows of each group, for a filter on a rank.
//!
//! It takes an order key and any columns. Its result is a record for each row that is kept: the
//! row's rank, and then its columns. Its settings are the name of the ranking, and the last rank.

use inventory::submit as register;
use mapjoin_plan::{Ranking, Setting};
use mapjoin_scan::{Buffer, Bump, Cell, Fields, prefetch};
use mapjoin_types::{Result, TextBuilder, Vector};
use smallvec::SmallVec;

use super::accumulator::downcast;
use super::{Definition, Rows, StateColumn};

register!(Definition {
    names: &["top rows"],
    bind: None,
    states: Some(states)
});

/// Up to this many rows of a group are kept in order all along.
const MOST_SORTED_ROWS: usize = 8;
/// How many groups' rows are loaded ahead of their use.
const PREFETCHED_GROUPS: usize = 64;

fn states(settings: &[Setting]) -> Box<dyn StateColumn> {
    let [Setting::Text(name), Setting::Number(last_rank)] = settings else {
        unreachable!("the plan gives a ranking and a rank");
    };
    let ranking = Ranking::ALL
        .into_iter()
        .find(|ranking| ranking.name() == name);
    TopRows::column(ranking.expect("the name of a ranking"), *last_rank as usize)
}

/// Its groups share one allocation, since growing and freeing one for each would take most of the
/// time.
struct TopRows {
    ranking: Ranking,
    last_rank: usize,
    groups: Vec<Group>,
    /// A group that outgrows its room moves to the end.
    arena: Buffer,
}

/// Where a group's candidates are in the arena.
#[derive(Clone, Copy)]
struct Group {
    /// The first bytes of a key that enough rows do not exceed.
    cutoff: u128,
    start: usize,
    len: usize,
    capacity: usize,
    count: u32,
    count_when_pruned: u32,
}

impl Group {
    const EMPTY: Self = Self {
        cutoff: u128::MAX,
        start: 0,
        len: 0,
        capacity: 0,
        count: 0,
        count_when_pruned: 0,
    };
}

/// A row that may be among the first: its place in the stream, the length of its record, and that
/// record. The first field is its key.
#[derive(Clone, Copy)]
struct Candidate<'a>(Cell<'a>);

const PLACE_BYTES: usize = size_of::<u64>();
const HEADER_BYTES: usize = PLACE_BYTES + size_of::<u32>();

/// A key's first bytes, which settle most comparisons.
#[inline(always)]
fn head_of(key: Cell) -> u128 {
    key.head().swap_bytes()
}

impl<'a> Candidate<'a> {
    #[inline(always)]
    fn write(columns: &[&[Cell]], row: usize, place: u64, out: &mut Buffer) {
        out.append(HEADER_BYTES)[..PLACE_BYTES].copy_from_slice(&place.to_le_bytes());
        let start = out.len();
        for column in columns {
            out.push_field(column[row]);
        }
        let len = (out.len() - start) as u32;
        out[start - size_of::<u32>()..start].copy_from_slice(&len.to_le_bytes());
    }

    #[inline(always)]
    fn read_all(mut rest: Cell<'a>) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let header = rest.get(PLACE_BYTES, HEADER_BYTES)?;
            let len = HEADER_BYTES + u32::from_le_bytes(header.window(0)) as usize;
            let candidate = rest.get(0, len)?;
            rest = rest.slice(len, rest.len());
            Some(Self(candidate))
        })
    }

    #[inline(always)]
    fn key(self) -> Cell<'a> {
        Fields::new(self.0, HEADER_BYTES).field()
    }

    /// In the order of the ranking.
    #[inline(always)]
    fn order(self) -> (u128, &'a [u8], u64) {
        let place = u64::from_le_bytes(self.0.window(0));
        let key = self.key();
        (head_of(key), key.bytes(), place)
    }

    fn columns(self) -> Cell<'a> {
        let start = Fields::new(self.0, HEADER_BYTES).after(1).position();
        self.0.slice(start, self.0.len())
    }
}

impl TopRows {
    fn column(ranking: Ranking, last_rank: usize) -> Box<dyn StateColumn> {
        Box::new(Self {
            ranking,
            last_rank,
            groups: Vec::new(),
            arena: Buffer::default(),
        })
    }

    /// Ties, or a high last rank, could make too many rows for that. They are then sorted and pruned
    /// whenever they have doubled.
    fn keeps_rows_sorted(&self) -> bool {
        self.ranking == Ranking::RowNumber && self.last_rank <= MOST_SORTED_ROWS
    }

    #[inline(always)]
    fn held(&self, group: &Group) -> Cell<'_> {
        self.arena
            .cell()
            .slice(group.start, group.start + group.len)
    }

    #[inline(always)]
    fn prefetch_rows(&self, group: &Group) {
        const CACHE_LINE: usize = 64;
        let end = group.start + group.len;
        for line in 0..4 {
            prefetch(
                &self.arena,
                end.saturating_sub(line * CACHE_LINE).max(group.start),
            );
        }
    }

    /// Calls `keep` with each of the first rows and its rank, in order. Returns the new cutoff.
    fn select<'a>(&'a self, group: &Group, mut keep: impl FnMut(Candidate<'a>, usize)) -> u128 {
        let mut sorted: SmallVec<[Candidate; MOST_SORTED_ROWS]> = SmallVec::new();
        Candidate::read_all(self.held(group)).for_each(|candidate| sorted.push(candidate));
        if !self.keeps_rows_sorted() {
            sorted.sort_unstable_by_key(|candidate| candidate.order());
        }
        let mut rank = 0;
        for (position, &candidate) in sorted.iter().enumerate() {
            let is_tied = || position > 0 && candidate.key() == sorted[position - 1].key();
            rank = match self.ranking {
                Ranking::Rank | Ranking::DenseRank if is_tied() => rank,
                Ranking::DenseRank => rank + 1,
                _ => position + 1,
            };
            if rank > self.last_rank {
                return head_of(sorted[position - 1].key());
            }
            keep(candidate, rank);
        }
        u128::MAX
    }

    #[inline(always)]
    fn offer(&mut self, number: usize, candidate: Candidate) {
        let head = head_of(candidate.key());
        let mut group = self.groups[number];
        if head > group.cutoff {
            return;
        }
        if self.last_rank == 1 && head < group.cutoff {
            group.cutoff = head;
            group.len = 0;
            group.count = 0;
            group.count_when_pruned = 0;
            self.insert(&mut group, 0, candidate, 1);
        } else if self.keeps_rows_sorted() {
            self.insert_in_order(&mut group, candidate);
        } else {
            let most_rows = 2 * self.last_rank.max(group.count_when_pruned as usize);
            let end = group.len;
            self.insert(&mut group, end, candidate, most_rows);
            if group.count as usize >= most_rows {
                self.prune(&mut group);
            }
        }
        self.groups[number] = group;
    }

    #[inline(always)]
    fn insert_in_order(&mut self, group: &mut Group, candidate: Candidate) {
        let order = candidate.order();
        // Of the rows that stay in any case: their bytes, and those of the ones that are better.
        let mut staying_bytes = 0;
        let mut better_bytes = 0;
        let mut last_head = order.0;
        let mut held = Candidate::read_all(self.held(group));
        for row in held.by_ref().take(self.last_rank - 1) {
            let row_order = row.order();
            staying_bytes += row.0.len();
            better_bytes += row.0.len() * usize::from(row_order < order);
            last_head = last_head.max(row_order.0);
        }
        if let Some(last) = held.next() {
            if last.order() < order {
                return;
            }
            group.len = staying_bytes;
            group.count -= 1;
        }
        drop(held);
        self.insert(group, better_bytes, candidate, self.last_rank);
        if group.count as usize == self.last_rank {
            group.cutoff = last_head;
        }
    }

    /// Puts a row `at` bytes into a group, which will hold `most_rows` at most.
    #[inline(always)]
    fn insert(&mut self, group: &mut Group, at: usize, row: Candidate, most_rows: usize) {
        let bytes = row.0.bytes();
        let len = group.len + bytes.len();
        group.count += 1;
        if len > group.capacity {
            let count = group.count as usize;
            let start = self.arena.len();
            group.capacity = len.div_ceil(count) * most_rows.clamp(count, 3 * count) + len / 8;
            self.arena.append(group.capacity);
            self.arena
                .copy_within(group.start..group.start + group.len, start);
            group.start = start;
        }
        let room = &mut self.arena[group.start + at..group.start + len];
        if at < group.len {
            room.copy_within(..group.len - at, bytes.len());
        }
        room[..bytes.len()].copy_from_slice(bytes);
        group.len = len;
    }

    fn prune(&mut self, group: &mut Group) {
        let mut kept = Buffer::with_capacity(group.len);
        let mut count = 0;
        let cutoff = self.select(group, |candidate, _| {
            kept.push_cell(candidate.0);
            count += 1;
        });
        self.arena[group.start..][..kept.len()].copy_from_slice(&kept);
        group.cutoff = group.cutoff.min(cutoff);
        group.len = kept.len();
        group.count = count;
        group.count_when_pruned = count;
    }
}

impl StateColumn for TopRows {
    fn empty(&self) -> Box<dyn StateColumn> {
        Self::column(self.ranking, self.last_rank)
    }

    fn resize(&mut self, group_count: usize) {
        self.groups.resize(group_count, Group::EMPTY);
        if group_count == 0 {
            self.arena.clear();
        }
    }

    fn memory(&self) -> usize {
        size_of_val(&self.groups[..]) + self.arena.len()
    }

    fn prepare<'a>(&self, input: &Vector<'a>, scratch: &'a Bump) -> Result<Vector<'a>> {
        input.cells(scratch).map(Vector::Cells)
    }

    fn prefetch(&self, groups: &[u32]) {
        for &group in groups {
            prefetch(&self.groups, group as usize);
        }
        for &group in groups {
            self.prefetch_rows(&self.groups[group as usize]);
        }
    }

    fn update(&mut self, rows: Rows, inputs: &[Vector]) -> Result<()> {
        let columns: Vec<&[Cell]> = inputs
            .iter()
            .map(|input| match input {
                Vector::Cells(cells) => *cells,
                _ => unreachable!("prepared as cells"),
            })
            .collect();
        let mut hopeful = vec![(0, 0); rows.groups.len()];
        let mut hopeful_count = 0;
        for (row, group) in rows.iter() {
            hopeful[hopeful_count] = (row, group);
            hopeful_count += usize::from(head_of(columns[0][row]) <= self.groups[group].cutoff);
        }

        // Copying the rows first gives their groups' memory time to come.
        let mut copies = Buffer::default();
        for some in hopeful[..hopeful_count].chunks(PREFETCHED_GROUPS) {
            copies.clear();
            for &(row, group) in some {
                self.prefetch_rows(&self.groups[group]);
                Candidate::write(&columns, row, rows.place + row as u64, &mut copies);
            }
            for (candidate, &(_, group)) in Candidate::read_all(copies.cell()).zip(some) {
                self.offer(group, candidate);
            }
        }
        Ok(())
    }

    fn write(&self, group: u32, out: &mut Buffer) {
        out.push_cell(self.held(&self.groups[group as usize]));
    }

    fn merge(&mut self, group: u32, written: Cell) -> Result<()> {
        for candidate in Candidate::read_all(written) {
            self.offer(group as usize, candidate);
        }
        Ok(())
    }

    fn finish<'a>(
        &self,
        columns: &[&'a dyn StateColumn],
        groups: &mut dyn Iterator<Item = (usize, u32)>,
        scratch: &'a Bump,
    ) -> Result<Vector<'a>> {
        let find = |(column, group): (usize, u32)| {
            let own: &Self = downcast(columns[column]);
            (own, &own.groups[group as usize])
        };
        let groups: Vec<_> = groups.map(find).collect();
        let mut results = TextBuilder::new(groups.len());
        let mut digits = itoa::Buffer::new();
        for some in groups.chunks(PREFETCHED_GROUPS) {
            some.iter()
                .for_each(|(own, group)| own.prefetch_rows(group));
            for (own, group) in some {
                own.select(group, |candidate, rank| {
                    let out = &mut results.bytes;
                    out.push_bytes_field(digits.format(rank).as_bytes());
                    out.push_cell(candidate.columns());
                });
                results.end();
            }
        }
        Ok(Vector::Cells(results.finish(scratch)))
    }
}

//! The first rows of each group, for a filter on a rank.
//!
//! It takes an order key and any columns. Its result is a record for each row that is kept: the
//! row's rank, and then its columns. Its settings are the name of the ranking, and the last rank.

use inventory::submit as register;
use mapjoin_plan::{Ranking, Setting};
use mapjoin_scan::{Buffer, Bump, Cell, prefetch};
use mapjoin_types::{Result, TextBuilder, Vector};

use super::{Accumulator, Definition, Rows, StateColumn, States};

register!(Definition {
    names: &["top rows"],
    bind: None,
    states: Some(states)
});

fn states(settings: &[Setting]) -> Box<dyn StateColumn> {
    let [Setting::Text(name), Setting::Number(last_rank)] = settings else {
        unreachable!("the plan gives a ranking and a rank");
    };
    let ranking = Ranking::ALL
        .into_iter()
        .find(|ranking| ranking.name() == name);
    TopRows {
        ranking: ranking.expect("the name of a ranking"),
        last_rank: *last_rank as usize,
    }
    .into_column()
}

struct TopRows {
    ranking: Ranking,
    last_rank: usize,
}

/// Rows that may be among the first. They are pruned whenever they have doubled.
struct Candidates {
    /// The first bytes of a key that enough rows do not exceed.
    cutoff: u128,
    count: u32,
    count_when_pruned: u32,
    /// Each is a [`Header`], a key, and a record of the columns.
    rows: Vec<u8>,
}

impl Default for Candidates {
    fn default() -> Self {
        Self {
            cutoff: u128::MAX,
            count: 0,
            count_when_pruned: 0,
            rows: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Header {
    /// In the stream, which decides between equal keys.
    place: u64,
    key_len: u32,
    record_len: u32,
}

/// In the order of the ranking.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate<'a> {
    /// The key's first bytes, which settle most comparisons.
    head: u128,
    key: &'a [u8],
    place: u64,
    record: &'a [u8],
}

impl Candidate<'_> {
    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        let header = Header {
            place: self.place,
            key_len: self.key.len() as u32,
            record_len: self.record.len() as u32,
        };
        out.reserve(size_of::<Header>() + self.key.len() + self.record.len());
        out.extend_from_slice(bytemuck::bytes_of(&header));
        out.extend_from_slice(self.key);
        out.extend_from_slice(self.record);
    }
}

#[inline(always)]
fn read_candidates(mut bytes: &[u8]) -> impl Iterator<Item = Candidate<'_>> {
    std::iter::from_fn(move || {
        let header: Header = bytemuck::pod_read_unaligned(bytes.split_off(..size_of::<Header>())?);
        let key = bytes.split_off(..header.key_len as usize)?;
        let record = bytes.split_off(..header.record_len as usize)?;
        let mut head = [0; 16];
        let head_len = key.len().min(head.len());
        head[..head_len].copy_from_slice(&key[..head_len]);
        Some(Candidate {
            head: u128::from_be_bytes(head),
            key,
            place: header.place,
            record,
        })
    })
}

impl TopRows {
    /// Calls `keep` with each of the first rows and its rank, in order. Returns the new cutoff.
    fn select<'a>(&self, rows: &'a [u8], mut keep: impl FnMut(Candidate<'a>, usize)) -> u128 {
        let mut sorted: smallvec::SmallVec<[Candidate; 8]> = read_candidates(rows).collect();
        sorted.sort_unstable();
        let mut rank = 0;
        for (position, &candidate) in sorted.iter().enumerate() {
            let is_tied = position > 0 && candidate.key == sorted[position - 1].key;
            rank = match self.ranking {
                Ranking::Rank | Ranking::DenseRank if is_tied => rank,
                Ranking::DenseRank => rank + 1,
                _ => position + 1,
            };
            if rank > self.last_rank {
                return sorted[position - 1].head;
            }
            keep(candidate, rank);
        }
        u128::MAX
    }

    /// `spare` is any buffer.
    #[inline(always)]
    fn offer(
        &self,
        states: &mut States<Self>,
        group: usize,
        candidate: Candidate,
        spare: &mut Vec<u8>,
    ) {
        let held = &mut states.by_group[group];
        if candidate.head > held.cutoff {
            return;
        }
        states.heap_bytes -= held.rows.capacity();
        if self.last_rank == 1 {
            self.challenge(held, candidate);
        } else {
            candidate.write(&mut held.rows);
            held.count += 1;
            if held.count as usize >= 2 * self.last_rank.max(held.count_when_pruned as usize) {
                self.prune(held, spare);
            }
        }
        states.heap_bytes += held.rows.capacity();
    }

    /// Where only the first rank is wanted, all rows that are held have one key.
    #[inline(always)]
    fn challenge(&self, held: &mut Candidates, candidate: Candidate) {
        let best = || read_candidates(&held.rows).next();
        if let Some(best) = (candidate.head == held.cutoff).then(best).flatten() {
            if self.ranking != Ranking::RowNumber && candidate.key == best.key {
                return candidate.write(&mut held.rows);
            }
            if candidate > best {
                return;
            }
        }
        held.cutoff = candidate.head;
        held.rows.clear();
        candidate.write(&mut held.rows);
    }

    fn prune(&self, held: &mut Candidates, spare: &mut Vec<u8>) {
        spare.clear();
        held.count = 0;
        let cutoff = self.select(&held.rows, |candidate, _| {
            candidate.write(spare);
            held.count += 1;
        });
        held.cutoff = held.cutoff.min(cutoff);
        held.count_when_pruned = held.count;
        held.rows.clone_from(spare);
    }
}

impl Accumulator for TopRows {
    type State = Candidates;

    fn prepare<'a>(&self, input: &Vector<'a>, scratch: &'a Bump) -> Result<Vector<'a>> {
        input.cells(scratch).map(Vector::Cells)
    }

    fn update(&self, states: &mut States<Self>, rows: Rows, inputs: &[Vector]) -> Result<()> {
        let columns: Vec<&[Cell]> = inputs
            .iter()
            .map(|input| match input {
                Vector::Cells(cells) => *cells,
                _ => unreachable!("prepared as cells"),
            })
            .collect();
        let keys = columns[0];
        let head_of = |row: usize| keys[row].head().swap_bytes();

        // Finding the hopeful rows first gives their groups' memory time to come.
        let mut hopeful = Vec::with_capacity(rows.groups.len());
        for (row, group) in rows.iter() {
            let held = &states.by_group[group];
            if head_of(row) <= held.cutoff {
                prefetch(
                    &held.rows,
                    if self.last_rank == 1 {
                        0
                    } else {
                        held.rows.len()
                    },
                );
                hopeful.push((row, group));
            }
        }
        let mut record = Buffer::default();
        let mut spare = Vec::new();
        for (row, group) in hopeful {
            record.clear();
            columns[1..]
                .iter()
                .for_each(|column| record.push_field(column[row]));
            let candidate = Candidate {
                head: head_of(row),
                key: keys[row].bytes(),
                place: rows.place + row as u64,
                record: &record,
            };
            self.offer(states, group, candidate, &mut spare);
        }
        Ok(())
    }

    fn write(&self, held: &Candidates, out: &mut Buffer) {
        out.extend(&held.rows);
    }

    fn merge(&self, states: &mut States<Self>, group: usize, written: Cell) -> Result<()> {
        let mut spare = Vec::new();
        read_candidates(written.bytes())
            .for_each(|candidate| self.offer(states, group, candidate, &mut spare));
        Ok(())
    }

    fn finish<'a>(&self, states: &[&'a Candidates], scratch: &'a Bump) -> Result<Vector<'a>> {
        states.iter().for_each(|held| prefetch(&held.rows, 0));
        let mut results = TextBuilder::new(states.len());
        let mut digits = itoa::Buffer::new();
        for held in states {
            self.select(&held.rows, |candidate, rank| {
                results
                    .bytes
                    .push_bytes_field(digits.format(rank).as_bytes());
                results.bytes.extend(candidate.record);
            });
            results.end();
        }
        Ok(Vector::Cells(results.finish(scratch)))
    }
}

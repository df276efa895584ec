//! Reads sorted runs as one sorted stream, in parallel.

use std::ops::Range;
use std::sync::Mutex;

use mapjoin_formats::{Block, Numbered, Source, Unit};
use mapjoin_hash::walk;
use mapjoin_runtime::{SpillStore, Stored};
use mapjoin_scan::{Buffer, Bump, Cell, Fields, prefetch};
use mapjoin_types::{Result, Vector};

use super::order::{self, Item};
use crate::context::ExecContext;

const PAGES_PER_RUN: usize = 512;
/// A stretch reads up to two pages of each run in vain, so more runs than this are first merged
/// into longer ones.
const MOST_RUNS: usize = 512;
/// Long records make long pages, and so lower that number, but not below this.
const LEAST_FAN_IN: usize = 8;

/// Some neighbouring records of a run.
pub(super) struct Page {
    first_key: Box<[u8]>,
    stored: Stored,
}

pub(super) type SortedRun = Vec<Page>;

/// A key, a run and a page of it. Equal keys are in the order of these, which keeps the sort
/// stable.
type Rank<'a> = (&'a [u8], usize, usize);

/// Where a stretch starts.
#[derive(Clone)]
struct Cut {
    key: Box<[u8]>,
    /// The run and page that start there. Without them, it is before all records of its key.
    page: Option<(usize, usize)>,
}

impl Cut {
    fn rank(&self) -> Rank<'_> {
        let (run, page) = self.page.unwrap_or_default();
        (&self.key, run, page)
    }

    fn before(key: &[u8]) -> Self {
        Self {
            key: key.into(),
            page: None,
        }
    }

    /// After all keys with this start, if any key can be.
    fn after(start: &[u8]) -> Option<Self> {
        let last = start.iter().rposition(|&byte| byte < u8::MAX)?;
        let mut cut = Self::before(&start[..=last]);
        cut.key[last] += 1;
        Some(cut)
    }
}

/// Copies records in the order of `items`, by way of `sorted`.
pub(super) fn store_run(
    store: &SpillStore,
    records: Cell,
    items: &[Item],
    run_bytes: usize,
    sorted: &mut Buffer,
) -> Result<SortedRun> {
    sorted.clear();
    let mut starts = Vec::new();
    let mut next_page = 0;
    for (position, item) in items.iter().enumerate() {
        prefetch(
            records.bytes(),
            items
                .get(position + 16)
                .map_or(0, |later| later.start as usize),
        );
        if sorted.len() >= next_page {
            starts.push((sorted.len(), item.key(records).bytes()));
            next_page = sorted.len() + (run_bytes / PAGES_PER_RUN).max(64);
        }
        sorted.push_cell(records.slice(item.start as usize, (item.start + item.len) as usize));
    }
    let all = store.put(sorted)?;
    let ends = starts
        .iter()
        .skip(1)
        .map(|(start, _)| *start)
        .chain([sorted.len()]);
    let page = |(&(start, key), end): (&(usize, &[u8]), usize)| Page {
        first_key: key.into(),
        stored: all.part(start, end - start),
    };
    Ok(starts.iter().zip(ends).map(page).collect())
}

fn average_page_bytes(runs: &[SortedRun]) -> usize {
    let pages = || runs.iter().flatten();
    let bytes: usize = pages().map(|page| page.stored.len).sum();
    (bytes / pages().count().max(1)).max(1)
}

/// The result of a sort, which can be read any number of times.
pub(crate) struct Sorted<'r> {
    store: SpillStore<'r>,
    runs: Vec<SortedRun>,
    fields: usize,
    cuts: Vec<Cut>,
    /// How many neighbouring stretches a worker could hold at once.
    stretches_in_memory: usize,
}

impl<'r> Sorted<'r> {
    pub(super) fn new(
        context: &'r ExecContext<'r>,
        store: SpillStore<'r>,
        mut runs: Vec<SortedRun>,
        fields: usize,
        run_bytes: usize,
    ) -> Result<Self> {
        let mut sorted = Self {
            store,
            runs: Vec::new(),
            fields,
            cuts: Vec::new(),
            stretches_in_memory: 1,
        };
        let fan_in = (run_bytes / average_page_bytes(&runs)).clamp(LEAST_FAN_IN, MOST_RUNS);
        while runs.len() > fan_in {
            let mut longer = Vec::new();
            while !runs.is_empty() {
                sorted.cut(runs.drain(..runs.len().min(fan_in)).collect(), run_bytes);
                let stretches = Mutex::new(Vec::new());
                context.each(
                    sorted.cuts.len(),
                    || (sorted.stretch(), Buffer::default()),
                    |(stretch, copy), number| {
                        stretch.load(number)?;
                        let pages = store_run(
                            &sorted.store,
                            stretch.records.cell(),
                            &stretch.items,
                            run_bytes,
                            copy,
                        )?;
                        stretches.lock().unwrap().push((number, pages));
                        Ok(())
                    },
                )?;
                let mut stretches = stretches.into_inner().unwrap();
                stretches.sort_by_key(|(number, _)| *number);
                longer.push(stretches.into_iter().flat_map(|(_, pages)| pages).collect());
            }
            runs = longer;
        }
        sorted.cut(runs, run_bytes);
        Ok(sorted)
    }

    fn rank(&self, (run, page): (usize, usize)) -> Rank<'_> {
        (&self.runs[run][page].first_key, run, page)
    }

    fn cut(&mut self, runs: Vec<SortedRun>, run_bytes: usize) {
        self.runs = runs;
        let mut pages: Vec<(usize, usize)> = self
            .runs
            .iter()
            .enumerate()
            .flat_map(|(run, pages)| (0..pages.len()).map(move |page| (run, page)))
            .collect();
        pages.sort_by(|&left, &right| self.rank(left).cmp(&self.rank(right)));
        let page_bytes = average_page_bytes(&self.runs);
        let least = (512 << 10) / page_bytes;
        let most = (run_bytes / page_bytes).clamp(LEAST_FAN_IN, PAGES_PER_RUN);
        let pages_per_stretch = (2 * self.runs.len()).max(least).clamp(1, most);
        let cut = |page| Cut {
            key: self.rank(page).0.into(),
            page: Some(page),
        };
        self.cuts = pages
            .into_iter()
            .step_by(pages_per_stretch)
            .map(cut)
            .collect();
        self.stretches_in_memory = (most / pages_per_stretch).max(1);
    }

    /// Moves the cuts to between the partitions, which the first fields of the keys tell apart.
    /// Returns the stretches of each partition that is too long for one. Those hold nothing else.
    pub fn cut_between_partitions(&mut self, partition_fields: usize) -> Vec<Range<usize>> {
        let partition_of = |cut: &Cut| {
            let key = Buffer::from(&cut.key[..]);
            key[..Fields::new(key.cell(), 0)
                .after(partition_fields)
                .position()]
                .to_vec()
        };
        let cuts: Vec<_> = self
            .cuts
            .drain(..)
            .map(|cut| (partition_of(&cut), cut))
            .collect();
        let mut long_partitions = Vec::new();
        for inside in cuts.chunk_by(|(left, _), (right, _)| left == right) {
            let partition = &inside[0].0;
            let first = self.cuts.len();
            self.cuts.push(Cut::before(partition));
            if inside.len() > self.stretches_in_memory {
                self.cuts
                    .extend(inside[1..].iter().map(|(_, cut)| cut.clone()));
                long_partitions.push(first..self.cuts.len());
                self.cuts.extend(Cut::after(partition));
            }
        }
        long_partitions
    }

    pub fn stretch_count(&self) -> usize {
        self.cuts.len()
    }

    /// Room to load a stretch into.
    pub fn stretch(&self) -> Stretch<'_, 'r> {
        Stretch {
            sorted: self,
            records: Buffer::default(),
            items: Vec::new(),
        }
    }

    pub fn source(&self, first_chunk: u64) -> impl Source + '_ {
        Numbered::new(self.cuts.len(), first_chunk, || self.stretch())
    }
}

/// The records from one cut up to the next.
pub(crate) struct Stretch<'s, 'r> {
    sorted: &'s Sorted<'r>,
    records: Buffer,
    items: Vec<Item>,
}

impl Stretch<'_, '_> {
    #[inline]
    pub fn key(&self, row: usize) -> Cell<'_> {
        self.items[row].key(self.records.cell())
    }

    #[inline]
    pub fn cell(&self, column: usize, row: usize) -> Cell<'_> {
        let record = Fields::new(self.records.cell(), self.items[row].start as usize);
        record.after(1 + column).field()
    }
}

impl Unit for Stretch<'_, '_> {
    fn load(&mut self, number: usize) -> Result<()> {
        let Sorted {
            store,
            runs,
            fields,
            cuts,
            ..
        } = self.sorted;
        let start_cut = &cuts[number];
        let end_cut = cuts.get(number + 1);
        let from = start_cut.rank();
        let to = end_cut.map(Cut::rank);
        self.records.clear();
        self.items.clear();
        for (run, pages) in runs.iter().enumerate() {
            let own_page = |cut: &Cut| {
                cut.page
                    .filter(|&(cut_run, _)| cut_run == run)
                    .map(|(_, page)| page)
            };
            let pages_before = |cut: &Cut| {
                let (key, cut_run, _) = cut.rank();
                let is_before = |page: &Page| (&*page.first_key, run) < (key, cut_run);
                own_page(cut).unwrap_or_else(|| pages.partition_point(is_before))
            };
            // The page that starts before the cut may reach past it.
            let first =
                own_page(start_cut).unwrap_or_else(|| pages_before(start_cut).saturating_sub(1));
            let end = end_cut.map_or(pages.len(), pages_before);
            let Some((page, later)) = pages[first..end].split_first() else {
                continue;
            };
            let start = self.records.len();
            let mut unread = page.stored;
            for page in later {
                if !unread.absorb(page.stored) {
                    store.read(unread, &mut self.records)?;
                    unread = page.stored;
                }
            }
            store.read(unread, &mut self.records)?;
            let first_end = start + page.stored.len;
            let last_start = self.records.len() - pages[end - 1].stored.len;
            let before = self.items.len();
            self.items.extend(
                walk(self.records.cell(), start, *fields)
                    .map(|(record, key)| Item::new(record, key)),
            );
            let items = &self.items[before..];
            let records = self.records.cell();
            let early = items.partition_point(|item| {
                (item.start as usize) < first_end && (item.key(records).bytes(), run, first) < from
            });
            let inside = items.partition_point(|item| {
                (item.start as usize) < last_start
                    || to.is_none_or(|to| (item.key(records).bytes(), run, end - 1) < to)
            });
            self.items.truncate(before + inside);
            self.items.drain(before..before + early);
        }
        if runs.len() > 1 {
            order::sort(self.records.cell(), &mut self.items)
        } else {
            Ok(())
        }
    }
}

impl Block for Stretch<'_, '_> {
    fn rows(&self) -> usize {
        self.items.len()
    }

    fn column<'a>(&'a self, column: usize, rows: &[u32], scratch: &'a Bump) -> Result<Vector<'a>> {
        let cell = |&row: &u32| self.cell(column, row as usize);
        Ok(Vector::Cells(
            scratch.alloc_slice_fill_iter(rows.iter().map(cell)),
        ))
    }

    fn place(&self, _: usize) -> Option<String> {
        None
    }
}

//! Says why keys did not match.
//!
//! Looking at every miss would slow the join, so each worker samples them: the first few thousand, one of each
//! batch, and the first of every shape that it has not seen. After the run the samples are compared, loosely,
//! with the lookup's keys.

use std::collections::BTreeMap;
use std::sync::Mutex;

use mapjoin_plan::{About, JoinKind, Probe};
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_table::{Hasher, KeySet, Member, Table};
use mapjoin_values::{Fold, Result, map_cells};

use crate::keys::KeyShape;
use crate::lookup::Lookup;
use crate::report::{JoinReport, NOTHING_MATCHED};
use crate::run::Run;

const FIRST_KEYS: usize = 2048;
const MOST_KEYS: usize = 3072;
const TRIES_PER_SHAPE: u8 = 16;
const ALL_SHAPES_UP_TO: usize = 500_000;
const LONGEST_KEY: usize = 1024;
const EXAMPLES: usize = 5;
/// A lookup of more keys than this is searched only in part, unless much of the stream found no match.
const ALWAYS_SEARCHED: usize = 100_000;

pub(crate) struct Sampler {
    keys: KeySet,
    /// The chunk of each of the first keys.
    chunks: Vec<u64>,
    tries: usize,
    seen: usize,
    looked: usize,
    shapes: Box<[u8; 4096]>,
}

/// What is odd about a key shows in its length, its two ends, or its capitals and points.
#[inline(always)]
fn shape(key: Cell) -> usize {
    const CLASSES: [u8; 256] = {
        let (mut classes, mut byte) = ([0; 256], 0);
        while byte < 256 {
            classes[byte] = match byte as u8 {
                b'0' => 1,
                b'1'..=b'9' => 2,
                b'A'..=b'Z' => 3,
                b'a'..=b'z' => 4,
                ..=b' ' => 5,
                0x80 | 0xa0 => 6,
                0x81.. => 7,
                _ => 0,
            };
            byte += 1;
        }
        classes
    };
    let (head, last) = (key.head() as u64, key.window::<1>(key.len().saturating_sub(1))[0]);
    let has_capital = head & !(head << 1) & 0x4040_4040_4040_4040 != 0;
    usize::from(CLASSES[head as u8 as usize]) << 9
        | usize::from(CLASSES[usize::from(last)]) << 6
        | usize::from(has_capital) << 5
        | (key.len() % 32)
}

impl Sampler {
    pub fn new(hasher: Hasher) -> Self {
        Self {
            keys: KeySet::new(hasher, &[]),
            chunks: Vec::new(),
            tries: 0,
            seen: 0,
            looked: 0,
            shapes: Box::new([0; 4096]),
        }
    }

    pub fn see(&mut self, chunk: u64, keys: &[Cell], positions: &[u32]) {
        let eager =
            FIRST_KEYS.saturating_sub(self.tries).max(usize::from(self.keys.len() < MOST_KEYS)).min(positions.len());
        self.tries += eager;
        positions[..eager].iter().for_each(|&position| self.take(chunk, keys[position as usize]));
        // Once very many keys have passed, only some batches are looked through.
        self.seen += positions.len();
        if self.seen > ALL_SHAPES_UP_TO && self.looked > self.seen / 8 {
            return;
        }
        self.looked += if self.seen > ALL_SHAPES_UP_TO { positions.len() } else { 0 };
        for &position in &positions[eager..] {
            let key = keys[position as usize];
            let tries = &mut self.shapes[shape(key) % 4096];
            if *tries < TRIES_PER_SHAPE {
                *tries += 1;
                self.take(chunk, key);
            }
        }
    }

    #[cold]
    fn take(&mut self, chunk: u64, key: Cell) {
        if !key.is_null() && key.len() <= LONGEST_KEY {
            self.keys.intern(&[key], &mut [Member::default()]);
            self.chunks.resize(self.keys.len().min(EXAMPLES), chunk);
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = Vec<u8>> {
        self.keys.members().map(|member| self.keys.key(member).bytes().into())
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    probed: u64,
    matched: u64,
    /// Each sampled key, after the chunk where it first stood if it is one of the first.
    missed: Vec<(u64, Vec<u8>)>,
}

impl Tally {
    pub fn add(&mut self, probed: u64, matched: u64, sampler: &Sampler) {
        (self.probed, self.matched) = (self.probed + probed, self.matched + matched);
        self.missed.extend(sampler.chunks.iter().copied().chain(std::iter::repeat(u64::MAX)).zip(sampler.keys()));
    }
}

pub(crate) fn report(run: &Run, probe: &Probe, lookup: &Lookup, mut tally: Tally, cut_short: bool) -> Result<()> {
    let Some(about) = &probe.about else { return Ok(()) };
    tally.missed.sort_by_key(|(chunk, _)| *chunk);
    let mut seen = foldhash::HashSet::default();
    let missed: Vec<&[u8]> = tally.missed.iter().map(|(_, key)| &key[..]).filter(|&key| seen.insert(key)).collect();
    let (Tally { probed, matched, .. }, shape, name) = (&tally, lookup.shape, &lookup.spec.name);
    let is_filter = probe.kind.only_asks_whether();
    let searched = match probe.kind {
        _ if *matched == 0 || (!is_filter && 2 * matched < *probed) => usize::MAX,
        JoinKind::Mark => ALWAYS_SEARCHED / 10,
        _ => ALWAYS_SEARCHED.max(*probed as usize / 128),
    };
    let near = if missed.is_empty() || shape.parts == 0 {
        BTreeMap::new()
    } else {
        near_misses(run, lookup, about.fold, &missed, searched)?
    };
    if *probed > 0 && *matched == 0 && !cut_short && !(about.is_sql && is_filter) {
        let example = |key: Option<&[u8]>| {
            key.filter(|_| shape.parts > 0).map_or(String::new(), |key| format!(", such as {}", shape.quote(key)))
        };
        let emptiness = if lookup.has_rows() { "" } else { ", which has no rows" };
        let (ours, theirs) = (example(missed.first().copied()), example(lookup.odd_keys.first().map(Vec::as_slice)));
        run.warn(format!(
            "{NOTHING_MATCHED} {name}{emptiness}\n  stream: {}{ours}\n  lookup: {}{theirs}",
            about.stream, about.lookup
        ));
    }
    for (fold, (missed, present)) in near {
        let (missed, present) = (shape.quote(missed), shape.quote(&present));
        run.warn(format!(
            "some unmatched keys would match {name} {}: the stream has {missed} where the lookup has {present}",
            advice(fold, about)
        ));
    }
    let figures = lookup.figures();
    run.report.lock().unwrap().lookups.push(JoinReport {
        name: name.clone(),
        kind: if probe.kind == JoinKind::Mark { "exists".into() } else { probe.kind.name() },
        probed: *probed,
        matched: *matched,
        unmatched: probed - matched,
        match_rate: (*probed > 0).then(|| *matched as f64 / *probed as f64),
        unmatched_keys: missed
            .iter()
            .take(if shape.parts > 0 { EXAMPLES } else { 0 })
            .map(|key| shape.show(key, |part| part.to_string()))
            .collect(),
        ..figures
    });
    Ok(())
}

/// The loosenings to try, as bits, fewest first.
const LOOSENINGS: [u8; 7] = [4, 2, 1, 3, 6, 5, 7];

fn fold_of(bits: u8) -> Fold {
    Fold { ignore_case: bits & 2 != 0, trim: bits & 4 != 0, numeric: bits & 1 != 0, ip: false }
}

fn advice(bits: u8, about: &About) -> String {
    let fold = fold_of(bits);
    if !about.is_sql {
        return format!("with {}", fold.flags().join(" "));
    }
    let functions =
        [(fold.ignore_case, "lower(KEY)"), (fold.trim, "trim(KEY)"), (fold.numeric, "CAST(KEY AS DECIMAL)")];
    format!(
        "if both sides used {}",
        functions.iter().filter(|(on, _)| *on).map(|(_, function)| *function).collect::<Vec<_>>().join(" and ")
    )
}

fn rewritten<'a>(
    shape: KeyShape,
    keys: &'a [Cell<'a>],
    scratch: &'a Bump,
    rewrite: impl Fn(&'a [Cell<'a>]) -> &'a [Cell<'a>],
) -> &'a [Cell<'a>] {
    shape.encode(&shape.decode(keys, scratch).into_iter().map(rewrite).collect::<Vec<_>>(), keys.len(), scratch)
}

fn loosened<'a>(shape: KeyShape, bits: u8, keys: &'a [Cell<'a>], scratch: &'a Bump) -> &'a [Cell<'a>] {
    rewritten(shape, keys, scratch, |part| fold_of(bits).apply(part, None, scratch))
}

/// For each loosening that would help, the first missed key that it would match, and the key it would match.
type NearMisses<'m> = BTreeMap<u8, (&'m [u8], Vec<u8>)>;

fn near_misses<'m>(
    run: &Run,
    lookup: &Lookup,
    already: Fold,
    missed: &[&'m [u8]],
    searched: usize,
) -> Result<NearMisses<'m>> {
    let (shape, scratch) = (lookup.shape, Bump::new());
    let cells: Vec<Cell> = missed.iter().map(|key| Cell::copied(key, &scratch)).collect();
    let loose = loosened(shape, 7, &cells, &scratch).iter().enumerate().rev().filter(|(_, key)| !key.is_null());
    let by_loose: foldhash::HashMap<&[u8], usize> = loose.map(|(number, key)| (key.bytes(), number)).collect();
    let pairs = Mutex::new(Vec::new());
    let compare = |present: &[Cell]| {
        let scratch = Bump::new();
        let hits = loosened(shape, 7, present, &scratch)
            .iter()
            .zip(present)
            .filter_map(|(loose, key)| Some((*by_loose.get(loose.bytes())?, key.bytes().to_vec())));
        let hits: Vec<_> = hits.take(64).collect();
        pairs.lock().unwrap().extend(hits);
    };
    compare(&lookup.odd_keys.iter().map(|key| Cell::copied(key, &scratch)).collect::<Vec<_>>());
    let searched = if lookup.spec.prebuilt { searched.min(ALWAYS_SEARCHED / 100) } else { searched };
    let segments = lookup.segments_holding(searched);
    run.each(segments, Buffer::default, |buffer, segment| {
        lookup.keys(segment, buffer)?.chunks(1024).take(searched.div_ceil(1024)).for_each(compare);
        Ok(())
    })?;
    if let Some(table) = lookup.table().filter(|_| segments < lookup.segment_count()) {
        let respelt = |write: fn(&[u8], &mut Buffer)| {
            let each = |part| {
                map_cells(part, &scratch, |_, cell, out| Ok(None).inspect(|_| write(cell.bytes(), out))).unwrap_or(part)
            };
            rewritten(shape, &cells, &scratch, each)
        };
        let likely = [
            respelt(|key, out| out.extend(&key.to_ascii_uppercase())),
            respelt(|key, out| out.extend(&[key, b".0"].concat())),
        ];
        for keys in [1, 2, 4, 7].map(|bits| loosened(shape, bits, &cells, &scratch)).into_iter().chain(likely) {
            let keys: Vec<Cell> =
                keys.iter().zip(&cells).filter(|(changed, key)| changed != key).map(|(changed, _)| *changed).collect();
            let mut found = vec![Table::MISS; keys.len()];
            table.probe(&keys, &mut found)?;
            compare(
                &keys
                    .iter()
                    .zip(found)
                    .filter(|(_, found)| *found != Table::MISS)
                    .map(|(key, _)| *key)
                    .collect::<Vec<_>>(),
            );
        }
    }
    let (mut pairs, mut near) = (pairs.into_inner().unwrap(), BTreeMap::new());
    pairs.sort();
    for (number, present) in pairs.into_iter().take(256) {
        let both = [cells[number], Cell::copied(&present, &scratch)];
        let joins = |&bits: &u8| matches!(loosened(shape, bits, scratch.alloc_slice_copy(&both), &scratch), [left, right] if left == right && !left.is_null());
        let is_new = |&bits: &u8| !fold_of(bits).flags().iter().all(|flag| already.flags().contains(flag));
        if let Some(bits) = LOOSENINGS.into_iter().find(joins).filter(is_new) {
            near.entry(bits).or_insert((missed[number], present));
        }
    }
    Ok(near)
}

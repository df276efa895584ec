//! A growing list of numbers for each group of a table, all in one allocation.
//!
//! A list is a chain of blocks, so no value is ever moved. With a vector for each group, growing
//! and freeing those took longer than all the rest of a median.

use mapjoin_scan::prefetch;

/// Blocks grow by half, so that little of their room is left unused.
const SMALLEST_BLOCK: usize = 3;
const LARGEST_BLOCK: usize = 1024;
/// The bits of a link that hold a block's length. The others hold its start.
const LEN_BITS: u32 = 16;

#[derive(Default)]
pub(super) struct ValueLists {
    /// Blocks of values, each after a link to the one before it in its list.
    words: Vec<i64>,
    latest: Vec<Latest>,
}

/// A block's start in the words, and how many values it has. Zero is no block.
#[derive(Clone, Copy, Default)]
struct Link(u64);

impl Link {
    fn start(self) -> usize {
        (self.0 >> LEN_BITS) as usize
    }

    fn len(self) -> usize {
        (self.0 % (1 << LEN_BITS)) as usize
    }

    fn end(self) -> usize {
        self.start() + self.len()
    }
}

/// The block that a list is filling.
#[derive(Clone, Copy, Default)]
struct Latest {
    block: Link,
    /// For so many more values.
    room: usize,
}

impl ValueLists {
    /// Adds empty lists, or with zero drops all.
    pub fn resize(&mut self, list_count: usize) {
        self.latest.resize(list_count, Latest::default());
        if list_count == 0 {
            self.words.clear();
        }
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.words[..]) + size_of_val(&self.latest[..])
    }

    /// Starts loading the places of these lists' next values, unless all fit in the cache.
    pub fn prefetch(&self, lists: &[u32]) {
        const CACHED_LISTS: usize = 512;
        if self.latest.len() <= CACHED_LISTS {
            return;
        }
        for &list in lists {
            prefetch(&self.latest, list as usize);
        }
        for &list in lists {
            prefetch(&self.words, self.latest[list as usize].block.end());
        }
    }

    /// Starts loading the latest blocks of some lists, which may be of different tables. To go down
    /// all chains a step at a time lets their cache misses overlap.
    pub fn prefetch_blocks<'a>(lists: impl Iterator<Item = (&'a Self, usize)>) {
        const STEPS: usize = 4;
        const WORDS_PER_LINE: usize = 8;
        let mut chains: Vec<(&[i64], Link)> = lists
            .map(|(own, list)| (&own.words[..], own.latest[list].block))
            .collect();
        for _ in 0..STEPS {
            chains.retain(|(_, block)| block.start() > 0);
            for &(words, block) in &chains {
                let link = block.start() - 1;
                for line in 0..3 {
                    prefetch(words, block.end().min(link + line * WORDS_PER_LINE));
                }
            }
            for (words, block) in &mut chains {
                *block = Link(words[block.start() - 1] as u64);
            }
        }
    }

    #[inline(always)]
    pub fn push(&mut self, list: usize, value: i64) {
        if self.latest[list].room == 0 {
            self.add_block(list, 1);
        }
        let latest = &mut self.latest[list];
        self.words[latest.block.end()] = value;
        latest.block.0 += 1;
        latest.room -= 1;
    }

    /// Appends values that are given as their bytes.
    pub fn extend(&mut self, list: usize, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let wanted = bytes.len() / size_of::<i64>();
            if self.latest[list].room == 0 {
                self.add_block(list, wanted);
            }
            let latest = &mut self.latest[list];
            let count = wanted.min(latest.room);
            let (taken, rest) = bytes.split_at(count * size_of::<i64>());
            let room = &mut self.words[latest.block.end()..][..count];
            bytemuck::cast_slice_mut(room).copy_from_slice(taken);
            latest.block.0 += count as u64;
            latest.room -= count;
            bytes = rest;
        }
    }

    fn add_block(&mut self, list: usize, wanted: usize) {
        let full = self.latest[list].block;
        let room = (SMALLEST_BLOCK + full.len() * 3 / 2).max(wanted);
        let room = room.min(LARGEST_BLOCK);
        self.words.push(full.0 as i64);
        let start = self.words.len();
        self.words.resize(start + room, 0);
        let block = Link((start as u64) << LEN_BITS);
        self.latest[list] = Latest { block, room };
    }

    /// A list's values, the latest block first.
    pub fn blocks(&self, list: usize) -> impl Iterator<Item = &[i64]> {
        let mut next = self.latest[list].block;
        std::iter::from_fn(move || {
            let block = next;
            next = Link(self.words[block.start().checked_sub(1)?] as u64);
            Some(&self.words[block.start()..block.end()])
        })
    }
}

#[test]
fn lists_keep_their_own_values() {
    let mut lists = ValueLists::default();
    let mut expected = vec![Vec::new(); 4];
    lists.resize(expected.len());
    for step in 0..3000 {
        let list = step as usize % 3;
        let values: Vec<i64> = (0..step % 7 * (step % 400)).collect();
        lists.push(list, -step);
        lists.extend(list, bytemuck::cast_slice(&values));
        expected[list].push(-step);
        expected[list].extend(values);
    }
    for (list, expected) in expected.iter().enumerate() {
        let mut blocks: Vec<&[i64]> = lists.blocks(list).collect();
        blocks.reverse();
        assert!(blocks.concat() == *expected, "list {list}");
    }
}

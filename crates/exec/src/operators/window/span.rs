//! The rows that the functions of one stretch may need, and where their partitions and peers end.

use std::ops::Range;

use mapjoin_formats::{Block, Unit};
use mapjoin_scan::Fields;
use mapjoin_types::Result;

use super::long_partition::LongPartition;
use crate::operators::sort::Stretch;

/// A stretch of whole partitions, or all stretches of a long partition. Its rows and its stretches
/// are both numbered from zero.
pub(super) struct Span<'a, 'w, 'r> {
    pub own: &'a Stretch<'w, 'r>,
    /// The number of the stretch that is being worked on.
    pub own_number: usize,
    pub long: Option<&'a LongPartition>,
    neighbour: &'a mut Stretch<'w, 'r>,
    neighbour_number: Option<usize>,
}

impl<'a, 'w, 'r> Span<'a, 'w, 'r> {
    /// `stretch` is the number of `own` among all that were sorted.
    pub fn new(
        own: &'a Stretch<'w, 'r>,
        stretch: usize,
        long: Option<&'a LongPartition>,
        neighbour: &'a mut Stretch<'w, 'r>,
    ) -> Self {
        let own_number = long.map_or(0, |long| stretch - long.stretches.start);
        Self {
            own,
            own_number,
            long,
            neighbour,
            neighbour_number: None,
        }
    }

    pub fn rows_of(&self, stretch: usize) -> Range<usize> {
        match self.long {
            Some(long) => long.starts[stretch]..long.starts[stretch + 1],
            None => 0..self.own.rows(),
        }
    }

    /// The last one, for the row past the end.
    pub fn stretch_of(&self, row: usize) -> usize {
        self.long.map_or(0, |long| holder(&long.starts, row))
    }

    pub fn stretch(&mut self, number: usize) -> Result<&Stretch<'w, 'r>> {
        let Some(long) = self.long.filter(|_| number != self.own_number) else {
            return Ok(self.own);
        };
        if self.neighbour_number.replace(number) != Some(number) {
            self.neighbour.load(long.stretches.start + number)?;
        }
        Ok(self.neighbour)
    }
}

/// The range that holds an item, given where each starts and then where the last ends.
#[inline]
pub(super) fn holder(starts: &[usize], item: usize) -> usize {
    starts[1..starts.len() - 1].partition_point(|&start| start <= item)
}

/// Of the partitions and the groups of peers that a stretch has rows of: where each starts in the
/// span, and then where the last ends.
pub(super) struct Boundaries {
    pub partitions: Vec<usize>,
    pub peers: Vec<usize>,
    /// The stretch's own rows.
    pub rows: Range<usize>,
    /// How many groups of its first partition come before its first.
    pub earlier_peers: usize,
    pub partition_keys: usize,
}

/// The rows of a stretch that are peers.
pub(super) struct Peers {
    pub own_rows: Range<usize>,
    /// With those in other stretches.
    pub all_rows: Range<usize>,
    pub partition: Range<usize>,
    /// Among the groups of their partition, from 0.
    pub number: usize,
}

/// The rows whose key differs from that of the row before.
pub(super) fn key_changes<'s>(stretch: &'s Stretch) -> impl Iterator<Item = usize> + 's {
    (1..stretch.rows()).filter(|&row| stretch.key(row) != stretch.key(row - 1))
}

impl Boundaries {
    pub fn find(span: &Span, partition_keys: usize) -> Self {
        let rows = span.rows_of(span.own_number);
        let mut peers = vec![rows.start];
        peers.extend(key_changes(span.own).map(|row| rows.start + row));
        let mut partitions = vec![0];
        let mut earlier_peers = 0;
        if let Some(long) = span.long {
            let edges = &long.edges[span.own_number];
            partitions.push(long.row_count());
            peers[0] = edges.first_peers_start;
            peers.push(edges.last_peers_end);
            earlier_peers = edges.earlier_peers;
        } else {
            let partition_of = |row| {
                let key = span.own.key(row);
                key.slice(0, Fields::new(key, 0).after(partition_keys).position())
            };
            let mut partition = partition_of(0);
            for &row in &peers[1..] {
                if span.own.key(row).get(0, partition.len()) != Some(partition) {
                    partition = partition_of(row);
                    partitions.push(row);
                }
            }
            partitions.push(rows.end);
            peers.push(rows.end);
        }
        Self {
            partitions,
            peers,
            rows,
            earlier_peers,
            partition_keys,
        }
    }

    /// In order.
    #[inline]
    pub fn all_peers(&self) -> impl Iterator<Item = Peers> {
        let mut partition = 0;
        let mut next_number = self.earlier_peers;
        self.peers.windows(2).map(move |ends| {
            if ends[0] == self.partitions[partition + 1] {
                partition += 1;
                next_number = 0;
            }
            next_number += 1;
            Peers {
                own_rows: ends[0].max(self.rows.start)..ends[1].min(self.rows.end),
                all_rows: ends[0]..ends[1],
                partition: self.partitions[partition]..self.partitions[partition + 1],
                number: next_number - 1,
            }
        })
    }

    /// A value for each of the stretch's rows, from its place in the span and its peers.
    #[inline]
    pub fn map_rows<T>(&self, mut value: impl FnMut(usize, &Peers) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(self.rows.len());
        for peers in self.all_peers() {
            values.extend(peers.own_rows.clone().map(|row| value(row, &peers)));
        }
        values
    }
}

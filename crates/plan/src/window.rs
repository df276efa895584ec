//! Window functions and their frames.

use serde::{Deserialize, Serialize};

use crate::Aggregate;

/// What is worked out for each row from the rows of its partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum WindowFunction {
    Ranking(Ranking),
    PercentRank,
    CumeDist,
    /// With the number of buckets.
    Ntile(u64),
    /// Takes a value, and what stands in where the frame has no such row.
    Nth(Nth, Frame),
    /// Takes the aggregate's inputs. It is never a distinct one.
    Aggregate(Aggregate, Frame),
}

/// How rows that tie are numbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
}

/// Picks one row of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nth {
    /// How many rows are passed over first.
    pub skip: u64,
    pub from_end: bool,
    pub ignores_nulls: bool,
}

/// The rows of its partition that a row's result is made from. Both bounds are inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    pub start: FrameBound,
    pub end: FrameBound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FrameBound {
    /// That end of the partition.
    Unbounded,
    /// So many rows after the row itself.
    Rows(i64),
    /// That end of the rows that tie with it, its peers.
    Peers,
    /// Where an order key would stand. The function takes that key after its own arguments.
    Key,
}

impl Ranking {
    pub const ALL: [Self; 3] = [Self::RowNumber, Self::Rank, Self::DenseRank];

    pub fn name(self) -> &'static str {
        match self {
            Self::RowNumber => "row_number",
            Self::Rank => "rank",
            Self::DenseRank => "dense_rank",
        }
    }
}

impl Frame {
    /// How many of its bounds are arguments.
    pub fn key_count(self) -> usize {
        usize::from(self.start == FrameBound::Key) + usize::from(self.end == FrameBound::Key)
    }
}

impl WindowFunction {
    pub fn frame(&self) -> Option<Frame> {
        match self {
            Self::Nth(_, frame) | Self::Aggregate(_, frame) => Some(*frame),
            _ => None,
        }
    }

    /// How many arguments it takes, with those of its frame.
    pub fn argument_count(&self) -> usize {
        match self {
            Self::Nth(_, frame) => 2 + frame.key_count(),
            Self::Aggregate(aggregate, frame) => aggregate.inputs() + frame.key_count(),
            _ => 0,
        }
    }

    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Ranking(ranking) => ranking.name().into(),
            Self::PercentRank => "percent_rank".into(),
            Self::CumeDist => "cume_dist".into(),
            Self::Ntile(buckets) => format!("ntile({buckets})"),
            Self::Nth(nth, _) if nth.from_end => format!("value {} from the end", nth.skip + 1),
            Self::Nth(nth, _) => format!("value {}", nth.skip + 1),
            Self::Aggregate(aggregate, _) => crate::physical::describe_aggregate(aggregate),
        }
    }
}

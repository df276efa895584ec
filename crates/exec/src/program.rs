//! A pipeline's compiled expressions: a list of nodes that refer to one another by number.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arrow_array::ArrayRef;
use mapjoin_plan::Function;
use mapjoin_scan::Buffer;
use mapjoin_types::date::Zone;
use mapjoin_types::mixing::Purpose;
use mapjoin_types::{ArrowDictionaries, Identity, Result};

use crate::functions::{Kernel, KindsSeen, kernel_of};

pub(crate) type NodeId = usize;

/// One expression, whose arguments are earlier nodes.
pub(crate) enum Node {
    Stream(usize),
    /// A probe's position in the pipeline, and a column of its lookup.
    Field(usize, usize),
    /// A part of a key, which is parsed once for all its probes if it is all whole numbers.
    KeyPart(NodeId),
    Text(Option<Buffer>),
    /// One row, which stands for all.
    Constant(ArrayRef),
    Call(Box<Call>),
}

pub(crate) struct Call {
    /// What dictionaries keep its results under.
    pub id: Identity,
    pub function: Function,
    pub arguments: Vec<NodeId>,
    /// The position of the probe that the function is about.
    pub probe: usize,
    /// `None` for a function that reads the batch itself.
    pub kernel: Option<Box<dyn Kernel>>,
    /// It once failed on a row whose result was not wanted, so it is no longer tried on such rows.
    pub needs_guard: AtomicBool,
    /// For an order key of untyped cells.
    pub kinds_seen: Arc<KindsSeen>,
}

pub(crate) enum StepNodes {
    Filter(NodeId),
    Probe(ProbeNodes),
    Limit,
}

/// The expressions of a [`mapjoin_plan::Probe`].
pub(crate) struct ProbeNodes {
    pub position: usize,
    pub keys: Vec<NodeId>,
    /// The same keys, in the form that suits the lookup.
    pub sought: Vec<NodeId>,
    pub point: Option<NodeId>,
    pub condition: Option<NodeId>,
    pub unasked: Vec<NodeId>,
    pub unmatched: Vec<NodeId>,
}

#[derive(Default)]
pub(crate) struct Program {
    pub nodes: Vec<Node>,
    pub steps: Vec<StepNodes>,
    pub keys: Vec<NodeId>,
    pub outputs: Vec<NodeId>,
    /// The table that is streamed, and how many of its columns are in its files.
    pub table: Option<(usize, usize)>,
    /// The names of the columns of every table, for messages.
    pub names: HashMap<(usize, usize), String>,
    pub zone: Arc<Zone>,
    pub arrow_dictionaries: ArrowDictionaries,
    /// The bytes that are left for functions' results for all entries of large dictionaries.
    pub room_for_results: AtomicUsize,
}

impl Program {
    /// The stream's columns that are read, in order.
    pub fn used_columns(&self) -> Vec<usize> {
        let stream_column = |node: &Node| match node {
            Node::Stream(column) => Some(*column),
            _ => None,
        };
        let mut used: Vec<usize> = self.nodes.iter().filter_map(stream_column).collect();
        used.sort_unstable();
        used
    }

    /// Makes the points of each range lookup count their kinds together with its bounds, which are
    /// in another program.
    pub fn share_kinds(&mut self, by_range: &mut HashMap<usize, Arc<KindsSeen>>) {
        for node in &mut self.nodes {
            if let Node::Call(call) = node
                && let Function::OrderKey(order, _) = &call.function
                && let Purpose::Range(range) = order.purpose
            {
                call.kinds_seen = by_range.entry(range).or_default().clone();
                call.kernel =
                    kernel_of(&call.function, &call.kinds_seen).expect("it has been made before");
            }
        }
    }

    /// Once the input has ended: fails if a column that was put in order holds a cell that does not
    /// belong.
    pub fn check_kinds(&self) -> Result<()> {
        for node in &self.nodes {
            if let Node::Call(call) = node
                && let Function::OrderKey(order, _) = &call.function
            {
                call.kinds_seen.check(order.purpose, true)?;
            }
        }
        Ok(())
    }

    /// What a node is made from by casting and normalizing alone.
    pub fn unconverted(&self, mut node: NodeId) -> NodeId {
        while let Node::Call(call) = &self.nodes[node]
            && matches!(
                call.function,
                Function::Normalize(..) | Function::Read(..) | Function::Cast(..)
            )
        {
            node = call.arguments[0];
        }
        node
    }

    /// The probe whose matched row alone decides a node's value, if there is one.
    pub fn deciding_probe(&self, node: NodeId) -> Option<usize> {
        match &self.nodes[node] {
            Node::Field(probe, _) => Some(*probe),
            Node::Call(call) if call.function.is_row_wise() => {
                let varying = call
                    .arguments
                    .iter()
                    .filter(|&&argument| !self.is_constant(argument));
                let probes = varying.map(|&argument| self.deciding_probe(argument));
                probes.reduce(|first, other| first.filter(|_| first == other))?
            }
            _ => None,
        }
    }

    pub fn is_constant(&self, node: NodeId) -> bool {
        matches!(self.nodes[node], Node::Text(_) | Node::Constant(_))
    }
}

impl Call {
    pub fn new(function: &Function, arguments: Vec<NodeId>, probe: usize) -> Result<Self> {
        let kinds_seen = Arc::default();
        Ok(Self {
            id: Identity::unique(),
            function: function.clone(),
            arguments,
            probe,
            kernel: kernel_of(function, &kinds_seen)?,
            needs_guard: false.into(),
            kinds_seen,
        })
    }
}

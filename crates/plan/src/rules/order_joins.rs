//! Decides which table of an inner join streams, and in which order the others are joined.
//!
//! The largest table streams. Then, again and again, the two inputs whose join gives the fewest
//! rows are joined. So a selective lookup is probed first, and small tables are joined to each
//! other before the stream meets them.
//!
//! ```sql
//! FROM region, sales, store WHERE sales.store = store.id AND store.region = region.id AND …
//! -- becomes
//! FROM sales JOIN (store JOIN region ON store.region = region.id) ON sales.store = store.id
//! ```

use std::collections::{BTreeMap, BTreeSet, HashMap};

use mapjoin_types::Result;

use super::Placement;
use crate::logical::{Estimate, Estimator, JoinSides};
use crate::{ColumnId, Columns, Expr, Ids, Join, JoinKind, JoinOrigin, LogicalPlan, Node};

pub(super) fn apply(plan: &mut LogicalPlan, _: Placement) -> Result<()> {
    let estimator = Estimator::new(plan);
    plan.rewrite_trees(|tree, plan| {
        reorder(tree, &estimator, &mut plan.ids);
        Ok(())
    })
}

fn reorder(node: &mut Node, estimator: &Estimator, ids: &mut Ids) {
    let Node::Join(join) = node else {
        return node
            .inputs_mut()
            .into_iter()
            .for_each(|input| reorder(input, estimator, ids));
    };
    if !join.is_reorderable() {
        reorder(&mut join.stream, estimator, ids);
        return reorder(&mut join.lookup, estimator, ids);
    }
    let origin = join.origin.clone();
    let mut graph = JoinGraph {
        estimator,
        inputs: BTreeMap::new(),
        input_of: HashMap::new(),
        conditions: Vec::new(),
    };
    graph.add(node.take(), ids);
    graph.mark_stream();
    while graph.inputs.len() > 1 {
        let pair = graph.best_pair();
        graph.join(pair, ids, &origin);
    }
    *node = graph
        .inputs
        .into_values()
        .next()
        .expect("a join has inputs")
        .node;
}

/// A table, or the join of several.
struct Input {
    node: Node,
    columns: Columns,
    estimate: Estimate,
    /// Whether it holds the table that streams.
    is_stream: bool,
}

/// The inputs of a tree of inner joins, and the conditions that tie them together.
struct JoinGraph<'e> {
    estimator: &'e Estimator,
    /// Numbered in the order of the query, which breaks ties.
    inputs: BTreeMap<usize, Input>,
    input_of: HashMap<ColumnId, usize>,
    conditions: Vec<Expr>,
}

/// Two inputs as they would be joined.
#[derive(Clone, Copy)]
struct Pair {
    stream: usize,
    lookup: usize,
}

/// What speaks against a join, whatever its size. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Drawback {
    None,
    /// An index would have to be read, where the stream could have searched it.
    ReadsIndex,
    /// It has no key, and nothing tells how many ranges hold a point.
    RangeAlone,
    /// Every pair of rows would have to be tried.
    NestedLoop,
}

impl JoinGraph<'_> {
    fn add(&mut self, node: Node, ids: &mut Ids) {
        match node {
            Node::Join(join) if join.is_reorderable() => {
                self.add(join.stream, ids);
                self.add(join.lookup, ids);
                self.conditions.extend(join.conditions);
            }
            mut node => {
                reorder(&mut node, self.estimator, ids);
                let number = self.inputs.len();
                let columns = node.columns();
                self.input_of
                    .extend(columns.iter().map(|&column| (column, number)));
                let estimate = self.estimator.of(&node);
                self.inputs.insert(
                    number,
                    Input {
                        node,
                        columns,
                        estimate,
                        is_stream: false,
                    },
                );
            }
        }
    }

    fn inputs_of(&self, condition: &Expr) -> BTreeSet<usize> {
        condition
            .columns()
            .iter()
            .map(|column| self.input_of[column])
            .collect()
    }

    /// The conditions between each two inputs that have any.
    fn edges(&self) -> BTreeMap<[usize; 2], Vec<&Expr>> {
        let mut edges: BTreeMap<[usize; 2], Vec<&Expr>> = BTreeMap::new();
        for condition in &self.conditions {
            if let Ok(ends) = Vec::from_iter(self.inputs_of(condition)).try_into() {
                edges.entry(ends).or_default().push(condition);
            }
        }
        edges
    }

    fn sides(&self, pair: Pair) -> JoinSides<'_> {
        JoinSides {
            stream: &self.inputs[&pair.stream].columns,
            lookup: &self.inputs[&pair.lookup].columns,
        }
    }

    /// Ranges can only be searched in a lookup, so their table does not stream however large it is.
    fn holds_ranges(&self, pair: Pair, conditions: &[&Expr]) -> bool {
        self.sides(pair).range(conditions.iter().copied()).is_some()
    }

    fn mark_stream(&mut self) {
        let mut holding_ranges = BTreeSet::new();
        for (&[first, second], conditions) in &self.edges() {
            let pairs = [
                Pair {
                    stream: first,
                    lookup: second,
                },
                Pair {
                    stream: second,
                    lookup: first,
                },
            ];
            let with_ranges = pairs
                .into_iter()
                .filter(|&pair| self.holds_ranges(pair, conditions));
            holding_ranges.extend(with_ranges.map(|pair| pair.lookup));
        }
        let rank = |(number, input): &(&usize, &mut Input)| {
            (
                !input.estimate.is_hinted,
                !holding_ranges.contains(number),
                input.estimate.bytes,
            )
        };
        if let Some((_, largest)) = self.inputs.iter_mut().rev().max_by_key(rank) {
            largest.is_stream = true;
        }
    }

    fn oriented(&self, [first, second]: [usize; 2], conditions: &[&Expr]) -> Pair {
        let merit = |pair: Pair| {
            let Input {
                is_stream,
                estimate,
                ..
            } = self.inputs[&pair.stream];
            (
                is_stream,
                !estimate.is_hinted,
                self.holds_ranges(pair, conditions),
                estimate.rows,
            )
        };
        let in_order = Pair {
            stream: first,
            lookup: second,
        };
        let swapped = Pair {
            stream: second,
            lookup: first,
        };
        if merit(swapped) > merit(in_order) {
            swapped
        } else {
            in_order
        }
    }

    fn cost(&self, pair: Pair, conditions: &[&Expr]) -> (Drawback, f64) {
        let stream = &self.inputs[&pair.stream];
        let lookup = &self.inputs[&pair.lookup];
        let sides = self.sides(pair);
        let has_key = conditions
            .iter()
            .any(|condition| sides.key(condition).is_some());
        let rows = [stream.estimate.rows, lookup.estimate.rows];
        if !has_key && !self.holds_ranges(pair, conditions) {
            return (Drawback::NestedLoop, rows[0] * rows[1]);
        }
        let reads_index =
            !stream.is_stream && (stream.estimate.is_index || lookup.estimate.is_index);
        let drawback = if reads_index {
            Drawback::ReadsIndex
        } else if !has_key {
            Drawback::RangeAlone
        } else {
            Drawback::None
        };
        (
            drawback,
            self.estimator.matching_pairs(&sides, &[], conditions, rows),
        )
    }

    fn best_pair(&self) -> Pair {
        let candidate = |(ends, conditions): ([usize; 2], Vec<&Expr>)| {
            let pair = self.oriented(ends, &conditions);
            (self.cost(pair, &conditions), pair)
        };
        let candidates = self.edges().into_iter().map(candidate);
        let cheapest = candidates.reduce(|best, other| if other.0 < best.0 { other } else { best });
        cheapest.map_or_else(|| self.cross_product(), |(_, pair)| pair)
    }

    /// Where no condition ties two inputs, the stream is multiplied by the smallest.
    fn cross_product(&self) -> Pair {
        let mut numbers: Vec<usize> = self.inputs.keys().copied().collect();
        numbers.sort_by_key(|number| {
            (
                self.inputs[number].is_stream,
                self.inputs[number].estimate.rows as u64,
            )
        });
        Pair {
            stream: numbers[numbers.len() - 1],
            lookup: numbers[0],
        }
    }

    fn join(&mut self, pair: Pair, ids: &mut Ids, origin: &JoinOrigin) {
        let [mut stream, mut lookup] = [pair.stream, pair.lookup]
            .map(|number| self.inputs.remove(&number).expect("a pair is of inputs"));
        self.input_of
            .extend(lookup.columns.iter().map(|&column| (column, pair.stream)));
        stream.columns.append(&mut lookup.columns);
        let conditions = self
            .conditions
            .extract_if(.., |condition| condition.is_within(&stream.columns))
            .collect();
        let join = Join::new(ids, JoinKind::Inner, stream.node, lookup.node);
        stream.node = Join {
            conditions,
            origin: origin.clone(),
            ..join
        }
        .into();
        stream.estimate = self
            .estimator
            .given_inputs(&stream.node, &[stream.estimate, lookup.estimate]);
        self.inputs.insert(pair.stream, stream);
    }
}

//! Estimates how many rows each operator gives, from the tables' statistics.
//!
//! A join is taken to follow a foreign key: a side whose keys are unique, or else the one with fewer
//! distinct keys, has all that the other uses. Conditions are taken to be independent.

use std::collections::HashMap;

use mapjoin_formats::{Format, Table};

use super::{Aggregation, Join, JoinKey, JoinSides, LogicalPlan, Node};
use crate::{ColumnId, Comparison, Expr, Function, JoinKind};

/// The share of rows that a condition keeps, where nothing better is known.
const UNKNOWN_SELECTIVITY: f64 = 0.25;
const EQUALITY_SELECTIVITY: f64 = 0.1;
const INEQUALITY_SELECTIVITY: f64 = 1.0 / 3.0;
/// How many times smaller groups are than their input, in bytes.
const GROUPING_REDUCTION: u64 = 8;
const ELEMENTS_PER_COLLECTION: f64 = 4.0;
const BYTES_PER_LIMITED_ROW: u64 = 100;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    pub rows: f64,
    /// The size of the tables behind it, whatever filters do. It decides which table streams, and
    /// so the order of the result, which should not hang on a guess.
    pub bytes: u64,
    /// Whether a hint has made it a lookup.
    pub is_hinted: bool,
    /// Whether it is an index that can be searched without being read.
    pub is_index: bool,
}

/// The values that a column has in its table, before any filter.
#[derive(Clone, Copy)]
struct Domain {
    /// `None` if it may be as many as the rows.
    distinct: Option<f64>,
    table_rows: f64,
}

pub(crate) struct Estimator {
    tables: Vec<Estimate>,
    shared: HashMap<usize, Estimate>,
    domains: HashMap<ColumnId, Domain>,
}

impl Estimate {
    fn of_table(table: &Table) -> Self {
        Self {
            rows: table.statistics().rows.max(1.0),
            bytes: table.estimated_bytes(),
            is_hinted: false,
            is_index: matches!(table.format, Format::Index(_)),
        }
    }

    fn derived(rows: f64, bytes: u64) -> Self {
        Self {
            rows,
            bytes,
            is_hinted: false,
            is_index: false,
        }
    }

    /// Of two inputs of a join, the one with the greater rank streams.
    pub fn stream_rank(&self) -> (bool, u64) {
        (!self.is_hinted, self.bytes)
    }
}

impl Domain {
    fn is_unique(&self) -> bool {
        self.distinct
            .is_some_and(|distinct| distinct > 0.9 * self.table_rows)
    }
    fn size(&self) -> f64 {
        self.distinct
            .unwrap_or(self.table_rows)
            .clamp(1.0, self.table_rows)
    }
}

impl Estimator {
    pub fn new(plan: &LogicalPlan) -> Self {
        let mut estimator = Self {
            tables: plan.tables.iter().map(Estimate::of_table).collect(),
            shared: HashMap::new(),
            domains: HashMap::new(),
        };
        for tree in plan.trees() {
            tree.visit(&mut |node| estimator.add_domains(node, &plan.tables));
        }
        for query in plan.shared_in_order() {
            let estimate = estimator.of(&plan.shared[query].root);
            estimator.shared.insert(query, estimate);
        }
        estimator
    }

    fn add_domains(&mut self, node: &Node, tables: &[Table]) {
        let of_definition = |(id, value): &(ColumnId, Expr)| (*id, self.domain(value));
        let domains: Vec<(ColumnId, Option<Domain>)> = match node {
            Node::Scan { table, columns } => {
                let statistics = &tables[*table].statistics().columns;
                let table_rows = self.tables[*table].rows;
                let domain = |position: usize| Domain {
                    distinct: statistics.get(position).and_then(|column| column.distinct),
                    table_rows,
                };
                columns
                    .iter()
                    .map(|&(id, position)| (id, Some(domain(position))))
                    .collect()
            }
            Node::Shared { columns, .. } => columns
                .iter()
                .map(|&(id, source)| (id, self.domain(&source.into())))
                .collect(),
            Node::Project { columns, .. } => columns.iter().map(of_definition).collect(),
            Node::Aggregate(aggregation) => aggregation.keys.iter().map(of_definition).collect(),
            Node::Union { branches, columns } => {
                let domains = branches[0].values.iter().map(|value| self.domain(value));
                columns.iter().copied().zip(domains).collect()
            }
            _ => Vec::new(),
        };
        self.domains.extend(
            domains
                .into_iter()
                .filter_map(|(id, domain)| Some((id, domain?))),
        );
    }

    /// That of its column with the most values.
    fn domain(&self, value: &Expr) -> Option<Domain> {
        let domains = value
            .columns()
            .into_iter()
            .filter_map(|column| self.domains.get(&column).copied());
        domains.max_by(|left, right| left.size().total_cmp(&right.size()))
    }

    pub fn of(&self, node: &Node) -> Estimate {
        let inputs: Vec<Estimate> = node
            .inputs()
            .into_iter()
            .map(|input| self.of(input))
            .collect();
        self.given_inputs(node, &inputs)
    }

    pub fn given_inputs(&self, node: &Node, inputs: &[Estimate]) -> Estimate {
        let estimate = match node {
            Node::OneRow => Estimate::derived(1.0, 1),
            Node::Scan { table, .. } => self.tables[*table],
            Node::Shared { query, .. } => Estimate {
                is_hinted: false,
                is_index: false,
                ..self.shared[query]
            },
            Node::Alias { is_hinted, .. } => Estimate {
                is_hinted: *is_hinted,
                ..inputs[0]
            },
            Node::Filter { conditions, .. } => Estimate {
                rows: inputs[0].rows * self.selectivity_of_all(conditions),
                is_index: false,
                ..inputs[0]
            },
            Node::Project { .. } | Node::Sort { .. } | Node::Subquery(_) => inputs[0],
            Node::Window(_) => Estimate {
                is_index: false,
                ..inputs[0]
            },
            Node::Unnest(_) => Estimate {
                rows: inputs[0].rows * ELEMENTS_PER_COLLECTION,
                is_index: false,
                ..inputs[0]
            },
            Node::Join(join) => self.of_join(join, inputs[0], inputs[1]),
            Node::Aggregate(aggregation) => self.of_aggregation(aggregation, inputs[0]),
            Node::Limit { take, .. } => Estimate::derived(
                inputs[0].rows.min(*take as f64),
                inputs[0]
                    .bytes
                    .min(take.saturating_mul(BYTES_PER_LIMITED_ROW)),
            ),
            Node::Union { .. } => Estimate::derived(
                inputs.iter().map(|input| input.rows).sum(),
                inputs
                    .iter()
                    .fold(0, |bytes, input| input.bytes.saturating_add(bytes)),
            ),
        };
        Estimate {
            rows: estimate.rows.clamp(1.0, 1e100),
            ..estimate
        }
    }

    fn of_aggregation(&self, aggregation: &Aggregation, input: Estimate) -> Estimate {
        if aggregation.keys.is_empty() {
            return Estimate::derived(1.0, 1);
        }
        let values = |(_, key): &(ColumnId, Expr)| match self.domain(key) {
            _ if key.is_constant() => 1.0,
            domain => domain.map_or(input.rows, |domain| domain.size()),
        };
        let groups = |set: &Vec<bool>| {
            let keys = aggregation
                .keys
                .iter()
                .zip(set)
                .filter(|(_, is_used)| **is_used);
            keys.map(|(key, _)| values(key))
                .product::<f64>()
                .min(input.rows)
        };
        let rows = aggregation.sets.iter().map(groups).sum();
        Estimate::derived(rows, input.bytes.min(1 << 50) / GROUPING_REDUCTION)
    }

    fn of_join(&self, join: &Join, stream: Estimate, lookup: Estimate) -> Estimate {
        let pairs = match join.range {
            Some(_) => stream.rows,
            None if join.is_asof => stream.rows,
            None => join.with_sides(|sides| {
                let conditions: Vec<&Expr> = join.conditions.iter().collect();
                self.matching_pairs(&sides, &join.keys, &conditions, [stream.rows, lookup.rows])
            }),
        };
        let without_match = |rows: f64| (rows - pairs).max(rows * UNKNOWN_SELECTIVITY);
        let rows = match join.kind {
            JoinKind::Inner => pairs,
            JoinKind::Left => pairs.max(stream.rows),
            JoinKind::Right => pairs.max(lookup.rows),
            JoinKind::Full => pairs.max(stream.rows).max(lookup.rows),
            JoinKind::Mark | JoinKind::Single | JoinKind::First => stream.rows,
            JoinKind::Semi => pairs.min(stream.rows),
            JoinKind::RightSemi => pairs.min(lookup.rows),
            JoinKind::Anti => without_match(stream.rows),
            JoinKind::RightAnti => without_match(lookup.rows),
        };
        let bytes = match (
            join.kind.has_stream_columns(),
            join.kind.has_lookup_columns(),
        ) {
            (true, true) => stream.bytes.saturating_add(lookup.bytes),
            (true, false) => stream.bytes,
            (false, _) => lookup.bytes,
        };
        let kept = if join.kind.has_stream_columns() {
            stream
        } else {
            lookup
        };
        Estimate {
            is_hinted: kept.is_hinted,
            ..Estimate::derived(rows, bytes)
        }
    }

    /// The rows of an inner join on these keys and conditions. `rows` are those of its two sides.
    pub fn matching_pairs(
        &self,
        sides: &JoinSides,
        keys: &[JoinKey],
        conditions: &[&Expr],
        rows: [f64; 2],
    ) -> f64 {
        if sides.range(conditions.iter().copied()).is_some() {
            return rows[0];
        }
        let mut keys = keys.to_vec();
        let mut selectivity = 1.0;
        for condition in conditions {
            match sides.key(condition) {
                Some(key) => keys.push(key),
                None => selectivity *= self.selectivity(condition),
            }
        }
        rows[0] * rows[1] * selectivity / self.distinct_keys(&keys, rows)
    }

    /// How many values the keys of a join can take together. `rows` are those of its two sides.
    pub fn distinct_keys(&self, keys: &[JoinKey], rows: [f64; 2]) -> f64 {
        let mut combinations = 1.0;
        // However many parts a key has, it takes no more values than a side's largest table has rows.
        let mut table_rows = [1.0f64; 2];
        for key in keys {
            let domains =
                [(&key.stream, rows[0]), (&key.lookup, rows[1])].map(|(value, table_rows)| {
                    self.domain(value).unwrap_or(Domain {
                        distinct: None,
                        table_rows,
                    })
                });
            for (rows, domain) in table_rows.iter_mut().zip(domains) {
                *rows = rows.max(domain.table_rows);
            }
            // The leading rows of a large table often show only a few of its foreign keys.
            let [larger, smaller] = if domains[0].table_rows > domains[1].table_rows {
                domains
            } else {
                [domains[1], domains[0]]
            };
            combinations *= if smaller.is_unique() {
                smaller.size()
            } else {
                smaller.size().min(larger.size())
            };
        }
        combinations.min(table_rows[0]).min(table_rows[1])
    }

    fn selectivity_of_all(&self, conditions: &[Expr]) -> f64 {
        conditions
            .iter()
            .map(|condition| self.selectivity(condition))
            .product()
    }

    /// The share of rows that a condition keeps.
    pub fn selectivity(&self, condition: &Expr) -> f64 {
        let Some((function, arguments)) = condition.as_call() else {
            return UNKNOWN_SELECTIVITY;
        };
        let of_one_value = || {
            let distinct = self.domain(condition).and_then(|domain| domain.distinct);
            distinct.map_or(EQUALITY_SELECTIVITY, |distinct| 1.0 / distinct.max(2.0))
        };
        match function {
            Function::And => self.selectivity_of_all(arguments),
            Function::Or => {
                1.0 - arguments
                    .iter()
                    .map(|term| 1.0 - self.selectivity(term))
                    .product::<f64>()
            }
            Function::Not => (1.0 - self.selectivity(&arguments[0])).max(EQUALITY_SELECTIVITY),
            Function::Implied => self.selectivity(&arguments[0]),
            Function::IsNull => EQUALITY_SELECTIVITY,
            Function::Compare(Comparison::Equal, _) | Function::NotDistinct => of_one_value(),
            Function::Compare(Comparison::NotEqual, _) => 1.0 - of_one_value(),
            Function::Compare(..) => INEQUALITY_SELECTIVITY,
            Function::InList(values) => (values.len() as f64 * of_one_value()).min(0.9),
            _ => UNKNOWN_SELECTIVITY,
        }
    }
}

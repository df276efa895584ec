//! `WITH`. Each query is bound once, when it is first used, and becomes a shared query of the plan.

use mapjoin_plan::{NamedExpr, Node, SharedQuery};
use mapjoin_types::Result;
use sqlparser::ast::Cte;

use crate::binder::Binder;
use crate::query::{Relation, Use};

/// A `WITH` query that is in reach.
pub(crate) struct WithQuery<'q> {
    definition: &'q Cte,
    bound: Option<BoundQuery>,
}

#[derive(Clone)]
struct BoundQuery {
    /// Its position among the plan's shared queries.
    shared: usize,
    columns: Vec<NamedExpr>,
}

impl<'q> WithQuery<'q> {
    pub fn new(definition: &'q Cte) -> Self {
        Self {
            definition,
            bound: None,
        }
    }
}

impl Binder<'_> {
    /// A reading of the innermost `WITH` query of this name, if there is one.
    pub(crate) fn with_query(&mut self, name: &str) -> Result<Option<Relation>> {
        let is_named =
            |query: &WithQuery| query.definition.alias.name.value.eq_ignore_ascii_case(name);
        let Some(position) = self.with_queries.iter().rposition(is_named) else {
            return Ok(None);
        };
        let BoundQuery {
            shared,
            mut columns,
        } = match self.with_queries[position].bound.clone() {
            Some(bound) => bound,
            None => self.bind_with_query(position)?,
        };
        let stored = self.planner.plan.shared[shared].columns.clone();
        let ids = self.renew_columns(&mut columns);
        let node = Node::Shared {
            query: shared,
            columns: ids.into_iter().zip(stored).collect(),
        };
        Ok(Some(Relation { node, columns }))
    }

    fn bind_with_query(&mut self, position: usize) -> Result<BoundQuery> {
        // It sees only the queries that are defined before it.
        let mut later = self.with_queries.split_off(position);
        let definition = later[0].definition;
        let mut relation = self.query(&definition.query, None, Use::Rows)?;
        self.rename(&mut relation.columns, &definition.alias)?;
        let stored = self.project(&mut relation.node, &mut relation.columns);
        let shared = &mut self.planner.plan.shared;
        shared.push(SharedQuery {
            root: relation.node,
            columns: stored,
        });
        let bound = BoundQuery {
            shared: shared.len() - 1,
            columns: relation.columns,
        };
        later[0].bound = Some(bound.clone());
        self.with_queries.append(&mut later);
        Ok(bound)
    }
}

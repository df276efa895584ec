//! The names that a query uses. They are gathered before any table is opened, since they show where
//! its header is.

use std::collections::HashSet;
use std::ops::ControlFlow;

use mapjoin_formats::ColumnHints;
use sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, Ident, InTarget, JoinConstraint, ObjectName, Query, Select,
    SelectItem, TableFactor, Value, Visit, Visitor, visit_relations,
};

use crate::from::join_parts;
use crate::nested::leading_names;

#[derive(Default)]
pub(crate) struct ReferencedNames {
    /// Each name of a column or of a field in one, as its parts between dots.
    paths: Vec<Vec<String>>,
    /// The expressions that are only a part of such a name, by their addresses.
    name_parts: HashSet<usize>,
    /// All that may qualify a column, in lower case.
    qualifiers: HashSet<String>,
    /// Names that the query gives to results.
    aliases: HashSet<String>,
    /// Each table's name, and what qualifies its columns.
    tables: Vec<(String, String)>,
    has_star: bool,
    /// Such a join needs every table's names.
    has_natural_join: bool,
    /// Each column name that is compared with a literal, and that literal.
    equalities: Vec<(String, String)>,
}

pub(crate) fn table_name(name: &ObjectName) -> String {
    name.0
        .iter()
        .map(|part| {
            part.as_ident()
                .map_or(part.to_string(), |ident| ident.value.clone())
        })
        .collect::<Vec<_>>()
        .join(".")
}

/// The position that `c3` stands for.
pub fn column_number(name: &str) -> Option<usize> {
    name.strip_prefix(['c', 'C'])
        .filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?
        .parse()
        .ok()
        .filter(|&number| number > 0)
}

fn address(expr: &Expr) -> usize {
    std::ptr::from_ref(expr).addr()
}

impl ReferencedNames {
    pub fn of(query: &Query) -> Self {
        let mut referenced_names = Self::default();
        let _ = query.visit(&mut referenced_names);
        referenced_names
    }

    pub fn column_hints(&self, table: &str) -> ColumnHints {
        let is_own = |qualifier: &String| {
            self.tables
                .iter()
                .any(|(name, alias)| name.eq_ignore_ascii_case(table) && alias == qualifier)
        };
        let is_alone = self
            .tables
            .iter()
            .all(|(name, _)| name.eq_ignore_ascii_case(table));
        let mut hints = ColumnHints {
            every_column: self.has_star || self.has_natural_join,
            has_header: self.has_natural_join,
            likely: self.equalities.clone(),
            ..ColumnHints::default()
        };
        let mut is_numbered = false;
        for (qualifier, name) in self.paths.iter().map(|path| self.column_of(path)) {
            let qualifier = qualifier
                .as_ref()
                .filter(|qualifier| self.tables.iter().any(|(_, alias)| alias == *qualifier));
            let is_sure = qualifier.map_or(is_alone, is_own);
            match column_number(name) {
                _ if qualifier.is_some() && !is_sure => {}
                _ if qualifier.is_none() && self.aliases.contains(&name.to_lowercase()) => {
                    hints.guesses.push(name.clone())
                }
                Some(number) => {
                    hints.numbered = hints.numbered.max(number);
                    is_numbered = is_numbered || is_sure;
                    hints.guesses.push(name.clone());
                }
                None => {
                    hints.has_header |= is_sure;
                    hints.names.push(name.clone());
                }
            }
        }
        if is_numbered && !hints.has_header {
            hints.guesses.append(&mut hints.names);
        }
        hints
    }

    pub fn into_paths(self) -> Vec<Vec<String>> {
        self.paths
    }

    /// The column that a name starts with, and its qualifier in lower case.
    fn column_of<'p>(&self, path: &'p [String]) -> (Option<String>, &'p String) {
        let first = path[0].to_lowercase();
        match path {
            [_, name, ..] if self.qualifiers.contains(&first) => (Some(first), name),
            _ => (None, &path[0]),
        }
    }

    fn add_path(&mut self, parts: &[Ident]) {
        let path = parts.iter().map(|part| part.value.clone()).collect();
        self.paths.push(path);
    }

    /// The parser gives the names in `t.a[0].b` as expressions of their own.
    fn add_access(&mut self, root: &Expr, chain: &[AccessExpr]) {
        let (names, _) = leading_names(root, chain);
        if !names.is_empty() {
            self.add_path(&names);
            self.name_parts.insert(address(root));
        }
        for step in chain {
            if let AccessExpr::Dot(name) = step {
                self.name_parts.insert(address(name));
            }
        }
    }

    fn add_aliases<'a>(&mut self, names: impl IntoIterator<Item = &'a Ident>) {
        self.aliases
            .extend(names.into_iter().map(|name| name.value.to_lowercase()));
    }

    fn add_equality(&mut self, column: &Expr, value: &Expr) {
        let name = match column {
            Expr::Identifier(name) => Some(name),
            Expr::CompoundIdentifier(parts) => parts.last(),
            _ => None,
        };
        if let (Some(name), Expr::Value(value)) = (name, value)
            && let Value::Number(text, _) | Value::SingleQuotedString(text) = &value.value
        {
            self.equalities.push((name.value.clone(), text.clone()));
        }
    }
}

impl Visitor for ReferencedNames {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        self.add_aliases(
            ctes.flat_map(|cte| &cte.alias.columns)
                .map(|column| &column.name),
        );
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            let is_shadow = |name: &str| name.eq_ignore_ascii_case(&cte.alias.name.value);
            // `WITH t AS (SELECT … FROM t)` still reads a table of that name.
            let find_own_name = |name: &ObjectName| match is_shadow(&table_name(name)) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            };
            if visit_relations(&cte.query, find_own_name).is_continue() {
                self.tables.retain(|(name, _)| !is_shadow(name));
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        for item in &select.projection {
            match item {
                SelectItem::ExprWithAlias { alias, .. } => self.add_aliases([alias]),
                SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..) => self.has_star = true,
                _ => {}
            }
        }
        for join in select.from.iter().flat_map(|from| &from.joins) {
            match join_parts(&join.join_operator) {
                Some((_, _, JoinConstraint::Using(names))) => {
                    let paths = names.iter().map(|name| vec![table_name(name)]);
                    self.paths.extend(paths);
                }
                Some((_, _, JoinConstraint::Natural)) => self.has_natural_join = true,
                _ => {}
            }
        }
        for view in &select.lateral_views {
            self.add_aliases(&view.lateral_col_alias);
            let name = table_name(&view.lateral_view_name);
            self.qualifiers.insert(name.to_lowercase());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, alias, .. } = factor {
            let name = table_name(name);
            let qualifier = alias.as_ref().map_or_else(
                || crate::tables::default_alias(&name),
                |alias| alias.name.value.clone(),
            );
            self.qualifiers.insert(qualifier.to_lowercase());
            self.tables.push((name, qualifier.to_lowercase()));
        }
        if let TableFactor::Table { alias, .. }
        | TableFactor::Derived { alias, .. }
        | TableFactor::Function { alias, .. }
        | TableFactor::NestedJoin { alias, .. }
        | TableFactor::UNNEST { alias, .. } = factor
            && let Some(alias) = alias
        {
            self.add_aliases(alias.columns.iter().map(|column| &column.name));
            self.qualifiers.insert(alias.name.value.to_lowercase());
        }
        // In `UNNEST(tags) AS tag`, the table's name is its column's too.
        if let TableFactor::UNNEST {
            alias,
            with_offset_alias,
            ..
        } = factor
        {
            self.add_aliases(
                alias
                    .iter()
                    .map(|alias| &alias.name)
                    .chain(with_offset_alias),
            );
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        match expr {
            _ if self.name_parts.contains(&address(expr)) => {}
            Expr::Identifier(name) => self.add_path(std::slice::from_ref(name)),
            Expr::CompoundIdentifier(parts) => self.add_path(parts),
            Expr::CompoundFieldAccess { root, access_chain } => self.add_access(root, access_chain),
            Expr::BinaryOp {
                left,
                op: BinaryOperator::Eq | BinaryOperator::GtEq | BinaryOperator::LtEq,
                right,
            } => self.add_equality(left, right),
            Expr::Between {
                expr,
                low,
                negated: false,
                ..
            } => self.add_equality(expr, low),
            Expr::In {
                expr,
                target: InTarget::List(values),
                negated: false,
                ..
            } => values
                .iter()
                .take(100)
                .for_each(|value| self.add_equality(expr, value)),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

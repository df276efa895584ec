//! One `SELECT`, from its `FROM` to its result columns.

use mapjoin_plan::{ColumnId, Expr, NamedExpr, Node};
use mapjoin_types::{Error, Result};
use sqlparser::ast::{
    self, Distinct, Select, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind, Spanned,
    WildcardAdditionalOptions,
};

use crate::binder::Binder;
use crate::from::Joined;
use crate::grouping::{Aggregates, Grouping};
use crate::lateral::{GeneratorCall, name_columns};
use crate::query::{Ending, Item, Relation, Use};
use crate::referenced_names::table_name;
use crate::scope::{Scope, Visible};
use crate::windows::Windows;

impl<'q> Binder<'q> {
    /// The names that `MAPJOIN` and `BROADCAST` hints give.
    fn hints(&self, select: &Select) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for hint in select
            .optimizer_hints
            .iter()
            .flat_map(|hint| hint.text.split_terminator(')'))
            .filter(|hint| !hint.trim().is_empty())
        {
            let (name, tables) = hint.split_once('(').unwrap_or((hint, ""));
            let name = name.trim_matches([' ', ',', '\n', '\t']);
            if !["MAPJOIN", "BROADCAST", "BROADCASTJOIN"].contains(&name.to_uppercase().as_str()) {
                return Err(self
                    .source
                    .refuse(&format!("the hint {name}"), self.source.hint_holding(name)));
            }
            names.extend(
                tables
                    .split(',')
                    .map(|table| table.trim().trim_matches('`').to_owned()),
            );
        }
        Ok(names)
    }

    fn refuse_other_clauses(&self, select: &Select) -> Result<()> {
        let Select {
            select_token: _,
            optimizer_hints: _,
            distinct,
            select_modifiers,
            top,
            top_before_distinct: _,
            projection,
            exclude,
            into,
            from: _,
            lateral_views: _,
            prewhere,
            selection: _,
            connect_by,
            group_by: _,
            cluster_by,
            distribute_by,
            sort_by,
            having: _,
            named_window: _,
            qualify: _,
            window_before_qualify: _,
            value_table_mode,
            flavor,
        } = select;
        self.source.forbid(&[
            (matches!(distinct, Some(Distinct::On(_))), "DISTINCT ON"),
            (
                select_modifiers.is_some() || value_table_mode.is_some(),
                "SELECT with a modifier",
            ),
            (top.is_some(), "TOP"),
            (exclude.is_some(), "EXCLUDE"),
            (into.is_some(), "INTO"),
            (prewhere.is_some(), "PREWHERE"),
            (!connect_by.is_empty(), "CONNECT BY"),
            (!cluster_by.is_empty(), "CLUSTER BY"),
            (!distribute_by.is_empty(), "DISTRIBUTE BY"),
            (!sort_by.is_empty(), "SORT BY"),
            (
                *flavor == SelectFlavor::FromFirstNoSelect || projection.is_empty(),
                "FROM with nothing selected",
            ),
        ])
    }

    pub(crate) fn select(
        &mut self,
        select: &'q Select,
        ending: Ending<'q>,
        outer: Option<&Scope>,
        usage: Use,
    ) -> Result<Relation> {
        self.refuse_other_clauses(select)?;
        let relation = self.bind_select(select, ending, outer, usage);
        relation.map_err(|error| match error.has_place() {
            true => error,
            false => self.source.at(error, select.select_token.0.span),
        })
    }

    fn bind_select(
        &mut self,
        select: &'q Select,
        ending: Ending<'q>,
        outer: Option<&Scope>,
        usage: Use,
    ) -> Result<Relation> {
        let hinted = self.hints(select)?;
        let first_name = self.bound_table_names.len();
        let mut rows = self.from(&select.from, outer, &hinted)?;
        for view in &select.lateral_views {
            self.lateral_view(view, &mut rows)?;
        }
        let Joined {
            mut node,
            mut scope,
        } = rows;
        let conditions = self.conjuncts(select.selection.as_ref(), &scope)?;
        self.check_hints(&hinted, first_name)?;
        self.apply_where(&mut node, conditions);

        self.aggregates = Some(Aggregates::default());
        self.windows = Some(Windows::new(&select.named_window));
        let mut generator = None;
        let mut items = self.items(&select.projection, &mut scope, &mut generator)?;
        let mut grouping = self.grouping(&select.group_by, &items, &scope)?;
        if let Some(grouping) = &mut grouping {
            self.project_constant_keys(&mut node, grouping, &mut items, &mut scope);
        }
        for (alias, wins) in &mut scope.aliases {
            *wins = self.is_aggregated(&alias.value.expr) || self.is_windowed(&alias.value.expr);
        }
        let mut having = self.conjuncts(select.having.as_ref(), &scope)?;
        having
            .iter()
            .try_for_each(|condition| self.refuse_windows(condition))?;
        let mut qualify = self.conjuncts(select.qualify.as_ref(), &scope)?;
        let mut order_keys = self.order_keys(ending.order, &items, &scope)?;
        let mut columns: Vec<NamedExpr> = items.into_iter().map(|(named, _)| named).collect();
        let aggregates = self.aggregates.take().unwrap_or_default();
        let mut windows = self.windows.take().expect("they were set above");
        let has_total = !aggregates.is_empty() || !having.is_empty();
        let grouping = grouping.or(has_total.then(Grouping::default));

        let has_one_row =
            generator.is_none() && grouping.as_ref().is_some_and(Grouping::is_one_total);
        let limit = ending
            .limit
            .filter(|&(skip, take)| !has_one_row || skip > 0 || take == 0);

        if let Some(grouping) = grouping {
            let results = columns.iter_mut().map(|named| &mut named.value.expr);
            let exprs = results
                .chain(&mut having)
                .chain(windows.exprs_mut())
                .chain(&mut qualify)
                .chain(generator.iter_mut().flat_map(Node::exprs_mut))
                .chain(&mut order_keys)
                .collect();
            self.group(&mut node, grouping, aggregates, exprs, &scope)?;
            self.filter(&mut node, having);
        }
        self.apply_windows(&mut node, windows);
        self.filter(&mut node, qualify);
        if let Some(generator) = generator {
            if !generator.columns().is_disjoint(&node.outer_columns()) {
                let error = Error::usage(
                    "what explode or unnest gives in SELECT cannot be grouped, aggregated or windowed there",
                );
                return Err(error.fix("move it to FROM, with LATERAL VIEW or UNNEST"));
            }
            node = self.feed(generator, node);
        }
        // Neither the order of a set's rows nor their repeats can be seen.
        let is_set = matches!(usage, Use::Membership | Use::Existence) && limit.is_none();
        if is_set {
            order_keys.clear();
        } else if select.distinct == Some(Distinct::Distinct) && !has_one_row {
            self.distinct(&mut node, &mut columns, &mut order_keys)?;
        }
        if usage != Use::Existence {
            self.project(&mut node, &mut columns);
        }
        self.sort_and_limit(&mut node, order_keys, limit);
        Ok(Relation { node, columns })
    }

    /// `first_name` is where the names of this `SELECT`'s tables start among all that were bound.
    fn check_hints(&self, hinted: &[String], first_name: usize) -> Result<()> {
        let names = &self.bound_table_names[first_name..];
        let Some(unknown) = hinted
            .iter()
            .find(|name| !names.contains(&name.to_lowercase()))
        else {
            return Ok(());
        };
        let error = Error::usage(format!(
            "the hint names {unknown}, which is no table of this SELECT"
        ));
        Err(self.source.at(error, self.source.hint_holding(unknown)))
    }

    /// The conditions that use the outer query go on top of the others.
    fn apply_where(&mut self, node: &mut Node, conditions: Vec<Expr>) {
        let own_columns = node.columns();
        let (own, correlated): (Vec<Expr>, Vec<Expr>) = conditions
            .into_iter()
            .partition(|condition| self.needs(condition).is_subset(&own_columns));
        self.filter(node, own);
        self.filter(node, correlated);
    }

    /// Makes each value a column of its own, so that it is NULL where an outer join has no such
    /// row. Returns those columns.
    pub(crate) fn project(&mut self, node: &mut Node, columns: &mut [NamedExpr]) -> Vec<ColumnId> {
        let values: Vec<Expr> = columns.iter().map(|column| column.value.cells()).collect();
        self.attach(node, &values);
        let ids = self.renew_columns(columns);
        *node = node
            .take()
            .project(ids.iter().copied().zip(values).collect());
        ids
    }

    /// The columns of an item that is a generator. Its operator is put in `generator`.
    fn generated_columns(
        &mut self,
        item: &'q SelectItem,
        scope: &Scope,
        generator: &mut Option<Node>,
    ) -> Result<Option<Vec<NamedExpr>>> {
        let (expr, names) = match item {
            SelectItem::UnnamedExpr(expr) => (expr, &[][..]),
            SelectItem::ExprWithAlias { expr, alias } => (expr, std::slice::from_ref(alias)),
            SelectItem::ExprWithAliases { expr, aliases } => (expr, &aliases[..]),
            _ => return Ok(None),
        };
        let Some(call) = GeneratorCall::of_expr(expr) else {
            return Ok(None);
        };
        let Relation { node, mut columns } = self.generator(call, scope)?;
        name_columns(&mut columns, names)?;
        if generator.replace(node).is_some() {
            return Err(self
                .source
                .refuse("a second generator in one SELECT", expr.span())
                .fix("use LATERAL VIEW for each"));
        }
        Ok(Some(columns))
    }

    fn items(
        &mut self,
        projection: &'q [SelectItem],
        scope: &mut Scope,
        generator: &mut Option<Node>,
    ) -> Result<Vec<Item<'q>>> {
        let mut items = Vec::new();
        for item in projection {
            match item {
                _ if let Some(columns) = self.generated_columns(item, scope, generator)? => {
                    scope
                        .aliases
                        .extend(columns.iter().map(|column| (column.clone(), false)));
                    items.extend(columns.into_iter().map(|column| (column, None)));
                }
                SelectItem::UnnamedExpr(expr) => {
                    let value = self.expr(expr, scope)?;
                    let name = match expr {
                        ast::Expr::Identifier(name) => {
                            scope.resolve(std::slice::from_ref(name))?.name
                        }
                        ast::Expr::CompoundIdentifier(parts) => scope.resolve(parts)?.name,
                        other => other.to_string(),
                    };
                    items.push((NamedExpr { name, value }, Some(expr)));
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    let named = NamedExpr {
                        name: alias.value.clone(),
                        value: self.expr(expr, scope)?,
                    };
                    scope.aliases.push((named.clone(), false));
                    items.push((named, Some(expr)));
                }
                SelectItem::Wildcard(options) => items.extend(self.star(None, options, scope)?),
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    options,
                ) => {
                    items.extend(self.star(Some(&table_name(name)), options, scope)?);
                }
                other => return Err(self.source.refuse(&format!("`{other}`"), other.span())),
            }
            mapjoin_formats::limits::check_columns(items.len())?;
        }
        Ok(items)
    }

    fn star(
        &self,
        table: Option<&str>,
        options: &WildcardAdditionalOptions,
        scope: &Scope,
    ) -> Result<Vec<Item<'q>>> {
        let WildcardAdditionalOptions {
            wildcard_token,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        } = options;
        let others = [
            (opt_ilike.is_some(), "ILIKE"),
            (opt_exclude.is_some(), "EXCLUDE"),
            (opt_except.is_some(), "EXCEPT"),
            (opt_replace.is_some(), "REPLACE"),
        ];
        self.source.forbid(&others)?;
        self.source.forbid(&[
            (opt_rename.is_some(), "RENAME"),
            (opt_alias.is_some(), "* with an alias"),
        ])?;
        if table.map_or(
            scope.columns.is_empty() && scope.scanned.is_empty(),
            |table| !scope.has_table(table),
        ) {
            return Err(self.source.at(
                Error::usage(format!(
                    "there is no table {}for this *",
                    table.map_or(String::new(), |table| format!("{table} "))
                )),
                wildcard_token.0.span,
            ));
        }
        let is_meant = |column: &&Visible| {
            table.map_or(!column.is_merged, |table| {
                column.table.eq_ignore_ascii_case(table)
            })
        };
        Ok(scope
            .columns
            .iter()
            .filter(is_meant)
            .map(|column| (column.column.clone(), None))
            .collect())
    }
}

//! What stands in `FROM` between its joins: tables, subqueries and generators, with their aliases.

use mapjoin_formats::{Format, TableSpec, closest};
use mapjoin_plan::{NamedExpr, Node, TableId};
use mapjoin_types::{Error, Result, list_of, quoted};
use sqlparser::ast::{ObjectName, Spanned, TableAlias, TableFactor};

use crate::binder::{Binder, MOST_SCANS};
use crate::from::Joined;
use crate::lateral::GeneratorCall;
use crate::query::{Relation, Use};
use crate::referenced_names::table_name;
use crate::scope::{ScannedTable, Scope, Visible};

/// What qualifies the columns of a table that has no alias.
pub(crate) fn default_alias(name: &str) -> String {
    name.parse::<TableSpec>()
        .map_or(name.into(), |spec| spec.stem())
}

/// What stands in `FROM`, before its alias is applied.
struct RowSource {
    relation: Relation,
    /// Empty for a subquery.
    name: String,
    /// `None` for a query.
    table: Option<TableId>,
}

impl RowSource {
    fn of_query(relation: Relation, name: &str) -> Self {
        Self {
            relation,
            name: name.into(),
            table: None,
        }
    }
}

impl<'q> Binder<'q> {
    pub(crate) fn factor<'o>(
        &mut self,
        factor: &'q TableFactor,
        outer: Option<&'o Scope<'o>>,
        hinted: &[String],
    ) -> Result<Joined<'o>> {
        let mut scope = Scope {
            outer,
            ..Scope::default()
        };
        self.scans += 1;
        if self.scans > MOST_SCANS {
            return Err(Error::usage(format!(
                "the query reads more than the limit of {MOST_SCANS} tables"
            )));
        }
        let (source, alias) = match factor {
            TableFactor::UNNEST { alias, .. }
            | TableFactor::Function { alias, .. }
            | TableFactor::Table { alias, .. }
                if let Some(call) = GeneratorCall::of_factor(factor) =>
            {
                let mut relation = self.generator(call, &scope)?;
                relation.node = self.feed(relation.node, Node::OneRow);
                if let (Some(alias), [only]) = (alias, &mut relation.columns[..]) {
                    only.name = alias.name.value.clone();
                }
                (RowSource::of_query(relation, ""), alias)
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias: None,
            } => {
                return self.nested(|binder| binder.joined(table_with_joins, outer, hinted));
            }
            TableFactor::Derived {
                lateral,
                subquery,
                alias,
                sample,
            } => {
                self.source.forbid(&[(sample.is_some(), "TABLESAMPLE")])?;
                let relation = match outer {
                    Some(outer) if *lateral => self.subquery(subquery, outer, Use::Rows)?,
                    _ => self.query(subquery, outer, Use::Rows)?,
                };
                (RowSource::of_query(relation, ""), alias)
            }
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_directives,
                inheritance,
            } => {
                self.source.forbid(&[
                    (sample.is_some(), "TABLESAMPLE"),
                    (!partitions.is_empty(), "PARTITION"),
                ])?;
                if args.is_some() {
                    return Err(self
                        .source
                        .refuse(&format!("the table function {name}"), name.span())
                        .fix("name the file itself, as in FROM 'orders.csv'"));
                }
                if !with_hints.is_empty()
                    || version.is_some()
                    || *with_ordinality
                    || json_path.is_some()
                    || !index_directives.is_empty()
                    || inheritance.is_some()
                {
                    return Err(self.source.refuse(&format!("`{factor}`"), name.span()));
                }
                (self.named_source(name, &mut scope)?, alias)
            }
            other => {
                return Err(self.source.refuse(
                    &format!("`{}`", crate::expr::shortened(other)),
                    other.span(),
                ));
            }
        };

        let RowSource {
            relation,
            name,
            table,
        } = source;
        let Relation {
            mut node,
            mut columns,
        } = relation;
        let qualifier = alias
            .as_ref()
            .map_or(name.clone(), |alias| alias.name.value.clone());
        alias
            .iter()
            .try_for_each(|alias| self.rename(&mut columns, alias))?;
        let is_blank =
            |table: TableId| matches!(self.planner.plan.tables[table].format, Format::Blank);
        let is_assumed = table.is_some_and(is_blank);
        let visible = |(column, number)| Visible {
            table: qualifier.clone(),
            column,
            number: table.map(|_| number),
            is_merged: false,
            is_assumed,
        };
        scope.columns = columns.into_iter().zip(1..).map(visible).collect();
        let is_hinted = hinted
            .iter()
            .any(|hint| hint.eq_ignore_ascii_case(&qualifier) || hint.eq_ignore_ascii_case(&name));
        self.bound_table_names
            .extend([qualifier.to_lowercase(), name.to_lowercase()]);
        if is_hinted || (table.is_none() && !matches!(node, Node::Unnest(_))) {
            let name = match table {
                Some(_) => String::new(),
                None if name.is_empty() => qualifier,
                None => name,
            };
            node = Node::Alias {
                input: node.into(),
                name,
                is_hinted,
            };
        }
        Ok(Joined { node, scope })
    }

    /// The `WITH` query of this name, or else the table.
    fn named_source(&mut self, written: &ObjectName, scope: &mut Scope) -> Result<RowSource> {
        let mut parts = written.0.iter().filter_map(|part| part.as_ident());
        let is_path = parts.any(|part| part.quote_style == Some('\''));
        let name = table_name(written);
        if !is_path && let Some(relation) = self.with_query(&name)? {
            return Ok(RowSource::of_query(relation, &name));
        }
        let table = self
            .table(&name, is_path)
            .map_err(|error| self.source.at(error, written.span()))?;
        Ok(RowSource {
            relation: self.scan(table, scope),
            name: default_alias(&name),
            table: Some(table),
        })
    }

    /// Also tells the scope of the table's files.
    fn scan(&mut self, table: TableId, scope: &mut Scope) -> Relation {
        let scan = self.planner.plan.scan(table);
        let table = &self.planner.plan.tables[table];
        scope.scanned.push(ScannedTable {
            read_as: format!("{} was read as {}", table.name, table.describe()),
            estimated_bytes: table.estimated_bytes(),
            file_name: scan.file_name,
        });
        Relation {
            node: scan.node,
            columns: scan.columns,
        }
    }

    pub(crate) fn rename(&self, columns: &mut [NamedExpr], alias: &TableAlias) -> Result<()> {
        if alias.columns.len() > columns.len()
            || alias.at.is_some()
            || alias
                .columns
                .iter()
                .any(|column| column.data_type.is_some())
        {
            let cause = format!(
                "{} must be followed by at most {} plain names",
                alias.name,
                columns.len()
            );
            return Err(self.source.at(Error::usage(cause), alias.name.span));
        }
        columns
            .iter_mut()
            .zip(&alias.columns)
            .for_each(|(column, new)| column.name = new.name.value.clone());
        Ok(())
    }

    fn table(&mut self, name: &str, is_path: bool) -> Result<TableId> {
        let given = self
            .named_tables
            .iter()
            .find(|(given, _)| given.eq_ignore_ascii_case(name));
        let key = given.map_or(name, |(given, _)| given).to_owned();
        if let Some(&table) = self.opened.get(&key) {
            return Ok(table);
        }
        let spec = match given {
            Some((_, spec)) => spec.clone(),
            None if is_path
                || name.contains(['/', '*', ':'])
                || std::path::Path::new(name).exists() =>
            {
                name.parse()?
            }
            None => {
                let known = self.named_tables.iter().map(|(name, _)| name.as_str());
                let near = closest(known.clone(), name)
                    .map_or(String::new(), |near| format!("did you mean {near}? "));
                let known = if self.named_tables.is_empty() {
                    String::new()
                } else {
                    format!("; the named tables are {}", list_of(known))
                };
                let fix = format!(
                    "{near}name it with -t {name}=FILE, or write a path in single quotes{known}"
                );
                return Err(Error::usage(format!("there is no table {}", quoted(name))).fix(fix));
            }
        };
        let table = self
            .planner
            .open(&spec, &self.referenced_names.column_hints(name))?;
        self.opened.insert(key, table);
        Ok(table)
    }
}

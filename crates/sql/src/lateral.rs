//! What uses the columns of the tables before it: `LATERAL`, `UNNEST` and `LATERAL VIEW`.
//!
//! A *generator* is a function that gives columns, and any number of rows for each of its input.

use mapjoin_exec::functions::check_argument_count;
use mapjoin_plan::{
    Collection, Expr, JoinKind, NamedExpr, NamedFunction, Node, Subquery, SubqueryKind, TypedExpr,
    Unnest, Unnesting, arithmetic,
};
use mapjoin_types::{ColumnType, Error, Result, Type};
use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, Ident, LateralView, Spanned, TableFactor,
};

use crate::binder::Binder;
use crate::call_syntax::CallSyntax;
use crate::from::Joined;
use crate::query::Relation;
use crate::referenced_names::table_name;
use crate::scope::{Scope, Visible};

pub const GENERATORS: &[&str] = &[
    "explode",
    "explode_outer",
    "json_tuple",
    "posexplode",
    "posexplode_outer",
    "unnest",
];

/// A call of a generator, in any of its syntaxes.
pub(crate) struct GeneratorCall<'q> {
    name: String,
    arguments: Vec<&'q ast::Expr>,
    /// A last column for each element's position: its name, and the number that it counts from.
    counter: Option<(String, i64)>,
}

impl<'q> GeneratorCall<'q> {
    pub fn of_expr(expr: &'q ast::Expr) -> Option<Self> {
        let ast::Expr::Function(function) = expr else {
            return None;
        };
        let syntax = CallSyntax::of(function).ok()?;
        let is_plain = syntax.over.is_none() && syntax.check_is_plain().is_ok();
        Self::new(syntax.name, syntax.arguments, false).filter(|_| is_plain)
    }

    pub fn of_factor(factor: &'q TableFactor) -> Option<Self> {
        let (name, arguments, with_ordinality) = match factor {
            TableFactor::UNNEST {
                array_exprs,
                with_offset,
                with_offset_alias,
                with_ordinality,
                ..
            } => {
                let mut call = Self::new(
                    "unnest".into(),
                    array_exprs.iter().collect(),
                    *with_ordinality,
                )?;
                if *with_offset {
                    let name = with_offset_alias
                        .as_ref()
                        .map_or("offset", |alias| &alias.value);
                    call.counter = Some((name.into(), 0));
                }
                return Some(call);
            }
            TableFactor::Function {
                name,
                args,
                with_ordinality,
                ..
            } => (name, args, with_ordinality),
            TableFactor::Table {
                name,
                args: Some(args),
                with_ordinality,
                ..
            } => (name, &args.args, with_ordinality),
            _ => return None,
        };
        let plain = |argument: &'q FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
            _ => None,
        };
        let arguments = arguments.iter().map(plain).collect::<Option<_>>()?;
        Self::new(table_name(name).to_lowercase(), arguments, *with_ordinality)
    }

    fn new(name: String, arguments: Vec<&'q ast::Expr>, with_ordinality: bool) -> Option<Self> {
        let counter = with_ordinality.then(|| ("ordinality".into(), 1));
        GENERATORS.contains(&name.as_str()).then_some(Self {
            name,
            arguments,
            counter,
        })
    }
}

pub(crate) fn is_lateral(factor: &TableFactor) -> bool {
    matches!(factor, TableFactor::Derived { lateral: true, .. })
        || GeneratorCall::of_factor(factor).is_some()
}

/// Gives a generator's columns the names that the query has for them, if it has any.
pub(crate) fn name_columns(columns: &mut [NamedExpr], names: &[Ident]) -> Result<()> {
    if !names.is_empty() && names.len() != columns.len() {
        let count = mapjoin_types::count_of(columns.len() as u64, "column");
        return Err(Error::usage(format!(
            "this gives {count}, and takes a name for each"
        )));
    }
    for (column, name) in columns.iter_mut().zip(names) {
        column.name = name.value.clone();
    }
    Ok(())
}

/// The one row that a query without tables starts from, if it only adds columns to that.
fn start_row(node: &mut Node) -> Option<&mut Node> {
    match node {
        Node::OneRow => Some(node),
        Node::Alias { input, .. } | Node::Project { input, .. } => start_row(input),
        Node::Unnest(unnest) => start_row(&mut unnest.input),
        _ => None,
    }
}

impl<'q> Binder<'q> {
    /// Its node is one operator, which [`Self::feed`] must give its input.
    pub(crate) fn generator(&mut self, call: GeneratorCall<'q>, scope: &Scope) -> Result<Relation> {
        let arguments = self.all(call.arguments, scope)?;
        let name = call.name.as_str();
        if name == "json_tuple" {
            return self.json_tuple(&arguments);
        }
        check_argument_count(name, arguments.len(), &(1..=1))?;
        let column_type = &arguments[0].column_type;
        let (collection, parts) = match (
            column_type.element(),
            column_type.map_key().zip(column_type.map_value()),
        ) {
            (Some(element), _) => (Collection::List(element.clone()), vec![("col", element)]),
            (_, Some((key, value))) => (
                Collection::Map(key.clone(), value.clone()),
                vec![("key", key), ("value", value)],
            ),
            _ => {
                return Err(Error::usage(format!(
                    "{name} takes a list or a map, and this is {}",
                    column_type.describe()
                )));
            }
        };
        let part = |(name, column_type): (&str, ColumnType)| NamedExpr {
            name: name.into(),
            value: TypedExpr {
                column_type,
                ..TypedExpr::null()
            },
        };
        let mut columns: Vec<NamedExpr> = parts.into_iter().map(part).collect();
        let unnest = Unnest {
            input: Node::OneRow,
            value: arguments[0].cells(),
            unnesting: Unnesting {
                collection,
                is_outer: name.ends_with("_outer"),
            },
            position: self.new_column("pos"),
            elements: self.renew_columns(&mut columns),
        };
        let position = TypedExpr::column(unnest.position, Type::Int);
        if let Some((name, first)) = call.counter {
            columns.push(NamedExpr {
                name,
                value: arithmetic('+', &position, &TypedExpr::integer(first))?,
            });
        }
        if name.starts_with("pos") {
            columns.insert(
                0,
                NamedExpr {
                    name: "pos".into(),
                    value: position,
                },
            );
        }
        Ok(Relation {
            node: Node::Unnest(unnest.into()),
            columns,
        })
    }

    fn json_tuple(&mut self, arguments: &[TypedExpr]) -> Result<Relation> {
        check_argument_count("json_tuple", arguments.len(), &(2..=usize::MAX))?;
        let member = |(key, number): (&TypedExpr, usize)| NamedExpr {
            name: format!("c{number}"),
            value: TypedExpr::new(
                NamedFunction::new("json member").of([arguments[0].cells(), key.cells()]),
                Type::Cell,
            ),
        };
        let mut columns: Vec<NamedExpr> = arguments[1..].iter().zip(0..).map(member).collect();
        let members: Vec<Expr> = columns.iter().map(|column| column.value.cells()).collect();
        let ids = self.renew_columns(&mut columns);
        Ok(Relation {
            node: Node::OneRow.project(ids.into_iter().zip(members).collect()),
            columns,
        })
    }

    /// Puts a generator's operator on top of its input.
    pub(crate) fn feed(&mut self, mut generator: Node, mut input: Node) -> Node {
        self.attach(
            &mut input,
            generator.exprs_mut().into_iter().map(|expr| &*expr),
        );
        *generator.inputs_mut()[0] = input;
        generator
    }

    pub(crate) fn lateral_view(&mut self, view: &'q LateralView, rows: &mut Joined) -> Result<()> {
        let call = GeneratorCall::of_expr(&view.lateral_view).ok_or_else(|| {
            let what = format!(
                "LATERAL VIEW {}",
                crate::expr::shortened(&view.lateral_view)
            );
            self.source.refuse(&what, view.lateral_view.span())
        })?;
        let Relation {
            mut node,
            mut columns,
        } = self.generator(call, &rows.scope)?;
        name_columns(&mut columns, &view.lateral_col_alias)?;
        if let Node::Unnest(unnest) = &mut node {
            unnest.unnesting.is_outer |= view.outer;
        }
        rows.node = self.feed(node, rows.node.take());
        let table = table_name(&view.lateral_view_name);
        let visible = |column| Visible {
            table: table.clone(),
            column,
            number: None,
            is_merged: false,
            is_assumed: false,
        };
        rows.scope.columns.extend(columns.into_iter().map(visible));
        Ok(())
    }

    /// Joins each row of `input` to the rows of `query` that meet the conditions. Both may use it.
    pub(crate) fn lateral_join(
        &mut self,
        mut kind: JoinKind,
        [input, mut query]: [Node; 2],
        mut conditions: Vec<Expr>,
    ) -> Result<Node> {
        if kind.emits_unmatched_build_rows() {
            return Err(Error::usage(
                "a FULL JOIN with LATERAL, or with a subquery in ON that uses both tables, is not supported",
            ));
        }
        conditions.retain(|condition| *condition != Expr::boolean(true));
        if kind == JoinKind::Left
            && conditions.is_empty()
            && let Node::Unnest(unnest) = &mut query
        {
            unnest.unnesting.is_outer = true;
            kind = JoinKind::Inner;
        }
        if let Some(start) = start_row(&mut query).filter(|_| kind == JoinKind::Inner) {
            *start = input;
            self.filter(&mut query, conditions);
            return Ok(query);
        }
        self.filter(&mut query, conditions);
        Ok(Node::Subquery(Box::new(Subquery {
            input,
            query,
            kind: SubqueryKind::Lateral(kind),
        })))
    }
}

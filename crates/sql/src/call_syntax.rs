//! The parts of a call, whether of a scalar function, an aggregate or a window function.

use mapjoin_types::{Error, Result};
use sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, NullTreatment, OrderByExpr, WindowType,
};

use crate::expr::shortened;

pub(crate) struct CallSyntax<'q> {
    /// In lower case.
    pub name: String,
    /// `count(*)` has none.
    pub arguments: Vec<&'q ast::Expr>,
    /// MySQL's way to give `group_concat` its second argument.
    pub separator: Option<&'q ast::Value>,
    pub distinct: bool,
    pub filter: Option<&'q ast::Expr>,
    /// The `ORDER BY` inside the parentheses.
    pub order: &'q [OrderByExpr],
    pub within_group: &'q [OrderByExpr],
    /// True for `IGNORE NULLS` and false for `RESPECT NULLS`, inside the parentheses or after them.
    pub ignores_nulls: Option<bool>,
    pub over: Option<&'q WindowType>,
}

impl<'q> CallSyntax<'q> {
    pub fn of(function: &'q ast::Function) -> Result<Self> {
        let ast::Function {
            name,
            uses_odbc_syntax: _,
            parameters,
            args,
            within_group,
            filter,
            null_treatment,
            over,
        } = function;
        let unsupported = || Error::usage(format!("`{}` is not supported", shortened(function)));
        let mut syntax = Self {
            name: name.to_string().to_lowercase(),
            arguments: Vec::new(),
            separator: None,
            distinct: false,
            filter: filter.as_deref(),
            order: &[],
            within_group,
            ignores_nulls: null_treatment.as_ref().map(ignores_nulls),
            over: over.as_ref(),
        };
        let list = match (parameters, args) {
            (FunctionArguments::None, FunctionArguments::None) => return Ok(syntax),
            (FunctionArguments::None, FunctionArguments::List(list)) => list,
            _ => return Err(unsupported()),
        };
        syntax.distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        let may_have_star = syntax.name == "count" && list.args.len() == 1;
        for argument in &list.args {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => syntax.arguments.push(expr),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if may_have_star => {}
                _ => return Err(unsupported()),
            }
        }
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(order) if within_group.is_empty() => {
                    syntax.order = order;
                }
                FunctionArgumentClause::Separator(text) if syntax.name == "group_concat" => {
                    syntax.separator = Some(&text.value);
                }
                FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => {
                    syntax.ignores_nulls = Some(ignores_nulls(treatment));
                }
                _ => return Err(unsupported()),
            }
        }
        Ok(syntax)
    }

    /// Refuses the clauses that only aggregates and window functions have.
    pub fn check_is_plain(&self) -> Result<()> {
        let clauses = [
            (self.distinct || self.filter.is_some(), "DISTINCT or FILTER"),
            (!self.order.is_empty(), "ORDER BY"),
            (!self.within_group.is_empty(), "WITHIN GROUP"),
            (self.ignores_nulls.is_some(), "IGNORE or RESPECT NULLS"),
        ];
        match clauses.into_iter().find(|(is_given, _)| *is_given) {
            Some((_, clause)) => Err(Error::usage(format!(
                "{clause} in {} is not supported",
                self.name
            ))),
            None => Ok(()),
        }
    }
}

fn ignores_nulls(treatment: &NullTreatment) -> bool {
    *treatment == NullTreatment::IgnoreNulls
}

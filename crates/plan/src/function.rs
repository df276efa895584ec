//! The functions that an expression can call.

use std::cmp::Ordering;

use mapjoin_formats::{Column, Style};
use mapjoin_types::order::Order;
use mapjoin_types::{Cast, KeyNormalization, ParseOptions, Read, Type};
use serde::{Deserialize, Serialize};

use crate::join_function::JoinFunction;
use crate::named_function::NamedFunction;
use crate::{Expr, StageId};

/// Unless it says otherwise, a function gives NULL where an argument is NULL. Arguments that are
/// not text have been cast.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Function {
    /// With the table and column to blame for a bad cell.
    Cast(Cast, Option<Origin>),

    Read(Read, Option<Origin>),
    /// Takes a date or a timestamp for the integer that it is, or the other way round.
    Reinterpret(Type),
    /// With the decimal mark.
    Normalize(KeyNormalization, Option<u8>),
    OrderKey(Order, Option<Origin>),
    /// The order key of an IP address. Where `open_below` is given, an empty cell lies below all
    /// addresses, or above.
    AddressKey {
        origin: Option<Origin>,
        open_below: Option<bool>,
    },
    /// The arguments as a stretch of one output row.
    Render(Style, Vec<Item>),

    /// What the join with this lookup has found.
    Join(JoinFunction, StageId),

    And,
    Or,
    Not,
    /// A condition that follows from others, and is only there to drop rows early. It may be tried
    /// on cells that those others would never have seen, so where it fails it is true.
    Implied,
    IsNull,
    /// Conditions and results in pairs, then the result otherwise. Only the results that are chosen
    /// can fail.
    Case,
    /// The first argument that is not NULL.
    Coalesce,
    Compare(Comparison, Compared),
    /// Equal bytes, or both NULL. Never NULL itself.
    NotDistinct,
    InList(Vec<String>),

    /// With the type of its result.
    Arithmetic(Operator, Type),
    /// Any other: a function of the engine's registry.
    Named(NamedFunction),
}

/// A column of a table, by their positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    pub table: usize,
    pub column: usize,
}

/// What an argument of [`Function::Render`] is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Item {
    /// `own_name` says that it has the name that it had in its file.
    Value { column: Column, own_name: bool },
    /// One or more cells that an earlier stage has rendered.
    Rendered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// What the operands of a comparison are taken for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Compared {
    /// Timestamps come as [`ReadAs::Rank`](mapjoin_types::ReadAs::Rank) gives them.
    Values(Type),
    Bytes,
    /// As numbers or dates where both are.
    Untyped(Box<UntypedSides>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UntypedSides {
    pub parse_options: [ParseOptions; 2],
    pub origins: [Option<Origin>; 2],
    /// The side that is a literal.
    pub literal: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    /// Dividing by zero gives NULL, here and in `Remainder`.
    Divide,
    Remainder,
}

impl NamedFunction {
    /// A call of it, as a scalar function.
    pub fn of(self, arguments: impl Into<Vec<Expr>>) -> Expr {
        Function::Named(self).of(arguments)
    }
}

impl Comparison {
    /// Whether it holds for two values in this order.
    #[inline]
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

impl Function {
    /// Whether it needs all its arguments and nothing else, and leaves no trace of the rows that it
    /// has seen.
    pub fn is_row_wise(&self) -> bool {
        use Function::{And, Case, Coalesce, Implied, Join, Or, OrderKey, Render};
        !matches!(
            self,
            And | Or | Case | Coalesce | Implied | Join(..) | Render(..) | OrderKey(..)
        )
    }

    /// The column that its first argument comes from.
    pub fn origin(&self) -> Option<Origin> {
        match self {
            Self::Cast(_, origin)
            | Self::Read(_, origin)
            | Self::OrderKey(_, origin)
            | Self::AddressKey { origin, .. } => *origin,
            _ => None,
        }
    }

    /// The columns that its errors may name.
    pub fn origins(&self) -> impl Iterator<Item = Origin> {
        let origins = match self {
            Self::Compare(_, Compared::Untyped(sides)) => sides.origins,
            _ => [self.origin(), None],
        };
        origins.into_iter().flatten()
    }

    /// The lookup whose state the result depends on, besides the arguments.
    pub fn lookup(&self) -> Option<StageId> {
        if let Self::Join(_, stage) = self {
            Some(*stage)
        } else {
            None
        }
    }
}

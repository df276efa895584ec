//! Expressions with types. Text is read as a number or a date where one is needed, cell by cell.

use mapjoin_types::order::Order;
use mapjoin_types::{
    Cast, ColumnType, Error, KeyNormalization, Kind, LARGEST_EXACT_SCALE, Read, ReadAs, Result,
    Type, date,
};

use crate::comparison::nested_key;
use crate::{Expr, Function, NamedFunction, Operator, Origin, Setting, normalized};

/// An expression, and what binding knows of its result.
#[derive(Clone, Debug, PartialEq)]
pub struct TypedExpr {
    pub expr: Expr,
    pub column_type: ColumnType,
    /// The column that its cells come from unchanged.
    pub origin: Option<Origin>,
    /// Whether the expression gives a vector of its type. If not, it may give text.
    pub is_value: bool,
}

impl TypedExpr {
    /// The result of a function.
    pub fn new(expr: Expr, ty: Type) -> Self {
        Self {
            expr,
            column_type: ty.into(),
            origin: None,
            is_value: !travels_as_text(ty),
        }
    }

    /// A result whose type has parts, or is that of a part. It may come as text.
    pub fn of_type(expr: Expr, column_type: ColumnType) -> Self {
        Self {
            expr,
            column_type,
            origin: None,
            is_value: false,
        }
    }

    pub fn text(text: &str) -> Self {
        Self::new(Expr::text(text), Type::Text)
    }

    pub fn integer(value: i64) -> Self {
        Self::new(Expr::integer(value), Type::Int)
    }

    pub fn null() -> Self {
        Self::new(Expr::NULL, Type::Null)
    }

    pub fn ty(&self) -> Type {
        self.column_type.ty
    }

    /// The same cells, by another expression.
    pub fn as_column(&self, expr: Expr) -> Self {
        Self {
            expr,
            column_type: self.column_type.clone(),
            origin: self.origin,
            is_value: false,
        }
    }

    /// The text of a literal, be it a string or a number.
    pub fn literal(&self) -> Option<&str> {
        match (&self.expr, self.expr.as_call()) {
            (Expr::Literal(text), _)
            | (
                _,
                Some((
                    Function::Cast(
                        Cast {
                            to: Type::Int | Type::Decimal(_),
                            range: None,
                            ..
                        },
                        _,
                    ),
                    [Expr::Literal(text)],
                )),
            ) => text.as_deref(),
            _ => None,
        }
    }

    /// What a string literal holds.
    pub fn literal_kind(&self) -> Option<Kind> {
        self.literal()
            .filter(|_| self.ty() == Type::Text)
            .map(Kind::of_literal)
    }

    /// The moment that a string or a number stands for, if it is a literal and can be one.
    pub fn literal_moment(&self) -> Option<date::Moment> {
        date::parse(self.literal()?.as_bytes(), &Default::default())
    }

    pub fn read(&self, what: ReadAs) -> Expr {
        Function::Read(
            Read {
                what,
                parse_options: self.column_type.parse_options.clone(),
            },
            self.origin,
        )
        .of([self.expr.clone()])
    }

    /// Its text for a function to work on. An instant shows the run's clock, as it does to every
    /// other function.
    pub fn shown(&self) -> Expr {
        if self.column_type.is_instant() {
            self.to(Type::Timestamp)
        } else {
            self.cells()
        }
    }

    pub fn to(&self, ty: Type) -> Expr {
        match self.ty() {
            _ if travels_as_text(ty) => self.cells(),
            own if self.is_value
                && (own == ty || (own.is_exact() && matches!(ty, Type::Number))) =>
            {
                self.expr.clone()
            }
            _ => Function::Cast(Cast::new(ty, &self.column_type.parse_options), self.origin)
                .of([self.expr.clone()]),
        }
    }

    pub fn cast(&self, ty: Type) -> Self {
        Self::new(self.to(ty), ty)
    }

    /// An expression that can stand wherever text is wanted.
    pub fn cells(&self) -> Expr {
        self.expr.clone()
    }

    /// The value as we would print it, if it may still be text that is spelt some other way.
    pub fn canonical(&self) -> Self {
        let is_spelt_by_file =
            !travels_as_text(self.ty()) && !self.is_value && self.column_type.stored.is_none();
        if is_spelt_by_file {
            self.cast(self.ty())
        } else {
            self.clone()
        }
    }

    /// Whether equal values may print differently even so, as `9` and `9.00` do.
    pub fn has_several_spellings(&self) -> bool {
        // A float may be -0.0, and a map's entries may come in any order.
        let is_loose = |part: &ColumnType| {
            matches!(
                part.ty,
                Type::Number | Type::Dynamic | Type::Float | Type::Map
            )
        };
        self.ty() != Type::Float && self.column_type.any_type(&is_loose)
    }

    /// Text that is equal where the values are.
    pub fn group_key(&self) -> Expr {
        match self.ty() {
            Type::Number => normalized(
                self.to(self.ty()),
                KeyNormalization {
                    numeric: true,
                    ..KeyNormalization::default()
                },
                None,
            ),
            Type::Dynamic => self.read(ReadAs::ValueKey),
            // Adding zero turns -0.0 into 0.0.
            Type::Float => Function::Arithmetic(Operator::Add, Type::Float)
                .of([self.to(Type::Float), Expr::text(0).cast(Type::Float)]),
            _ if self.has_several_spellings() => nested_key(self),
            _ => self.canonical().cells(),
        }
    }

    /// Text whose bytes are in the order of a nested value's parts.
    pub(crate) fn nested_order(&self) -> Self {
        let function = with_types(NamedFunction::new("nested order"), [&self.column_type]);
        Self::new(function.of([self.cells()]), Type::Text)
    }

    /// A nested value, or JSON, with the parts of another nested type.
    pub fn with_parts_of(&self, target: &ColumnType) -> Self {
        let own = &self.column_type;
        let is_ready = own.ty == Type::Null || (own.ty == target.ty && own.parts == target.parts);
        let expr = match is_ready {
            true => self.cells(),
            false => {
                with_types(NamedFunction::new("nested cast"), [own, target]).of([self.cells()])
            }
        };
        Self::of_type(expr, target.clone())
    }

    pub fn order_key(&self, change: impl FnOnce(&mut Order)) -> Expr {
        if self.ty().is_nested() {
            return self.nested_order().order_key(change);
        }
        let mut order = Order::of(&self.column_type);
        change(&mut order);
        Function::OrderKey(order, self.origin).of([self.expr.clone()])
    }

    /// The type that it has in arithmetic.
    pub fn numeric(&self) -> Result<Type> {
        match self.ty() {
            ty if ty.is_numeric() => Ok(ty),
            ty if ty.is_text() => Ok(Type::Number),
            Type::Null => Ok(Type::Int),
            other => Err(Error::usage(format!(
                "a number is needed here, and this is a {other}"
            ))),
        }
    }

    /// The type that it has in date functions. For text that is dynamic, since each cell may have a
    /// time of day or not.
    pub fn temporal(&self) -> Result<Type> {
        match (self.ty(), self.literal_moment()) {
            (ty, _) if ty.is_temporal() => Ok(ty),
            (_, Some(moment)) => Ok(if moment.has_time {
                Type::Timestamp
            } else {
                Type::Date
            }),
            (ty, _) if ty.is_text() => Ok(Type::Dynamic),
            (ty @ (Type::Bool | Type::Float | Type::List | Type::Struct | Type::Map), _) => Err(
                Error::usage(format!("a date is needed here, and this is a {ty}")),
            ),
            _ => Ok(Type::Date),
        }
    }

    pub fn condition(&self) -> Result<Expr> {
        match self.ty() {
            Type::Bool | Type::Null | Type::Cell => Ok(self.to(Type::Bool)),
            other => Err(Error::usage(format!(
                "a condition is needed here, and this is {other}"
            ))),
        }
    }

    /// Whether it is surely a date or a timestamp.
    pub fn is_moment(&self) -> bool {
        self.ty().is_temporal()
            || (self.literal_kind() == Some(Kind::Date) && self.literal_moment().is_some())
    }

    /// Whether only its rows can tell if it is a number, a date or neither.
    pub fn is_untyped(&self) -> bool {
        matches!(self.ty(), Type::Cell | Type::Dynamic)
    }
}

/// Adds settings that tell a function the types of nested values or of their parts.
pub fn with_types<'t>(
    function: NamedFunction,
    types: impl IntoIterator<Item = &'t ColumnType>,
) -> NamedFunction {
    let settings = types
        .into_iter()
        .map(|part| Setting::Text(part.serialized()));
    settings.fold(function, NamedFunction::with)
}

/// Whether text is as good a form for its values as any, so that nothing is ever cast to it.
fn travels_as_text(ty: Type) -> bool {
    ty.is_text() || ty.is_nested() || ty == Type::Null
}

/// `sign` is one of `+ - * / %`.
pub fn arithmetic(sign: char, left: &TypedExpr, right: &TypedExpr) -> Result<TypedExpr> {
    let types = [left.numeric()?, right.numeric()?];
    let [first, second] = types.map(Type::scale);
    let scale = if sign == '*' {
        first + second
    } else {
        first.max(second)
    };
    let ty = match types {
        _ if sign == '/' || types.contains(&Type::Float) => Type::Float,
        [Type::Int, Type::Int] => Type::Int,
        [Type::Number, _] | [_, Type::Number] => Type::Number,
        _ if sign == '*' && scale > LARGEST_EXACT_SCALE => Type::Float,
        _ => Type::Decimal(scale),
    };
    let operator = match sign {
        '+' => Operator::Add,
        '-' => Operator::Subtract,
        '*' => Operator::Multiply,
        '/' => Operator::Divide,
        _ => Operator::Remainder,
    };
    let operand = |side: &TypedExpr, own: Type| side.to(if ty == Type::Float { ty } else { own });
    Ok(TypedExpr::new(
        Function::Arithmetic(operator, ty).of([operand(left, types[0]), operand(right, types[1])]),
        ty,
    ))
}

/// The quotient, rounded toward zero.
pub fn whole_quotient(left: &TypedExpr, right: &TypedExpr) -> Result<TypedExpr> {
    let operand = |side: &TypedExpr| -> Result<Expr> {
        Ok(match side.numeric()? {
            Type::Int => side.to(Type::Int),
            _ => side.to(Type::Number),
        })
    };
    let quotient =
        Function::Arithmetic(Operator::Divide, Type::Number).of([operand(left)?, operand(right)?]);
    Ok(TypedExpr::new(quotient.cast(Type::Int), Type::Int))
}

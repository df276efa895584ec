//! Angles, in radians, and the constants `pi` and `e`. Outside its domain, a function gives NULL.

use std::f64::consts::{E, PI};

use inventory::submit as register;
use mapjoin_plan::TypedExpr;
use mapjoin_types::{Result, Type};

use super::floats::{binary, of_floats, unary};
use crate::functions::Definition;

register!(Definition::custom(&["pi"], 0..=0, |_| constant(PI)));
register!(Definition::custom(&["e"], 0..=0, |_| constant(E)));

register!(of_floats(&["degrees"], |x| unary(x, f64::to_degrees)));
register!(of_floats(&["radians"], |x| unary(x, f64::to_radians)));
register!(of_floats(&["sin"], |x| unary(x, f64::sin)));
register!(of_floats(&["cos"], |x| unary(x, f64::cos)));
register!(of_floats(&["tan"], |x| unary(x, f64::tan)));
register!(of_floats(&["cot"], |x| unary(x, |x| x.tan().recip())));
register!(of_floats(&["sec"], |x| unary(x, |x| x.cos().recip())));
register!(of_floats(&["csc"], |x| unary(x, |x| x.sin().recip())));
register!(of_floats(&["asin"], |x| unary(x, f64::asin)));
register!(of_floats(&["acos"], |x| unary(x, f64::acos)));
register!(of_floats(&["atan"], |x| unary(x, f64::atan)));
register!(of_floats(&["atan2"], |yx| binary(yx, f64::atan2)).argument_counts(2..=2));
register!(of_floats(&["sinh"], |x| unary(x, f64::sinh)));
register!(of_floats(&["cosh"], |x| unary(x, f64::cosh)));
register!(of_floats(&["tanh"], |x| unary(x, f64::tanh)));
register!(of_floats(&["asinh"], |x| unary(x, f64::asinh)));
register!(of_floats(&["acosh"], |x| unary(x, f64::acosh)));
register!(of_floats(&["atanh"], |x| unary(x, f64::atanh)));

fn constant(value: f64) -> Result<TypedExpr> {
    Ok(TypedExpr::text(&value.to_string()).cast(Type::Float))
}

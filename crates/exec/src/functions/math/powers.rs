//! Roots, powers and logarithms, on floats. Outside its domain, each gives NULL.

use inventory::submit as register;
use mapjoin_plan::arithmetic;

use super::floats::{binary, finite, of_floats, unary};
use crate::functions::Definition;

register!(of_floats(&["sqrt"], |x| finite(x, f64::sqrt)));
register!(of_floats(&["cbrt"], |x| unary(x, f64::cbrt)));
register!(of_floats(&["ln"], |x| finite(x, f64::ln)));
register!(of_floats(&["log2"], |x| finite(x, f64::log2)));
register!(of_floats(&["log10"], |x| finite(x, f64::log10)));
register!(of_floats(&["log1p"], |x| finite(x, f64::ln_1p)));
register!(of_floats(&["exp"], |x| unary(x, f64::exp)));
register!(of_floats(&["expm1"], |x| unary(x, f64::exp_m1)));
register!(of_floats(&["pow", "power"], |xy| binary(xy, f64::powf)).argument_counts(2..=2));
register!(of_floats(&["hypot"], |xy| binary(xy, f64::hypot)).argument_counts(2..=2));

// With one argument, engines disagree on its base.
register!(Definition::custom(&["log"], 2..=2, |call| {
    let of_base = call.bind("ln", &call.arguments[..1])?;
    arithmetic('/', &call.bind("ln", &call.arguments[1..])?, &of_base)
}));
